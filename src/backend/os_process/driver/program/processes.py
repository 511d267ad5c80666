"""Finds and ends the processes that a block started."""

from __future__ import annotations

import contextlib
import os
import signal


def exit_code(status: int) -> int:
    return 128 - status if status < 0 else status


def parents() -> dict[int, int]:
    """Every process, with its parent."""
    found = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            found[int(name)] = int(stat.read().rpartition(b")")[2].split()[1])
    return found


class BlockProcesses:
    """Made as a block begins. In a container any process may be its own, and on the host only the driver's group."""

    def __init__(self, residents: set[int], *, is_contained: bool, keeps_jobs: bool) -> None:
        self.spared = {1, os.getpid(), *residents}
        self.is_contained = is_contained
        self.earlier_jobs = parents().keys() - self.spared if keeps_jobs else set()

    def find(self) -> set[int]:
        parent_of = parents()
        jobs = set(self.earlier_jobs)
        while children := {pid for pid, parent in parent_of.items() if parent in jobs} - jobs - self.spared:
            jobs |= children
        return set(filter(self.is_in_reach, parent_of.keys() - self.spared - jobs))

    def is_in_reach(self, pid: int) -> bool:
        try:
            return self.is_contained or os.getpgid(pid) == os.getpgrp()
        except OSError:
            return False

    def interrupt(self, resident: int) -> None:
        """As Ctrl-C, but the resident need not wait for its children to heed it."""
        children = self.find()
        kill({resident}, signal.SIGINT)
        kill(children, signal.SIGKILL)

    def end(self) -> None:
        ended: set[int] = set()
        while found := self.find() - ended:
            kill(found, signal.SIGKILL)
            ended |= found


def kill(pids: set[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, number)
