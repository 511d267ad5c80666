"""A workspace for Pydantic AI."""

from __future__ import annotations

import contextlib
import errno
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from ._adapters import needs_extra

with needs_extra("pydantic-ai"):
    from pydantic_ai import ApprovalRequired, RunContext
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.workspaces import Workspace, protocol

from ._adapters.answers import Answers, preview
from ._adapters.commands import as_block, exit_code_of, is_out_of_time, lowered, stderr_of
from ._adapters.files import Entry, Files
from ._adapters.sessions import Sessions, work_dir_of
from ._approval import Approver
from ._dispatcher import Dispatcher
from ._errors import BackendUnavailableError, ClosedError
from ._session import RunOptions, Session
from ._settings import Settings, plain

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["FumehoodBackend", "FumehoodWorkspace", "ask_in_framework"]

_PROVIDER = "fumehood"
_WHOLE_CALL = "Your answer is about the whole tool call, with any further commands that it runs.\n"

ask_in_framework = Answers("pydantic-ai tool approval")
"""An approver that defers each tool call that runs a command, unless that call has been approved."""

_is_in_unapproved_call: ContextVar[bool] = ContextVar("fumehood_unapproved_call", default=False)


class FumehoodWorkspace(AbstractCapability[Any]):
    """For `Agent(capabilities=[...])`. Each conversation gets a session, which lasts until `destroy` or `aclose`.

    Give an `approver` and the settings of a Dispatcher, or a `dispatcher` to share and those of a session.
    """

    def __init__(
        self, approver: Approver | None = None, *, dispatcher: Dispatcher | None = None, **settings: Unpack[Settings]
    ) -> None:
        self._sessions = Sessions("pydantic_ai", approver, dispatcher, settings, {"max_output": "10MiB"})
        # Pydantic AI wants a detached process to outlive its command.
        is_ours_to_choose = "keep_shell" not in settings and "config" not in settings and dispatcher is None
        self._keeps_jobs = is_ours_to_choose and self._sessions.backend == "wasm"
        self._open: dict[str, Session] = {}

    def backend(self, ref: protocol.WorkspaceRef | None = None) -> FumehoodBackend:
        """For `agent.run(workspace=...)`: a new workspace, or the one that `ref` names."""
        return FumehoodBackend(self, ref)

    async def destroy(self, ref: protocol.WorkspaceRef) -> None:
        if session := self._open.pop(ref.id, None):
            await session.aclose()

    async def aclose(self) -> None:
        """Destroys all its workspaces."""
        while self._open:
            await self._open.popitem()[1].aclose()

    def get_workspace(self, ctx: RunContext[Any], *, ref: protocol.WorkspaceRef | None) -> FumehoodBackend | None:
        return self.backend(ref) if ref is None or ref.provider == _PROVIDER else None

    async def wrap_tool_execute(self, ctx: RunContext[Any], *, args: Any, handler: Any, **_: Any) -> Any:
        if not self._sessions.asks(ask_in_framework):
            return await handler(args)
        token = _is_in_unapproved_call.set(not ctx.tool_call_approved)
        try:
            with ask_in_framework.given(ctx.tool_call_approved):
                return await handler(args)
        finally:
            _is_in_unapproved_call.reset(token)


