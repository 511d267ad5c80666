"""A session as a tool, for hosts that use a model's API directly."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ._errors import InputError
from ._results import Block, Outcome
from ._session import Session


class CodeTool:
    """A tool's `name`, `description` and JSON `schema` for a model, and `call` for what the model then sends."""

    def __init__(self, session: Session, *, name: str = "run_code") -> None:
        self.session = session
        self.name = name
        self.schema: dict[str, Any] = {
            "type": "object",
            "properties": {
                "code": {"type": "string", "description": "The whole script, without a Markdown fence."},
                "language": {"type": "string", "enum": ["python", "bash"]},
            },
            # The strict modes of the APIs want every property required.
            "required": ["code", "language"],
            "additionalProperties": False,
        }

    @cached_property
    def description(self) -> str:
        lead = "Runs a Python or shell script and returns what it prints. If a script is denied, do not send it again."
        return f"{lead}\n\n{self.session.describe()}"

    def call(self, arguments: Mapping[str, Any] | str) -> str:
        """The text for the model. `arguments` may still be JSON, and if they are wrong the text says how."""
        try:
            return _text(self.session.run(*_block(arguments)))
        except InputError as error:
            return f"Nothing was run: {error}"

    async def acall(self, arguments: Mapping[str, Any] | str) -> str:
        try:
            return _text(await self.session.arun(*_block(arguments)))
        except InputError as error:
            return f"Nothing was run: {error}"


def _block(arguments: Mapping[str, Any] | str) -> Block:
    try:
        block = Block(**(json.loads(arguments) if isinstance(arguments, str) else arguments))
        "".join(block).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the arguments must be an object with the texts `code` and `language` ({error})") from None
    return block


def _text(outcome: Outcome) -> str:
    if outcome.ok:
        return outcome.output or "The script printed nothing."
    return f"{outcome.output}\n[exit code {outcome.exit_code}]".lstrip("\n")
