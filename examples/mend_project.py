"""Mends a real project as a coding agent would, in review mode, and asks you before its files change.

pip download --no-deps --no-binary more-itertools more-itertools==10.5.0
python examples/mend_project.py more-itertools-10.5.0.tar.gz project
"""

import sys
from pathlib import Path

import fumehood

UNPACK_AND_BREAK = """
set -e
tar -xzf /tmp/source.tar.gz --strip-components 1
git config --global user.name Example
git config --global user.email example@example.invalid
git init -q -b main
git add -A && git commit -qm 'The release' && git tag original
sed -i 's/return list(islice(iterable, n))/return list(islice(iterable, n + 1))/' more_itertools/recipes.py
git commit -qam 'Tidy take'
"""
TEST = "/tmp/venv/bin/python -m unittest tests.test_recipes.TakeTests 2>&1 | tail -n 3"
STEPS = [
    "python -m venv /tmp/venv && /tmp/venv/bin/pip install -q -e .",
    TEST,
    "git log --oneline && rg -n -t py 'islice\\(iterable, n \\+ 1' more_itertools/recipes.py",
    "sed -i 's/return list(islice(iterable, n + 1))/return list(islice(iterable, n))/' more_itertools/recipes.py",
    TEST,
    "git status --short",
]


def approve(request: fumehood.Request) -> bool | fumehood.Decision:
    """The blocks are this file's own, so only the commit needs a person."""
    return True if request.changes is None else fumehood.ask_on_terminal(request)


def main(archive: str, directory: str) -> None:
    Path(directory).mkdir()
    dispatcher = fumehood.Dispatcher(approve, work_dir=directory)
    with dispatcher.session() as session:
        session.upload("/tmp/source.tar.gz", Path(archive).read_bytes())
        if not (outcome := session.run(UNPACK_AND_BREAK, "bash")).ok:
            sys.exit(outcome.output)
    with dispatcher.session(review=True, read_only=["/.git/", "/tests/"]) as session:
        for step in STEPS:
            print(f"$ {step}\n{session.run(step, 'bash').output}", end="", flush=True)
        print(session.commit().message)


if __name__ == "__main__":
    main(*sys.argv[1:])
