"""Runs a session's blocks among the residents that outlive them: a notebook's interpreter and a kept shell."""

from __future__ import annotations

import os
import subprocess
from typing import Any

from .host import Host
from .kept_shell import KeptShell
from .notebook import Notebook
from .processes import BlockProcesses, exit_code


class Driver:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.host = Host()
        self.work_dir = os.getcwd()
        self.notebook = Notebook(self.host, self.work_dir, settings["max_artifacts"]) if settings["notebook"] else None
        self.shell: KeptShell | None = None

    def serve(self) -> None:
        self.host.send("ready")
        while True:
            code = self.run_block(self.host.next_request())
            self.host.drain()
            if self.notebook and self.notebook.has_ended():
                return self.host.send("died", b"%d" % code)
            if self.shell and not self.shell.is_alive():
                self.shell = None
            self.host.send("done-with-shell" if self.shell else "done", b"%d" % code)

    def run_block(self, request: dict[str, Any]) -> int:
        if "script" in request and not self.shell:
            self.shell = KeptShell(self.host, self.work_dir, self.settings["shell_loop"])
        residents = {resident.pid for resident in (self.notebook, self.shell) if resident}
        keeps_jobs = self.settings["keeps_jobs"]
        processes = BlockProcesses(residents, is_contained=self.settings["contained"], keeps_jobs=keeps_jobs)
        if "cell" in request and self.notebook:
            code = self.notebook.run(request["cell"], processes)
        elif "script" in request and self.shell:
            code = self.shell.run(request["script"], request["text"], processes)
        else:
            code = self.run_command(request["argv"], request["stdin"])
        if self.host.is_interrupted() or not keeps_jobs:
            processes.end()
        return code

    def run_command(self, argv: list[str], text: str) -> int:
        host = self.host
        with open(os.memfd_create("stdin"), "w+b") as stdin:
            stdin.write(text.encode())
            stdin.seek(0)
            command = subprocess.Popen(
                argv, cwd=self.work_dir, stdin=stdin, stdout=host.stdout, stderr=host.stderr, start_new_session=True
            )
        while command.poll() is None:
            if host.wait():
                command.kill()
        return exit_code(command.returncode)
