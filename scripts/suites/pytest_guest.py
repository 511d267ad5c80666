"""A plugin for pytest in the sandbox. It logs each test's start and result, and passes over those already logged."""

import json
from pathlib import Path

import pytest

LOG = Path("/workspace/results.jsonl")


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
    """An expected failure counts as skipped."""
    if report.when == "call" or not report.passed:
        _note(report.nodeid, report.outcome, report.longreprtext if report.failed else "")
