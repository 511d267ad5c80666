#!/usr/bin/python3
"""wget's everyday flags, over curl."""

import argparse
import math
import os
import subprocess
import sys
from urllib.parse import unquote, urlsplit

# wget's exit code for each of curl's. Any other is a failure of the network.
_EXIT_CODES = {0: 0, 1: 1, 3: 1, 22: 8, 23: 3, 35: 5, 47: 8, 60: 5}
_NETWORK_FAILURE = 4
# Each flag, with the words for curl, in which {} stands for its value.
_PASSED_ON = {
    "-S --server-response": ["--dump-header", "%"],
    "-U --user-agent": ["--user-agent", "{}"],
    "-c --continue": ["--continue-at", "-"],
    "--header": ["--header", "{}"],
    "--max-redirect": ["--max-redirs", "{}"],
    "--method": ["--request", "{}"],
    "--post-data --body-data": ["--data-raw", "{}"],
    "--post-file --body-file": ["--data-binary", "@{}"],
    "--referer": ["--referer", "{}"],
    "--spider": ["--head"],
}


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="wget", description=__doc__, allow_abbrev=False)
    parser.add_argument("urls", nargs="+", metavar="URL")
    parser.add_argument("-O", "--output-document")
    parser.add_argument("-P", "--directory-prefix", default="")
    parser.add_argument("-nc", "--no-clobber", action="store_true")
    parser.add_argument("-q", "--quiet", action="store_true")
    parser.add_argument("-t", "--tries", type=int, default=1)
    parser.add_argument("-T", "--timeout", type=float, default=900)
    parser.add_argument("-N", "--timestamping", action="store_true")
    parser.add_argument("--user", "--http-user")
    parser.add_argument("--password", "--http-password", default="")
    parser.add_argument("-V", "--version", action="version", version=__doc__)
    parser.add_argument("-nv", "--no-verbose", "--show-progress", "--no-check-certificate", action="store_true")
    parser.add_argument("--progress")
    for flags, words in _PASSED_ON.items():
        if "{}" in "".join(words):
            parser.add_argument(*flags.split(), dest=flags, action="append", default=[], metavar="VALUE")
        else:
            parser.add_argument(*flags.split(), dest=flags, action="append_const", const="", default=[])
    return parser.parse_intermixed_args()


def _name_for(url: str, options: argparse.Namespace, keeps_name: bool) -> str:
    parts = urlsplit(url if "://" in url else f"//{url}")
    name = (unquote(parts.path.rpartition("/")[2]) or "index.html") + f"?{parts.query}" * bool(parts.query)
    path = first = os.path.join(options.directory_prefix, name.replace("/", "%2F"))
    number = 0
    while os.path.lexists(path) and not keeps_name:
        number += 1
        path = f"{first}.{number}"
    return path


def main() -> int:
    options, status = _parse(), 0
    flags = [word.format(it) for name, words in _PASSED_ON.items() for it in vars(options)[name] for word in words]
    flags += [
        "--fail",
        "--globoff",
        "--location",
        "--silent",
        "--create-dirs",
        "--retry",
        str(max(options.tries - 1, 0)),
    ]
    flags += ["--show-error"] * (not options.quiet) + ["--user", f"{options.user}:{options.password}"] * bool(
        options.user
    )
    flags += ["--connect-timeout", str(options.timeout), "--speed-time", str(math.ceil(options.timeout))]
    keeps_name = options.no_clobber or options.timestamping or "--continue-at" in flags
    for index, url in enumerate(options.urls):
        path = options.output_document or _name_for(url, options, keeps_name)
        if "--head" in flags:
            path = os.devnull
        elif options.no_clobber and os.path.exists(path):
            continue
        if index and options.output_document and path != "-":
            with open(path, "ab") as file:
                code = subprocess.call(["curl", *flags, "--url", url], stdout=file)
        else:
            code = subprocess.call(["curl", *flags, "--url", url, "--output", path])
        if not code and not options.quiet and "--head" not in flags:
            print(f"'{path}' saved", file=sys.stderr)
        status = status or _EXIT_CODES.get(code, _NETWORK_FAILURE)
    return status


sys.exit(main())
