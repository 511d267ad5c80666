"""A TLS connection as `ssl` expects one. The host's gateway does the handshake, the verifying and the encrypting.

This side asks for that and then passes plain text. The other side is `crates/network/src/relay.rs`.
"""

import _socket
import _ssl
import _weakref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Buffer

_START = b"\0fumehood-tls\0\r\n"
_HEAD_BYTES = len(_START) + 4


class _SocketLine:
    def __init__(self, socket: _socket.socket) -> None:
        # The socket owns this.
        self._socket = _weakref.ref(socket)

    def _own(self) -> _socket.socket:
        if (socket := self._socket()) is None:
            raise _ssl.SSLError(_ssl.SSL_ERROR_SSL, "Underlying socket has been closed.")
        return socket

    def read_into(self, buffer: memoryview) -> int:
        try:
            return _socket.socket.recv_into(self._own(), buffer)
        except BlockingIOError:
            raise _ssl.SSLWantReadError(_ssl.SSL_ERROR_WANT_READ, "The operation did not complete (read)") from None

    def write(self, data: "Buffer") -> int:
        try:
            return _socket.socket.send(self._own(), data)
        except BlockingIOError:
            raise _ssl.SSLWantWriteError(_ssl.SSL_ERROR_WANT_WRITE, "The operation did not complete (write)") from None


class _MemoryLine:
    def __init__(self, incoming: "_ssl.MemoryBIO", outgoing: "_ssl.MemoryBIO") -> None:
        self._incoming, self.write = incoming, outgoing.write

    def read_into(self, buffer: memoryview) -> int:
        if not self._incoming.pending and not self._incoming.eof:
            raise _ssl.SSLWantReadError(_ssl.SSL_ERROR_WANT_READ, "The operation did not complete (read)")
        data = self._incoming.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class _Certificate:
    def __init__(self, der: bytes) -> None:
        self._der = der

    def public_bytes(self, _encoding: int = 0) -> bytes:
        return self._der


class Connection:
    server_side = session_reused = False
    session = None

    def __init__(self, context: object, name: str | None, line: _SocketLine | _MemoryLine) -> None:
        self.context, self.server_hostname, self._line = context, name, line
        self._has_asked, self._answer = False, b""
        # The version, the cipher and the server's certificate.
        self._agreed: tuple[str, str, bytes] | None = None

    def _receive(self, total: int) -> None:
        while len(self._answer) < total:
            buffer = memoryview(bytearray(total - len(self._answer)))
            if not (count := self._line.read_into(buffer)):
                raise _ssl.SSLEOFError(_ssl.SSL_ERROR_EOF, "EOF occurred in violation of protocol")
            self._answer += buffer[:count]

    def do_handshake(self) -> None:
        if self._agreed:
            return
        if not self._has_asked:
            self._line.write(_START + (self.server_hostname or "").encode())
            self._has_asked = True
        self._receive(_HEAD_BYTES)
        if not self._answer.startswith(_START):
            raise _ssl.SSLError(_ssl.SSL_ERROR_SSL, "TLS reaches only the destinations that the operator has listed")
        self._receive(_HEAD_BYTES + int.from_bytes(self._answer[len(_START) : _HEAD_BYTES]))
        verdict, rest = self._answer[_HEAD_BYTES:].split(b" ", 1)
        if verdict == b"certificate":
            message = f"[SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed: {rest.decode()}"
            error = _ssl.SSLCertVerificationError(_ssl.SSL_ERROR_SSL, message)
            vars(error).update(reason="CERTIFICATE_VERIFY_FAILED", verify_code=1, verify_message=rest.decode())
            raise error
        if verdict != b"ok":
            raise _ssl.SSLError(_ssl.SSL_ERROR_SSL, rest.decode())
        version, cipher, certificate = rest.split(b" ", 2)
        self._agreed = (version.decode().replace("_", "."), cipher.decode().replace("TLS13", "TLS"), certificate)

    def read(self, length: int, buffer: "Buffer | None" = None) -> bytes | int:
        self.do_handshake()
        if buffer is not None:
            return self._line.read_into(memoryview(buffer).cast("B")[: length if length > 0 else None])
        room = memoryview(bytearray(min(length, 1 << 16)))
        return bytes(room[: self._line.read_into(room)]) if length else b""

    def write(self, data: "Buffer") -> int:
        self.do_handshake()
        return self._line.write(data)

    def getpeercert(self, binary_form: bool = False) -> bytes | dict[str, object]:
        """The dictionary has only the name that the host has verified."""
        if not self._agreed:
            raise ValueError("handshake not done yet")
        name = self.server_hostname or ""
        kind = "IP Address" if ":" in name or name.replace(".", "").isdigit() else "DNS"
        return self._agreed[2] if binary_form else {"subjectAltName": ((kind, name),)}

    def get_verified_chain(self) -> list[_Certificate] | None:
        return self._agreed and [_Certificate(self._agreed[2])]

    def version(self) -> str | None:
        return self._agreed and self._agreed[0]

    def cipher(self) -> tuple[str, str, int] | None:
        return self._agreed and (self._agreed[1], self._agreed[0], 128 if "AES_128" in self._agreed[1] else 256)

    def pending(self) -> int:
        return 0

    def shutdown(self) -> _socket.socket | None:
        return self._line._own() if isinstance(self._line, _SocketLine) else None

    def _nothing(self, *_arguments: object) -> None:
        """None of these is agreed on."""

    get_unverified_chain = get_verified_chain
    selected_alpn_protocol = shared_ciphers = compression = get_channel_binding = _nothing


def over_socket(context: object, name: str | None, socket: _socket.socket) -> Connection:
    return Connection(context, name, _SocketLine(socket))


def over_memory(
    context: object, name: str | None, incoming: "_ssl.MemoryBIO", outgoing: "_ssl.MemoryBIO"
) -> Connection:
    return Connection(context, name, _MemoryLine(incoming, outgoing))
