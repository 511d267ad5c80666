"""Runs a stateful session's blocks as the cells of one notebook."""

import builtins
import linecache
import posix
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import PathFinder
from collections.abc import Callable
from types import TracebackType

import _fumehood_native

from . import cell, display, notebook_rules, open_files, user_site

_WORKSPACE = "/workspace"
_CELL_SETTINGS = "/dev/.cell-settings"
_INTERRUPTED = 130
_LIBRARY = __file__.rpartition("_fumehood")[0]
_OWN_CODE = f"{_LIBRARY}_fumehood/"
_MACHINERY = (_OWN_CODE, f"{_LIBRARY}asyncio/", f"{_LIBRARY}selectors.py")

is_started = False
# What a magic wants done around every later cell.
before_cell: list[Callable[[], None]] = []
after_cell: list[Callable[[], None]] = []


class _StandInFinder:
    """It is asked last, so a real IPython wins."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [f"{_OWN_CODE}stand_ins"]) if name == "IPython" else None


def get_ipython() -> object:
    """The object that runs this notebook's magics."""
    from .magics.shell import SHELL

    return SHELL


def start() -> Callable[[str], int]:
    """Make this interpreter a notebook's, and return the function that runs a block."""
    global is_started
    is_started, display.send = True, _fumehood_native.send_artifact
    sys.path.insert(0, _WORKSPACE)
    notebook_rules.keep_spare_streams()
    sys.meta_path.append(_StandInFinder())
    vars(builtins)["display"] = display.display
    # Not a builtin: a library that found it would go on to use parts of IPython that are not here.
    vars(sys.modules["__main__"])["get_ipython"] = get_ipython
    return _run_block


def _run_block(path: str) -> int:
    try:
        try:
            _run_with_input(path)
        finally:
            notebook_rules.flush_or_reopen_streams()
    except SystemExit as request:
        return notebook_rules.exit_code(request)
    except KeyboardInterrupt as interruption:
        _report_briefly(interruption)
        return _INTERRUPTED
    except cell.UsageError as error:
        print(f"UsageError: {error}", file=sys.stderr)
        return 1
    except BaseException as error:
        sys.excepthook(type(error), error, _trim(error))
        return 1
    finally:
        notebook_rules.flush_or_reopen_streams()
    return 0


def _notice_new_modules() -> None:
    """Blocks can follow each other faster than a directory's modification time moves."""
    user_site.add()
    for entry, finder in sys.path_importer_cache.items():
        if not entry.startswith("/usr/") and hasattr(finder, "_path_mtime"):
            finder._path_mtime = -1  # type: ignore[union-attr]


def _run_with_input(path: str) -> None:
    if not posix.access(_CELL_SETTINGS, posix.F_OK):
        _run(path)
        return
    from . import cell_input

    with cell_input.apply(_CELL_SETTINGS):
        _run(path)


def _run(path: str) -> None:
    with open(path, encoding="utf-8-sig") as file:
        lines = file.readlines()
    source = "".join(lines)
    # The file goes with the block, but its functions stay and appear in tracebacks.
    linecache.cache[path] = (len(source), None, lines, path)
    names = vars(sys.modules["__main__"])
    names["__file__"] = sys.argv[0] = path
    _notice_new_modules()
    for hook in before_cell:
        hook()
    try:
        display.show_result(cell.run(source, path, names))
    finally:
        for hook in after_cell:
            hook()
        # An interrupted cell has only milliseconds in which to end.
        if not isinstance(sys.exception(), KeyboardInterrupt):
            open_files.flush()


def _trim(error: BaseException) -> TracebackType | None:
    """Drop the frames that lead to the block's own, and those of the magics that it used."""
    first = error.__traceback__
    while first and first.tb_frame.f_code.co_filename.startswith(_MACHINERY):
        first = first.tb_next
    trace = error.__traceback__ = first
    while trace:
        while trace.tb_next and trace.tb_next.tb_frame.f_code.co_filename.startswith(_OWN_CODE):
            trace.tb_next = trace.tb_next.tb_next
        trace = trace.tb_next
    return first


def _report_briefly(interruption: KeyboardInterrupt) -> None:
    """The host allows only a few milliseconds, and a full traceback can take longer."""
    lines, trace = ["Traceback (most recent call last):"], _trim(interruption)
    while trace and len(lines) <= 20:
        code = trace.tb_frame.f_code
        lines.append(f'  File "{code.co_filename}", line {trace.tb_lineno}, in {code.co_name}')
        trace = trace.tb_next
    print(*lines, "KeyboardInterrupt", sep="\n", file=sys.stderr)
