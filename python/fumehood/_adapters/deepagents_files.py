"""The file tools of deepagents, whose own sandboxes run a command for each."""

import base64
import errno
import posixpath
from datetime import datetime, timezone

from deepagents.backends import protocol, utils
from deepagents.backends.sandbox import MAX_BINARY_BYTES, MAX_OUTPUT_BYTES, TRUNCATION_MSG

from .._errors import HaltedError
from .._session import Session
from .files import Entry, Files
from .sessions import work_dir_of

_MAX_TEXT_BYTES = 64 << 20
_CAUSES = {
    errno.ENOENT: protocol.FILE_NOT_FOUND,
    errno.EACCES: protocol.PERMISSION_DENIED,
    errno.EPERM: protocol.PERMISSION_DENIED,
    errno.EROFS: protocol.PERMISSION_DENIED,
    errno.EISDIR: protocol.IS_DIRECTORY,
    errno.ENOTDIR: protocol.INVALID_PATH,
}
# What a model's arguments can bring about, which it is told of.
_FAULTS = (OSError, ValueError, HaltedError)


def _cause(error: Exception) -> str:
    return _CAUSES.get(error.errno or 0, str(error.strerror)) if isinstance(error, OSError) else str(error)


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(protocol.INVALID_PATH)
    return path


def _info(directory: str, entry: Entry) -> protocol.FileInfo:
    return {
        "path": posixpath.join(directory, entry.path),
        "is_dir": entry.kind == "directory",
        "size": entry.size,
        # A block can give a file any time.
        "modified_at": datetime.fromtimestamp(min(max(entry.modified, 0), 2**37), timezone.utc).isoformat(),
    }


