"""Readies a pack's extension modules to be linked into one program, in the current directory.

It writes an object for each module, `modules.h`, which lists them, and `adapters.c`. A shared library keeps its symbols
to itself, and several modules define the same ones, so each module's symbols get its name as a prefix.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import adapters
from objects import DATA, FUNCTION, LOCAL, UNDEFINED, Object


def starter(module: Object, prefix: str, initialiser: str) -> Iterator[str]:
    """A module's constructors may call Python, and so must wait for its import, as a shared library's do."""
    calls = ""
    for number, constructor in enumerate(module.take_constructors()):
        name = f"{prefix}constructor_{number}"
        yield f'void {name}(void) __asm__("{constructor.expose(name)}");\n'
        calls += f"{name}(); "
    yield f"void *{initialiser}(void);\n"
    yield f"void *{prefix}start(void) {{ static int starts; if (!starts++) {{ {calls}}} return {initialiser}(); }}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", nargs="+", type=Path, help="directories of packages")
    parser.add_argument("--fortran", nargs="*", type=Path, default=[], help="the objects of BLAS and LAPACK")
    args = parser.parse_args()
    libraries = {path: Object(path.read_bytes()) for path in args.fortran}
    fortran = adapters.Fortran(list(libraries.values()))
    listed, code = [], list[str]()
    for path, library in libraries.items():
        code += fortran.adapt(library)
        path.write_bytes(library.content(""))
    for site, file in ((top, it) for top in args.sites for it in sorted(top.rglob("*.so"))):
        parts = [*file.relative_to(site).parts[:-1], file.name.partition(".")[0]]
        name, prefix, module = ".".join(parts), "_".join([*parts, ""]), Object(file.read_bytes())
        for symbol in module.symbols:
            if symbol.kind in (FUNCTION, DATA) and not symbol.flags & (LOCAL | UNDEFINED):
                symbol.name = prefix + symbol.name
        adapters.mend_frexp(module)
        code += [*adapters.for_python(module, prefix), *fortran.adapt(module)]
        code += starter(module, prefix, f"{prefix}PyInit_{parts[-1]}")
        listed.append(f'MODULE("{name}", {prefix}start)\n')
        Path(f"{name}.o").write_bytes(module.content(prefix))
    Path("modules.h").write_text("".join(listed))
    Path("adapters.c").write_text("".join(code))


if __name__ == "__main__":
    main()
