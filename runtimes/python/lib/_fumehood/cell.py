"""Runs the code of a cell, which may await at its top level and may end in an expression."""

import _ast
from collections.abc import Coroutine, Mapping
from types import CodeType

TYPE_CHECKING = False  # Spares every session the import of typing.
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_CO_COROUTINE = 0x80
# Commands that are also valid Python, so that no syntax error gives them away.
_BARE_COMMANDS = ("ls", "pwd", "cd", "cat", "env", "mkdir", "who", "whos")

_loop: "AbstractEventLoop | None" = None


class UsageError(Exception):
    """A magic does not exist or was given what it cannot take. It is reported in one line, with no traceback."""


def run(source: str, path: str, names: dict[str, object], local_names: Mapping[str, object] | None = None) -> object:
    """Run `source`, and return its last expression's value unless a semicolon hides it."""
    source, tree = parse(source, path, names)
    last = tree.body[-1] if tree.body else None
    expression = None
    if isinstance(last, _ast.Expr) and not _ends_in_semicolon(last, source):
        tree.body.pop()
        expression = _compile(_ast.Expression(last.value), path, "eval")
    _evaluate(_compile(tree, path, "exec"), names, local_names)
    return _evaluate(expression, names, local_names) if expression else None


def parse(source: str, path: str, names: dict[str, object]) -> tuple[str, _ast.Module]:
    """The cell as Python, and its tree. A magic is a syntax error, so a cell with none is never searched for one."""
    if not source.startswith(_BARE_COMMANDS):
        try:
            return source, parse_python(source, path)
        except SyntaxError:
            pass
    from .magics import syntax

    return syntax.parse(source, path, names)


def parse_python(source: str, path: str) -> _ast.Module:
    flags = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | _ast.PyCF_ONLY_AST
    tree: _ast.Module = compile(source, path, "exec", flags, dont_inherit=True)
    return tree


def _compile(tree: _ast.Module | _ast.Expression, path: str, mode: str) -> CodeType:
    code: CodeType = compile(tree, path, mode, _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return code


def _ends_in_semicolon(statement: _ast.Expr, source: str) -> bool:
    line = source.split("\n")[(statement.end_lineno or 1) - 1].encode()
    return line[statement.end_col_offset :].lstrip().startswith(b";")


def _evaluate(code: CodeType, names: dict[str, object], local_names: Mapping[str, object] | None) -> object:
    value = eval(code, names, local_names)
    return _complete(value) if code.co_flags & _CO_COROUTINE else value


def _complete(coroutine: Coroutine[object, object, object]) -> object:
    """One loop serves every block, so that tasks and queues outlive the block that made them."""
    import asyncio
    import warnings

    global _loop
    if _loop is None:
        # A block may have asked for the loop, and given it tasks, before any awaited.
        with warnings.catch_warnings(action="ignore"):
            try:
                _loop = asyncio.get_event_loop()
            except RuntimeError:
                _loop = None
    if _loop is None or _loop.is_closed():
        _loop = asyncio.new_event_loop()
    asyncio.set_event_loop(_loop)
    task = _loop.create_task(coroutine)
    try:
        return _loop.run_until_complete(task)
    finally:
        task.cancel()
