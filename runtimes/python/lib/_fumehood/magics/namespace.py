"""The magics that look at, fill or clear the notebook's variables."""

import contextlib
import inspect
import os
import reprlib
import runpy
import shlex
import sys

from ..cell import UsageError
from .registry import Call, magic


@magic("%who_ls")
def variable_names(call: Call) -> list[str]:
    """The names of the variables, or of those whose types the line names."""
    types = call.line.split()
    public = (name for name in call.names if not name.startswith("_") and name != "get_ipython")
    return sorted(name for name in public if not types or type(call.names[name]).__name__ in types)


@magic("%who", "%whos")
def show_variables(call: Call) -> None:
    names = variable_names(call)
    if not names:
        print("Interactive namespace is empty.")
    elif call.name == "%who":
        print(*names, sep="\t")
    else:
        values = ((name, call.names[name]) for name in names)
        rows = [("Variable", "Type", "Data/Info"), *((n, type(it).__name__, reprlib.repr(it)) for n, it in values)]
        widths = [max(len(row[column]) for row in rows) + 3 for column in (0, 1)]
        for name, kind, value in rows:
            print(f"{name:{widths[0]}}{kind:{widths[1]}}{value}")


@magic("%reset")
def forget_variables(call: Call) -> None:
    if "-f" not in call.arguments("fs")[0]:
        raise UsageError("%reset cannot ask whether you are sure; use %reset -f.")
    for name in [name for name in call.names if not name.startswith("__") and name != "get_ipython"]:
        del call.names[name]


@magic("%pinfo", "%pinfo2", "%pdoc")
def describe(call: Call) -> None:
    """Also written `name?`."""
    try:
        item = eval(call.line, call.names, call.local_names)
    except (NameError, AttributeError, SyntaxError):
        print(f"Object `{call.line}` not found.")
        return
    with contextlib.suppress(TypeError, ValueError):
        print(f"Signature: {call.line}{inspect.signature(item)}")
    print(f"Docstring: {inspect.getdoc(item) or '<no docstring>'}\nType: {type(item).__name__}")


@magic("%run")
def run_file(call: Call) -> None:
    """Runs a script, or with -m a module, and then takes its variables. With -i it sees the notebook's."""
    words, flags = shlex.split(call.line), set()
    while words and words[0] in ("-i", "-m"):
        flags.add(words.pop(0))
    if not words or words[0].startswith("-"):
        raise UsageError("%run takes -i or -m, and then a file or module with its arguments.")
    target, start = words[0], call.names if "-i" in flags else {"get_ipython": call.names.get("get_ipython")}
    if "-m" not in flags and not os.path.exists(target) and os.path.exists(f"{target}.py"):
        target += ".py"
    directory = os.path.abspath("" if "-m" in flags else os.path.dirname(target))
    arguments, sys.argv = sys.argv, words
    sys.path.insert(0, directory)
    try:
        if "-m" in flags:
            made = runpy.run_module(target, start, "__main__", alter_sys=True)
        else:
            made = runpy.run_path(target, start, "__main__")
    except SystemExit as request:
        if request.code:
            raise
        made = _globals_at(request)
    finally:
        sys.argv = arguments
        with contextlib.suppress(ValueError):
            sys.path.remove(directory)
    call.names.update({name: value for name, value in made.items() if not name.startswith("__")})


def _globals_at(request: SystemExit) -> dict[str, object]:
    """The variables of a script that ended with `sys.exit(0)`."""
    trace = request.__traceback__
    while trace and trace.tb_frame.f_globals.get("__name__") != "__main__":
        trace = trace.tb_next
    return trace.tb_frame.f_globals if trace else {}
