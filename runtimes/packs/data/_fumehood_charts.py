"""matplotlib's backend in the sandbox. It draws with Agg, and shows a figure by handing the host a PNG."""

import ast
import atexit
import re
import sys
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

from matplotlib._pylab_helpers import Gcf
from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import _fumehood_native
from _fumehood import display, notebook

# The picture that was last sent of each figure.
_sent: WeakKeyDictionary[Figure, bytes] = WeakKeyDictionary()


class FigureManager(FigureManagerBase):
    def __init__(self, canvas: FigureCanvasAgg, num: int) -> None:
        super().__init__(canvas, num)
        if _show_and_close not in notebook.after_cell:
            notebook.after_cell.append(_show_and_close)
            atexit.register(_show_last_expression)

    def show(self) -> None:
        _send(self.canvas.figure)

    @classmethod
    def pyplot_show(cls, *, block: bool | None = None) -> None:
        """A notebook closes its figures, as Jupyter does. A script keeps them, as it would with no screen."""
        if notebook.is_started:
            _show_and_close()
        for manager in Gcf.get_all_fig_managers():
            manager.show()


class FigureCanvas(FigureCanvasAgg):
    manager_class = FigureManager


def _send(figure: Figure) -> None:
    picture = display.picture_of(figure)
    if isinstance(picture, bytes) and picture != _sent.get(figure):
        _sent[figure] = picture
        _fumehood_native.send_artifact("image/png", picture)


def _show_last_expression() -> None:
    """A script has dropped that value, so it is looked up again where that can have no other effect."""
    if notebook.is_started or hasattr(sys, "last_exc"):
        return
    with suppress(Exception):
        last = ast.unparse(ast.parse(Path(sys.argv[0]).read_bytes()).body[-1])
        if re.fullmatch(r"\w+(\.\w+)*(\.(gcf|get_figure)\(\))?", last):
            value = eval(last, vars(sys.modules["__main__"]))
            if isinstance(value, Figure):
                _send(value)


def _show_and_close() -> None:
    # An interrupted cell has no time to draw.
    if isinstance(sys.exception(), KeyboardInterrupt):
        return
    for manager in Gcf.get_all_fig_managers():
        if isinstance(manager, FigureManager):
            Gcf.destroy(manager)
            figure = manager.canvas.figure
            # The cell's last expression has been shown already.
            if figure is not display.result and (figure.axes or figure.artists or figure.texts or figure.images):
                display.display(figure)
