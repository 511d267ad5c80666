"""Runs in a Python pool's kernel: starts a command, and makes its exit code and output the cell's value.

The value is used, and not the cell's own output, because the service cuts that short without saying so.
"""

import base64
import json
import os
import selectors
import subprocess
import tempfile


def relay(argv: "list[str]", stdin: str, keep: int) -> str:
    """Runs `argv`, keeping the first and last `keep` bytes of each stream."""
    with tempfile.TemporaryFile() as source:
        source.write(base64.b64decode(stdin))
        source.seek(0)
        pipe = subprocess.PIPE
        process = subprocess.Popen(argv, stdin=source, stdout=pipe, stderr=pipe)

    heads: list[tuple[int, bytearray]] = []
    tails = {1: bytearray(), 2: bytearray()}
    room = {1: keep, 2: keep}
    dropped = 0
    with process, selectors.DefaultSelector() as selector:
        for stream, file in ((1, process.stdout), (2, process.stderr)):
            assert file is not None
            selector.register(file, selectors.EVENT_READ, stream)
        # A process that has left the block's group may hold the pipes open, or write to them, for ever.
        reads_after_exit = 64
        while selector.get_map() and reads_after_exit:
            exited = process.poll() is not None
            reads_after_exit -= exited
            for key, _ in selector.select(0 if exited else 0.1):
                stream, data = key.data, os.read(key.fd, 65536)
                if not data:
                    selector.unregister(key.fileobj)
                head, rest = data[: room[stream]], data[room[stream] :]
                room[stream] -= len(head)
                if heads and heads[-1][0] == stream:
                    heads[-1][1].extend(head)
                elif head:
                    heads.append((stream, bytearray(head)))
                tail = tails[stream]
                tail.extend(rest)
                dropped += max(0, len(tail) - keep)
                del tail[:-keep]

    code = process.returncode
    report = {
        "code": code if code >= 0 else 128 - code,
        "dropped": dropped,
        "output": [(stream, encode(data)) for stream, data in [*heads, *tails.items()]],
    }
    return encode(json.dumps(report).encode())


def encode(data: "bytes | bytearray") -> str:
    return base64.b64encode(data).decode()
