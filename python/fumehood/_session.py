"""One conversation's share of a dispatcher."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import json
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from . import _native
from ._calls import Callbacks, OutputCallback, require_plain, wait
from ._errors import Error, ForkError
from ._results import (
    Block,
    Change,
    Commit,
    FileEntry,
    Outcome,
    Report,
    parse_changes,
    parse_commit,
    parse_listing,
    parse_report,
)
from ._settings import Limits, encode, parse_limits

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_Start = Callable[[], _native.Call]


class RunOptions(TypedDict, total=False):
    """The keyword arguments of the calls that run blocks."""

    source: str | None
    """Who sent the code, for the prompt, the record and the list of allowed sources."""
    on_output: OutputCallback | None
    """Takes the stream's name and cleaned text, as it is written."""
    cancel: _native.CancellationToken | None
    stdin: bytes | str | None
    """Each block's standard input. Text is given as UTF-8."""
    args: Sequence[str | os.PathLike[str]] | None
    """Each block's arguments: `sys.argv[1:]`, or `"$@"`."""
    env: Mapping[str, str] | None
    """Further variables. Unlike a session's, their values are shown to the approver and recorded."""
    cwd: str | os.PathLike[str] | None
    """The directory of the sandbox to start in: absolute, or from the work directory."""
    limits: Limits | None
    """They override the session's one by one."""


class Session:
    """A work directory and a place on one backend, where blocks run one at a time. See `Dispatcher.session`.

    Files last from block to block. Every call that waits has an asyncio twin, whose name starts with `a`.
    """

    def __init__(self, native: _native.Session, callbacks: Callbacks) -> None:
        self._native = native
        self._callbacks = callbacks
        _open[native.id] = self

    def run(self, code: str, language: str = "python", **options: Unpack[RunOptions]) -> Outcome:
        """Runs one block, if it is approved. A block that fails, or is denied or rejected, raises nothing."""
        return self.run_all([Block(code, language)], **options).blocks[0]

    async def arun(self, code: str, language: str = "python", **options: Unpack[RunOptions]) -> Outcome:
        return (await self.arun_all([Block(code, language)], **options)).blocks[0]

    def run_all(self, blocks: Iterable[Block], **options: Unpack[RunOptions]) -> Report:
        """Runs `blocks` in order. After the first that fails, the rest are skipped."""
        return parse_report(wait(*self._plan(partial(self._native.run_all, list(blocks)), **options)))

    async def arun_all(self, blocks: Iterable[Block], **options: Unpack[RunOptions]) -> Report:
        return parse_report(await self._await(*self._plan(partial(self._native.run_all, list(blocks)), **options)))

    def run_reply(self, reply: str, **options: Unpack[RunOptions]) -> Report:
        """Runs the fenced blocks of a model's Markdown reply, as `run_all` does."""
        return parse_report(wait(*self._plan(partial(self._native.run_reply, reply), **options)))

    async def arun_reply(self, reply: str, **options: Unpack[RunOptions]) -> Report:
        return parse_report(await self._await(*self._plan(partial(self._native.run_reply, reply), **options)))

    def upload(self, name: str | os.PathLike[str], contents: bytes | str) -> None:
        """Writes a file, and records its name and hash. Text is written as UTF-8.

        A relative name is in the work directory, and an absolute one is a path in the sandbox.
        """
        self._wait(self._upload(name, contents))

    async def aupload(self, name: str | os.PathLike[str], contents: bytes | str) -> None:
        await self._await(self._upload(name, contents))

    def download(self, name: str | os.PathLike[str]) -> bytes:
        """Reads a file, named as for `upload` or by `list_files`. A link that leads out of the sandbox is refused."""
        return self._wait(partial(self._native.download, file_name(name)))

    async def adownload(self, name: str | os.PathLike[str]) -> bytes:
        return await self._await(partial(self._native.download, file_name(name)))

    def list_files(self) -> list[FileEntry]:
        """The regular files of the work directory and its subdirectories, sorted by name."""
        return parse_listing(self._wait(self._native.list_files))

    async def alist_files(self) -> list[FileEntry]:
        return parse_listing(await self._await(self._native.list_files))

    def changes(self) -> list[Change]:
        """In review mode, what has changed in the work directory and awaits a commit."""
        return parse_changes(self._wait(self._native.changes))

    async def achanges(self) -> list[Change]:
        return parse_changes(await self._await(self._native.changes))

    def commit(self) -> Commit:
        """Puts the changes to the approver and, if they are approved, makes exactly those to the real files."""
        return parse_commit(self._wait(self._native.commit))

    async def acommit(self) -> Commit:
        return parse_commit(await self._await(self._native.commit))

    def discard(self) -> None:
        """Drops the changes. Variables, and files outside the work directory, stay."""
        self._wait(self._native.discard)

    async def adiscard(self) -> None:
        await self._await(self._native.discard)

    def describe(self) -> str:
        """The sandbox's description, for a model's prompt."""
        return str(json.loads(self._wait(self._native.describe)))

    async def adescribe(self) -> str:
        return str(json.loads(await self._await(self._native.describe)))

    def start(self) -> None:
        """Makes the backend ready now, which otherwise happens once the first block is approved."""
        self._wait(self._native.start)

    async def astart(self) -> None:
        await self._await(self._native.start)

    def restart(self) -> None:
        """Clears the backend's state and all files but those in a supplied work directory. A halt stays."""
        self._wait(self._native.restart)

    async def arestart(self) -> None:
        await self._await(self._native.restart)

    def carry_to(self, backend: str) -> None:
        """Goes on in another of the dispatcher's backends, with the same work directory."""
        self._wait(partial(self._native.carry_to, backend))

    async def acarry_to(self, backend: str) -> None:
        await self._await(partial(self._native.carry_to, backend))

    def fork(self) -> Session:
        """An independent copy of this session's files and, if it is stateful, its variables. It needs wasm."""
        slot = _native.ForkSlot()
        self._wait(partial(self._native.fork, slot))
        return self._adopt(slot.take())

    async def afork(self) -> Session:
        slot = _native.ForkSlot()
        await self._await(partial(self._native.fork, slot))
        return self._adopt(slot.take())

    def resume(self) -> None:
        """Lifts a halt. This is the operator's call: never offer it to a model."""
        self._wait(self._native.resume)

    async def aresume(self) -> None:
        await self._await(self._native.resume)

    def close(self) -> None:
        """Cancels any running block, releases the backend's resources and removes the temporary directories."""
        with contextlib.suppress(ForkError):  # The session is the parent's to close.
            self._wait(self._native.close)
        _open.pop(self.id, None)

    async def aclose(self) -> None:
        with contextlib.suppress(ForkError):
            await self._await(self._native.close)
        _open.pop(self.id, None)

    @property
    def id(self) -> str:
        """The identifier in records and alerts."""
        return self._native.id

    @property
    def backend(self) -> str:
        return self._native.backend

    @property
    def work_dir(self) -> Path:
        """The host's path to the work directory, which is made now if need be. A temporary one changes at restart."""
        return self._native.work_dir

    @property
    def stateful(self) -> bool:
        """Whether Python's variables last from block to block."""
        return self._native.stateful

    @property
    def keep_shell(self) -> bool:
        """Whether the shell's directory, variables, functions and jobs last from block to block."""
        return self._native.keep_shell

    @property
    def review(self) -> bool:
        """Whether writes to the work directory await `commit`."""
        return self._native.review

    @property
    def limits(self) -> Limits:
        """The limits of each block, in seconds and bytes."""
        return parse_limits(self._native.limits)

    @property
    def halt(self) -> str | None:
        """Why the session is halted, if it is, as of the last call that ended."""
        return self._native.halt

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        return f"<fumehood.Session {self.id}>"

    def _adopt(self, copy: _native.Session) -> Session:
        return Session(copy, dataclasses.replace(self._callbacks, session=copy.id))

    def _upload(self, name: str | os.PathLike[str], contents: bytes | str) -> _Start:
        return partial(self._native.upload, os.fspath(name), as_bytes(contents))

    def _plan(
        self,
        run: Callable[[dict[str, object] | None, _native.CancellationToken | None], _native.Call],
        **options: Unpack[RunOptions],
    ) -> tuple[_Start, Callbacks]:
        if not options:
            return partial(run, None, None), self._callbacks
        given, on_output = native_options(options, lambda: self.limits), options.get("on_output")
        callbacks = self._callbacks if on_output is None else dataclasses.replace(self._callbacks, on_output=on_output)
        return partial(run, given, options.get("cancel")), callbacks

    def _wait(self, start: _Start) -> bytes:
        return wait(start, self._callbacks)

    async def _await(self, start: _Start, callbacks: Callbacks | None = None) -> bytes:
        from . import _async_calls

        return await _async_calls.wait(start, callbacks or self._callbacks)


