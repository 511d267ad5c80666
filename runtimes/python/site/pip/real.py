"""Runs the real pip, which installs for the user."""

import _ssl
import os
import re
import site
import subprocess
import sys
from ensurepip import LOCATION

_ON_PATH = "/usr/local/bin"
# A path, an archive, or an option that names one.
_LOCAL = re.compile(
    r"\.|-[eft]|--(editable|find-links|target|prefix|root)\b(?!-)|(?!-)[^:]*(/|\.(whl|zip|gz)$)|.*file:"
)


def is_local(argument: str) -> bool:
    return bool(_LOCAL.match(argument))


def has_network() -> bool:
    return os.path.exists(_ssl.CERTIFICATES)


def run(arguments: list[str]) -> int:
    environment = {**os.environ, "PIP_NO_WARN_SCRIPT_LOCATION": "0"}
    code = subprocess.call([sys.executable, f"{LOCATION}/pip/__pip-runner__.py", *arguments], env=environment)
    _link_commands(os.path.join(site.getuserbase(), "bin"))
    return code


def _link_commands(directory: str) -> None:
    """In a container, what pip installs is on the search path."""
    if not os.path.isdir(directory) or not os.access(_ON_PATH, os.W_OK):
        return
    for link in os.scandir(_ON_PATH):
        if link.is_symlink() and os.path.dirname(os.readlink(link)) == directory:
            os.remove(link)
    for name in set(os.listdir(directory)) - set(os.listdir(_ON_PATH)):
        os.symlink(os.path.join(directory, name), os.path.join(_ON_PATH, name))
