"""The tools of `fumehood mcp`."""

import asyncio
import base64
import hashlib
import json
import signal
import subprocess
from pathlib import Path
from typing import Any

import pytest
from mcp import MCPError, types

import fumehood
from mcp_support import both_protocols, call, connect, error_of
from support import COMMAND, ENDLESS, PATIENCE, eventually, records, run, statuses, temporary_files

pytestmark = pytest.mark.anyio

GIF = b"GIF89a\1\0\1\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"


@both_protocols
async def test_code_runs_and_gives_a_structured_result(mode: str) -> None:
    async with connect("--yes", mode=mode) as client:
        result = await client.call_tool("run_code", {"code": "print(6 * 7); open('a', 'w').close()"})
        failed = await client.call_tool("run_code", {"code": "ls; exit 3", "language": "bash"})
    assert (result.is_error, failed.is_error) == (False, True)
    ran = result.structured_content
    assert (ran["status"], ran["exit_code"], ran["output"], ran["files"]) == ("exited", 0, "42\n", ["a"])
    assert [json.loads(part.text) for part in result.content if isinstance(part, types.TextContent)] == [ran]
    assert (failed.structured_content["exit_code"], failed.structured_content["output"]) == (3, "a\n")
    assert {(record["source"], record["decider_kind"]) for record in records("intent")} == {("mcp", "standing")}
    assert temporary_files() == []


async def test_the_description_is_that_of_the_real_sandbox() -> None:
    async with connect("--memory", "300MiB") as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert list(tools) == ["run_code", "write_file", "read_file", "list_files", "restart", "view_image"]
    session = fumehood.Dispatcher(fumehood.approve_all, limits={"memory": "300MiB"}).session()
    assert session.describe() in str(tools["run_code"].description)
    assert "300" in session.describe()


async def test_the_description_says_if_the_sandbox_cannot_start() -> None:
    Path("file").touch()
    Path("f.toml").write_text("[wasm]\ncache_dir = 'file/cache'")
    async with connect("--config", "f.toml") as client:
        assert "The sandbox is unavailable" in str((await client.list_tools()).tools[0].description)


async def test_the_model_can_change_no_setting() -> None:
    async with connect() as client:
        for name, value in {"backend": "local", "timeout": 999, "approve": True}.items():
            assert f"unknown field `{name}`" in await error_of(client, "run_code", code="pass", **{name: value})
        assert "unknown field `resume`" in await error_of(client, "restart", resume=True)
        assert "missing field `code`" in await error_of(client, "run_code")
        assert "unknown language" in await error_of(client, "run_code", code="1", language="cobol")
        with pytest.raises(MCPError, match="no tool named `resume`"):
            await client.call_tool("resume")
    assert records("intent") == []


async def test_files_are_written_recorded_read_listed_and_cleared() -> None:
    async with connect("--yes") as client:
        assert await call(client, "write_file", path="d/a.txt", content="é\r\n") == {"path": "d/a.txt", "size": 4}
        await call(client, "write_file", path="b.bin", content="AP8=", encoding="base64")
        await call(client, "run_code", code="cat d/a.txt b.bin > both", language="sh")
        assert (await call(client, "read_file", path="d/a.txt"))["content"] == "é\r\n"
        both = await call(client, "read_file", path="both")
        assert (both["encoding"], base64.b64decode(both["content"])) == ("base64", "é\r\n".encode() + b"\0\xff")
        assert (await call(client, "list_files"))["total"] == 3
        assert (await call(client, "list_files", prefix="d/"))["files"] == [{"path": "d/a.txt", "size": 4}]
        await call(client, "restart")
        assert await call(client, "list_files") == {"files": [], "total": 0}
    assert [record["name"] for record in records("upload")] == ["d/a.txt", "b.bin"]
    assert records("upload")[1]["sha256"] == hashlib.sha256(b"\0\xff").hexdigest()


async def test_a_long_file_is_read_in_whole_characters() -> None:
    text = "aé€😀" * 5
    async with connect("--max-output", "8") as client:
        await call(client, "write_file", path="a", content=text)
        parts = [await call(client, "read_file", path="a")]
        while offset := parts[-1].get("next_offset"):
            parts.append(await call(client, "read_file", path="a", offset=offset))
        assert "past the end" in await error_of(client, "read_file", path="a", offset=51)
    assert len(parts) > 6
    assert "".join(part["content"] for part in parts) == text


