"""Carries a container's connections to the host's gateway, which is a proxy on a Unix socket and judges all of them.

The first argument is that socket. Each other is `ADDRESS PORT DESTINATION`, for a listener that asks the proxy for
that destination, or `ADDRESS PORT`, for one whose callers speak to the proxy themselves.
"""

import asyncio
import contextlib
import functools
import os
import socket
import sys
from typing import Dict, List  # noqa: UP035 - the image's Python may be old


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while True:
        data = await reader.read(1 << 18)
        if not data:
            writer.write_eof()
            return
        writer.write(data)
        await writer.drain()


async def carry(destination: str, from_block: asyncio.StreamReader, to_block: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError, EOFError), contextlib.closing(to_block):
        from_host, to_host = await asyncio.open_unix_connection(sys.argv[1])
        with contextlib.closing(to_host):
            if destination:
                to_host.write(f"CONNECT {destination} HTTP/1.1\r\n\r\n".encode())
                if not (await from_host.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200"):
                    return
            await asyncio.gather(copy(from_block, to_host), copy(from_host, to_block))


async def serve(listeners: Dict[socket.socket, str]) -> None:  # noqa: UP006
    servers = [await asyncio.start_server(functools.partial(carry, to), sock=it) for it, to in listeners.items()]
    await asyncio.gather(*(it.serve_forever() for it in servers))


def main(places: List[str]) -> None:  # noqa: UP006
    listeners = {}
    for address, port, *destination in map(str.split, places):
        listener = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        listener.bind((address, int(port)))
        listener.listen()
        listeners[listener] = "".join(destination)
    if not os.fork():
        os.setsid()
        for descriptor in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        asyncio.run(serve(listeners))


main(sys.argv[2:])
