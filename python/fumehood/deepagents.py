"""A sandbox backend for LangChain's deepagents."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from ._adapters import needs_extra

with needs_extra("deepagents"):
    from deepagents.backends.protocol import ExecuteResponse, SandboxBackendProtocol
    from langchain.agents.middleware.human_in_the_loop import HITLRequest, HITLResponse
    from langgraph.config import get_config
    from langgraph.types import interrupt

    from ._adapters.deepagents_files import FileTools

from ._adapters.answers import Answers, Preview, preview
from ._adapters.commands import as_block, lowered
from ._adapters.sessions import Sessions
from ._approval import Approver
from ._dispatcher import Dispatcher
from ._results import Block, Outcome
from ._session import RunOptions
from ._settings import Settings

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["FumehoodSandbox", "ask_in_framework"]

ask_in_framework = Answers("langgraph interrupt")
"""An approver that interrupts the graph for each command, as `interrupt_on={"execute": True}` would."""


class FumehoodSandbox(FileTools, SandboxBackendProtocol):
    """One session, for `create_deep_agent(backend=...)`.

    Give an `approver` and the settings of a Dispatcher, or a `dispatcher` to share and those of a session.
    """

    def __init__(
        self, approver: Approver | None = None, *, dispatcher: Dispatcher | None = None, **settings: Unpack[Settings]
    ) -> None:
        sessions = Sessions("deepagents", approver, dispatcher, settings, {"max_output": "1MiB"})
        self._interrupts = sessions.asks(ask_in_framework)
        super().__init__(sessions.open())

    @property
    def id(self) -> str:
        return self.session.id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        block, options = self._plan(command, timeout)
        with _asked(command, preview(self.session, block, options).now() if self._interrupts else None):
            return _response(self.session.run(*block, **options))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        block, options = self._plan(command, timeout)
        with _asked(command, await preview(self.session, block, options) if self._interrupts else None):
            return _response(await self.session.arun(*block, **options))

    def close(self) -> None:
        self.session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _plan(self, command: str, timeout: int | None) -> tuple[Block, RunOptions]:
        block = Block(command, "bash") if self.session.keep_shell else as_block(["bash", "-c", command], self.session)
        return block, {"limits": lowered(self.session, timeout=timeout)}


def _response(outcome: Outcome) -> ExecuteResponse:
    return ExecuteResponse(outcome.output, outcome.exit_code, outcome.truncated)


def _asked(command: str, question: Preview | None) -> contextlib.AbstractContextManager[None]:
    """The first time this raises, to stop the graph. When that resumes, the tool runs again and gets the answer."""
    try:
        get_config()
    except RuntimeError:  # The host is calling, and not a graph.
        question = None
    if question is None:
        return contextlib.nullcontext()
    request: HITLRequest = {
        "action_requests": [{"name": "execute", "args": {"command": command}, "description": question.prompt}],
        "review_configs": [{"action_name": "execute", "allowed_decisions": ["approve", "reject"]}],
    }
    response: HITLResponse = interrupt(request)
    [decision] = response["decisions"]
    return ask_in_framework.given(decision["type"] == "approve", str(decision.get("message", "")), question.hash)
