"""What is particular to linear constraints. test_terms.py mixes them with everything else."""

import numpy as np
import pytest
import scipy.sparse as sp
from hard_problems import generate
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_certified, extended, make_case
from scipy.interpolate import BSpline
from scipy.optimize import Bounds, LinearConstraint

from shuffleprox import ShuffleQuantileRegressor, ShuffleSVC, ShuffleSVCCV, regularization_path

CASE = make_case("pinball", d=3)
INF = np.inf


def fit(constraints, **options):
    return ShuffleQuantileRegressor(constraints=constraints, **options).fit(CASE.X, CASE.y)


def rising(d):
    return np.diff(np.eye(d), axis=0), np.zeros(d - 1), np.full(d - 1, INF)


def test_every_form_gives_the_same_model():
    A, low, high = np.array([[1, 1, 1], [1, -1, 0]]), [1, 0.5], [1, INF]
    expected = fit(LinearConstraint(A, low, high)).coef_
    assert_allclose(A @ expected, low, atol=1e-14)
    lines = [LinearConstraint(*each) for each in zip(A, low, high, strict=True)]
    redundant = [LinearConstraint(A[0] / 3, 1 / 3, 1 / 3), LinearConstraint(0 * A, -1, 1)]
    sparse = LinearConstraint(sp.coo_array(A), low, high)
    huge = LinearConstraint(A, low, [1, np.finfo(float).max])
    for constraints in (huge, lines, tuple(lines), sparse, [*lines, *redundant, sparse]):
        assert_allclose(fit(constraints).coef_, expected, atol=1e-9)
    assert_array_equal(fit([]).coef_, fit(None).coef_)


def test_the_callers_matrix_is_left_alone():
    A = sp.csr_array(([3.0, 0.0, 5.0, 1.0], [2, 1, 0, 0], [0, 4]), shape=(1, 3))
    fit(LinearConstraint(A, 1, 1))
    assert_array_equal([A.data, A.indices], [[3, 0, 5, 1], [2, 1, 0, 0]])


@pytest.mark.parametrize(
    ("A", "low", "high", "positive"),
    [
        ([[1, 1, 0], [2, 2, 0]], [1, 3], [1, 3], False),
        ([[1, 1, 0], [1, 1, 0]], [1, -INF], [INF, 1 - 1e-10], False),
        ([[1, -1, 0], [0, 1, -1], [-1, 0, 1]], 1e-6, INF, False),
        ([[1, 1, 1]], -INF, -1e-9, True),
        ([[1, 0, 0]], -INF, -1, True),
        ([[0, 0, 0]], 1, 2, False),
        ([[1, 1, 0]], 2, 1, False),
    ],
)
def test_infeasible_constraints(A, low, high, positive):
    with pytest.raises(ValueError, match="infeasible"):
        fit(LinearConstraint(A, low, high), positive=positive)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        (Bounds(0, 1), "LinearConstraint"),
        ({"type": "eq"}, "LinearConstraint"),
        (LinearConstraint(np.ones(4), 0, 1), "each of the 3 features"),
        (LinearConstraint([1, np.nan, 1], 0, 1), "finite matrix"),
        (LinearConstraint([1, 1, 1], np.nan, 1), "not NaN"),
    ],
)
def test_bad_constraints(constraints, message):
    with pytest.raises(ValueError, match=message):
        fit(constraints)


def test_algorithm_1_alone_points_to_minimize():
    constraints = LinearConstraint(np.ones(3), 0, 1)
    with pytest.raises(ValueError, match=r"tol=None.*minimize"):
        fit(constraints, tol=None)
    with pytest.raises(ValueError, match=r"partial_fit.*minimize"):
        fit(constraints).partial_fit(CASE.X, CASE.y)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n", [40, 3000])
def test_a_rising_spline_with_knots_that_no_row_reaches(n, layout):
    rng = np.random.default_rng(0)
    x = 0.4 * rng.random(n) + 0.4 * (rng.random(n) < 0.5) * 1.5
    X = BSpline.design_matrix(x, np.r_[0, 0, 0, np.linspace(0, 1, 40), 1, 1, 1], 3).toarray()
    assert not X.any(axis=0).all()
    case = CASE.but(X=X, y=np.sin(9 * x) + 3 * x + 0.1 * rng.normal(size=n), constraints=rising(42))
    assert_certified(case, case.fit(layout(X)))


@pytest.mark.parametrize("multi_class", ["ovr", "crammer_singer"])
def test_each_class_obeys_them(multi_class):
    case, constraints = make_case("crammer_singer"), LinearConstraint(np.ones(5), 1, 1)
    for model in (ShuffleSVC(), ShuffleSVCCV(3, cv=2)):
        model.set_params(multi_class=multi_class, constraints=constraints).fit(case.X, case.y)
        assert_allclose(model.coef_.sum(axis=1), np.ones(4), atol=1e-13)


def test_each_quantile_of_a_grid_is_its_own_optimum():
    case, levels = make_case("pinball", 1500, constraints=rising(5)), np.arange(1, 9) / 25
    model = case.estimator().set_params(quantile=levels).fit(case.X, case.y)
    for level, w, b in zip(levels, model.coef_, model.intercept_, strict=True):
        alone = case.but(quantile=level)
        assert alone.objective(w, b) == pytest.approx(alone.fit().objective_, rel=1e-9)
        assert np.diff(w).min() > -1e-13


def test_each_point_of_a_path_and_a_warm_start():
    case = CASE.but(l1_ratio=1.0, constraints=(np.array([[1.0, 2, -1]]), *np.ones((2, 1))))
    path, warm = regularization_path(case.estimator(), case.X, case.y, 4), case.but().estimator()
    assert_allclose(path.coefs[0], [0, 0.5, 0], atol=1e-12)
    for alpha, w, b in zip(path.grid, path.coefs, path.intercepts, strict=True):
        point = case.but(alpha=alpha)
        assert point.objective(w, b) == pytest.approx(point.optimum(), rel=1e-6)
        assert_certified(point, warm.set_params(alpha=alpha, warm_start=True).fit(case.X, case.y))


@pytest.mark.parametrize("seed", [99, 101, 107, 222, 495])
def test_narrow_wedges_and_long_moves_along_collinear_columns(seed):
    case = extended(generate(seed, 200, 2000)[1], seed, ["constraints"])
    model = case.fit()
    violations, sizes = case.violations(model.coef_)
    assert (violations <= 2e-14 * sizes).all()
    assert model.dual_gap_ <= 1e-6 * model.objective_
