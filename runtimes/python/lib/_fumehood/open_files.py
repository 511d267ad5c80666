"""Writes out the files that a cell leaves open. A session may end at any time, and runs no code of the guest's then."""

import io
import posix
import stat
import sys

import _fumehood_native

# Text first, since it is flushed into one of the others.
_BUFFERED: tuple[type[io.IOBase], ...] = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def flush() -> None:
    # Finding the objects means a walk over the whole heap, which most cells need not pay for.
    if not _may_have_any():
        return
    files = _fumehood_native.instances_of(_BUFFERED)
    for file in sorted(files, key=lambda file: not isinstance(file, io.TextIOWrapper)):
        try:
            if _is_regular(file.fileno()) and file.writable():
                _flush(file)
        except (OSError, ValueError, AttributeError):  # It is closed or detached, or writes to memory.
            pass


def _flush(file: io.IOBase) -> None:
    try:
        file.flush()
    except (OSError, MemoryError) as error:
        name = getattr(file, "name", file)
        print(f"Data written to {name!r} is not saved yet: {type(error).__name__}: {error}", file=sys.stderr)


def _may_have_any() -> bool:
    try:
        return any(_is_regular(int(name)) for name in posix.listdir("/proc/self/fd"))
    except OSError:  # Every descriptor is taken.
        return True


def _is_regular(descriptor: int) -> bool:
    try:
        return stat.S_ISREG(posix.fstat(descriptor).st_mode)
    except OSError:
        return False
