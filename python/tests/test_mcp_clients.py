"""`fumehood mcp` with clients that cannot ask, give up early, or are particular about results."""

import asyncio
import base64
import contextlib
import io
import os
import random
import subprocess
from pathlib import Path

import pytest
from mcp import types
from PIL import Image

from mcp_support import MODERN, User, both_protocols, call, connect, error_of
from support import COMMAND, ENDLESS, PATIENCE, records, run, statuses

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("own_home")]


class Desk:
    """`fumehood approve` on a terminal."""

    def __init__(self, tty):
        self.tty, self.unread = tty, b""

    async def shown_up_to(self, text):
        while text.encode() not in self.unread:
            self.unread += await asyncio.wait_for(asyncio.to_thread(self.tty.read, 4096), PATIENCE)
        shown, _, self.unread = self.unread.partition(text.encode())
        return shown.decode()

    async def answer(self, answer):
        shown = await self.shown_up_to("[y/N]")
        self.tty.write(f"{answer}\n".encode())
        return shown


@contextlib.asynccontextmanager
async def second_terminal():
    ours, theirs = os.openpty()
    with subprocess.Popen([COMMAND, "approve"], stdin=theirs, stderr=theirs) as child, open(ours, "r+b", 0) as tty:
        os.close(theirs)
        try:
            await (desk := Desk(tty)).shown_up_to("Waiting")
            yield desk
        finally:
            child.kill()


@both_protocols
async def test_a_client_without_elicitation_is_approved_from_a_second_terminal(mode):
    async with connect(mode=mode) as client:
        waiting = asyncio.create_task(call(client, "run_code", code="print(6 * 7)  # \x1b[2J"))
        await asyncio.sleep(0.3)
        async with second_terminal() as desk:
            assert "print(6 * 7)  # ⟨U+001B⟩[2J" in await desk.answer("y")
            assert (await waiting)["output"] == "42\n"
            denied, _ = await asyncio.gather(call(client, "run_code", code="print(1)"), desk.answer("n"))
            assert denied["status"] == "denied"
    assert [(it["decider_kind"], it["decider"]) for it in records("intent")] == [("human", "fumehood approve")] * 2


async def test_a_question_that_is_not_answered_in_time_is_withdrawn():
    async with second_terminal() as desk, connect("--call-timeout", "1s") as client:
        assert "nobody answered in `fumehood approve`" in (await call(client, "run_code", code="pass"))["output"]
        await desk.shown_up_to("stopped waiting")
        desk.tty.write(b"y\n")
        assert (await call(client, "run_code", code="print(2)"))["status"] == "denied"
    assert {it["decider_kind"] for it in records("intent")} == {"policy"}


async def test_the_desk_is_private_and_out_of_a_blocks_reach(own_home):
    assert "needs a terminal" in run([COMMAND, "approve"]).stderr
    directory = own_home / ".local/state/fumehood/approve"
    async with second_terminal():
        assert directory.stat().st_mode & 0o777 == 0o700
        with pytest.raises(OSError):  # It ends before it is waiting.
            async with second_terminal():
                pass
        async with connect("--work-dir", str(own_home)) as client:
            assert "is inside the work directory" in (await call(client, "run_code", code="pass"))["output"]
        directory.chmod(0o770)
        async with connect() as client:
            assert "with the mode 700" in (await call(client, "run_code", code="pass"))["output"]
    assert statuses() == ["denied"] * 2


@both_protocols
async def test_a_clients_own_refusal_is_not_recorded_as_a_persons(mode):
    user = User(types.ElicitResult(action="decline"))

    async def after_reading(context, params):
        await asyncio.sleep(0.7)
        return user.answer

    async with connect(mode=mode, elicitation_callback=user) as client:
        assert "`fumehood approve`" in (await call(client, "run_code", code="pass"))["output"]
        async with second_terminal() as desk:
            await asyncio.gather(call(client, "run_code", code="pass"), desk.answer("y"))
    async with connect(mode=mode, elicitation_callback=after_reading) as client:
        await call(client, "run_code", code="pass")
    decisions = [(it["decision"], it["decider_kind"]) for it in records("intent")]
    assert decisions == [("denied", "policy"), ("approved", "human"), ("denied", "human")]


