"""The operator's helper modules, which no file in the work directory may stand in for."""

import posix
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import spec_from_file_location

_DIRECTORY = "/usr/lib/fumehood/helpers"


class HelperFinder:
    def __init__(self) -> None:
        self.names = {file.removesuffix(".py") for file in posix.listdir(_DIRECTORY)}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return spec_from_file_location(name, f"{_DIRECTORY}/{name}.py") if name in self.names else None


def install() -> set[str]:
    """Make the helpers importable, and return their names."""
    finder = HelperFinder()
    sys.meta_path.insert(0, finder)
    return finder.names
