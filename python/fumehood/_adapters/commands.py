"""From a framework's commands to blocks, and from their outcomes back."""

import re
import shlex
from collections.abc import Sequence
from typing import cast

from .._results import Block, Outcome
from .._session import Session
from .._settings import Limits

# In a block this line would save a file, which no framework expects of a command.
_FILENAME_LINE = re.compile(r"^\s*#\s*filename\s*:", re.IGNORECASE | re.MULTILINE)


def as_block(argv: Sequence[str], session: Session) -> Block:
    """A script that a command only hands to an interpreter becomes the block itself, so that it is shown as it is."""
    match argv:
        case []:
            raise ValueError("the command is empty")
        case ["python" | "python3", "-c", code] if not session.stateful and not _FILENAME_LINE.search(code):
            return Block(code)
        case ["sh" | "bash", "-c", code] if not session.keep_shell and not _FILENAME_LINE.search(code):
            return Block(code, "bash")
    line = f"exec {'-- ' * argv[0].startswith('-')}{' '.join(map(_quoted, argv))}"
    return Block(f"({line})" if session.keep_shell else line, "bash")


def _quoted(word: str) -> str:
    """In the quotes that leave it easiest to read."""
    if "'" in word and not re.search(r'["$`\\!]', word):
        return f'"{word}"'
    return "'" + word.replace("'", "'\\''") + "'" if "'" in word else shlex.quote(word)


def lowered(session: Session, *, timeout: float | None = None, max_output: int | None = None) -> Limits:
    """A call may lower the session's limits, but it cannot raise them: the figure may be a model's."""
    usual = cast(dict[str, float], session.limits)
    wanted = {"timeout": timeout, "max_output": max_output}
    return cast(Limits, {name: value for name, value in wanted.items() if value and value < usual[name]})


def exit_code_of(outcome: Outcome) -> int:
    assert outcome.exit_code is not None, "a block that is run alone is never skipped"
    return outcome.exit_code


def stderr_of(outcome: Outcome) -> str:
    """With fumehood's own words, for a framework that has no other place for them."""
    if outcome.message is None:
        return outcome.stderr
    line_break = "" if outcome.stderr.endswith("\n") or not outcome.stderr else "\n"
    return f"{outcome.stderr}{line_break}{outcome.message}\n"


def is_out_of_time(outcome: Outcome) -> bool:
    return outcome.status in ("timeout", "out_of_fuel")
