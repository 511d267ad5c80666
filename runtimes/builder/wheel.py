"""A pack as a wheel for any platform, which the Python package finds by its name."""

import base64
import hashlib
import re
import zipfile
from pathlib import Path

from . import RUNTIMES
from .bundle import PACKS


def write(pack: Path, name: str, directory: Path) -> Path:
    (version,) = re.findall(r'^version = "(.*)"', (RUNTIMES.parent / "Cargo.toml").read_text(), re.MULTILINE)
    package, summary = f"fumehood_{name}", f"The {name} pack for fumehood's sandbox."
    info = f"{package}-{version}.dist-info"
    fields = ["Metadata-Version: 2.1", f"Name: {package}", f"Version: {version}", f"Summary: {summary}"]
    if lower := PACKS[name]:
        fields.append(f"Requires-Dist: fumehood-{lower}=={version}")
    files = {
        f"{package}/__init__.py": f'"""{summary}"""\n'.encode(),
        f"{package}/{name}.pack": pack.read_bytes(),
        f"{info}/METADATA": "".join(f"{field}\n" for field in fields).encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nGenerator: fumehood\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = [f"{path},sha256={_digest(content)},{len(content)}\n" for path, content in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    wheel = directory / f"{package}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, content in files.items():
            member = zipfile.ZipInfo(path)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content)
    return wheel


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
