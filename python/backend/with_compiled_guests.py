"""The package's build backend: maturin's, and then the guests in native code, so that a first block need not wait.

Run as a script, it adds them to a wheel that maturin has made.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin


def __getattr__(hook: str) -> Any:
    return getattr(maturin, hook)


def build_wheel(
    wheel_directory: str, config_settings: Mapping[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    name = maturin.build_wheel(wheel_directory, config_settings, metadata_directory)
    add_compiled_guests(Path(wheel_directory, name))
    return name


def add_compiled_guests(wheel: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, "-m", "wheel", "unpack", "--dest", scratch, wheel], check=True)
        [unpacked] = Path(scratch).iterdir()
        prepare = [sys.executable, "-B", "-m", "fumehood", "prepare", "--dir", "fumehood/_compiled"]
        subprocess.run(prepare, check=True, cwd=unpacked, env={**os.environ, "FUMEHOOD_PACKS": ""})
        subprocess.run([sys.executable, "-m", "wheel", "pack", "--dest-dir", wheel.parent, unpacked], check=True)


if __name__ == "__main__":
    add_compiled_guests(Path(sys.argv[1]))
