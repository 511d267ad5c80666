"""An executor for smolagents' CodeAgent."""

from __future__ import annotations

import inspect
import json
import re
from importlib import resources
from typing import TYPE_CHECKING, Any

from ._adapters import needs_extra

with needs_extra("smolagents"):
    from smolagents import serialization
    from smolagents.agent_types import AgentType
    from smolagents.local_python_executor import CodeOutput, InterpreterError, PythonExecutor

from ._adapters.commands import stderr_of
from ._adapters.sessions import Sessions
from ._approval import Approver
from ._dispatcher import Dispatcher
from ._settings import Settings, plain
from ._tools import Tool

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["FumehoodExecutor"]

_FIRST_LINE = "import agent_bridge; agent_bridge.enter(globals())"
_MAX_BYTES = 64 << 20


class FumehoodExecutor(PythonExecutor):
    """One stateful session, for `CodeAgent(executor=...)`. The agent's tools run on the host, as host tools.

    Give an `approver` and the settings of a Dispatcher, or a `dispatcher` to share and those of a session.
    """

    def __init__(
        self, approver: Approver | None = None, *, dispatcher: Dispatcher | None = None, **settings: Unpack[Settings]
    ) -> None:
        sessions = Sessions("smolagents", approver, dispatcher, settings)
        self._agent = _Agent()
        self.state: dict[str, str] = {}
        """Where the agent looks for what a failed block printed."""
        helpers = {
            "agent_bridge": resources.files("fumehood._adapters").joinpath("smolagents_guest.py").read_text(),
            "agent_serialization": inspect.getsource(serialization),
        }
        with sessions.open() as sample:
            timeout = plain(sample.limits["timeout"])
        tools = [
            Tool(function, timeout=timeout, max_bytes=_MAX_BYTES)
            for function in (self._agent.agent_names, self._agent.agent_tool)
        ]
        self.session = sessions.open(stateful=True, helpers=helpers, tools=tools)

    def send_tools(self, tools: dict[str, Any]) -> None:
        self._agent.tools = dict(tools)

    def send_variables(self, variables: dict[str, Any]) -> None:
        for name, value in variables.items():
            try:
                self._agent.variables[name] = _encode(value)
            except serialization.SerializationError as error:
                raise ValueError(f"the variable {name} cannot go into the sandbox: {error}; upload a file") from error
            self._agent.unsent.add(name)

    def __call__(self, code_action: str) -> CodeOutput:
        self._agent.answer.clear()
        outcome = self.session.run(f"{_FIRST_LINE}\n{code_action}")
        self.state["_print_outputs"] = outcome.stdout
        if not outcome.ok:
            raise InterpreterError(stderr_of(outcome) or f"The code exited with {outcome.exit_code}.")
        answer = self._agent.answer
        return CodeOutput(answer[0] if answer else None, outcome.output, is_final_answer=bool(answer))

    def cleanup(self) -> None:
        self.session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cleanup()


class _Agent:
    """The host's side of `smolagents_guest.py`."""

    def __init__(self) -> None:
        self.tools: dict[str, Any] = {}
        self.variables: dict[str, str] = {}
        self.unsent: set[str] = set()
        self.answer: list[object] = []

    def agent_names(self, is_new: bool) -> dict[str, object]:
        """The agent's tools, and the variables that this interpreter does not have yet."""
        wanted, self.unsent = self.variables.keys() if is_new else self.unsent, set()
        return {"tools": list(self.tools), "variables": {name: self.variables[name] for name in wanted}}

    def agent_tool(self, name: str, arguments: str) -> str:
        """Calls one of the agent's tools."""
        args, kwargs = serialization.SafeSerializer.from_json_safe(json.loads(arguments, object_hook=_bounded))
        result = self.tools[name](*args, **kwargs)
        if name == "final_answer":
            self.answer[:], result = [result], None
        return _encode(result)


def _encode(value: object) -> str:
    raw = value.to_raw() if isinstance(value, AgentType) else value
    return json.dumps(serialization.SafeSerializer.to_json_safe(raw))


def _bounded(fields: dict[str, Any]) -> dict[str, Any]:
    """A block could name a type of array whose every item takes gigabytes of the host's."""
    if fields.get("__type__") == "ndarray" and not re.fullmatch(r"bool|(u?int|float)\d+", str(fields.get("dtype"))):
        fields["dtype"] = "object"
    return fields
