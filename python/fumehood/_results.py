"""What goes into a session, and what comes out."""

import json
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ._native import wrap_untrusted

Status = Literal[
    "exited",
    "timeout",
    "out_of_fuel",
    "cancelled",
    "denied",
    "rejected",
    "violation",
    "crashed",
    "out_of_memory",
    "skipped",
]


class Block(NamedTuple):
    """One piece of code to run."""

    code: str
    language: str = "python"


class FileEntry(NamedTuple):
    """A regular file, by its path in the work directory and its length in bytes."""

    name: str
    size: int


class _Result:
    exit_code: int | None
    output: str

    @property
    def ok(self) -> bool:
        """Whether the exit code is 0."""
        return self.exit_code == 0

    def untrusted_output(self) -> str:
        """`output` inside a delimiter that no block can forge."""
        return wrap_untrusted(self.output)


@dataclass(frozen=True, kw_only=True)
class Outcome(_Result):
    """What came of one block."""

    language: str
    status: Status
    exit_code: int | None
    """The block's own or that of its status; None if it was skipped."""
    stdout: str
    """Capped, with invalid UTF-8 replaced, and otherwise raw."""
    stderr: str
    output: str
    """The text for a model: both streams in order of writing, capped and cleaned, then `message`."""
    message: str | None
    """fumehood's own words on an abnormal end, a refused access or something that cannot work here."""
    truncated: bool
    duration_ms: float
    fuel_used: int
    peak_memory_bytes: int
    files: list[str]
    """Paths in the work directory that the block created or changed."""
    violations: list[str]


@dataclass(frozen=True, kw_only=True)
class Report(_Result):
    """What came of a reply or a list of blocks."""

    exit_code: int
    """That of the last block that was not skipped."""
    output: str
    """The text for a model: the blocks' outputs, capped as a whole, then the notes."""
    blocks: list[Outcome]
    notes: list[str]
    """Sentences on fences that were left out and blocks that were skipped."""


@dataclass(frozen=True, kw_only=True)
class Alert:
    """Something that the operator should know of at once."""

    kind: Literal["denial", "backend_unavailable", "violation", "budget_exhausted", "repeated_failures"]
    session: str
    message: str

    def __str__(self) -> str:
        return f"alert ({self.kind}): {self.message}"


def parse_report(answer: bytes) -> Report:
    fields: dict[str, Any] = json.loads(answer)
    fields["blocks"] = [Outcome(**block) for block in fields["blocks"]]
    return Report(**fields)


def parse_listing(answer: bytes) -> list[FileEntry]:
    return [FileEntry(**entry) for entry in json.loads(answer)]
