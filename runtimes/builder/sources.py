"""The lock files, and fetching what they pin."""

import configparser
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import urllib.request
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from . import RUNTIMES, BuildError, report

APT_HELPER = Path("/usr/lib/apt/apt-helper")
LOCK_FILES = ["sources.lock", "packs.lock"]
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


@dataclass(frozen=True)
class Source:
    name: str
    fields: dict[str, str]

    @property
    def hashes(self) -> list[str]:
        return f"{self.fields['sha256']} {self.fields.get('upstream_sha256', '')}".split()


def load() -> dict[str, Source]:
    lock = configparser.ConfigParser(interpolation=None)
    lock.read_string("".join((RUNTIMES / name).read_text() for name in LOCK_FILES))
    return {name: Source(name, dict(lock[name])) for name in lock.sections()}


def fetch(source: Source, archive: Path) -> bool:
    """Put the pinned bytes at `archive`. False means that a program on PATH stands in for them."""
    if archive.exists() and _digest(archive) in source.hashes:
        return True
    report(f"fetching {source.name} {source.fields['version']}")
    failures = []
    for origin, download in _origins(source):
        with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
            try:
                download(Path(scratch))
                (file,) = Path(scratch).iterdir()
            except (OSError, ValueError) as error:
                failures.append(f"{origin}: {error}")
                continue
            digest = _digest(file)
            if digest in source.hashes:
                file.replace(archive)
                return True
            failures.append(f"{origin}: SHA-256 {digest} is not the pinned one")
    program = source.fields.get("otherwise")
    if program and shutil.which(program):
        return False
    if program:
        failures.append(f"and {program} {source.fields['version']} or later is not on PATH")
    raise BuildError("\n  ".join([f"cannot fetch {source.name}:", *failures]))


def unpack(source: Source, archive: Path, into: Path) -> None:
    """Unpack into `into`, without a tarball's top directory."""
    into.mkdir()
    if "wheel" in source.fields or source.fields.get("python_index", "").endswith(".whl"):
        with zipfile.ZipFile(archive) as wheel:
            wheel.extractall(into)
    elif archive.read_bytes().startswith(b"!<arch>"):
        _run(["dpkg-deb", "-x", str(archive), str(into)])
        release, *packages = source.fields["debian_libraries"].split()
        _unpack_libraries(release, packages, into)
    else:
        _run(["tar", "-xf", str(archive), "-C", str(into), "--strip-components=1", "--no-same-owner"])


def _unpack_libraries(release: str, packages: list[str], into: Path) -> None:
    """The machine's own may be too old. Debian replaces these files often, so apt checks its signature, not a pin."""
    with tempfile.TemporaryDirectory(dir=into) as scratch:
        Path(scratch, "lists").mkdir()
        Path(scratch, "debian.list").write_text(f"deb [signed-by={KEYRING}] {_debian_mirrors()[0]} {release} main\n")
        settings = {
            "Dir::Etc::SourceList": os.devnull,
            "Dir::Etc::SourceParts": scratch,
            "Dir::State::Lists": f"{scratch}/lists",
            "Dir::Cache": scratch,
            "Acquire::Languages": "none",
            "Acquire::IndexTargets::deb::DEP-11::DefaultEnabled": "false",
            "Acquire::Retries": "3",
        }
        apt = ["apt-get", *(f"--option={name}={value}" for name, value in settings.items())]
        _run([*apt, "update"])
        _run([*apt, "download", *(f"{package}/{release}" for package in packages)], scratch)
        for package in Path(scratch).glob("*.deb"):
            _run(["dpkg-deb", "-x", str(package), str(into)])


def _origins(source: Source) -> Iterator[tuple[str, Callable[[Path], object]]]:
    if wheel := source.fields.get("wheel"):
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-cache-dir", "--no-deps", "--only-binary=:all:"]
        yield "pip", lambda into: _run([*pip, "-d", str(into), *wheel.split()])
    if file := source.fields.get("python_index"):
        yield "pip", lambda into: _run([sys.executable, str(RUNTIMES / "builder/index.py"), file, str(into)])
    if pool := source.fields.get("debian"):
        yield from _debian_origins(pool)
    if url := source.fields.get("upstream"):
        url = url.format(platform=f"{platform.machine()}-{sys.platform}")
        yield url, lambda into: _download(url, into / "archive")
    if pool := source.fields.get("debian_fallback"):
        report(f"{source.name} {source.fields['version']} cannot be fetched; trying {pool}")
        yield from _debian_origins(pool)


def _debian_origins(pool: str) -> Iterator[tuple[str, Callable[[Path], object]]]:
    path = pool.format(arch={"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine()))
    for mirror in _debian_mirrors():
        yield "apt", _apt_download(f"{mirror}pool/main/{path}")


def _debian_mirrors() -> list[str]:
    """The Debian mirrors in this machine's sources, whether or not apt's lists were ever fetched."""
    if not APT_HELPER.exists():
        return []
    command = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    listed = subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()
    return sorted({uri for uri in listed if uri.endswith("/debian/")})


def _apt_download(url: str) -> Callable[[Path], None]:
    return lambda into: _run([str(APT_HELPER), "-o", "Acquire::Retries=3", "download-file", url, f"{into}/archive"])


def _download(url: str, file: Path) -> None:
    with urllib.request.urlopen(url, timeout=60) as response, file.open("wb") as output:
        shutil.copyfileobj(response, output)


def _run(command: list[str], directory: str | None = None) -> None:
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    if done.returncode:
        raise OSError(done.stderr.strip()[-500:])


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
