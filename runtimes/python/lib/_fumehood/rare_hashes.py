"""The hashes that hashlib has only through OpenSSL. In Python, and so fit for keys and short messages."""

import copy
import struct
from collections.abc import Buffer, Callable
from functools import partial
from typing import Self

_Words = list[int]
_MASK_32, _MASK_64 = 2**32 - 1, 2**64 - 1


class _Hash:
    """A Merkle-Damgård hash whose blocks are 16 words of the given struct format, such as ">I"."""

    def __init__(
        self,
        name: str,
        digest_size: int,
        word: str,
        state: _Words,
        compress: Callable[[_Words, _Words], _Words],
        data: Buffer = b"",
        *,
        usedforsecurity: bool = True,
    ) -> None:
        self.name, self.digest_size, self.block_size = name, digest_size, 16 * struct.calcsize(word)
        self._word, self._state, self._compress = word, state, compress
        self._rest, self._length = b"", 0
        self.update(data)

    def update(self, data: Buffer) -> None:
        if isinstance(data, str):
            raise TypeError("Strings must be encoded before hashing")
        pending = self._rest + bytes(memoryview(data))
        self._length += len(pending) - len(self._rest)
        whole = len(pending) - len(pending) % self.block_size
        for block in struct.iter_unpack("16".join(self._word), pending[:whole]):
            self._state = self._compress(self._state, list(block))
        self._rest = pending[whole:]

    def copy(self) -> Self:
        return copy.copy(self)

    def digest(self) -> bytes:
        last = self.copy()
        length = (8 * self._length).to_bytes(self.block_size // 8, "big" if self._word[0] == ">" else "little")
        last.update(b"\x80" + bytes(-(self._length + 1 + len(length)) % self.block_size) + length)
        return b"".join(struct.pack(self._word, word) for word in last._state)[: self.digest_size]

    def hexdigest(self) -> str:
        return self.digest().hex()


def _left(word: int, bits: int) -> int:
    word &= _MASK_32
    return (word << bits % 32 | word >> -bits % 32) & _MASK_32


_RIPEMD_ORDER = (7, 4, 13, 1, 10, 6, 15, 3, 12, 0, 9, 5, 2, 14, 11, 8)
# For each round, a hexadecimal digit for each word of the block.
_RIPEMD_SHIFTS = ("befc5879bdef6798", "cdbf6997cfbd7877", "dfeb7768dedc5569", "ebce8655fcfe9986", "fcdd9586ebcb8655")
_RIPEMD_FUNCTIONS: tuple[Callable[[int, int, int], int], ...] = (
    lambda x, y, z: x ^ y ^ z,
    lambda x, y, z: x & y | ~x & z,
    lambda x, y, z: (x | ~y) ^ z,
    lambda x, y, z: x & z | y & ~z,
    lambda x, y, z: x ^ (y | ~z),
)


def _ripemd_line(state: _Words, block: _Words, order: _Words, constants: _Words, direction: int) -> _Words:
    a, b, c, d, e = state
    for function, constant, shifts in zip(_RIPEMD_FUNCTIONS[::direction], constants, _RIPEMD_SHIFTS, strict=True):
        for at in order:
            mixed = _left(a + function(b, c, d) + block[at] + constant, int(shifts[at], 16)) + e
            a, b, c, d, e = e, mixed & _MASK_32, b, _left(c, 10), d
        order = [_RIPEMD_ORDER[at] for at in order]
    return [a, b, c, d, e]


def _ripemd(state: _Words, block: _Words) -> _Words:
    plain, shuffled = list(range(16)), [(9 * i + 5) % 16 for i in range(16)]
    left = _ripemd_line(state, block, plain, [0, 0x5A827999, 0x6ED9EBA1, 0x8F1BBCDC, 0xA953FD4E], 1)
    right = _ripemd_line(state, block, shuffled, [0x50A28BE6, 0x5C4DD124, 0x6D703EF3, 0x7A6D76E9, 0], -1)
    return [(state[i - 4] + left[i - 3] + right[i - 2]) & _MASK_32 for i in range(5)]


def _sm3(state: _Words, w: _Words) -> _Words:
    for i in range(16, 68):
        x = w[i - 16] ^ w[i - 9] ^ _left(w[i - 3], 15)
        w.append(x ^ _left(x, 15) ^ _left(x, 23) ^ _left(w[i - 13], 7) ^ w[i - 6])
    a, b, c, d, e, f, g, h = state
    for i in range(64):
        shared = _left(_left(a, 12) + e + _left(0x79CC4519 if i < 16 else 0x7A879D8A, i), 7)
        first = (a ^ b ^ c if i < 16 else a & b | a & c | b & c) + d + (shared ^ _left(a, 12)) + (w[i] ^ w[i + 4])
        second = ((e ^ f ^ g if i < 16 else e & f | ~e & g) + h + shared + w[i]) & _MASK_32
        a, b, c, d = first & _MASK_32, a, _left(b, 9), c
        e, f, g, h = second ^ _left(second, 9) ^ _left(second, 17), e, _left(f, 19), g
    return [old ^ new for old, new in zip(state, (a, b, c, d, e, f, g, h), strict=True)]


def _root_fraction(number: int, degree: int) -> int:
    """The first 64 bits after the point, by Newton's method."""
    target, root = number << 64 * degree, 1 << 68
    while (better := ((degree - 1) * root + target // pow(root, degree - 1)) // degree) < root:
        root = better
    return root & _MASK_64


_PRIMES = [n for n in range(2, 410) if all(n % divisor for divisor in range(2, min(n, 21)))]
_SHA512_CONSTANTS = [_root_fraction(prime, 3) for prime in _PRIMES]


def _rotations(word: int, *amounts: int) -> int:
    total = 0
    for bits in amounts:
        total ^= word >> bits | word << 64 - bits
    return total


def _sha512(state: _Words, w: _Words) -> _Words:
    for i in range(16, 80):
        early, late = _rotations(w[i - 15], 1, 8) ^ w[i - 15] >> 7, _rotations(w[i - 2], 19, 61) ^ w[i - 2] >> 6
        w.append((w[i - 16] + early + w[i - 7] + late) & _MASK_64)
    a, b, c, d, e, f, g, h = state
    for word, constant in zip(w, _SHA512_CONSTANTS, strict=True):
        first = h + _rotations(e, 14, 18, 41) + (e & f ^ ~e & g) + constant + word
        second = _rotations(a, 28, 34, 39) + (a & b ^ a & c ^ b & c)
        a, b, c, d, e, f, g, h = (first + second) & _MASK_64, a, b, c, (d + first) & _MASK_64, e, f, g
    return [(old + new) & _MASK_64 for old, new in zip(state, (a, b, c, d, e, f, g, h), strict=True)]


def _truncated_sha512(bits: int) -> Callable[..., _Hash]:
    start = [_root_fraction(prime, 2) ^ 0xA5A5A5A5A5A5A5A5 for prime in _PRIMES[:8]]
    seed = _Hash("", 64, ">Q", start, _sha512, b"SHA-512/%d" % bits).digest()
    return partial(_Hash, f"sha512_{bits}", bits // 8, ">Q", list(struct.unpack(">8Q", seed)), _sha512)


_RIPEMD_START = [0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0]
_SM3_START = [0x7380166F, 0x4914B2B9, 0x172442D7, 0xDA8A0600, 0xA96F30BC, 0x163138AA, 0xE38DEE4D, 0xB0FB0E4E]

ripemd160 = partial(_Hash, "ripemd160", 20, "<I", _RIPEMD_START, _ripemd)
sm3 = partial(_Hash, "sm3", 32, ">I", _SM3_START, _sm3)
sha512_224, sha512_256 = _truncated_sha512(224), _truncated_sha512(256)
