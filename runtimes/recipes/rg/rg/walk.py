"""Chooses the files to search."""

import os
import re
from collections.abc import Callable, Iterator

from .file_types import TYPES
from .options import Options
from .rules import Rules

# Any file of an earlier kind overrides those of a later one. Within a kind, the deeper file wins.
_IGNORE_FILES = (".rgignore", ".ignore", ".gitignore", ".git/info/exclude")
_FIRST_OF_GIT = 2

# The kind of an ignore file, the length of its directory's path, and its rules.
_Source = tuple[int, int, Rules]


class Walker:
    def __init__(self, options: Options, complain: Callable[[str], None]) -> None:
        freedom = len(options.values("unrestricted"))
        self.complain = complain
        self.shows_hidden = freedom > 1 or options.last("hidden", "no-hidden") == "hidden"
        self.follows = options.has("follow")
        self.needs_git = not options.has("no-require-git")
        self.max_depth = options.number("max-depth")
        self.ignore_files = _IGNORE_FILES[: _FIRST_OF_GIT if options.has("no-ignore-vcs") else None]
        if freedom or options.has("no-ignore"):
            self.ignore_files = ()
        self.globs = Rules((value, name == "iglob") for name, value in options.given if name in ("glob", "iglob"))
        self.types = Rules(
            ("!" * (name == "type-not") + glob, False)
            for name, value in options.given
            if name in ("type", "type-not")
            for glob in TYPES[value].split()
        )
        self.here = os.path.join(os.getcwd(), "")

    def files(self, top: str) -> Iterator[str]:
        """The files below the directory `top`, which is empty for the current one."""
        sources, in_git, above = list[_Source](), False, "/"
        for name in filter(None, os.path.abspath(top).split("/")):
            sources, in_git = self._enter(above, sources, in_git, os.path.exists)
            above += f"{name}/"
        return self._below(os.path.join(top, ""), above, sources, in_git, ())

    def _enter(
        self, directory: str, sources: list[_Source], in_git: bool, may_exist: Callable[[str], bool]
    ) -> tuple[list[_Source], bool]:
        if may_exist(f"{directory}.git"):
            sources, in_git = [it for it in sources if it[0] < _FIRST_OF_GIT], True
        for kind, name in enumerate(self.ignore_files):
            applies = kind < _FIRST_OF_GIT or in_git or not self.needs_git
            if applies and may_exist(directory + name.partition("/")[0]) and os.path.isfile(directory + name):
                try:
                    with open(directory + name, encoding="utf-8-sig", errors="surrogateescape") as file:
                        rules = Rules((line, False) for line in file.read().splitlines())
                except (OSError, re.error) as error:
                    self.complain(f"{directory}{name}: {error}")
                else:
                    sources = sorted([(kind, len(directory), rules), *sources], key=lambda it: it[0])
        return sources, in_git

    def _below(
        self, shown: str, directory: str, sources: list[_Source], in_git: bool, trail: tuple[str, ...]
    ) -> Iterator[str]:
        real = os.path.realpath(directory) if self.follows else directory
        if real in trail:
            self.complain(f"File system loop found: {shown.removesuffix('/')} points to an ancestor")
            return
        if len(trail) == self.max_depth:
            return
        try:
            entries = {entry.name: entry for entry in os.scandir(directory)}
        except OSError as error:
            self.complain(f"{shown.removesuffix('/')}: {error.strerror} (os error {error.errno})")
            return
        sources, in_git = self._enter(directory, sources, in_git, lambda path: path[len(directory) :] in entries)
        for name in sorted(entries):
            is_directory = entries[name].is_dir(follow_symlinks=self.follows)
            if not self._is_wanted(directory + name, name, is_directory, sources):
                continue
            if is_directory:
                yield from self._below(f"{shown}{name}/", f"{directory}{name}/", sources, in_git, (*trail, real))
            elif entries[name].is_file(follow_symlinks=self.follows):
                yield shown + name

    def _is_wanted(self, path: str, name: str, is_directory: bool, sources: list[_Source]) -> bool:
        if self.globs.verdicts:
            is_chosen = self.globs.judge(path.removeprefix(self.here), is_directory)
            if is_chosen is not None:
                return is_chosen
            if not is_directory and any(self.globs.verdicts):
                return False
        is_ignored = None
        for _, start, rules in sources:
            if (is_ignored := rules.judge(path[start:], is_directory)) is not None:
                break
        if is_ignored:
            return False
        if self.types.verdicts and not is_directory:
            has_type = self.types.judge(name, False)
            if has_type is not None or any(self.types.verdicts):
                return bool(has_type)
        return self.shows_hidden or is_ignored is False or name[0] != "."
