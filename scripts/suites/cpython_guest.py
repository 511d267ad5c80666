"""Runs inside the sandbox: the tests of one module that the log does not have yet. A test method counts once."""

import collections
import faulthandler
import importlib
import json
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path

LOG = Path("/workspace/results.jsonl")
SECONDS_PER_TEST = 120


def note(test: str, result: str, reason: str = "") -> None:
    with LOG.open("a", encoding="ascii") as file:
        file.write(json.dumps([test, result, reason[-2000:]]) + "\n")


def flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for item in suite:
        yield from flatten(item) if isinstance(item, unittest.TestSuite) else [item]


class Result(unittest.TestResult):
    def __init__(self, names: dict[int, str]) -> None:
        super().__init__()
        self.names = names

    def startTest(self, test: unittest.TestCase) -> None:
        self.note_fixtures()
        note(self.names[id(test)], "started")
        faulthandler.dump_traceback_later(SECONDS_PER_TEST, exit=True, file=2)

    def stopTest(self, test: unittest.TestCase) -> None:
        faulthandler.cancel_dump_traceback_later()
        reasons = [reason for _, reason in self.errors + self.failures]
        reasons += ["unexpected success" for _ in self.unexpectedSuccesses]
        skips = [reason for skipped, reason in self.skipped if skipped is test]
        result = "failed" if reasons else "skipped" if skips else "passed"
        note(self.names[id(test)], result, "".join((reasons + skips)[:1]))
        self.forget()

    def note_fixtures(self) -> None:
        """A class or module whose set-up fails or skips counts once, in place of its tests."""
        for result, entries in ("failed", self.errors), ("skipped", self.skipped):
            for fixture, reason in entries:
                note(fixture.id(), result, reason)
        self.forget()

    def forget(self) -> None:
        self.errors, self.failures, self.skipped, self.unexpectedSuccesses = [], [], [], []


def main(module: str) -> None:
    # As in regrtest without -u: no tests that need a network, minutes of work or gigabytes.
    vars(importlib.import_module("test.support")).update(use_resources=[], verbose=0)
    tests = list(flatten(unittest.defaultTestLoader.loadTestsFromName(f"test.{module}")))
    seen: collections.Counter[str] = collections.Counter()
    names = {}
    for test in tests:
        seen[test.id()] += 1
        names[id(test)] = f"{test.id()} #{seen[test.id()]}".removesuffix(" #1")
    done = {json.loads(line)[0] for line in LOG.read_text(encoding="ascii").splitlines()}
    result = Result(names)
    unittest.TestSuite(test for test in tests if names[id(test)] not in done).run(result)
    result.note_fixtures()


if __name__ == "__main__":
    main(sys.argv[1])
