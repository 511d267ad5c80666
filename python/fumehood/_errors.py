"""Failures that leave nothing to run or no way to run it. A block that fails is an Outcome instead."""

from ._results import Report, parse_report


class Error(Exception):
    """The base of fumehood's exceptions. `kind` is the name that `fumehood run --json` gives the failure."""

    kind = "internal"
    report: Report | None = None
    """What came of each block, if the audit log or the backend failed during a call that ran blocks."""


class InputError(Error, ValueError):
    """The language is unknown, or a reply is too large or holds nothing to run."""


class ConfigError(Error, ValueError):
    """A setting is wrong, or unsafe together with another."""


class BackendUnavailableError(Error):
    """The backend cannot be reached or has failed. The session is halted."""


class AuditError(Error):
    """The audit log cannot be written."""


class FileError(Error):
    """An upload, a download, a listing or a clean-up failed."""


class HaltedError(Error):
    """The session waits for its operator."""


class ClosedError(Error):
    """The session is closed."""


class CancelledError(Error):
    """The call was cancelled while it waited behind another call to the same session."""


class ForkError(Error):
    """What was called belongs to the process that this one was forked from."""


class SessionForkError(Error):
    """A session cannot be copied. It goes on as it was."""


_CLASSES: dict[str, type[Error]] = {
    "input": InputError,
    "unknown_language": InputError,
    "no_runnable_block": InputError,
    "config": ConfigError,
    "backend_unavailable": BackendUnavailableError,
    "audit": AuditError,
    "file": FileError,
    "halted": HaltedError,
    "closed": ClosedError,
    "cancelled": CancelledError,
    "fork": SessionForkError,
    "forked": ForkError,
}


def of_kind(kind: str, message: str, report: bytes | None = None) -> Error:
    error = _CLASSES.get(kind, Error)(message)
    error.kind = kind
    if report is not None:
        error.report = parse_report(report)
    return error
