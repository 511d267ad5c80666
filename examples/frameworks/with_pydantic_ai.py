"""An agent whose tool uses its workspace. Its model is scripted, so it needs no key."""

from pydantic_ai import Agent, RunContext
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

import fumehood
from fumehood.pydantic_ai import FumehoodWorkspace


def script(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    if isinstance(last := messages[-1].parts[-1], ToolReturnPart):
        return ModelResponse([TextPart(str(last.content))])
    return ModelResponse([ToolCallPart("shell", {"command": "expr 6 '*' 7"})])


agent = Agent(FunctionModel(script), capabilities=[FumehoodWorkspace(approver=fumehood.ask_on_terminal)])


@agent.tool
async def shell(ctx: RunContext[object], command: str) -> str:
    """Runs a shell command."""
    result = await ctx.workspace.run(command, shell=True)
    return result.stdout + result.stderr


print(agent.run_sync("What is six times seven?").output)
