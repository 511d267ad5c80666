"""matplotlib's backend in the sandbox. It draws with Agg, and shows a figure by handing the host a PNG."""

import sys

import _fumehood_native
from _fumehood import display, notebook
from matplotlib._pylab_helpers import Gcf
from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg


class FigureManager(FigureManagerBase):
    def __init__(self, canvas: FigureCanvasAgg, num: int) -> None:
        super().__init__(canvas, num)
        self._shown: object = None
        if _show_and_close not in notebook.after_cell:
            notebook.after_cell.append(_show_and_close)

    def show(self) -> None:
        picture = display.picture_of(self.canvas.figure)
        if isinstance(picture, bytes) and picture != self._shown:
            self._shown = picture
            _fumehood_native.send_artifact("image/png", picture)

    @classmethod
    def pyplot_show(cls, *, block: bool | None = None) -> None:
        """A notebook closes its figures, as Jupyter does. A script keeps them, as it would with no screen."""
        if notebook.is_started:
            _show_and_close()
        for manager in Gcf.get_all_fig_managers():
            manager.show()


class FigureCanvas(FigureCanvasAgg):
    manager_class = FigureManager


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
