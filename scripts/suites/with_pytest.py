"""Runs a library's own tests with the data pack's pytest."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from . import Sandbox, Tally

# The libraries set these tests apart themselves.
SELECTION = "not slow and not xslow and not network and not single_cpu"


def run(sandbox: Sandbox, parts: list[str]) -> Iterator[Tally]:
    for name in ("hypothesis", "sortedcontainers"):
        shutil.copytree(sandbox.unpack(name), sandbox.work, dirs_exist_ok=True)
    shutil.copy(Path(__file__).with_name("pytest_guest.py"), sandbox.work)
    for part in parts:
        pytest = f"python3 -m pytest -p pytest_guest -p no:cacheprovider -q --tb=short -m '{SELECTION}' --pyargs {part}"
        yield sandbox.tally(part, f"PYTHONPATH=/workspace {pytest} >/dev/null || (($? == 1))", required_rate=0.97)
