"""Lies beside the operator's helper modules, and keeps a file in the work directory from standing in for one."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec

HERE = os.path.dirname(__file__)
NAMES = {os.path.splitext(file)[0] for file in os.listdir(HERE)}


class HelperFinder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        return PathFinder.find_spec(name, [HERE]) if name in NAMES else None


sys.meta_path.insert(0, HelperFinder())

# This file hides any that the installation has of its own.
hidden = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != HERE])
if __name__ == "sitecustomize" and hidden and hidden.loader:
    hidden.loader.exec_module(module_from_spec(hidden))
