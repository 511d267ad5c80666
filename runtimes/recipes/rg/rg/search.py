"""Runs grep over the chosen files, and prints as ripgrep does when its output is not a terminal."""

import os
import re
import signal
import stat
import subprocess
import sys
from collections.abc import Iterator

from .file_types import TYPES
from .options import FLAGS, Options, UsageError
from .walk import Walker

_GREP = "/usr/bin/grep"
_STDIN = "-"
# Well within what a command line may hold.
_ARGUMENT_BYTES = 400_000
# A NUL in so much of a file's start makes it binary.
_HEAD_BYTES = 64 << 10
# With --null, --line-number and --byte-offset: the file, the line, whether it matches, the offset and the text.
_LINE = re.compile(rb"(?:--|([^\0]*)\0(\d+)([:-])(\d+)[:-]([^\n]*))\n")
_MODES = ("count", "count-matches", "files-with-matches", "files-without-match")


def _matching_flags(options: Options) -> list[str]:
    patterns = options.take_patterns()
    is_fixed = options.has("fixed-strings") or not any(re.search(r"[][\\.^$|?*+(){}]", it) for it in patterns)
    case = options.last("case-sensitive", "ignore-case", "smart-case")
    letters = "".join(it if is_fixed else re.sub(r"\\(?:[pP]\{\w*\}|.)", "", it) for it in patterns)
    flags = [
        "--text",
        *(f"--{it}" for it in (options.last("invert-match"), options.last("line-regexp", "word-regexp")) if it),
    ]
    if case == "ignore-case" or (case == "smart-case" and letters == letters.lower()):
        flags.append("--ignore-case")
    if not patterns:
        return [*flags, "--file=/dev/null"]
    if is_fixed:
        return [*flags, "--fixed-strings", *(f"--regexp={it}" for it in patterns)]
    if any(re.search(r"(?<!\\)\[[^]]*&&", it) for it in patterns):
        raise UsageError("this rg has no && inside a class of characters")
    # In ripgrep these two mark the ends of a word.
    joined = re.sub(r"\\.", lambda it: {r"\<": r"\b(?=\w)", r"\>": r"\b(?<=\w)"}.get(it[0], it[0]), "|".join(patterns))
    return [*flags, "--perl-regexp", "--regexp=" + "(*ANYCRLF)" * options.has("crlf") + joined]


def _batches(files: list[str]) -> Iterator[list[str]]:
    start = size = 0
    for end, name in enumerate(files, 1):
        size += 4 * len(name) + 32
        if size > _ARGUMENT_BYTES or end == len(files):
            yield files[start:end]
            start, size = end, 0


def _first_nul(path: str) -> int:
    with open(path, "rb", buffering=0) as file:
        return file.read(_HEAD_BYTES).find(0)


