"""A session's Python kernel: takes one cell a line on standard input, and answers each with a line of JSON."""

import ast
import contextlib
import importlib.metadata
import io
import json
import pprint
import sys
import traceback
import types
from typing import Any


def run_cell(source: str, names: dict[str, Any]) -> object:
    """Runs a cell as a notebook does, giving the value of a final expression."""
    cell = ast.parse(source)
    last = cell.body[-1] if cell.body else None
    if not isinstance(last, ast.Expr):
        exec(compile(cell, "<cell>", "exec"), names)
        return None
    cell.body.pop()
    exec(compile(cell, "<cell>", "exec"), names)
    return eval(compile(ast.Expression(last.value), "<cell>", "eval"), names)


def shown(value: object) -> object:
    """Scalars travel as JSON, and the rest as the text that a notebook would show."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    return pprint.pformat(value, width=1)


def provide_pkg_resources() -> None:
    """The pool's image has this module, which AutoGen needs and setuptools no longer ships."""

    def attribute(name: str) -> list[types.SimpleNamespace]:
        if name != "working_set":
            raise AttributeError(name)
        found = importlib.metadata.distributions()
        return [types.SimpleNamespace(project_name=each.name) for each in found]

    module = types.ModuleType("pkg_resources")
    vars(module)["__getattr__"] = attribute
    sys.modules["pkg_resources"] = module


def main() -> None:
    provide_pkg_resources()
    sys.path.insert(0, "")
    names: dict[str, Any] = {"__name__": "__main__"}
    for line in sys.stdin:
        stdout, stderr, value, ok = io.StringIO(), io.StringIO(), None, True
        with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
            try:
                value = shown(run_cell(json.loads(line), names))
            except BaseException:
                traceback.print_exc()
                ok = False
        answer = {"ok": ok, "stdout": stdout.getvalue(), "stderr": stderr.getvalue(), "value": value}
        print(json.dumps(answer), flush=True)


main()
