"""Compiles a share of the operator's packages: `python -m _fumehood.bytecode DIRECTORY SHARE SHARES`.

For each file it writes a path and bytecode to standard output, both after their length. Nothing is imported or run.
"""

import marshal
import os
import sys
import warnings
from importlib.util import MAGIC_NUMBER, cache_from_source, source_hash

_UNCHECKED_HASH = (1).to_bytes(4, "little")


def main(directory: str, share: int, shares: int) -> None:
    warnings.simplefilter("ignore")
    paths = sorted(f"{parent}/{name}" for parent, _, names in os.walk(directory) for name in names)
    for path in [path for path in paths if path.endswith(".py") and not os.path.islink(path)][share::shares]:
        with open(path, "rb") as file:
            source = file.read()
        try:
            code = marshal.dumps(compile(source, path, "exec", dont_inherit=True))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue  # Importing the file will report it.
        for part in os.fsencode(cache_from_source(path)), MAGIC_NUMBER + _UNCHECKED_HASH + source_hash(source) + code:
            sys.stdout.buffer.write(len(part).to_bytes(4, "little") + part)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
