"""Pydantic AI, beyond its suite."""

import asyncio

import pytest
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.workspaces import Workspace, WorkspaceOutputLimitError, WorkspaceUnavailableError

import fumehood
from fumehood.pydantic_ai import FumehoodWorkspace, ask_in_framework
from support import eventually, records, statuses

pytestmark = pytest.mark.anyio


def script(messages, _):
    if isinstance(last := messages[-1].parts[-1], ToolReturnPart):
        return ModelResponse([TextPart(str(last.content))])
    return ModelResponse([ToolCallPart("shell", {"command": last.content}, tool_call_id=f"call-{len(messages)}")])


async def shell(ctx: RunContext[None], command: str) -> str:
    return (await ctx.workspace.run(command, shell=True)).stdout


def agent_with(approver):
    capabilities = [FumehoodWorkspace(approver)]
    return Agent(
        FunctionModel(script), tools=[shell], capabilities=capabilities, output_type=[str, DeferredToolRequests]
    )


@pytest.mark.parametrize("is_approved", [True, False])
async def test_a_deferred_call_is_the_only_question(is_approved):
    agent = agent_with(ask_in_framework)
    first = await agent.run("expr 6 + 36")
    [call] = first.output.approvals
    assert "expr 6 + 36" in first.output.metadata[call.tool_call_id]["prompt"]
    assert "the whole tool call" in first.output.metadata[call.tool_call_id]["prompt"]
    answers = DeferredToolResults(approvals={call.tool_call_id: is_approved})
    second = await agent.run(message_history=first.all_messages(), deferred_tool_results=answers)
    assert (second.output == "42\n") == is_approved
    assert [it["decider"] for it in records("intent")] == ["pydantic-ai tool approval"] * is_approved


async def test_a_conversation_keeps_its_files_and_another_has_its_own():
    agent = agent_with(fumehood.approve_all)
    first = await agent.run("touch mine; echo made")
    assert (await agent.run("ls", message_history=first.all_messages())).output == "mine\n"
    assert (await agent.run("ls | wc -l")).output == "0\n"


async def test_a_detached_process_goes_on_during_later_commands():
    workspace = Workspace(FumehoodWorkspace(fumehood.approve_all).backend())
    await workspace.run("cd /tmp; setsid sh -c 'until [ -f go ]; do sleep 0.01; done; echo 42 > done' &", shell=True)
    waited = await workspace.run("touch /tmp/go; until [ -s /tmp/done ]; do sleep 0.01; done; pwd", shell=True)
    assert (waited.stdout, await workspace.read_text("/tmp/done")) == ("/workspace\n", "42\n")
    await workspace.move("/tmp/done", "moved")
    assert (await workspace.read_text("moved"), await workspace.exists("/tmp/done")) == ("42\n", False)


async def test_cancelling_stops_a_command_and_destroying_makes_it_unavailable():
    workspaces = FumehoodWorkspace(fumehood.approve_all)
    backend = workspaces.backend()

    async def start(name):
        running = asyncio.create_task(backend.run(f"echo $$ > {name}; exec sleep 3600", shell=True))
        await asyncio.to_thread(eventually, (backend.session.work_dir / name).exists)
        return running

    (await start("first")).cancel()
    assert (await backend.run("kill -0 $(cat first)", shell=True)).exit_code == 1
    running = await start("second")
    await workspaces.destroy(backend.ref)
    with pytest.raises(WorkspaceUnavailableError):
        await running
    assert statuses() == ["cancelled", "exited", "cancelled"]


async def test_output_is_whole_or_an_error():
    backend = FumehoodWorkspace(fumehood.approve_all, limits={"max_output": 100}).backend()
    with pytest.raises(WorkspaceOutputLimitError):
        await backend.run(["seq", "1000"])
