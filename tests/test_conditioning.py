"""Nearly collinear and redundant columns, and huge cells."""

import numpy as np
import pytest
import scipy.sparse as sp
from hard_problems import generate
from numpy.polynomial import Legendre
from numpy.testing import assert_allclose
from oracles import assert_certified, make_case

from shuffleprox import ShuffleL1Regressor, ShuffleQuantileRegressor

pytestmark = pytest.mark.filterwarnings("ignore:Most rows tie")


@pytest.fixture(params=[np.asarray, sp.csr_array], ids=["dense", "csr"])
def layout(request):
    return request.param


def assert_as_good(case, model, optimum, slack):
    objective = case.objective(model.coef_, model.intercept_, exactly=True)
    gap = np.ravel(model.dual_gap_)[0]
    assert abs(objective - model.objective_) <= gap + 1e-14 * objective
    assert objective - gap <= optimum * (1 + 1e-14)
    assert objective <= optimum * (1 + slack)


@pytest.mark.parametrize("seed", range(80))
def test_random_hard_problems(seed):
    _, case = generate(seed, 400, 2000)
    model = case.fit()
    rivals = [case.objective(*case.solution(whiten), exactly=True) for whiten in (False, True)]
    assert_as_good(case, model, np.nanmin(rivals), 1e-2)
    assert model.n_iter_ < 300


@pytest.mark.parametrize("n", [100, 5000])
@pytest.mark.parametrize("bits", [20, 33, 43])
def test_twin_columns_give_what_their_difference_would(bits, n, layout, instruction_set):
    clean = make_case("pinball", n, 3)
    clean.X = (clean.X * 64).round() / 64  # so that the twin holds the difference exactly
    case = clean.but(X=clean.X @ [[1, 1, 0], [0, 2.0**-bits, 0], [0, 0, 1]])
    model = case.fit(layout(case.X))
    assert_as_good(case, model, clean.optimum(), 1e-6 + 2.0 ** (bits - 53))
    assert model.rank_ == 3
    assert model.n_iter_ <= 3 * clean.fit().n_iter_


@pytest.mark.parametrize("degree", [3, 4, 5])
def test_raw_powers_of_years(degree, layout):
    rng = np.random.default_rng(degree)
    years = rng.integers(1960, 2025, 800).astype(float)
    columns = [Legendre.basis(k, [1960, 2024])(years) for k in range(1, degree + 1)]
    clean = make_case("absolute").but(X=np.transpose(columns))
    clean.y = sum(columns) + rng.laplace(size=800)
    case = clean.but(X=(years[:, None] - 500) ** np.arange(1, degree + 1))  # exact in float64
    model = case.fit(layout(case.X))
    assert_as_good(case, model, clean.optimum(), 1e-6)
    assert model.rank_ == degree


