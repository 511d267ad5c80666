"""bash's tests. Each is a long script whose whole output must equal the recorded one."""

from collections.abc import Iterator

from . import Sandbox, Tally

PARTS = ["all"]

# These only run the others.
RUNNERS = {"all", "minimal"}

# The suite's helpers are C programs, and the sandbox runs only its own.
HELPERS = {
    "recho": r"""#!/usr/bin/gawk -bE
BEGIN {
    for (code = 1; code < 32; code++) shown[sprintf("%c", code)] = sprintf("^%c", code + 64)
    shown["\177"] = "^?"
    for (n = 1; n < ARGC; n++) {
        printf "argv[%d] = <", n
        count = split(ARGV[n], bytes, "")
        for (at = 1; at <= count; at++) printf "%s", bytes[at] in shown ? shown[bytes[at]] : bytes[at]
        print ">"
    }
}
""",
    "zecho": """#!/usr/bin/gawk -bE
BEGIN { for (n = 1; n < ARGC; n++) printf "%s%s", (n > 1 ? " " : ""), ARGV[n]; print "" }
""",
    "xcase": r"""#!/bin/sh
case $* in *-u*) exec sed -u 's/.*/\U&/' ;; *) exec sed -u 's/.*/\L&/' ;; esac
""",
}

# What `make tests` sets up.
PRELUDE = """
cd tests
export PATH=$PWD:$PATH THIS_SH=/workspace/bash BUILD_DIR=/workspace TMPDIR=/tmp BASH_TSTOUT=/tmp/output
"""


def run(sandbox: Sandbox, parts: list[str]) -> Iterator[Tally]:
    tests = (sandbox.unpack("bash") / "tests").rename(sandbox.work / "tests")
    for name, script in HELPERS.items():
        (tests / name).write_text(script)
        (tests / name).chmod(0o755)
    sandbox.run("bash", "cp /bin/bash .")
    every = sorted({script.name.removeprefix("run-") for script in tests.glob("run-*")} - RUNNERS)
    for part in parts:
        tally = Tally(part)
        for name in every if part == "all" else [part]:
            outcome = sandbox.run("bash", f"{PRELUDE}sh run-{name}", timeout_seconds=300)
            # A script ends with a diff, which prints nothing if all is well.
            if outcome.exit_code or outcome.stdout:
                tally.failures[name] = outcome.output
            else:
                tally.passed += 1
        yield tally