@both_protocols
async def test_a_long_call_reports_progress_and_ends_with_its_output_before_the_client_gives_up(mode):
    reports = []

    async def on_progress(progress, total, message):
        reports.append(message)

    async with connect("--yes", "--call-timeout", "4s", mode=mode) as client:
        await client.list_tools()
        ran = (await client.call_tool("run_code", {"code": ENDLESS}, progress_callback=on_progress)).structured_content
        assert (await call(client, "run_code", code="print(1)"))["output"] == "1\n"
    assert (ran["status"], ran["exit_code"]) == ("timeout", 124)
    assert ran["output"].startswith("started\nTimeout")
    assert "the client would soon have given up" in ran["output"]
    assert reports[0] == "Running"
    assert statuses() == ["timeout", "exited"]


async def test_time_in_the_clients_own_form_is_not_counted():
    async def slowly(context, params):
        await asyncio.sleep(4)
        return User().answer

    async with connect("--call-timeout", "3s", mode="legacy", elicitation_callback=slowly) as client:
        assert (await call(client, "run_code", code="print(1)"))["output"] == "1\n"


def noise(side):
    picture = io.BytesIO()
    Image.frombytes("RGB", (side, side), random.Random(1).randbytes(3 * side * side)).save(picture, "PNG")
    return picture.getvalue()


def images_of(result):
    return [base64.b64decode(part.data) for part in result.content if isinstance(part, types.ImageContent)]


@pytest.mark.parametrize("name", ["codex-mcp-client", "another"])
async def test_images_arrive_within_a_megabyte(name):
    Path("work").mkdir()
    for file, contents in {"large": noise(900), "small": noise(8), "broken": noise(900)[:-1000_000]}.items():
        Path("work", file).write_bytes(contents)
    code = "for name in large small broken; do cp $name $name.png; done"
    async with connect(
        "--yes", "--work-dir", "work", client_info=types.Implementation(name=name, version="1")
    ) as client:
        await client.list_tools()
        ran = await client.call_tool("run_code", {"code": code, "language": "sh"})
        viewed = await client.call_tool("view_image", {"path": "large.png"})
        assert "cannot be reduced" in await error_of(client, "view_image", path="broken.png")
    for result in (ran, viewed):
        assert len(result.model_dump_json()) < 1_000_000
        assert Image.open(io.BytesIO(images_of(result)[0])).format == "JPEG"
    assert images_of(ran)[1:] == [noise(8)]
    assert '{"attached":false,"media_type":"image/png","path":"broken.png"}' in ran.content[0].text
    assert (ran.structured_content is None, viewed.structured_content) == (name != "another", None)


async def test_what_is_displayed_is_saved_and_named():
    code = "display({'image/svg+xml': '<svg/>', 'text/html': '<b>1</b>'}, raw=True)"
    async with connect("--yes", "--stateful", "--work-dir", "work") as client:
        shown = (await call(client, "run_code", code=code))["shown"]
    assert [Path("work", it["path"]).read_text() for it in shown] == ["<svg/>", "<b>1</b>"]


async def test_the_first_two_kilobytes_of_the_description_say_what_matters():
    Path("tidy.py").write_text("def tidy(text): ...")
    async with connect("--stateful", "--helper", "tidy.py", "--allow-net", "example.invalid") as client:
        start = (await client.list_tools()).tools[0].description.encode()[:2048].decode(errors="ignore")
    for fact in ("Limits for a block", "stateful", "tidy", "example.invalid", "do not send it again"):
        assert fact in start


@both_protocols
async def test_a_better_description_is_announced(mode):
    cache = os.environ["FUMEHOOD_CACHE_DIR"]
    Path("later").touch()
    Path("f.toml").write_text(f"[wasm]\ncache_dir = 'later/{Path(cache).name}'")
    announced = asyncio.Event()

    async def on_message(message):
        if isinstance(message, types.ToolListChangedNotification):
            announced.set()

    async with (
        connect("--config", "f.toml", mode=mode, message_handler=on_message) as client,
        contextlib.AsyncExitStack() as stack,
    ):
        changes = await stack.enter_async_context(client.listen(tools_list_changed=True)) if mode == MODERN else None
        assert "unavailable" in (await client.list_tools()).tools[0].description
        os.remove("later")
        os.symlink(Path(cache).parent, "later")
        await asyncio.wait_for(anext(aiter(changes)) if changes else announced.wait(), PATIENCE)
        assert "Limits for a block" in (await client.list_tools()).tools[0].description
