"""One test for each row of the table in docs/migrating.md."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import make_case
from rehline import plq_Ridge_Classifier
from scipy.optimize import LinearConstraint
from sklearn.linear_model import HuberRegressor, QuantileRegressor, SGDClassifier
from sklearn.multiclass import OneVsOneClassifier
from sklearn.svm import SVC, LinearSVC, LinearSVR
from statsmodels.api import RLM, QuantReg, add_constant, datasets
from statsmodels.robust.norms import HuberT

from shuffleprox import ShuffleL1Regressor, ShuffleQuantileRegressor, ShuffleSVC

X, labels = make_case("hinge").X, make_case("hinge").y
targets = make_case("absolute").y
TIGHT = {"tol": 1e-10}


def assert_agree(ours, theirs, y, atol):
    ours.fit(X, y)
    theirs.fit(X, y)
    assert_allclose(np.ravel(ours.coef_), np.ravel(theirs.coef_), atol=atol)
    assert_allclose(np.ravel(ours.intercept_), np.squeeze(theirs.intercept_), atol=atol)


@pytest.mark.parametrize("C", [0.1, 10])
def test_svc(C):
    assert_agree(ShuffleSVC(C, **TIGHT), SVC(kernel="linear", C=C, tol=1e-9), labels, 1e-4)


def test_linear_svc():
    theirs = LinearSVC(loss="hinge", C=0.5, fit_intercept=False, tol=1e-9, max_iter=10**6)
    assert_agree(ShuffleSVC(0.5, fit_intercept=False, **TIGHT), theirs, labels, 1e-5)


@pytest.mark.parametrize(
    ("ours", "theirs"), [({"loss": "squared_hinge"}, {}), ({}, {"multi_class": "crammer_singer"})]
)
def test_linear_svc_with_many_classes(ours, theirs):
    shared = {"C": 0.1, "fit_intercept": False, **TIGHT}
    theirs = LinearSVC(max_iter=10**6, random_state=0, **shared, **theirs)
    assert_agree(ShuffleSVC(**shared, **ours), theirs, make_case("crammer_singer").y, 1e-5)


def test_svc_with_many_classes():
    y = make_case("crammer_singer").y
    ours = OneVsOneClassifier(ShuffleSVC(**TIGHT)).fit(X, y)
    pairs = np.vstack([each.coef_ for each in ours.estimators_])
    assert_allclose(pairs, -SVC(kernel="linear", tol=1e-9).fit(X, y).coef_, atol=1e-4)


def test_linear_svr():
    theirs = LinearSVR(C=0.5, epsilon=0.2, fit_intercept=False, tol=1e-9, max_iter=10**6)
    ours = ShuffleL1Regressor(
        1 / (0.5 * len(X)), l1_ratio=0, epsilon=0.2, fit_intercept=False, **TIGHT
    )
    assert_agree(ours, theirs, targets, 1e-5)


@pytest.mark.parametrize(("penalty", "l1_ratio"), [("l2", 0.0), ("elasticnet", 0.15)])
def test_sgd_classifier(penalty, l1_ratio):
    theirs = SGDClassifier(penalty=penalty, alpha=0.05, tol=None, max_iter=20000, random_state=0)
    assert_agree(ShuffleSVC(1 / (0.05 * len(X)), l1_ratio=l1_ratio, **TIGHT), theirs, labels, 1e-2)


def test_quantile_regressor():
    theirs = QuantileRegressor(quantile=0.83, alpha=0.02)
    assert_agree(ShuffleQuantileRegressor(0.83, alpha=0.02, **TIGHT), theirs, targets, 1e-6)


def test_quantreg():
    theirs = QuantReg(targets, add_constant(X)).fit(0.27, p_tol=1e-10, max_iter=10**4)
    ours = ShuffleQuantileRegressor(0.27, **TIGHT).fit(X, targets)
    assert_allclose([ours.intercept_, *ours.coef_], theirs.params, atol=1e-4)


def test_huber_regressor():
    theirs = HuberRegressor(epsilon=1.5, alpha=8, tol=1e-10, max_iter=10**4).fit(X, targets)
    ours = ShuffleL1Regressor(8 / (1.5 * len(X)), l1_ratio=0, delta=1.5 * theirs.scale_)
    assert_agree(ours, theirs, targets, 1e-4)


def test_rlm():
    theirs = RLM(targets, add_constant(X), HuberT(1.2)).fit(tol=1e-12, conv="coefs")
    ours = ShuffleL1Regressor(delta=1.2 * theirs.scale).fit(X, targets)
    assert_allclose([ours.intercept_, *ours.coef_], theirs.params, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            {"constraints": LinearConstraint([[-1, 1, 0], [1, 1, 1]], [0.5, 2])},
            [-42.015625, 0.645833, 1.505208, -0.151042],
        ),
        ({"alpha": 1 / 42, "penalty_factor": [0, 30, 5]}, [-32.761905, 0.952381, 0, -0.095238]),
        (
            {"alpha": 1 / 42, "penalty_factor": [40, 0, 5]},
            [-37.976566, 0.222656, 1.65625, 0.046875],
        ),
    ],
)
def test_rq_with_constraints_and_the_lasso(options, expected):
    """The values are those of quantreg 6.1 in R, on Brownlee's 21 rows."""
    data = datasets.stackloss.load()
    ours = ShuffleQuantileRegressor(0.3, **options).fit(data.exog, data.endog)
    assert_allclose([ours.intercept_, *ours.coef_], expected, atol=1e-5)


def test_rehline():
    A, b = np.diff(np.eye(5), axis=0), np.full(4, 0.1)
    shared = {"fit_intercept": False, "max_iter": 10**6, **TIGHT}
    given = [{"name": "custom", "A": A, "b": b}]
    theirs = plq_Ridge_Classifier({"name": "svm"}, given, 0.5, **shared)
    assert_agree(
        ShuffleSVC(0.5, constraints=LinearConstraint(A, -b), **shared), theirs, labels, 1e-5
    )
