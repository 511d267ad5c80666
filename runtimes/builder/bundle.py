"""A bundle: a tar file of the list of components, a header, and one xz-compressed tar per guest.

fumehood embeds one bundle. A pack is another, whose programs and files go over that one's.
"""

import hashlib
import io
import json
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import cache, recipes, report, steps
from .recipes import Recipe
from .sources import Source

# Each pack, with the one that it goes over.
PACKS = {"data": None, "science": "data"}


def of_groups(book: dict[str, Recipe], *groups: str) -> Path:
    return _make(recipes.guests(book, *groups), {"key": _key(recipes.guests(book, "python"))}, [])


def of_pack(book: dict[str, Recipe], name: str) -> Path:
    """A pack names the key of what it goes over, and works over nothing else."""
    chain = [name]
    while lower := PACKS[chain[-1]]:
        chain.append(lower)
    all_of_it, below = recipes.guests(book, "python", *chain), recipes.guests(book, "python", *chain[1:])
    return _make(recipes.guests(book, name), {"pack": name, "key": _key(all_of_it), "over": _key(below)}, below)


def _make(guests: list[Recipe], header: dict[str, str], below: list[Recipe]) -> Path:
    components = _components(guests, below)
    key = _key(guests, components + json.dumps(header).encode())
    path = cache.directory("bundles") / f"{header.get('pack', 'guests')}-{key}.tar"
    if path.exists():
        return path
    steps.build(guests)
    with cache.locked(path.name):
        with ThreadPoolExecutor(steps.CORES) as pool:
            packed = dict(zip((f"{guest.name}.tar.xz" for guest in guests), pool.map(_packed, guests), strict=True))
        header["sha256"] = hashlib.sha256(b"".join(packed.values())).hexdigest()
        members = {"components.json": components, "header.json": json.dumps(header).encode(), **packed}
        partial = path.with_suffix(".partial")
        with tarfile.open(partial, "w") as bundle:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                bundle.addfile(member, io.BytesIO(content))
        partial.replace(path)
    return path


def _key(guests: list[Recipe], more: bytes = b"") -> str:
    return hashlib.sha256(" ".join(guest.key for guest in guests).encode() + more).hexdigest()[:16]


def _sources(guests: list[Recipe]) -> dict[str, Source]:
    return {source.name: source for guest in guests for recipe in guest.closure() for source in recipe.sources}


def _components(guests: list[Recipe], below: list[Recipe]) -> bytes:
    used, listed_below = _sources(guests), _sources(below)
    listed = [
        {
            "name": source.fields.get("name", name),
            "version": source.fields["version"],
            "license": source.fields["license"],
            "sha256": source.hashes,
            "is_package": "python_index" in source.fields and "headers_only" not in source.fields,
        }
        for name, source in sorted(used.items())
        if "build_only" not in source.fields and name not in listed_below
    ]
    return json.dumps(listed).encode()


def _packed(guest: Recipe) -> bytes:
    out = cache.output_of(guest)
    path, partial = out / "guest.tar.xz", out / "guest.partial"
    with cache.locked(out.name):
        if not path.exists():
            report(f"compressing {guest.name}")
            with tarfile.open(partial, "w:xz", preset=3) as archive:
                for part in ("programs", "root"):
                    if (out / part).exists():
                        archive.add(out / part, part, filter=_anonymous)
            partial.replace(path)
    return path.read_bytes()


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.mtime = member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member
