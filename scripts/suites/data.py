"""The tests of the data pack's libraries, which must be installed. A part is a module or package of tests."""

from collections.abc import Iterator

from . import Sandbox, Tally, with_pytest

NUMPY = "_core linalg fft random"
PANDAS = """
    groupby.test_groupby groupby.aggregate reshape.merge reshape.test_pivot frame.methods io.json.test_pandas
    io.parser.common io.excel.test_openpyxl resample.test_datetime_index window.test_rolling tools.test_to_datetime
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


def run(sandbox: Sandbox, parts: list[str]) -> Iterator[Tally]:
    if any(part.startswith("Tests.") for part in parts):
        (sandbox.unpack("pillow") / "Tests").rename(sandbox.work / "Tests")
    return with_pytest.run(sandbox, parts)
