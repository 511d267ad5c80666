"""A sandbox for Inspect AI, which knows it by the name "fumehood"."""

from __future__ import annotations

import collections
import errno
import functools
import hashlib
from typing import TYPE_CHECKING, Literal, overload

from ._adapters import needs_extra

with needs_extra("inspect-ai"):
    from inspect_ai.approval import human_approver
    from inspect_ai.approval._apply import apply_tool_approval, have_tool_approval
    from inspect_ai.event import SpanBeginEvent
    from inspect_ai.log import transcript
    from inspect_ai.tool import ToolCall, ToolCallContent, ToolCallView
    from inspect_ai.util import (
        ExecResult,
        OutputLimitExceededError,
        SandboxEnvironment,
        SandboxEnvironmentConfigType,
        SandboxEnvironmentLimits,
        SandboxEnvironmentSpec,
        SandboxUserUnsupportedError,
        sandboxenv,
    )
    from inspect_ai.util._span import current_span_id
    from pydantic import BaseModel

from ._adapters.answers import is_about_block
from ._adapters.commands import as_block, exit_code_of, is_out_of_time, lowered, stderr_of
from ._adapters.files import Files
from ._adapters.sessions import Sessions
from ._approval import Approver, Decision, Request
from ._dispatcher import Dispatcher
from ._errors import ConfigError
from ._session import Session
from ._settings import Settings

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["FumehoodSandbox", "ask_in_framework", "fumehood_sandbox"]

_NAME = "fumehood"


class _Key(BaseModel, frozen=True):
    """What a log holds of a sandbox's settings. A log may come from anywhere, so it cannot name an approver."""

    key: str


_registered: dict[str, Sessions] = {}
_seen: collections.Counter[str] = collections.Counter()


def fumehood_sandbox(
    approver: Approver | None = None, *, dispatcher: Dispatcher | None = None, **settings: Unpack[Settings]
) -> SandboxEnvironmentSpec:
    """For `Task(sandbox=...)`. Each sample gets a session.

    Give an `approver` and the settings of a Dispatcher, or a `dispatcher` to share and those of a session.
    """
    # A retry makes the task again, which must then lead to the same key.
    plain = {name: value for name, value in settings.items() if " at 0x" not in repr(value)}
    digest = hashlib.sha256(repr((getattr(approver, "__qualname__", ""), plain)).encode()).hexdigest()[:16]
    _seen[digest] += 1
    key = f"{digest}-{_seen[digest]}"
    _registered[key] = _sessions(approver, dispatcher, settings)
    return SandboxEnvironmentSpec(_NAME, _Key(key=key))


def _sessions(approver: Approver | None, dispatcher: Dispatcher | None, settings: Settings) -> Sessions:
    return Sessions("inspect_ai", approver, dispatcher, settings, {"max_output": "10MiB"})


@functools.cache
def _sessions_by_name(config: str | None) -> Sessions:
    return _sessions(ask_in_framework, None, {"config": config})


async def ask_in_framework(request: Request) -> Decision:
    """An approver that goes by the evaluation's approval policy, or else asks a person in Inspect's display."""
    has_policy = have_tool_approval()
    if has_policy and is_about_block(request) and _is_in_tool_call():
        return Decision(True, decider="inspect approval of the tool call")
    call = ToolCall(f"{request.session}-{request.number}", _NAME, {"code": request.code, "language": request.language})
    view = ToolCallView(call=ToolCallContent(format="text", content=request.prompt()))
    if has_policy:
        _, approval = await apply_tool_approval("", call, lambda _: view, [])
        assert approval is not None
        return Decision(approval.decision == "approve", approval.explanation or "", decider="inspect approval policy")
    approval = await human_approver(["approve", "reject"])("", call, view, [])
    return Decision(approval.decision == "approve", "the user said no", "human", "inspect")


def _is_in_tool_call() -> bool:
    """A tool's span begins only once its call has been approved."""
    span = current_span_id()
    beginnings = (it for it in reversed(transcript().events) if isinstance(it, SpanBeginEvent))
    return next((it.type == "tool" for it in beginnings if it.id == span), False)


def _refuse(user: str | None) -> None:
    if user is not None:
        raise SandboxUserUnsupportedError(f"fumehood's sandbox has one user, so nothing can be done as {user!r}")


@sandboxenv(name=_NAME)
class FumehoodSandbox(SandboxEnvironment):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self._files = Files(session)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        if config is None or isinstance(config, str):
            return {"default": cls(_sessions_by_name(config).open())}
        if not isinstance(config, _Key) or config.key not in _registered:
            raise ConfigError("this sandbox's settings are not in this process; pass fumehood_sandbox(...) again")
        return {"default": cls(_registered[config.key].open())}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls).session.aclose()

    @classmethod
    def config_deserialize(cls, config: dict[str, object]) -> BaseModel:
        return _Key.model_validate(config)

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        _refuse(user)
        # Inspect's Python tool sends its code as input, of which an approver is shown only the start.
        if cmd == ["bash", "--login", "-c", "python3 -"] and isinstance(input, str):
            cmd, input = ["python3", "-c", input], None
        limits = lowered(self.session, timeout=timeout, max_output=SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE)
        outcome = await self.session.arun(*as_block(cmd, self.session), stdin=input, cwd=cwd, env=env, limits=limits)
        # A scorer must not take these for the command's own failure.
        if outcome.status in ("denied", "rejected"):
            raise PermissionError(errno.EACCES, outcome.message)
        if is_out_of_time(outcome):
            raise TimeoutError(outcome.message)
        if outcome.exit_code == 126 and not outcome.stdout and f"{cmd[0]}: Permission denied" in outcome.stderr:
            raise PermissionError(errno.EACCES, "Permission denied", cmd[0])
        if outcome.truncated:
            limit = {**self.session.limits, **limits}["max_output"]
            raise OutputLimitExceededError(f"{limit} bytes", outcome.output)
        return ExecResult(outcome.ok, exit_code_of(outcome), outcome.stdout, stderr_of(outcome))

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        _refuse(user)
        await self._files.write(file, contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...
    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        _refuse(user)
        try:
            contents = await self._files.read(file, SandboxEnvironmentLimits.MAX_READ_FILE_SIZE)
        except OSError as error:
            if error.errno == errno.EFBIG:
                raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None) from None
            raise
        return contents.decode() if text else contents
