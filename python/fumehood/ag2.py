"""A sandbox for AG2's shell and code tools."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from contextvars import ContextVar
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from ._adapters import needs_extra

with needs_extra("ag2"):
    from ag2.context import ConversationContext
    from ag2.tools.sandbox import ExecResult, SandboxBase

from ._adapters.commands import as_block, exit_code_of, lowered
from ._adapters.files import Files
from ._adapters.sessions import Sessions, work_dir_of
from ._approval import Approver, Decision, Request
from ._dispatcher import Dispatcher
from ._settings import Settings

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["FumehoodSandbox", "ask_in_framework"]

_conversation: ContextVar[ConversationContext | None] = ContextVar("fumehood_ag2", default=None)


async def ask_in_framework(request: Request) -> Decision:
    """An approver that asks through the agent's `hitl_hook`, in the place of AG2's `approval_required`."""
    if (conversation := _conversation.get()) is None:
        return Decision(False, "it came from no agent's tool, so there is no user to ask")
    answer = await conversation.input(f"{request.prompt()}Approve? [y/N] ")
    return Decision(answer.strip().lower() in ("y", "yes"), "the user said no", "human", "ag2 human input")


class FumehoodSandbox(SandboxBase):
    """One session, for `SandboxShellTool(...)` or `SandboxCodeTool(...)`.

    Give an `approver` and the settings of a Dispatcher, or a `dispatcher` to share and those of a session.
    """

    def __init__(
        self, approver: Approver | None = None, *, dispatcher: Dispatcher | None = None, **settings: Unpack[Settings]
    ) -> None:
        self.session = Sessions("ag2", approver, dispatcher, settings).open()

    async def __aenter__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        """An agent copies its tools, and the copies must reach the same session."""
        return self

    @contextlib.asynccontextmanager
    async def open(self, context: ConversationContext | None = None) -> AsyncIterator[Self]:
        """With this it is its own factory, and learns whose call it serves."""
        token = _conversation.set(context)
        try:
            yield self
        finally:
            _conversation.reset(token)

    @property
    def workdir(self) -> PurePosixPath:
        return PurePosixPath(work_dir_of(self.session))

    @property
    def host_workdir(self) -> None:
        """AG2 would tell the model this path, which means nothing in the sandbox."""

    async def exec(
        self, argv: list[str], *, env: dict[str, str] | None = None, timeout: float | None = None
    ) -> ExecResult:
        limits = lowered(self.session, timeout=timeout)
        outcome = await self.session.arun(*as_block(argv, self.session), env=env, limits=limits)
        return ExecResult(outcome.output, exit_code_of(outcome))

    async def put_file(self, path: PurePosixPath, content: bytes) -> None:
        await Files(self.session).write(_relative(path), content)

    async def remove_file(self, path: PurePosixPath) -> None:
        files = Files(self.session)
        with contextlib.suppress(FileNotFoundError):
            entry = await files.stat(_relative(path))
            if entry.kind == "directory" and entry.link is None:
                raise IsADirectoryError(str(path))
            await files.remove(str(path))

    async def aclose(self) -> None:
        await self.session.aclose()


def _relative(path: PurePosixPath) -> str:
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"{path} must be a relative path within the work directory")
    return str(path)
