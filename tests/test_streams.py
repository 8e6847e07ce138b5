"""partial_fit."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import make_case, random_case

from shuffleprox import ShuffleQuantileRegressor, ShuffleSVC


def raw_case(loss, n=4000, **fields):
    case = make_case(loss, n, **fields)
    case.X = (case.X @ np.triu(np.ones((5, 5))) + 10) * np.logspace(0, 6, 5)
    return case


def feed(model, case, rows, layout=np.asarray, **options):
    if case.loss == "hinge":
        options["classes"] = [-1, 1]
    return model.partial_fit(layout(case.X[rows]), case.y[rows], **options)


def stream(model, case, n_passes, size=200, layout=np.asarray):
    rng = np.random.default_rng(0)
    for _ in range(n_passes):
        for rows in np.array_split(rng.permutation(len(case.y)), len(case.y) // size):
            feed(model, case, rows, layout)
    return model


def excess(model, case):
    return case.objective(model.coef_, model.intercept_) / np.ravel(case.fit().objective_)[0] - 1


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("loss", ["hinge", "absolute", "pinball"])
def test_raw_batches_come_near_the_optimum(loss, layout):
    case = raw_case(loss)
    assert excess(stream(case.estimator(), case, 10, layout=layout), case) < 0.01


def test_one_row_at_a_time():
    case = raw_case("absolute", n=1500)
    assert excess(stream(case.estimator(), case, 2, size=1), case) < 0.05


def test_wide_sparse_batches_with_l1_and_bounds():
    case = make_case("pinball", 3000, 400, density=0.02, alpha=3e-4, l1_ratio=1.0, bounds=(-1, 1))
    model = stream(case.estimator(), case, 10, layout=sp.csr_array)
    assert excess(model, case) < 0.05
    assert np.abs(model.coef_).max() <= 1


@pytest.mark.parametrize("later", ["constant", "tiny", "collinear"])
def test_a_column_that_only_varies_later(later):
    case = make_case("absolute", 4000)
    model = case.estimator()
    first = case.but(X=case.X[:3000].copy())
    first.X[:, 2] = {
        "constant": 3.0,
        "tiny": 1e-9 * first.X[:, 2],
        "collinear": first.X[:, 1] + 1e-4 * first.X[:, 2],
    }[later]
    feed(model, first, np.arange(3000))
    assert excess(stream(model, case, 10), case) < 0.01


def test_it_continues_algorithm_1():
    case = make_case("pinball", n=30, alpha=0.1, l1_ratio=0.5)
    model = case.estimator(precondition=False, shuffle="ig", eta0=0.2)
    for rows in np.array_split(np.arange(30), 4):
        feed(model, case, rows)
    expected = case.algorithm1([np.arange(30)], lambda t: 0.2 / np.sqrt(t))
    assert_allclose(np.append(model.coef_, model.intercept_), expected, atol=1e-10)


def test_c_refers_to_the_rows_seen_so_far():
    case = make_case("hinge", 20000, alpha=0.05)
    model = stream(case.estimator(), case, 1)
    assert excess(model, case) < 0.02
    assert excess(stream(model, case, 3), case.but(alpha=0.05 / 4)) < 0.02


@pytest.mark.parametrize("loss", ["hinge", "absolute"])
def test_it_continues_from_fit(loss):
    case = raw_case(loss)
    model = feed(case.fit(), case, np.arange(200))
    assert 0 < excess(model, case) < 0.01
    assert not hasattr(model, "dual_gap_")
    start = case.estimator().fit(case.X[:30], case.y[:30])
    assert excess(stream(start, case, 10), case) < 0.01


def test_pickles_between_calls_change_nothing():
    case = raw_case("hinge")
    kept, moved = case.estimator(), case.estimator()
    for rows in np.array_split(np.arange(4000), 25):
        feed(kept, case, rows)
        moved = pickle.loads(pickle.dumps(feed(moved, case, rows)))
    assert_array_equal(kept.coef_, moved.coef_)


def test_refused_and_weightless_batches_change_nothing():
    case = raw_case("hinge")
    plain, troubled = case.estimator(), case.estimator()
    for rows in np.array_split(np.arange(1000), 5):
        feed(troubled, case, rows, sample_weight=np.zeros(200))
        with pytest.raises(ValueError, match="NaN"):
            feed(troubled, case.but(X=case.X * np.nan), rows)
        with pytest.raises(ValueError, match=r"not in classes: \[-2.0, 2.0\]"):
            feed(troubled, case.but(y=2 * case.y), rows)
        feed(plain, case, rows)
        feed(troubled, case, rows)
    assert_array_equal(plain.coef_, troubled.coef_)


def test_a_batch_may_lack_a_class():
    X = np.random.default_rng(0).normal(size=(900, 2)) + np.tile(
        [[0, 9], [9, 0], [-9, -9]], (300, 1)
    )
    y = np.tile(["a", "b", "c"], 300)
    model = ShuffleSVC(random_state=0).partial_fit(X[:30:3], y[:30:3], classes=["c", "b", "a"])
    assert model.partial_fit(X, y).score(X, y) > 0.99
    with pytest.raises(ValueError, match="classes must be passed"):
        ShuffleSVC().partial_fit(X, y)


def test_several_quantiles():
    case = raw_case("pinball")
    model = stream(ShuffleQuantileRegressor([0.1, 0.9], random_state=0), case, 5)
    assert_allclose((case.y[:, None] < model.predict(case.X)).mean(axis=0), [0.1, 0.9], atol=0.04)


def one_pass(model, X, y, size, weight=None, **options):
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        weights = None if weight is None else weight[rows]
        model.partial_fit(X[rows], y[rows], sample_weight=weights, **options)
    return model


def gaussian(loss, n, d=5, **fields):
    case = make_case(loss, n, d, **fields)
    y = case.X.sum(axis=1) / case.X.sum(axis=1).std() + np.random.default_rng(1).normal(size=n)
    return case.but(y=np.sign(y) if loss == "hinge" else y)


def excess_of_a_pass(case, fed, size, layout=np.asarray):
    options = {"classes": [-1, 1]} if case.loss == "hinge" else {}
    model = one_pass(case.estimator(), layout(fed.X), fed.y, size, fed.weight, **options)
    return excess(model, case)


@pytest.mark.parametrize(("d", "quantile"), [(1, 0.001), (5, 0.999), (50, 0.005), (150, 0.99)])
def test_extreme_quantiles(d, quantile):
    case = gaussian("pinball", 40_000, d, quantile=quantile)
    assert excess_of_a_pass(case, case, 400) < 0.25


def test_rare_columns_whose_first_values_are_small():
    case = gaussian("pinball", 20_000, 300, density=0.03, quantile=0.5)
    assert excess_of_a_pass(case, case, 200, sp.csr_array) < 0.05


@pytest.mark.parametrize(("n", "size"), [(1200, 1), (8000, 200), (8000, 8000)])
@pytest.mark.parametrize("at", [0.0, 0.5])
@pytest.mark.parametrize(
    ("loss", "outlier"),
    [("absolute", "target"), ("absolute", "cell"), ("pinball", "both"), ("hinge", "row")],
)
def test_one_outlier(loss, outlier, at, n, size):
    case, row = gaussian(loss, n), int(at * n)
    fed = case.but(X=case.X.copy(), y=case.y.copy())
    if outlier in ("target", "both"):
        fed.y[row] = 1e9
    if outlier != "target":
        fed.X[row, 4 if outlier == "cell" else slice(None)] = 99_999 if outlier == "cell" else -1e30
    assert excess_of_a_pass(case, fed, size) < 30 / n + 0.01


@pytest.mark.parametrize("loss", ["hinge", "absolute", "pinball"])
@pytest.mark.parametrize("weights", ["lognormal", "rare", "one huge"])
def test_heavy_weights(loss, weights):
    case = gaussian(loss, 30_000, quantile=0.9)
    weight = {
        "lognormal": np.random.default_rng(2).lognormal(0, 2, 30_000),
        "rare": np.where(
            case.X[:, 0] * case.y < np.quantile(case.X[:, 0] * case.y, 0.01), 100.0, 1
        ),
        "one huge": np.where(np.arange(30_000) == 0, 1e9, 1),
    }[weights]
    fed = case.but(weight=weight)
    assert excess_of_a_pass(case if weights == "one huge" else fed, fed, 200) < 0.06


@pytest.mark.parametrize("loss", ["hinge", "pinball"])
@pytest.mark.parametrize("drift", ["slopes", "level", "units of y", "units of x"])
def test_drift(loss, drift):
    case, early = gaussian(loss, 20_000), slice(6000)
    fed = case.but(X=case.X.copy(), y=case.y.copy())
    if drift == "units of x":
        fed.X[early, 0] *= 1e-9 if loss == "pinball" else 1e-3
    else:
        y = {"slopes": -case.y, "level": case.y - 1000, "units of y": 100 * case.y}[drift][early]
        fed.y[early] = np.sign(y) if loss == "hinge" else y
    assert excess_of_a_pass(case, fed, 100) < 0.03


@pytest.mark.parametrize("quantile", [0.5, 0.95])
def test_a_group_whose_targets_are_on_another_scale(quantile):
    case = gaussian("pinball", 40_000, 3, quantile=quantile)
    case.X[:, 0] = case.X[:, 0] > 0.5
    case.y = 1e-3 * case.y + case.X[:, 0] * (100 + 10 * case.y)
    assert excess_of_a_pass(case, case, 200) < 0.1


def test_bounds_that_hold_the_model_far_from_y():
    case = gaussian("pinball", 20_000, bounds=(0.5, np.inf))
    case.X = (case.X + 5) * np.logspace(0, 4, 5)
    assert excess_of_a_pass(case, case, 200) < 0.02


@pytest.mark.parametrize("seed", range(30))
def test_no_stream_runs_away(seed):
    rng, case = np.random.default_rng(seed), random_case(seed, 1500, 30)
    case.quantile, case.weight = rng.choice([0.001, 0.3, 0.999]), None
    model = case.estimator(shuffle=rng.choice(["rr", "ss", "ig", "gd"]))
    options = {"classes": [-1, 1]} if case.loss == "hinge" else {}
    one_pass(model, case.X, case.y, rng.choice([5, 64, 999]), **options)
    low, high = case.limits()
    start = case.X @ np.clip(0.0, low, high)
    scores = case.X @ np.ravel(model.coef_) + model.intercept_
    assert np.median(np.abs(scores)) < 10 * (np.abs(case.y).max() + np.abs(start).max())
