"""The OpenAI Agents SDK's snapshots, which are tar archives of a sandbox's directory."""

import errno
import io
import posixpath
import tarfile
from pathlib import Path
from typing import IO, cast

from agents.sandbox.util.tar_utils import UnsafeTarMemberError, should_skip_tar_member, validate_tarfile

from .files import Files


async def pack(files: Files, root: str, skipped: set[Path]) -> io.BytesIO:
    found, archive = await files.entries(root, recursive=True), io.BytesIO()
    if found.is_partial:
        raise OSError(errno.EOVERFLOW, "the directory has too many entries, or some cannot be read", root)
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for entry in sorted(found.items):
            if should_skip_tar_member(entry.path, skip_rel_paths=skipped, root_name=None):
                continue
            member, contents = tarfile.TarInfo(entry.path), b""
            member.mode, member.mtime = entry.mode, entry.modified
            if entry.link is not None:
                member.type, member.linkname = tarfile.SYMTYPE, entry.link
            elif entry.kind == "directory":
                member.type = tarfile.DIRTYPE
            elif entry.kind == "file":
                contents = await files.read(posixpath.join(root, entry.path))
                member.size = len(contents)
            else:
                continue
            tar.addfile(member, io.BytesIO(contents))
    archive.seek(0)
    return archive


async def unpack(files: Files, root: str, archive: io.IOBase) -> None:
    with tarfile.open(fileobj=cast(IO[bytes], archive)) as tar:
        try:
            validate_tarfile(tar)
        except UnsafeTarMemberError as error:
            raise tarfile.TarError(str(error)) from error
        members = [(posixpath.join(root, member.name), member) for member in tar]
        for path, member in members:
            if member.isdir():
                await files.make_directory(path)
            elif member.issym():
                await files.link(path, member.linkname)
            elif contents := tar.extractfile(member):
                await files.write(path, contents.read())
        # Last and from the bottom up, since a mode can take away the right to go on.
        for path, member in reversed(members):
            is_usual = member.mode == (0o755 if member.isdir() else 0o644)
            if not member.issym() and not is_usual and posixpath.normpath(member.name) != ".":
                await files.set_mode(path, member.mode)
