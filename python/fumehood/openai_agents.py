"""A sandbox client for the OpenAI Agents SDK."""

from __future__ import annotations

import uuid
from typing import TYPE_CHECKING, Any

from ._adapters import needs_extra

with needs_extra("openai-agents"):
    from agents.sandbox import Manifest
    from agents.sandbox.capabilities.shell import Shell, ShellToolSet
    from agents.sandbox.session import BaseSandboxClient, SandboxSession, SandboxSessionState
    from agents.sandbox.snapshot import SnapshotBase, SnapshotSpec, resolve_snapshot

    from ._adapters.openai_session import FumehoodSession, FumehoodSessionState

from ._adapters.answers import Answers
from ._adapters.sessions import Sessions
from ._approval import Approver
from ._dispatcher import Dispatcher
from ._errors import ConfigError
from ._session import Session
from ._settings import Settings

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["FumehoodSandboxClient", "approved_shell", "ask_in_framework", "session_of"]

ask_in_framework = Answers("openai-agents tool approval")
"""An approver for the commands of `approved_shell`, which the SDK has had approved."""


def approved_shell() -> Shell:
    """The Shell capability, with a run that is interrupted before each command."""

    def configure(tools: ShellToolSet) -> None:
        invoke = tools.exec_command.on_invoke_tool

        async def invoke_approved(context: Any, arguments: str) -> Any:
            with ask_in_framework.given(True):
                return await invoke(context, arguments)

        tools.exec_command.needs_approval = True
        tools.exec_command.on_invoke_tool = invoke_approved

    return Shell(configure_tools=configure)


def session_of(sandbox: SandboxSession) -> Session:
    """fumehood's own session behind one that has been started, for its `commit`, `halt` and `resume`."""
    if not isinstance(sandbox._inner, FumehoodSession):
        raise TypeError("the sandbox is another client's")
    return sandbox._inner.session


class FumehoodSandboxClient(BaseSandboxClient[None]):
    """For `SandboxRunConfig(client=...)`. Each of its sandboxes is a session.

    Give an `approver` and the settings of a Dispatcher, or a `dispatcher` to share and those of a session.
    """

    backend_id = "fumehood"
    supports_default_options = True

    def __init__(
        self, approver: Approver | None = None, *, dispatcher: Dispatcher | None = None, **settings: Unpack[Settings]
    ) -> None:
        self._sessions = Sessions("openai_agents", approver, dispatcher, settings)

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: None = None,
    ) -> SandboxSession:
        manifest, name = self._validate_manifest_for_create(manifest or Manifest()), uuid.uuid4()
        snapshot = resolve_snapshot(snapshot, str(name))
        return await self.resume(FumehoodSessionState(session_id=name, manifest=manifest, snapshot=snapshot))

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        state.assert_path_grants_rebound()
        manifest = state.manifest
        if manifest.users or manifest.groups:
            raise ConfigError("fumehood's sandbox has one user, so a manifest cannot add users or groups")
        if manifest.mount_targets() or any(grant.host_path for grant in manifest.extra_path_grants):
            raise ConfigError("a manifest cannot mount anything; give the client `mounts` instead")
        return self._wrap_session(FumehoodSession(state, self._sessions))

    async def delete(self, session: SandboxSession) -> SandboxSession:
        await session._inner.shutdown()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, FumehoodSessionState)
