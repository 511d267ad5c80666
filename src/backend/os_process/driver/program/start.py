"""Starts the driver. The host adds a call of `start` to this script, with its settings and its modules' sources."""

import os
import sys

# No file of a block's may stand in for a module that the driver or the notebook needs.
sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.getcwd()]

import json


def start(text: str) -> None:
    settings = json.loads(text)
    package = sys.modules["_fumehood"] = type(sys)("_fumehood")
    package.__path__ = []
    for name, source in settings["modules"]:
        module = sys.modules[f"_fumehood.{name}"] = type(sys)(f"_fumehood.{name}")
        module.__package__ = "_fumehood"
        setattr(package, name, module)
        exec(compile(source, f"<fumehood {name}>", "exec"), vars(module))
    package.serve.Driver(settings).serve()
