"""CPython's regression tests. A part is a module of its `test` package."""

import json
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
        tally = Tally(part, required_rate=0.95 if part.removeprefix("test_") in REQUIRED.split() else 0)
        for test, (result, reason) in _results(sandbox, part).items():
            tally.passed += result == "passed"
            tally.skipped += result == "skipped"
            if result == "failed":
                tally.failures[test] = reason
        yield tally


def _results(sandbox: Sandbox, part: str) -> dict[str, list[str]]:
    """A test that ends or hangs the interpreter has failed, and the run goes on after it."""
    log = sandbox.work / "results.jsonl"
    log.write_text("")
    while True:
        outcome = sandbox.run("bash", f"cd /tmp; PYTHONPATH=/workspace python3 /workspace/cpython_guest.py {part}")
        results = {test: rest for test, *rest in map(json.loads, log.read_text().splitlines())}
        cut_short = [test for test, (result, _) in results.items() if result == "started"]
        reason = f"{outcome.status}, exit code {outcome.exit_code}: {outcome.output[-1500:]}"
        if not cut_short:
            return results | ({part: ["failed", reason]} if outcome.exit_code else {})
        with log.open("a") as file:
            file.writelines(json.dumps([test, "failed", reason]) + "\n" for test in cut_short)
