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
        """The source that runtimes/sources.lock pins under this name, outside the work directory."""
        source = sources.load()[name]
        archive = cache.directory("downloads") / f"{name}-{source.hashes[0][:16]}"
        with cache.locked(archive.name):
            sources.fetch(source, archive)
        sources.unpack(source, archive, self._scratch / name)
        return self._scratch / name

    def run(self, language: str, code: str, timeout_seconds: int = 600) -> Outcome:
        command: list[str | Path] = [self._binary, "run", "-", "--yes", "--json", "--lang", language]
        command += ["--config", self._scratch / "config.toml", "--audit-log", self._scratch / "audit.jsonl"]
        command += ["--work-dir", self.work, "--timeout", f"{timeout_seconds}s"]
        done = subprocess.run(command, input=code, capture_output=True, text=True, check=False)
        try:
            result = json.loads(done.stdout)
            (block,) = result["blocks"]
        except (ValueError, KeyError):
            raise SuiteError(f"fumehood ran nothing: {(done.stdout + done.stderr)[-1000:]}") from None
        return Outcome(block["status"], block["exit_code"], block["stdout"], result["output"])


class Suite(Protocol):
    PARTS: list[str]

    def run(self, sandbox: Sandbox, parts: list[str]) -> Iterator[Tally]: ...
