"""The magics by name, and what each is given when it is called."""

import getopt
import shlex
from collections.abc import Callable, Mapping
from types import FrameType

from .. import cell
from ..cell import UsageError


class Call:
    """One use of a magic. `body` is the rest of the cell for a cell magic, and None for a line magic."""

    def __init__(self, name: str, line: str, body: str | None, caller: FrameType) -> None:
        self.name, self.line, self.body = name, line.strip(), body
        self.names: dict[str, object] = caller.f_globals
        self.local_names: Mapping[str, object] = caller.f_locals
        self.path, self.line_number = caller.f_code.co_filename, caller.f_lineno

    def arguments(self, short: str = "", *long: str) -> tuple[dict[str, str], list[str]]:
        """The line's options, declared as for getopt, and its other words."""
        try:
            options, words = getopt.gnu_getopt(shlex.split(self.line), short, list(long))
        except (getopt.GetoptError, ValueError) as error:
            raise UsageError(f"{self.name}: {error}") from None
        return dict(options), words

    def placed(self, source: str, *, is_body: bool) -> str:
        """`source` after enough blank lines to have the line numbers that it has in the cell."""
        return "\n" * (self.line_number - (not is_body)) + source

    def run_body(self) -> object:
        return cell.run(self.placed(self.body or "", is_body=True), self.path, self.names)


type Magic = Callable[[Call], object]

# By their names as they are written, such as `%cd` and `%%bash`.
MAGICS: dict[str, Magic] = {}
# Those whose line is Python, in which braces and dollars must be left alone.
TAKE_CODE: set[str] = set()


def magic[F: Magic](*names: str, takes_code: bool = False) -> Callable[[F], F]:
    def register(function: F) -> F:
        MAGICS.update(dict.fromkeys(names, function))
        TAKE_CODE.update(names if takes_code else ())
        return function

    return register


def find(name: str, *, is_line: bool) -> Magic:
    if name in MAGICS and is_line != name.startswith("%%"):
        return MAGICS[name]
    kind = "Line magic function" if is_line else "Cell magic"
    if is_line and (as_cell := "%%" + name.lstrip("%")) in MAGICS:
        hint = f"`{as_cell}` is a cell magic, which must be the first line of its block."
    else:
        hint = f"This notebook has {' '.join(sorted(MAGICS))}"
    raise UsageError(f"{kind} `{name}` not found. {hint}")


@magic("%lsmagic")
def list_magics(call: Call) -> None:
    print(*sorted(MAGICS))
