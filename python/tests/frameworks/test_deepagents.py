"""deepagents, beyond its suite."""

import asyncio

import pytest
from deepagents import create_deep_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import fumehood
from fumehood.deepagents import FumehoodSandbox, ask_in_framework
from support import records, statuses


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(("answer", "status", "told"), [("approve", "exited", "42"), ("reject", "denied", "not today")])
def test_an_interrupt_is_the_only_question(is_async, answer, status, told):
    call = {"name": "execute", "args": {"command": "expr 6 '*' 7"}, "id": "1"}
    model = ScriptedModel(messages=iter([AIMessage("", tool_calls=[call]), AIMessage("Done.")]))
    with FumehoodSandbox(ask_in_framework, network={"allow": ["example.invalid"]}) as sandbox:
        agent = create_deep_agent(model=model, backend=sandbox, checkpointer=InMemorySaver())

        def invoke(given):
            config = {"configurable": {"thread_id": "1"}}
            return asyncio.run(agent.ainvoke(given, config)) if is_async else agent.invoke(given, config)

        [stop] = invoke({"messages": "go"})["__interrupt__"]
        assert "example.invalid" in stop.value["action_requests"][0]["description"]
        assert records("intent") == []
        result = invoke(Command(resume={"decisions": [{"type": answer, "message": "not today"}]}))
    assert told in result["messages"][-2].text
    assert (statuses(), records("intent")[0]["decider"]) == ([status], "langgraph interrupt")


def test_file_tools_ask_nobody_and_answer_as_deepagents_own_sandbox_does():
    with FumehoodSandbox(lambda request: False) as sandbox:
        sandbox.write("/workspace/src/a.py", "old")
        assert sandbox.write("/workspace/src/a.py", "one\r\ntwo\r\n").error is None
        sandbox.write("/workspace/src/.b.py", "two")
        assert sandbox.edit("/workspace/src/a.py", "one\ntwo", "1\n2").occurrences == 1
        assert sandbox.download_files(["/workspace/src/a.py"])[0].content == b"1\r\n2\r\n"
        for pattern, names in {"*": ["a.py"], ".*": [".b.py"], "src/[ab].p?": ["a.py"], "*.txt": []}.items():
            assert [it["path"] for it in sandbox.glob(pattern).matches] == [f"/workspace/src/{it}" for it in names]
        assert sandbox.grep("2", "/workspace/src/a.py").matches == [
            {"path": "/workspace/src/a.py", "line": 2, "text": "2"}
        ]
        assert sandbox.delete("/workspace/src").error is None
        assert sandbox.ls("/workspace").entries == []
        assert records("intent") == []
        assert sandbox.execute("true").exit_code == 126


def test_a_model_can_lower_the_time_limit_but_not_raise_it():
    with FumehoodSandbox(fumehood.approve_all, limits={"timeout": 20}) as sandbox:
        assert sandbox.execute("echo started; sleep 60", timeout=1).output.startswith("started\nTimeout")
        sandbox.execute("true", timeout=3600)
    assert [it["timeout_ms"] for it in records("intent")] == [1000, 20_000]


def test_a_comment_that_names_a_file_saves_nothing():
    with FumehoodSandbox(fumehood.approve_all) as sandbox:
        assert sandbox.execute('# filename: /a.sh\necho "it\'s $((6 * 7))"; ls').output == "it's 42\n"
