"""Transfers and listings, through the package, MCP and the command."""

import base64
import json
import os
import subprocess
from pathlib import Path

import pytest

import fumehood
from mcp_support import call, connect
from support import COMMAND

MANY_FILES = "for n in range(1001): open(f'f{n}', 'w').close()"


def test_a_name_that_is_not_utf8_is_listed_and_downloaded() -> None:
    with fumehood.Dispatcher(fumehood.approve_all).session() as session:
        outcome = session.run(r"open(b'caf\xe9', 'w').write('hot')")
        assert outcome.files == [r"caf\xe9"]
        assert session.list_files() == [(r"caf\xe9", 3)]
        assert session.download(r"/mnt/data/caf\xe9") == b"hot"
        assert session.download(os.listdir(session.work_dir)[0]) == b"hot"


def test_a_cut_list_of_files_is_marked() -> None:
    with fumehood.Dispatcher(fumehood.approve_all).session() as session:
        assert session.run(MANY_FILES).files_truncated
        assert not session.run("pass").files_truncated


def test_the_command_counts_named_blocks_against_the_disk_limit() -> None:
    Path("reply.md").write_text("".join(f"```python\n# filename: {n}.py\n#{'x' * 6000}\n```\n" for n in "ab"))
    ran = subprocess.run([COMMAND, "run", "reply.md", "--yes", "--json", "--disk", "10KB"], capture_output=True)
    assert [block["status"] for block in json.loads(ran.stdout)["blocks"]] == ["exited", "rejected"]


@pytest.mark.anyio
async def test_mcp_marks_a_cut_list_of_files() -> None:
    async with connect("--yes") as client:
        ran = await call(client, "run_code", code="for n in range(101): open(f'f{n}', 'w').close()")
    assert (len(ran["files"]), ran["files_truncated"]) == (100, True)


@pytest.mark.anyio
async def test_mcp_reads_a_part_of_a_file_too_large_to_read_whole() -> None:
    Path("work").mkdir()
    size = 1 << 40
    with open("work/huge", "wb") as file:
        file.seek(size - 3)
        file.write(b"end")
    async with connect("--work-dir", "work") as client:
        part = await call(client, "read_file", path="/mnt/data/huge", offset=size - 4)
    assert (part["size"], base64.b64decode(part["content"]), part.get("next_offset")) == (size, b"\0end", None)
