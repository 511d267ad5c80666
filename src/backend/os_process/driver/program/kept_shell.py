"""The driver's end of a kept shell, which runs `kept_shell.sh`."""

from __future__ import annotations

import contextlib
import fcntl
import os
import subprocess

from .host import Host
from .processes import BlockProcesses, exit_code

# Scripts choose descriptors below 10 for themselves, and bash those just above.
FIRST_DESCRIPTOR = 40


class KeptShell:
    def __init__(self, host: Host, work_dir: str, loop: str) -> None:
        self.host, self.work_dir = host, work_dir
        (paths, self.paths), (self.codes, codes) = os.pipe(), os.pipe()
        os.set_blocking(self.codes, False)
        script = os.memfd_create("kept shell")
        os.write(script, loop.encode())
        ends = (paths, codes, host.stdout, host.stderr, script)
        first = min(FIRST_DESCRIPTOR, os.sysconf("SC_OPEN_MAX") // 2)
        given = [fcntl.fcntl(end, fcntl.F_DUPFD, first) for end in ends]
        self.process = subprocess.Popen(
            ["bash", f"/dev/fd/{given[-1]}", *map(str, given)],
            cwd=work_dir,
            stdin=subprocess.DEVNULL,
            stdout=host.stdout,
            stderr=host.stderr,
            pass_fds=given,
            start_new_session=True,
        )
        self.pid = self.process.pid
        for descriptor in (paths, codes, script, *given):
            os.close(descriptor)

    def __del__(self) -> None:
        os.close(self.paths)
        os.close(self.codes)

    def is_alive(self) -> bool:
        return self.process.poll() is None

    def run(self, path: str, code: str | None, processes: BlockProcesses) -> int:
        """Runs the script at `path`, after writing `code` there if the block is not a file already."""
        path = os.path.join(self.work_dir, path)
        if code is not None:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
            with open(path, "xb") as script:
                script.write(code.encode())
        with contextlib.suppress(BrokenPipeError):
            os.write(self.paths, os.fsencode(path) + b"\0")
        can_interrupt = True
        while self.is_alive():
            if self.host.wait(self.codes) and can_interrupt:
                can_interrupt = False
                processes.interrupt(self.pid)
            with contextlib.suppress(BlockingIOError, ValueError):
                return int(os.read(self.codes, 16)) & 0xFF
        return exit_code(self.process.returncode)
