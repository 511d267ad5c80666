"""LangChain's own conformance suite for sandboxes."""

import inspect

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests

import fumehood
from fumehood.deepagents import FumehoodSandbox

OVERWRITES = "the suite wants a write to refuse an existing file, and deepagents' own BaseSandbox overwrites it"
GLOBS = "the suite wants relative paths and directories, and deepagents' own BaseSandbox gives absolute paths of files"
CANNOT_PASS = {
    "test_write_existing_file_fails": OVERWRITES,
    "test_glob": GLOBS,
    "test_glob_basic_pattern": GLOBS,
    "test_glob_with_directories": GLOBS,
    "test_glob_hidden_files_explicitly": GLOBS,
    "test_glob_with_character_class": GLOBS,
    "test_glob_with_question_mark": GLOBS,
}


class TestSuite(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self, tmp_path_factory):
        with FumehoodSandbox(fumehood.approve_all, audit_log=tmp_path_factory.mktemp("log") / "audit.jsonl") as sandbox:
            yield sandbox


# The suite leaves its async tests unmarked, for projects in which pytest-asyncio runs all of those.
for _, method in inspect.getmembers(TestSuite, inspect.iscoroutinefunction):
    pytest.mark.asyncio(method)
