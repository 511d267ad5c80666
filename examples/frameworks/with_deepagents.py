"""A deep agent that writes a file and runs it. Its model is scripted, so it needs no key."""

from typing import Any

from deepagents import create_deep_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

import fumehood
from fumehood.deepagents import FumehoodSandbox


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, *_: Any, **__: Any) -> "ScriptedModel":
        return self


def calling(name: str, **arguments: str) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": name}])


script = [
    calling("write_file", file_path="/workspace/answer.py", content="print(6 * 7)"),
    calling("execute", command="python answer.py"),
    AIMessage("Done."),
]

with FumehoodSandbox(approver=fumehood.ask_on_terminal) as sandbox:
    agent = create_deep_agent(model=ScriptedModel(messages=iter(script)), backend=sandbox)
    result = agent.invoke({"messages": [{"role": "user", "content": "What is six times seven?"}]})
    print(result["messages"][-2].text)
