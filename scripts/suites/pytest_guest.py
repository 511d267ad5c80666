"""A plugin for pytest in the sandbox. It logs each test's start and result, and passes over those already logged."""

import json
import re
from pathlib import Path

import pytest

LOG = Path("/workspace/results.jsonl")


def _note(test: str, result: str, reason: str = "") -> None:
    with LOG.open("a") as file:
        print(json.dumps([test, result, reason[-1500:]]), file=file)


def pytest_configure(config: pytest.Config) -> None:
    """pandas then skips a test whose data its source archive lacks."""
    config.option.no_strict_data_files = False


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    done = {json.loads(line)[0] for line in LOG.read_text().splitlines()}
    items[:] = [item for item in items if item.nodeid not in done]


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if not report.passed:
        _note(report.nodeid, report.outcome, report.longreprtext)


def pytest_runtest_logstart(nodeid: str) -> None:
    _note(nodeid, "started")


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    """An expected failure counts as skipped, and so does a comparison with a picture that no pack carries."""
    if report.failed and re.search("Baseline image .* does not exist", report.longreprtext):
        _note(report.nodeid, "skipped")
    elif report.when == "call" or not report.passed:
        _note(report.nodeid, report.outcome, report.longreprtext if report.failed else "")
