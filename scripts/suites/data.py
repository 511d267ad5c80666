"""The tests of the data pack's libraries, which must be installed. A part is a module or package of tests."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from . import Sandbox, Tally

NUMPY = "_core.tests linalg.tests fft.tests random.tests"
PANDAS = """
    groupby.test_groupby groupby.aggregate reshape.merge reshape.test_pivot frame.methods io.json.test_pandas
    io.parser.common io.excel.test_writers resample.test_datetime_index window.test_rolling tools.test_to_datetime
    plotting.test_series
"""
MATPLOTLIB = "colors contour dates ft2font path ticker transforms triangulation"
PILLOW = "image file_png file_jpeg file_gif imagedraw imagefont"
PARTS = [
    *(f"numpy.{name}" for name in NUMPY.split()),
    *(f"pandas.tests.{name}" for name in PANDAS.split()),
    *(f"matplotlib.tests.test_{name}" for name in MATPLOTLIB.split()),
    *(f"Tests.test_{name}" for name in PILLOW.split()),
]
# numpy and pandas set their own slow tests apart in this way.
SELECTION = "not slow and not slow_pypy and not network and not single_cpu"


def run(sandbox: Sandbox, parts: list[str]) -> Iterator[Tally]:
    for name in ("hypothesis", "sortedcontainers"):
        shutil.copytree(sandbox.unpack(name), sandbox.work, dirs_exist_ok=True)
    if any(part.startswith("Tests.") for part in parts):
        (sandbox.unpack("pillow") / "Tests").rename(sandbox.work / "Tests")
    shutil.copy(Path(__file__).with_name("pytest_guest.py"), sandbox.work)
    for part in parts:
        pytest = f"python3 -m pytest -p pytest_guest -p no:cacheprovider -q --tb=short -m '{SELECTION}' --pyargs {part}"
        yield sandbox.tally(part, f"PYTHONPATH=/workspace {pytest} >/dev/null || (($? == 1))", required_rate=0.97)
