"""Spreads a batch over a Ray cluster."""

from __future__ import annotations

import collections
import dataclasses
import pickle
import socket
import time
import uuid
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

from ._adapters import needs_extra

with needs_extra("ray"):
    import ray
    from ray.exceptions import RayError, RayTaskError

from . import _batch, _dispatcher, _native
from ._approval import Approver
from ._errors import BackendUnavailableError, ClosedError, ConfigError
from ._results import Outcome, parse_outcome
from ._settings import Limits, Settings, StrPath

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["AuditLog", "Dispatcher"]

# A call through Ray takes longer than a short block, so blocks travel in parcels that take about this long to run.
_PARCEL_SECONDS = 0.1
_MAX_PARCEL = 256
# After this long a worker hands the rest back, so that slow blocks are spread too.
_MAX_PARCEL_SECONDS = 1
# How many workers in a row may die as they start.
_MAX_FALSE_STARTS = 3


class AuditLog(NamedTuple):
    """Where one worker records its blocks."""

    host: str
    path: Path


class _Worker:
    """The actor. Its dispatcher is made by a call, so that a wrong setting reaches the caller as what it is."""

    def start(self, approver: Approver, audit_dir: StrPath | None, settings: Settings) -> AuditLog:
        log = Path(audit_dir or _native.default_audit_log().parent / "ray", f"worker-{uuid.uuid4().hex}.jsonl")
        settings = {**settings, "audit_log": log}
        self._dispatcher = _dispatcher.Dispatcher(approver, **settings)
        with self._dispatcher.session() as session:
            session.start()
        return AuditLog(socket.gethostname(), self._dispatcher.audit_log)

    def run(self, parcel: list[_batch.Runnable], options: dict[str, Any]) -> tuple[list[Outcome], float]:
        since, outcomes = time.monotonic(), list[Outcome]()
        for job in parcel:
            outcomes += self._dispatcher.run_many([job], jobs=1, progress=False, **options)
            if time.monotonic() - since > _MAX_PARCEL_SECONDS:
                break
        return outcomes, time.monotonic() - since


@dataclasses.dataclass
class _Errand:
    """A call that a worker has yet to answer. One without a parcel is its start."""

    worker: Any
    parcel: dict[int, _batch.Runnable] = dataclasses.field(default_factory=dict)
    """Jobs, by their places in the batch."""


