"""One test for each row of the table in docs/migrating.md."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import make_case
from sklearn.linear_model import QuantileRegressor, SGDClassifier
from sklearn.multiclass import OneVsOneClassifier
from sklearn.svm import SVC, LinearSVC, LinearSVR
from statsmodels.api import QuantReg, add_constant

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
