"""A stand-in for an Azure session pool on loopback. It really runs the code that it is sent, unsandboxed.

Usage: server.py DIRECTORY python|shell. It prints its endpoint, and serves until its standard input closes.

It accepts tokens that begin with `valid-`, and logs each request to DIRECTORY/requests.jsonl. Each line of
DIRECTORY/faults.jsonl spoils one request, the next for which `on` ("METHOD route") matches:

    skip                     let this many matching requests pass first
    expire                   first drop every session, as the pool does with idle ones
    act                      carry the request out before spoiling the answer
    status, headers, body    answer with these
    cut                      close the connection without an answer
"""

import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from pool import Pool, Refusal, Request

BASE = "/subscriptions/s/resourceGroups/g/sessionPools/p"
ROOT = Path(sys.argv[1]).resolve()
POOL = Pool(ROOT / "sessions", shell=sys.argv[2] == "shell")
FILES = threading.Lock()


def take_fault(call: str) -> dict[str, Any]:
    path = ROOT / "faults.jsonl"
    faults = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    fault: dict[str, Any] = next((fault for fault in faults if fault["on"] == call), {})
    if not fault:
        return {}
    due = not fault.get("skip")
    if due:
        faults.remove(fault)
    else:
        fault["skip"] -= 1
    path.write_text("".join(json.dumps(each) + "\n" for each in faults))
    return fault if due else {}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self) -> None:
        url = urlsplit(self.path)
        route = url.path.removeprefix(BASE + "/")
        request = Request(
            method=self.command,
            url=f"http://{self.headers['Host']}{url.path}",
            route=[unquote(segment) for segment in route.split("/")],
            query=dict(parse_qsl(url.query)),
            content_type=self.headers.get("Content-Type", ""),
            body=self.read_body(),
        )
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        call = f"{self.command} {route}"
        with FILES, open(ROOT / "requests.jsonl", "a") as log:
            body = request.body.decode(errors="replace")
            entry = {"call": call, "query": request.query, "token": token, "body": body, "time": time.monotonic()}
            print(json.dumps(entry), file=log)
            fault = take_fault(call)

        if fault.get("expire"):
            POOL.expire()
        if "status" not in fault and "cut" not in fault:
            self.send(*self.answer(request, token))
            return
        if fault.get("act"):
            self.answer(request, token)
        if fault.get("cut"):
            self.close_connection = True
        else:
            self.send(fault["status"], fault.get("headers", {}), fault.get("body", "").encode())

    do_GET = do_POST = do_DELETE = serve

    def answer(self, request: Request, token: str) -> tuple[int, dict[str, str], bytes]:
        as_json = {"Content-Type": "application/json"}
        try:
            if not token.startswith("valid-"):
                raise Refusal(401, "Unauthorized", "the token is not valid")
            answer = POOL.answer(request)
        except Refusal as refusal:
            error = {"error": {"code": refusal.code, "message": refusal.message}}
            return refusal.status, as_json | {"x-ms-error-code": refusal.code}, json.dumps(error).encode()
        if answer is None:
            return 204, {}, b""
        if isinstance(answer, bytes):
            return 200, {"Content-Type": "application/octet-stream"}, answer
        return 200, as_json, json.dumps(answer).encode()

    def read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while True:
            length = int(self.rfile.readline(), 16)
            body += self.rfile.read(length + 2)[:length]
            if length == 0:
                return body

    def send(self, status: int, headers: dict[str, str], body: bytes) -> None:
        try:
            self.send_response(status)
            for name, value in (headers | {"Content-Length": str(len(body))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            self.close_connection = True  # the client has cancelled

    def log_message(self, format: str, *args: Any) -> None:
        pass


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}{BASE}", flush=True)
    sys.stdin.read()
    POOL.expire()


main()
