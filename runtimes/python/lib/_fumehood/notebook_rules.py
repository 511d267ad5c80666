"""What a notebook does in the same way on every backend.

Docker and the host load this file too, into whatever Python they have, so it stands alone and uses no recent syntax.
"""

import io
import os
import sys

# A copy of the descriptor of each output stream, in case a cell closes the original.
_spares: "dict[int, int]" = {}


def exit_code(request: SystemExit) -> int:
    """The code that a script would have ended with. As there, anything but a number is printed as an error."""
    if request.code is None or isinstance(request.code, int):
        return (request.code or 0) & 0xFF
    print(request.code, file=sys.stderr)
    return 1


def keep_spare_streams() -> None:
    _spares.update({descriptor: os.dup(descriptor) for descriptor in (1, 2)})


def flush_or_reopen_streams() -> None:
    """A cell may close or break its standard streams, but the notebook and later cells need them."""
    for descriptor, name, errors in (1, "stdout", "surrogateescape"), (2, "stderr", "backslashreplace"):
        if not _is_open(descriptor):
            os.dup2(_spares[descriptor], descriptor)
        if not _flushes(getattr(sys, name, None)):
            if not _flushes(getattr(sys, f"__{name}__", None)):
                raw = io.FileIO(descriptor, "w", closefd=False)
                setattr(sys, f"__{name}__", io.TextIOWrapper(raw, "utf-8", errors, "\n", write_through=True))
            setattr(sys, name, getattr(sys, f"__{name}__"))


def _is_open(descriptor: int) -> bool:
    try:
        os.get_inheritable(descriptor)
    except OSError:
        return False
    return True


def _flushes(stream: object) -> bool:
    try:
        stream.flush()  # type: ignore[attr-defined]
    except Exception:
        return False
    return not getattr(stream, "closed", False)


def report_failed_form(error: BaseException) -> None:
    """An object that cannot give one of its forms is shown in the others, and its cell goes on."""
    print(f"One form of a displayed object was left out: {type(error).__name__}: {error}", file=sys.stderr)


def run_command(command: "str | list[str]", script: "str | None" = None) -> int:
    """Run a line of shell, or a program that reads `script`. Its output goes wherever the cell's does."""
    import shutil
    import subprocess

    flush_or_reopen_streams()
    done = subprocess.run(
        [shutil.which("bash") or "/bin/sh", "-c", command] if isinstance(command, str) else command,
        input=None if script is None else script.encode(),
        stdout=None if sys.stdout is sys.__stdout__ else subprocess.PIPE,
        stderr=None if sys.stderr is sys.__stderr__ else subprocess.PIPE,
        check=False,
    )
    for stream, output in (sys.stdout, done.stdout), (sys.stderr, done.stderr):
        if output:
            stream.write(output.decode(errors="replace"))
    return done.returncode
