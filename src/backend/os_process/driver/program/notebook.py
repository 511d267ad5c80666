"""The driver's end of a notebook: it starts an ipykernel, and talks to it over Unix sockets in a private directory."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import signal
import sys
import tempfile
import traceback
from typing import Any, NoReturn

from . import interpreter
from .host import Host
from .processes import BlockProcesses, exit_code

BINARY_TYPES = ("image/png", "image/jpeg")
MEDIA_TYPES = (*BINARY_TYPES, "image/svg+xml", "text/html", "text/markdown", "text/latex", "application/json")
CONNECTION_FILE = "connection.json"


class Notebook:
    def __init__(self, host: Host, work_dir: str, max_artifacts: int) -> None:
        """Returns when the interpreter is ready, and ends the driver if it cannot be."""
        sys.modules["debugpy"] = None  # type: ignore[assignment]  # It is slow to load, and nobody can attach.
        try:
            import ipykernel  # noqa: F401
            from jupyter_client.blocking.client import BlockingKernelClient
            from jupyter_client.connect import write_connection_file
        except ImportError as error:
            sys.exit(f"{error}; install ipykernel for {sys.executable}")

        self.host, self.max_artifacts = host, max_artifacts
        self.status: int | None = None
        # Sockets are named from inside the directory, since their paths must be short.
        os.chdir(tempfile.mkdtemp(prefix="notebook-"))
        write_connection_file(CONNECTION_FILE, ip="socket", transport="ipc", key=os.urandom(16).hex().encode())
        self.pid = os.fork()
        if self.pid == 0:
            self.become_interpreter(work_dir)
        self.client = BlockingKernelClient(connection_file=CONNECTION_FILE)
        self.client.load_connection_file()
        self.client.start_channels(stdin=False, hb=False, control=False)
        self.broadcasts = self.client.iopub_channel
        self.await_start()

    def become_interpreter(self, work_dir: str) -> NoReturn:
        try:
            for target, source in enumerate((os.open(os.devnull, os.O_RDONLY), self.host.stdout, self.host.stderr)):
                os.dup2(source, target)
            self.host.answers.close()
            interpreter.serve(os.path.abspath(CONNECTION_FILE), work_dir)
        except BaseException:
            traceback.print_exc()
        os._exit(1)

    def await_start(self) -> None:
        """Broadcasts arrive while ipykernel still prints its banner, and a reply only once it serves."""
        while not self.has_ended():
            self.host.wait()
            self.client.kernel_info()
            if self.client.shell_channel.socket.poll(100) and self.broadcasts.socket.poll(100):
                return self.host.drain()
        self.host.drain()
        sys.exit("the interpreter ended as it started")

    def has_ended(self) -> bool:
        if self.status is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self.status = exit_code(os.waitstatus_to_exitcode(status)) if pid else None
        return self.status is not None

    def signal(self, number: int) -> None:
        if not self.has_ended():
            os.kill(self.pid, number)

    def run(self, source: str, processes: BlockProcesses) -> int:
        """Runs a cell. Between cells the interpreter is stopped."""
        self.signal(signal.SIGCONT)
        code = self.follow(source, processes)
        self.signal(signal.SIGSTOP)
        return code

    def follow(self, source: str, processes: BlockProcesses) -> int:
        # Replies say nothing that the broadcasts do not.
        while self.client.shell_channel.msg_ready():
            self.client.shell_channel.get_msg()
        cell = self.client.execute(source, allow_stdin=False, stop_on_error=False)
        code, can_interrupt = 0, False
        while not self.has_ended():
            if self.host.wait(self.broadcasts.socket.fileno()) and can_interrupt:
                can_interrupt = False
                processes.interrupt(self.pid)
            while self.broadcasts.msg_ready():
                message = self.broadcasts.get_msg()
                kind, content = message["msg_type"], message["content"]
                if message["parent_header"].get("msg_id") != cell:
                    continue
                if kind == "execute_input":
                    can_interrupt = True
                elif kind in ("display_data", "update_display_data", "execute_result"):
                    self.send_artifacts(content["data"])
                elif kind == "error" and content["ename"] != "SystemExit":
                    self.host.send_error("".join(part.rstrip("\n") + "\n" for part in content["traceback"]))
                elif kind == interpreter.EXIT_CODE:
                    code = content["code"] or code
                elif kind == "status" and content["execution_state"] == "idle":
                    return code
        return self.status or 0

    def send_artifacts(self, forms: dict[str, Any]) -> None:
        for media_type in filter(forms.__contains__, MEDIA_TYPES):
            form = forms[media_type]
            data = (json.dumps(form) if media_type == "application/json" else str(form)).encode(errors="replace")
            if media_type in BINARY_TYPES:
                with contextlib.suppress(ValueError):  # The host will say that it is no image.
                    data = base64.b64decode(data)
            if len(data) > self.max_artifacts:
                self.host.send("large")
            else:
                self.host.send(media_type, data)
