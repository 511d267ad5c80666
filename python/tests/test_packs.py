"""The data pack as users install it, and the way of a chart to each front end."""

import base64
import os
import subprocess
import sys
from pathlib import Path

import pytest
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock
from mcp import types

import fumehood
from fumehood.autogen import FumehoodCodeExecutor
from mcp_support import connect
from support import COMMAND, ROOT, python, run

CHART = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()"
PNG = b"\x89PNG"


@pytest.fixture(autouse=True)
def _data_pack(monkeypatch: pytest.MonkeyPatch) -> None:
    if not (directory := os.environ.get("FUMEHOOD_TEST_DATA_PACK")):
        assert os.environ.get("CI") != "true", "CI needs the data pack"
        pytest.skip("needs the data pack, which scripts/test builds")
    monkeypatch.setenv("FUMEHOOD_PACKS", directory)


def test_a_pack_that_pip_installed_is_found_with_no_setting(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    wheel = Path(subprocess.check_output([ROOT / "scripts/packs", "data", "--wheel", "dist"], text=True).strip())
    assert wheel.name == f"fumehood_data-{fumehood.__version__}-py3-none-any.whl"
    assert wheel.stat().st_size < 100e6
    assert f'["fumehood-data=={fumehood.__version__}"]' in (ROOT / "pyproject.toml").read_text()
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-index", "--target", "site", wheel], check=True)
    monkeypatch.delenv("FUMEHOOD_PACKS")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", "site")
    code = "import numpy; print(numpy.arange(4).sum())"
    assert run([COMMAND, "run", "--yes", "-c", code]).stdout == "6\n"
    assert (
        run(python(f"print(fumehood.Dispatcher(fumehood.approve_all).session().run({code!r}).output)")).stdout
        == "6\n\n"
    )


def test_the_command_finds_an_installed_pack_and_saves_a_chart(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("FUMEHOOD_PACKS")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    subprocess.run([ROOT / "scripts/packs", "data"], check=True)
    said = run([COMMAND, "run", "--yes", "--artifacts", "charts", "-c", CHART]).stderr
    (chart,) = Path("charts").glob("*.png")
    assert f"{chart}\n" in said
    assert chart.read_bytes().startswith(PNG)


@pytest.mark.anyio
async def test_a_chart_reaches_an_mcp_client() -> None:
    async with connect("--yes") as client:
        result = await client.call_tool("run_code", {"code": CHART})
    (image,) = (part for part in result.content if isinstance(part, types.ImageContent))
    assert base64.b64decode(image.data).startswith(PNG)


@pytest.mark.anyio
async def test_a_chart_reaches_autogen() -> None:
    async with FumehoodCodeExecutor(approver=fumehood.approve_all, work_dir="work") as executor:
        result = await executor.execute_code_blocks([CodeBlock(CHART, "python")], CancellationToken())
    (chart,) = Path("work").glob("*.png")
    assert result.output_files == [chart.resolve()]
    assert chart.read_bytes().startswith(PNG)