class Search:
    def __init__(self, options: Options) -> None:
        self.options, self.has_failed = options, False
        self.write = sys.stdout.buffer.write
        self.flags = [] if options.has("files") else _matching_flags(options)
        naming = options.last("with-filename", "no-filename")
        is_one = len(options.operands) == 1 and not os.path.isdir(options.operands[0])
        if not options.operands and not options.has("files"):
            kind = stat.S_IFMT(os.fstat(0).st_mode)
            if is_one := kind in (stat.S_IFIFO, stat.S_IFREG, stat.S_IFSOCK):
                options.operands.append(_STDIN)
        self.names_files = naming == "with-filename" if naming else not is_one

    def complain(self, problem: str) -> None:
        self.has_failed = True
        if not self.options.has("no-messages"):
            print(f"rg: {problem}", file=sys.stderr)

    def choose_files(self) -> list[str]:
        walker, files = Walker(self.options, self.complain), list[str]()
        for path in self.options.operands or [""]:
            if not path or os.path.isdir(path):
                files += walker.files(path)
            elif path == _STDIN or os.path.exists(path):
                files.append(path)
            else:
                self.complain(f"{path}: No such file or directory (os error 2)")
        return files

    def grep(self, files: list[str], *flags: str) -> Iterator[bytes]:
        """What grep prints for each batch of the files."""
        for batch in _batches(files):
            command = ["rg", *self.flags, *flags, "--null", "--with-filename", "--label=<stdin>", "--", *batch]
            done = subprocess.run(command, executable=_GREP, stdout=subprocess.PIPE, env={"LANG": "C.UTF-8"})
            self.has_failed |= done.returncode not in (0, 1)
            yield done.stdout

    def name(self, path: bytes, separator: bytes) -> bytes:
        return path + (b"\0" if self.options.has("null") else separator)

    def run(self) -> bool:
        """Returns whether anything was found."""
        options, files = self.options, self.choose_files()
        if options.has("files"):
            return self.print_names(files)
        # What is not a regular file can be read only once.
        streams = {it for it in options.operands if it == _STDIN or not (os.path.isfile(it) or os.path.isdir(it))}
        mode = options.last(*_MODES)
        if options.has("quiet") or mode in ("files-with-matches", "files-without-match"):
            streams.clear()
        listed = b"".join(self.grep([it for it in files if it not in streams], "--files-with-matches"))
        found = streams | set(os.fsdecode(listed).replace("<stdin>\0", f"{_STDIN}\0").split("\0"))
        files = [it for it in files if (it in found) != (mode == "files-without-match")]
        binary = {}
        if not options.has("text"):
            binary = {it: at for it in files if it != _STDIN and os.path.isfile(it) and (at := _first_nul(it)) >= 0}
        if len(options.values("unrestricted")) < 3:
            files = [it for it in files if it not in binary or it in options.operands]
        if options.has("quiet"):
            return bool(files)
        if mode:
            return self.print_counts(files, mode) if mode.startswith("count") else self.print_names(files)
        has_lines = self.print_lines([it for it in files if it not in binary])
        for path in filter(binary.__contains__, files):
            self.write(os.fsencode(f"{path}: ") * self.names_files)
            self.write(b'binary file matches (found "\\0" byte around offset %d)\n' % binary[path])
            has_lines = True
        return has_lines

    def print_names(self, files: list[str]) -> bool:
        if not self.options.has("quiet"):
            end = self.name(b"", b"\n")
            self.write(b"".join((b"<stdin>" if it == _STDIN else os.fsencode(it)) + end for it in files))
        return bool(files)

    def lines(self, files: list[str], *flags: str) -> Iterator[tuple[bytes, ...]]:
        """The parts of each line that grep prints, which are all empty where it skips lines."""
        limit = [f"--max-count={it}" for it in self.options.values("max-count")]
        for index, output in enumerate(self.grep(files, "--line-number", "--byte-offset", *limit, *flags)):
            if index and any("context" in it for it in flags):
                output = b"--\n" + output
            yield from _LINE.findall(output)

    def print_counts(self, files: list[str], mode: str) -> bool:
        counts: dict[bytes, int] = {}
        of_matches = (mode == "count-matches" or self.options.has("only-matching")) and not self.options.has(
            "invert-match"
        )
        for path, *_ in self.lines(files, *["--only-matching"] * of_matches):
            counts[path] = counts.get(path, 0) + 1
        for path, count in counts.items():
            self.write(self.name(path, b":") * self.names_files + b"%d\n" % count)
        return bool(counts)

    def print_lines(self, files: list[str]) -> bool:
        options, previous = self.options, b""
        flags = [f"--{name}={value}" for name, value in options.given if name.endswith("context") and int(value)]
        has_headings = self.names_files and options.last("heading", "no-heading") == "heading"
        names, numbers = (
            self.names_files and not has_headings,
            options.last("line-number", "no-line-number") == "line-number",
        )
        offsets, widest, skips = options.has("byte-offset"), options.number("max-columns"), False
        after_name = self.name(b"", b"")
        for path, number, mark, offset, text in self.lines(
            files, *flags, *["--only-matching"] * options.has("only-matching")
        ):
            if not mark:
                skips = True
                continue
            if has_headings and path != previous:
                self.write(b"\n" * bool(previous) + self.name(path, b"\n"))
            elif skips:
                self.write(b"--\n")
            if widest and len(text) >= widest:
                text = b"[Omitted long matching line]" if mark == b":" else b"[Omitted long context line]"
            place = (path + (after_name or mark)) * names + (number + mark) * numbers + (offset + mark) * offsets
            self.write(place + text + b"\n")
            previous, skips = path, False
        return bool(previous)


def _describe(options: Options) -> bool:
    """Answers a question about rg itself, if that is what was asked."""
    if options.has("help"):
        print("Usage: rg [FLAGS] PATTERN [PATH...]\nThese flags work as in ripgrep:")
        for letter, _, name in (flag.rpartition(":") for flag in FLAGS):
            print(f"  -{letter}," if letter else "     ", f"--{name.replace('=', ' VALUE')}")
    elif options.has("version"):
        print("rg, with ripgrep's everyday flags over GNU grep")
    elif options.has("type-list"):
        for name, globs in TYPES.items():
            print(f"{name}: {globs.replace(' ', ', ')}")
    return options.has("help", "version", "type-list")


def main(arguments: list[str]) -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        options = Options(arguments)
        if _describe(options):
            return 0
        search = Search(options)
        has_found = search.run()
    except (UsageError, OSError, re.error) as error:
        print(f"rg: {error}", file=sys.stderr)
        return 2
    return 2 if search.has_failed and not (has_found and options.has("quiet")) else int(not has_found)
