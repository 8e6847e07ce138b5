"""Penalty factors, constraints and Huber's loss, mixed with every other option."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_certified, extended, make_case, random_case, relabelled
from panels import balanced, make_panel
from sklearn.base import clone

import shuffleprox
from shuffleprox import (
    ShuffleL1Regressor,
    ShuffleL1RegressorCV,
    ShuffleQuantileRegressor,
    ShuffleSVC,
    regularization_path,
    summary,
)

LAYOUTS = [np.asarray, sp.csr_array, np.asfortranarray]
ESTIMATORS = [getattr(shuffleprox, name) for name in shuffleprox.__all__ if "Shuffle" in name]


def check(case, seed):
    model = case.fit(LAYOUTS[seed % 3](case.X), shuffle=("rr", "ss", "ig", "gd")[seed % 4])
    assert_certified(case, model)


@pytest.mark.parametrize("kinds", [["factor"], ["constraints"], ["delta"], None], ids=str)
def test_random_problems(kinds):
    for seed in range(100):
        check(extended(random_case(seed), seed, kinds), seed)


@pytest.mark.parametrize("loss", ["squared_hinge", "crammer_singer"])
def test_random_problems_with_the_other_hinges(loss):
    for seed in range(40):
        check(extended(relabelled(random_case(seed, 60, 12), loss, seed), seed), seed)


def test_random_problems_that_are_sampled():
    for seed in range(16):
        check(extended(random_case(seed, 4000, 8), seed), seed)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "crammer_singer", "pinball"])
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_wide_sparse_problems(loss, l1_ratio):
    case = make_case(loss, 100, 300, density=0.03, n_classes=3, alpha=2e-3, l1_ratio=l1_ratio)
    case.X[:, :2] = np.random.default_rng(0).normal(size=(100, 2))
    line = np.r_[np.ones((1, 300)), case.X[:50].mean(axis=0, keepdims=True)]
    case = case.but(factor=1.0 * (np.arange(300) > 1), constraints=(line, *np.eye(2)[[0, 0]]))
    assert_certified(case, case.fit(sp.csr_array(case.X)))


@pytest.mark.parametrize("n", [300, 3000])
def test_huber_weights_do_not_drift_along_a_full_set_of_dummies(n):
    is_slope = np.arange(9) >= 7
    for seed in range(5):
        case = make_case("absolute", n, 9, seed, delta=1.0)
        case.X[:, :7] = np.eye(7)[np.random.default_rng(seed).integers(7, size=n)]
        for changed in (
            case.but(constraints=(1.0 * is_slope[None], *np.ones((2, 1)))),
            case.but(bounds=(0, np.inf)),
            case.but(alpha=0.01, l1_ratio=seed % 2, factor=1.0 * is_slope),
        ):
            model = changed.fit()
            assert abs(model.coef_).max() < 20
            assert model.dual_gap_ <= 1e-6 * model.objective_
    assert_certified(changed, model)


@pytest.mark.parametrize("delta", [1e-3, 1e-6, 1e-12])
def test_a_narrow_curve_takes_about_as_many_passes_as_a_kink(delta):
    case = make_case("absolute", 30_000, 30, density=0.1)
    case = case.but(X=sp.csr_array(1.0 * (case.X != 0)), y=(5 * case.y).round())
    lad, huber = case.fit(), case.but(delta=delta).fit()
    assert lad.objective_ - delta / 2 - 1e-12 <= huber.objective_ <= lad.objective_ + 1e-12
    assert huber.n_iter_ <= 3 * lad.n_iter_


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_sweeps_prove_unpenalised_rare_words(loss):
    rng = np.random.default_rng(0)
    X = sp.csr_array(sp.random_array((3000, 4000), density=0.006, rng=rng))
    X = X @ sp.diags_array(1.0 * (np.arange(4000) >= 60)) + sp.csr_array(
        (rng.random(180), (rng.integers(3000, size=180), np.arange(180) % 60)), X.shape
    )
    y = X @ rng.normal(size=4000) + rng.normal(size=3000) > 0
    model = ShuffleSVC(loss=loss, penalty_factor=np.arange(4000) >= 60)
    assert model.fit(X, y).dual_gap_ <= 1e-4 * model.objective_
    assert model.n_iter_ < 100


@pytest.mark.parametrize("delta", [0.0, 0.5])
def test_fixed_effects(delta):
    X, y = make_panel(balanced(210, 2), n_others=3, drops_first=False)
    is_slope = np.array([len(np.unique(column)) > 2 for column in X.toarray().T])
    case, one = make_case("absolute", delta=delta).but(X=X, y=y), np.ones((2, 1))
    for changed in (
        case.but(constraints=(1.0 * is_slope[None], *one)),
        case.but(constraints=(1.0 * ~is_slope[None], *0 * one)),
        case.but(alpha=0.01, l1_ratio=1.0, factor=1.0 * is_slope),
        case.but(alpha=0.001, l1_ratio=1.0, factor=1.0 * ~is_slope),
    ):
        assert_certified(changed, changed.fit())


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_estimator_takes_them(kind):
    case = make_case("hinge", 60, 3, factor=np.array([0, 1.0, 2]))
    given = case.but(constraints=(np.ones((1, 3)), 1, 1)).estimator().get_params()
    model = clone(kind(**{name: given[name] for name in ("penalty_factor", "constraints")}))
    model = pickle.loads(pickle.dumps(model.fit(case.X, case.y)))
    assert model.coef_.sum() == pytest.approx(1, abs=1e-13)
    assert_array_equal(model.penalty_factor, [0, 1, 2])


def test_factors_are_the_same_as_rescaled_columns():
    case, factor = make_case("pinball", alpha=0.03, l1_ratio=1.0), np.array([0.1, 1, 3, 9, 0.5])
    assert_allclose(case.but(factor=factor).fit().coef_, case.fit(case.X / factor).coef_ / factor)


@pytest.mark.parametrize("loss", ["hinge", "pinball", "crammer_singer"])
def test_a_path_starts_from_the_unpenalised_columns(loss):
    case = make_case(loss, l1_ratio=1.0, alpha=1.0, factor=np.array([0, 2, 0, 0.5, 1]))
    path = regularization_path(case.estimator(tol=1e-8), case.X, case.y, 30)
    coefs = path.coefs.reshape(30, -1, 5)
    assert not coefs[0][:, case.factor > 0].any()
    assert coefs[2][:, case.factor > 0].any()
    alone = case.but(X=case.X[:, [0, 2]], factor=np.zeros(2))
    objective = alone.objective(coefs[0][:, [0, 2]], path.intercepts[0])
    assert objective == pytest.approx(alone.optimum(), rel=1e-7)


def test_a_search_keeps_its_controls_and_its_delta():
    case = make_case("absolute", l1_ratio=1.0, delta=0.7, factor=np.array([0, 1.0, 1, 1, 1]))
    model = ShuffleL1RegressorCV(5, delta=0.7, penalty_factor=case.factor, cv=3)
    assert_certified(case.but(alpha=model.fit(case.X, case.y).alpha_), model)


@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_stream_has_factors_and_delta(layout, l1_ratio):
    case = make_case("absolute", 400, density=0.5, alpha=1.0, l1_ratio=l1_ratio, delta=1.0)
    case = case.but(factor=np.array([0, 5, 0, 0.01, 5]))
    model = case.estimator()
    for _ in range(60):
        model.partial_fit(layout(case.X), case.y)
    assert case.objective(model.coef_, model.intercept_) < 1.01 * case.optimum()


def test_huber_tends_to_lad_and_to_least_squares():
    case = make_case("absolute", 3000)
    for delta in (1e-7, 1e-13, 1e-300):
        assert_allclose(case.but(delta=delta).fit().coef_, case.fit().coef_, atol=1e-6)
    least_squares = np.linalg.lstsq(np.c_[case.X, np.ones(3000)], case.y)[0][:-1]
    for delta in (1e2, 1e12, 1e100):
        assert_allclose(case.but(delta=delta).fit().coef_, least_squares, atol=1e-6)


@pytest.mark.parametrize("alpha", [0.0, 0.01])
@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_tall_huber_fits_zero_the_gradient(alpha, layout):
    case = make_case("absolute", 20_000, 8, alpha=alpha, delta=1.0)
    X = (case.X + 5) * np.logspace(-2, 3, 8)
    model = case.fit(layout(X))
    slope = np.clip(model.predict(X) - case.y, -1, 1)
    assert abs(slope.mean()) < 1e-7
    gradient = slope @ (X - X.mean(axis=0)) / len(X) + alpha * model.coef_
    assert_allclose(gradient / (X.std(axis=0) + alpha**0.5), 0, atol=1e-7)
    assert model.n_iter_ < 16


@pytest.mark.parametrize(
    ("factor", "message"),
    [
        ([1, 1], "each of the 5 features"),
        (2.0, "each of the 5 features"),
        ([1, 1, -1, 1, 1], "-1.0 for feature 2"),
        ([1, np.nan, 1, 1, 1], "nan for feature 1"),
        ([np.inf, 1, 1, 1, 1], "bounds of 0 and 0"),
        (list("abcde"), "list of numbers"),
    ],
)
def test_bad_factors(factor, message):
    case = make_case("hinge")
    with pytest.raises(ValueError, match=message):
        ShuffleSVC(penalty_factor=factor).fit(case.X, case.y)


@pytest.mark.parametrize("kind", [ShuffleL1Regressor, ShuffleL1RegressorCV])
def test_labelled_factors_in_another_order_are_refused(kind):
    case = make_case("absolute", 30, 2)
    X, factor = pd.DataFrame(case.X, columns=["a", "b"]), pd.Series({"b": 0, "a": 1e9})
    with pytest.raises(ValueError, match="another order"):
        kind(penalty_factor=factor).fit(X, case.y)
    assert kind(penalty_factor=factor[X.columns]).fit(X, case.y).coef_[1]


@pytest.mark.parametrize("delta", [-1, np.nan, np.inf, "auto"])
def test_bad_delta(delta):
    with pytest.raises(ValueError, match="'delta'"):
        ShuffleL1Regressor(delta=delta).fit([[0], [1]], [0, 1])


def test_summary_refuses_what_it_does_not_allow_for():
    case = make_case("absolute")
    for changed in (case.but(delta=1.0), case.but(constraints=(np.ones((1, 5)), 0, 1))):
        with pytest.raises(ValueError, match="do not allow for"):
            summary(changed.fit(), case.X, case.y)


@pytest.mark.parametrize("kind", [ShuffleL1Regressor, ShuffleQuantileRegressor, ShuffleSVC])
def test_a_state_without_the_parameters_opens(kind):
    case, opened = make_case("hinge"), kind.__new__(kind)
    state = kind().fit(case.X, case.y).__getstate__()
    new = ("penalty_factor", "constraints", "delta")
    opened.__setstate__({name: value for name, value in state.items() if name not in new})
    assert opened.get_params() == kind().get_params()
