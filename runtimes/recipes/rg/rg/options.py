"""The command line."""

import getopt
import os

from .file_types import TYPES

# The long name of each flag, after its letter if it has one. An `=` says that it takes a value.
FLAGS = """
    A:after-context= B:before-context= b:byte-offset s:case-sensitive color= C:context= c:count count-matches crlf
    f:file= files l:files-with-matches files-without-match F:fixed-strings L:follow g:glob= heading help .:hidden
    iglob= i:ignore-case v:invert-match n:line-number x:line-regexp M:max-columns= m:max-count= d:max-depth=
    no-config I:no-filename no-heading no-hidden no-ignore no-ignore-vcs N:no-line-number no-messages no-require-git
    0:null o:only-matching P:pcre2 q:quiet e:regexp= S:smart-case sort= a:text j:threads= t:type= type-list
    T:type-not= u:unrestricted V:version H:with-filename w:word-regexp
""".split()  # noqa: SIM905
_LONG_NAMES = [flag.rpartition(":")[2] for flag in FLAGS]
_LETTERS = {flag[0]: flag[2:] for flag in FLAGS if ":" in flag}
_CHOICES = {"color": ("never", "auto"), "sort": ("path", "none"), "type": TYPES, "type-not": TYPES}
_NUMBERS = ("after-context", "before-context", "context", "max-columns", "max-count", "max-depth", "threads")


class UsageError(Exception):
    pass


class Options:
    def __init__(self, arguments: list[str]) -> None:
        letters = "".join(letter + ":" * name.endswith("=") for letter, name in _LETTERS.items())
        try:
            given, self.operands = getopt.gnu_getopt(arguments, letters, _LONG_NAMES)
        except getopt.GetoptError as error:
            raise UsageError(f"{error}; this rg has ripgrep's everyday flags, which `rg --help` lists") from None
        self.given = [(flag[2:] or _LETTERS[flag[1]].removesuffix("="), value) for flag, value in given]
        for name, value in self.given:
            if name in _CHOICES and value not in _CHOICES[name]:
                raise UsageError(f"--{name} must be one of {', '.join(_CHOICES[name])}, not {value!r}")
            if name in _NUMBERS and not value.isdecimal():
                raise UsageError(f"--{name} needs a number, not {value!r}")

    def has(self, *names: str) -> bool:
        return self.last(*names) is not None

    def last(self, *names: str) -> str | None:
        """Which of the flags that override each other was given last."""
        return next((name for name, _ in reversed(self.given) if name in names), None)

    def values(self, wanted: str) -> list[str]:
        return [value for name, value in self.given if name == wanted]

    def number(self, name: str) -> int | None:
        return next(map(int, reversed(self.values(name))), None)

    def take_patterns(self) -> list[str]:
        patterns = self.values("regexp")
        for path in self.values("file"):
            with open(0 if path == "-" else path, "rb") as file:
                patterns += map(os.fsdecode, file.read().splitlines())
        if self.has("regexp", "file"):
            return patterns
        if not self.operands:
            raise UsageError("a pattern is needed")
        return [self.operands.pop(0)]
