"""BusyBox's tests, run on its applets, including those that a GNU program hides. A part is an applet."""

import re
from collections.abc import Iterator
from pathlib import Path

from builder import RUNTIMES

from . import Sandbox, Tally

PARTS = ["all"]

RESULT = re.compile(r"^(PASS|FAIL|SKIPPED|UNTESTED): (.*)$", re.MULTILINE)


def run(sandbox: Sandbox, parts: list[str]) -> Iterator[Tally]:
    source = sandbox.unpack("busybox")
    (sandbox.work / ".config").write_text(_configuration(source))
    tests = (source / "testsuite").rename(sandbox.work / "testsuite")
    # The suite expects the program and its applets in the directory above its own.
    listing = "cp /bin/busybox . && for name in $(busybox --list); do ln -s busybox $name && echo $name; done"
    applets = sandbox.run("bash", listing).stdout.split()
    every = [name for name in applets if (tests / name).is_dir() or (tests / f"{name}.tests").exists()]
    for part in parts:
        tally = Tally(part)
        for applet in every if part == "all" else [part]:
            outcome = sandbox.run("bash", f"cd testsuite && ./runtest -v '{applet}'")
            results = list(RESULT.finditer(outcome.stdout))
            for result in results:
                tally.passed += result[1] == "PASS"
                tally.skipped += result[1] in ("SKIPPED", "UNTESTED")
                if result[1] == "FAIL":
                    tally.failures[f"{applet}: {result[2]}"] = outcome.stdout[result.end() :][:600]
            if outcome.status != "exited" or not results:
                tally.failures[applet] = outcome.output[-1500:]
        yield tally


def _configuration(source: Path) -> str:
    """The guest's .config, from which the suite learns what to skip."""
    lines = (RUNTIMES / "recipes/busybox/options").read_text().splitlines()
    words = (word.partition("=") for line in lines if not line.startswith("#") for word in line.split())
    chosen = {name: value or "y" for name, _, value in words}
    known = {
        name
        for file in [*source.rglob("*.c"), *source.rglob("Config.*")]
        for name in re.findall(r"^(?://config:)?config (\w+)", file.read_text(errors="replace"), re.MULTILINE)
    }
    return "".join(
        f"CONFIG_{name}={chosen[name]}\n" if name in chosen else f"# CONFIG_{name} is not set\n"
        for name in sorted(known)
    )
