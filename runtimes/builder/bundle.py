"""The bundle: a tar file of one xz-compressed tar per guest, and a list of the components."""

import hashlib
import io
import json
import tarfile
from pathlib import Path

from . import cache, report, steps
from .recipes import Recipe


def make(guests: list[Recipe]) -> Path:
    components = _components(guests)
    key = hashlib.sha256(" ".join(guest.key for guest in guests).encode() + components).hexdigest()[:16]
    path = cache.directory("bundles") / f"guests-{key}.tar"
    if path.exists():
        return path
    steps.build(guests)
    with cache.locked(path.name):
        members = {"components.json": components}
        members.update({f"{guest.name}.tar.xz": _packed(guest).read_bytes() for guest in guests})
        partial = path.with_suffix(".partial")
        with tarfile.open(partial, "w") as bundle:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                bundle.addfile(member, io.BytesIO(content))
        partial.replace(path)
    return path


def _components(guests: list[Recipe]) -> bytes:
    used = {source.name: source for guest in guests for recipe in guest.closure() for source in recipe.sources}
    listed = [
        {
            "name": name,
            "version": source.fields["version"],
            "license": source.fields["license"],
            "sha256": source.hashes,
        }
        for name, source in sorted(used.items())
        if "build_only" not in source.fields
    ]
    return json.dumps(listed).encode()


def _packed(guest: Recipe) -> Path:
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
    return path


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.mtime = member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member
