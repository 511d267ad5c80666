"""Gives a virtual environment the sandbox's one copy of the real pip, which is far quicker than installing another."""

import os
import shlex
import sys
import sysconfig

LOCATION = "/usr/lib/fumehood/pip"
_COMMAND = "import sys\nfrom pip._internal.cli.main import main\nsys.exit(main())\n"


def version() -> str:
    (folder,) = (name for name in os.listdir(LOCATION) if name.endswith(".dist-info"))
    return folder.removeprefix("pip-").removesuffix(".dist-info")


def _header() -> str:
    """A `#!` line cannot hold a space, so such a path goes in a line that both sh and Python can read."""
    if " " not in sys.executable:
        return f"#!{sys.executable}\n"
    return f"#!/bin/sh\n'''exec' {shlex.quote(sys.executable)} \"$0\" \"$@\"\n' '''\n"


def bootstrap(**_options: object) -> None:
    if sys.prefix == sys.base_prefix:
        return
    with open(os.path.join(sysconfig.get_path("purelib"), "pip.pth"), "w") as file:
        print(LOCATION, file=file)
    for name in ("pip", "pip3", f"pip{sysconfig.get_python_version()}"):
        path = os.path.join(sysconfig.get_path("scripts"), name)
        with open(path, "w") as file:
            file.write(_header() + _COMMAND)
        os.chmod(path, 0o755)
