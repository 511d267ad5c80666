"""From an adapter's arguments to its sessions."""

from typing import Any

from .._approval import Approver
from .._dispatcher import Dispatcher
from .._session import Session
from .._settings import Limits, Settings

# The frameworks' own sandboxes have no time limit unless a call sets one, and their calls often ask for minutes.
_USUAL_TIMEOUT = 600


class Sessions:
    """Opens sessions on the caller's dispatcher, or on one of its own with the framework's usual `limits`."""

    def __init__(
        self,
        source: str,
        approver: Approver | None,
        dispatcher: Dispatcher | None,
        settings: Settings,
        limits: Limits | None = None,
    ) -> None:
        self._options: dict[str, Any] = {"source": source}
        if approver is not None and dispatcher is None:
            if settings.get("config") is None:
                usual: Limits = {"timeout": _USUAL_TIMEOUT, **(limits or {})}
                settings = {**settings, "limits": {**usual, **(settings.get("limits") or {})}}
            self.dispatcher = Dispatcher(approver, **settings)
        elif approver is None and dispatcher is not None:
            if extra := settings.keys() - (Dispatcher.session.__kwdefaults__ or {}).keys():
                raise TypeError(f"{', '.join(sorted(extra))} must be given to the shared dispatcher instead")
            self.dispatcher = dispatcher
            self._options |= settings
        else:
            raise TypeError(
                "give exactly one of approver and dispatcher; for example approver=fumehood.ask_on_terminal, or "
                "approver=fumehood.approve_all to run every block unasked"
            )

    @property
    def backend(self) -> str:
        return str(self._options.get("backend") or self.dispatcher.backends[0])

    def asks(self, approver: Approver) -> bool:
        return self.dispatcher._approver is approver

    def open(self, **more: Any) -> Session:
        """Where `more` and the caller both give a collection, the session gets both."""
        options = dict(self._options)
        for name, value in more.items():
            if isinstance(value, dict):
                value = {**value, **(options.get(name) or {})}
            elif isinstance(value, list):
                value = [*value, *(options.get(name) or ())]
            options[name] = value
        return self.dispatcher.session(**options)


def work_dir_of(session: Session) -> str:
    """The work directory's path, as blocks see it."""
    return "/mnt/data" if session.backend == "azure" else "/workspace"
