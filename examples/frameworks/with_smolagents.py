"""A code agent that calls a tool and keeps a variable. Its model is scripted, so it needs no key."""

from typing import Any

from smolagents import ChatMessage, CodeAgent, LogLevel, MessageRole, Model, tool

import fumehood
from fumehood.smolagents import FumehoodExecutor


class ScriptedModel(Model):
    def __init__(self, *steps: str) -> None:
        super().__init__()
        self.steps = iter(steps)

    def generate(self, *_: Any, **__: Any) -> ChatMessage:
        return ChatMessage(role=MessageRole.ASSISTANT, content=f"<code>{next(self.steps)}</code>")


@tool
def stock(item: str) -> int:
    """Counts the units in store.

    Args:
        item: What to count.
    """
    return {"beaker": 12, "flask": 30}[item]


model = ScriptedModel("units = stock('beaker')", "final_answer(units + stock(item='flask'))")
executor = FumehoodExecutor(approver=fumehood.ask_on_terminal)
with CodeAgent([stock], model, executor=executor, verbosity_level=LogLevel.OFF) as agent:
    print(agent.run("How much glass is there?"))
