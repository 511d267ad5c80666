"""Runs a stateful session's blocks as the cells of one notebook."""

import _ast
import builtins
import linecache
import sys
from collections.abc import Callable, Coroutine
from types import CodeType, TracebackType

from . import display

TYPE_CHECKING = False  # Spares every session the import of typing.
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_WORKSPACE = "/workspace"
_CO_COROUTINE = 0x80
_INTERRUPTED = 130
_LIBRARY = __file__.rpartition("_fumehood")[0]
_MACHINERY = (f"{_LIBRARY}_fumehood/", f"{_LIBRARY}asyncio/", f"{_LIBRARY}selectors.py")

_loop: "AbstractEventLoop | None" = None


def start() -> Callable[[str, display.Sender], int]:
    """Make this interpreter a notebook's, and return the function that runs a block."""
    sys.path.insert(0, _WORKSPACE)
    vars(builtins)["display"] = display.display
    return _run_block


def _run_block(path: str, send: display.Sender) -> int:
    display.send = send
    try:
        _notice_new_modules()
        _run(path)
    except SystemExit as request:
        return _exit_code(request.code)
    except KeyboardInterrupt as interruption:
        _report_briefly(interruption)
        return _INTERRUPTED
    except BaseException as error:
        sys.excepthook(type(error), error, _trim(error))
        return 1
    finally:
        for stream in (sys.stdout, sys.stderr):
            if stream is not None and not getattr(stream, "closed", False):
                stream.flush()
    return 0


def _notice_new_modules() -> None:
    """Blocks can follow each other faster than a directory's modification time moves."""
    for entry, finder in sys.path_importer_cache.items():
        if not entry.startswith("/usr/") and hasattr(finder, "_path_mtime"):
            finder._path_mtime = -1  # type: ignore[union-attr]


def _run(path: str) -> None:
    with open(path, encoding="utf-8-sig") as file:
        lines = file.readlines()
    source = "".join(lines)
    # The file goes with the block, but its functions stay and appear in tracebacks.
    linecache.cache[path] = (len(source), None, lines, path)
    names = vars(sys.modules["__main__"])
    names["__file__"] = sys.argv[0] = path

    flags = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    tree = compile(source, path, "exec", flags | _ast.PyCF_ONLY_AST, dont_inherit=True)
    last = tree.body[-1] if tree.body else None
    expression = None
    if isinstance(last, _ast.Expr) and not _ends_in_semicolon(last, lines):
        tree.body.pop()
        expression = compile(_ast.Expression(last.value), path, "eval", flags, dont_inherit=True)
    _evaluate(compile(tree, path, "exec", flags, dont_inherit=True), names)
    if expression and (value := _evaluate(expression, names)) is not None:
        vars(builtins)["_"] = value
        display.display(value)


def _ends_in_semicolon(statement: _ast.Expr, lines: list[str]) -> bool:
    line = lines[(statement.end_lineno or 1) - 1].encode()
    return line[statement.end_col_offset :].lstrip().startswith(b";")


def _evaluate(code: CodeType, names: dict[str, object]) -> object:
    value = eval(code, names)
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


def _exit_code(code: object) -> int:
    if code is None or isinstance(code, int):
        return (code or 0) & 0xFF
    print(code, file=sys.stderr)
    return 1


def _trim(error: BaseException) -> TracebackType | None:
    """Drop the frames that lead to the block's own."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename.startswith(_MACHINERY):
        trace = trace.tb_next
    error.__traceback__ = trace
    return trace


def _report_briefly(interruption: KeyboardInterrupt) -> None:
    """The host allows only a few milliseconds, and a full traceback can take longer."""
    lines, trace = ["Traceback (most recent call last):"], _trim(interruption)
    while trace and len(lines) <= 20:
        code = trace.tb_frame.f_code
        lines.append(f'  File "{code.co_filename}", line {trace.tb_lineno}, in {code.co_name}')
        trace = trace.tb_next
    print(*lines, "KeyboardInterrupt", sep="\n", file=sys.stderr)
