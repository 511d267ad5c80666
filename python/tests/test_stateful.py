"""Stateful mode in the package, the command, the AutoGen executor and the MCP server."""

import base64
import json
from pathlib import Path

import pytest
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock, CodeExecutor
from mcp import types

import fumehood
from fumehood.autogen import FumehoodCodeExecutor, loading
from mcp_support import call, connect
from support import COMMAND, records, run

PNG = b"\x89PNG\r\n\x1a\nrest"
PICTURE = f"""
class Picture:
    def __repr__(self): return 'picture'
    def _repr_png_(self): return {PNG!r}
    def _repr_html_(self): return '<i>é</i>'
"""


def test_variables_last_and_artifacts_are_bytes() -> None:
    dispatcher = fumehood.Dispatcher(fumehood.approve_all, stateful=True)
    assert not dispatcher.session(stateful=False).stateful
    with dispatcher.session() as session:
        assert session.run(PICTURE).ok
        outcome = session.run("Picture()")
        assert (outcome.output, outcome.state_lost) == ("picture\n", False)
        got = [(artifact.media_type, artifact.data) for artifact in outcome.artifacts]
        assert got == [("image/png", PNG), ("text/html", "<i>é</i>".encode())]
        assert session.run("import os; os._exit(0)").state_lost


@pytest.mark.anyio
async def test_a_fork_is_a_session_of_its_own_behind_the_same_gate() -> None:
    dispatcher = fumehood.Dispatcher(lambda request: "forbidden" not in request.code)
    async with dispatcher.session(stateful=True) as session:
        await session.arun("x = [1]")
        async with await session.afork() as copy:
            assert (await copy.arun("x += [2]; x")).output == "[1, 2]\n"
            assert (await copy.arun("'forbidden'")).status == "denied"
            with copy.fork() as third:
                assert third.run("x").output == "[1, 2]\n"
        assert (await session.arun("x")).output == "[1]\n"
    assert [record["from"] for record in records("fork")] == [session.id, copy.id]


def test_a_backend_that_cannot_fork_says_so() -> None:
    dispatcher = fumehood.Dispatcher(fumehood.approve_all, backend="local", allow_host_execution=True)
    with dispatcher.session() as session, pytest.raises(fumehood.SessionForkError, match="wasm"):
        session.fork()


def test_the_command() -> None:
    Path("reply.md").write_text(f"```python{PICTURE}```\n```python\nPicture()\n```\n", encoding="utf-8")
    command = [COMMAND, "run", "reply.md", "--yes", "--stateful"]
    done = run(command)
    assert done.stdout == "picture\n"
    assert Path(done.stderr.partition("image/png, saved as ")[2].split()[0]).read_bytes() == PNG
    image = json.loads(run([*command, "--json"]).stdout)["blocks"][1]["artifacts"][0]
    assert image == {"media_type": "image/png", "encoding": "base64", "data": base64.b64encode(PNG).decode()}


@pytest.mark.anyio
async def test_the_executor_saves_what_is_displayed_and_stays_stateful_when_loaded() -> None:
    dump = FumehoodCodeExecutor(approver=fumehood.approve_all, stateful=True).dump_component()
    with loading(approver=fumehood.approve_all):
        executor = CodeExecutor.load_component(dump)
    assert isinstance(executor, FumehoodCodeExecutor)
    async with executor:
        await executor.execute_code_blocks([CodeBlock(PICTURE, "python")], CancellationToken())
        result = await executor.execute_code_blocks([CodeBlock("Picture()", "python")], CancellationToken())
        assert result.output == "picture\n"
        saved = [(path.suffix, path.read_bytes()) for path in result.output_files]
        assert saved == [(".png", PNG), (".html", "<i>é</i>".encode())]


@pytest.mark.anyio
async def test_the_mcp_server_shows_images() -> None:
    async with connect("--yes", "--stateful") as client:
        assert "stateful" in str((await client.list_tools()).tools[0].description)
        await call(client, "run_code", code=PICTURE)
        result = await client.call_tool("run_code", {"code": "Picture()"})
        assert (await call(client, "run_code", code="import os; os._exit(0)"))["state_lost"]
    images = [(part.mime_type, part.data) for part in result.content if isinstance(part, types.ImageContent)]
    assert images == [("image/png", base64.b64encode(PNG).decode())]
