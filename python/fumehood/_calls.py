"""Waits for a native call, and runs the caller's callbacks meanwhile.

The wait releases the GIL, and Ctrl-C ends it. Whatever ends a wait early first cancels the call and sees it out: when
the exception reaches the caller, the block has stopped and is on record.
"""

import contextlib
import inspect
import json
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any, Literal

from . import _native
from ._errors import Error
from ._results import Alert

OutputCallback = Callable[[Literal["stdout", "stderr"], str], object]

# The session whose callback is running, in a list that is emptied for any task that outlives the callback.
_serving: ContextVar[list[str] | None] = ContextVar("fumehood_serving", default=None)


@dataclass(frozen=True)
class Question:
    """Something that a call needs from a plain or async function of the caller's."""

    function: Callable[[Any], object]
    argument: object
    settle: Callable[[Any], None]
    fail: Callable[[str], None]
    patience: float
    detached: bool = False
    """Whether a plain function gets a thread of its own, which nothing waits for."""

    def refuse(self, error: BaseException) -> None:
        self.fail(f"{type(error).__name__}: {error}".encode(errors="replace").decode())


@dataclass(frozen=True)
class Callbacks:
    session: str = ""
    to_question: Callable[[Any], Question | None] | None = None
    on_alert: Callable[[Alert], object] | None = None
    on_output: OutputCallback | None = None
    on_finished: Callable[[int, bytes], object] | None = None
    """Takes the index and the outcome of each job of a batch."""

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        marker = [self.session]
        token = _serving.set(marker)
        try:
            yield
        finally:
            marker.clear()
            _serving.reset(token)

    def refuse_reentry(self) -> None:
        if self.session in (_serving.get() or ()):
            raise Error("a callback cannot call the session that it serves, which is waiting for it")


class Progress:
    """What a call has told so far."""

    def __init__(self, start: Callable[[], _native.Call], callbacks: Callbacks) -> None:
        callbacks.refuse_reentry()
        self.callbacks = callbacks
        self.abandoned = False
        self._end: bytes | Exception = b""
        self.call = start()

    def step(self, *, spins: bool = False) -> None:
        """Waits a moment for events, and serves them."""
        self.call.wait(spins)
        if question := self.next_question():
            if question.detached:
                detach(_answer, question, self.callbacks)
            else:
                _answer(question, self.callbacks)

    def follow(self) -> None:
        spins = True
        while not self.call.has_ended:
            self.step(spins=spins)
            spins = False

    def abandon(self) -> None:
        self.abandoned = True
        self.call.cancel()

    def next_question(self) -> Question | None:
        """Delivers the events that are waiting, up to the first that needs an answer."""
        callbacks = self.callbacks
        while event := self.call.take():
            kind, value = event
            if kind in ("done", "failed"):
                self._end = value
            elif kind == "finished" and callbacks.on_finished:
                callbacks.on_finished(*value)
            elif kind == "alert":
                self._alert(Alert(**json.loads(value)))
            elif self.abandoned and kind != "token":  # Stopping a remote block may need a token.
                continue
            elif kind in ("stdout", "stderr") and callbacks.on_output:
                with callbacks.running():
                    callbacks.on_output("stdout" if kind == "stdout" else "stderr", value)
            elif callbacks.to_question and (question := callbacks.to_question(value)):
                return question
        return None

    def _alert(self, alert: Alert) -> None:
        import logging  # Imported late, as asyncio is, so that the command starts quickly.

        logger = logging.getLogger("fumehood")
        if self.callbacks.on_alert is None:
            logger.warning("fumehood: %s", alert)
            return
        try:
            with self.callbacks.running():
                self.callbacks.on_alert(alert)
        except Exception:
            logger.exception("fumehood: on_alert failed to take this %s", alert)

    def result(self) -> bytes:
        if isinstance(self._end, Exception):
            raise self._end
        return self._end


def require_plain(name: str, callback: object) -> None:
    """Refuses a callback whose coroutine would never be awaited."""
    if callback is not None and (not callable(callback) or inspect.iscoroutinefunction(callback)):
        raise TypeError(f"{name} must be a plain function; to feed async code, use a queue's put_nowait")


def wait(start: Callable[[], _native.Call], callbacks: Callbacks) -> bytes:
    progress = Progress(start, callbacks)
    try:
        progress.follow()
    except BaseException:
        progress.abandon()
        progress.follow()
        raise
    return progress.result()


def detach(function: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=copy_context().run, args=(function, *arguments), daemon=True).start()


def _answer(question: Question, callbacks: Callbacks) -> None:
    try:
        with callbacks.running():
            answer = question.function(question.argument)
            if inspect.isawaitable(answer):
                from ._async_calls import block_on

                answer = block_on(answer, question.patience)
        question.settle(answer)
    except Exception as error:
        question.refuse(error)
