"""Modules that are imported into the snapshot, yet look unimported until a program asks for them.

So sys.modules holds what it would on Linux, and a file in the work directory still wins over a
standard module of the same name.
"""

import _frozen_importlib
import _frozen_importlib_external
import builtins
import posix
import sys
from types import ModuleType

import _fumehood_native

from . import warm_up

MODULES = """
    argparse array ast asyncio atexit base64 binascii bisect bz2 calendar collections collections.abc
    concurrent.futures concurrent.futures.thread configparser contextlib contextvars copy csv dataclasses datetime
    decimal difflib enum errno fcntl filecmp fnmatch fractions functools getpass glob graphlib gzip hashlib heapq hmac
    html html.parser importlib importlib.machinery importlib.util inspect ipaddress itertools json keyword linecache
    locale logging lzma math numbers operator pathlib pickle pkgutil platform pprint queue random re runpy secrets
    select selectors shlex shutil signal socket sqlite3 statistics string struct subprocess tarfile tempfile textwrap
    threading timeit tokenize tomllib traceback types typing unicodedata unittest unittest.mock urllib.parse uuid
    warnings weakref xml.etree.ElementTree zipfile zlib zoneinfo __future__ _strptime
    encodings.ascii encodings.cp437 encodings.latin_1 encodings.utf_8_sig _fumehood.notebook
""".split()  # noqa: SIM905

_LIBRARY = "/usr/lib/python313.zip"  # The standard library's first entry in sys.path.

# Has a directory for each pack, whose module `_fumehood_NAME` has a function `preload` and a dictionary `REFRESH`.
_PACKS = "/usr/share/fumehood/packs"

_compiled = frozenset(name for name in sys.builtin_module_names if "." in name)
_modules: dict[str, ModuleType] = {}
# For each module still hidden: everything that importing it would import, itself included.
_hidden: dict[str, tuple[str, ...]] = {}
# Submodules that their package does not import, and so must not show yet.
_detached: set[str] = set()
# For each directory of sys.path: its modification time, and the preloaded names that it may hold.
_listings: dict[str, tuple[int, set[str]]] = {}
# The random generators that the operator's modules made without a seed, which no two processes may share.
_unseeded: list[object] = []
# For each module, the arguments with which it called atexit.register. They count once it is revealed.
_exit_functions: dict[str, list[tuple[tuple[object, ...], dict[str, object]]]] = {}


def load_and_hide(extras: list[str]) -> None:
    """Import MODULES, what the packs name and the operator's `extras`, then take them out of sight."""
    loaded = list(sys.modules)
    at_start = loaded[: loaded.index("_fumehood")]
    imports = _import_all(extras)
    warm_up.run()
    _modules.update({name: sys.modules.pop(name) for name in list(sys.modules) if name not in at_start})
    for name in filter(_is_planted, _modules):
        package = name
        while package := package.rpartition(".")[0]:
            imports.setdefault(package, set()).add(name)
    # Most modules of a large package lead to all the others, and so share one tuple.
    shared: dict[tuple[str, ...], tuple[str, ...]] = {}
    for name in _modules:
        reachable = _reachable(name, imports)
        _hidden[name] = shared.setdefault(reachable, reachable)
    for name, module in _modules.items():
        package, _, child = name.rpartition(".")
        if package in _modules and name not in _hidden[package] and vars(_modules[package]).get(child) is module:
            delattr(_modules[package], child)
            _detached.add(name)
    importlib = vars(_frozen_importlib)
    importlib["_find_and_load"] = _fumehood_native.revealing_importer(_hidden, _reveal, importlib["_find_and_load"])


def holds(name: str) -> bool:
    """Whether the imported module of this name is part of the snapshot."""
    return name in _modules and _modules[name] is sys.modules.get(name)


def forget(names: set[str]) -> None:
    """Send the imports of `names` down the usual road."""
    for name in names:
        _hidden.pop(name, None)


def _import_all(extras: list[str]) -> dict[str, set[str]]:
    """Returns the names that each module imported as it loaded."""
    imports: dict[str, set[str]] = {}
    loading = [""]
    real_import, real_load = builtins.__import__, vars(_frozen_importlib)["_find_and_load"]

    def noting_load(name: str, importer: object) -> object:
        imports.setdefault(loading[-1], set()).add(name)
        loading.append(name)
        try:
            return real_load(name, importer)
        finally:
            loading.pop()

    def noting_import(
        name: str,
        globals: dict[str, object] | None = None,
        locals: dict[str, object] | None = None,
        fromlist: tuple[str, ...] | None = (),
        level: int = 0,
    ) -> ModuleType:
        module = real_import(name, globals, locals, fromlist or (), level)
        target = module.__name__ if level else name
        imports.setdefault(loading[-1], set()).update([target], (f"{target}.{part}" for part in fromlist or ()))
        return module

    def noting_register(function: object, /, *arguments: object, **named: object) -> object:
        # A module may have kept this function.
        if not loading:
            return real_register(function, *arguments, **named)
        owner = getattr(function, "__module__", None) or loading[-1]
        _exit_functions.setdefault(owner, []).append(((function, *arguments), named))
        return function

    vars(builtins)["__import__"], vars(_frozen_importlib)["_find_and_load"] = noting_import, noting_load
    atexit = vars(real_import("atexit"))
    real_register, atexit["register"] = atexit["register"], noting_register
    for name in MODULES:
        real_import(name)
    _import_extras(extras)
    vars(builtins)["__import__"], vars(_frozen_importlib)["_find_and_load"] = real_import, real_load
    atexit["register"] = real_register
    loading.clear()
    return imports