class Dispatcher:
    """Keeps `workers` actors, by default one for each of the cluster's CPUs, each with a dispatcher of its own.

    `approver` and the `settings` of a Dispatcher are sent to the workers, and paths in them are the workers' own. Each
    worker has an audit log in `audit_dir` on its node. A batch fails if it has no worker for `patience` seconds.
    """

    def __init__(
        self,
        approver: Approver,
        *,
        workers: int | None = None,
        audit_dir: StrPath | None = None,
        patience: float = 600,
        **settings: Unpack[Settings],
    ) -> None:
        if not callable(approver):
            raise TypeError("approver must be a function, such as fumehood.approve_all")
        if settings.get("audit_log") or "path" in settings.get("audit", {}):
            raise ConfigError("each worker has an audit log of its own, so give audit_dir instead")
        if not ray.is_initialized():
            raise ConfigError("call ray.init() first, to say which cluster to use")
        count = int(ray.cluster_resources().get("CPU", 1)) if workers is None else workers
        if count < 1:
            raise ConfigError("there must be at least one worker")
        self.audit_logs: list[AuditLog] = []
        """Those of all the workers that have started, dead ones included."""
        self._arguments = (approver, audit_dir and PurePath(audit_dir), settings)
        self._patience = patience
        # A restart or a retry by Ray would run blocks again unseen.
        as_actor = ray.remote(num_cpus=1, max_restarts=0, max_task_retries=0, scheduling_strategy="SPREAD")
        self._actor: Any = as_actor(_Worker)
        self._idle: collections.deque[Any] = collections.deque()
        self._errands: dict[Any, _Errand] = {}
        self._false_starts = 0
        self._is_in_use = self._is_closed = False
        for _ in range(count):
            self._hire()

    def run_many(
        self,
        blocks: Iterable[_batch.Runnable],
        *,
        progress: bool = True,
        backend: str | None = None,
        limits: Limits | None = None,
        source: str | None = None,
    ) -> Generator[Outcome, None, None]:
        """As `fumehood.Dispatcher.run_many`. The blocks that a worker had when it died have the status "lost"."""
        if isinstance(blocks, _batch.Runnable):
            raise TypeError("blocks must be a list or another iterable of blocks, not one block")
        if self._is_closed:
            raise ClosedError("the dispatcher is closed")
        if self._is_in_use:
            raise RuntimeError("another batch has the workers; finish or close its generator first")
        bar = _native.ProgressBar(_batch.count_of(blocks))
        self._is_in_use = True
        try:
            for outcome in self._in_order(iter(blocks), {"backend": backend, "limits": limits, "source": source}):
                if progress:
                    bar.advance()
                yield outcome
        finally:
            self._is_in_use = False
            bar.close()
            for call, errand in list(self._errands.items()):
                if errand.parcel:  # Ray can stop a call only with its actor.
                    ray.kill(self._errands.pop(call).worker)
                    self._hire()

    def close(self) -> None:
        """Ends the workers."""
        for worker in [*self._idle, *(errand.worker for errand in self._errands.values())]:
            ray.kill(worker)
        self._idle.clear()
        self._errands.clear()
        self._is_closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _hire(self) -> None:
        worker = self._actor.remote()
        self._errands[worker.start.remote(*self._arguments)] = _Errand(worker)

    def _in_order(self, blocks: Iterator[_batch.Runnable], options: dict[str, Any]) -> Iterator[Outcome]:
        finished: dict[int, Outcome] = {}
        unsent = collections.deque[tuple[int, _batch.Runnable]]()
        taken = given = 0
        size, has_more, failure = 1, True, None
        while has_more or given < taken:
            if self._is_closed:
                raise ClosedError("the dispatcher was closed")
            most_ahead = _batch.MAX_AHEAD + 2 * _MAX_PARCEL * (len(self._idle) + len(self._errands))
            while has_more and len(unsent) < size * len(self._idle) and taken - given < most_ahead:
                try:
                    job = next(blocks)
                except Exception as error:  # The jobs that it has given already are seen out first.
                    has_more, failure = False, None if isinstance(error, StopIteration) else error
                    break
                try:
                    unsent.append((taken, _portable(job)))
                except Exception as error:
                    why = f"job {taken} cannot be sent: {error}"
                    finished[taken] = parse_outcome(_batch.failed(job, why, is_lost=False))
                taken += 1
            while unsent and self._idle:
                parcel = dict(unsent.popleft() for _ in range(min(size, len(unsent))))
                worker = self._idle.popleft()
                self._errands[worker.run.remote(list(parcel.values()), options)] = _Errand(worker, parcel)
            if given in finished:
                yield finished.pop(given)
                given += 1
            elif has_more or given < taken:
                errand, outcomes, seconds = self._next_answer()
                finished.update(zip(errand.parcel, outcomes, strict=False))
                unsent.extendleft(reversed(list(errand.parcel.items())[len(outcomes) :]))
                if seconds > _MAX_PARCEL_SECONDS:
                    size = 1
                elif seconds:
                    size = max(1, min(2 * size, _MAX_PARCEL, int(len(outcomes) * _PARCEL_SECONDS / seconds)))
        if failure:
            raise failure

    def _next_answer(self) -> tuple[_Errand, list[Outcome], float]:
        is_working = any(errand.parcel for errand in self._errands.values())
        ready, _ = ray.wait(list(self._errands), timeout=None if is_working else self._patience)
        if not ready:
            raise BackendUnavailableError(f"the cluster has had no CPU for a worker for {self._patience} seconds")
        errand = self._errands.pop(ready[0])
        try:
            answer = ray.get(ready[0])
        except RayTaskError as error:
            ray.kill(errand.worker)
            self._hire()
            raise error.cause from None
        except RayError as error:
            return errand, self._mourn(errand, error), 0
        self._idle.append(errand.worker)
        if errand.parcel:
            outcomes, seconds = answer
            return errand, outcomes, seconds
        self._false_starts = 0
        self.audit_logs.append(answer)
        return errand, [], 0

    def _mourn(self, errand: _Errand, error: RayError) -> list[Outcome]:
        ray.kill(errand.worker)
        self._hire()
        self._false_starts += not errand.parcel
        if self._false_starts > _MAX_FALSE_STARTS * (len(self._idle) + len(self._errands)):
            raise BackendUnavailableError(f"the workers die as they start: {error}")
        why = f"its worker died ({type(error).__name__}), and it was not run again"
        return [parse_outcome(_batch.failed(job, why, is_lost=True)) for job in errand.parcel.values()]


def _portable(job: _batch.Runnable) -> _batch.Runnable:
    """Raises now what Ray would raise for the whole parcel."""
    if type(job) is not str:
        pickle.dumps(job)
    return job
