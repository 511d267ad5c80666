"""What wheels have installed: the compiled guests, and the packs of `pip install 'fumehood[data]'`."""

import os
from importlib.util import find_spec

from . import _native

_PACKAGES = ["fumehood_data", "fumehood_science"]


def find() -> None:
    if os.path.isdir(compiled := os.path.join(os.path.dirname(__file__), "_compiled")):
        _native.add_wheel_code(compiled)
    for spec in filter(None, map(find_spec, _PACKAGES)):
        for directory in spec.submodule_search_locations or ():
            _native.add_wheel_pack(directory)
