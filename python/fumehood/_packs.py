"""Packs that were installed as wheels, by `pip install 'fumehood[data]'`."""

from importlib.util import find_spec

from . import _native

_PACKAGES = ["fumehood_data", "fumehood_science"]


def find() -> None:
    for spec in filter(None, map(find_spec, _PACKAGES)):
        for directory in spec.submodule_search_locations or ():
            _native.add_wheel_pack(directory)
