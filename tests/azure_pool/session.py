"""One session of the stand-in pool: a directory that plays /mnt/data, and the processes that use it."""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Result:
    status: str
    stdout: str = ""
    stderr: str = ""
    value: object = None


class Session:
    def __init__(self, data: Path) -> None:
        self.data = data
        self.kernel: subprocess.Popen[str] | None = None
        self.started: list[subprocess.Popen[str]] = []
        self.tmp = data.with_name("tmp")
        data.mkdir(parents=True)
        self.tmp.mkdir()

    def relocate(self, text: str) -> str:
        """Turns the paths of a real session into this one's."""
        return text.replace("/tmp/fumehood-", f"{self.tmp}/").replace("/mnt/data", str(self.data))

    def start(self, argv: list[str]) -> "subprocess.Popen[str]":
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            argv,
            cwd=self.data.parent,
            env={"PATH": "/usr/local/bin:/usr/bin:/bin:" + os.path.dirname(sys.executable)},
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def run_cell(self, code: str, timeout: float) -> Result:
        if self.kernel is None:
            self.kernel = self.start([sys.executable, str(Path(__file__).with_name("interpreter.py"))])
        kernel = self.kernel
        assert kernel.stdin is not None and kernel.stdout is not None
        print(json.dumps(self.relocate(code)), file=kernel.stdin, flush=True)
        if not select.select([kernel.stdout], [], [], timeout)[0]:
            self.kernel = None  # Nothing promises that the cell stops, so here it goes on.
            return Result("Failed", stderr="Request timed out waiting for code execution to complete")
        line = kernel.stdout.readline()
        if not line:
            self.stop()
            return Result("Failed", stderr="Kernel restarted")
        answer = json.loads(line)
        status = "Succeeded" if answer["ok"] else "Failed"
        return Result(status, answer["stdout"], answer["stderr"], answer["value"])

    def run_command(self, argv: list[str], stdin: str, timeout: float) -> Result:
        process = self.start([self.relocate(word) for word in argv])
        try:
            stdout, stderr = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            self.stop()
            return Result("Failed", stderr="Request timed out waiting for the command to complete")
        return Result(str(process.returncode), stdout, stderr)

    def stop(self) -> None:
        """Kills every process that this session started, whichever group it has moved to."""
        leaders = {process.pid for process in self.started if process.poll() is None}
        for entry in os.listdir("/proc"):
            with contextlib.suppress(ValueError, OSError):
                if os.getsid(int(entry)) in leaders:
                    os.kill(int(entry), signal.SIGKILL)
        self.kernel, self.started = None, []

    def delete(self) -> None:
        self.stop()
        shutil.rmtree(self.data.parent, ignore_errors=True)
