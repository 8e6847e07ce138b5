"""Shapes on which sweeps could creep or swing. Each must be certified within a bound on passes."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.preprocessing import normalize

from shuffleprox import ShuffleL1Regressor, ShuffleQuantileRegressor, ShuffleSVC
from shuffleprox._solver.interior import InteriorPoint


@pytest.fixture
def sweeps_alone(monkeypatch):
    monkeypatch.setattr(InteriorPoint, "cost", lambda *arguments: np.inf)


def word_counts(n, d, n_words=40):
    rng = np.random.default_rng(0)
    words = (d ** rng.random(n_words * n)).astype(np.int32) - 1
    X = sp.csr_array((np.ones(len(words)), words, n_words * np.arange(n + 1)), (n, d))
    X.sum_duplicates()
    return X, X.sign() @ rng.normal(size=d) + 2 * rng.normal(size=n)


@pytest.mark.parametrize("C", [0.001, 0.1])
@pytest.mark.usefixtures("sweeps_alone")
def test_classes_that_differ_by_one_row(C):
    X, scores = word_counts(3001, 20_000)
    model = ShuffleSVC(C).fit(normalize(X), scores > np.median(scores))
    assert model.n_iter_ < 40


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.usefixtures("sweeps_alone")
def test_pure_l1_on_raw_counts(seed):
    X, scores = word_counts(2000, 10_000)
    model = ShuffleSVC(l1_ratio=1, random_state=seed).fit(X, scores > np.median(scores))
    assert model.n_iter_ < 3000


@pytest.mark.usefixtures("sweeps_alone")
def test_separable_dense_classes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 600))
    y = X @ rng.normal(size=600) + 12 * rng.normal(size=1200) > 0
    assert ShuffleSVC().fit(X, y).n_iter_ < 300


def test_an_exact_fit_ends_at_once():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(20_000, 3)), np.eye(3)[rng.integers(3, size=20_000)]]
    y = X @ [1, -2, 3, 0.5, 0, -0.5] + 7
    model = ShuffleQuantileRegressor(0.99).fit(X, y)
    assert model.n_iter_ <= 3
    assert_allclose(model.coef_[:3], [1, -2, 3], rtol=1e-12)
    assert_allclose(model.predict(X), y, atol=1e-11)
    assert abs(model.coef_[3:] @ X[:, 3:].var(axis=0)) < 1e-12  # the least norm


@pytest.mark.parametrize("seed", range(4))
def test_equal_columns_whose_penalties_nearly_tie(seed):
    X, y = word_counts(100, 3000)
    X, rng = sp.hstack([X, X], "csr"), np.random.default_rng(seed)
    factor = np.tile(rng.lognormal(size=3000), 2) * (1 + 1e-5 * rng.random(6000))
    model = ShuffleL1Regressor(1e-4, penalty_factor=factor).fit(X, y)
    assert model.dual_gap_ <= 1e-6 * model.objective_


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_wide_columns_that_only_an_intercept_would_untangle(convert):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 520)) * (rng.random((400, 520)) < 0.01)
    X[:, :3], y = rng.normal(size=(400, 3)) + 1e4, rng.normal(size=400)
    model = ShuffleL1Regressor(fit_intercept=False).fit(convert(X), y)
    assert model.n_iter_ < 150
    assert_allclose(model.predict(X), y, atol=1e-8)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_the_least_norm_is_worth_its_rounding_errors(convert):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 600)), rng.normal(size=100)
    far = X + 1e8 * (np.arange(600) < 3)
    models = [ShuffleL1Regressor().fit(convert(each), y) for each in (X, far)]
    assert_allclose(models[1].coef_, models[0].coef_, atol=1e-6)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_columns_far_from_zero_give_the_least_norm(convert, fit_intercept):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 600)) * np.logspace(-3, 3, 600) + 3, rng.normal(size=30)
    weight = rng.integers(1, 4, 30)
    model = ShuffleL1Regressor(fit_intercept=fit_intercept).fit(convert(X), y, weight)
    X, y = (np.repeat(each, weight, axis=0) for each in (X, y))
    X, y = (each - fit_intercept * each.mean(axis=0) for each in (X, y))
    size = np.linalg.norm(X, axis=0)
    assert_allclose(model.coef_ * size, np.linalg.lstsq(X / size, y, 1e-9)[0], atol=1e-9)