async def test_file_tools_reach_nothing_of_the_hosts_but_the_work_directory(tmp_path: Path) -> None:
    Path("work").mkdir()
    Path("outside").write_text("kept")
    Path("work/link").symlink_to(tmp_path / "outside")
    async with connect("--work-dir", "work") as client:
        for path in ("../outside", "link"):
            assert "kept" not in await error_of(client, "read_file", path=path)
            await error_of(client, "write_file", path=path, content="changed")
        # An absolute path names a file in the session's private root.
        private = str(tmp_path / "outside")
        assert "kept" not in await error_of(client, "read_file", path=private)
        await call(client, "write_file", path=private, content="changed")
        assert (await call(client, "read_file", path=private))["content"] == "changed"
        assert "not base64" in await error_of(client, "write_file", path="a", content="?", encoding="base64")
    assert Path("outside").read_text() == "kept"


async def test_images_come_back_as_image_content() -> None:
    async with connect("--yes") as client:
        code = f"open('dot.gif', 'wb').write({GIF!r}); open('text.png', 'w').write('no image')"
        made = await client.call_tool("run_code", {"code": code})
        read = await client.call_tool("read_file", {"path": "dot.gif"})
    for result in (made, read):
        [image] = [part for part in result.content if isinstance(part, types.ImageContent)]
        assert (image.mime_type, base64.b64decode(image.data)) == ("image/gif", GIF)


@both_protocols
async def test_cancellation_stops_the_block(mode: str) -> None:
    async with connect("--yes", "--work-dir", "work", "--timeout", "1h", mode=mode) as client:
        running = asyncio.create_task(client.call_tool("run_code", {"code": ENDLESS}))
        await asyncio.to_thread(eventually, Path("work/started").exists)
        assert (await client.list_tools()).tools
        running.cancel()
        await asyncio.to_thread(eventually, statuses)
        assert (await call(client, "run_code", code="print(1)"))["output"] == "1\n"
    assert statuses() == ["cancelled", "exited"]


async def test_an_unavailable_backend_is_told_and_nothing_falls_back(tmp_path: Path) -> None:
    Path("f.toml").write_text(f"backend = 'docker'\n[docker]\nhost = 'unix://{tmp_path}/none'")
    async with connect("--yes", "--config", "f.toml") as client:
        assert "Docker" in await error_of(client, "run_code", code="print(1)")
    assert statuses() == ["backend_unavailable"]


@pytest.mark.parametrize("ending", ["end of input", "SIGTERM"])
async def test_only_protocol_reaches_standard_output_and_the_end_is_clean(ending: str) -> None:
    def message(method: str, **fields: Any) -> str:
        return json.dumps({"jsonrpc": "2.0", "method": method, **fields})

    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    noisy = "import os; os.write(1, b'out\\n'); os.write(2, b'\\xff'); exit(1)"
    with subprocess.Popen(
        [COMMAND, "mcp", "--yes"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        assert server.stdin
        assert server.stdout
        lines = [message("initialize", id=0, params=hello), message("notifications/initialized"), "not JSON"]
        lines.append(message("tools/call", id=1, params={"name": "run_code", "arguments": {"code": noisy}}))
        print(*lines, sep="\n", file=server.stdin, flush=True)
        answers = {answer["id"]: answer for answer in (json.loads(server.stdout.readline()) for _ in range(3))}
        assert (set(answers), answers[None]["error"]["code"]) == ({0, None, 1}, types.PARSE_ERROR)
        endless = message("tools/call", id=2, params={"name": "run_code", "arguments": {"code": ENDLESS}})
        print(endless, file=server.stdin, flush=True)
        eventually(lambda: any(list(tree.rglob("started")) for tree in temporary_files()))
        if ending == "SIGTERM":
            server.send_signal(signal.SIGTERM)
        else:
            server.stdin.close()
        assert server.wait(PATIENCE) == 0
        assert all(json.loads(line)["jsonrpc"] == "2.0" for line in server.stdout)
    assert (statuses(), temporary_files()) == (["exited", "cancelled"], [])


async def test_a_bad_setting_is_told_on_standard_error() -> None:
    done = run([COMMAND, "mcp", "--backend", "local"])
    assert (done.returncode, done.stdout) == (2, "")
    assert "--allow-host-execution" in done.stderr
