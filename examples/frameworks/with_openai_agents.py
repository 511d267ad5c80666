"""A sandbox agent that is given a file and uses the shell. Its model is scripted, so it needs no key."""

from agents import RunConfig, Runner, ToolCallOutputItem
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Shell
from agents.sandbox.entries import File
from agents.testing import ScriptedModel, assistant_message, function_call

import fumehood
from fumehood.openai_agents import FumehoodSandboxClient

model = ScriptedModel(
    [
        [function_call("exec_command", {"cmd": "paste -sd+ units.txt | bc"}, call_id="1")],
        [assistant_message("Done.")],
    ]
)
manifest = Manifest(entries={"units.txt": File(content=b"12\n30\n")})
agent = SandboxAgent(name="counter", model=model, default_manifest=manifest, capabilities=[Shell()])

sandbox = SandboxRunConfig(client=FumehoodSandboxClient(approver=fumehood.ask_on_terminal))
result = Runner.run_sync(agent, "Add up units.txt.", run_config=RunConfig(sandbox=sandbox, tracing_disabled=True))
print(*(item.output for item in result.new_items if isinstance(item, ToolCallOutputItem)))
