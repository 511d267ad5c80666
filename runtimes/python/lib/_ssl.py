"""Stands in for OpenSSL's module. The host's gateway speaks TLS for a block, and verifies every server by itself.

So the settings of a context change nothing, and there is no TLS for a server or between the sandbox's own processes.
"""

import os
from os import urandom as RAND_bytes  # noqa: F401

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Buffer
    from typing import Any, NoReturn, Self

# It is there only if the operator has listed a destination.
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"

# urllib3 warns of any name that does not start so.
OPENSSL_VERSION = "OpenSSL stand-in (the host speaks TLS for this sandbox)"
OPENSSL_VERSION_NUMBER = 0x30000000
OPENSSL_VERSION_INFO = _OPENSSL_API_VERSION = (3, 0, 0, 0, 0)
_DEFAULT_CIPHERS = ""
HAS_SNI = HAS_ECDH = HAS_TLSv1_2 = HAS_TLSv1_3 = True
HAS_NPN = HAS_ALPN = HAS_PSK = HAS_SSLv2 = HAS_SSLv3 = HAS_TLSv1 = HAS_TLSv1_1 = False
ENCODING_PEM, ENCODING_DER = 1, 2

CERT_NONE, CERT_OPTIONAL, CERT_REQUIRED = range(3)
PROTOCOL_TLS, PROTOCOL_TLSv1, PROTOCOL_TLSv1_1, PROTOCOL_TLSv1_2 = range(2, 6)
PROTOCOL_TLS_CLIENT, PROTOCOL_TLS_SERVER = 16, 17
PROTO_MINIMUM_SUPPORTED, PROTO_MAXIMUM_SUPPORTED = -2, -1
PROTO_SSLv3, PROTO_TLSv1, PROTO_TLSv1_1, PROTO_TLSv1_2, PROTO_TLSv1_3 = range(0x300, 0x305)
OP_ALL, OP_NO_SSLv2, OP_NO_TICKET, OP_NO_COMPRESSION = 0x80000050, 0, 1 << 14, 1 << 17
OP_NO_SSLv3, OP_NO_TLSv1, OP_NO_TLSv1_2, OP_NO_TLSv1_1, OP_NO_TLSv1_3 = (1 << bit for bit in range(25, 30))
VERIFY_DEFAULT, VERIFY_X509_STRICT, VERIFY_X509_PARTIAL_CHAIN = 0, 1 << 5, 1 << 19
SSL_ERROR_SSL, SSL_ERROR_WANT_READ, SSL_ERROR_WANT_WRITE, SSL_ERROR_EOF = 1, 2, 3, 8
HOSTFLAG_NEVER_CHECK_SUBJECT = 1 << 5

_SERVER_AUTH, _CLIENT_AUTH = "1.3.6.1.5.5.7.3.1", "1.3.6.1.5.5.7.3.2"
_PURPOSES = {
    _SERVER_AUTH: (129, "serverAuth", "TLS Web Server Authentication", _SERVER_AUTH),
    _CLIENT_AUTH: (130, "clientAuth", "TLS Web Client Authentication", _CLIENT_AUTH),
}


class SSLError(OSError):
    __module__ = "ssl"
    library, reason = "SSL", None

    def __str__(self) -> str:
        return self.strerror or super().__str__()


class SSLCertVerificationError(SSLError, ValueError): ...


SSLZeroReturnError, SSLWantReadError, SSLWantWriteError, SSLSyscallError, SSLEOFError = (
    type(f"SSL{kind}Error", (SSLError,), {}) for kind in ("ZeroReturn", "WantRead", "WantWrite", "Syscall", "EOF")
)


def _refuse(*_arguments: object, **_options: object) -> "NoReturn":
    raise SSLError(
        "this sandbox has no TLS of its own, so it has no servers or client certificates, and reaches only what the "
        "operator has listed: use a plain local connection, or ask for the Docker or Azure backend"
    )


nid2obj = RAND_add = RAND_status = _refuse


def get_default_verify_paths() -> tuple[str, str, str, str]:
    return "SSL_CERT_FILE", CERTIFICATES, "SSL_CERT_DIR", os.path.dirname(CERTIFICATES)


def txt2obj(text: str, name: bool = False) -> tuple[int, str, str, str]:
    return _PURPOSES.get(text) or _refuse()


class MemoryBIO:
    def __init__(self) -> None:
        self._held, self._has_ended = bytearray(), False

    @property
    def pending(self) -> int:
        return len(self._held)

    @property
    def eof(self) -> bool:
        return self._has_ended and not self._held

    def read(self, size: int = -1) -> bytes:
        data = bytes(self._held if size < 0 else self._held[:size])
        del self._held[: len(data)]
        return data

    def write(self, data: "Buffer") -> int:
        self._held += memoryview(data)
        return memoryview(data).nbytes

    def write_eof(self) -> None:
        self._has_ended = True


def _for_a_client(is_server: bool) -> "Any":
    if is_server or not os.path.exists(CERTIFICATES):
        _refuse()
    from _fumehood import tls

    return tls


class SSLSession:
    __init__ = _refuse


def _setting(name: str, default: int) -> property:
    """ssl.SSLContext reaches these through their descriptors."""
    return property(lambda self: vars(self).get(name, default), lambda self, value: vars(self).update({name: value}))


class _SSLContext:
    protocol = _setting("protocol", PROTOCOL_TLS)
    options = _setting("options", OP_ALL)
    verify_mode = _setting("verify_mode", CERT_NONE)
    verify_flags = _setting("verify_flags", VERIFY_DEFAULT)
    minimum_version = _setting("minimum_version", PROTO_TLSv1_2)
    maximum_version = _setting("maximum_version", PROTO_MAXIMUM_SUPPORTED)
    check_hostname = post_handshake_auth = False
    keylog_filename = None
    _host_flags = 0

    def __new__(cls, protocol: int) -> "Self":
        context = super().__new__(cls)
        vars(context)["protocol"] = protocol
        if protocol == PROTOCOL_TLS_CLIENT:
            vars(context).update(verify_mode=CERT_REQUIRED, check_hostname=True)
        return context

    def _ignore(self, *_arguments: object, **_options: object) -> None:
        """The host makes this choice."""

    set_default_verify_paths = load_verify_locations = set_ciphers = _set_alpn_protocols = _ignore
    load_cert_chain = _refuse

    def _wrap_socket(
        self, socket: object, server_side: bool, server_hostname: str | None = None, **_: object
    ) -> object:
        return _for_a_client(server_side).over_socket(self, server_hostname, socket)

    def _wrap_bio(
        self,
        incoming: MemoryBIO,
        outgoing: MemoryBIO,
        server_side: bool,
        server_hostname: str | None = None,
        **_: object,
    ) -> object:
        return _for_a_client(server_side).over_memory(self, server_hostname, incoming, outgoing)

    def cert_store_stats(self) -> dict[str, int]:
        return {"x509": 0, "crl": 0, "x509_ca": 0}
