"""Where results are kept, and the locks that let several builds share them."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from . import BuildError, report
from .recipes import Recipe


def directory(name: str) -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fumehood-build"
    path = Path(os.environ.get("FUMEHOOD_BUILD_CACHE") or default).absolute() / name
    if any(character.isspace() for character in str(path)):
        raise BuildError(f"make cannot build in {path}: set FUMEHOOD_BUILD_CACHE to a path without spaces")
    path.mkdir(parents=True, exist_ok=True)
    return path


def output_of(recipe: Recipe) -> Path:
    return directory("results") / f"{recipe.name}-{recipe.key}"


def marker_of(recipe: Recipe) -> Path:
    """Written last, so that an interrupted recipe starts again."""
    return output_of(recipe) / ".complete"


@contextlib.contextmanager
def locked(name: str) -> Iterator[int]:
    """Hold a lock, as a descriptor that a child may inherit to hold it past our death."""
    with (directory("locks") / name).open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            report(f"waiting for another build of {name}")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield file.fileno()
