"""The official client, connected to the installed command."""

import os
from typing import Any

import pytest
from mcp import Client, StdioServerParameters, types

from support import COMMAND

MODERN = "2026-07-28"
both_protocols = pytest.mark.parametrize("mode", [MODERN, "legacy"])

YES = types.ElicitResult(action="accept", content={"approve": True})


class User:
    """Answers every question in the same way, and remembers them."""

    def __init__(self, answer: types.ElicitResult | types.ErrorData = YES) -> None:
        self.answer = answer
        self.shown: list[str] = []

    async def __call__(self, context: Any, params: types.ElicitRequestParams) -> types.ElicitResult | types.ErrorData:
        self.shown.append(params.message)
        return self.answer


def connect(*flags: str, **options: Any) -> Client:
    return Client(StdioServerParameters(command=COMMAND, args=["mcp", *flags], env=dict(os.environ)), **options)


async def call(client: Client, tool: str, **arguments: Any) -> Any:
    """The structured result."""
    result = await client.call_tool(tool, arguments)
    assert result.structured_content is not None, result.content
    return result.structured_content


async def error_of(client: Client, tool: str, **arguments: Any) -> str:
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    assert isinstance(result.content[0], types.TextContent)
    return result.content[0].text
