"""Packages, helper modules and host tools."""

import asyncio
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

import pytest
from autogen_core import CancellationToken
from autogen_core.code_executor import Alias, CodeBlock, FunctionWithRequirements, ImportFromModule, with_requirements
from mcp import Client, StdioServerParameters

import fumehood
from fumehood import Tool, approve_all
from fumehood.autogen import FumehoodCodeExecutor
from mcp_support import call
from support import COMMAND, PATIENCE, ROOT, open_session, records, run
from test_examples import fences

ATTEMPTS = """
from host_tools import *
for call in calls.split(";"):
    try: print(eval(call))
    except ToolError as error: print(error.kind, error)
"""


async def attempts(tools: list[Any], calls: str, awaited: bool) -> list[str]:
    code = f"calls = {calls!r}{ATTEMPTS}"
    with open_session(tools=tools) as session:
        outcome = await session.arun(code) if awaited else session.run(code)
    assert outcome.ok, outcome.output
    return outcome.stdout.splitlines()


@pytest.mark.anyio
@pytest.mark.parametrize("awaited", [False, True])
async def test_plain_and_async_tools_return_or_raise(awaited: bool) -> None:
    def divide(a: int, /, b: int = 2) -> int:
        return a // b

    async def odd() -> object:
        await asyncio.sleep(0)
        return {1}

    assert await attempts([divide, odd], "divide(2**80) == 2**79; divide(1, b=0); odd()", awaited) == [
        "True",
        "failed divide: ZeroDivisionError: integer division or modulo by zero",
        "failed odd: TypeError: Object of type set is not JSON serializable",
    ]


@pytest.mark.anyio
@pytest.mark.parametrize("awaited", [False, True])
async def test_a_tool_that_hangs_holds_up_nobody(awaited: bool) -> None:
    release, cancelled = threading.Event(), threading.Event()

    async def sleeps() -> None:
        try:
            await asyncio.sleep(3600)
        finally:
            cancelled.set()

    tools = [Tool(lambda: release.wait(), name="waits", timeout=0.2), Tool(sleeps, timeout=1)]
    lines = await attempts(tools, "waits(); sleeps()", awaited)
    release.set()
    assert [line.split(":")[0] for line in lines] == ["timeout waits", "timeout sleeps"]
    assert await asyncio.to_thread(cancelled.wait, PATIENCE)


def test_an_approver_sees_each_call() -> None:
    sent: list[str] = []

    def approver(request: fumehood.Request) -> bool:
        return request.tool is None or (request.tool, request.arguments) == ("send", {"to": "friend"})

    tool = Tool(lambda to: sent.append(to), name="send", needs_approval=True)
    with fumehood.Dispatcher(approver, tools=[tool]).session() as session:
        outcome = session.run("from host_tools import send\nsend('friend')\nsend('foe')")
    assert "host_tools.ToolError: send: the call was denied" in outcome.stderr
    assert sent == ["friend"]
    assert [record["decision"] for record in records("tool_call")] == ["approved", "denied"]


def test_helpers_come_from_source_or_files_and_never_run_on_the_host() -> None:
    Path("second.py").write_text("VALUE = 7")
    with open_session(helpers={"first": "open('ran', 'w').close()\nVALUE = 6", "b": Path("second.py")}) as session:
        assert session.run("import first, b; print(first.VALUE * b.VALUE)").stdout == "42\n"
    assert not Path("ran").exists()
    with pytest.raises(fumehood.ConfigError, match="cannot read the helper module"):
        fumehood.Dispatcher(approve_all, helpers={"gone": Path("gone.py")})


@pytest.mark.anyio
async def test_autogen_functions() -> None:
    @with_requirements(global_imports=["os", ImportFromModule("math", (Alias("prod", "product"),))])
    def volume(sides: "list[int]", unit: Path | None = None) -> Any:
        """Of a box."""
        return product(sides), os.sep  # type: ignore[name-defined]  # noqa: F821

    functions: list[Any] = [volume, FunctionWithRequirements.from_str("def two(): return 2"), "def three(): return 3"]
    async with FumehoodCodeExecutor(approver=approve_all, functions=functions, functions_module="aids") as executor:
        block = CodeBlock("from aids import *\nprint(volume([two(), three(), 7]))", "python")
        assert (await executor.execute_code_blocks([block], CancellationToken())).output == "(42, '/')\n"
    prompt = executor.format_functions_for_prompt("$module_name\n$functions")
    assert prompt.startswith("aids\ndef volume(sides: 'list[int]'")
    assert '"""Of a box."""\n    ...\n\ndef two():\n    ...' in prompt
    for bad in len, (lambda: 1), "def (":
        with pytest.raises(ValueError, match="`functions`"):
            FumehoodCodeExecutor(approver=approve_all, functions=[bad])


