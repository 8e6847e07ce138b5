"""Close quantiles start from each other, and end where separate fits do."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import random_case
from panels import balanced, highs, make_panel

from shuffleprox import ShuffleQuantileRegressor

GRID = np.arange(1, 50) / 50


def make_data(n):
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(size=(n, 2)), np.eye(4)[rng.integers(4, size=n)]]
    return X, X[:, 0] + X[:, 1] * rng.standard_t(3, n)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_each_quantile_is_the_separate_fit(layout):
    X, y = make_data(6000)
    levels = np.random.default_rng(0).permutation(np.r_[GRID, 0.5])
    grid = ShuffleQuantileRegressor(levels).fit(layout(X), y)
    assert (grid.dual_gap_ <= 1e-6 * grid.objective_).all()
    for at in range(0, 50, 4):
        assert_allclose(
            grid.coef_[at], ShuffleQuantileRegressor(levels[at]).fit(X, y).coef_, atol=1e-7
        )
    assert grid.objective_[0] == pytest.approx(highs(X, y, levels[0])[1], rel=1e-10)


def test_neighbours_need_few_passes_and_threads_change_no_bit():
    X, y = make_data(30_000)
    one, two = (
        ShuffleQuantileRegressor(GRID, n_jobs=n, record_history=True).fit(X, y) for n in (1, 2)
    )
    assert_array_equal(one.coef_, two.coef_)
    passes = [one.history_["passes"][one.history_["problem"] == k].max() for k in range(len(GRID))]
    assert np.median(passes) < 3 < 6 < ShuffleQuantileRegressor().fit(X, y).n_iter_


@pytest.mark.parametrize("seed", range(30))
def test_random_problems(seed):
    case = random_case(seed, 3000, 10).but(loss="pinball", epsilon=0.0)
    levels = np.random.default_rng(seed).uniform(0.01, 0.8) + 0.02 * np.arange(9)
    grid = case.but(quantile=levels).fit()
    for at in (0, 4, 8):
        alone = case.but(quantile=levels[at]).fit()
        assert grid.objective_[at] - grid.dual_gap_[at] <= alone.objective_ * (1 + 1e-12) + 1e-14
        assert grid.objective_[at] == pytest.approx(
            alone.objective_, rel=2e-6, abs=1e-9 * case.y.std()
        )


def test_with_fixed_effects():
    X, y = make_panel(balanced(250, 6))
    grid = ShuffleQuantileRegressor([0.5, 0.52, 0.54, 0.56]).fit(X, y)
    assert grid.objective_[-1] == pytest.approx(highs(X, y, 0.56)[1], rel=1e-9)
