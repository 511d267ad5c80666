"""The executor, under the real AutoGen."""

import asyncio
import json
from pathlib import Path
from typing import Any

import pytest
from autogen_agentchat.agents import ApprovalRequest, ApprovalResponse, AssistantAgent, CodeExecutorAgent
from autogen_agentchat.conditions import MaxMessageTermination
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core import CancellationToken, FunctionCall
from autogen_core.code_executor import CodeBlock, CodeExecutor
from autogen_core.models import CreateResult, ModelInfo, RequestUsage
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
from autogen_ext.models.replay import ReplayChatCompletionClient
from autogen_ext.tools.code_execution import PythonCodeExecutionTool

import fumehood
from fumehood import approve_all
from fumehood.autogen import FumehoodCodeExecutor, FumehoodCodeResult, loading
from support import ENDLESS, eventually, python, records, run, temporary_files

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore:No approval function")]


async def execute(executor: FumehoodCodeExecutor, code: str, language: str = "python") -> FumehoodCodeResult:
    return await executor.execute_code_blocks([CodeBlock(code, language)], CancellationToken())


async def test_a_team_mends_its_code_through_the_executor() -> None:
    replies = ["```python\nprint(total)\n```", "```sh\nseq 4 > n\n```\n```python\nprint(sum(map(int, open('n'))))\n```"]
    async with FumehoodCodeExecutor(approver=approve_all) as executor:
        agents = [AssistantAgent("coder", ReplayChatCompletionClient(replies)), CodeExecutorAgent("runner", executor)]
        team = RoundRobinGroupChat(list(agents), termination_condition=MaxMessageTermination(5))
        texts = [message.to_text() for message in (await team.run(task="Add 1 to 4.")).messages]
    assert "POSIX exit code: 1" in texts[2]
    assert "NameError" in texts[2]
    assert texts[4] == "10\n"
    assert [record["source"] for record in records("intent")] == ["autogen"] * 3
    assert temporary_files() == []


@pytest.mark.parametrize("approves", [True, False])
async def test_the_tool_that_has_no_approval_hook_passes_the_gate(approves: bool) -> None:
    call = FunctionCall("1", json.dumps({"code": "open('ran', 'w').close(); print(6 * 7)"}), "CodeExecutor")
    reply = CreateResult(finish_reason="function_calls", content=[call], usage=RequestUsage(0, 0), cached=False)
    info = ModelInfo(vision=False, function_calling=True, json_output=False, structured_output=False, family="unknown")
    tool = PythonCodeExecutionTool(FumehoodCodeExecutor(approver=lambda _: approves, work_dir="work"))
    agent = AssistantAgent("assistant", ReplayChatCompletionClient([reply], model_info=info), tools=[tool])
    text = (await agent.run(task="Multiply.")).messages[-1].to_text()
    assert ("42" if approves else "not approved") in text
    assert Path("work/ran").exists() == approves


def no_deleting(request: ApprovalRequest) -> ApprovalResponse:
    return ApprovalResponse(approved=request.code != "```sh\nrm a\n```", reason="nothing may be deleted")


async def async_no_deleting(request: ApprovalRequest) -> ApprovalResponse:
    return no_deleting(request)


@pytest.mark.parametrize("approval_func", [no_deleting, async_no_deleting])
async def test_an_existing_approval_func_decides(approval_func: Any) -> None:
    executor = FumehoodCodeExecutor(approval_func=approval_func)
    assert (await execute(executor, "touch a", "sh")).exit_code == 0
    result = await execute(executor, "rm a", "sh")
    assert result.exit_code == 1
    assert "nothing may be deleted" in result.output
    assert (executor.work_dir / "a").exists()
    assert records("intent")[-1]["decider"] == approval_func.__name__


@pytest.mark.parametrize("gates", [{}, {"approver": approve_all, "approval_func": no_deleting}])
async def test_there_is_exactly_one_gate(gates: dict[str, Any]) -> None:
    with pytest.raises(TypeError, match="exactly one"):
        FumehoodCodeExecutor(**gates)