def _import_extras(names: list[str]) -> None:
    generator = sys.modules["random"].Random
    real_seed = generator.seed

    def noting_seed(self: object, a: object = None, version: int = 2) -> None:
        _unseeded[:] = [other for other in _unseeded if other is not self] + [self] * (a is None)
        real_seed(self, a, version)

    generator.seed = noting_seed
    for name in sorted(posix.listdir(_PACKS)) if posix.access(_PACKS, posix.F_OK) else ():
        pack = __import__(f"_fumehood_{name}")
        pack.preload()
        _REFRESH.update(pack.REFRESH)
    for name in names:
        __import__(name)
    generator.seed = real_seed


def _reachable(start: str, imports: dict[str, set[str]]) -> tuple[str, ...]:
    found, pending = set(), [start]
    while pending:
        name = pending.pop()
        if name in _modules and name not in found:
            found.add(name)
            pending += [name.rpartition(".")[0], *imports.get(name, ())]
    return tuple(sorted(found))


def _is_planted(name: str) -> bool:
    """Whether a package put this entry in sys.modules itself, as with collections.abc and pyexpat.errors."""
    spec = getattr(_modules[name], "__spec__", None)
    return spec is None or spec.name != name


def _reveal(wanted: str) -> ModuleType | None:
    """Put a hidden module and its imports in sys.modules. None sends the import down the usual road."""
    modules, names = sys.modules, _hidden[wanted]
    shadows = _shadowing_names()
    taken = [
        name
        for name in names
        if (name in modules or name in shadows if name in _hidden else modules.get(name) is not _modules[name])
    ]
    # A pack's compiled modules cannot be loaded a second time, so those go on with the modules that they have.
    if taken and (_compiled.isdisjoint(names) or wanted not in (names := _without_others(names, taken))):
        return None
    refreshed = []
    for name in names:
        if _hidden.pop(name, None):
            module = modules[name] = _modules[name]
            if name in _detached:
                package, _, child = name.rpartition(".")
                setattr(_modules[package], child, module)
            if name in _REFRESH:
                refreshed.append(name)
            if name in _exit_functions:
                for arguments, named in _exit_functions[name]:
                    _modules["atexit"].register(*arguments, **named)
    for name in refreshed:
        _REFRESH[name](_modules[name])
    return _modules[wanted]


def _without_others(names: tuple[str, ...], doubtful: list[str]) -> tuple[str, ...]:
    """Leaves out the packages of which the program has, or would find, another than ours."""

    def is_other(name: str) -> bool:
        if name in sys.modules or name not in _hidden:
            return sys.modules.get(name) is not _modules[name]
        found = "." not in name and _frozen_importlib_external.PathFinder.find_spec(name)
        return bool(found and found.origin not in (None, vars(_modules[name]).get("__file__")))

    others = tuple(f"{name}." for name in filter(is_other, doubtful))
    return tuple(name for name in names if not f"{name}.".startswith(others))


def _shadowing_names() -> set[str]:
    names: set[str] = set()
    for entry in sys.path:
        if entry == _LIBRARY:
            return names
        try:
            changed = posix.stat(entry or ".").st_mtime_ns
            if entry not in _listings or _listings[entry][0] != changed:
                stems = {file.partition(".")[0] for file in posix.listdir(entry or ".") if _is_importable(file)}
                _listings[entry] = changed, stems & _modules.keys()
        except FileNotFoundError:
            continue
        except (OSError, TypeError, ValueError):
            break
        names |= _listings[entry][1]
    # An archive or an odd entry comes first, or the library is gone: only importlib can tell.
    return set(_modules)


def _is_importable(file: str) -> bool:
    return "." not in file or file.endswith((".py", ".pyc"))


def _refresh_logging(logging: ModuleType) -> None:
    vars(logging)["_startTime"] = sys.modules["time"].time_ns()


def _refresh_random(random: ModuleType) -> None:
    random.seed()
    for generator in _unseeded:
        random.Random.seed(generator)


def _refresh_threading(threading: ModuleType) -> None:
    threading.main_thread()._set_native_id()


# State that a module takes from its process as it loads.
_REFRESH = {
    "logging": _refresh_logging,
    "random": _refresh_random,
    "threading": _refresh_threading,
}
