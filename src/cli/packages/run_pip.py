"""Runs this machine's pip so that it chooses for the sandbox's Python and cannot run a package's code.

Its first arguments are Python's version, and a directory with the records of what is to count as installed.
"""

import os
import sys

sys.path[:] = [entry for entry in sys.path if entry]  # Nothing is imported from the current directory.

import importlib  # noqa: E402

VERSION, INSTALLED = sys.argv.pop(1), sys.argv.pop(1)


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


sys.addaudithook(refuse_processes)
main = importlib.import_module("pip._internal.cli.main").main
vars(importlib.import_module("pip._vendor.packaging.markers"))["default_environment"] = sandbox_markers
environment = importlib.import_module("pip._internal.metadata").get_environment([INSTALLED])
vars(importlib.import_module("pip._internal.resolution.resolvelib.factory"))["get_default_environment"] = (
    lambda: environment
)
sys.exit(main(sys.argv[1:]))
