#!/usr/bin/env python3
"""Build the guest programs and print the path of their bundle.

Results are cached outside the checkout under a hash of their inputs.
"""

import argparse
import sys
from pathlib import Path

sys.dont_write_bytecode = True  # The build changes nothing outside its cache.

from builder import BuildError, bundle, cache, recipes, steps  # noqa: E402


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-shell", action="store_true", help="leave out bash and the tools")
    parser.add_argument("--tests", action="store_true", help="bundle only the programs that tests run")
    parser.add_argument("--output", type=Path, help="also copy the bundle here, for FUMEHOOD_BUNDLE")
    parser.add_argument("--recipe", help="build one recipe and print its directory")
    args = parser.parse_args()
    try:
        book = recipes.load()
        if args.recipe:
            if args.recipe not in book:
                raise BuildError(f"no recipe {args.recipe!r}; there are: {', '.join(book)}")
            steps.build([book[args.recipe]])
            print(cache.output_of(book[args.recipe]))
            return 0
        groups = ["tests"] if args.tests else ["python"] if args.no_shell else ["python", "shell"]
        path = bundle.of_groups(book, *groups)
        if args.output:
            args.output.write_bytes(path.read_bytes())
        print(path)
    except (BuildError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted; finished steps are kept", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
