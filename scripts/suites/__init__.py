"""What the suites share. A suite is a module here with the two names of `Suite`."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from builder import cache, sources

# The suites probe paths and addresses that do not exist, which must fail and not end the block.
CONFIG = """
on_violation = "deny"
[limits]
memory = "2GiB"
disk = "8GiB"
max_output = "16MiB"
"""


class SuiteError(Exception):
    """A suite could not be run at all."""


@dataclass
class Tally:
    name: str
    required_rate: float = 0
    passed: int = 0
    skipped: int = 0
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def rate(self) -> float:
        """The share of the tests that ran which passed."""
        return self.passed / max(self.passed + len(self.failures), 1)


@dataclass(frozen=True)
class Outcome:
    status: str
    exit_code: int
    stdout: str
    output: str


class Sandbox:
    """Runs blocks with `work` as their /workspace."""

    def __init__(self, binary: str, scratch: Path) -> None:
        self._binary, self._scratch = binary, scratch
        self.work = scratch / "work"
        self.work.mkdir()
        (scratch / "config.toml").write_text(CONFIG)

    def unpack(self, name: str) -> Path:
        """The source that a lock file pins under this name, outside the work directory."""
        source = sources.load()[name]
        archive = cache.directory("downloads") / f"{name}-{source.hashes[0][:16]}"
        with cache.locked(archive.name):
            sources.fetch(source, archive)
        sources.unpack(source, archive, self._scratch / name)
        return self._scratch / name

    def command(self) -> list[str]:
        """The start of a command line that runs a block."""
        settings = ["--config", f"{self._scratch}/config.toml", "--audit-log", f"{self._scratch}/audit.jsonl"]
        return [self._binary, "run", "--yes", *settings]

    def run(self, language: str, code: str, timeout_seconds: int = 600) -> Outcome:
        command = [*self.command(), "-", "--json", "--lang", language]
        command += ["--work-dir", str(self.work), "--timeout", f"{timeout_seconds}s"]
        done = subprocess.run(command, input=code, capture_output=True, text=True, check=False)
        try:
            result = json.loads(done.stdout)
            (block,) = result["blocks"]
        except (ValueError, KeyError):
            raise SuiteError(f"fumehood ran nothing: {(done.stdout + done.stderr)[-1000:]}") from None
        return Outcome(block["status"], block["exit_code"], block["stdout"], result["output"])

    def tally(self, part: str, command: str, required_rate: float) -> Tally:
        """Counts what a command logs in results.jsonl: for each test a line as it starts, and one with its result."""
        tally = Tally(part, required_rate)
        for test, (result, reason) in self._results(part, command).items():
            tally.passed += result == "passed"
            tally.skipped += result == "skipped"
            if result == "failed":
                tally.failures[test] = reason
        return tally

    def _results(self, part: str, command: str) -> dict[str, list[str]]:
        """A test that ends or hangs the interpreter has failed, and the run goes on after it."""
        log = self.work / "results.jsonl"
        log.write_text("")
        while True:
            outcome = self.run("bash", command, timeout_seconds=1800)
            results = {test: rest for test, *rest in map(json.loads, log.read_text().splitlines())}
            cut_short = [test for test, (result, _) in results.items() if result == "started"]
            reason = f"{outcome.status}, exit code {outcome.exit_code}: {outcome.output[-1500:]}"
            if not cut_short:
                return results | ({part: ["failed", reason]} if outcome.exit_code or not results else {})
            with log.open("a") as file:
                file.writelines(json.dumps([test, "failed", reason]) + "\n" for test in cut_short)


class Suite(Protocol):
    PARTS: list[str]

    def run(self, sandbox: Sandbox, parts: list[str]) -> Iterator[Tally]: ...
