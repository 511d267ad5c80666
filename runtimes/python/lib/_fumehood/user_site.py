"""The packages that pip has installed for the user, which an interpreter that started earlier has not seen."""

import posix
import sys

_BELOW_HOME = b"/.local/lib/python3.13/site-packages"
_SYSTEM = "/usr/lib/python3.13/site-packages"


def add() -> None:
    directory = posix.environ.get(b"HOME", b"") + _BELOW_HOME
    if not posix.access(directory, posix.F_OK):
        return
    import os
    import site

    known = len(sys.path)
    site.addsitedir(os.fsdecode(directory))
    new, sys.path[known:] = sys.path[known:], []
    place = sys.path.index(_SYSTEM) if _SYSTEM in sys.path else known
    sys.path[place:place] = new
