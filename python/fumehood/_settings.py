"""An operator's settings, which have the names and the shape of the configuration file's."""

import json
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, Protocol, TypedDict, cast

from ._errors import of_kind
from ._results import Alert
from ._tools import Tool

StrPath = str | os.PathLike[str]
Time = float | str | timedelta
"""Seconds, or text such as "500ms"."""
Size = int | str
"""Bytes, or text such as "64KiB"."""


class Limits(TypedDict, total=False):
    """What one block may use."""

    timeout: Time
    fuel: int
    memory: Size
    disk: Size
    files: int
    max_output: Size
    max_artifacts: Size
    processes: int
    descriptors: int


class Budget(TypedDict, total=False):
    """What one session may use."""

    blocks: int
    total_time: Time
    consecutive_failures: int


class AccessToken(Protocol):
    @property
    def token(self) -> str: ...
    @property
    def expires_on(self) -> int: ...


class AzureCredential(Protocol):
    """A credential of azure-identity, plain or async."""

    def get_token(self, scope: str, /) -> AccessToken | Awaitable[AccessToken]: ...


class Settings(TypedDict, total=False):
    """The keyword arguments of a Dispatcher."""

    config: StrPath | None
    """A configuration file, whose settings the others override."""
    backend: str | Sequence[str]
    """wasm, docker, azure or local. Of several, the first is the default."""
    audit_log: StrPath | None
    work_dir: StrPath | None
    stateful: bool
    """Whether Python blocks are the cells of one notebook."""
    keep_shell: bool
    """Whether shell blocks run in one shell, whose directory, variables, functions and jobs last."""
    review: bool
    """Whether writes to the work directory go to an overlay, until `Session.commit`."""
    mounts: Sequence[str]
    """Further directories of the host's, each as "HOST:GUEST", or "HOST:GUEST:rw" if blocks may change it."""
    hide: Sequence[str]
    """Lines in gitignore's syntax, for the paths of the work directory that blocks cannot see."""
    read_only: Sequence[str]
    """Likewise for those that they cannot change."""
    commands: Mapping[str, StrPath]
    """The files of WASI preview 1 commands for blocks on wasm to run, by name."""
    network: Mapping[str, Any]
    """The destinations that blocks may reach in `allow`, and the other keys of the file's `[network]`."""
    limits: Limits
    budget: Budget
    env: Mapping[str, str]
    pass_env: Sequence[str]
    packages: StrPath | None
    """A directory of installed Python packages, which blocks can import but not change."""
    preload: Sequence[str]
    """Modules that the wasm backend imports once, into a cached snapshot."""
    helpers: Mapping[str, StrPath]
    """Read-only modules for blocks, by name: a `str` is the source, and a `Path` its file."""
    tools: Sequence[Tool | Callable[..., object]]
    """Functions of the host's that blocks on wasm can call."""
    allowed_sources: Sequence[str] | None
    allow_host_execution: bool
    on_violation: Literal["halt", "deny"]
    strict_paths: bool
    """Whether blocks may write only in the work directory, /tmp and their home."""
    tripwires: Sequence[StrPath]
    """Further absolute paths in the sandbox that it is a violation to open."""
    concurrency: int
    approval_timeout: Time
    audit: Mapping[str, Any]
    wasm: Mapping[str, Any]
    docker: Mapping[str, Any]
    azure: Mapping[str, Any]
    local: Mapping[str, Any]
    azure_credential: AzureCredential | None
    on_alert: Callable[[Alert], object] | None
    """Takes alerts in place of the `fumehood` logger."""


_PATHS = {
    "work_dir",
    "mounts",
    "packages",
    "audit.path",
    "network.certificates",
    "wasm.cache_dir",
    "wasm.pack_dirs",
    "local.virtual_env",
}


def absolute(path: StrPath) -> str:
    if not os.fspath(path):
        raise of_kind("config", "a path cannot be empty")
    return os.path.join(os.getcwd(), os.path.expanduser(path))


def plain(value: object, name: str = "") -> Any:
    """`value` in JSON's types. A setting of None is left out, so that it keeps its default."""
    if isinstance(value, Mapping):
        return {key: plain(item, f"{name}.{key}".lstrip(".")) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item, name) for item in value]
    if isinstance(value, timedelta):
        return value.total_seconds()
    is_path = name in _PATHS or name.startswith("commands.")
    if isinstance(value, os.PathLike) or (isinstance(value, str) and is_path):
        return absolute(value) if is_path else os.fspath(value)
    if isinstance(value, str | int) or (isinstance(value, float) and abs(value) < float("inf")):
        return value
    what = value if isinstance(value, float) else f"a {type(value).__name__}"
    raise of_kind("config", f"cannot use the settings: `{name}` cannot be {what}")


def encode(settings: Mapping[str, object]) -> str:
    return json.dumps(plain(settings))


def parse_limits(answer: bytes) -> Limits:
    return cast(Limits, plain(json.loads(answer)))
