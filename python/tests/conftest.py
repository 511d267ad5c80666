"""Gives each test its own current directory, temporary directory and audit log."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

import fumehood
from support import COMMAND, DOCKER_IMAGE, open_session, run


@pytest.fixture(scope="session", autouse=True)
def _compiled_guests(tmp_path_factory: pytest.TempPathFactory) -> None:
    """A first start compiles the guests, which no test's patience should have to cover."""
    with open_session(audit_log=tmp_path_factory.mktemp("warm") / "audit.jsonl") as session:
        assert session.run("python3 -c pass | cat", "bash").ok


@pytest.fixture(autouse=True)
def _isolation(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    for name in ("XDG_STATE_HOME", "XDG_DATA_HOME", "TMPDIR"):
        (tmp_path / name).mkdir()
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def anyio_backend() -> str:
    return "asyncio"


@pytest.fixture
def session() -> Iterator[fumehood.Session]:
    with open_session() as session:
        yield session


@pytest.fixture(scope="session")
def docker_image() -> str:
    inspect = ["docker", "image", "inspect", DOCKER_IMAGE]
    if not shutil.which("docker") or subprocess.run(inspect, capture_output=True).returncode != 0:
        why = "needs a Docker engine with the image that scripts/build-test-image builds"
        assert os.environ.get("CI") != "true", why
        pytest.skip(why)
    return DOCKER_IMAGE


@pytest.fixture
def own_home(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """A home directory that is the test's own, with the compiled guests of the real one."""
    monkeypatch.setenv("FUMEHOOD_CACHE_DIR", run([COMMAND, "prepare"]).stdout.strip())
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """A module that runs a framework's suite lists the tests that cannot pass, each with its reason."""
    for item in items:
        if reason := getattr(item.module, "CANNOT_PASS", {}).get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
