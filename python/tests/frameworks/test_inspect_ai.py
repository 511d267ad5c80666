"""Inspect AI, beyond its suite."""

import sys
from pathlib import Path

import pytest
from inspect_ai import Task, eval
from inspect_ai.approval import ApprovalPolicy, auto_approver
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import python

import fumehood
from fumehood.inspect_ai import fumehood_sandbox
from support import records, run, statuses, temporary_files

CODE = f"# {'-' * 2000}\nprint(6 * 7)"


def evaluate(sandbox, setup=None, **options):
    script = [
        ModelOutput.for_tool_call("mockllm", "python", {"code": CODE}),
        ModelOutput.from_content("mockllm", "Done."),
    ]
    for output in script:
        output.usage = ModelUsage()
    task = Task(dataset=[Sample(input="go", setup=setup)], solver=[use_tools(python()), generate()], sandbox=sandbox)
    [log] = eval(task, model=get_model("mockllm/model", custom_outputs=script), display="none", **options)
    return log


def test_the_approver_is_shown_all_of_the_python_tools_code():
    asked = []
    log = evaluate(fumehood_sandbox(lambda request: asked.append(request) or True))
    assert log.samples[0].messages[-2].text == "42\n"
    assert [(it.language, it.code) for it in asked] == [("python", CODE)]
    assert read_eval_log(log.location).eval.sandbox == log.eval.sandbox
    assert temporary_files() == []


def test_a_denial_reaches_the_model_as_an_error():
    log = evaluate(fumehood_sandbox(lambda request: False))
    assert "was denied" in log.samples[0].messages[-2].error.message


def test_a_samples_setup_script_runs():
    log = evaluate(
        fumehood_sandbox(fumehood.approve_all), setup="#!/bin/sh\necho 'print(end=\"set \")' > sitecustomize.py"
    )
    assert log.status == "success", log.error
    assert set(statuses()) == {"exited"}


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_the_evaluations_own_policy_is_asked_once(decision):
    Path("f.toml").write_text("audit.path = 'own.jsonl'")
    log = evaluate(("fumehood", str(Path("f.toml").resolve())), approval=[ApprovalPolicy(auto_approver(decision), "*")])
    assert [event.decision for event in log.samples[0].events if event.event == "approval"] == [decision]
    deciders = [it["decider"] for it in records("intent", Path("own.jsonl"))]
    assert deciders == ["inspect approval of the tool call"] * (decision == "approve")


def test_a_command_outside_any_tool_call_is_put_to_the_policy():
    Path("f.toml").write_text("audit.path = 'own.jsonl'")
    sandbox = ("fumehood", str(Path("f.toml").resolve()))
    log = evaluate(sandbox, setup="#!/bin/sh\ntrue", approval=[ApprovalPolicy(auto_approver(), "python")])
    assert log.status == "error"
    assert {it["decision"] for it in records("intent", Path("own.jsonl"))} == {"denied"}


TASK = """
from inspect_ai import Task, task
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

@solver
def count():
    async def solve(state, generate):
        open("answer", "w").write((await sandbox().exec(["expr", "6", "*", "7"])).stdout)
        return state
    return solve

@task
def counting():
    return Task(solver=count(), sandbox="fumehood")
"""


def test_the_name_alone_finds_the_sandbox_and_without_a_person_nothing_runs():
    Path("task.py").write_text(TASK)
    run(
        [
            sys.executable,
            "-m",
            "inspect_ai._cli.main",
            "eval",
            "task.py",
            "--model",
            "mockllm/model",
            "--display",
            "plain",
        ]
    )
    assert statuses() == ["denied"]
