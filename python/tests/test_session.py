"""Running blocks and moving files, blocking and with asyncio."""

import asyncio
import gc
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

import fumehood
from fumehood import Block, FileEntry, Session
from support import ENDLESS, PATIENCE, eventually, open_session, records, statuses, temporary_files


def test_an_outcome_has_the_blocks_streams_code_and_files(session: Session) -> None:
    code = "import sys\nprint('é')\nprint('\\x1b[31mno', file=sys.stderr)\nopen('a.txt', 'w').close()\nsys.exit(3)"
    outcome = session.run(code)
    assert (outcome.status, outcome.exit_code, outcome.ok) == ("exited", 3, False)
    assert (outcome.stdout, outcome.stderr, outcome.output) == ("é\n", "\x1b[31mno\n", "é\nno\n")
    assert outcome.files == ["a.txt"]
    assert re.fullmatch(r"<(untrusted-output-\w+)>\né\nno\n</\1>", outcome.untrusted_output())


def test_the_default_backend_is_wasm(session: Session) -> None:
    outcome = session.run("echo $((6 * 7)) | tr 4 5", language="bash")
    assert (outcome.stdout, session.backend) == ("52\n", "wasm")
    assert outcome.fuel_used > 0
    assert "Python 3" in session.describe()


def test_blocks_stop_at_the_first_failure(session: Session) -> None:
    report = session.run_all([Block("print(1)"), Block("exit 4", "sh"), Block("print(3)")])
    assert [block.exit_code for block in report.blocks] == [0, 4, None]
    assert (report.exit_code, report.ok) == (4, False)
    assert session.run_reply("Try:\n\n```py\nprint(5)\n```\n").output == "5\n"


def test_bad_input_raises_and_runs_nothing(session: Session) -> None:
    with pytest.raises(fumehood.InputError, match="unknown language `cobol`") as caught:
        session.run("print(1)", "cobol")
    assert caught.value.kind == "unknown_language"
    with pytest.raises(fumehood.InputError, match="no runnable block"):
        session.run_reply("There is no code here.")
    wrong: Any = session.run
    with pytest.raises(TypeError, match="'timeout'"):
        wrong("print(1)", timeout=1)
    with pytest.raises(TypeError, match="bytes"):
        wrong(b"print(1)")
    assert records("intent") == []
    assert session.run("#" * (2**20 + 1)).status == "rejected"


def test_files_move_both_ways_and_restart_clears_them(session: Session) -> None:
    session.upload("in/text.txt", "é")
    session.upload(Path("bytes.bin"), b"\x00\xff")
    assert session.run("cat in/text.txt bytes.bin > both", "sh").ok
    assert session.download("both") == b"\xc3\xa9\x00\xff" == (session.work_dir / "both").read_bytes()
    assert session.list_files() == [FileEntry("both", 4), FileEntry("bytes.bin", 2), FileEntry("in/text.txt", 2)]
    assert [record["name"] for record in records("upload")] == ["in/text.txt", "bytes.bin"]
    with pytest.raises(fumehood.FileError):
        session.upload("../out.txt", "x")
    session.restart()
    assert session.list_files() == []
    assert list(session.work_dir.iterdir()) == []


def test_output_is_streamed_while_the_block_runs(session: Session) -> None:
    cancel, pieces = fumehood.CancellationToken(), []

    def take(stream: str, text: str) -> None:
        pieces.append((stream, text, threading.current_thread()))
        if text.endswith("\n"):
            cancel.cancel()

    outcome = session.run(ENDLESS, on_output=take, cancel=cancel)
    assert (outcome.status, outcome.exit_code, outcome.stdout) == ("cancelled", 125, "started\n")
    assert "".join(text for _, text, _ in pieces) == "started\n"
    assert {(stream, thread) for stream, _, thread in pieces} == {("stdout", threading.current_thread())}


def test_a_failing_output_callback_stops_the_block(session: Session) -> None:
    with pytest.raises(ZeroDivisionError):
        session.run(ENDLESS, on_output=lambda *_: 1 / 0)
    assert statuses() == ["cancelled"]
    assert session.run("print(1)").ok


def test_other_threads_run_during_a_block_and_can_close_its_session() -> None:
    session = open_session()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(session.run, "open('started', 'w').close()\nwhile True: pass")
        eventually((session.work_dir / "started").exists)
        session.close()
        assert running.result(PATIENCE).status == "cancelled"
    assert temporary_files() == []
    session.close()
    with pytest.raises(fumehood.ClosedError):
        session.run("print(1)")


def test_threads_share_a_session(session: Session) -> None:
    with ThreadPoolExecutor(8) as pool:
        outputs = pool.map(lambda number: session.run(f"print({number})").stdout, range(32))
        assert list(outputs) == [f"{number}\n" for number in range(32)]


def test_a_forgotten_session_cleans_up() -> None:
    session = open_session()
    session.upload("a", "a")
    assert temporary_files()
    del session
    gc.collect()
    eventually(lambda: not temporary_files())


@pytest.mark.anyio
async def test_every_call_has_an_asyncio_form() -> None:
    async with open_session() as session:
        await session.astart()
        await session.aupload("a", "1")
        assert (await session.arun("print(open('a').read())")).stdout == "1\n"
        assert (await session.arun_reply("```sh\ncat a a > b\n```")).ok
        assert await session.adownload("b") == b"11" == (session.work_dir / "b").read_bytes()
        assert await session.adescribe() == session.describe()
        await session.arestart()
        assert await session.alist_files() == []
    with pytest.raises(fumehood.ClosedError):
        await session.arun("print(1)")


@pytest.mark.anyio
async def test_sessions_run_side_by_side() -> None:
    dispatcher = fumehood.Dispatcher(fumehood.approve_all)
    started = asyncio.Event()
    async with dispatcher.session() as slow, dispatcher.session() as quick:
        endless = asyncio.create_task(slow.arun(ENDLESS, on_output=lambda *_: started.set()))
        await started.wait()
        assert (await quick.arun("print(1)")).ok
        assert not endless.done()
    assert (await endless).status == "cancelled"


@pytest.mark.anyio
async def test_cancelling_a_task_stops_its_block_and_no_other(session: Session) -> None:
    started = asyncio.Event()
    running = asyncio.create_task(session.arun(ENDLESS, on_output=lambda *_: started.set()))
    await started.wait()
    with pytest.raises(asyncio.TimeoutError):
        await asyncio.wait_for(session.arun("print('queued')"), 0.05)
    assert statuses() == []

    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert statuses() == ["cancelled"]
    assert (await session.arun("print(1)")).ok
