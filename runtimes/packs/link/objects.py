"""Reads a WebAssembly object file, and writes it again with other names for its symbols.

The format is that of WebAssembly's tool conventions.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

CUSTOM, TYPES, IMPORTS, FUNCTIONS, DATA_SEGMENTS = 0, 1, 2, 3, 11
CONSTRUCTORS, COMDATS, SYMBOLS = 6, 7, 8
FUNCTION, DATA, SECTION = 0, 1, 3
LOCAL, UNDEFINED, EXPLICIT_NAME = 0x02, 0x10, 0x40
ADDRESS_64, FUNCTION_POINTER_64 = 16, 19
WITH_ADDEND = {5, ADDRESS_64, 23}
# WebAssembly's types, by the letters of C's: int, long, float and double. Vectors and references are `?`.
LETTERS = {0x7F: "i", 0x7E: "l", 0x7D: "f", 0x7C: "d"}


class Signature(NamedTuple):
    parameters: str
    result: str


@dataclass
class Symbol:
    kind: int
    flags: int
    name: str
    # A function's index; or a variable's segment, offset and size.
    place: list[int] = field(default_factory=list)

    def expose(self, name_if_local: str) -> str:
        """Lets other objects refer to it, by the name that this returns."""
        if self.flags & LOCAL:
            self.flags, self.name = self.flags & ~LOCAL, name_if_local
        return self.name


class Reader(io.BytesIO):
    def number(self) -> int:
        value = shift = 0
        while (byte := self.read(1)[0]) & 0x80:
            value, shift = value | (byte & 0x7F) << shift, shift + 7
        return value | byte << shift

    def field(self) -> bytes:
        return self.read(self.number())

    def each(self) -> range:
        return range(self.number())

    def parts(self) -> Iterator[tuple[int, bytes]]:
        while kind := self.read(1):
            yield kind[0], self.field()


def _number(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _number(value >> 7)


def _field(content: bytes) -> bytes:
    return _number(len(content)) + content


class Object:
    def __init__(self, content: bytes) -> None:
        self._header, self._sections = content[:8], list(Reader(content[8:]).parts())
        self._known = dict(self._sections)
        self._custom = {
            (section := Reader(data)).field(): section.read() for kind, data in self._sections if kind == CUSTOM
        }
        imports = list(self._imports())
        self._imported_names = [name for name, _ in imports]
        types, defined = list(self._types()), self._section(FUNCTIONS)
        self._signatures = [types[it] for _, it in imports] + [types[defined.number()] for _ in defined.each()]
        self._linking = dict(Reader(self._custom[b"linking"][1:]).parts())
        table = Reader(self._linking.get(SYMBOLS, b"\0"))
        self.symbols = [self._symbol(table) for _ in table.each()]

    def _section(self, kind: int) -> Reader:
        return Reader(self._known.get(kind, b"\0"))

    def _types(self) -> Iterator[Signature]:
        section = self._section(TYPES)
        for _ in section.each():
            section.read(1)
            yield Signature(*("".join(LETTERS.get(it, "?") for it in section.field()) for _ in range(2)))

    def _imports(self) -> Iterator[tuple[str, int]]:
        """The functions' names and types."""
        section = self._section(IMPORTS)
        for _ in section.each():
            _, name, kind, first = section.field(), section.field(), section.number(), section.number()
            if kind == FUNCTION:
                yield name.decode(), first
                continue
            # A table or a memory has limits, and the first of their flags says whether there are two.
            flags = section.number() if kind == 1 else first
            for _ in range(1 + (flags & 1 if kind in (1, 2) else 0)):
                section.number()

    def _symbol(self, table: Reader) -> Symbol:
        symbol = Symbol(table.number(), table.number(), "")
        if symbol.kind != DATA:
            symbol.place = [table.number()]
        if _has_name(symbol):
            symbol.name = table.field().decode()
        elif symbol.kind == FUNCTION:
            symbol.name = self._imported_names[symbol.place[0]]
        if symbol.kind == DATA and not symbol.flags & UNDEFINED:
            symbol.place = [table.number() for _ in range(3)]
        return symbol

    def signature(self, function: Symbol) -> Signature:
        return self._signatures[function.place[0]]

    def redeclare(self, name: str, signature: Signature) -> None:
        """Changes the type of an imported function."""
        types, imports = self._section(TYPES), self._known[IMPORTS]
        count, codes = types.number(), {letter: code for code, letter in LETTERS.items()}
        added = b"\x60" + b"".join(_field(bytes(codes[letter] for letter in part)) for part in signature)
        self._known[TYPES] = _number(count + 1) + types.read() + added
        before, entry, after = imports.partition(_field(name.encode()) + _number(FUNCTION))
        (rest := Reader(after)).number()
        self._known[IMPORTS] = before + entry + _number(count) + rest.read()

    def take_constructors(self) -> list[Symbol]:
        """The functions that the program would call as it starts, in their order. It no longer will."""
        table = Reader(self._linking.pop(CONSTRUCTORS, b"\0"))
        by_priority = sorted(((table.number(), table.number()) for _ in table.each()), key=lambda entry: entry[0])
        return [self.symbols[index] for _, index in by_priority]

    def variables(self) -> Iterator[tuple[Symbol, bytes, dict[int, Symbol]]]:
        """Each variable with its content, and what the pointers in it lead to, by their offsets."""
        section, starts, pointers = self._section(DATA_SEGMENTS), [], {}
        for _ in section.each():
            if section.number() == 0:
                section.read(1), section.number(), section.read(1)  # Its address, as an expression.
            size = section.number()
            starts.append(section.tell())
            section.seek(size, io.SEEK_CUR)
        relocations = Reader(self._custom.get(b"reloc.DATA", b"\0\0"))
        relocations.number()
        for _ in relocations.each():
            kind, offset, target = relocations.number(), relocations.number(), relocations.number()
            if kind in WITH_ADDEND:
                relocations.number()
            if kind in (ADDRESS_64, FUNCTION_POINTER_64):
                pointers[offset] = self.symbols[target]
        for symbol in self.symbols:
            if symbol.kind == DATA and symbol.place:
                start, size = starts[symbol.place[0]] + symbol.place[1], symbol.place[2]
                inside = {at: pointers[start + at] for at in range(0, size, 8) if start + at in pointers}
                yield symbol, self._known[DATA_SEGMENTS][start : start + size], inside

    def content(self, comdat_prefix: str) -> bytes:
        parts = self._linking | {SYMBOLS: _number(len(self.symbols)) + b"".join(map(_symbol_entry, self.symbols))}
        if COMDATS in parts:
            parts[COMDATS] = _renamed_comdats(Reader(parts[COMDATS]), comdat_prefix.encode())
        start = _field(b"linking") + self._custom[b"linking"][:1]
        linking = start + b"".join(_number(kind) + _field(data) for kind, data in parts.items())
        sections = (
            (kind, self._known[kind] if kind != CUSTOM else linking if data.startswith(start) else data)
            for kind, data in self._sections
        )
        return self._header + b"".join(_number(kind) + _field(data) for kind, data in sections)


def _has_name(symbol: Symbol) -> bool:
    is_named_by_import = symbol.flags & UNDEFINED and not symbol.flags & EXPLICIT_NAME
    return symbol.kind == DATA or not (symbol.kind == SECTION or is_named_by_import)


def _symbol_entry(symbol: Symbol) -> bytes:
    name = _field(symbol.name.encode()) if _has_name(symbol) else b""
    place = b"".join(map(_number, symbol.place))
    return _number(symbol.kind) + _number(symbol.flags) + (name + place if symbol.kind == DATA else place + name)


def _renamed_comdats(table: Reader, prefix: bytes) -> bytes:
    entries = []
    for _ in table.each():
        name, flags, count = table.field(), table.number(), table.number()
        numbers = [flags, count, *(table.number() for _ in range(2 * count))]
        entries.append(_field(prefix + name) + b"".join(map(_number, numbers)))
    return _number(len(entries)) + b"".join(entries)