class FileTools(protocol.BackendProtocol):
    def __init__(self, session: Session) -> None:
        self.session = session
        self._files = Files(session)

    def ls(self, path: str) -> protocol.LsResult:
        try:
            found = self._files.entries(_absolute(path)).now()
        except _FAULTS as error:
            return protocol.LsResult(error=f"Path '{path}': {_cause(error)}")
        return protocol.LsResult(entries=[_info(path, entry) for entry in found.items])

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> protocol.ReadResult:
        try:
            contents = self._files.read(_absolute(file_path), _MAX_TEXT_BYTES).now()
        except _FAULTS as error:
            return protocol.ReadResult(error=f"File '{file_path}': {_cause(error)}")
        try:
            if utils._get_backend_read_file_type(file_path) == "text":
                return _page(contents.decode(), offset, limit)
        except UnicodeDecodeError:
            pass
        if len(contents) > MAX_BINARY_BYTES:
            why = f"Binary file exceeds maximum preview size of {MAX_BINARY_BYTES} bytes"
            return protocol.ReadResult(error=f"File '{file_path}': {why}")
        return protocol.ReadResult(file_data={"content": base64.b64encode(contents).decode(), "encoding": "base64"})

    def write(self, file_path: str, content: str) -> protocol.WriteResult:
        try:
            self._files.write(_absolute(file_path), content).now()
        except _FAULTS as error:
            return protocol.WriteResult(error=f"Failed to write file '{file_path}': {_cause(error)}")
        return protocol.WriteResult(path=file_path)

    def edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> protocol.EditResult:
        try:
            text = self._files.read(_absolute(file_path), _MAX_TEXT_BYTES).now().decode()
            # A model reads every line end as a line feed.
            if "\r\n" in text and text.count("\r\n") == text.count("\n"):
                old_string, new_string = (
                    it.replace("\r\n", "\n").replace("\n", "\r\n") for it in (old_string, new_string)
                )
            edited = utils.perform_string_replacement(text, old_string, new_string, replace_all)
            if isinstance(edited, str):
                is_ambiguous = bool(old_string) and text.count(old_string) > 1
                return protocol.EditResult(error=edited + " There are multiple matches." * is_ambiguous)
            self._files.write(file_path, edited[0]).now()
        except _FAULTS as error:
            return protocol.EditResult(error=f"Error editing file '{file_path}': {_cause(error)}")
        return protocol.EditResult(path=file_path, occurrences=edited[1])

    def delete(self, file_path: str) -> protocol.DeleteResult:
        try:
            self._files.remove(_absolute(file_path)).now()
        except _FAULTS as error:
            return protocol.DeleteResult(error=f"Error deleting '{file_path}': {_cause(error)}")
        return protocol.DeleteResult(path=file_path)

    def glob(self, pattern: str, path: str | None = None) -> protocol.GlobResult:
        top = self._top(path)
        try:
            matches = utils.compile_grep_include_glob(pattern)
            found = self._files.entries(top, recursive=True).now()
        except _FAULTS as error:
            return protocol.GlobResult(error=f"Path '{top}': {_cause(error)}")
        files = sorted(entry for entry in found.items if entry.kind == "file" and matches(entry.path))
        return protocol.GlobResult(matches=[_info(top, entry) for entry in files], truncated=found.is_partial)

    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None
    ) -> protocol.GrepResult:
        top = self._top(path)
        try:
            if self._files.stat(top).now().kind == "directory":
                found = self._files.entries(top, recursive=True).now()
                files = (entry.path for entry in found.items if entry.kind == "file" and entry.link is None)
                names, is_partial = sorted(it for it in files if ".git" not in it.split("/")), found.is_partial
            else:
                top, names, is_partial = posixpath.dirname(top), [posixpath.basename(top)], False
            if glob:
                names = list(filter(utils.compile_grep_include_glob(glob), names))
            lines = self._files.search(top, names, pattern, 2**31 if max_count is None else max_count).now()
        except _FAULTS as error:
            return protocol.GrepResult(error=f"Path '{top}': {_cause(error)}")
        return protocol.GrepResult(
            matches=[{"path": posixpath.join(top, it.path), "line": it.line, "text": it.text} for it in lines.items],
            truncated=is_partial or lines.is_partial,
        )

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[protocol.FileUploadResponse]:
        responses = [protocol.FileUploadResponse(path) for path, _ in files]
        for response, (path, contents) in zip(responses, files, strict=True):
            try:
                self._files.write(_absolute(path), contents).now()
            except _FAULTS as error:
                response.error = _cause(error)
        return responses

    def download_files(self, paths: list[str]) -> list[protocol.FileDownloadResponse]:
        responses = list(map(protocol.FileDownloadResponse, paths))
        for response in responses:
            try:
                response.content = self._files.read(_absolute(response.path)).now()
            except _FAULTS as error:
                response.error = _cause(error)
        return responses

    def _top(self, path: str | None) -> str:
        return posixpath.join(work_dir_of(self.session), path) if path else work_dir_of(self.session)


def _page(text: str, offset: int, limit: int) -> protocol.ReadResult:
    """Only line feeds and carriage returns end a line, as for the tools that number lines in the sandbox."""
    offset, limit = utils.normalize_read_bounds(offset, limit)
    if not text.strip() or not limit:
        return utils.slice_read_response({"content": text, "encoding": "utf-8"}, offset, limit)
    lines = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")
    if offset >= len(lines):
        return protocol.ReadResult(error=f"Line offset {offset} exceeds file length ({len(lines)} lines)")
    content = "\n".join(lines[offset : offset + limit])
    is_cut = len(content) > MAX_OUTPUT_BYTES
    if is_cut:
        content = content[:MAX_OUTPUT_BYTES].rsplit("\n", 1)[0]
    end = offset + content.count("\n") + 1
    return protocol.ReadResult(
        file_data={"content": content + TRUNCATION_MSG * is_cut, "encoding": "utf-8"},
        total_lines=len(lines),
        start_line=offset + 1,
        end_line=end,
        next_offset=end if end < len(lines) else None,
    )
