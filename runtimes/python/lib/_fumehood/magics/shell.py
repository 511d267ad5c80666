"""What `get_ipython()` returns, and what a cell's magics and `!commands` are rewritten to call."""

import sys
from types import FrameType

from .. import cell, display
from ..notebook_rules import run_command
from . import autoreload, commands, files, namespace, output, timing  # noqa: F401  # They register their magics.
from .expansion import expand
from .registry import TAKE_CODE, Call, find


class NotebookShell:
    """It has the methods that notebooks call on IPython's shell, as those exported to scripts do."""

    def __init__(self) -> None:
        self.config: dict[str, object] = {}

    @property
    def user_ns(self) -> dict[str, object]:
        return vars(sys.modules["__main__"])

    def system(self, command: str) -> None:
        """`!command`. Its failure does not fail the cell."""
        self.user_ns["_exit_code"] = run_command(expand(command, sys._getframe(1)))

    def getoutput(self, command: str) -> commands.Lines:
        """`lines = !command`"""
        return commands.output_of(expand(command, sys._getframe(1)))

    def run_line_magic(self, magic_name: str, line: str) -> object:
        return _run(f"%{magic_name}", line, None, sys._getframe(1))

    def run_cell_magic(self, magic_name: str, line: str, cell: str) -> object:
        return _run(f"%%{magic_name}", line, cell, sys._getframe(1))

    def magic(self, line: str) -> object:
        name, _, rest = line.removeprefix("%").partition(" ")
        return _run(f"%{name}", rest, None, sys._getframe(1))

    def run_cell(self, raw_cell: str) -> None:
        display.show_result(cell.run(raw_cell, "<cell>", self.user_ns))


def _run(name: str, line: str, body: str | None, caller: FrameType) -> object:
    return find(name, is_line=body is None)(
        Call(name, line if name in TAKE_CODE else expand(line, caller), body, caller)
    )


SHELL = NotebookShell()
