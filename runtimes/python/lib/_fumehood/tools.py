"""Calls the host's tools. The generated module `host_tools` is made of these."""

import errno
import json
from collections.abc import Callable
from typing import Any

from _fumehood_native import call_host

# Where the host's side is: src/backend/wasm/channel.rs.
_START, _WAIT, _TAKE = 1020, 1021, 1022

_REFUSALS = {
    errno.EINVAL: "the block that made the call has ended",
    errno.ENOSYS: "the host is not taking calls",
}


class ToolError(Exception):
    """A host tool failed, or the host refused the call. `kind` says which."""

    __module__ = "host_tools"

    def __init__(self, message: str, kind: str = "failed") -> None:
        super().__init__(message)
        self.kind = kind


def define(name: str, parameters: list[str], description: str) -> Callable[..., Any]:
    def tool(*values: object, **arguments: object) -> Any:
        if len(values) > len(parameters):
            raise TypeError(f"{name}() takes {len(parameters)} positional arguments but {len(values)} were given")
        for parameter, value in zip(parameters, values, strict=False):
            if parameter in arguments:
                raise TypeError(f"{name}() got multiple values for argument {parameter!r}")
            arguments[parameter] = value
        reply = json.loads(_exchange(f"{name}\n{json.dumps(arguments, allow_nan=False, ensure_ascii=False)}".encode()))
        if "error" in reply:
            raise ToolError(f"{name}: {reply['error']}", reply["kind"])
        return reply["result"]

    tool.__name__ = tool.__qualname__ = name
    tool.__module__, tool.__doc__ = "host_tools", description
    return tool


def _exchange(request: bytes) -> bytearray:
    ticket, reply = _call(_START, 0, bytearray(request)), bytearray()
    try:
        reply = bytearray(_call(_WAIT, ticket, reply))
    finally:
        _call(_TAKE, ticket, reply)
    return reply


def _call(number: int, ticket: int, buffer: bytearray) -> int:
    try:
        return call_host(number, ticket, buffer)
    except OSError as error:
        if error.errno not in _REFUSALS:  # A signal handler's own.
            raise
        raise ToolError(_REFUSALS[error.errno], "refused") from None
