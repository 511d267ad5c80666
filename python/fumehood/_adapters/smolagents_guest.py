"""Runs in the sandbox, as `agent_bridge`. It gives a cell the tools and the variables of a smolagents agent."""

import importlib
import json
from functools import partial
from typing import Any

_host = importlib.import_module("host_tools")
_serialization = importlib.import_module("agent_serialization")
_is_new = True


def enter(names: dict[str, Any]) -> None:
    global _is_new
    sent, _is_new = _host.agent_names(_is_new), False
    names.update({name: partial(_call, name) for name in sent["tools"]})
    names.update({name: _decode(text) for name, text in sent["variables"].items()})


def _call(name: str, /, *args: object, **kwargs: object) -> object:
    result = _decode(
        _host.agent_tool(name, json.dumps(_serialization.SafeSerializer.to_json_safe([list(args), kwargs])))
    )
    if name == "final_answer":
        raise SystemExit(0)
    return result


def _decode(text: str) -> object:
    return _serialization.SafeSerializer.from_json_safe(json.loads(text))
