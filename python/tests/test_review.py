"""Review mode, scoped access and a call's input, from Python and over MCP."""

import os
import sys
from pathlib import Path

import pytest
from mcp import types

import fumehood
from mcp_support import User, both_protocols, call, connect, error_of
from support import ROOT, records, run, run_on_terminal

EDIT = "import os; open('a.txt', 'a').write('more\\n'); os.remove('b.txt')"
ECHO = "import os, sys; print(input(), sys.argv[1:], os.environ['K'], os.getcwd())"


@pytest.fixture
def repo() -> Path:
    path = Path("repo")
    path.mkdir()
    for name in ("a.txt", "b.txt", ".env"):
        (path / name).write_text("text\n")
    return path


def test_changes_await_a_commit_that_the_approver_sees(repo):
    asked, answers = [], [True, False, True]

    def approver(request):
        asked.append(request)
        return answers.pop(0)

    with fumehood.Dispatcher(approver).session(work_dir=repo, review=True) as session:
        assert session.run(EDIT).deleted == ["b.txt"]
        changes = session.changes()
        assert [(it.path, it.kind) for it in changes] == [("a.txt", "modified"), ("b.txt", "deleted")]
        assert changes[0].diff.endswith(" text\n+more\n")
        assert session.commit().status == "denied"
        assert (repo / "b.txt").exists()
        assert session.commit().ok
    assert [request.changes for request in asked] == [None, changes, changes]
    assert "denied earlier" in asked[2].prompt()
    assert sorted(os.listdir(repo)) == [".env", "a.txt"]


@pytest.mark.anyio
async def test_discarding_and_scoping(repo):
    Path("data").mkdir()
    dispatcher = fumehood.Dispatcher(fumehood.approve_all, hide=[".env"], review=True, work_dir=repo)
    async with dispatcher.session(read_only=["b.txt"], mounts=["data:/data"]) as session:
        assert "Read-only file system" in (await session.arun(EDIT)).stderr
        assert len(await session.achanges()) == 1
        await session.adiscard()
        assert (await session.acommit()).status == "unchanged"
        assert (await session.arun("ls -A . /data", "bash")).output == ".:\na.txt\nb.txt\n\n/data:\n"
    with pytest.raises(fumehood.ConfigError, match="HOST:GUEST"):
        dispatcher.session(mounts=["data"])


def test_a_call_carries_input_and_a_session_its_own_additions():
    asked = []

    def scale(number: float, by: int = 2, key: str = "secret") -> float:
        return number * by

    dispatcher = fumehood.Dispatcher(lambda request: asked.append(request) or True)
    with dispatcher.session(env={"K": "own"}, helpers={"mine": "x = 21"}, tools=[scale]) as session:
        given = {"stdin": "é\n", "args": ["-v", Path("p")], "env": {"K": "v"}, "cwd": "/tmp"}
        assert session.run(ECHO, **given).output == "é ['-v', 'p'] v /tmp\n"
        assert (asked[0].stdin, asked[0].args, asked[0].cwd) == ("é\n".encode(), ["-v", "p"], "/tmp")
        assert session.run("while True: pass", limits={"timeout": 0.1}).status == "timeout"
        code = "import host_tools, mine, os; print(host_tools.scale(mine.x), os.environ['K'])"
        assert session.run(code).output == "42 own\n"
        assert "scale(number: float, by: int = 2, key: str = ...) -> float" in session.describe()
        with pytest.raises(TypeError, match="list of arguments"):
            session.run("pass", args="-v")


@both_protocols
@pytest.mark.anyio
async def test_an_mcp_client_reviews_and_commits(mode, repo):
    user = User()
    async with connect("--review", "--work-dir", "repo", mode=mode, elicitation_callback=user) as client:
        await call(client, "write_file", path="c.txt", content="c")
        assert (await call(client, "discard_changes"))["total"] == 1
        assert (await call(client, "run_code", code=EDIT))["deleted"] == ["b.txt"]
        assert "+more" in (await call(client, "list_changes"))["changes"][0]["diff"]
        yes, user.answer = user.answer, types.ElicitResult(action="accept", content={"approve": False})
        assert (await call(client, "commit_changes"))["status"] == "denied"
        assert (repo / "b.txt").exists()
        user.answer = yes
        assert (await call(client, "commit_changes"))["status"] == "committed"
    assert "+more" in user.shown[-1]
    assert sorted(os.listdir(repo)) == [".env", "a.txt"]
    assert [record["decider_kind"] for record in records("commit")] == ["human"] * 2


@both_protocols
@pytest.mark.anyio
async def test_an_mcp_client_gives_input_and_can_only_lower_limits(mode):
    user = User()
    async with connect("--timeout", "30s", mode=mode, elicitation_callback=user) as client:
        result = await call(client, "run_code", code=ECHO, stdin="in", args=["a"], env={"K": "v"}, cwd="/tmp")
        assert result["output"] == "in ['a'] v /tmp\n"
        assert 'K="v"' in user.shown[0]
        result = await call(client, "run_code", code="while True: pass", limits={"timeout": 0.1})
        assert result["status"] == "timeout"
        assert "only be lowered" in await error_of(client, "run_code", code="", limits={"timeout": 31})


def test_the_example_mends_a_real_project():
    if "FUMEHOOD_TEST_PROJECT" not in os.environ:
        pytest.skip("needs FUMEHOOD_TEST_PROJECT, the source archive that scripts/test fetches")
    example = [sys.executable, str(ROOT / "examples/mend_project.py"), os.environ["FUMEHOOD_TEST_PROJECT"], "project"]
    shown, output = run_on_terminal(example, "y")
    assert output.index("FAILED") < output.index("111:    return list") < output.index("\nOK\n")
    assert "Commit these changes?" in shown
    assert output.endswith("Committed 1 change.\n")
    assert run(["git", "-C", "project", "diff", "--stat", "original"]).stdout == ""
    assert run(["git", "-C", "project", "status", "--short"]).stdout.startswith(" M ")
