"""What the adapters for agent frameworks share."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Says what to install if an import in its body fails."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"{error}; this adapter needs `pip install 'fumehood[{extra}]'`"
        raise ModuleNotFoundError(advice, name=error.name) from error
