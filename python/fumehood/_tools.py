"""Functions of the host's that blocks can call."""

import inspect
import json
from collections.abc import Awaitable, Callable
from typing import Any

from . import _native
from ._calls import Question

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class _Text(str):
    """Stands in a signature as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)


def _for_a_prompt(signature: inspect.Signature) -> str:
    def annotation(given: object) -> object:
        return _Text(given) if isinstance(given, str) else given

    def default(given: object) -> object:
        """Text or an object may be a secret of the host's, such as a key or a connection."""
        return given if given is signature.empty or isinstance(given, int | float | None) else _Text("...")

    parameters = signature.parameters.values()
    shown = [it.replace(annotation=annotation(it.annotation), default=default(it.default)) for it in parameters]
    return str(signature.replace(parameters=shown, return_annotation=annotation(signature.return_annotation)))


class Tool:
    """A plain or async function that runs on the host, and that blocks on wasm import from `host_tools`.

    Its arguments are JSON that a model's code chose: annotations are not enforced. The block sees its result, or
    the type and text of its exception. `timeout` is in seconds for each call, `max_calls` is for each block, and
    `max_bytes` bounds the arguments and the result as JSON.
    """

    def __init__(
        self,
        function: Callable[..., object],
        *,
        name: str | None = None,
        description: str | None = None,
        needs_approval: bool = False,
        timeout: float = 30.0,
        max_calls: int = 1000,
        max_bytes: int = 1 << 20,
    ) -> None:
        if not callable(function):
            raise TypeError(f"a tool must be a function, not {type(function).__name__}")
        self.function = function
        self.name = name or getattr(function, "__name__", "")
        self.description = (inspect.getdoc(function) or "") if description is None else description
        self.needs_approval = needs_approval
        self.timeout = timeout
        self.max_calls = max_calls
        self.max_bytes = max_bytes
        signature = inspect.signature(function)
        parameters = signature.parameters.values()
        self.signature = _for_a_prompt(signature)
        self.parameters = [it.name for it in parameters if it.kind in _POSITIONAL]
        self._unnamed = [it.name for it in parameters if it.kind is it.POSITIONAL_ONLY]

    def _call(self, text: str) -> object:
        arguments: dict[str, Any] = json.loads(text)
        values = [arguments.pop(name) for name in self._unnamed if name in arguments]
        return self.function(*values, **arguments)

    def _question(self, request: _native.ToolRequest) -> Question:
        async def bounded(result: Awaitable[object]) -> object:
            import asyncio

            # The dispatcher's own timeout comes first, and is the one that the block hears of.
            return await asyncio.wait_for(result, self.timeout + 0.1)

        def call(text: str) -> object:
            result = self._call(text)
            return bounded(result) if inspect.isawaitable(result) else result

        async def call_async(text: str) -> object:
            result = call(text)
            return await result if inspect.isawaitable(result) else result

        def settle(result: object) -> None:
            request.give(json.dumps(result, allow_nan=False, ensure_ascii=False))

        function = call_async if inspect.iscoroutinefunction(self.function) else call
        return Question(function, request.arguments, settle, request.fail, self.timeout + 1, detached=True)

    def __repr__(self) -> str:
        return f"<fumehood.Tool {self.name}>"
