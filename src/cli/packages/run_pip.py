"""Runs this machine's pip so that it chooses for the sandbox's Python and cannot run a package's code.

Its first arguments are Python's version, and a directory with the records of what is to count as installed.
"""

import os
import sys

sys.path[:] = [entry for entry in sys.path if entry]  # Nothing is imported from the current directory.

import importlib  # noqa: E402
import re  # noqa: E402
from typing import Any  # noqa: E402

VERSION, INSTALLED = sys.argv.pop(1), sys.argv.pop(1)
# These may have no pure wheel, but do the same work in Python when their native part cannot be loaded.
OPTIONALLY_NATIVE = {"charset-normalizer", "coverage", "markupsafe", "msgpack", "pyyaml", "simplejson", "sqlalchemy"}


def refuse_processes(event: str, details: "tuple[object, ...]") -> None:
    """pip builds a dependency that is given by URL even when told to take wheels only, always in a new process."""
    if event == "subprocess.Popen" and os.path.basename(str(details[0])) != "keyring":
        raise PermissionError("only wheels are taken, so nothing may be built")


def sandbox_markers() -> "dict[str, str]":
    """pip judges a dependency's conditions by these, whatever --python-version says."""
    return {
        "implementation_name": "cpython",
        "implementation_version": VERSION,
        "os_name": "posix",
        "platform_machine": "wasm64",
        "platform_python_implementation": "CPython",
        "platform_release": "6.1.0",
        "platform_system": "Linux",
        "platform_version": "",
        "python_full_version": VERSION,
        "python_version": VERSION.rpartition(".")[0],
        "sys_platform": "linux",
    }


def new_factory(*arguments: object, **options: object) -> object:
    """With --target, pip would take nothing for installed."""
    made = factory.Factory(*arguments, **{**options, "ignore_installed": False})
    made.get_dist_to_uninstall = lambda candidate: None
    return made


def read_wheel_name(wheel: Any, filename: str) -> None:
    """Takes such a package's wheel for Linux as a pure one."""
    real_read_wheel_name(wheel, filename)
    python = "cp" + "".join(VERSION.split(".")[:2])
    if wheel.name.lower() in OPTIONALLY_NATIVE and re.search(f"-{python}-manylinux[^-]*x86_64", filename):
        wheel.file_tags = importlib.import_module("pip._vendor.packaging.tags").parse_tag("py3-none-any")


sys.addaudithook(refuse_processes)
main = importlib.import_module("pip._internal.cli.main").main
factory = importlib.import_module("pip._internal.resolution.resolvelib.factory")
installed = importlib.import_module("pip._internal.metadata").get_environment([INSTALLED])
vars(factory)["get_default_environment"] = lambda: installed
vars(importlib.import_module("pip._internal.resolution.resolvelib.resolver"))["Factory"] = new_factory
vars(importlib.import_module("pip._vendor.packaging.markers"))["default_environment"] = sandbox_markers
wheels = importlib.import_module("pip._internal.models.wheel").Wheel
real_read_wheel_name, wheels.__init__ = wheels.__init__, read_wheel_name
sys.exit(main(sys.argv[1:]))