def native_options(options: RunOptions, usual: Callable[[], Limits]) -> dict[str, object]:
    if unknown := options.keys() - RunOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}; a block's limits go in `limits`")
    on_output, stdin, args = options.get("on_output"), options.get("stdin"), options.get("args") or ()
    cwd, limits = options.get("cwd"), options.get("limits")
    require_plain("on_output", on_output)
    if isinstance(args, str | bytes):
        raise TypeError("args must be a list of arguments, not one text")
    return {
        "source": options.get("source"),
        "streams": on_output is not None,
        "stdin": None if stdin is None else as_bytes(stdin),
        "args": [os.fspath(argument) for argument in args],
        "env": dict(options.get("env") or {}),
        "cwd": None if cwd is None else os.fspath(cwd),
        "limits": encode({"limits": {**usual(), **limits}}) if limits else None,
    }


_open: weakref.WeakValueDictionary[str, Session] = weakref.WeakValueDictionary()


@atexit.register
def _close_open_sessions() -> None:
    for reference in _open.valuerefs():
        try:
            if session := reference():
                session.close()
        except Error as error:
            print(f"fumehood: {error}", file=sys.stderr)


def file_name(name: str | os.PathLike[str]) -> str:
    """Spells the bytes that are not UTF-8 as a listing does, where `os.listdir` gives them as surrogates."""
    return os.fspath(name).encode(errors="surrogateescape").decode(errors="backslashreplace")


def as_bytes(contents: bytes | str) -> bytes:
    if isinstance(contents, bytes):
        return contents
    return contents.encode() if isinstance(contents, str) else bytes(memoryview(contents))