@pytest.mark.filterwarnings("ignore:Using LocalCommandLineCodeExecutor")
@pytest.mark.parametrize(
    ("blocks", "words"),
    [
        ([], ""),
        ([("print(1)", "Python"), ("echo 2", "shell")], "1\n2\n"),
        ([("echo 1; exit 7", "bash"), ("print(2)", "py")], "1\n"),
        ([("raise ValueError('no')", "python")], "ValueError: no"),
        ([("print(1)", "python"), ("1", "cobol")], "1\n\nunknown language cobol"),
        ([("# filename: ../out.py\nprint(1)", "python")], "Filename is not in the workspace"),
        ([("# filename: /tmp/out.py\nprint(1)", "python")], "Filename is not in the workspace"),
        ([(ENDLESS, "python")], "Timeout"),
    ],
)
async def test_exit_codes_are_those_of_autogens_own_executor(blocks: list[tuple[str, str]], words: str) -> None:
    timeout = 1 if words == "Timeout" else 60
    Path("theirs").mkdir()
    executors = [
        LocalCommandLineCodeExecutor(timeout, "theirs"),
        FumehoodCodeExecutor(approver=approve_all, timeout=timeout),
    ]
    code_blocks = [CodeBlock(*block) for block in blocks]
    theirs, ours = [await executor.execute_code_blocks(code_blocks, CancellationToken()) for executor in executors]
    assert ours.exit_code == theirs.exit_code
    assert words in theirs.output
    assert words in ours.output


@pytest.mark.filterwarnings("ignore:Using LocalCommandLineCodeExecutor")
@pytest.mark.parametrize("cleanup", [False, True])
@pytest.mark.parametrize("block", [("print(1)", "py"), ("echo 1", "bash"), ("exit 1", "sh"), ("1", "cobol")])
async def test_code_file_is_that_of_autogens_own_executor(block, cleanup):
    async def observe(executor):
        result = await executor.execute_code_blocks([CodeBlock(*block)], CancellationToken())
        files = {path.name: path.read_text() for path in executor.work_dir.iterdir()}
        return (
            result.output,
            result.code_file and Path(result.code_file).relative_to(executor.work_dir.resolve()),
            files,
        )

    ours = FumehoodCodeExecutor(approver=approve_all, work_dir="ours", cleanup_temp_files=cleanup)
    assert await observe(ours) == await observe(LocalCommandLineCodeExecutor(60, "theirs", cleanup_temp_files=cleanup))


async def test_a_denied_block_leaves_no_code_file():
    result = await execute(FumehoodCodeExecutor(approver=lambda request: False, work_dir="work"), "print(1)")
    assert (result.code_file, list(Path("work").iterdir())) == (None, [])


async def test_text_that_cannot_be_encoded_is_a_failed_block() -> None:
    result = await execute(FumehoodCodeExecutor(approver=approve_all), "print('\ud800')")
    assert result.exit_code == 1
    assert "surrogate" in result.output


async def test_a_token_cancels_a_running_block_and_one_that_waits() -> None:
    executor = FumehoodCodeExecutor(approver=approve_all)
    first, second = CancellationToken(), CancellationToken()
    running = asyncio.create_task(executor.execute_code_blocks([CodeBlock(ENDLESS, "python")], first))
    await asyncio.to_thread(eventually, lambda: (executor.work_dir / "started").exists())
    second.cancel()
    assert (await executor.execute_code_blocks([CodeBlock("print(1)", "python")], second)).exit_code == 125
    first.cancel()
    result = await running
    assert result.exit_code == 125
    assert result.output.startswith("started\n")
    assert result.output.endswith("\nCancelled")


