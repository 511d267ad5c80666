"""Stands in for OpenSSL's module: key derivation and its spellings of names, over CPython's own hashes."""

from _operator import _compare_digest as compare_digest  # noqa: F401
from _operator import index
from _sha2 import sha256 as openssl_sha256  # type: ignore[import-not-found]  # noqa: F401

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn, Protocol, Self

    from _typeshed import ReadableBuffer

    class Hash(Protocol):
        name: str
        block_size: int
        digest_size: int

        def copy(self) -> Self: ...
        def update(self, data: bytes, /) -> None: ...
        def digest(self) -> bytes: ...


_INT_MAX = 2**31 - 1
_SCRYPT_DEFAULT_MEMORY = 32 << 20
_NAMES = "md5 sha1 sha224 sha256 sha384 sha512 sha3_224 sha3_256 sha3_384 sha3_512 shake_128 shake_256 blake2b blake2s"
_RARE_NAMES = "ripemd160 sha512_224 sha512_256 sm3".split()  # noqa: SIM905

openssl_md_meth_names = frozenset(_NAMES.split() + _RARE_NAMES)
_SPELLINGS = {name.replace("_", ""): name for name in openssl_md_meth_names}
_SPELLINGS |= {"blake2b512": "blake2b", "blake2s256": "blake2s"}


class UnsupportedDigestmodError(ValueError):
    pass


def get_fips_mode() -> int:
    return 0


def new(name: str, *data: "ReadableBuffer", **options: object) -> "Hash":
    from importlib import import_module

    if not isinstance(name, str):
        raise TypeError("name must be a string")
    usual = _SPELLINGS.get(name.lower().replace("sha2-", "sha").translate(dict.fromkeys(b"-_/")))
    if usual is None:
        raise UnsupportedDigestmodError(f"unsupported hash type {name}")
    home = import_module("_fumehood.rare_hashes" if usual in _RARE_NAMES else "hashlib")
    made: Hash = getattr(home, usual)(*data, **options)
    return made


def hmac_new(*_arguments: object, **_options: object) -> "NoReturn":
    """The hmac module answers this error with its own implementation."""
    raise UnsupportedDigestmodError


hmac_digest = hmac_new


def pbkdf2_hmac(
    hash_name: str, password: "ReadableBuffer", salt: "ReadableBuffer", iterations: int, dklen: int | None = None
) -> bytes:
    """Password based key derivation function 2 (PKCS #5 v2.0) with HMAC as pseudorandom function."""
    import _fumehood_kdf

    key, salt = _bytes_of(password), _bytes_of(salt)
    inner, outer = new(hash_name), new(hash_name)
    size = inner.digest_size
    length = size if dklen is None else index(dklen)
    for what, value in ("iteration value", index(iterations)), ("key length", length):
        if value < 1:
            raise ValueError(f"{what} must be greater than 0.")
        if value > _INT_MAX:
            raise OverflowError(f"{what} is too great.")
    if len(key) > inner.block_size:
        key = new(hash_name, key).digest()
    inner_pad, outer_pad = (bytes(byte ^ mask for byte in key.ljust(inner.block_size, b"\0")) for mask in (0x36, 0x5C))
    inner.update(inner_pad)
    outer.update(outer_pad)

    def sign(message: bytes) -> bytes:
        first, second = inner.copy(), outer.copy()
        first.update(message)
        second.update(first.digest())
        return second.digest()

    def derive(number: int) -> bytes:
        link = sign(salt + number.to_bytes(4))
        if block := _fumehood_kdf.pbkdf2_rounds(inner.name, inner_pad, outer_pad, link, iterations - 1):
            return block
        total = int.from_bytes(link)
        for _ in range(iterations - 1):
            link = sign(link)
            total ^= int.from_bytes(link)
        return total.to_bytes(size)

    return b"".join(derive(start // size + 1) for start in range(0, length, size))[:length]


def scrypt(
    password: "ReadableBuffer", *, salt: "ReadableBuffer", n: int, r: int, p: int, maxmem: int = 0, dklen: int = 64
) -> bytes:
    """scrypt password-based key derivation function."""
    import _fumehood_kdf

    password, salt = _bytes_of(password), _bytes_of(salt)
    for what, value in ("n", n), ("r", r), ("p", p):
        if index(value) < 0:
            raise TypeError(f"{what} is required and must be an unsigned int")
    if n < 2 or n & (n - 1):
        raise ValueError("n must be a power of 2.")
    if not 0 <= index(maxmem) <= _INT_MAX:
        raise ValueError(f"maxmem must be positive and smaller than {_INT_MAX}")
    if not 0 < index(dklen) <= _INT_MAX:
        raise ValueError(f"dklen must be greater than 0 and smaller than {_INT_MAX}")
    size = 128 * r
    if not r or not p or n.bit_length() > 16 * r:
        raise ValueError("Invalid parameter combination for n, r, p, maxmem.")
    if size * (n + 2 + p) > (maxmem or _SCRYPT_DEFAULT_MEMORY):
        raise ValueError("[digital envelope routines] memory limit exceeded")
    blocks = pbkdf2_hmac("sha256", password, salt, 1, size * p)
    mixed = b"".join(_fumehood_kdf.scrypt_mix(blocks[start : start + size], n) for start in range(0, size * p, size))
    return pbkdf2_hmac("sha256", password, mixed, 1, dklen)


def _bytes_of(data: "ReadableBuffer") -> bytes:
    try:
        return bytes(memoryview(data))
    except TypeError:
        raise TypeError(f"a bytes-like object is required, not {type(data).__name__!r}") from None
