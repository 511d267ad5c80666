"""The only way to a backend."""

from __future__ import annotations

import logging
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _batch, _native
from ._approval import Approver, approve_all, ask_on_terminal, question_for
from ._calls import Callbacks, Question, require_plain
from ._errors import of_kind
from ._results import Outcome
from ._session import Session
from ._settings import AccessToken, Limits, Settings, StrPath, absolute, encode, parse_limits
from ._tools import Tool

if TYPE_CHECKING:
    from typing_extensions import Unpack

_TOKEN_PATIENCE = 60.0


def _as_tools(tools: Sequence[Tool | Callable[..., object]] | None) -> list[Tool]:
    return [it if isinstance(it, Tool) else Tool(it) for it in tools or ()]


def _as_sources(helpers: Mapping[str, StrPath] | None) -> dict[str, object]:
    return {name: {"source": it} if isinstance(it, str) else absolute(it) for name, it in (helpers or {}).items()}


class Dispatcher:
    """Stands in front of the backends, so that nothing runs unapproved or unrecorded.

    Make one and share it between threads and tasks. The keyword arguments are those of `Settings`.
    """

    def __init__(self, approver: Approver, **settings: Unpack[Settings]) -> None:
        if not callable(approver):
            raise TypeError("approver must be a function, such as fumehood.ask_on_terminal or fumehood.approve_all")
        self._approver = approver
        self._on_alert = settings.pop("on_alert", None)
        require_plain("on_alert", self._on_alert)
        self._credential = settings.pop("azure_credential", None)
        file = settings.pop("config", None)
        if (audit_log := settings.pop("audit_log", None)) is not None:
            settings["audit"] = {**settings.get("audit", {}), "path": audit_log}
        tools = _as_tools(settings.pop("tools", None))
        self._tools = {tool.name: tool for tool in tools}
        sources = _as_sources(settings.pop("helpers", None))
        others: list[str] = []
        if isinstance(names := settings.get("backend"), list | tuple):
            if not names:
                raise of_kind("config", "`backend` must name at least one backend")
            settings["backend"], *others = names
        self._native = _native.Dispatcher(
            file=None if file is None else absolute(file),
            settings=encode({**settings, "helpers": sources}),
            other_backends=others,
            approves_all=approver is approve_all,
            has_credential=self._credential is not None,
            tools=tools,
        )
        if "wasm" in self.backends and (warning := _native.wasm_warning()):
            logging.getLogger("fumehood").warning("fumehood: %s", warning)

    def session(
        self,
        *,
        backend: str | None = None,
        work_dir: StrPath | None = None,
        limits: Limits | None = None,
        source: str | None = None,
        stateful: bool | None = None,
        keep_shell: bool | None = None,
        review: bool | None = None,
        mounts: Sequence[str] | None = None,
        hide: Sequence[str] | None = None,
        read_only: Sequence[str] | None = None,
        env: Mapping[str, str] | None = None,
        helpers: Mapping[str, StrPath] | None = None,
        tools: Sequence[Tool | Callable[..., object]] | None = None,
        network: Mapping[str, Any] | None = None,
    ) -> Session:
        """A session for one conversation. It costs nothing until it is used.

        `backend` is one of `backends`. A `work_dir` is kept afterwards; without one the session has a temporary
        one. `limits` override the dispatcher's one by one. `source` names who sends the code. `stateful`
        overrides the dispatcher's setting: with it, Python's variables last from block to block.
        `keep_shell` does the same for the shell's directory, variables, functions and background jobs.
        With `review`, the work directory's files change only by `Session.commit`. The other arguments are as in
        `Settings`, and add to the dispatcher's for this session alone. `network` takes the place of the dispatcher's.
        """
        settings: dict[str, Any] = {
            "backend": backend,
            "work_dir": work_dir,
            "limits": limits or None,
            "stateful": stateful,
            "keep_shell": keep_shell,
            "review": review,
            "mounts": mounts,
            "hide": hide,
            "read_only": read_only,
            "env": env,
            "network": network,
            "helpers": _as_sources(helpers) if helpers else None,
        }
        own_tools = _as_tools(tools) if tools else []
        session = self._native.session(*self._encode(settings), source, own_tools)
        all_tools = self._tools | {tool.name: tool for tool in own_tools} if own_tools else self._tools
        return Session(session, Callbacks(session.id, partial(self._to_question, all_tools), self._on_alert))

    def run_many(
        self,
        blocks: Iterable[_batch.Runnable],
        *,
        jobs: int | None = None,
        progress: bool = True,
        backend: str | None = None,
        limits: Limits | None = None,
        source: str | None = None,
    ) -> Generator[Outcome, None, None]:
        """Runs each block in a fresh session, `jobs` at a time, and yields the outcomes in the order of the blocks.

        By default there is a job for each core. Blocks are taken as they are needed, so there may be any number. One
        that is not fit to run has the status "rejected", and one whose sandbox failed has "lost". Closing the generator
        cancels the rest. `progress` shows a bar if standard error is a terminal. The other arguments are as in
        `session`.
        """
        if isinstance(blocks, _batch.Runnable):
            raise TypeError("blocks must be a list or another iterable of blocks, not one block")
        jobs = _native.cores() if jobs is None else jobs
        if not 1 <= jobs <= _batch.MAX_AHEAD:
            raise of_kind("config", f"jobs must be from 1 to {_batch.MAX_AHEAD}")
        settings = self._encode({"backend": backend, "limits": limits or None})
        start = partial(self._native.batch, *settings, source, jobs)
        callbacks = Callbacks(f"batch {id(start)}", partial(self._to_question, self._tools), self._on_alert)
        has_bar = progress and self._approver is not ask_on_terminal
        bar = _native.ProgressBar(_batch.count_of(blocks)) if has_bar else None
        return _batch.run(start, callbacks, blocks, jobs, bar)

    def _encode(self, settings: dict[str, Any]) -> tuple[str, list[str]]:
        """A session's settings as JSON, and the names of those that are given."""
        given = [name for name, value in settings.items() if value is not None]
        if settings["limits"]:
            settings["limits"] = {**self.limits, **settings["limits"]}
        return encode(settings) if given else "", given

    @property
    def backends(self) -> list[str]:
        """The backends that sessions can choose, the default first."""
        return self._native.backends

    @property
    def limits(self) -> Limits:
        """The limits of a session that sets none, in seconds and bytes."""
        return parse_limits(self._native.limits)

    @property
    def audit_log(self) -> Path:
        """The real path of the audit log."""
        return self._native.audit_log

    def _to_question(
        self, tools: dict[str, Tool], need: _native.Review | _native.TokenRequest | _native.ToolRequest
    ) -> Question | None:
        if isinstance(need, _native.ToolRequest):
            return tools[need.name]._question(need)
        if isinstance(need, _native.Review):
            return question_for(self._approver, need, self._native.approval_timeout)

        def give(token: AccessToken) -> None:
            need.give(token.token, int(token.expires_on))

        credential: Any = self._credential
        return Question(lambda scope: credential.get_token(scope), need.scope, give, need.fail, _TOKEN_PATIENCE)

    def __repr__(self) -> str:
        return f"<fumehood.Dispatcher backends={self.backends} audit_log={str(self.audit_log)!r}>"
