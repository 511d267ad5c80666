"""Puts Python's values into a command, where it says `{expression}` or `$name`."""

import re
import string
from types import FrameType

# A name between single quotes is the shell's, as in awk '{print $1}'.
_QUOTED_OR_NAME = re.compile(r"'[^']*'|\$(\$?[\w.]+)")


def expand(command: str, caller: FrameType) -> str:
    """As in IPython, the command stays as it is if any part cannot be evaluated: `$HOME` is then the shell's."""
    if "{" not in command and "}" not in command and "$" not in command:
        return command
    names = {**caller.f_globals, **caller.f_locals}
    formatter = string.Formatter()

    def replace_name(found: re.Match[str]) -> str:
        name = found[1]
        return found[0] if name is None else name if name.startswith("$") else str(eval(name, names))

    parts = []
    try:
        for text, expression, rest, conversion in formatter.parse(command):
            parts.append(_QUOTED_OR_NAME.sub(replace_name, text))
            if expression is not None:
                # A colon belongs to the expression, as in a slice.
                value = eval(f"{expression}:{rest}" if rest else expression, names)
                parts.append(str(formatter.convert_field(value, conversion)))
    except Exception:
        return command
    return "".join(parts)
