"""`%autoreload`: before each cell, imports again the modules whose files have changed."""

import contextlib
import importlib
import os
import sys
from types import FunctionType, ModuleType

from .. import notebook
from ..cell import UsageError
from .registry import Call, magic

# The size and time of each module's file, as it was loaded.
_loaded: dict[str, tuple[int, int]] = {}
# The functions and classes that each module has had, which the notebook may still hold.
_earlier: dict[tuple[str, str], list[object]] = {}


@magic("%load_ext", "%reload_ext")
def load_extension(call: Call) -> None:
    if call.line != "autoreload":
        raise UsageError(f"The only extension in this notebook is autoreload, not {call.line!r}.")
    notebook.after_cell[:] = [_note_new_modules]


@magic("%autoreload")
def set_mode(call: Call) -> None:
    if call.line in ("", "now"):
        _reload_changed()
    elif call.line in ("0", "off", "2", "all", "3", "complete"):
        notebook.before_cell[:] = [] if call.line in ("0", "off") else [_reload_changed]
        notebook.after_cell[:] = [_note_new_modules]
    else:
        raise UsageError("%autoreload takes 0 (off), 2 (all) or nothing (now).")


def _versions() -> dict[str, tuple[int, int]]:
    versions = {}
    for name, module in list(sys.modules.items()):
        path = vars(module).get("__file__") if isinstance(module, ModuleType) and name != "__main__" else None
        if isinstance(path, str) and not path.startswith("/usr/lib/"):
            with contextlib.suppress(OSError):
                status = os.stat(path)
                versions[name] = status.st_size, status.st_mtime_ns
    return versions


def _note_new_modules() -> None:
    _loaded.update(_versions() | _loaded)


def _reload_changed() -> None:
    for name, version in _versions().items():
        if _loaded.setdefault(name, version) != version:
            _loaded[name] = version
            try:
                _reload(sys.modules[name])
            except Exception as error:
                print(f"[autoreload of {name} failed: {type(error).__name__}: {error}]", file=sys.stderr)


def _reload(module: ModuleType) -> None:
    for name, item in vars(module).items():
        if isinstance(item, FunctionType | type) and item.__module__ == module.__name__:
            _earlier.setdefault((module.__name__, name), []).append(item)
    for name, new in vars(importlib.reload(module)).items():
        for old in _earlier.get((module.__name__, name), ()):
            _update(old, new)


def _update(old: object, new: object) -> None:
    """Changes `old` in place, for the sake of `from module import name` and of existing instances."""
    if isinstance(old, FunctionType) and isinstance(new, FunctionType):
        with contextlib.suppress(ValueError):  # Their closures differ.
            old.__code__, old.__defaults__, old.__kwdefaults__ = new.__code__, new.__defaults__, new.__kwdefaults__
    elif isinstance(old, type) and isinstance(new, type):
        for name, member in vars(new).items():
            if isinstance(vars(old).get(name), FunctionType):
                _update(vars(old)[name], member)
            elif not name.startswith("__"):
                with contextlib.suppress(AttributeError, TypeError):
                    setattr(old, name, member)
