"""Limits, backends and the configuration file."""

import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import pytest

import fumehood
from fumehood import Dispatcher, approve_all
from support import ENDLESS, ROOT, log_path, open_session, records


def test_a_sessions_limits_override_the_dispatchers_one_by_one() -> None:
    dispatcher = Dispatcher(approve_all, limits={"max_output": "1KiB", "timeout": timedelta(minutes=2)})
    assert dispatcher.limits["timeout"] == 120
    assert dispatcher.session().run("print('x' * 5000)").truncated
    with dispatcher.session(limits=fumehood.Limits(timeout="200ms")) as session:
        assert session.limits == {**dispatcher.limits, "timeout": 0.2}
        outcome = session.run(ENDLESS)
    assert (outcome.status, outcome.exit_code) == ("timeout", 124)


def test_arguments_override_the_file_and_paths_start_where_they_were_written(tmp_path: Path) -> None:
    Path("etc").mkdir()
    Path("etc/f.toml").write_text("[limits]\ntimeout = 7\nfiles = 8\n[audit]\npath = 'log'\n[env]\nA = 'file'")
    dispatcher = Dispatcher(approve_all, config="etc/f.toml", limits={"files": 9}, env={"B": "code"}, work_dir="w")
    assert (dispatcher.limits["timeout"], dispatcher.limits["files"]) == (7, 9)
    assert dispatcher.audit_log == tmp_path / "etc/log"
    with dispatcher.session() as session:
        assert session.run("echo $A $B > kept", "sh").ok
    assert Path("w/kept").read_text() == "file code\n"
    with pytest.raises(fumehood.ConfigError, match="configuration file"):
        Dispatcher(approve_all, config="etc/f.toml", audit_log="log").session(work_dir="etc")


def test_paths_are_violations_only_under_the_operators_rules() -> None:
    code = "open('/srv/keys')"
    assert Dispatcher(approve_all).session().run(code).status == "exited"
    assert Dispatcher(approve_all, strict_paths=True).session().run(code).status == "violation"
    assert Dispatcher(approve_all, tripwires=[Path("/srv/keys")]).session().run(code).status == "violation"


def test_the_audit_log_has_a_default() -> None:
    assert Dispatcher(approve_all).audit_log == log_path()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"timout": 1}, "unknown field `timout`"),
        ({"limits": {"memory": "lots"}}, "limits.memory"),
        ({"limits": {"timeout": 0}}, "more than zero"),
        ({"limits": {"timeout": float("nan")}}, "limits.timeout"),
        ({"allowed_sources": "coder"}, "allowed_sources"),
        ({"allow_host_execution": "no"}, "allow_host_execution"),
        ({"env": {"A": object()}}, "env.A"),
        ({"backend": "vm"}, "no backend named `vm`"),
        ({"backend": []}, "at least one"),
        ({"backend": "local"}, "allow_host_execution"),
        ({"work_dir": ""}, "empty"),
        ({"work_dir": "."}, "audit log"),
        ({"config": "missing.toml"}, "missing.toml"),
    ],
)
def test_a_bad_setting_is_named(settings: dict[str, Any], words: str) -> None:
    with pytest.raises(fumehood.ConfigError, match=words):
        Dispatcher(approve_all, **settings)


def test_an_unwritable_log_is_an_error() -> None:
    Path("file").touch()
    with pytest.raises(fumehood.AuditError):
        Dispatcher(approve_all, audit_log="file/audit.jsonl")


def test_a_session_is_carried_to_the_host_with_its_files() -> None:
    with open_session(backend=["wasm", "local"], allow_host_execution=True) as session:
        assert session.run("open('a', 'w').write('kept')").ok
        session.carry_to("local")
        assert (session.run("cat a", "sh").stdout, session.backend) == ("kept", "local")
    assert [record["host_execution"] for record in records("intent")] == [False, True]


def test_docker_runs_native_packages(docker_image: str) -> None:
    with open_session(backend="docker", docker={"image": docker_image}) as session:
        assert session.run("import numpy\nprint(numpy.arange(4).sum())").stdout == "6\n"


def test_an_unavailable_backend_raises_halts_and_alerts(tmp_path: Path) -> None:
    alerts: list[fumehood.Alert] = []
    session = open_session(backend="docker", docker={"host": f"unix://{tmp_path}/none"}, on_alert=alerts.append)
    with pytest.raises(fumehood.BackendUnavailableError):
        session.run("print(1)")
    assert session.halt
    assert [(alert.kind, alert.session) for alert in alerts] == [("backend_unavailable", session.id)]


class Token(NamedTuple):
    token: str
    expires_on: int


class Credential:
    def get_token(self, *scopes: str) -> Token:
        assert scopes == ("https://dynamicsessions.io/.default",)
        return Token("valid-python", int(time.time()) + 3600)


class AsyncCredential:
    async def get_token(self, *scopes: str) -> Token:
        return Credential().get_token(*scopes)


@pytest.fixture
def pool(tmp_path: Path) -> Iterator[str]:
    """The endpoint of a stand-in pool on loopback."""
    (tmp_path / "pool").mkdir()
    command = [sys.executable, "-B", str(ROOT / "tests/azure_pool/server.py"), str(tmp_path / "pool"), "python"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        yield server.stdout.readline().strip()


@pytest.mark.parametrize("credential", [Credential(), AsyncCredential()])
@pytest.mark.anyio
async def test_azure_takes_tokens_from_a_python_credential(pool: str, credential: object) -> None:
    settings: dict[str, Any] = {"backend": "azure", "azure": {"endpoint": pool}, "azure_credential": credential}
    with open_session(**settings) as session:
        assert session.run("print(1)").stdout == "1\n"
    async with open_session(**settings) as session:
        assert (await session.arun("print(2)")).stdout == "2\n"
    assert "valid-python" not in log_path().read_text()


def test_a_failing_credential_is_named(pool: str) -> None:
    class SignedOut:
        def get_token(self, scope: str) -> Token:
            raise PermissionError("sign in first")

    with pytest.raises(fumehood.BackendUnavailableError, match="sign in first"):
        open_session(backend="azure", azure={"endpoint": pool}, azure_credential=SignedOut()).run("print(1)")