async def test_files_last_until_a_restart_and_a_stopped_executor_starts_again() -> None:
    executor = FumehoodCodeExecutor(approver=approve_all, mark_untrusted=True)
    result = await execute(executor, "# filename: src/a.py\nopen('b', 'w').close()\nprint(1)")
    assert result.code_file == str(executor.work_dir / "src/a.py")
    assert result.output_files == [executor.work_dir / "b", executor.work_dir / "src/a.py"]
    assert result.output.startswith("<untrusted-output-")
    assert (await execute(executor, "test -e b", "sh")).exit_code == 0
    await executor.restart()
    assert (await execute(executor, "test -e b", "sh")).exit_code == 1
    await executor.stop()
    assert temporary_files() == []
    async with executor:
        assert (await execute(executor, "pass")).exit_code == 0


async def test_executors_share_a_dispatcher_and_its_list_of_sources() -> None:
    dispatcher = fumehood.Dispatcher(approve_all, allowed_sources=["coder"])
    coder, critic = (
        FumehoodCodeExecutor(dispatcher=dispatcher, source=name, timeout=9) for name in ("coder", "critic")
    )
    assert [(await execute(executor, "pass")).exit_code for executor in (coder, critic)] == [0, 1]
    assert coder.timeout == 9
    with pytest.raises(TypeError, match="backend"):
        FumehoodCodeExecutor(dispatcher=dispatcher, backend="docker")


async def test_a_dump_keeps_the_settings_and_the_host_supplies_the_gate(caplog: pytest.LogCaptureFixture) -> None:
    executor = FumehoodCodeExecutor(
        approver=approve_all, timeout=30, work_dir="work", limits={"memory": "300MiB"}, env={"KEY": "hush"}
    )
    dump = CodeExecutorAgent("runner", executor).dump_component().model_dump_json()
    assert "hush" not in dump
    assert "leaves out env" in caplog.text
    with loading(approver=approve_all, env={"KEY": "again"}):
        agent = CodeExecutorAgent.load_component(json.loads(dump))
    assert (await agent.run(task="```sh\necho $KEY | tee out\n```")).messages[-1].to_text() == "again\n"
    assert Path("work/out").exists()
    assert agent.dump_component().model_dump_json() == dump


async def test_a_dump_keeps_strict_paths() -> None:
    dump = FumehoodCodeExecutor(approver=approve_all, strict_paths=True).dump_component()
    with loading(approver=approve_all):
        executor = FumehoodCodeExecutor.load_component(dump)
    assert (await executor.session.arun("open('/srv/keys')")).status == "violation"


async def test_a_loaded_executor_does_not_inherit_a_standing_approval() -> None:
    dump = FumehoodCodeExecutor(approver=approve_all).dump_component().model_dump()
    program = f"""
        import asyncio
        from autogen_core import CancellationToken
        from autogen_core.code_executor import CodeBlock, CodeExecutor
        executor = CodeExecutor.load_component({dump!r})
        print(asyncio.run(executor.execute_code_blocks([CodeBlock("print(1)", "python")], CancellationToken())).output)
    """
    assert "no terminal to ask on" in run(python(program)).stdout


@pytest.mark.parametrize(
    "edit",
    [
        {"backend": "local"},
        {"backend": "local", "allow_host_execution": True},
        {"approver": "approve_all"},
        {"config": "other.toml"},
        {"audit_log": "elsewhere.jsonl"},
        {"pass_env": ["HOME"]},
        {"docker": {"network": "bridge"}},
    ],
)
async def test_an_edited_dump_cannot_widen_the_sandbox(edit: dict[str, Any]) -> None:
    dump = FumehoodCodeExecutor(approver=approve_all).dump_component()
    dump.config.update(edit)
    with pytest.raises(ValueError, match=r"Extra inputs are not permitted|operator's authorisation"):
        CodeExecutor.load_component(dump)


async def test_the_host_can_authorise_a_loaded_host_backend() -> None:
    dump = FumehoodCodeExecutor(approver=approve_all, backend="local", allow_host_execution=True).dump_component()
    with loading(approver=approve_all, allow_host_execution=True):
        assert FumehoodCodeExecutor.load_component(dump).session.backend == "local"
