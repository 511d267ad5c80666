"""Inspect's own conformance suite for sandboxes."""

import pytest
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

import fumehood
from fumehood.inspect_ai import FumehoodSandbox, fumehood_sandbox

pytestmark = pytest.mark.anyio

USERS = "it needs root and `adduser`, and the sandbox has one user"
CANNOT_PASS = {
    "test_read_file_as_user": USERS,
    "test_write_file_as_user": USERS,
    "test_exec_as_user": USERS,
    "test_exec_large_command": "its command is a little longer than the 1 MiB that a block may have",
}


@pytest.fixture
async def sandbox_env():
    config = fumehood_sandbox(fumehood.approve_all).config
    environments = await FumehoodSandbox.sample_init("suite", config, {})
    yield environments["default"]
    await FumehoodSandbox.sample_cleanup("suite", config, environments, False)
