"""Pydantic AI's own conformance suite for workspaces."""

import pytest
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

import fumehood
from fumehood.pydantic_ai import FumehoodWorkspace

IN_TURN = "it looks at a file while a command runs, and a session serves one call at a time"
CANNOT_PASS = {
    "test_cancellation_stops_foreground_work": IN_TURN,
    "test_destroying_environment_during_command_raises_unavailable": IN_TURN,
    "test_a_backend_attached_by_ref_reaches_a_detached_process": (
        "it waits for a detached process between commands, when nothing may run"
    ),
}


class TestSuite(WorkspaceBackendSuite):
    @pytest.fixture
    async def workspaces(self):
        workspaces = FumehoodWorkspace(fumehood.approve_all)
        yield workspaces
        await workspaces.aclose()

    @pytest.fixture
    def backend(self, workspaces):
        return workspaces.backend()

    @pytest.fixture
    def fresh_backend(self, workspaces):
        return workspaces.backend

    @pytest.fixture
    def attach_backend(self, workspaces):
        return workspaces.backend

    @pytest.fixture
    def destroy_environment(self, workspaces):
        return lambda backend: workspaces.destroy(backend.ref)
