//! SciPy, scikit-learn and statsmodels, which only `scripts/test --all` builds.

use fumehood::SessionOptions;

use super::sandbox;
use crate::{support::skip, wasm::assert_prints};

async fn prints(code: &str, expected: &str) {
    let Some(packs) = std::env::var_os("FUMEHOOD_TEST_SCIENCE_PACK") else {
        return skip("needs the science pack, which scripts/test --all builds");
    };
    let mut sandbox = sandbox(packs.into(), SessionOptions::new());
    let outcome = sandbox.python(code).await;
    assert_prints(&outcome, expected);
    assert_eq!(outcome.stderr, "");
}

#[tokio::test]
async fn scipy_reaches_lapack_and_its_other_compiled_parts() {
    let code = "
        import numpy as np
        from scipy import fft, integrate, linalg, optimize, sparse, spatial, stats
        print(linalg.eigh([[2, 1], [1, 2]])[0].round(9), abs(linalg.svd([[3j, 0], [0, 4]])[1]).round(9))
        print(sparse.linalg.spsolve(sparse.csc_array([[2.0, 0], [0, 4]]), [1, 1]), fft.fft([1, 1]).real)
        print(round(integrate.quad(np.sin, 0, np.pi)[0], 9), round(stats.t.cdf(1, 1), 9))
        print(optimize.minimize(lambda x: (x[0] - 3) ** 2, [0], method='L-BFGS-B').x.round(4))
        print(optimize.linprog([-1], [[2]], [8]).x, round(spatial.ConvexHull([[0, 0], [2, 0], [0, 2]]).volume, 9))
        ";
    let expected = "[1. 3.] [4. 3.]\n[0.5  0.25] [2. 0.]\n2.0 0.75\n[3.]\n[4.] 2.0\n";
    prints(code, expected).await;
}

#[tokio::test]
async fn models_are_fitted() {
    let code = "
        import pandas as pd, statsmodels.formula.api as formulas
        from sklearn import cluster, ensemble, linear_model, model_selection, svm
        x, y = [[n] for n in (0, 1, 2, 3, 10, 11, 12, 13)], [0] * 4 + [1] * 4
        for model in (linear_model.LogisticRegression(), svm.SVC(), ensemble.RandomForestClassifier(20, random_state=0)):
            print(model_selection.cross_val_score(model, x, y, cv=2, n_jobs=-1), end=' ')
        print(sorted(cluster.KMeans(2, random_state=0).fit(x).cluster_centers_.ravel().round(6).tolist()))
        print(formulas.ols('y ~ x', pd.DataFrame({'x': [1, 2, 3], 'y': [3, 5, 7]})).fit().params.round(6).to_dict())
        ";
    let expected = "[1. 1.] [1. 1.] [1. 1.] [1.5, 11.5]\n{'Intercept': 1.0, 'x': 2.0}\n";
    prints(code, expected).await;
}