@pytest.mark.parametrize("quantile", [0.05, 0.5, 0.99])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_every_dummy_gives_what_the_independent_ones_do(quantile, fit_intercept, layout):
    rng = np.random.default_rng(0)
    town, day = rng.geometric(0.3, 6000).clip(max=20) - 1, rng.integers(7, size=6000)
    town[:20] = np.arange(20)
    towns, days, regions = np.eye(20)[town], np.eye(7)[day], np.eye(5)[town // 4]
    clean = make_case("pinball", quantile=quantile, fit_intercept=fit_intercept)
    clean = clean.but(X=np.c_[towns[:, fit_intercept:], days[:, 1:]])
    clean.y = rng.poisson(1 + town % 3 + day / 7).astype(float)
    case = clean.but(X=np.c_[towns, days, regions])
    model, reduced = case.fit(layout(case.X)), clean.fit()
    assert_certified(case, model, clean.optimum())
    assert model.rank_ == reduced.rank_ == clean.X.shape[1]
    assert model.n_iter_ < 150


def test_rank_counts_rounding_errors_as_collinear_and_ignores_rows_without_weight():
    case = make_case("absolute", 500, 3)
    X, weight = np.c_[case.X, case.X @ [0.1, 0.7, 1 / 3], np.full(500, 0.1)], np.ones(500)
    assert ShuffleL1Regressor().fit(X, case.y).rank_ == 3
    assert ShuffleL1Regressor(fit_intercept=False).fit(X, case.y).rank_ == 4
    X[7, 3] += 1e-11
    assert ShuffleQuantileRegressor([0.2, 0.5]).fit(X, case.y).rank_ == 4
    weight[7] = 0
    model = ShuffleL1Regressor().fit(X, case.y, weight)
    assert model.rank_ == 3
    assert not hasattr(model.set_params(alpha=0.1).fit(X, case.y), "rank_")


@pytest.mark.parametrize("n", [150, 5000])
@pytest.mark.parametrize("fill", [1e9, -1e15, 9.97e36])
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("whole_row", [False, True])
def test_a_fill_value_on_its_own_side_of_the_margin(whole_row, l1_ratio, fill, n, layout):
    case = make_case("hinge", n, 3, l1_ratio=l1_ratio)
    w, b = case.but(weight=np.arange(n) > 0, alpha=1 / (n - 1)).solution()
    case.X[0, slice(None) if whole_row else np.abs(w).argmax()] = fill
    case.y[0] = np.sign(case.X[0] @ w)
    model = case.fit(layout(case.X))
    assert_as_good(case, model, case.objective(w, b, exactly=True), 1e-4)
    assert model.n_iter_ < 150


@pytest.mark.parametrize("n", [150, 5000])
@pytest.mark.parametrize("fill", [1e12, -1e20, 9.97e36])
def test_a_fill_value_in_regression_takes_its_column_for_itself(fill, n, layout):
    case = make_case("absolute", n, 3)
    case.X[0, 0] = fill
    others = case.but(X=case.X[1:, 1:], y=case.y[1:])
    model = case.fit(layout(case.X))
    assert_allclose(model.objective_ * n, others.optimum() * (n - 1), rtol=1e-6)
    assert_allclose(model.predict(case.X[:1]), case.y[0], atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*no more progress in float64")
@pytest.mark.parametrize("fill", [1e16, 1e20, 9.96921e36])
@pytest.mark.parametrize("share", [0.2, 0.5, 0.98])
def test_a_shared_fill_value_does_not_make_columns_collinear(fill, share, layout):
    case = make_case("absolute", 300, 3)
    case.y = case.X @ [3.0, -3.0, 1.0] + case.y / 10
    case.X[: int(300 * share), :2] = fill
    model, rival = case.fit(layout(case.X)), case.objective([3.0, -3.0, 1.0], 0.0, exactly=True)
    assert model.rank_ == 3
    assert model.objective_ - model.dual_gap_ <= rival
    assert case.objective(model.coef_, model.intercept_, exactly=True) <= 1.05 * rival


@pytest.mark.parametrize("kind", ["levels", "zeros", "scaled dummy"])
@pytest.mark.parametrize("seed", range(5))
def test_a_column_in_other_units_is_collinear_in_its_smallest_rows_too(kind, seed, layout):
    case, rng = make_case("absolute", 300, 4, seed), np.random.default_rng(seed)
    if kind == "levels":  # the middle one is rounding error once standardised
        pair = rng.permutation(np.tile([0.1, 0.2, 0.3], 100))[:, None] * [1, 10]
        pair = (pair - pair.mean(axis=0)) / pair.std(axis=0)
    else:
        x = (rng.random(300) < 0.1) * (rng.lognormal(size=300) if kind == "zeros" else 0.7)
        pair = np.c_[x, 2.54 * x]
    model = case.fit(layout(np.c_[case.X, pair]))
    assert model.rank_ == 5
    assert_allclose(model.objective_, case.but(X=np.c_[case.X, pair[:, 0]]).optimum(), rtol=1e-9)


@pytest.mark.filterwarnings("ignore:.*no more progress in float64")
@pytest.mark.parametrize("fill", [1e16, 1e20, 1e25])
@pytest.mark.parametrize("alpha", [0.0, 0.01])
def test_a_row_of_fill_values_leaves_weights_that_add_up_to_0(fill, alpha, layout):
    case = make_case("absolute", 2000, 6, alpha=alpha, l1_ratio=1.0)
    case.X[7] = 1e6  # as good as a constraint, and within Clarabel's reach
    optimum = case.optimum()
    case.X[7] = fill
    model = case.fit(layout(case.X))
    assert case.objective(model.coef_, model.intercept_, exactly=True) <= optimum + 5 / 2000
    assert hasattr(model, "rank_") == (alpha == 0)


@pytest.mark.parametrize("size", [1e12, 1e20, 9.96921e36])
@pytest.mark.parametrize(
    ("n", "quantile", "count"), [(8, 0.9, 1), (500, 0.99, 4), (5000, 0.9, 400)]
)
def test_an_optimum_that_follows_huge_targets(n, quantile, count, size):
    case = make_case("pinball", n, 3, quantile=quantile)
    case.y[np.argsort(case.X[:, 0])[:count]] = size
    model = case.fit()
    assert_certified(case, model, size * case.but(y=case.y / size).optimum())
    assert model.n_iter_ < 200


def test_tiny_targets():
    case = make_case("absolute")
    assert_allclose(case.but(y=1e-200 * case.y).fit().coef_, 1e-200 * case.fit().coef_, rtol=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_a_lasso_chooses_between_a_column_and_its_float32_copy(seed):
    case = make_case("absolute", 100, 3, seed, alpha=1e-3, l1_ratio=1.0)
    case.X = np.c_[case.X, case.X[:, np.abs(case.fit().coef_).argmax()].astype(np.float32)]
    model = case.fit()
    assert np.count_nonzero(model.coef_) == 3
    assert_certified(case, model)


@pytest.mark.parametrize("fill", [1e30, -3.4028235e38, 1e100])
@pytest.mark.parametrize(("share", "l1_ratio"), [(0.05, 0.0), (0.05, 1.0), (0.6, 0.0)])
def test_fill_values_in_both_classes_act_as_a_dummy(fill, share, l1_ratio, layout):
    case = make_case("hinge", 2000, 4, l1_ratio=l1_ratio)
    is_filled = np.random.default_rng(1).random((2000, 2)) < share
    dummies = case.but(X=np.c_[1e7 * is_filled, case.X[:, 2:]])  # too large to feel the penalty
    case.X[:, :2][is_filled] = fill
    assert_certified(case, case.fit(layout(case.X)), dummies.optimum(), slack=1e-7)
