"""What the snapshot holds of the science pack, and what each process renews when it imports that."""

import os
import sys
from types import ModuleType

SCIPY = "cluster constants fft integrate interpolate io linalg ndimage optimize signal sparse spatial special stats"
SKLEARN = """
    cluster compose datasets decomposition ensemble feature_extraction.text feature_selection impute linear_model
    manifold metrics model_selection naive_bayes neighbors neural_network pipeline preprocessing svm tree
"""
MODULES = [
    *(f"scipy.{name}" for name in SCIPY.split()),
    *(f"sklearn.{name}" for name in SKLEARN.split()),
    "statsmodels.api",
    "statsmodels.formula.api",
]


def preload() -> None:
    for name in MODULES:
        __import__(name)
    # The first fit imports and looks up much that later ones do not.
    sys.modules["sklearn.linear_model"].LinearRegression().fit([[1], [2]], [2, 4]).predict([[3]])


def _refresh_multiprocessing(multiprocessing: ModuleType) -> None:
    multiprocessing.current_process().authkey = os.urandom(32)
    multiprocessing.process.ORIGINAL_DIR = os.getcwd()
    sys.modules["__mp_main__"] = sys.modules["__main__"]


REFRESH = {"multiprocessing": _refresh_multiprocessing}
