"""The magics that decide how a cell's output is shown."""

import contextlib
import io
import sys
from dataclasses import dataclass

from .. import display
from .registry import Call, magic

_MARKUP = {
    "%%html": ("text/html", "HTML"),
    "%%markdown": ("text/markdown", "Markdown"),
    "%%latex": ("text/latex", "Latex"),
    "%%svg": ("image/svg+xml", "SVG"),
}


@magic("%matplotlib", "%config", "%xmode", "%colors", "%autosave", "%clear", "%pdb", takes_code=True)
def ignore(call: Call) -> None:
    """These set up a screen or a debugger for a person, and there is neither."""


@magic(*_MARKUP)
def show_markup(call: Call) -> None:
    media_type, name = _MARKUP[call.name]
    display.display({"text/plain": f"<IPython.core.display.{name} object>", media_type: call.body}, raw=True)


@dataclass
class CapturedOutput:
    stdout: str
    stderr: str

    def show(self) -> None:
        sys.stdout.write(self.stdout)
        sys.stderr.write(self.stderr)

    __call__ = show

    def __str__(self) -> str:
        return self.stdout


@magic("%%capture")
def capture(call: Call) -> None:
    """Hides the cell's output, and keeps its text in the variable that the line names, if any."""
    options, names = call.arguments("", "no-stdout", "no-stderr", "no-display")
    stdout, stderr, send = io.StringIO(), io.StringIO(), display.send
    try:
        with (
            contextlib.redirect_stdout(sys.stdout if "--no-stdout" in options else stdout),
            contextlib.redirect_stderr(sys.stderr if "--no-stderr" in options else stderr),
        ):
            display.send = send if "--no-display" in options else None
            call.run_body()
    finally:
        display.send = send
        call.names.update(dict.fromkeys(names[:1], CapturedOutput(stdout.getvalue(), stderr.getvalue())))
