"""What goes into a session, and what comes out."""

import base64
import json
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

from ._native import wrap_untrusted

_R = TypeVar("_R")
_decode = json.JSONDecoder().raw_decode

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
    "lost",
]


class Block(NamedTuple):
    """One piece of code to run."""

    code: str
    language: str = "python"


class FileEntry(NamedTuple):
    """A regular file, by its path in the work directory and its length in bytes.

    In the path, a byte that is not UTF-8 is written as `\\xNN`, which `download` understands.
    """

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
class Artifact:
    """One form of something that a block displayed. It is as untrusted as the block: HTML and SVG can hold scripts."""

    media_type: str
    """Such as image/png, image/svg+xml or text/html."""
    data: bytes = field(repr=False)
    """The image's own bytes, or text in UTF-8."""


@dataclass(frozen=True, kw_only=True)
class Outcome(_Result):
    """What came of one block."""

    language: str
    status: Status
    exit_code: int | None
    """The block's own or that of its status; None if it was skipped or lost."""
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
    """Paths in the work directory that the block created or changed: at most 1,000."""
    violations: list[str]
    deleted: list[str] = field(default_factory=list)
    """Paths of the files and links there that it deleted: at most 1,000."""
    files_truncated: bool = False
    """Whether the block changed more files than `files` and `deleted` name."""
    artifacts: list[Artifact] = field(default_factory=list)
    """The images, pages and other rich results that the block displayed, in a stateful session."""
    state_lost: bool = False
    """Whether the state of the notebook or of the kept shell was lost, in this block or unreported before it."""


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
class Change:
    """One path that differs between what blocks see and the real work directory."""

    path: str
    kind: Literal["added", "modified", "deleted"]
    diff: str
    """A unified diff in git's form. It is a block's own text, with any hidden characters still in it."""
    opaque: bool
    """Whether `diff` only names the content, by its size and hash, because that is binary or too large."""
    conflict: bool
    """Whether the host has changed this path meanwhile, so that nothing can be committed."""


@dataclass(frozen=True, kw_only=True)
class Commit:
    """What came of a commit. Unless it is `ok`, the work directory is as it was and the session keeps its changes."""

    status: Literal["committed", "unchanged", "denied", "conflict"]
    message: str
    changes: list[Change]

    @property
    def ok(self) -> bool:
        """Whether the work directory now is what blocks see."""
        return self.status in ("committed", "unchanged")

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True, kw_only=True)
class Alert:
    """Something that the operator should know of at once."""

    kind: Literal["denial", "backend_unavailable", "violation", "budget_exhausted", "repeated_failures", "abandoned"]
    session: str
    message: str

    def __str__(self) -> str:
        return f"alert ({self.kind}): {self.message}"


def parse_report(answer: bytes) -> Report:
    fields: dict[str, Any] = _decode(answer.decode())[0]
    fields["blocks"] = [_as_outcome(block) for block in fields["blocks"]]
    return _filled(Report, fields)


def parse_outcome(answer: bytes) -> Outcome:
    return _as_outcome(_decode(answer.decode())[0])


def _as_outcome(fields: dict[str, Any]) -> Outcome:
    if fields["artifacts"]:
        fields["artifacts"] = [_parse_artifact(**artifact) for artifact in fields["artifacts"]]
    return _filled(Outcome, fields)


def _filled(kind: type[_R], fields: dict[str, Any]) -> _R:
    """A frozen class's own `__init__` would take a twentieth of a short block's time."""
    result = object.__new__(kind)
    result.__dict__.update(fields)
    return result


def _parse_artifact(media_type: str, encoding: str, data: str) -> Artifact:
    return Artifact(media_type=media_type, data=base64.b64decode(data) if encoding == "base64" else data.encode())


def parse_listing(answer: bytes) -> list[FileEntry]:
    return [FileEntry(**entry) for entry in json.loads(answer)]


def parse_changes(answer: bytes) -> list[Change]:
    return [Change(**change) for change in json.loads(answer)]


def parse_commit(answer: bytes) -> Commit:
    fields = json.loads(answer)
    return Commit(**{**fields, "changes": [Change(**change) for change in fields["changes"]]})
