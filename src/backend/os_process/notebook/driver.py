"""Runs a stateful session's blocks in an ipykernel, and is the host's only line to it.

The host sends one JSON object a line on standard input. Each answer on standard output is a line with a kind and a
length, and then that many bytes. The kernel listens on Unix sockets in a private directory, and on no port.
"""

from __future__ import annotations

import os
import sys

WORK_DIR = os.getcwd()
# No file of a block's may stand in for a module that the kernel needs.
sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != WORK_DIR]
sys.modules["debugpy"] = None  # type: ignore[assignment]  # It is slow to load, and nobody can attach.

import asyncio
import base64
import contextlib
import json
import signal
import subprocess
import tempfile
import traceback
import warnings
from typing import Any, NoReturn

try:
    import psutil
    import zmq
    from ipykernel import iostream, kernelapp
    from jupyter_client.blocking.client import BlockingKernelClient
    from jupyter_client.connect import write_connection_file
    from tornado.ioloop import IOLoop
    from traitlets.config import Config
except ImportError as error:
    sys.exit(f"{error}; install ipykernel for {sys.executable}")

BINARY_TYPES = ("image/png", "image/jpeg")
MEDIA_TYPES = (*BINARY_TYPES, "image/svg+xml", "text/html", "text/markdown", "text/latex", "application/json")
CONNECTION_FILE = "connection.json"
CHUNK = 64 << 10
MOST_CHUNKS_IN_A_PIPE = 1024
LOOK_EVERY_MS = 10


def send(kind: str, data: bytes = b"") -> None:
    answers.write(b"%s %d\n%s" % (kind.encode(), len(data), data))
    answers.flush()


class Broadcaster(iostream.IOPubThread):
    def __init__(self, socket: object, **options: object) -> None:
        # The pipe for forked children is a TCP port. Their output needs none, since it goes to ours.
        super().__init__(socket, **{**options, "pipe": False})


class Application(kernelapp.IPKernelApp):
    def init_heartbeat(self) -> None:
        """The driver watches the process itself."""


def print_text(message: dict[str, Any]) -> dict[str, Any]:
    """Puts a displayed object's text in its place among what the block prints."""
    if (text := message["content"].get("data", {}).get("text/plain")) is not None:
        print(text)
    return message


def wake_on_signals() -> None:
    """A loop with any signal handler wakes at every signal. Otherwise a cell that awaits misses an interruption."""
    asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, lambda: None)


def be_kernel() -> None:
    vars(kernelapp)["IOPubThread"] = Broadcaster
    config = Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.colors = "nocolor"
    config.InteractiveShell.xmode = "Plain"
    # With no stream class, output goes straight to the pipes, in order with that of child processes.
    app: Any = Application.instance(
        config=config, connection_file=os.path.abspath(CONNECTION_FILE), outstream_class=None
    )
    app.initialize([])
    app.shell.display_pub.register_hook(print_text)
    app.shell.displayhook.register_hook(print_text)
    app.shell.user_ns.update(exit=sys.exit, quit=sys.exit)
    warnings.filterwarnings("ignore", "To exit: use")
    os.chdir(WORK_DIR)
    sys.path.insert(0, WORK_DIR)
    IOLoop.current().add_callback(wake_on_signals)
    app.start()


def exit_code(status: int) -> int:
    return 128 - status if status < 0 else status


