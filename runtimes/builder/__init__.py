"""Turns the lock file and the recipes into a bundle of guests."""

import sys
from pathlib import Path

RUNTIMES = Path(__file__).resolve().parent.parent


class BuildError(Exception):
    """A failure that the message explains in full."""


def report(message: str) -> None:
    """Show progress. Standard output is kept for the result."""
    sys.stderr.write(f"guests: {message}\n")
    sys.stderr.flush()
