"""What the snapshot holds of the data pack, and what each process renews when it imports that."""

import gc
import io
import os
from types import ModuleType
from unittest import mock

# With the parts that they import only when they are used.
MODULES = """
    numpy numpy.char numpy.fft numpy.ma numpy.polynomial numpy.random numpy.rec numpy.typing
    pandas pandas.core.methods.to_dict pandas.core.reshape.reshape pandas.io.formats.csvs pandas.io.formats.excel
    pandas.io.formats.html pandas.io.formats.string pandas.plotting._matplotlib
    matplotlib.pyplot matplotlib.backends.backend_pdf matplotlib.backends.backend_svg _fumehood_charts seaborn
    PIL.Image PIL.ImageDraw PIL.ImageFilter PIL.ImageFont PIL.ImageOps
    bs4 docx jinja2 lxml.etree lxml.html networkx openpyxl pptx pypdf pytz requests sympy sympy.tensor.tensor tabulate
    xlsxwriter yaml
""".split()  # noqa: SIM905


def preload() -> None:
    # Nothing can be written here. matplotlib wants its directories all the same, and starts a timer.
    __import__("numpy")
    with mock.patch("os.mkdir"), mock.patch("os.access"), mock.patch("pathlib.Path.is_dir"):
        matplotlib = __import__("matplotlib")
        matplotlib.get_configdir(), matplotlib.get_cachedir()
    with mock.patch("threading.Timer"):
        __import__("matplotlib.font_manager")
    for name in MODULES:
        __import__(name)
    _warm_up()
    _close_fonts()


def _warm_up() -> None:
    """Do usual work once, for the imports, grammars and tables that its first time needs."""
    import pandas
    from matplotlib.figure import Figure

    table = pandas.read_csv(io.StringIO("name,day,amount\na,2020-01-01,1.5\nb,2020-01-02,2\n"), parse_dates=["day"])
    totals = table.groupby("name")["amount"].agg(["sum", "mean"])
    repr(totals), repr(table.describe()), totals.to_csv(), totals.to_html(), totals.to_dict()
    figure = Figure()
    axes = figure.subplots()
    axes.semilogy(table["day"], table["amount"], label="amount")
    axes.legend()
    figure.savefig(io.BytesIO(), format="png")


def _close_fonts() -> None:
    """A snapshot keeps no open file."""
    from matplotlib import font_manager, mathtext

    vars(font_manager)["_get_font"].cache_clear()
    vars(mathtext.MathTextParser)["_parse_cached"].cache_clear()
    gc.collect()
    if left := [it for it in gc.get_objects() if type(it) is io.FileIO and not it.closed and it.fileno() > 2]:
        raise RuntimeError(f"the data pack has left files open: {left}")


def _refresh_matplotlib(matplotlib: ModuleType) -> None:
    if (path := matplotlib.matplotlib_fname()) != os.path.join(matplotlib.get_data_path(), "matplotlibrc"):
        matplotlib.rc_file(path, use_default_template=False)
    if backend := os.environ.get("MPLBACKEND"):
        matplotlib.rcParams["backend"] = backend


REFRESH = {"matplotlib": _refresh_matplotlib, "numpy.random": lambda random: random.seed()}
