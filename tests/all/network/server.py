"""Servers on the loopback for the tests of the network. It prints their ports, and logs each request in ./requests."""

import contextlib
import gzip
import http.server
import json
import os
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
import time
from urllib.parse import parse_qs, unquote_to_bytes, urlsplit

CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
CONTEXT.load_cert_chain("server.pem")


class Web(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_request(self, *_):
        with open("requests", "a") as log:
            print(self.requestline, json.dumps(dict(self.headers)), file=log)

    def reply(self, body, status=200, reason=None, **headers):
        self.send_response(status, reason)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        url, key = urlsplit(self.path), self.headers.get("Authorization", "none")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if url.path.endswith("/echo"):
            self.reply(f"{self.command} {key} {len(body)}".encode(), reason=key, X_Seen=key)
        elif url.path == "/gzip":
            self.reply(gzip.compress(key.encode()), Content_Encoding="gzip")
        elif url.path == "/redirect":
            self.reply(b"", 302, Location=parse_qs(url.query)["to"][0])
        elif url.path == "/large":
            self.reply(b"x" * (10 << 20))
        elif url.path == "/bytes":
            self.wfile.write(unquote_to_bytes(url.query))
            self.close_connection = True
        elif url.path == "/stall":
            self.log_request()
            time.sleep(3600)
        elif url.path.startswith("/repo.git/"):
            self.serve_git(url, body)
        else:
            super().do_GET()

    do_POST = do_GET

    def serve_git(self, url, body):
        variables = {
            "GIT_PROJECT_ROOT": ".",
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
        }
        variables |= {"REQUEST_METHOD": self.command, "CONTENT_TYPE": self.headers.get("Content-Type", "")}
        printed = subprocess.check_output(["git", "http-backend"], input=body, env=os.environ | variables)
        head, body = printed.split(b"\r\n\r\n", 1)
        self.reply(body, **dict(line.split(": ") for line in head.decode().splitlines()))

    def do_CONNECT(self):
        """As a proxy, which finds every name on this machine."""
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as server:
            self.reply(b"")
            threading.Thread(target=copy, args=(server, self.connection), daemon=True).start()
            copy(self.connection, server)


def copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)


class Secure(Web):
    def setup(self):
        self.request = CONTEXT.wrap_socket(self.request, server_side=True)
        super().setup()


class Database(socketserver.BaseRequestHandler):
    """Speaks first, answers in capitals, and turns to TLS when it is asked."""

    def handle(self):
        line = self.request
        line.sendall(b"ready")
        while data := line.recv(65536):
            with open("requests", "ab") as log:
                log.write(data + b"\n")
            line.sendall(data.upper())
            if data == b"starttls":
                line = CONTEXT.wrap_socket(line, server_side=True)


open("requests", "w").close()
servers = [http.server.ThreadingHTTPServer(("127.0.0.1", 0), it) for it in (Secure, Web, Database)]
for server in servers:
    server.socket.listen(128)
    threading.Thread(target=server.serve_forever, daemon=True).start()
print(*(it.server_port for it in servers), flush=True)
sys.stdin.read()