class FumehoodBackend:
    """One workspace. See `FumehoodWorkspace.backend`."""

    def __init__(self, owner: FumehoodWorkspace, ref: protocol.WorkspaceRef | None) -> None:
        self._owner = owner
        self._ref = ref

    @property
    def ref(self) -> protocol.WorkspaceRef | None:
        return self._ref

    @property
    def session(self) -> Session:
        """It is opened now if need be."""
        if self._ref is None:
            session = self._owner._sessions.open(**{"keep_shell": True} if self._owner._keeps_jobs else {})
            self._owner._open[session.id] = session
            self._ref = protocol.WorkspaceRef(provider=_PROVIDER, id=session.id)
        if self._ref.provider != _PROVIDER or self._ref.id not in self._owner._open:
            raise protocol.WorkspaceUnavailableError("the workspace was destroyed, or belongs to another process")
        return self._owner._open[self._ref.id]

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[Files]:
        try:
            yield Files(self.session)
        except (ClosedError, BackendUnavailableError) as error:
            raise protocol.WorkspaceUnavailableError(str(error)) from error

    async def working_dir(self) -> str:
        return work_dir_of(self.session)

    async def run(
        self,
        command: protocol.WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> protocol.CommandResult:
        return await self._run(command, shell, timeout, {"env": env})

    async def run_in_directory(
        self,
        command: protocol.WorkspaceCommand,
        *,
        cwd: str,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> protocol.CommandResult:
        return await self._run(command, shell, timeout, {"env": env, "cwd": cwd})

    async def _run(
        self, command: protocol.WorkspaceCommand, shell: bool, timeout: float | None, options: RunOptions
    ) -> protocol.CommandResult:
        protocol.validate_timeout(timeout)
        if isinstance(command, str) != shell:
            raise TypeError("give a text with shell=True, or a list of words without it")
        session = self.session
        block = as_block(["sh", "-c", command] if isinstance(command, str) else list(command), session)
        options["limits"] = lowered(session, timeout=timeout)
        with self._in_use():
            if _is_in_unapproved_call.get() and (question := await preview(session, block, options)):
                raise ApprovalRequired({"prompt": question.prompt + _WHOLE_CALL})
            outcome = await session.arun(*block, **options)
        stdout, stderr = outcome.stdout, stderr_of(outcome)
        if outcome.status == "cancelled":
            raise protocol.WorkspaceUnavailableError("the workspace was destroyed while the command ran")
        if is_out_of_time(outcome):
            raise protocol.WorkspaceTimeoutError(str(outcome.message), stdout=stdout, stderr=outcome.stderr)
        if outcome.truncated:
            limit = plain(session.limits["max_output"])
            why = f"the command wrote more than {limit} bytes"
            raise protocol.WorkspaceOutputLimitError(why, limit=limit, stdout=stdout, stderr=stderr)
        return protocol.CommandResult(exit_code=exit_code_of(outcome), stdout=stdout, stderr=stderr)

    async def read_bytes(self, path: str) -> bytes:
        with self._in_use() as files:
            return await files.read(path)

    async def write_bytes(self, path: str, data: bytes) -> None:
        with self._in_use() as files:
            await files.write(path, data)

    async def stat(self, path: str) -> protocol.FileEntry:
        with self._in_use() as files:
            return _entry(path, await files.stat(await files.real_path(path)))

    async def list_dir(self, path: str) -> Sequence[protocol.FileEntry]:
        with self._in_use() as files:
            found = await files.entries(path)
        if found.is_partial:
            raise OSError(errno.EOVERFLOW, "the directory has too many entries, or some cannot be reached", path)
        return [_entry(posixpath.join(path, entry.path), entry) for entry in found.items]

    async def make_dir(self, path: str) -> None:
        with self._in_use() as files:
            await files.make_directory(path)

    async def remove(self, path: str) -> None:
        with self._in_use() as files:
            if f"{await self.working_dir()}/".startswith((await files.stat(path)).path.rstrip("/") + "/"):
                raise ValueError(f"{path} is or holds the working directory")
            await files.remove(path)

    async def exists(self, path: str) -> bool:
        try:
            await self.stat(path)
        except OSError:
            return False
        return True

    async def realpath(self, path: str) -> str:
        with self._in_use() as files:
            return await files.real_path(path)

    async def move(self, src: str, dst: str) -> None:
        with self._in_use() as files:
            try:
                await files.rename(src, dst)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                await Workspace(self).copy(src, dst)
                await files.remove(src)


def _entry(path: str, entry: Entry) -> protocol.FileEntry:
    size = entry.size if entry.kind == "file" else None
    return protocol.FileEntry(name=posixpath.basename(path), path=path, is_dir=entry.kind == "directory", size=size)
