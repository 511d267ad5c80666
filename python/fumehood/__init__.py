"""Runs the code blocks that language models write: sandboxed, approved and recorded.

A Dispatcher holds an approver, an audit log and the backends. Each conversation gets a Session, which runs blocks.
"""

from . import _packs
from ._approval import Approver, Decision, Request, approve_all, ask_on_terminal
from ._batch import Job
from ._code_tool import CodeTool
from ._dispatcher import Dispatcher
from ._errors import (
    AuditError,
    BackendUnavailableError,
    CancelledError,
    ClosedError,
    ConfigError,
    Error,
    FileError,
    ForkError,
    HaltedError,
    InputError,
    SessionForkError,
)
from ._native import VERSION as __version__
from ._native import CancellationToken
from ._results import Alert, Artifact, Block, Change, Commit, FileEntry, Outcome, Report, Status
from ._session import Session
from ._settings import Budget, Limits, Settings
from ._tools import Tool

__all__ = [
    "Alert",
    "Approver",
    "Artifact",
    "AuditError",
    "BackendUnavailableError",
    "Block",
    "Budget",
    "CancellationToken",
    "CancelledError",
    "Change",
    "ClosedError",
    "CodeTool",
    "Commit",
    "ConfigError",
    "Decision",
    "Dispatcher",
    "Error",
    "FileEntry",
    "FileError",
    "ForkError",
    "HaltedError",
    "InputError",
    "Job",
    "Limits",
    "Outcome",
    "Report",
    "Request",
    "Session",
    "SessionForkError",
    "Settings",
    "Status",
    "Tool",
    "__version__",
    "approve_all",
    "ask_on_terminal",
]

_packs.find()
