"""Stands in for IPython in a notebook that has none: `IPython.display`, and `get_ipython`."""

import sys

from _fumehood import notebook

from . import display

__all__ = ["display", "get_ipython"]

# Libraries compare this to choose their way. They must take the one for a recent IPython.
version_info = (9, 0, 0, "")
__version__ = "9.0.0"


def get_ipython() -> object:
    """The notebook's shell for its own cells. A library gets None, and so behaves as it does in a script."""
    return notebook.get_ipython() if sys._getframe(1).f_globals.get("__name__") == "__main__" else None
