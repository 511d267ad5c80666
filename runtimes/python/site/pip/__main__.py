"""`pip install` succeeds for what is already here, and otherwise says what to do instead."""

import argparse
import ensurepip
import os
import sys
from importlib import metadata

from . import real
from .requirements import Unmet, check, read_file

_ADVICE = (
    "Nothing can be installed in this sandbox from an index, only from local files: use Python's standard library and "
    "what `pip list` shows, or ask for the Docker or Azure backend. The operator can add a pure-Python package with "
    "`fumehood packages add`."
)
# The value of each is not a requirement.
_IGNORED_OPTIONS = """
    -i --index-url --extra-index-url --trusted-host --timeout --retries --cache-dir --only-binary
    --no-binary --progress-bar --root-user-action --upgrade-strategy -c --constraint
""".split()  # noqa: SIM905


def install(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="pip install", allow_abbrev=False)
    parser.add_argument("requirements", nargs="*")
    parser.add_argument("-r", "--requirement", action="append", default=[])
    parser.add_argument("-q", "--quiet", action="count")
    parser.add_argument("-U", "--upgrade", action="store_true")
    parser.add_argument(*_IGNORED_OPTIONS)
    options, others = parser.parse_known_intermixed_args(arguments)
    try:
        wanted = options.requirements + [line for path in options.requirement for line in read_file(path)]
    except (OSError, ValueError) as error:
        return fail(f"Could not open requirements file: {error}")
    if any(map(real.is_local, wanted + others)) or "PIP_FIND_LINKS" in os.environ:
        return real.run(["install", *arguments])
    if not wanted and not options.requirement:
        return fail("You must give at least one requirement to install")
    problems, met = [], []
    # Many scripts begin by upgrading pip itself.
    for requirement in (it for it in wanted if it != "pip"):
        try:
            found = check(requirement)
        except Unmet as problem:
            problems.append(str(problem))
            continue
        met.append(f"Requirement already satisfied: {requirement} in {found.locate_file('')} ({found.version})")
    if problems and real.has_network():
        return real.run(["install", *arguments])
    for line in [] if options.quiet else met:
        print(line)
    return fail("; ".join(problems), _ADVICE) if problems else 0


def list_all(as_requirements: bool) -> int:
    rows = sorted({(it.name, it.version) for it in metadata.distributions()}, key=lambda row: row[0].lower())
    if not as_requirements and rows:
        rows.insert(0, ("Package", "Version"))
        rows.insert(1, ("-" * max(len(row[0]) for row in rows), "-" * max(len(row[1]) for row in rows)))
    for name, version in rows:
        print(f"{name}=={version}" if as_requirements else f"{name:{len(rows[1][0])}} {version}")
    return 0


def show(names: list[str]) -> int:
    found = [it for name in names for it in metadata.distributions(name=name)]
    for it in found:
        print(f"Name: {it.name}\nVersion: {it.version}\nSummary: {it.metadata.get('Summary', '')}")
        print(f"Location: {it.locate_file('')}")
    return 0 if found else fail(f"Package(s) not found: {', '.join(names)}")


def fail(problem: str, *advice: str) -> int:
    print(f"ERROR: {problem}", *advice, sep="\n", file=sys.stderr)
    return 1


def main(arguments: list[str]) -> int:
    words = [word for word in arguments if not word.startswith("-")]
    match words:
        case ["install", *_]:
            arguments.remove("install")
            return install(arguments)
        case ["list" | "freeze" as command, *_]:
            return list_all(command == "freeze" or "freeze" in words or "--format=freeze" in arguments)
        case ["show", *names]:
            return show(names)
        case [] if {"-V", "--version"} & set(arguments):
            python = f"{sys.version_info.major}.{sys.version_info.minor}"
            print(f"pip {ensurepip.version()} from {ensurepip.LOCATION}/pip (python {python})")
            return 0
        case _:
            return real.run(arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
