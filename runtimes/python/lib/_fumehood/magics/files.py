"""The magics of the current directory, the environment and files."""

import os
import sys

from ..cell import UsageError
from .registry import Call, magic

_visited: list[str] = []
_pushed: list[str] = []


@magic("%pwd")
def current_directory(call: Call) -> str:
    return os.getcwd()


@magic("%cd")
def change_directory(call: Call) -> None:
    """As in IPython, a missing directory is printed and does not fail the cell."""
    options, words = call.arguments("q")
    target = " ".join(words) or "~"
    try:
        _enter(_visited[-1] if target == "-" and _visited else os.path.expanduser(target))
    except OSError as error:
        print(error)
    if "-q" not in options:
        print(os.getcwd())


@magic("%pushd")
def push_directory(call: Call) -> list[str]:
    _pushed.insert(0, os.getcwd())
    change_directory(call)
    return list(_pushed)


@magic("%popd")
def pop_directory(call: Call) -> None:
    if not _pushed:
        raise UsageError("%popd on empty stack")
    _enter(_pushed.pop(0))
    print(f"{os.getcwd()}\npopd -> {os.getcwd()}")


def _enter(directory: str) -> None:
    try:
        previous = [os.getcwd()]
    except FileNotFoundError:
        previous = []
    os.chdir(directory)
    _visited[:] = previous
    # In a notebook, the modules of the current directory can be imported.
    if "" not in sys.path:
        sys.path.insert(0, "")


@magic("%env", "%set_env")
def environment(call: Call) -> object:
    """Gives the whole environment or one variable, or sets one: `%env NAME=value` or `%env NAME value`."""
    if not call.line:
        return dict(os.environ)
    name, separator, value = call.line.partition("=" if "=" in call.line else " ")
    name, value = name.strip(), value.strip()
    if not separator:
        if name not in os.environ:
            raise UsageError(f"Environment does not have key: {name}")
        return os.environ[name]
    if len(name.split()) != 1:
        raise UsageError(f"{name!r} cannot be the name of an environment variable.")
    os.environ[name] = value
    print(f"env: {name}={value}")
    return None


@magic("%%writefile", "%%file")
def write_file(call: Call) -> None:
    options, words = call.arguments("a", "append")
    if len(words) != 1:
        raise UsageError(f"{call.name} takes one file name; put a name with spaces in quotes.")
    path = os.path.expanduser(words[0])
    action = "Writing" if not os.path.exists(path) else "Appending to" if options else "Overwriting"
    print(action, path)
    with open(path, "a" if options else "w", encoding="utf-8") as file:
        file.write(call.body or "")
