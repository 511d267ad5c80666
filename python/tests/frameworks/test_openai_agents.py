"""The OpenAI Agents SDK."""

import io
import os
from pathlib import Path

import pytest
from agents import RunConfig, Runner, ToolCallOutputItem
from agents.editor import ApplyPatchOperation
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig, errors
from agents.sandbox.entries import Dir, File
from agents.sandbox.manifest import Environment
from agents.sandbox.types import User
from agents.testing import ScriptedModel, assistant_message, function_call

import fumehood
from fumehood.openai_agents import FumehoodSandboxClient, approved_shell, ask_in_framework, session_of
from support import log_path, records, statuses, temporary_files

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("work_dir", [None, "work"])
async def test_an_interruption_is_the_only_question_and_files_outlast_it(work_dir):
    commands = [
        "echo 40 >> units; ln -s units link; mkdir empty; chmod 500 units",
        "paste -sd+ link | bc; ls",
        "rm units",
    ]
    calls = [[function_call("exec_command", {"cmd": it}, call_id=str(n))] for n, it in enumerate(commands)]
    agent = SandboxAgent(
        name="counter",
        model=ScriptedModel([*calls, [assistant_message("Done.")]]),
        default_manifest=Manifest(entries={"units": File(content=b"2\n")}),
        capabilities=[approved_shell()],
    )
    client = FumehoodSandboxClient(ask_in_framework, work_dir=work_dir)
    config = RunConfig(sandbox=SandboxRunConfig(client=client), tracing_disabled=True)
    result = await Runner.run(agent, "go", run_config=config)
    for is_approved in (True, True, False):
        state, [question] = result.to_state(), result.interruptions
        (state.approve if is_approved else state.reject)(question)
        result = await Runner.run(agent, state, run_config=config)
    outputs = [item.output for item in result.new_items if isinstance(item, ToolCallOutputItem)]
    assert outputs[1].endswith("\n42\nempty\nlink\nunits\n"), outputs
    assert [it["decider"] for it in records("intent")] == ["openai-agents tool approval"] * 2
    assert statuses() == ["exited"] * 2
    assert temporary_files() == []
    if work_dir:
        assert Path("work/units").read_text() == "2\n40\n"
        assert not [it for it in records("file") if it["operation"] == "remove"]


async def test_file_operations_run_no_commands():
    manifest = Manifest(entries={"src": Dir(children={"a.py": File(content=b"one\n")})})
    async with await FumehoodSandboxClient(lambda request: False).create(manifest=manifest) as sandbox:
        await sandbox.apply_patch(ApplyPatchOperation(type="update_file", path="src/a.py", diff="@@\n-one\n+two\n"))
        await sandbox.apply_patch(ApplyPatchOperation(type="create_file", path="new/b.txt", diff="+b\n"))
        await sandbox.mv("src/a.py", "src/c.py")
        assert (await sandbox.read(Path("src/c.py"))).read() == b"two\n"
        assert await sandbox.same_file("src/c.py", "/workspace/src/c.py")
        await sandbox.rm("new", recursive=True)
        assert [(it.path, it.is_dir()) for it in await sandbox.ls(".")] == [("/workspace/src", True)]
        with pytest.raises(errors.WorkspaceReadNotFoundError):
            await sandbox.read(Path("missing"))
        with pytest.raises(errors.WorkspaceArchiveWriteError):
            await sandbox.rm("src")
        assert records("intent") == []
        assert (await sandbox.exec("true")).exit_code == 126


async def test_commands_get_the_manifests_variables_and_a_timeout():
    manifest = Manifest(root="/app", environment=Environment(value={"KEY": "a secret"}))
    async with await FumehoodSandboxClient(fumehood.approve_all).create(manifest=manifest) as sandbox:
        done = await sandbox.exec("echo ${#KEY}; pwd >&2; ln -s /tmp out")
        assert (done.stdout, done.stderr) == (b"8\n", b"/app\n")
        with pytest.raises(errors.ExecTimeoutError):
            await sandbox.exec("sleep 60", timeout=0.1)
        with pytest.raises(errors.InvalidManifestPathError):
            await sandbox.write(Path("out/a"), io.BytesIO())
    assert "a secret" not in log_path().read_text()


async def test_changes_can_be_reviewed():
    os.mkdir("work")
    async with await FumehoodSandboxClient(fumehood.approve_all, work_dir="work", review=True).create() as sandbox:
        await sandbox.write(Path("a"), io.BytesIO(b"1"))
        assert os.listdir("work") == []
        assert await session_of(sandbox).acommit()
    assert os.listdir("work") == ["a"]


async def test_a_manifest_that_cannot_be_kept_to_is_refused():
    with pytest.raises(fumehood.ConfigError, match="one user"):
        await FumehoodSandboxClient(fumehood.approve_all).create(manifest=Manifest(users=[User(name="other")]))
