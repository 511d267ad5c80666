"""The magics that run other programs."""

import contextlib
import io
import re
import shlex
import shutil
import subprocess
import sys

from ..cell import UsageError
from ..notebook_rules import run_command
from .registry import Call, magic


class Lines(list[str]):
    """A command's output. `.n` is its text, and `.s` its lines with spaces between them."""

    @property
    def n(self) -> str:
        return "\n".join(self)

    @property
    def s(self) -> str:
        return " ".join(self)

    @property
    def l(self) -> list[str]:  # noqa: E743  # IPython's name.
        return list(self)

    nlstr, spstr = n, s

    def grep(self, pattern: str, prune: bool = False) -> "Lines":
        """The lines that match, in any case of letters; with `prune`, the others."""
        return Lines(line for line in self if bool(re.search(pattern, line, re.IGNORECASE)) != prune)

    def fields(self, *columns: int) -> "list[list[str]] | Lines":
        """Each line's words, or the lines with only those of `columns`."""
        rows = [line.split() for line in self]
        if not columns:
            return rows
        picked = ([row[column] for column in columns if -len(row) <= column < len(row)] for row in rows)
        return Lines(" ".join(row) for row in picked if row)


def output_of(command: str) -> Lines:
    with contextlib.redirect_stdout(io.StringIO()) as output:
        vars(sys.modules["__main__"])["_exit_code"] = run_command(f"exec 2>&1; {command}")
    return Lines(output.getvalue().splitlines())


@magic("%sx", "%system", "%%sx", "%%system")
def capture_command(call: Call) -> Lines:
    return output_of(f"{call.line}\n{call.body or ''}")


@magic("%ls", "%cat", "%cp", "%mv", "%rm", "%mkdir", "%rmdir", "%pip", "%conda", "%uv")
def run_namesake(call: Call) -> None:
    program = {"%ls": "ls -F", "%pip": f"{shlex.quote(sys.executable)} -m pip"}.get(call.name, call.name[1:])
    call.names["_exit_code"] = run_command(f"{program} {call.line}")


@magic("%%script", "%%bash", "%%sh", "%%python", "%%python3")
def run_script(call: Call) -> None:
    """Feeds the cell to a program. The options that are not the magic's own are the program's."""
    command, variables, raises = [] if call.name == "%%script" else [call.name[2:]], {}, True
    words = iter(shlex.split(call.line))
    for word in words:
        option, _, value = word.partition("=")
        if option in ("--out", "--err"):
            variables[option] = value or next(words, "")
        elif word == "--no-raise-error":
            raises = False
        elif word in ("--bg", "--proc"):
            raise UsageError(f"{call.name} has no {word} here; end a command with & instead.")
        else:
            command.append(word)
    if not command or not shutil.which(command[0]):
        raise UsageError(f"{call.name} needs a program that exists, and was given {command[:1]}.")

    script = call.body or ""
    taken = {option: io.StringIO() for option in variables}
    with (
        contextlib.redirect_stdout(taken.get("--out", sys.stdout)),
        contextlib.redirect_stderr(taken.get("--err", sys.stderr)),
    ):
        code = run_command(command, script)
    call.names.update({variables[option]: text.getvalue() for option, text in taken.items()})
    if code and raises:
        raise subprocess.CalledProcessError(code, call.name)
