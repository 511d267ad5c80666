"""Rewrites a cell's magics and `!commands` as Python, line for line, so that tracebacks keep their line numbers."""

import ast
import builtins
import contextlib
import re
import textwrap
import tokenize
import warnings

from ..cell import parse_python
from .registry import MAGICS
from .shell import SHELL

# The builtin that rewritten lines call. It is not `get_ipython`, which a cell may replace.
_SHELL_NAME = "__notebook_shell__"

_CELL_MAGIC = re.compile(r"(\s*)%%(\S*)(.*)\n?((?s:.*))")
_MAGIC = re.compile(r"%(\S*)\s*(.*)")
_ASSIGNMENT = re.compile(r"([^=#]+=)\s*([!%].*)")
_QUESTION = re.compile(r"\?{1,2}([\w.]+)|([\w.]+)\?{1,2}")
_BARE_MAGIC = re.compile(r"(\s*)(\w+)((?: +[^ =,(\n].*)?\s*)")


def parse(source: str, path: str, names: dict[str, object]) -> tuple[str, ast.Module]:
    """The cell as Python, and its tree."""
    vars(builtins)[_SHELL_NAME] = SHELL
    lines = _rewrite(source, names)
    python, original = "\n".join(lines), source.split("\n")
    tree = parse_python(python, path)
    changed = {number for number, pair in enumerate(zip(lines, original, strict=False), 1) if pair[0] != pair[1]}
    for node in ast.walk(tree):
        # A traceback shows the line as it was written, so it must not underline the columns of another.
        if isinstance(node, ast.expr) and node.lineno in changed:
            node.col_offset = node.end_col_offset = -1
    return python, tree


def _rewrite(source: str, names: dict[str, object]) -> list[str]:
    if found := _CELL_MAGIC.fullmatch(source):
        blank, name, line, body = found.groups()
        body += "\n" if body and not body.endswith("\n") else ""
        return [*[""] * blank.count("\n"), f"{_SHELL_NAME}.run_cell_magic({name!r}, {line!r}, {body!r})"]
    if source.lstrip("\n").startswith((" ", "\t")):
        source = textwrap.dedent(source)
    # A cell of one line may leave the percent sign out, as in `pip install x`.
    if (found := _BARE_MAGIC.fullmatch(source)) and f"%{found[2]}" in MAGICS and found[2] not in names:
        source = f"{found[1]}%{found[2]}{found[3]}"
    return _Rewriter(source).run()


class _Rewriter:
    """Feeds Python's own tokenizer a line at a time, and so knows which lines start a statement.

    Only those can be magics. The others are inside a string or brackets, or follow a backslash.
    """

    def __init__(self, source: str) -> None:
        self.lines = source.split("\n")
        self.next = 0
        self.is_at_statement = True

    def run(self) -> list[str]:
        has_code = False
        # What the tokenizer objects to, the compiler will report.
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(tokenize.TokenError, SyntaxError):
            for token in tokenize.generate_tokens(self.read_line):
                if token.type not in (tokenize.NL, tokenize.COMMENT):
                    has_code = token.type != tokenize.NEWLINE
                self.is_at_statement = not has_code
        return self.lines

    def read_line(self) -> str:
        if self.next == len(self.lines):
            return ""
        if self.is_at_statement:
            self.rewrite_statement()
        self.is_at_statement = False
        self.next += 1
        return self.lines[self.next - 1] + "\n"

    def rewrite_statement(self) -> None:
        last = self.next
        while self.lines[last].endswith("\\") and last + 1 < len(self.lines):
            last += 1
        whole = " ".join([line[:-1] for line in self.lines[self.next : last]] + [self.lines[last]])
        statement = whole.lstrip()
        if (python := _as_python(statement.rstrip())) is not None:
            indentation = whole[: len(whole) - len(statement)]
            self.lines[self.next : last + 1] = [indentation + python] + [""] * (last - self.next)


def _as_python(statement: str) -> str | None:
    if statement.startswith("!!"):
        return f"{_SHELL_NAME}.getoutput({statement[2:]!r})"
    if statement.startswith("!"):
        return f"{_SHELL_NAME}.system({statement[1:]!r})"
    if found := _MAGIC.fullmatch(statement):
        return f"{_SHELL_NAME}.run_line_magic({found[1]!r}, {found[2]!r})"
    if found := _QUESTION.fullmatch(statement):
        return _as_python(f"%pinfo {found[1] or found[2]}")
    if (found := _ASSIGNMENT.fullmatch(statement)) and _is_python(f"{found[1]} 0"):
        value = found[2]
        return f"{found[1]} {_as_python(f'!{value}' if value.startswith('!') else value)}"
    return None


def _is_python(text: str) -> bool:
    try:
        ast.parse(text)
    except SyntaxError:
        return False
    return True
