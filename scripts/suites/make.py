"""GNU make's tests. Their driver needs Perl, so it runs on the host, and each `make` that it starts is a block."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator

from . import Sandbox, SuiteError, Tally

PARTS = ["features", "functions", "misc", "options", "targets", "variables"]

RESULT = re.compile(
    r"^(\S+/\S+) \.+ *(?:.*\n)*?.*?(?:ok +\((\d+) passed|FAILED \((\d+)/(\d+) passed|N/A)", re.MULTILINE
)

# These scripts run Perl in a recipe, or copy make or its standard input. Each counts as one skipped test.
NEEDS_THE_HOST = re.compile(rb"#HELPER#|#PERL#|\$helptool|STDIN")

# The tests' directory has the same path on both sides, since some of them print it.
WRAPPER = """#!/bin/bash
for name in $(compgen -e); do
    case $name in PATH | HOME | PWD | SHLVL | _) ;; *) variables+=("$name=${{!name}}") ;; esac
done
block='cd "$1" && shift && exec env "$@" 2>&1'
exec {command} --lang bash -c "$block" -- "$PWD" "${{variables[@]}}" make "$@" 2>/dev/null
"""


def run(sandbox: Sandbox, parts: list[str]) -> Iterator[Tally]:
    source = sandbox.unpack("make")
    (source / "tests/config-flags.pm").write_text("%CONFIG_FLAGS = (AR => 'ar', CC => 'cc');\n")
    wrapper = sandbox.work / "make"
    settings = [f"{name}={value}" for name, value in os.environ.items() if name.startswith(("FUMEHOOD_", "XDG_"))]
    command = ["env", *settings, *sandbox.command(), "--mount", f"{source}:{source}:rw"]
    wrapper.write_text(WRAPPER.format(command=shlex.join(command)))
    wrapper.chmod(0o755)
    for part in parts:
        every = sorted((source / "tests/scripts" / part).iterdir())
        scripts = [f"{part}/{it.name}" for it in every if not NEEDS_THE_HOST.search(it.read_bytes())]
        done = subprocess.run(
            ["perl", "-I.", "run_make_tests.pl", *scripts],
            cwd=source / "tests",
            env={**os.environ, "PATH": f"{sandbox.work}:{os.environ['PATH']}"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        tally, results = Tally(part, skipped=len(every) - len(scripts)), RESULT.findall(done.stdout)
        if [name for name, *_ in results] != scripts:
            raise SuiteError(f"make's driver did not run all of {part}: {(done.stdout + done.stderr)[-1500:]}")
        for name, all_passed, passed, ran in results:
            tally.passed += int(all_passed or passed or 0)
            tally.skipped += not (all_passed or ran)
            diffs = sorted((source / "tests/work").glob(f"{name}.diff*"))
            for number in range(int(ran or 0) - int(passed or 0)):
                reason = diffs[number].read_text(errors="replace")[:800] if number < len(diffs) else ""
                tally.failures[f"{name} ({number + 1})"] = reason
        yield tally
