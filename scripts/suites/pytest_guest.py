"""A plugin for pytest in the sandbox. It logs each test's start and result, and passes over those already logged."""

import json
import re
from pathlib import Path

import pytest

LOG = Path("/workspace/results.jsonl")
# matplotlib's pictures and pandas' sample files are not installed with their tests.
NO_DATA = re.compile("Baseline image .* does not exist|Could not find file .* --no-strict-data-files")


def _note(test: str, result: str, reason: str = "") -> None:
    with LOG.open("a") as file:
        print(json.dumps([test, result, reason[-1500:]]), file=file)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    done = {json.loads(line)[0] for line in LOG.read_text().splitlines()}
    items[:] = [item for item in items if item.nodeid not in done]


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if not report.passed:
        _note(report.nodeid, report.outcome, report.longreprtext)


def pytest_runtest_logstart(nodeid: str) -> None:
    _note(nodeid, "started")


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    """An expected failure counts as skipped, and so does a test whose data is in no pack."""
    if report.failed and NO_DATA.search(report.longreprtext):
        _note(report.nodeid, "skipped")
    elif report.when == "call" or not report.passed:
        _note(report.nodeid, report.outcome, report.longreprtext if report.failed else "")
