"""Default fits give the solution itself, and the same one where there are many."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_certified, make_case
from scipy.optimize import linprog
from sklearn.datasets import load_iris
from sklearn.svm import SVC

from shuffleprox import ShuffleL1Regressor, ShuffleQuantileRegressor, ShuffleSVC


@pytest.mark.parametrize("quantile", [0.03, 0.5, 0.81])
@pytest.mark.parametrize(("n", "d"), [(77, 3), (1501, 60), (701, 230), (20_001, 6)])
def test_default_coefficients_are_the_vertex(n, d, quantile):
    case = make_case("pinball", n, d, quantile=quantile)
    A, units = np.c_[case.X, np.ones(n)], np.logspace(-3, 4, d)
    found = linprog(-case.y, A_eq=A.T, b_eq=np.zeros(d + 1), bounds=(quantile - 1, quantile))
    basic = np.argsort(np.abs(A @ found.eqlin.marginals + case.y))[: d + 1]
    model = case.fit(case.X * units, random_state=None)
    expected = np.linalg.solve(A[basic], case.y[basic])
    assert_allclose([*model.coef_ * units, model.intercept_], expected, rtol=1e-7)


@pytest.mark.parametrize("n", [40, 4000])
@pytest.mark.parametrize("seed", range(8))
def test_ties_give_one_model_from_any_seed_order_and_layout(seed, n):
    rng = np.random.default_rng(seed)
    X = np.c_[np.eye(4)[np.arange(n) % 4], rng.integers(2, size=(n, seed % 3))]
    y = rng.integers(4, size=n) + X[:, 0] if seed % 2 else rng.normal(size=n)
    first, order = ShuffleL1Regressor().fit(X, y), rng.permutation(n)
    assert_array_equal(ShuffleL1Regressor().fit(X, y).coef_, first.coef_)
    for other in (
        ShuffleL1Regressor(random_state=5, shuffle="ss").fit(X, y),
        ShuffleL1Regressor().fit(sp.csr_array(X[order]), y[order]),
    ):
        assert_allclose(other.coef_, first.coef_, atol=1e-7)
        assert_allclose(other.intercept_, first.intercept_, atol=1e-7)


def test_unseeded_classifiers_agree_but_unseeded_epochs_do_not():
    case = make_case("hinge", 5000)
    assert_array_equal(*(case.fit(random_state=None).coef_ for _ in range(2)))
    first, second = (case.fit(random_state=None, tol=None, max_iter=2).coef_ for _ in range(2))
    assert (first != second).any()


@pytest.mark.parametrize("factor", [1e-4, 1e-2, 3e-2])
def test_the_intercept_is_the_middle_of_its_interval_as_in_svc(factor):
    X, y = load_iris(return_X_y=True)
    X, y = factor * X[50:], y[50:]
    ours, svc = ShuffleSVC().fit(X, y), SVC(kernel="linear", tol=1e-12).fit(X, y)
    expected = svc.decision_function(X)
    assert_allclose(ours.decision_function(X), expected, atol=0.01 * expected.std())


def test_the_median_of_an_even_number_of_rows():
    model = ShuffleL1Regressor().fit(np.ones((4, 1)), [1, 2, 5, 9])
    assert model.intercept_ == pytest.approx(3.5)
    model = ShuffleQuantileRegressor(0.25, alpha=1e3).fit(np.eye(4), [1, 2, 5, 9])
    assert model.intercept_ == pytest.approx(1.5)


@pytest.mark.parametrize("shape", [(20_000, 5), (300, 1500)])
def test_a_classifier_that_gains_little_is_still_accurate(shape):
    case = make_case("hinge", *shape, density=0.2, alpha=300.0)
    case.weight = 1 / np.where(case.y > 0, (case.y > 0).sum(), (case.y < 0).sum())
    # So strong a penalty leaves every row inside the margin.
    expected = (case.weight * case.y) @ case.X / (2 * case.alpha)
    for seed in range(3):
        error = case.fit(random_state=seed).coef_[0] - expected
        assert np.linalg.norm(error) <= 0.01 * np.linalg.norm(expected)


@pytest.mark.parametrize("n", [400, 20_000])
def test_scores_that_rank_nothing_get_a_warning_whose_remedy_works(n):
    rng = np.random.default_rng(0)
    y = np.arange(n) % 25 == 0
    X = rng.normal(size=(n, 3)) + 0.5 * y[:, None]
    with pytest.warns(UserWarning, match="Most rows tie.*class_weight='balanced'"):
        assert not ShuffleSVC().fit(X, y).coef_.any()
    with pytest.warns(UserWarning, match=r"for \['rare'\] against the rest"):
        ShuffleSVC(multi_class="ovr").fit(X, np.where(y, "rare", np.where(X[:, 0] > 0, "a", "b")))
    with pytest.warns(UserWarning, match="Most rows tie"):
        ShuffleSVC(fit_intercept=False).fit(np.c_[X, np.ones(n)], y)
    with warnings.catch_warnings(action="error"):
        assert (ShuffleSVC(class_weight="balanced").fit(X, y).coef_ > 0).all()
        assert (ShuffleSVC(loss="squared_hinge").fit(X, y).coef_ > 0).all()


@pytest.mark.parametrize("n", [150, 5000])
@pytest.mark.parametrize("quantile", [1e-9, 1 - 1e-9])
def test_the_most_extreme_quantiles_give_the_envelope(quantile, n):
    case = make_case("pinball", n, 3, quantile=quantile)
    sign, A = np.sign(quantile - 0.5), np.c_[case.X, np.ones(n)]
    expected = linprog(sign * A.sum(axis=0), -sign * A, -sign * case.y, bounds=(None, None)).x
    model = case.fit()
    assert_allclose([*model.coef_, model.intercept_], expected, rtol=1e-6)


@pytest.mark.parametrize(("C", "l1_ratio"), [(1e12, 0.0), (1e30, 0.0), (1e15, 1.0)])
def test_the_largest_c_gives_the_hard_margin(C, l1_ratio):
    X = np.array([[0.0, 0], [-1, 3], [-1, -3], [4, 0], [6, 1], [7, -2]])
    model = ShuffleSVC(C, l1_ratio=l1_ratio).fit(X, [0, 0, 0, 1, 1, 1])
    assert_allclose([*model.coef_[0], *model.intercept_], [0.5, 0, -1], atol=1e-2)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("alpha", [1e-300, 1e-30, 1e30, 1e100])
def test_extreme_penalties(alpha, l1_ratio):
    case = make_case("absolute", 301, alpha=alpha, l1_ratio=l1_ratio)
    optimum = (
        np.abs(case.y - np.median(case.y)).mean() if alpha > 1 else case.but(alpha=0).optimum()
    )
    assert_certified(case, case.fit(), optimum)
