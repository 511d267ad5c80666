"""Runs the very lines that the README and the docs show. Each example prints 42."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from mcp_support import User, call
from support import COMMAND, ROOT, run, run_on_terminal, statuses


def fences(page: str, language: str) -> list[str]:
    found = re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert found, f"{page} shows no {language}"
    return found


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        "docs/autogen.md",
        "docs/frameworks.md",
        "docs/batches.md",
        "docs/stateful.md",
        "docs/helpers.md",
        "docs/host-tools.md",
        "docs/review.md",
    ],
)
def test_python_examples(page: str) -> None:
    for code in fences(page, "python"):
        _, output = run_on_terminal([sys.executable, "-c", code], "y")
        assert "42" in output.split(), code
    assert set(statuses()) == {"exited"}


@pytest.mark.parametrize("page", ["README.md", "docs/mcp.md"])
@pytest.mark.anyio
async def test_the_mcp_configuration(page: str) -> None:
    [server] = [json.loads(text)["mcpServers"]["fumehood"] for text in fences(page, "json") if "mcpServers" in text]
    env = {**os.environ, "PATH": f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"}
    async with Client(StdioServerParameters(**server, env=env), elicitation_callback=User()) as client:
        assert (await call(client, "run_code", code="print(6 * 7)"))["output"] == "42\n"


def test_the_rust_example() -> None:
    assert (ROOT / "examples/quickstart.rs").read_text().endswith("\n\n" + fences("README.md", "rust")[0])
    if "FUMEHOOD_TEST_EXAMPLES" not in os.environ:
        pytest.skip("needs FUMEHOOD_TEST_EXAMPLES, the directory of the built examples, which scripts/test sets")
    _, output = run_on_terminal([f"{os.environ['FUMEHOOD_TEST_EXAMPLES']}/quickstart"], "y")
    assert output == "42\n"


def test_the_notebook_example() -> None:
    if "FUMEHOOD_TEST_EXAMPLES" not in os.environ:
        pytest.skip("needs FUMEHOOD_TEST_EXAMPLES, the directory of the built examples, which scripts/test sets")
    done = run([f"{os.environ['FUMEHOOD_TEST_EXAMPLES']}/notebook"])
    assert done.stdout == "mean: 42\nmedian: 7\noriginal: [5, 7, 114]\ntext/html: <b>3 readings</b>\n", done.stderr


def test_the_stubs_match_the_native_module() -> None:
    done = run([sys.executable, "-m", "mypy.stubtest", "fumehood._native"])
    assert done.returncode == 0, done.stdout
