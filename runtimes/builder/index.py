"""Saves one file of the package index in a directory: `index.py FILE DIRECTORY`.

`pip download` would build a source archive to learn its requirements, so this asks pip's own finder instead, which
has the machine's index, proxy and certificates.
"""

import importlib
import sys
from pathlib import Path


def main(file: str, directory: str) -> None:
    command = importlib.import_module("pip._internal.commands").create_command("download")
    target = importlib.import_module("pip._internal.models.target_python").TargetPython(["any"], (3, 13))
    options, _ = command.parse_args(["--no-cache-dir"])
    with command._build_session(options) as session:
        finder = command._build_package_finder(options, session, target, ignore_requires_python=True)
        links = {found.link.filename: found.link for found in finder.find_all_candidates(file.partition("-")[0])}
        if file not in links:
            sys.exit(f"the package index has no {file}")
        response = session.get(links[file].url_without_fragment, headers={"Accept-Encoding": "identity"})
        response.raise_for_status()
        Path(directory, file).write_bytes(response.content)


if __name__ == "__main__":
    main(*sys.argv[1:])
