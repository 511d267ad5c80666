"""Engines that differ from the one that the other tests use. A stand-in answers as far as a container's creation."""

import contextlib
import http.server
import json
import socketserver
import tempfile
import threading
from pathlib import Path

import pytest

import fumehood
from support import COMMAND, open_session, python, records, run


@contextlib.contextmanager
def engine(*, component="Engine", warnings=(), **info):
    """Gives its address, and the list of the containers that it is asked for."""
    asked = []
    answers = {
        "/version": {"ApiVersion": "1.41", "Components": [{"Name": component, "Version": "1"}]},
        "/info": info,
        "/containers/json": [],
        "/images/python:3-slim/json": {"Id": "sha256:1"},
        "/containers/create": {"Id": "1", "Warnings": warnings},
    }

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            route = self.path.partition("?")[0].removeprefix("/v1.41")
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if route == "/containers/create":
                asked.append(json.loads(body))
            text = json.dumps(answers.get(route, {"message": "the stand-in goes no further"})).encode()
            self.send_response(200 if route in answers else 404)
            self.send_header("Content-Length", str(len(text)))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(text)

        do_GET = do_POST = do_DELETE = answer

        def log_message(self, *_):
            pass

    with (
        tempfile.TemporaryDirectory(dir="/tmp") as directory,
        socketserver.ThreadingUnixStreamServer(f"{directory}/socket", Handler) as server,
    ):
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"unix://{directory}/socket", asked
        finally:
            server.shutdown()


def failure_on(host, docker=None, **settings):
    with open_session(backend="docker", docker={"host": host, **(docker or {})}, **settings) as session:
        with pytest.raises(fumehood.BackendUnavailableError) as raised:
            session.run("print(1)")
        assert session.halt
    return str(raised.value)


@pytest.mark.parametrize(
    "warning",
    [
        "Your kernel does not support memory limit capabilities or the cgroup is not mounted. Limitation discarded.",
        "Your kernel does not support swap limit capabilities or the cgroup is not mounted. "
        "Memory limited without swap.",
        "Your kernel does not support PIDs limit capabilities or the cgroup is not mounted. PIDs limit discarded.",
        "Your kernel does not support CPU CFS scheduler. CPU period/quota discarded.",
    ],
)
def test_a_dropped_limit_stops_the_session(warning):
    with engine(warnings=["IPv4 forwarding is disabled. Networking will not work.", warning]) as (host, _):
        assert f"could not enforce a limit: it warns `{warning}`" in failure_on(host)
    assert [it["kind"] for it in records("alert")] == ["backend_unavailable"]


def test_a_harmless_warning_does_not():
    with engine(warnings=["IPv4 forwarding is disabled. Networking will not work."]) as (host, _):
        assert "could not attach" in failure_on(host)


def test_podman_is_refused_by_name():
    with engine(component="Podman Engine") as (host, asked):
        assert "is Podman" in failure_on(host)
    assert asked == []


@pytest.mark.parametrize(
    ("settings", "relabelled"),
    [
        ({}, ["/workspace:rw,z", "/mnt/data:rw,z"]),
        ({"work_dir": "work"}, []),
        ({"work_dir": "work", "selinux": "relabel"}, ["/srv:ro,z", "/workspace:rw,z", "/mnt/data:rw,z"]),
        ({"selinux": "disable"}, []),
    ],
)
def test_under_selinux_the_operators_files_are_relabelled_only_on_request(settings, relabelled):
    docker = {"selinux": settings.get("selinux"), "mounts": [{"source": "/usr/share", "target": "/srv"}]}
    with engine(SecurityOptions=["name=seccomp,profile=builtin", "name=selinux"]) as (host, asked):
        failure_on(host, docker, work_dir=settings.get("work_dir"))
    config = asked[-1]["HostConfig"]
    assert [bind.partition(":")[2] for bind in config.get("Binds", [])] == relabelled
    assert len(config["Mounts"]) == 3 - len(relabelled)
    assert ("label=disable" in config["SecurityOpt"]) == (docker["selinux"] == "disable")


@pytest.mark.parametrize(("program", "action"), [("/usr/bin/runsc", "SCMP_ACT_ALLOW"), ("runc", "SCMP_ACT_ERRNO")])
def test_under_gvisor_threads_can_start_and_the_operator_is_told_what_goes_unseen(program, action):
    with engine(DefaultRuntime="usual", Runtimes={"usual": {"path": program}}) as (host, asked):
        failure_on(host)
        Path("f.toml").write_text(f"backend = 'docker'\ndocker.host = '{host}'")
        told = run([COMMAND, "doctor", "--config", "f.toml"]).stdout
    profile = json.loads(asked[-1]["HostConfig"]["SecurityOpt"][1].removeprefix("seccomp="))
    assert [rule["action"] for rule in profile["syscalls"] if "clone3" in rule["names"]] == [action]
    assert ("no violation is detected" in told) == ("runsc" in program)


def test_the_paused_container_of_a_killed_host_is_swept_and_a_live_ones_is_not(docker_image):
    settings = {"backend": "docker", "docker": {"image": docker_image}, "keep_shell": True}
    program = f"""
        import os
        session = fumehood.Dispatcher(fumehood.approve_all, **{settings}).session()
        session.run("true", "sh")
        print(session.id, flush=True)
        os.kill(os.getpid(), 9)
    """

    def states(session):
        return run(["docker", "ps", "-a", "--format", "{{.State}}", "-f", f"label=fumehood.session={session}"]).stdout

    with open_session(**settings) as live:
        live.run("kept=42", "sh")
        killed = run(python(program)).stdout.strip()
        assert states(killed) == states(live.id) == "paused\n"
        with open_session(**settings) as sweeper:
            sweeper.start()
        assert (states(killed), states(live.id)) == ("", "paused\n")
        assert live.run("echo $kept", "sh").stdout == "42\n"
