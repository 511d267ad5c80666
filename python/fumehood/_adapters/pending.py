"""One description of a call, for both blocking and async adapters."""

import dataclasses
from collections.abc import Callable, Generator
from typing import Any, Generic, TypeVar

from .. import _native
from .._session import Session

_T = TypeVar("_T", covariant=True)


@dataclasses.dataclass(frozen=True)
class Pending(Generic[_T]):
    """A call that is made when it is awaited, or by `now`."""

    session: Session
    start: Callable[[], _native.Call]
    parse: Callable[[bytes], _T]
    path: str | None = None
    """What an OSError is about."""

    def now(self) -> _T:
        try:
            return self.parse(self.session._wait(self.start))
        except OSError as error:
            error.filename = self.path
            raise

    async def _later(self) -> _T:
        try:
            return self.parse(await self.session._await(self.start))
        except OSError as error:
            error.filename = self.path
            raise

    def __await__(self) -> Generator[Any, None, _T]:
        return self._later().__await__()
