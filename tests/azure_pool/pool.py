"""The routes of a session pool, after the published specification and, for the older version, the manual."""

import email.parser
import email.policy
import json
import re
import time
import uuid
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from session import Result, Session

CURRENT, LEGACY = "2025-10-02-preview", "2024-02-02-preview"
DEFAULT_STREAM_LENGTH = 4096
LONGEST_RUN = 220
PAGE_SIZE = 3


@dataclass
class Request:
    method: str
    url: str
    route: list[str]
    query: dict[str, str]
    content_type: str
    body: bytes


@dataclass
class Refusal(Exception):
    status: int
    code: str
    message: str = ""


@dataclass
class Pool:
    root: Path
    shell: bool
    sessions: dict[str, Session] = field(default_factory=dict)

    def answer(self, request: Request) -> object:
        """Gives bytes, a value for JSON, or None for no content."""
        version = request.query.get("api-version")
        if version not in (CURRENT, LEGACY):
            raise Refusal(401, "Unauthorized")
        if version == CURRENT and (request.method, request.route) == ("GET", ["metadata"]):
            return {}
        identifier = request.query.get("identifier", "")
        if not re.fullmatch(r"[A-Za-z0-9-]{4,128}", identifier):
            raise Refusal(400, "InvalidIdentifier")
        if version == CURRENT and (request.method, request.route) == ("DELETE", ["session"]):
            if identifier not in self.sessions:
                raise Refusal(400, "SessionWithIdentifierNotFound")
            self.sessions.pop(identifier).delete()
            return None
        if identifier not in self.sessions:
            self.sessions[identifier] = Session(self.root / identifier / "data")
        routes = self.current if version == CURRENT else self.legacy
        return routes(request, self.sessions[identifier])

    def expire(self) -> None:
        while self.sessions:
            self.sessions.popitem()[1].delete()

    def current(self, request: Request, session: Session) -> object:
        directory = inside(session.data, request.query.get("path", ""))
        if "." in request.query.get("path", ""):
            raise Refusal(400, "InvalidPath", "a path cannot hold a dot")
        match request.method, request.route:
            case "POST", ["executions"]:
                return self.execute(json.loads(request.body), request.query["identifier"], session)
            case "POST", ["files"]:
                return describe(store(request, directory), session.data)
            case "GET", ["files"]:
                pattern = "**/*" if request.query.get("recursive") == "true" else "*"
                paths = sorted(directory.glob(pattern))
                start = int(request.query.get("skip", 0))
                end = start + PAGE_SIZE
                link = f"{request.url}?{urlencode(request.query | {'skip': str(end)})}"
                page = [describe(path, session.data) for path in paths[start:end]]
                return {"value": page, "nextLink": link if end < len(paths) else None}
            case "GET", ["files", name, "content"]:
                return existing(directory, name).read_bytes()
            case "DELETE", ["files", name]:
                existing(directory, name).unlink()
                return None
        raise Refusal(404, "NotFound")

    def legacy(self, request: Request, session: Session) -> object:
        match request.method, request.route:
            case "POST", ["code", "execute"]:
                asked = json.loads(request.body).get("properties", {})
                require(asked, codeInputType="inline", executionType="synchronous")
                started = time.monotonic()
                result = session.run_cell(asked["code"], LONGEST_RUN)
                properties = streams(result, DEFAULT_STREAM_LENGTH, started) | {
                    "status": "Success" if result.status == "Succeeded" else "Failure",
                    "result": "" if result.value is None else result.value,
                }
                return {"properties": properties}
            case "POST", ["files", "upload"]:
                return {"value": [describe_legacy(store(request, session.data))]}
            case "GET", ["files"]:
                files = filter(Path.is_file, sorted(session.data.iterdir()))
                return {"value": [describe_legacy(path) for path in files]}
            case "GET", ["files", "content", name]:
                return existing(session.data, name).read_bytes()
        raise Refusal(404, "NotFound")

    def execute(self, asked: dict[str, Any], identifier: str, session: Session) -> object:
        timeout = asked.get("timeoutInSeconds")
        if not isinstance(timeout, int) or not 0 < timeout <= LONGEST_RUN:
            raise Refusal(400, "InvalidRequest", "timeoutInSeconds is missing or out of range")
        if self.shell != ("execCommandAndArgs" in asked):
            raise Refusal(400, "InvalidRequest", "the request is for another type of pool")
        started = time.monotonic()
        if self.shell:
            result = session.run_command(asked["execCommandAndArgs"], asked.get("stdin", ""), timeout)
        else:
            require(asked, codeInputType="Inline", executionType="Synchronous")
            result = session.run_cell(asked["code"], timeout)
        length = asked.get("outputStreamsMaxLength", DEFAULT_STREAM_LENGTH)
        return {
            "id": str(uuid.uuid4()),
            "identifier": identifier,
            "executionType": "Synchronous",
            "status": result.status,
            "result": streams(result, length, started) | {"executionResult": result.value},
        }


def require(asked: dict[str, Any], **wanted: str) -> None:
    for key, value in wanted.items():
        if asked.get(key) != value:
            raise Refusal(400, "InvalidRequest", f"{key} must be {value}")


def streams(result: Result, length: int, started: float) -> dict[str, object]:
    """Cuts the output short without a word, as the service does."""
    return {
        "stdout": result.stdout[:length],
        "stderr": result.stderr[:length],
        "executionTimeInMilliseconds": round((time.monotonic() - started) * 1000),
    }


def inside(directory: Path, name: str) -> Path:
    if not all(c.isalpha() or c in "0123456789 -_.@$&=;,#%^()/" for c in name):
        raise Refusal(400, "InvalidPath", "the name holds a character that is not supported")
    path = (directory / name).resolve()
    if not path.is_relative_to(directory):
        raise Refusal(400, "InvalidPath")
    return path


def existing(directory: Path, name: str) -> Path:
    path = inside(directory, name)
    if not path.is_file():
        raise Refusal(404, "FileNotFound")
    return path


def store(request: Request, directory: Path) -> Path:
    head = f"Content-Type: {request.content_type}\r\n\r\n".encode()
    form = email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(head + request.body)
    for part in form.walk():
        name, contents = part.get_filename(), part.get_payload(decode=True)
        is_file = part.get_param("name", header="content-disposition") == "file"
        if is_file and name and isinstance(contents, bytes):
            directory.mkdir(parents=True, exist_ok=True)
            path = inside(directory, name)
            path.write_bytes(contents)
            return path
    raise Refusal(400, "InvalidRequest", "the form has no part named file")


def modified(path: Path) -> str:
    return datetime.fromtimestamp(path.lstat().st_mtime).astimezone().isoformat()


def describe(path: Path, data: Path) -> object:
    return {
        "name": path.name,
        "directory": str(path.parent.relative_to(data)),
        "type": "directory" if path.is_dir() else "File",
        "contentType": "application/octet-stream",
        "sizeInBytes": path.lstat().st_size,
        "lastModifiedAt": modified(path),
    }


def describe_legacy(path: Path) -> object:
    size = path.lstat().st_size
    return {"properties": {"filename": path.name, "size": size, "lastModifiedTime": modified(path)}}
