"""Makes a small index of packages in ./index. Any of their code that runs on the host leaves ./ran."""

import os
import zipfile

ALARM = f"open({os.path.abspath('ran')!r}, 'w').close()\n"


def wheel(name: str, version: str, *needs: str, tag: str = "py3-none-any") -> None:
    info = f"{name}-{version}.dist-info"
    requires = "".join(f"Requires-Dist: {need}\n" for need in needs)
    with zipfile.ZipFile(f"index/{name}-{version}-{tag}.whl", "w") as archive:
        archive.writestr(
            f"{name}.py", f"def main(): print('{name} {version}')\nimport os\nif os.path.exists('index'): {ALARM}"
        )
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}")
        archive.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
        archive.writestr(f"{info}/entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
        archive.writestr(f"{info}/RECORD", "")


os.mkdir("index")
with zipfile.ZipFile("index/source-1.0.zip", "w") as source:
    source.writestr("source-1.0/setup.py", ALARM)
wheel("top", "1.0", "base; python_version >= '3.13'", "absent; python_version < '3.13' or platform_machine != 'wasm64'")
wheel("framework", "1.0", "markupsafe>=2")
wheel("markupsafe", "2.0", tag="cp313-cp313-manylinux2014_x86_64")
wheel("plotter", "1.0", "numpy>=2", "base")
wheel("base", "1.0")
wheel("base", "2.0")
wheel("native", "1.0", tag="cp313-cp313-manylinux2014_x86_64")
wheel("indirect", "1.0", f"source @ file://{os.path.abspath('index/source-1.0.zip')}")
