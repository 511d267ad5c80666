"""CPython's regression tests. A part is a module of its `test` package."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from . import Sandbox, Tally

REQUIRED = "os io pathlib shutil tempfile subprocess json re datetime sqlite3"
OTHERS = "threading signal fcntl mmap select time"
PARTS = [f"test_{name}" for name in f"{REQUIRED} {OTHERS}".split()]


def run(sandbox: Sandbox, parts: list[str]) -> Iterator[Tally]:
    (sandbox.unpack("cpython") / "Lib/test").rename(sandbox.work / "test")
    shutil.copy(Path(__file__).with_name("cpython_guest.py"), sandbox.work)
    for part in parts:
        command = f"cd /tmp; PYTHONPATH=/workspace python3 /workspace/cpython_guest.py {part}"
        yield sandbox.tally(part, command, 0.95 if part.removeprefix("test_") in REQUIRED.split() else 0)
