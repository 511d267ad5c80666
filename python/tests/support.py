"""What the tests share."""

import contextlib
import json
import os
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fumehood

ROOT = Path(__file__).parents[2]
COMMAND = str(Path(sys.executable).with_name("fumehood"))
DOCKER_IMAGE = "fumehood-test"

PATIENCE = 120
"""Far longer than anything should take."""

ENDLESS = "import time\nprint('started')\nopen('started', 'w').close()\ntime.sleep(3600)"


def log_path() -> Path:
    """The default audit log, which is each test's own."""
    return Path(os.environ["XDG_STATE_HOME"], "fumehood/audit.jsonl")


def records(event: str, path: Path | None = None) -> list[dict[str, Any]]:
    lines = (path or log_path()).read_text().split("\n")[:-1]
    return [record for record in map(json.loads, lines) if record["event"] == event]


def statuses() -> list[str]:
    return [record["status"] for record in records("result")]


def temporary_files() -> list[Path]:
    return list(Path(os.environ["TMPDIR"]).glob("fumehood-*"))


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def python(program: str) -> list[str]:
    """The command that runs `program` in an interpreter of its own, with `fumehood` and `ENDLESS` at hand."""
    return [sys.executable, "-c", f"import fumehood\nENDLESS = {ENDLESS!r}\n{textwrap.dedent(program)}"]


def run(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE)


def run_on_terminal(command: list[str], answer: str) -> tuple[str, str]:
    """Gives `answer` to every prompt. Returns what the terminal showed, and the standard output."""
    ours, theirs = os.openpty()
    with (
        subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE, text=True) as child,
        open(ours, "r+b", 0) as tty,
    ):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # Linux reports the far end's close as an error.
            while more := tty.read(4096):
                asked = shown.count(b"[y/N]")
                shown += more
                tty.write(f"{answer}\n".encode() * (shown.count(b"[y/N]") - asked))
        output, _ = child.communicate(timeout=PATIENCE)
    assert child.returncode == 0
    return shown.decode(), output


def open_session(approver: fumehood.Approver = fumehood.approve_all, **settings: Any) -> fumehood.Session:
    return fumehood.Dispatcher(approver, **settings).session()
