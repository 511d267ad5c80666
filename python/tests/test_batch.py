"""`Dispatcher.run_many`."""

import itertools
import os
import runpy
import sys

import pytest

import fumehood
from fumehood import Block, Job
from support import ENDLESS, ROOT, eventually, log_path, records, run, statuses, temporary_files


def run_many(blocks, approver=fumehood.approve_all, **options):
    return fumehood.Dispatcher(approver).run_many(blocks, **options)


def test_results_come_in_order_each_from_a_fresh_session():
    blocks = [
        f"import os, time; time.sleep({(n == 0) / 5}); print({n}, os.listdir()); open('a', 'w')" for n in range(300)
    ]
    assert [it.stdout for it in run_many(blocks, jobs=3)] == [f"{n} []\n" for n in range(300)]
    assert len({it["session"] for it in records("intent")}) == 300
    assert temporary_files() == []
    assert list(run_many([])) == []


def test_a_job_has_input_and_files_which_the_approver_is_told_of():
    asked = []
    job = Job("cat - d/a b", "bash", stdin="1", files={"d/a": "2", "b": b"3"})
    [outcome] = run_many([job], lambda request: asked.append(request) or True)
    assert outcome.stdout == "123"
    assert (asked[0].stdin, asked[0].unreviewed) == (b"1", ["b", "d/a"])


def test_a_bad_job_fails_alone():
    bad = [Block("1", "cobol"), 7, Job("1", files={"../a": ""}), Job(None), "'\ud83d'", Job("1", stdin=1)]
    outcomes = list(run_many([*bad, "print(1)", "no"], lambda request: request.code != "no"))
    assert [it.status for it in outcomes] == ["rejected"] * len(bad) + ["exited", "denied"]
    assert "unknown language" in outcomes[0].message


def test_a_failed_sandbox_is_not_taken_for_a_failed_block(tmp_path):
    dispatcher = fumehood.Dispatcher(fumehood.approve_all, backend="docker", docker={"host": f"unix://{tmp_path}/none"})
    [outcome] = dispatcher.run_many(["print(1)"])
    assert (outcome.status, outcome.exit_code, outcome.ok) == ("lost", None, False)
    assert "cannot be reached" in outcome.message


def test_blocks_are_taken_as_they_are_needed_and_closing_cancels_the_rest():
    taken = itertools.count()
    outcomes = run_many(("print(1)" if next(taken) == 0 else ENDLESS for _ in itertools.count()), jobs=2)
    assert next(outcomes).ok
    eventually(lambda: len(records("intent")) == 3)
    outcomes.close()
    assert next(taken) < 100
    assert statuses() == ["exited", "cancelled", "cancelled"]


def test_a_failing_iterator_loses_no_result():
    def blocks():
        yield "print(1)"
        raise KeyError

    outcomes = run_many(blocks())
    assert next(outcomes).stdout == "1\n"
    with pytest.raises(KeyError):
        next(outcomes)


def test_what_concerns_the_whole_batch_raises():
    with pytest.raises(TypeError, match="not one block"):
        run_many("print(1)")
    with pytest.raises(fumehood.ConfigError, match="jobs"):
        run_many([], jobs=0)
    with pytest.raises(fumehood.ConfigError, match="no backend named"):
        list(run_many(["1"] * 1000, backend="azure"))
    outcomes = run_many(["1"] * 1000)
    os.remove(log_path())
    log_path().mkdir()
    with pytest.raises(fumehood.AuditError):
        list(outcomes)


def test_the_reward_example():
    assert run([sys.executable, str(ROOT / "examples/code_reward.py")]).stdout == "[1.0, 0.5, 0.0]\n"


def test_the_reward_is_unknown_where_the_limit_cut_a_right_answer():
    rewards = runpy.run_path(str(ROOT / "examples/code_reward.py"))["rewards"]
    samples = [("print('x' * 100_000)", [("", wanted)]) for wanted in ("x" * 100_000, "42")]
    assert rewards(fumehood.Dispatcher(fumehood.approve_all).run_many, samples) == [None, 0]
