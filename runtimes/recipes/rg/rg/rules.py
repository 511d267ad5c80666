"""Lists of globs in gitignore's syntax."""

import re
from collections.abc import Iterable

_TOKEN = re.compile(r"\\.|(?<![^/])\*\*(?:/|$)|\[[!^]?.[^]]*\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".+", "*": "[^/]*", "?": "[^/]"}


def _translate(glob: str) -> str:
    parts, in_braces = [], False
    for token in _TOKEN.findall(glob):
        if token == "{" and "}" in glob and not in_braces:
            part, in_braces = "(?:", True
        elif token in ",}" and in_braces:
            part, in_braces = ("|", True) if token == "," else (")", False)
        elif token[0] == "[" and len(token) > 1:
            inverts = token[1] in "!^"
            part = "[" + "^/" * inverts + re.sub(r"[][\\^&~|]", r"\\\g<0>", token[1 + inverts : -1]) + "]"
        else:
            part = _WILDCARDS.get(token) or re.escape(token[-1])
        parts.append(part)
    return "".join(parts)


class Rules:
    """Judges paths by the last line that matches them."""

    def __init__(self, lines: Iterable[tuple[str, bool]]) -> None:
        """Each line comes with whether it ignores the case of letters."""
        # The first alternative that matches wins, so the last line comes first.
        for_files, for_directories, self.verdicts = list[str](), list[str](), list[bool]()
        for line, is_caseless in reversed(list(lines)):
            glob = re.sub(r"(?<!\\) +$", "", line)
            if not glob or glob.startswith("#"):
                continue
            self.verdicts.append(not glob.startswith("!"))
            is_directory, glob = glob.endswith("/"), glob.removeprefix("!").removesuffix("/")
            pattern = _translate(glob.removeprefix("/") if "/" in glob else f"**/{glob}")
            for_directories.append(f"((?i:{pattern}))" if is_caseless else f"({pattern})")
            for_files.append("((?!))" if is_directory else for_directories[-1])
        self._matchers = [
            re.compile("|".join(it) or "(?!)", re.DOTALL).fullmatch for it in (for_files, for_directories)
        ]

    def judge(self, path: str, is_directory: bool) -> bool | None:
        """True for a plain line, False for one that starts with `!`, and None if no line matches."""
        found = self._matchers[is_directory](path)
        return self.verdicts[found.lastindex - 1] if found and found.lastindex else None
