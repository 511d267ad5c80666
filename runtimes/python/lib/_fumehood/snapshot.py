"""The life of an interpreter that starts from the snapshot: prepare once, then resume and end in each process."""

import gc
import io
import posix
import sys
import time
from _weakref import ref
from types import CodeType, ModuleType

import _fumehood_native

from . import helpers, preload, user_site

environ = posix.environ

_FILE_TYPES: tuple[type[io.IOBase], ...] = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO)
_IMMORTAL = 1 << 30
_Streams = tuple[io.TextIOWrapper | None, ...]

_ready_streams: dict[int, _Streams] = {}
# What each process replaces. Freeing it there would take time.
_replaced: list[object] = []
_main_globals: dict[str, object] = {}
_last_startup_module = ""


def prepare() -> None:
    """Bring the interpreter to the state that the snapshot keeps."""
    global _last_startup_module
    preload.load_and_hide(environ.get(b"FUMEHOOD_PRELOAD", b"").decode().split())
    _main_globals.update(vars(sys.modules["__main__"]))
    _replaced.extend([sys.stdin, sys.stdout, sys.stderr, sys.argv, sys.orig_argv, sys.modules["__main__"]])
    _last_startup_module = next(reversed(sys.modules))
    for unbuffered in (0, 1):
        _ready_streams[unbuffered] = _open_streams(unbuffered)
    environ.clear()
    gc.collect()
    _make_code_immortal()
    gc.collect()  # Empties the free lists, whose entries lie all over the memory.
    # The collector must never visit, and so copy, the snapshot's pages.
    gc.freeze()


def resume(command_line: list[str], argv: list[str], arguments: list[str], unbuffered: int, plain_streams: int) -> None:
    """Become a new process."""
    sys.orig_argv = command_line
    sys.argv = argv + arguments
    streams = _ready_streams[unbuffered] if plain_streams else _open_streams(unbuffered)
    names = vars(sys)
    names["stdin"], names["stdout"], names["stderr"] = streams
    names["__stdin__"], names["__stdout__"], names["__stderr__"] = streams

    # A new module, since a frozen one would never be collected at the end.
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(_main_globals, __annotations__={})
    if environ.get(b"TZ", b"UTC") != b"UTC":
        time.tzset()
    if b"FUMEHOOD_HELPERS" in environ:
        preload.forget(helpers.install())
    user_site.add()
    if search_path := environ.get(b"PYTHONPATH"):
        import os

        sys.path[:0] = dict.fromkeys(map(os.path.abspath, os.fsdecode(search_path).split(":")))


def release_program() -> bool:
    """Drop the program's modules, so that finalisers run. Returns whether all open files were written out."""
    # The collector finalises in no useful order, and could close a file under its own buffer.
    files = _fumehood_native.instances_of(_FILE_TYPES)
    names = vars(sys)
    for name in ("stdin", "stdout", "stderr"):
        names[name] = names.get(f"__{name}__")
    for name in ("last_exc", "last_value", "last_traceback"):
        names.pop(name, None)

    survivors = [ref(module) for module in _take_program_modules()]
    # A full collection also empties the free lists, which takes time.
    gc.collect(2 if _fumehood_native.has_old_objects() else 1)
    for survivor in survivors:
        if (module := survivor()) is not None:
            # As in CPython, a module that something still holds has its names set to None.
            vars(module).update(dict.fromkeys(vars(module).keys() - {"__builtins__"}))
    # Text first, since it is flushed into one of the others.
    files.sort(key=lambda file: not isinstance(file, io.TextIOWrapper))
    return all(list(map(_write_out, files)))


def _write_out(file: io.IOBase) -> bool:
    try:
        # The standard streams are flushed, and their failures reported, by the caller.
        if file.closed or file.fileno() in (1, 2):
            return True
    except (OSError, ValueError, AttributeError):  # It is detached, or writes to memory.
        pass
    try:
        file.flush()
    except (ValueError, BrokenPipeError):  # Nothing is left to write, or nobody to read it.
        return True
    except (OSError, MemoryError) as error:
        name = getattr(file, "name", file)
        print(f"python3: data written to {name!r} was lost at exit: {type(error).__name__}: {error}", file=sys.stderr)
        try:  # noqa: SIM105
            file.close()
        except (OSError, MemoryError):  # The same failure again.
            pass
        return False
    return True


def _take_program_modules() -> list[ModuleType]:
    modules = sys.modules
    names = ["__main__"]
    for name in reversed(modules):
        if name == _last_startup_module:
            break
        if preload.holds(name):
            continue
        if not isinstance(name, str) or name.partition(".")[0] not in sys.stdlib_module_names:
            names.append(name)
    taken = [modules.pop(name, None) for name in names]
    return [module for module in taken if isinstance(module, ModuleType)]


def _open_streams(unbuffered: int) -> _Streams:
    return tuple(_open_stream(fd, name, unbuffered) for fd, name in enumerate(("<stdin>", "<stdout>", "<stderr>")))


def _open_stream(fd: int, name: str, unbuffered: int) -> io.TextIOWrapper | None:
    mode = "w" if fd else "r"
    try:
        raw = io.FileIO(fd, mode, closefd=False)
    except OSError:
        return None
    raw.name = name
    binary = io.BufferedReader(raw) if not fd else raw if unbuffered else io.BufferedWriter(raw, 4096)
    stream = io.TextIOWrapper(
        binary,
        encoding="utf-8",
        errors="backslashreplace" if fd == 2 else "surrogateescape",
        newline="\n",
        line_buffering=fd == 2 and not unbuffered,
        write_through=bool(unbuffered),
    )
    stream.mode = mode  # type: ignore[misc]
    return stream


def _make_code_immortal() -> None:
    """Only what has no finaliser and would never be freed anyway: modules, classes, functions and constants."""
    lasting = (type, ModuleType, CodeType, type(prepare), type(len), type(str.join), str, bytes, int, float, tuple)
    pending: list[object] = gc.get_objects()
    while pending:
        item = pending.pop()
        parts = gc.get_referents(item)
        if isinstance(item, CodeType):
            parts += [item.co_consts, item.co_names]
        elif isinstance(item, ModuleType):
            _fumehood_native.make_immortal(vars(item))
        if isinstance(item, lasting):
            _fumehood_native.make_immortal(item)
        # What the collector does not track has no cycles.
        pending += [part for part in parts if not gc.is_tracked(part) and sys.getrefcount(part) < _IMMORTAL]
