"""Gives one cell the input that its call carries. The host's side is src/backend/wasm/launch.rs."""

import contextlib
import json
import os
import sys
from collections.abc import Mapping


def apply(path: str) -> contextlib.ExitStack:
    """Closing the result undoes it."""
    with open(path, "rb") as file:
        settings = json.load(file)
    with contextlib.ExitStack() as undo:
        undo.callback(sys.argv.__setitem__, slice(1, None), sys.argv[1:])
        sys.argv[1:] = settings["args"]
        undo.callback(_set_variables, {name: os.environ.get(name) for name in settings["env"]})
        _set_variables(settings["env"])
        if settings["cwd"]:
            directory = os.fsdecode(bytes(settings["cwd"]))
            undo.enter_context(contextlib.chdir(directory))
            sys.path.insert(0, directory)
            undo.callback(_leave_search_path, directory)
        if settings["stdin"]:
            _redirect_input(settings["stdin"], undo)
        return undo.pop_all()


def _set_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _leave_search_path(directory: str) -> None:
    with contextlib.suppress(ValueError):
        sys.path.remove(directory)


def _redirect_input(path: str, undo: contextlib.ExitStack) -> None:
    earlier = os.dup(0)
    undo.callback(os.close, earlier)
    undo.callback(os.dup2, earlier, 0)
    with open(path, "rb") as file:
        os.dup2(file.fileno(), 0)
    undo.callback(setattr, sys, "stdin", sys.stdin)
    sys.stdin = open(0, errors="surrogateescape", newline="\n", closefd=False)  # noqa: SIM115
