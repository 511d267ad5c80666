"""A sandbox's files, with a block's permissions. Each call is recorded and runs no code, and fails with an OSError."""

import json
from collections.abc import Callable
from functools import partial
from typing import Generic, Literal, NamedTuple, TypeVar

from .._session import Session, as_bytes, file_name
from .pending import Pending

_T = TypeVar("_T")
_NO_LIMIT = 2**63


class Entry(NamedTuple):
    path: str
    """From the directory that was listed, or else the entry's real path."""
    kind: Literal["file", "directory", "other"]
    """This and what follows are of a link's target."""
    size: int
    mode: int
    modified: int
    identity: list[int]
    link: str | None
    """The text of a symbolic link."""


class Line(NamedTuple):
    path: str
    line: int
    text: str


class Found(Generic[_T]):
    def __init__(self, kind: Callable[..., _T], answer: bytes) -> None:
        fields = json.loads(answer)
        self.items = [kind(**item) for item in fields["items"]]
        self.is_partial: bool = fields["is_partial"]
        """Whether a limit was reached, or something could not be read."""


class Files:
    """A path is absolute, or starts in the work directory."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def stat(self, path: str) -> Pending[Entry]:
        return self._call("stat", path, lambda answer: Entry(**json.loads(answer)))

    def entries(self, path: str, *, recursive: bool = False) -> Pending[Found[Entry]]:
        return self._call("list", path, partial(Found, Entry), recursive=recursive)

    def real_path(self, path: str) -> Pending[str]:
        return self._call("real_path", path, json.loads)

    def search(self, path: str, files: list[str], text: str, limit: int = _NO_LIMIT) -> Pending[Found[Line]]:
        return self._call("search", path, partial(Found, Line), files=files, text=text, limit=limit)

    def read(self, path: str, limit: int = _NO_LIMIT) -> Pending[bytes]:
        """A file of more than `limit` bytes fails with EFBIG."""
        return self._call("read", path, bytes, limit=limit)

    def write(self, path: str, contents: bytes | str) -> Pending[None]:
        return self._call("write", path, json.loads, as_bytes(contents))

    def make_directory(self, path: str) -> Pending[None]:
        return self._call("make_directory", path, json.loads)

    def remove(self, path: str) -> Pending[None]:
        """With all that is below it."""
        return self._call("remove", path, json.loads)

    def rename(self, path: str, to: str) -> Pending[None]:
        return self._call("rename", path, json.loads, to=file_name(to))

    def link(self, path: str, to: str) -> Pending[None]:
        return self._call("link", path, json.loads, to=file_name(to))

    def set_mode(self, path: str, mode: int) -> Pending[None]:
        return self._call("set_mode", path, json.loads, mode=mode)

    def _call(
        self, operation: str, path: str, parse: Callable[[bytes], _T], contents: bytes = b"", **more: object
    ) -> Pending[_T]:
        call = json.dumps({"operation": operation, "path": file_name(path), **more})
        return Pending(self._session, partial(self._session._native.file_call, call, contents), parse, path)
