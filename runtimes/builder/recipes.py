"""Recipes: shell scripts whose opening comments declare their inputs.

Each program has a folder. The recipe `bash/build.sh` is named "bash", and `bash/objects.sh` "bash-objects".

    # sources: zlib          entries of the lock file, unpacked into directories of those names
    # needs: musl            recipes, whose results are in $DEP_musl and whose bin/ is on PATH
    # files: shim/src        our own files, under $RUNTIMES
    # tools: tclsh           programs of the machine
    # guest: shell 20        the result goes into the bundle: its group, and its place in the order

The groups are "python", "shell" (the cargo feature), "tests" (programs that only tests run) and the packs.

A recipe writes to $OUT. A guest's programs go in programs/, and its files in root/, where they
replace those of an earlier guest.
"""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from . import RUNTIMES, BuildError, sources

HEADER = re.compile(r"^# (sources|needs|files|tools|guest): (.*)$", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Recipe:
    name: str
    script: Path
    sources: list[sources.Source]
    needs: list["Recipe"]
    tools: list[str]
    guest: list[str]
    key: str

    def closure(self) -> list["Recipe"]:
        """This recipe after all that it uses."""
        earlier = (recipe for used in self.needs for recipe in used.closure())
        return list(dict.fromkeys([*earlier, self]))


def load() -> dict[str, Recipe]:
    lock = sources.load()
    scripts = {_name(script): script for script in sorted(RUNTIMES.glob("recipes/*/*.sh"))}
    book: dict[str, Recipe] = {}

    def read(name: str) -> Recipe:
        if name in book:
            return book[name]
        script = scripts[name]
        header = {key: value.split() for key, value in HEADER.findall(script.read_text())}
        try:
            pinned = [lock[source] for source in header.get("sources", [])]
        except KeyError as error:
            raise BuildError(f"the recipe {name} names {error}, which is in no lock file") from None
        needs = [read(need) for need in header.get("needs", [])]
        inputs = [source.fields["sha256"] for source in pinned] + [need.key for need in needs]
        key = _key([script, *(RUNTIMES / path for path in header.get("files", []))], inputs)
        book[name] = Recipe(name, script, pinned, needs, header.get("tools", []), header.get("guest", []), key)
        return book[name]

    for name in scripts:
        read(name)
    return book


def guests(book: dict[str, Recipe], *groups: str) -> list[Recipe]:
    chosen = [recipe for recipe in book.values() if recipe.guest and recipe.guest[0] in groups]
    return sorted(chosen, key=lambda recipe: (int(recipe.guest[1]), recipe.name))


def _name(script: Path) -> str:
    return f"{script.parent.name}-{script.stem}".removesuffix("-build")


def _key(paths: list[Path], inputs: list[str]) -> str:
    digest = hashlib.sha256(" ".join(inputs).encode())
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if not file.is_dir() and "__pycache__" not in file.parts:
                digest.update(f"\0{file.relative_to(RUNTIMES)}\0".encode() + file.read_bytes())
    return digest.hexdigest()[:16]
