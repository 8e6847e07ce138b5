"""Fixed effects, given as sparse dummies."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from oracles import Case, assert_certified, peak_of
from panels import balanced, dummies, highs, make_panel, pinball

from shuffleprox import ShuffleQuantileRegressor
from shuffleprox._data.rows import Rows
from shuffleprox._solver import settling, sparse_system, tuning
from shuffleprox._solver.progress import Progress


def assert_optimal(X, y, quantile, weight=None, fit_intercept=True, same_span=None):
    model = ShuffleQuantileRegressor(quantile, fit_intercept=fit_intercept).fit(X, y, weight)
    optimum = highs(X if same_span is None else same_span, y, quantile, weight, fit_intercept)[1]
    objective = pinball(X, y, quantile, model.coef_, model.intercept_, weight)
    assert model.objective_ == pytest.approx(objective, rel=1e-7)
    assert model.objective_ - model.dual_gap_ <= optimum * (1 + 1e-12)
    assert model.dual_gap_ <= 1e-6 * model.objective_
    return model


@pytest.mark.parametrize("seed", range(24))
def test_random_designs_reach_the_optimum(seed):
    rng, n = np.random.default_rng(seed), 1500
    levels = [rng.choice([80, 250, 700]), *rng.choice([5, 90, 250], seed % 3)]
    codes = [(size * rng.random(n) ** rng.choice([1, 3])).astype(int) for size in levels]
    X, y = make_panel(codes, seed, rng.choice([0, 1, 3]), drops_first=rng.random() < 0.5)
    y = y.round() if rng.random() < 0.25 else y
    weight = rng.integers(4, size=n).astype(float) if rng.random() < 0.4 else None
    X = X[:, rng.permutation(X.shape[1])] if rng.random() < 0.15 else X
    assert_optimal(X, y, rng.choice([0.1, 0.5, 0.75]), weight, rng.random() < 0.8)


@pytest.mark.parametrize("n_units", [100, 250, 600])
def test_slopes_and_rank(n_units):
    X, y = make_panel(balanced(n_units, 7), drops_first=False)
    model = ShuffleQuantileRegressor(0.3).fit(X, y)
    assert_allclose(model.coef_[:2], highs(X, y, 0.3)[0][:2], atol=1e-7)
    assert model.rank_ == 2 + (n_units - 1) + 6
    # The least norm gives each category's effects a mean of 0.
    assert_allclose([model.coef_[2:-7].mean(), model.coef_[-7:].mean()], 0, atol=1e-6)


@pytest.mark.parametrize(("n_units", "n_effects"), [(90, 1), (90, 2), (210, 2)])
def test_tied_effects_get_the_least_norm(n_units, n_effects, monkeypatch):
    """Six periods give each unit an interval of medians. The dense solver is the judge."""
    X, y = make_panel(balanced(n_units, 6)[:n_effects], drops_first=n_effects == 1)
    order = np.random.default_rng(0).permutation(len(y))
    models = [
        ShuffleQuantileRegressor().fit(*data) for data in ((X, y), (X[order].toarray(), y[order]))
    ]
    monkeypatch.setattr(settling, "find_levels", lambda _: None)
    judge = ShuffleQuantileRegressor().fit(X, y)
    for model in models:
        assert_allclose(model.coef_, judge.coef_, atol=1e-6)


@pytest.mark.parametrize("kind", ["constant in a unit", "age", "powers of the year"])
def test_columns_that_the_effects_nearly_or_wholly_explain(kind):
    unit, period = balanced(300, 6)
    born = np.random.default_rng(0).uniform(1950, 1990, 300)[unit]
    year = 2000 + period + np.random.default_rng(1).random(1800)
    extra, plain = {
        "constant in a unit": (np.c_[born, born > 1970], np.empty((1800, 0))),
        "age": ((2000.1 + period - born) / 7, np.empty((1800, 0))),
        "powers of the year": (np.vander(year, 4)[:, :3], np.vander(year - 2003, 4)[:, :3]),
    }[kind]
    (X, y), (same_span, _) = (make_panel((unit, period), extra=each) for each in (extra, plain))
    model = ShuffleQuantileRegressor(0.3).fit(X, y)
    assert model.objective_ == pytest.approx(highs(same_span, y, 0.3)[1], rel=1e-6)
    assert model.rank_ == same_span.shape[1]


@pytest.mark.parametrize("n_effects", [2, 3])
@pytest.mark.parametrize("can_factor", [True, False])
def test_conjugate_gradients(n_effects, can_factor, monkeypatch):
    """With room for a factor, they give way to it. Without, they go on to the end."""
    monkeypatch.setattr(tuning, "USUAL_CG_STEPS", 0)
    monkeypatch.setattr(sparse_system, "can_factor", lambda _: can_factor)
    codes = np.random.default_rng(0).integers([[300], [300], [70]], size=(3, 2500))
    assert_optimal(*make_panel(codes[:n_effects], drops_first=False), 0.5)


@pytest.mark.parametrize(
    "options",
    [{"alpha": 1e-4, "l1_ratio": 1.0}, {"alpha": 1e-3}, {"bounds": (0, np.inf)}, {"epsilon": 0.3}],
)
def test_with_other_options(options):
    X, y = make_panel(balanced(220, 5)[:1])
    case = Case(
        X, y, "absolute", fit_intercept=False, **options
    )  # Clarabel's rows then stay sparse
    assert_certified(case, case.fit())


def test_memory_follows_the_rows_however_many_levels_cross():
    X, y = make_panel(np.random.default_rng(0).integers(9000, size=(2, 25_000)), n_others=1)
    model, peak = peak_of(lambda: ShuffleQuantileRegressor().fit(X, y))
    assert peak < 2000 * len(y)
    assert model.dual_gap_ <= 1e-6 * model.objective_
    assert model.coef_[0] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("is_iterative", [False, True])
def test_the_sparse_system_over_several_rounds_of_elimination(is_iterative, instruction_set):
    rng = np.random.default_rng(0)
    X = sp.hstack(
        [*map(dummies, rng.integers(400, size=(2, 900))), rng.normal(size=(900, 2))], "csr"
    )
    A, scaling = np.c_[X.toarray(), np.ones(900)], rng.lognormal(0, 2, 900)
    diagonal, right = rng.lognormal(size=A.shape[1]), rng.normal(size=A.shape[1])
    system = sparse_system.SparseSystem(Rows.of(X), None, True, Progress(1000))
    system.is_iterative, system.most_steps = is_iterative, np.inf
    assert system.elimination.n_tail < 150
    assert system.factor(scaling, diagonal)
    expected = np.linalg.solve((A.T * scaling) @ A + np.diag(diagonal), right)
    assert_allclose(system.solve(right, 0.0)[0], expected, atol=1e-4 if is_iterative else 1e-9)


@pytest.mark.parametrize("kind", ["chain of firms", "trends in calendar years"])
def test_a_constant_of_each_unit_beside_weakly_linked_effects(kind):
    unit, period = balanced(2000, 7)
    constant = np.random.default_rng(1).normal(size=2000)[unit]
    codes = (unit, unit + period % 2)[: 2 if kind == "chain of firms" else 1]
    X, y = make_panel(codes, extra=constant)
    if len(codes) == 1:
        X = sp.hstack([X, dummies(unit, True) * (2010.0 + period[:, None])], "csr")
    model = ShuffleQuantileRegressor().fit(X, y)
    without = ShuffleQuantileRegressor().fit(X[:, np.arange(X.shape[1]) != 2], y)
    assert model.objective_ == pytest.approx(without.objective_, rel=1e-9)
    assert model.dual_gap_ <= 1e-6 * model.objective_
    assert model.rank_ == X.shape[1] - 1


def test_bounds_with_every_dummy():
    X, y = make_panel(balanced(205, 3), drops_first=False)
    case = Case(X, y, "absolute", bounds=(0, np.inf))
    assert_certified(case, case.fit())
