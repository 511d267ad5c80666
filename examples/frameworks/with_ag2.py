"""An agent with AG2's code tool. Its model is scripted, so it needs no key."""

import asyncio
import json

from ag2 import Agent
from ag2.events import ToolCallEvent, ToolResultsEvent
from ag2.testing import TestConfig
from ag2.tools import SandboxCodeTool

import fumehood
from fumehood.ag2 import FumehoodSandbox

call = ToolCallEvent(name="run_code", arguments=json.dumps({"code": "print(6 * 7)", "language": "python"}))


async def main() -> None:
    async with FumehoodSandbox(approver=fumehood.ask_on_terminal) as sandbox:
        agent = Agent("calculator", config=TestConfig(call, "Done."), tools=[SandboxCodeTool(sandbox)])
        reply = await agent.ask("What is six times seven?")
        for event in await reply.history.get_events():
            if isinstance(event, ToolResultsEvent):
                print(getattr(event.results[0].result.parts[0], "content", ""))


asyncio.run(main())
