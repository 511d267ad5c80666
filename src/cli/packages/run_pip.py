"""Runs this machine's pip so that it chooses for the sandbox's Python and cannot run a package's code."""

import os
import platform
import sys

sys.path[:] = [entry for entry in sys.path if entry]  # Nothing is imported from the current directory.

import runpy  # noqa: E402

VERSION = sys.argv.pop(1)


def refuse_processes(event: str, details: "tuple[object, ...]") -> None:
    """pip builds a dependency that is given by URL even when told to take wheels only, always in a new process."""
    if event == "subprocess.Popen" and os.path.basename(str(details[0])) != "keyring":
        raise PermissionError("only wheels are taken, so nothing may be built")


# pip judges a dependency's conditions by these, whatever --python-version says.
vars(platform).update(python_version=lambda: VERSION, python_version_tuple=lambda: tuple(VERSION.split(".")))
sys.addaudithook(refuse_processes)
runpy.run_module("pip", run_name="__main__", alter_sys=True)
