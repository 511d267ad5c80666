"""A sandbox session of the OpenAI Agents SDK's, whose file operations run no commands."""

import contextlib
import errno
import io
import posixpath
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from agents.sandbox import errors
from agents.sandbox.files import EntryKind, FileEntry
from agents.sandbox.session import BaseSandboxSession, SandboxSessionState
from agents.sandbox.session.workspace_payloads import coerce_write_payload
from agents.sandbox.types import ExecResult, Permissions, User

from .._errors import ClosedError, HaltedError
from .._session import Session
from .commands import as_block, exit_code_of, is_out_of_time, lowered, stderr_of
from .files import Entry, Files
from .openai_snapshots import pack, unpack
from .sessions import Sessions

_As = str | User | None
_KINDS = {"file": EntryKind.FILE, "directory": EntryKind.DIRECTORY, "other": EntryKind.OTHER}


class FumehoodSessionState(SandboxSessionState):
    type: Literal["fumehood"] = "fumehood"


class FumehoodSession(BaseSandboxSession):
    def __init__(self, state: SandboxSessionState, sessions: Sessions) -> None:
        self.state = state
        self._sessions = sessions
        self._session: Session | None = None

    @property
    def session(self) -> Session:
        if self._session is None:
            raise ClosedError("the sandbox is not running")
        return self._session

    @property
    def _files(self) -> Files:
        return Files(self.session)

    @property
    def _keeps_its_files(self) -> bool:
        """Whether they are in a directory of the caller's, which restoring a snapshot would first empty."""
        root = posixpath.normpath(self.state.manifest.root) + "/"
        return (
            self.session._native.is_supplied and not self.session.review and root.startswith(("/workspace/", "/mnt/"))
        )

    async def _ensure_backend_started(self) -> None:
        if self._session is None:
            self._session = self._sessions.open(env=await self.state.manifest.environment.resolve())
            self._set_start_state_preserved(self._keeps_its_files)
        await self._files.make_directory(self.state.manifest.root)

    async def _shutdown_backend(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.aclose()

    async def running(self) -> bool:
        return self._session is not None

    async def _persist_snapshot(self) -> None:
        if self._session is not None and not self._keeps_its_files:
            await super()._persist_snapshot()

    async def _can_skip_snapshot_restore_on_resume(self, *, is_running: bool) -> bool:
        return self._keeps_its_files

    def _should_compute_snapshot_fingerprint_on_persist(self) -> bool:
        return False

    async def _probe_workspace_root_for_preserved_resume(self) -> bool:
        """The root is always there, so only the state can say whether the manifest has been applied to it."""
        return self._can_reuse_preserved_workspace_on_resume()

    async def _exec_internal(self, *command: str | Path, timeout: float | None = None) -> ExecResult:
        argv, root = list(map(str, command)), self.state.manifest.root
        if (is_true := await self._serve_with_files(argv)) is not None:
            return ExecResult(stdout=b"", stderr=b"", exit_code=0 if is_true else 1)
        limits, cwd = lowered(self.session, timeout=timeout), None if root == "/workspace" else root
        outcome = await self.session.arun(*as_block(argv, self.session), cwd=cwd, limits=limits)
        if is_out_of_time(outcome):
            raise errors.ExecTimeoutError(command=command, timeout_s=timeout)
        stdout, stderr = outcome.stdout.encode(), stderr_of(outcome).encode()
        return ExecResult(stdout=stdout, stderr=stderr, exit_code=exit_code_of(outcome))

    async def _serve_with_files(self, argv: list[str]) -> bool | None:
        """The SDK does these file operations only as commands. None for any other command."""
        match argv:
            case ["test", "-d" | "-f" | "-x" as test, path] if path.startswith("/"):
                entry = await self._find(path)
                kind = {"-d": "directory", "-f": "file"}.get(test)
                return entry is not None and (entry.kind == kind if kind else bool(entry.mode & stat.S_IXUSR))
            case ["chmod", mode, path] if len(mode) == 4 and set(mode) <= set("01234567") and path.startswith("/"):
                with _writing(Path(path)):
                    await self._files.set_mode(path, int(mode, 8))
                return True
        return None

    async def _find(self, path: str) -> Entry | None:
        try:
            return await self._files.stat(path)
        except OSError:
            return None

    async def _checked(self, path: Path | str, user: _As, *, for_write: bool = False, follow: bool = True) -> str:
        """Its place in the sandbox, if that is one that the manifest allows even after its links."""
        if user is not None:
            raise errors.WorkspaceArchiveReadError(path=Path(path), context={"reason": "the sandbox has one user"})
        plain = self.normalize_path(path, for_write=for_write)
        is_root = plain == self._workspace_root_path()
        with _reading(plain):
            real = await self._files.real_path(str(plain if follow or is_root else plain.parent))
        self.normalize_path(real if follow or is_root else Path(real, plain.name), for_write=for_write)
        return str(plain)

    async def read(self, path: Path, *, user: _As = None) -> io.IOBase:
        with _reading(path):
            return io.BytesIO(await self._files.read(await self._checked(path, user)))

    async def write(self, path: Path, data: io.IOBase, *, user: _As = None) -> None:
        contents = coerce_write_payload(path=path, data=data).stream.read()
        with _writing(path):
            await self._files.write(await self._checked(path, user, for_write=True), contents)

    async def _write_new_file(self, path: Path, data: io.IOBase, *, user: _As = None, owner_only: bool = False) -> None:
        place = await self._checked(path, user, for_write=True, follow=False)
        with _writing(path):
            if await self._find(place):
                raise FileExistsError(errno.EEXIST, "File exists", place)
        await self.write(path, data, user=user)
        if owner_only:
            await self._files.set_mode(place, 0o600)

    async def ls(self, path: Path | str, *, user: _As = None) -> list[FileEntry]:
        place = await self._checked(path, user)
        with _reading(Path(path)):
            if (entry := await self._files.stat(place)).kind != "directory":
                return [_listed(place, entry)]
            found = await self._files.entries(place)
            if found.is_partial:
                raise OSError(errno.EOVERFLOW, "the directory has too many entries, or some cannot be reached")
        return [_listed(posixpath.join(place, entry.path), entry) for entry in found.items]

    async def mkdir(self, path: Path | str, *, parents: bool = False, user: _As = None) -> None:
        place = await self._checked(path, user, for_write=True)
        with _writing(Path(path)):
            if not parents:
                await self._files.stat(posixpath.dirname(place))
                if await self._find(place):
                    raise FileExistsError(errno.EEXIST, "File exists", place)
            await self._files.make_directory(place)

    async def rm(self, path: Path | str, *, recursive: bool = False, user: _As = None) -> None:
        place = await self._checked(path, user, for_write=True, follow=False)
        entry = await self._find(place)
        if entry is None and recursive:
            return
        with _writing(Path(path)):
            if entry and entry.kind == "directory" and entry.link is None and not recursive:
                raise IsADirectoryError(errno.EISDIR, "Is a directory", place)
            grants = self.state.manifest.extra_path_grants
            if any(grant.read_only and Path(grant.path).is_relative_to(place) for grant in grants):
                raise PermissionError(errno.EACCES, "It holds a read-only path", place)
            await self._files.remove(place)

    async def mv(self, source: Path | str, destination: Path | str, *, user: _As = None) -> None:
        old, new = [await self._checked(it, user, for_write=True, follow=False) for it in (source, destination)]
        with _writing(Path(destination)):
            await self._files.rename(old, new)

    async def same_file(
        self, left: Path | str, right: Path | str, *, follow_symlinks: bool = True, user: _As = None
    ) -> bool:
        one, other = [await self._find(await self._checked(it, user, follow=follow_symlinks)) for it in (left, right)]
        if one is None or other is None or (not follow_symlinks and (one.link or other.link)):
            return False
        return one.identity == other.identity

    async def persist_workspace(self) -> io.IOBase:
        with _reading(self._workspace_root_path()):
            return await pack(self._files, self.state.manifest.root, self._persist_workspace_skip_relpaths())

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        with _writing(self._workspace_root_path()):
            await unpack(self._files, self.state.manifest.root, data)


def _listed(path: str, entry: Entry) -> FileEntry:
    kind = _KINDS[entry.kind] if entry.link is None else EntryKind.SYMLINK
    permissions = Permissions.from_mode(entry.mode | (stat.S_IFDIR if kind == EntryKind.DIRECTORY else 0))
    return FileEntry(path=path, permissions=permissions, owner="user", group="user", size=entry.size, kind=kind)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise errors.WorkspaceReadNotFoundError(path=path, cause=error) from error
    except OSError as error:
        raise errors.WorkspaceArchiveReadError(path=path, context={"reason": str(error)}, cause=error) from error


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, HaltedError, tarfile.TarError) as error:
        raise errors.WorkspaceArchiveWriteError(
            path=path, cause=error, message=f"cannot change {path}: {error}"
        ) from error
