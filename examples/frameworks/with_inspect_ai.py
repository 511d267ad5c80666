"""An evaluation whose solver uses the shell. Its model is scripted, so it needs no key."""

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash

import fumehood
from fumehood.inspect_ai import fumehood_sandbox

script = [
    ModelOutput.for_tool_call("mockllm", "bash", {"command": "awk '{ sum += $1 } END { print sum }' units.txt"}),
    ModelOutput.from_content("mockllm", "Done."),
]
for output in script:
    output.usage = ModelUsage()  # Or Inspect would download a tokenizer to count with.

task = Task(
    dataset=[Sample(input="Add up units.txt.", files={"units.txt": "12\n30\n"})],
    solver=[use_tools(bash()), generate()],
    sandbox=fumehood_sandbox(approver=fumehood.ask_on_terminal),
)
[log] = eval(task, model=get_model("mockllm/model", custom_outputs=script), display="none")
print(log.samples[0].messages[-2].text if log.samples else log.error)