class Driver:
    def __init__(self) -> None:
        # Sockets are named from inside the directory, since their paths must be short.
        os.chdir(tempfile.mkdtemp(prefix="kernel-"))
        write_connection_file(CONNECTION_FILE, ip="socket", transport="ipc", key=os.urandom(16).hex().encode())
        (out, self.stdout), (err, self.stderr) = os.pipe(), os.pipe()
        self.pipes = {out: "out", err: "err"}
        self.kernel = os.fork()
        if self.kernel == 0:
            self.become_kernel()
        for pipe in self.pipes:
            os.set_blocking(pipe, False)
        self.kernel_status: int | None = None
        self.unread = bytearray()
        self.request: dict[str, Any] = {}
        self.client = BlockingKernelClient(connection_file=CONNECTION_FILE)
        self.client.load_connection_file()
        self.client.start_channels(stdin=False, hb=False, control=False)
        self.poller = zmq.Poller()
        for source in (0, *self.pipes, self.client.iopub_channel.socket):
            self.poller.register(source, zmq.POLLIN)

    def become_kernel(self) -> NoReturn:
        try:
            for target, source in enumerate((os.open(os.devnull, os.O_RDONLY), self.stdout, self.stderr)):
                os.dup2(source, target)
            answers.close()
            be_kernel()
        except BaseException:
            traceback.print_exc()
        os._exit(1)

    def kernel_has_ended(self) -> bool:
        if self.kernel_status is None:
            pid, status = os.waitpid(self.kernel, os.WNOHANG)
            self.kernel_status = exit_code(os.waitstatus_to_exitcode(status)) if pid else None
        return self.kernel_status is not None

    def signal_kernel(self, number: int) -> None:
        if not self.kernel_has_ended():
            os.kill(self.kernel, number)

    def await_kernel(self) -> None:
        """It is ready once its broadcasts arrive."""
        while not self.kernel_has_ended():
            if 0 in dict(self.poller.poll(0)):
                self.read_requests()
            self.client.kernel_info()
            if self.client.iopub_channel.socket.poll(100):
                self.forward_output()
                return send("ready")
        self.forward_output()
        sys.exit("the kernel ended as it started")

    def serve(self) -> None:
        while not self.kernel_has_ended():
            while b"\n" not in self.unread:
                self.read_requests()
            line, _, self.unread = self.unread.partition(b"\n")
            if not line:  # An interruption that came too late.
                continue
            self.request = json.loads(line)
            code = self.run_cell() if "code" in self.request else self.run_command()
            self.signal_kernel(signal.SIGSTOP)
            self.end_others()
            # A block can enlarge a pipe, but only so far.
            for _ in range(MOST_CHUNKS_IN_A_PIPE):
                if not self.forward_output():
                    break
            send("died" if self.kernel_has_ended() else "done", b"%d" % code)

    def read_requests(self) -> None:
        data = os.read(0, CHUNK)
        if not data:  # The host is gone.
            os.killpg(0, signal.SIGKILL)
        self.unread += data

    def wait(self) -> bool:
        """Passes output on for a moment. Returns whether the host has interrupted the block, by an empty line."""
        if 0 in dict(self.poller.poll(LOOK_EVERY_MS)):
            self.read_requests()
        self.forward_output()
        return self.unread.startswith(b"\n")

    def forward_output(self) -> bool:
        """Returns whether there was any."""
        found = False
        for pipe, kind in self.pipes.items():
            with contextlib.suppress(BlockingIOError):
                send(kind, os.read(pipe, CHUNK))
                found = True
        return found

    def run_command(self) -> int:
        self.poller.modify(self.client.iopub_channel.socket, 0)
        with tempfile.TemporaryFile(dir=".") as stdin:
            stdin.write(self.request["stdin"].encode())
            stdin.seek(0)
            shell = subprocess.Popen(
                self.request["argv"],
                cwd=WORK_DIR,
                stdin=stdin,
                stdout=self.stdout,
                stderr=self.stderr,
                start_new_session=True,
            )
        while shell.poll() is None:
            if self.wait():
                shell.kill()
        self.poller.register(self.client.iopub_channel.socket, zmq.POLLIN)
        return exit_code(shell.returncode)

    def run_cell(self) -> int:
        self.signal_kernel(signal.SIGCONT)
        # Replies say nothing that the broadcasts do not.
        while self.client.shell_channel.msg_ready():
            self.client.shell_channel.get_msg()
        cell = self.client.execute(self.request["code"], allow_stdin=False, stop_on_error=False)
        code, can_interrupt = 0, False
        while not self.kernel_has_ended():
            if self.wait() and can_interrupt:
                can_interrupt = False
                self.signal_kernel(signal.SIGINT)
                self.end_others()
            while self.client.iopub_channel.msg_ready():
                message = self.client.iopub_channel.get_msg()
                kind, content = message["msg_type"], message["content"]
                if message["parent_header"].get("msg_id") != cell:
                    continue
                if kind == "execute_input":
                    can_interrupt = True
                elif kind in ("display_data", "update_display_data", "execute_result"):
                    self.send_artifacts(content["data"])
                elif kind == "error":
                    code = self.report(content)
                elif kind == "status" and content["execution_state"] == "idle":
                    return code
        return self.kernel_status or 0

    def send_artifacts(self, forms: dict[str, Any]) -> None:
        for media_type in filter(forms.__contains__, MEDIA_TYPES):
            form = forms[media_type]
            data = (json.dumps(form) if media_type == "application/json" else str(form)).encode(errors="replace")
            if media_type in BINARY_TYPES:
                with contextlib.suppress(ValueError):  # The host will say that it is no image.
                    data = base64.b64decode(data)
            if len(data) > self.request["limit"]:
                send("large")
            else:
                send(media_type, data)

    def report(self, error: dict[str, Any]) -> int:
        """Prints an uncaught exception, and returns the exit code that a script would have had."""
        text = "\n".join(part.rstrip("\n") for part in error["traceback"])
        if error["ename"] == "SystemExit":
            text = error["evalue"]
            with contextlib.suppress(ValueError):
                return 0 if text in ("", "None") else int(text) & 0xFF
        self.forward_output()
        data = f"{text}\n".encode(errors="backslashreplace")
        for start in range(0, len(data), CHUNK):
            send("err", data[start : start + CHUNK])
        return 1

    def end_others(self) -> None:
        """Kills what the block started: in a container all that it can, and on the host its process group."""
        spared = {1, os.getpid(), self.kernel}
        while found := set(psutil.pids()) - spared:
            spared |= found
            killed = False
            for pid in found:
                with contextlib.suppress(OSError):
                    if self.request["contained"] or os.getpgid(pid) == os.getpgrp():
                        os.kill(pid, signal.SIGKILL)
                        killed = True
            if not killed:
                return


answers = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
driver = Driver()
driver.await_kernel()
driver.serve()