@pytest.mark.anyio
async def test_an_mcp_client_is_told_of_helpers() -> None:
    Path("aids.py").write_text("def answer() -> int:\n    'The answer.'\n    return 42\n")
    server = StdioServerParameters(command=COMMAND, args=["mcp", "--yes", "--helper", "aids.py"], env=dict(os.environ))
    async with Client(server) as client:
        [tool] = [tool for tool in (await client.list_tools()).tools if tool.name == "run_code"]
        assert "def answer() -> int: The answer." in (tool.description or "")
        assert (await call(client, "run_code", code="import aids; print(aids.answer())"))["output"] == "42\n"


def test_the_documented_packages_work() -> None:
    """Fetches them from pip's configured index."""
    env = {**os.environ, "PATH": f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-ec", fences("docs/packages.md", "sh")[0]], env=env, capture_output=True, text=True)
    assert done.stdout.endswith("\n42\n"), done.stderr
    test = """
import openpyxl, sympy, tabulate

def test_a_sheet_of_roots():
    book = openpyxl.Workbook()
    book.active.append([int(root) for root in sympy.solve("x**2 - 13*x + 42")])
    book.save("roots.xlsx")
    assert tabulate.tabulate(openpyxl.load_workbook("roots.xlsx").active.values, tablefmt="plain") == "6  7"
"""
    with open_session(packages="packages", preload=["sympy"]) as session:
        session.upload("test_roots.py", test.encode())
        outcome = session.run("pip install -q sympy pytest && pytest -q && python -m pytest -q", "bash")
    assert outcome.stdout.count("1 passed") == 2, outcome.output


def test_flake8_checks_a_project_and_flask_serves_one() -> None:
    """Fetches them from pip's configured index."""
    added = run([COMMAND, "packages", "add", "flake8==7.5.0", "--to", "packages"])
    assert added.returncode == 0, added.stderr
    # Flask needs MarkupSafe, whose wheels all hold native code that it can do without.
    added = run([sys.executable, "-m", "pip", "install", "--target", "served", "flask==3.1.3"])
    assert added.returncode == 0, added.stderr
    application = """import flask

app = flask.Flask(__name__)
app.get("/")(lambda: {"answer": 42})
"""
    client = """
flask run --port 5077 >/var/log/flask.log 2>&1 &
until grep -qs Running /var/log/flask.log; do kill -0 $! || exit; sleep 0.05; done
python -c 'import json, urllib.request as web; print(json.load(web.urlopen("http://localhost:5077")))'
kill $!
wait
"""
    with open_session(packages="packages") as session:
        session.upload("app.py", application.encode())
        session.upload("shop/cart.py", b"import os\n")
        checked = session.run("flake8", "bash")
    with open_session(packages="served") as session:
        session.upload("app.py", application.encode())
        served = session.run(client, "bash")
    assert (checked.exit_code, checked.output) == (1, "./shop/cart.py:1:1: F401 'os' imported but unused\n")
    assert served.output == "{'answer': 42}\n"


def test_the_rust_example() -> None:
    assert "examples/host_tools.rs" in (ROOT / "docs/host-tools.md").read_text()
    if "FUMEHOOD_TEST_EXAMPLES" not in os.environ:
        pytest.skip("needs FUMEHOOD_TEST_EXAMPLES, the directory of the built examples, which scripts/test sets")
    assert run([f"{os.environ['FUMEHOOD_TEST_EXAMPLES']}/host_tools"]).stdout == "42\n"


def test_fifty_threads_can_each_call_a_tool() -> None:
    async def slow(number: int) -> int:
        await asyncio.sleep(0.2)
        return number

    code = (
        "import concurrent.futures as f, host_tools as t\nprint(sum(f.ThreadPoolExecutor(50).map(t.slow, range(50))))"
    )
    with open_session(tools=[slow]) as session:
        assert session.run(code).output == "1225\n"
