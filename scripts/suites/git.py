"""git's tests of the everyday commands. A part is one script of them."""

import re
from collections.abc import Iterator

from . import Sandbox, Tally

PARTS = [
    "t3200-branch",
    "t3400-rebase",
    "t3903-stash",
    "t4015-diff-whitespace",
    "t4109-apply-multifrag",
    "t4202-log",
    "t5605-clone-local",
    "t7501-commit-basic-functionality",
    "t7508-status",
    "t7600-merge",
    "t8003-blame-corner-cases",
]

RESULT = re.compile(r"^(ok|not ok) (\d+) (.*)$", re.MULTILINE)

BUILD_OPTIONS = """
SHELL_PATH=/bin/sh TEST_SHELL_PATH=/bin/sh PERL_PATH=/bin/false DIFF=diff TAR=tar X= PAGER_ENV='LESS=FRX LV=-c'
NO_CURL=yes NO_EXPAT=yes NO_GETTEXT=yes NO_PERL=yes NO_PYTHON=yes
"""

# The suite's helper is a C program, and the sandbox runs only its own. This does what the harness needs of it.
HELPER = """#!/bin/sh
case "$1 $2" in
'env-helper --type=bool') case ${!5:-${3#--default=}} in true | yes | on | 1) ;; *) exit 1 ;; esac ;;
'path-utils file-size') stat -c %s "$3" ;;
*) echo "test-tool $1 is not in the sandbox" >&2 && exit 127 ;;
esac
"""


def run(sandbox: Sandbox, parts: list[str]) -> Iterator[Tally]:
    sandbox.unpack("git").rename(sandbox.work / "git")
    (sandbox.work / "git/GIT-BUILD-OPTIONS").write_text(BUILD_OPTIONS)
    helper = sandbox.work / "git/t/helper/test-tool"
    helper.write_text(HELPER)
    helper.chmod(0o755)
    sandbox.run("bash", "cp -R /usr/share/git-core/templates git/templates/blt")
    for part in parts:
        outcome = sandbox.run("bash", f"cd git/t && GIT_TEST_INSTALLED=/usr/bin sh {part}.sh --no-chain-lint")
        tally = Tally(part)
        for result in RESULT.finditer(outcome.stdout):
            # The suite marks what it knows to be broken in git itself.
            if re.search("# (skip|TODO)", result[3]):
                tally.skipped += 1
            elif result[1] == "ok":
                tally.passed += 1
            else:
                tally.failures[f"{result[2]} {result[3]}"] = outcome.stdout[result.end() :].partition("\nok ")[0][:800]
        if not re.search(r"^1\.\.\d+", outcome.stdout, re.MULTILINE):
            tally.failures[part] = outcome.output[-1500:]
        yield tally
