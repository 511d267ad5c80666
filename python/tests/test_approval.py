"""Approvers, halts and alerts."""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import Any

import pytest

import fumehood
from fumehood import Decision, Outcome, Request, Session
from support import PATIENCE, open_session, python, records, run, run_on_terminal, statuses

WRITES = "open('ran', 'w').close()"

Runner = Callable[[Session, str], Outcome]
both_ways = pytest.mark.parametrize(
    "call", [Session.run, lambda session, code: asyncio.run(session.arun(code))], ids=["blocking", "asyncio"]
)


def as_async(approver: Callable[[Request], Any]) -> Any:
    async def approve(request: Request) -> Any:
        await asyncio.sleep(0)
        return approver(request)

    return approve


plain_and_async = pytest.mark.parametrize("form", [lambda approver: approver, as_async], ids=["plain", "async"])


def test_there_is_no_default_approver() -> None:
    make: Any = fumehood.Dispatcher
    for arguments in [(), (None,), (True,)]:
        with pytest.raises(TypeError, match="approver"):
            make(*arguments)


@both_ways
@plain_and_async
def test_an_approver_decides_each_block(call: Runner, form: Any) -> None:
    session = open_session(form(lambda request: "ran" not in request.code))
    assert call(session, "print(1)").stdout == "1\n"
    outcome = call(session, WRITES)
    assert (outcome.status, outcome.exit_code) == ("denied", 126)
    assert session.list_files() == []
    assert [record["decider_kind"] for record in records("intent")] == ["policy", "policy"]


@both_ways
@plain_and_async
@pytest.mark.parametrize(
    ("approver", "words"),
    [
        (lambda _: None, "returned NoneType"),
        (lambda _: "no", "returned str"),
        (lambda _: 1, "returned int"),
        (lambda _: 1 / 0, "ZeroDivisionError"),
        (lambda _: Decision(*["no"]), "must be True or False"),  # type: ignore[arg-type]
        (lambda _: Decision(False, "not today"), "not today"),
    ],
)
def test_anything_but_a_clear_yes_is_a_denial(call: Runner, form: Any, approver: Any, words: str) -> None:
    session = open_session(form(approver))
    outcome = call(session, WRITES)
    assert (outcome.status, session.list_files()) == ("denied", [])
    assert words in outcome.output


@both_ways
def test_silence_is_a_denial_and_ends_an_async_approver(call: Runner) -> None:
    ended = threading.Event()

    async def silent(request: Request) -> bool:
        try:
            return await asyncio.sleep(3600, True)
        finally:
            ended.set()

    assert call(open_session(silent, approval_timeout=0.5), WRITES).status == "denied"
    assert ended.wait(PATIENCE)


@both_ways
def test_a_late_yes_is_a_denial(call: Runner) -> None:
    def late(request: Request) -> bool:
        while not statuses():
            time.sleep(0.01)
        return True

    session = open_session(late, approval_timeout=0.05)
    assert (call(session, WRITES).status, session.list_files()) == ("denied", [])


@pytest.mark.anyio
async def test_an_async_approver_serves_a_blocking_call_inside_a_loop() -> None:
    assert open_session(as_async(lambda _: True)).run("print(1)").ok


def test_an_interrupt_in_the_approver_cancels_the_block() -> None:
    def interrupted(request: Request) -> bool:
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        open_session(interrupted).run(WRITES)
    assert statuses() == ["cancelled"]


@both_ways
@plain_and_async
def test_an_approver_that_calls_its_session_fails_instead_of_waiting_for_ever(call: Runner, form: Any) -> None:
    session: Session = open_session(form(lambda _: not session.list_files()))
    assert "cannot call the session" in call(session, WRITES).output


def test_the_request_is_what_is_recorded() -> None:
    seen: list[Request] = []

    def note(request: Request) -> Decision:
        seen.append(request)
        return fumehood.approve_all(request)

    code = "# filename: a.py\nprint(1)  # \u202e"
    session = open_session(note)
    assert session.run(code, source="coder").ok
    [request], [intent] = seen, records("intent")
    assert (request.code, request.filename, request.source, request.session) == (code, "a.py", "coder", session.id)
    assert (request.hash, "standing") == (intent["block_hash"], intent["decider_kind"])
    assert "⟨U+202E⟩" in request.prompt()


def test_only_the_operator_or_a_human_resumes_a_halted_session() -> None:
    decision, alerts = Decision(True), list[fumehood.Alert]()
    session = open_session(lambda _: decision, budget={"consecutive_failures": 1}, on_alert=alerts.append)
    session.run("1 / 0")
    session.restart()
    assert session.run("pass").status == "rejected"
    assert [alert.kind for alert in alerts] == ["repeated_failures"]
    with pytest.raises(fumehood.HaltedError):
        session.upload("a", "")
    session.resume()
    assert session.run("1 / 0").status == "exited"
    assert "failed in a row" in str(session.halt)
    decision = Decision(True, kind="human", decider="on call")
    assert session.run("pass").ok
    assert not session.halt
    assert records("intent")[-1]["decider"] == "on call"


def test_a_failing_alert_callback_loses_nothing(caplog: pytest.LogCaptureFixture) -> None:
    session = open_session(allowed_sources=["coder"], on_alert=lambda _: 1 / 0)
    assert session.run("pass", source="critic").status == "rejected"
    assert "critic" in caplog.text


ASKS = python("print(fumehood.Dispatcher(fumehood.ask_on_terminal).session().run('print(1)').status)")


def test_with_no_terminal_blocks_are_denied_and_the_alert_reaches_standard_error() -> None:
    done = run(ASKS)
    assert done.stdout == "denied\n"
    assert "fumehood: alert (denial)" in done.stderr


@pytest.mark.parametrize(("answer", "status"), [("y", "exited"), ("n", "denied")])
def test_the_terminal_approver_asks_a_person(answer: str, status: str) -> None:
    shown, output = run_on_terminal(ASKS, answer)
    assert "Block 1: python" in shown
    assert output == f"{status}\n"
    assert records("intent")[0]["decider_kind"] == "human"
