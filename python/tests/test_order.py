"""Calls that are made without waiting, and calls that meet a log in trouble."""

import asyncio
import fcntl

import pytest

import fumehood
from support import log_path, open_session, statuses

pytestmark = pytest.mark.anyio


async def test_blocks_run_in_the_order_of_the_calls(session: fumehood.Session) -> None:
    await asyncio.gather(*(session.arun(f"print({n}, file=open('order', 'a'))") for n in range(200)))
    assert session.download("order").split() == [b"%d" % n for n in range(200)]


async def test_every_kind_of_call_keeps_its_place(session: fumehood.Session) -> None:
    rounds = [
        [
            asyncio.create_task(session.aupload("a", str(n))),
            asyncio.create_task(session.arun_reply("```sh\nmv a b\n```")),
            asyncio.create_task(session.adownload("b")),
            asyncio.create_task(session.arestart()),
            asyncio.create_task(session.alist_files()),
        ]
        for n in range(40)
    ]
    for n, calls in enumerate(rounds):
        _, _, contents, _, listing = await asyncio.gather(*calls)
        assert (contents, listing) == (b"%d" % n, [])


async def test_a_cancelled_call_gives_up_only_its_own_place(session: fumehood.Session) -> None:
    with log_path().open() as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        calls = [asyncio.create_task(session.arun(f"print({n}, file=open('order', 'a'))")) for n in range(4)]
        await asyncio.sleep(0.05)
        for call in calls[2], calls[0]:
            call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call
    await asyncio.gather(calls[1], calls[3])
    assert session.download("order") == b"1\n3\n"
    assert statuses() == ["cancelled", "exited", "exited"]


def test_an_error_in_mid_reply_says_which_blocks_ran() -> None:
    def damage_the_log(request: fumehood.Request) -> bool:
        assert f"Block {request.position} of 3" in request.prompt()
        if (request.position, request.total) == (2, 3):
            log_path().write_text("damage\n")
        return True

    with open_session(damage_the_log) as session:
        with pytest.raises(fumehood.AuditError, match="only block 1 of 3 ran") as failure:
            session.run_all([fumehood.Block(f"print({n})") for n in range(3)])
        report = failure.value.report
        assert report is not None
        assert not report.ok
        assert [(it.status, it.stdout) for it in report.blocks] == [("exited", "0\n"), ("skipped", ""), ("skipped", "")]
        with pytest.raises(fumehood.InputError) as refusal:
            session.run_reply("No code here.")
        assert refusal.value.report is None
