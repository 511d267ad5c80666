"""Many blocks, each in a session of its own."""

import dataclasses
import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sized
from typing import Any, TypeAlias

from . import _native
from ._calls import Callbacks, Progress
from ._results import Block, Outcome, parse_outcome
from ._session import as_bytes, native_options
from ._settings import Limits

# For each block that runs at once, how many are handed over beforehand.
_QUEUED = 32
# How many results may wait for an earlier, slower block before no more are started.
MAX_AHEAD = 4096


@dataclasses.dataclass(frozen=True)
class Job:
    """A block of a batch, with what it is given."""

    code: str
    language: str = "python"
    stdin: bytes | str | None = None
    files: Mapping[str, bytes | str] | None = None
    """They are uploaded before it runs."""


Runnable: TypeAlias = Block | Job | str
"""A plain text is a block of Python."""


def count_of(blocks: Iterable[object]) -> int | None:
    return len(blocks) if isinstance(blocks, Sized) else None


def failed(job: object, why: str, *, is_lost: bool) -> bytes:
    language = getattr(job, "language", None)
    why = why.encode(errors="backslashreplace").decode()
    return _native.failed_job(language if isinstance(language, str) and language.isascii() else "python", why, is_lost)


def _add(batch: _native.Batch, index: int, job: Any) -> None:
    if isinstance(job, Job):
        options = None if job.stdin is None else native_options({"stdin": job.stdin}, Limits)
        files = [(os.fspath(name), as_bytes(contents)) for name, contents in dict(job.files or {}).items()]
        batch.add(index, (job.code, job.language), options, files)
    elif isinstance(job, Block | str):
        batch.add(index, Block(job) if isinstance(job, str) else job, None, [])
    else:
        raise TypeError(f"it is a {type(job).__name__}, not a Block, a Job or text")


def run(
    start: Callable[[], tuple[_native.Batch, _native.Call]],
    callbacks: Callbacks,
    blocks: Iterable[Runnable],
    jobs: int,
    bar: _native.ProgressBar | None,
) -> Generator[Outcome, None, None]:
    finished: dict[int, bytes] = {}
    batch, call = start()
    progress = Progress(lambda: call, dataclasses.replace(callbacks, on_finished=finished.__setitem__))
    added = given = 0
    has_more, failure, source = True, None, iter(blocks)
    try:
        while has_more or given < added:
            while has_more and added - given < MAX_AHEAD and added - given - len(finished) < _QUEUED * jobs:
                try:
                    job = next(source)
                except Exception as error:  # The jobs that it has given already are seen out first.
                    has_more, failure = False, None if isinstance(error, StopIteration) else error
                    batch.end()
                    break
                try:
                    _add(batch, added, job)
                except (TypeError, ValueError) as error:
                    finished[added] = failed(job, f"job {added} cannot be used: {error}", is_lost=False)
                added += 1
            if given in finished:
                if bar:
                    bar.advance()
                yield parse_outcome(finished.pop(given))
                given += 1
            elif call.has_ended:
                break
            else:
                progress.step()
        progress.follow()
        progress.result()
    finally:
        progress.abandon()
        progress.follow()
        if bar:
            bar.close()
    if failure:
        raise failure
