"""The kept shell in the package, the command, the AutoGen executor and the MCP server."""

from pathlib import Path

import pytest
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock, CodeExecutor

import fumehood
from fumehood.autogen import FumehoodCodeExecutor, loading
from mcp_support import call, connect
from support import COMMAND, run

ENTER = "mkdir -p api/logs; cd api; export MODE=trial; exit 0"
LOOK = 'echo "${PWD##*/} $(ls) $MODE"'
SEEN = "api logs trial\n"


def test_a_session_keeps_its_shell_and_the_approver_is_told() -> None:
    told = []

    def approve(request: fumehood.Request) -> bool:
        told.append(request.keep_shell)
        return True

    dispatcher = fumehood.Dispatcher(approve, keep_shell=True)
    assert not dispatcher.session(keep_shell=False).keep_shell
    with dispatcher.session() as session:
        assert session.run(ENTER, "bash").ok
        assert session.run(LOOK, "bash").output == SEEN
    assert told == [True, True]


def test_the_command_keeps_the_shell_and_its_jobs() -> None:
    start = "nohup sh -c 'until [ -e go ]; do sleep 0.01; done; echo ready >../state' >../job.log 2>&1 &"
    collect = "touch go; until [ -s ../state ]; do sleep 0.01; done; cat ../state"
    blocks = (ENTER, LOOK, start, collect)
    Path("reply.md").write_text("".join(f"```bash\n{code}\n```\n" for code in blocks), encoding="utf-8")
    assert run([COMMAND, "run", "reply.md", "--yes", "--keep-shell"]).stdout == f"{SEEN}ready\n"


@pytest.mark.anyio
async def test_the_executor_still_keeps_its_shell_when_loaded() -> None:
    dump = FumehoodCodeExecutor(approver=fumehood.approve_all, keep_shell=True).dump_component()
    with loading(approver=fumehood.approve_all):
        executor = CodeExecutor.load_component(dump)
    async with executor:
        await executor.execute_code_blocks([CodeBlock(ENTER, "bash")], CancellationToken())
        result = await executor.execute_code_blocks([CodeBlock(LOOK, "sh")], CancellationToken())
    assert result.output == SEEN


@pytest.mark.anyio
async def test_the_mcp_server_keeps_its_shell() -> None:
    async with connect("--yes", "--keep-shell") as client:
        assert "keeps its shell" in str((await client.list_tools()).tools[0].description)
        await call(client, "run_code", code=ENTER, language="bash")
        assert (await call(client, "run_code", code=LOOK, language="bash"))["output"] == SEEN
