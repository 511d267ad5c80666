"""AG2."""

import json
from pathlib import PurePosixPath

import pytest
from ag2 import Agent
from ag2.events import ToolCallEvent
from ag2.testing import TestConfig as ScriptedModel
from ag2.tools import SandboxShellTool

import fumehood
from fumehood.ag2 import FumehoodSandbox, ask_in_framework
from support import records, statuses

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("answer", "status"), [("y", "exited"), ("no", "denied"), ("", "denied")])
async def test_the_agents_hook_is_the_only_question(answer, status):
    asked = []

    def hook(event):
        asked.append(event.content)
        return answer

    call = ToolCallEvent(name="run_shell_command", arguments=json.dumps({"command": "echo one"}))
    async with FumehoodSandbox(ask_in_framework) as sandbox:
        await Agent("a", config=ScriptedModel(call, "Done."), tools=[SandboxShellTool(sandbox)], hitl_hook=hook).ask(
            "go"
        )
        assert (await sandbox.exec(["true"])).exit_code == 126
    [prompt] = asked
    assert "1 │ echo one" in prompt
    assert (statuses(), records("intent")[0]["decider_kind"]) == ([status, "denied"], "human")


async def test_commands_and_files():
    async with FumehoodSandbox(fumehood.approve_all) as sandbox:
        await sandbox.put_file(PurePosixPath("d/a"), b"1\n")
        done = await sandbox.exec(["sh", "-c", "cat d/a; echo $K >&2; sleep 60"], env={"K": "2"}, timeout=1)
        assert (done.output[:4], done.exit_code) == ("1\n2\n", 124)
        words = ["it's", '"$HOME"', "a'$b", "\\", "", "*"]
        assert (await sandbox.exec(["printf", "%s|", *words])).output == "|".join(words) + "|"
        assert (await sandbox.exec(["A=b"])).exit_code == 127
        for _ in range(2):
            await sandbox.remove_file(PurePosixPath("d/a"))
        assert await sandbox.session.alist_files() == []
        with pytest.raises(ValueError, match="relative"):
            await sandbox.put_file(PurePosixPath("../a"), b"")
    assert len(statuses()) == 3
