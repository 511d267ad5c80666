"""The tests of the science pack's libraries, which must be installed. A part is a module or package of tests."""

from .with_pytest import run

__all__ = ["PARTS", "run"]

SCIPY = """
    linalg.tests.test_blas linalg.tests.test_lapack linalg.tests.test_decomp linalg.tests.test_basic cluster
    fft.tests.test_basic integrate.tests.test_quadpack integrate.tests.test_integrate interpolate.tests.test_fitpack2
    ndimage.tests.test_filters optimize.tests.test_optimize optimize.tests.test_minpack optimize.tests.test_milp
    signal.tests.test_filter_design sparse.csgraph sparse.linalg._dsolve sparse.linalg._eigen.arpack
    spatial.tests.test_qhull spatial.tests.test_distance special.tests.test_basic stats.tests.test_morestats
"""
SKLEARN = """
    linear_model.tests.test_base cluster.tests.test_k_means decomposition.tests.test_pca tree.tests.test_tree
    svm.tests.test_svm preprocessing.tests.test_data metrics.tests.test_classification
"""
STATSMODELS = "regression.tests.test_regression tsa.arima.tests.test_model nonparametric.tests.test_lowess"
PARTS = [
    *(f"scipy.{name}" for name in SCIPY.split()),
    *(f"sklearn.{name}" for name in SKLEARN.split()),
    *(f"statsmodels.{name}" for name in STATSMODELS.split()),
]
