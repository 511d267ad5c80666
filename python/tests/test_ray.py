"""`fumehood.ray`, on a cluster of two nodes on this machine."""

import json
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from support import COMMAND, ROOT, python, records, run

CLUSTER = """
    import os, pathlib, threading, time, json
    import ray, ray.cluster_utils
    import fumehood.ray

    cluster = ray.cluster_utils.Cluster()
    cluster.add_node(num_cpus=1, include_dashboard=False)
    second = cluster.add_node(num_cpus=1)
    ray.init(address=cluster.address)
"""


@pytest.fixture(autouse=True)
def _ray_stays_on_this_machine(own_home, monkeypatch):
    # Without this file, Ray asks the metadata addresses which cloud it is in, even with its statistics off.
    (own_home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    # This keeps it to the loopback address, on Linux too.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    # Its sockets' paths must be short.
    monkeypatch.setenv("RAY_TMPDIR", directory := tempfile.mkdtemp(dir="/tmp"))
    monkeypatch.setenv("RAY_worker_niceness", "0")
    # It also reports that its statistics are off.
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_USAGE_STATS_REPORT_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}/")
        yield
    shutil.rmtree(directory)


def test_a_batch_is_spread_and_a_dead_nodes_blocks_are_lost_and_not_run_again():
    program = """
    def is_running(pid):
        try:
            return bool(pathlib.Path(f"/proc/{pid}/cmdline").read_bytes())
        except OSError:
            return False

    def kill_once_both_are_busy():
        logs = pathlib.Path("logs")
        while sum("# slow" in log.read_text() for log in logs.iterdir()) < 2:
            time.sleep(0.05)
        cluster.remove_node(second, allow_graceful=False)
        # A worker outlives its node by a moment.
        pids = [json.loads(log.read_text().splitlines()[-1])["pid"] for log in logs.iterdir()]
        while all(map(is_running, pids)):
            time.sleep(0.05)
        pathlib.Path("work/killed").touch()

    places = {"audit_dir": os.path.abspath("logs"), "work_dir": os.path.abspath("work")}
    with fumehood.ray.Dispatcher(fumehood.approve_all, **places) as dispatcher:
        while len(dispatcher.audit_logs) < 2:
            quick = [it.stdout for it in dispatcher.run_many(f"print({n})" for n in range(300))]
            assert quick == [f"{n}\\n" for n in range(300)]
        mixed = ["pass"] * 300 + ["import time; time.sleep(0.6); print(1)"] * 8
        assert [it.stdout for it in dispatcher.run_many(mixed)] == [""] * 300 + ["1\\n"] * 8
        assert all("sleep(0.6)" in it.path.read_text() for it in dispatcher.audit_logs)
        threading.Thread(target=kill_once_both_are_busy).start()
        slow = "import os, time\\nwhile not os.path.exists('killed'): time.sleep(0.05)  # slow "
        unfit = [fumehood.Block("1", "cobol"), threading.Lock()]
        outcomes = list(dispatcher.run_many([f"{slow}{n}" for n in range(6)] + unfit))
        found = [[it.status for it in outcomes], [str(it.path) for it in dispatcher.audit_logs]]
        pathlib.Path("found.json").write_text(json.dumps(found))
    try:
        next(fumehood.ray.Dispatcher(fumehood.approve_all, workers=1, limits={"memory": 1}).run_many(["1"]))
    except fumehood.ConfigError as error:
        assert "memory must be" in str(error)
    else:
        raise AssertionError
    """
    done = run(python(CLUSTER + program))
    assert done.returncode == 0, done.stderr
    statuses, logs = json.loads(Path("found.json").read_text())
    assert sorted(statuses[:2]) == ["exited", "lost"]
    assert statuses[2:] == ["exited"] * 4 + ["rejected"] * 2
    assert len(logs) == 2
    for log in logs:
        assert run([COMMAND, "audit", "verify", "--audit-log", log]).returncode == 0
    slow = [it["code"] for log in logs for it in records("intent", Path(log)) if "# slow" in it["code"]]
    assert len(slow) == len(set(slow)) == 6


def test_the_reward_example():
    done = run([sys.executable, str(ROOT / "examples/code_reward.py"), "ray"])
    assert done.stdout.endswith("[1.0, 0.5, 0.0]\n"), done.stderr
