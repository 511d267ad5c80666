"""The driver's line to the host, and the pipes that blocks write their output to.

The host sends one JSON object a line on standard input, and an empty line to interrupt a block. Each answer on standard
output is a line with a kind and a length, and then that many bytes.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
from typing import Any

CHUNK = 64 << 10
MOST_CHUNKS_IN_A_PIPE = 1024
LOOK_EVERY_MS = 10


class Host:
    def __init__(self) -> None:
        self.answers = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        (out, self.stdout), (err, self.stderr) = os.pipe(), os.pipe()
        self.pipes = {out: "out", err: "err"}
        for pipe in self.pipes:
            os.set_blocking(pipe, False)
        self.unread = bytearray()

    def send(self, kind: str, data: bytes = b"") -> None:
        self.answers.write(b"%s %d\n%s" % (kind.encode(), len(data), data))
        self.answers.flush()

    def send_error(self, text: str) -> None:
        """Adds `text` to the block's standard error."""
        self.drain()
        data = text.encode(errors="backslashreplace")
        for start in range(0, len(data), CHUNK):
            self.send("err", data[start : start + CHUNK])

    def next_request(self) -> dict[str, Any]:
        # An interruption may have come too late for its block.
        while b"\n" not in self.unread.lstrip():
            self.read()
        line, _, self.unread = self.unread.lstrip().partition(b"\n")
        request: dict[str, Any] = json.loads(line)
        return request

    def read(self) -> None:
        data = os.read(0, CHUNK)
        if not data:  # The host is gone.
            os.killpg(0, signal.SIGKILL)
        self.unread += data

    def wait(self, *others: int) -> bool:
        """Passes output on, until there is some, one of `others` can be read, or a moment has passed.

        Returns whether the host has interrupted the block.
        """
        poller = select.poll()
        for source in (0, *self.pipes, *others):
            poller.register(source, select.POLLIN)
        if 0 in dict(poller.poll(LOOK_EVERY_MS)):
            self.read()
        self.forward_output()
        return self.is_interrupted()

    def is_interrupted(self) -> bool:
        return self.unread.startswith(b"\n")

    def forward_output(self) -> bool:
        """Returns whether there was any."""
        found = False
        for pipe, kind in self.pipes.items():
            with contextlib.suppress(BlockingIOError):
                self.send(kind, os.read(pipe, CHUNK))
                found = True
        return found

    def drain(self) -> None:
        # A block can enlarge a pipe, but only so far, and a job that it left can write for ever.
        for _ in range(MOST_CHUNKS_IN_A_PIPE):
            if not self.forward_output():
                break
