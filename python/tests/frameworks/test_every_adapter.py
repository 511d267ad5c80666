"""What holds for all the adapters."""

import importlib
import sys

import pytest

import fumehood
from support import ROOT, python, records, run, run_on_terminal, statuses

MAKERS = {
    "deepagents": "FumehoodSandbox",
    "inspect_ai": "fumehood_sandbox",
    "pydantic_ai": "FumehoodWorkspace",
    "openai_agents": "FumehoodSandboxClient",
    "smolagents": "FumehoodExecutor",
    "ag2": "FumehoodSandbox",
}
each_adapter = pytest.mark.parametrize("name", MAKERS)


@each_adapter
def test_the_example_asks_once_for_each_block(name):
    shown, output = run_on_terminal([sys.executable, str(ROOT / f"examples/frameworks/with_{name}.py")], "y")
    assert "42" in output.split()
    assert statuses() == ["exited"] * (2 if name == "smolagents" else 1)
    assert shown.count("[y/N]") == len(statuses())
    assert {(it["source"], it["decider_kind"]) for it in records("intent")} == {(name, "human")}


@each_adapter
def test_it_needs_exactly_one_gate(name):
    make = getattr(importlib.import_module(f"fumehood.{name}"), MAKERS[name])
    dispatcher = fumehood.Dispatcher(fumehood.approve_all)
    for arguments in ({}, {"approver": fumehood.approve_all, "dispatcher": dispatcher}):
        with pytest.raises(TypeError, match="exactly one of approver and dispatcher"):
            make(**arguments)
    with pytest.raises(TypeError, match="audit_log must be given to the shared dispatcher"):
        make(dispatcher=dispatcher, audit_log="other.jsonl")


@pytest.mark.parametrize("name", [*MAKERS, "ray"])
def test_a_missing_framework_names_the_extra(name):
    package = {"openai_agents": "agents"}.get(name, name)
    done = run(python(f"import sys; sys.modules[{package!r}] = None; import fumehood.{name}"))
    extra = name.replace("_", "-")
    assert f"pip install 'fumehood[{extra}]'" in done.stderr
    assert f"\n{extra} = [" in (ROOT / "pyproject.toml").read_text()


def test_a_plain_tool_tells_the_model_what_came_of_each_call(session):
    tool = fumehood.CodeTool(session)
    assert tool.name == "run_code"
    assert session.describe() in tool.description
    assert tool.call('{"code": "print(6 * 7)", "language": "python"}') == "42\n"
    assert tool.call({"code": "echo no; exit 3", "language": "bash"}) == "no\n\n[exit code 3]"
    for wrong in ("{", "[]", {"code": 1}, {"script": "1"}, {"code": "1", "language": "cobol"}, {"code": "\ud83d"}):
        assert tool.call(wrong).startswith("Nothing was run: "), wrong
    assert len(statuses()) == 2
