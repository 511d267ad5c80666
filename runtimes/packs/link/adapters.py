"""C code for calls whose types are not exactly the function's. Native code gets away with them; WebAssembly traps."""

import re
from collections.abc import Iterator

from objects import DATA, EXPLICIT_NAME, FUNCTION, LOCAL, UNDEFINED, Object, Signature, Symbol

C_TYPES = {"": "void", "i": "int", "l": "long", "f": "float", "d": "double"}
METHOD_BYTES, GETSET_BYTES = 32, 40
# How Python calls a method with these of its flags: VARARGS, with KEYWORDS, NOARGS and O.
METHOD_CALLS = {1: "ll", 3: "lll", 4: "ll", 8: "ll"}
CLASS_STATIC_COEXIST = 0x70
# A long double goes in two halves, and comes back through a pointer.
FREXP = {"frexpf": Signature("fl", "f"), "frexp": Signature("dl", "d"), "frexpl": Signature("llll", "")}


def _declaration(name: str, signature: Signature) -> str:
    parameters = ", ".join(f"{C_TYPES[letter]} p{index}" for index, letter in enumerate(signature.parameters))
    return f"{C_TYPES[signature.result]} {name}({parameters or 'void'})"


def _adapter(name: str, called_as: Signature, target: str, real: Signature, filler: int) -> str:
    """Arguments are dropped, or made up as `filler`, and a result that the function does not have is zero."""
    given = len(called_as.parameters)
    call = f"{target}({', '.join(f'p{it}' if it < given else str(filler) for it in range(len(real.parameters)))})"
    body = call if not called_as.result else f"return {call}" if real.result else f"{call}; return 0"
    return f"{_declaration(name, called_as)} {{ {body}; }}\n"


def _slots(content: bytes, pointers: dict[int, Symbol]) -> Iterator[tuple[int, Signature]]:
    """If this is an array of PyMethodDef or PyGetSetDef: where its functions are, and how Python calls them."""

    def rows(size: int) -> range:
        named = range(0, len(content) - size, size)
        is_ended = len(content) % size == 0 and not any(content[-size:]) and len(content) - size not in pointers
        return named if is_ended and all(at in pointers and pointers[at].kind == DATA for at in named) else range(0)

    for row in (methods := rows(METHOD_BYTES)):
        flags = int.from_bytes(content[row + 16 : row + 24], "little") & ~CLASS_STATIC_COEXIST
        if flags in METHOD_CALLS and row + 16 not in pointers:
            yield row + 8, Signature(METHOD_CALLS[flags], "l")
    for row in () if methods else rows(GETSET_BYTES):
        yield row + 8, Signature("ll", "l")
        yield row + 16, Signature("lll", "i")


def for_python(module: Object, prefix: str) -> Iterator[str]:
    """Mends each method, getter and setter that leaves out an unused parameter, or has one too many."""
    for number, (table, content, pointers) in enumerate(module.variables()):
        for offset, called_as in _slots(content, pointers):
            function = pointers.get(offset)
            if not function or function.kind != FUNCTION:
                continue
            real = module.signature(function)
            if real == called_as or real.result != called_as.result or set(real.parameters) - {"l"}:
                continue
            name, table_name = f"{prefix}slot_{number}_{offset}", table.expose(f"{prefix}table_{number}")
            yield f'extern void *{name}_table[] __asm__("{table_name}");\n'
            yield f"static {_declaration(f'(*{name}_real)', real)};\n"
            yield "static " + _adapter(name, called_as, f"{name}_real", real, filler=0)
            slot = f"{name}_table[{offset // 8}]"
            yield f"__attribute__((constructor)) static void {name}_mend(void)\n"
            yield f"{{ {name}_real = {slot}; {slot} = {name}; }}\n"


def mend_frexp(module: Object) -> None:
    """Where LLVM makes a call of frexp itself, it passes a pointer of 64 bits and declares one of 32."""
    for symbol in module.symbols:
        if symbol.kind == FUNCTION and symbol.flags & UNDEFINED and symbol.name in FREXP:
            module.redeclare(symbol.name, FREXP[symbol.name])


class Fortran:
    """Fortran passes the length of each string after all the arguments. BLAS and LAPACK are given single letters, and
    their callers and definitions in C differ in whether they mention those lengths, or a result."""

    def __init__(self, libraries: list[Object]) -> None:
        self._real = {
            symbol.name: library.signature(symbol)
            for library in libraries
            for symbol in library.symbols
            if symbol.kind == FUNCTION and not symbol.flags & (LOCAL | UNDEFINED)
            if re.fullmatch(r"[a-z]\w*_|cblas_\w+", symbol.name)
        }
        self._made: set[str] = set()

    def adapt(self, caller: Object) -> Iterator[str]:
        for symbol in caller.symbols:
            if symbol.kind != FUNCTION or not symbol.flags & UNDEFINED or symbol.name not in self._real:
                continue
            target, called_as = symbol.name, caller.signature(symbol)
            if called_as == (real := self._real[target]):
                continue
            symbol.flags |= EXPLICIT_NAME
            symbol.name = f"{target}as_{called_as.parameters}_{called_as.result}"
            if symbol.name not in self._made:
                self._made.add(symbol.name)
                yield f"{_declaration(target, real)};\n{_adapter(symbol.name, called_as, target, real, filler=1)}"
