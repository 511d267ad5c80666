"""Who decides whether a block may run, and how the decision is put."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from . import _native
from ._calls import Callbacks, Question, wait
from ._results import Change


@dataclass(frozen=True, kw_only=True)
class Request:
    """One block, put to an approver. Show a person `prompt()`, in which nothing can hide."""

    code: str
    language: str
    filename: str | None
    hash: str
    """SHA-256 over the language, file name, backend, code and any input, as in the audit log."""
    session: str
    number: int
    backend: str
    host_execution: bool
    """Whether the block would run on the host, with no isolation."""
    source: str | None
    halt: str | None
    """Why the session is halted, if it is. A human's approval resumes it, so they must be shown this."""
    denied_before: bool
    tool: str | None = None
    """Set if the question is about the running block's call of this host tool. `code` then shows the call."""
    arguments: dict[str, Any] | None = field(default=None, hash=False)
    """What the tool would be given."""
    keep_shell: bool = False
    """Whether the session keeps its shell, so that the background jobs of earlier blocks run while this one does."""
    position: int = 1
    """The block's place among those of its reply or list, from 1."""
    total: int = 1
    """How many blocks that reply or list has."""
    stdin: bytes | None = field(default=None, repr=False)
    """The block's standard input, if the call gives it any."""
    args: list[str] = field(default_factory=list, hash=False)
    env: dict[str, str] = field(default_factory=dict, hash=False)
    """The variables that the call adds."""
    cwd: str | None = None
    limits: dict[str, Any] | None = field(default=None, hash=False)
    """The block's limits in seconds and bytes, if they are not the session's."""
    network: list[str] = field(default_factory=list, hash=False)
    """The destinations that the block can reach."""
    secrets: dict[str, str] = field(default_factory=dict, hash=False)
    """The name of each secret that it can have sent, and where to."""
    changes: list[Change] | None = field(default=None, hash=False)
    """Set if the question is about committing these changes to the work directory. `code` then holds their diff."""
    unreviewed: list[str] = field(default_factory=list, hash=False)
    """The last files that a framework's file tools or a batch's job wrote. The block could run them."""
    _review: _native.Review = field(repr=False, compare=False)

    def prompt(self) -> str:
        """The request as plain text: every line of the code with hidden characters spelt out, then any warnings."""
        return self._review.prompt()


@dataclass(frozen=True)
class Decision:
    """An approver's answer, where True or False says too little."""

    approved: bool
    reason: str = ""
    """What the model and the operator are told of a denial."""
    kind: Literal["policy", "human", "standing"] = "policy"
    """"human" says that a person saw `Request.prompt()`. Only such an approval resumes a halted session."""
    decider: str | None = None
    """Who decided, for the record. By default, the approver's name."""

    def __post_init__(self) -> None:
        if not isinstance(self.approved, bool):
            raise TypeError(f"approved must be True or False, not {type(self.approved).__name__}")
        if self.kind not in ("policy", "human", "standing"):
            raise ValueError(f"kind must be policy, human or standing, not {self.kind!r}")

    def __bool__(self) -> bool:
        return self.approved


Approver = Callable[[Request], bool | Decision | Awaitable[bool | Decision]]
"""Decides on every block. Any other answer, an exception, or silence past the approval timeout is a denial."""


def approve_all(request: Request) -> Decision:
    """Approves every block. It is recorded as a standing approval, and never resumes a halted session."""
    return Decision(True, kind="standing", decider="approve_all")


def ask_on_terminal(request: Request) -> Decision:
    """Shows the block on the terminal and asks. With no terminal, it denies."""
    return Decision(**json.loads(wait(request._review.ask_on_terminal, Callbacks())))


def question_for(approver: Approver, review: _native.Review, patience: float) -> Question | None:
    def settle(answer: object) -> None:
        if isinstance(answer, bool):
            answer = Decision(answer, "the approver said no")
        if not isinstance(answer, Decision):
            raise TypeError(f"it returned {type(answer).__name__}, not True, False or a Decision")
        name = answer.decider or getattr(approver, "__name__", type(approver).__name__)
        review.decide(answer.approved, answer.reason, answer.kind, name)

    fields = json.loads(review.fields())
    if fields["arguments"] is not None:
        try:
            fields["arguments"] = json.loads(fields["arguments"])
        except (ValueError, RecursionError):
            review.fail("the arguments are too deep or too long to show")
            return None
    if fields["changes"] is not None:
        fields["changes"] = [Change(**change) for change in fields["changes"]]
    request = Request(**fields, stdin=review.stdin(), _review=review)
    return Question(approver, request, settle, review.fail, patience)
