"""How `fumehood mcp` asks the client's user."""

import asyncio
from pathlib import Path
from typing import Any

import pytest
from mcp import Client, types

from mcp_support import MODERN, YES, User, both_protocols, call, connect
from support import eventually, records, statuses

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("own_home")]

APPENDS = "open('ran', 'a').write('x')"


@both_protocols
async def test_the_user_sees_each_block_and_approves_it(mode: str) -> None:
    user = User()
    async with connect(mode=mode, elicitation_callback=user) as client:
        assert (await call(client, "run_code", code="print(1)  # \u202e"))["output"] == "1\n"
        await call(client, "write_file", path="helper.py", content="print(2)")
        assert (await call(client, "run_code", code="import helper"))["output"] == "2\n"
        assert (await call(client, "run_code", code="# filename: ../a\n"))["status"] == "rejected"
        await call(client, "restart")
        await call(client, "run_code", code="pass")
    first, second, third = user.shown
    assert "print(1)  # ⟨U+202E⟩" in first
    assert "without review: `helper.py`" in second
    assert "without review" not in first + third
    assert [record["decider_kind"] for record in records("intent")] == ["human", "human", "dispatcher", "human"]


@both_protocols
async def test_anything_but_a_ticked_box_is_a_denial(mode: str) -> None:
    answers = [
        types.ElicitResult(action="decline"),
        types.ElicitResult(action="cancel"),
        types.ElicitResult(action="accept"),
        types.ElicitResult(action="accept", content={"approve": False}),
        types.ElicitResult(action="accept", content={"approve": "false"}),
    ]
    user = User()
    async with connect("--work-dir", "work", mode=mode, elicitation_callback=user) as client:
        for user.answer in answers:
            assert (await call(client, "run_code", code=APPENDS))["status"] == "denied"
    assert not Path("work/ran").exists()
    assert len(records("alert")) == len(user.shown) == len(answers)


@both_protocols
async def test_a_client_that_cannot_ask_is_denied_with_the_remedy(mode: str) -> None:
    async with connect("--call-timeout", "2s", mode=mode) as client:
        result = await call(client, "run_code", code="print(1)")
    assert (result["status"], result["exit_code"]) == ("denied", 126)
    assert "`fumehood approve`" in result["output"]
    assert "fumehood mcp --yes" in result["output"]


@both_protocols
async def test_a_standing_approval_asks_nobody_and_resumes_nothing(mode: str) -> None:
    Path("f.toml").write_text("[budget]\nconsecutive_failures = 1")
    user = User()
    async with connect("--yes", "--config", "f.toml", mode=mode, elicitation_callback=user) as client:
        assert (await call(client, "run_code", code="1 / 0"))["halted"]
        assert (await call(client, "restart"))["halted"]
        assert (await call(client, "run_code", code="pass"))["status"] == "rejected"
    assert user.shown == []


@both_protocols
async def test_a_user_who_is_shown_the_halt_resumes_the_session(mode: str) -> None:
    Path("f.toml").write_text("[budget]\nconsecutive_failures = 1")
    user = User()
    async with connect("--config", "f.toml", mode=mode, elicitation_callback=user) as client:
        assert (await call(client, "run_code", code="1 / 0"))["halted"]
        assert not (await call(client, "run_code", code="pass"))["halted"]
    assert "THE SESSION IS HALTED" in user.shown[1]


@both_protocols
async def test_parallel_calls_each_get_their_own_answer(mode: str) -> None:
    async def only_even(context: Any, params: types.ElicitRequestParams) -> types.ElicitResult:
        return YES if "even" in params.message else types.ElicitResult(action="decline")

    async with connect(mode=mode, elicitation_callback=only_even) as client:
        codes = [f"print({number})  # {'odd' if number % 2 else 'even'}" for number in range(4)]
        results = await asyncio.gather(*(call(client, "run_code", code=code) for code in codes))
    assert [result["status"] for result in results] == ["exited", "denied"] * 2


@both_protocols
async def test_the_init_command_is_asked_about_too(mode: str, docker_image: str) -> None:
    Path("f.toml").write_text(f"backend = 'docker'\n[docker]\nimage = '{docker_image}'\ninit_command = 'echo 1 > a'")
    user = User()
    async with connect("--config", "f.toml", mode=mode, elicitation_callback=user) as client:
        assert (await call(client, "run_code", code="cat a", language="sh"))["output"] == "1\n"
    assert sorted(message[:7] for message in user.shown) == ["Block 1", "Block 2"]


async def test_a_question_in_mid_call_times_out_as_a_denial() -> None:
    async def away(context: Any, params: Any) -> types.ElicitResult:
        await asyncio.to_thread(eventually, statuses)
        return YES

    Path("f.toml").write_text("approval_timeout = '100ms'")
    async with connect("--config", "f.toml", mode="legacy", elicitation_callback=away) as client:
        assert "did not answer" in (await call(client, "run_code", code="pass"))["output"]


async def send(client: Client, code: str, approving: Any = None, state: str | None = None) -> Any:
    """One round of a 2026-07-28 call, which says yes to the question `approving`."""
    return await client.session.call_tool(
        "run_code",
        {"code": code},
        input_responses=approving and dict.fromkeys(approving.input_requests, YES),
        request_state=approving and (state or approving.request_state),
        allow_input_required=True,
    )


def is_question(result: object) -> bool:
    return isinstance(result, types.InputRequiredResult)


async def test_an_answer_holds_once_and_only_for_the_block_that_was_shown() -> None:
    async with connect("--work-dir", "work", mode=MODERN, elicitation_callback=User()) as client:
        question = await send(client, APPENDS)
        assert is_question(await send(client, APPENDS + "  # changed", question))
        assert is_question(await send(client, APPENDS, question, state="unknown"))
        assert not (await send(client, APPENDS, question)).is_error
        assert is_question(await send(client, APPENDS, question))
    assert Path("work/ran").read_text() == "x"
    assert statuses() == ["exited", "denied", "denied", "denied"], "unanswered questions are recorded at the end"


async def test_an_answer_does_not_cover_what_happened_after_the_question() -> None:
    Path("f.toml").write_text("[budget]\nconsecutive_failures = 1")
    async with connect("--config", "f.toml", mode=MODERN, elicitation_callback=User()) as client:
        question = await send(client, "import helper")
        await call(client, "write_file", path="helper.py", content="first = 1")
        assert is_question(question := await send(client, "import helper", question))
        await call(client, "write_file", path="helper.py", content="second = 2")
        assert is_question(question := await send(client, "import helper", question))
        assert (await call(client, "run_code", code="1 / 0"))["halted"]
        assert is_question(await send(client, "import helper", question))


async def test_an_answer_after_the_approval_timeout_runs_nothing() -> None:
    Path("f.toml").write_text("approval_timeout = '50ms'")
    async with connect("--config", "f.toml", mode=MODERN, elicitation_callback=User()) as client:
        question = await send(client, APPENDS)
        await asyncio.sleep(0.1)
        assert is_question(await send(client, APPENDS, question))
        assert statuses() == ["denied"]
