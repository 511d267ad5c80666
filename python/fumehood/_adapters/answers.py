"""Brings the answer from a framework's own approval step to the gate, so that the user is asked once."""

import contextlib
import json
from collections.abc import Iterator
from contextvars import ContextVar
from functools import partial
from typing import NamedTuple

from .._approval import Decision, Request, ask_on_terminal
from .._results import Block
from .._session import RunOptions, Session, native_options
from .pending import Pending


class Preview(NamedTuple):
    hash: str
    prompt: str


def preview(session: Session, block: Block, options: RunOptions) -> Pending[Preview | None]:
    """What the approver would be asked, or None if the block would be rejected unasked."""
    start = partial(session._native.preview, *block, native_options(options, lambda: session.limits))
    return Pending(session, start, lambda answer: Preview(*found) if (found := json.loads(answer)) else None)


class Answers:
    """One framework's answers. It is an approver, for the blocks that are run under `given`."""

    def __init__(self, decider: str) -> None:
        self._decider = decider
        self._current: ContextVar[list[tuple[Decision, str | None]] | None] = ContextVar(decider, default=None)

    @contextlib.contextmanager
    def given(self, approved: bool, reason: str = "", block_hash: str | None = None) -> Iterator[None]:
        """Without a hash, the answer is about a whole tool call, and holds for each of its blocks."""
        answer = [(Decision(approved, reason or "the user said no", decider=self._decider), block_hash)]
        token = self._current.set(answer)
        try:
            yield
        finally:
            answer.clear()  # For any task that outlives the call.
            self._current.reset(token)

    def __call__(self, request: Request) -> Decision:
        for decision, block_hash in self._current.get() or ():
            if is_about_block(request) and block_hash in (None, request.hash):
                return decision
        return ask_on_terminal(request)


def is_about_block(request: Request) -> bool:
    """Approving a tool call says nothing of a commit, or of a host tool that needs an approval of its own."""
    return request.tool is None and request.changes is None
