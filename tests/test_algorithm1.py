"""With tol=None the estimators run the paper's loop, and nothing else."""

from itertools import islice

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import make_case

from shuffleprox import ShuffleL1Regressor, ShuffleSVC
from shuffleprox._orders import epoch_orders, permutation

STEPS = {
    "linear": lambda t, total: (total - t + 1) / total,
    "invsqrt": lambda t, total: t**-0.5,
    "inverse": lambda t, total: 1 / t,
    "constant": lambda t, total: 1.0,
}
LOSSES = {
    "hinge": {"loss": "hinge"},
    "absolute": {"loss": "absolute"},
    "tube": {"loss": "absolute", "epsilon": 0.3},
    "pinball": {"loss": "pinball"},
}
PENALTIES = {
    "none": {"alpha": 1e-300, "l1_ratio": 0.0},
    "l2": {"alpha": 0.1, "l1_ratio": 0.0},
    "l1": {"alpha": 0.03, "l1_ratio": 1.0},
    "elastic": {"alpha": 0.05, "l1_ratio": 0.4},
    "positive": {"alpha": 0.02, "l1_ratio": 1.0, "bounds": (0, np.inf)},
    "box": {"alpha": 0.2, "l1_ratio": 0.1, "bounds": (-0.05, 0.08)},
    "box without 0": {"alpha": 0.2, "l1_ratio": 0.3, "bounds": (0.02, 0.2)},
}


def wide_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def check_against_loop(case, shuffle, learning_rate, iterate, eta=0.07, n_epochs=3):
    n = len(case.y)
    if shuffle == "gd":
        orders = [[np.arange(n)]] * n_epochs
    else:
        orders = list(islice(epoch_orders(shuffle, n, 0), n_epochs))
    total = sum(map(len, orders))
    expected = case.algorithm1(orders, lambda t: eta * STEPS[learning_rate](t, total), iterate)
    single = case.X.astype(np.float32)
    for X in (case.X, single, sp.csr_array(case.X), sp.csr_array(single), wide_indices(case.X)):
        model = case.fit(
            X,
            tol=None,
            precondition=False,
            max_iter=n_epochs,
            eta0=eta,
            shuffle=shuffle,
            learning_rate=learning_rate,
            iterate=iterate,
        )
        assert_allclose(np.append(model.coef_, model.intercept_), expected, rtol=0, atol=1e-10)
        if iterate == "last":
            assert_array_equal(np.ravel(model.coef_) == 0, expected[:-1] == 0)
        assert model.n_iter_ == n_epochs


def small_case(seed, loss, penalty):
    rng = np.random.default_rng(seed)
    d = int(rng.choice([1, 3, 8, 13, 37]))
    case = make_case(n=23, d=d, seed=seed, density=0.4, **LOSSES[loss], **PENALTIES[penalty])
    # Values that float32 holds exactly let both types meet the same tolerance.
    case.X = case.X.astype(np.float32).astype(float)
    weight = rng.random(23) * (rng.random(23) < 0.9) if seed % 2 else None
    return case.but(weight=weight, fit_intercept=bool(rng.integers(3)))


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_matches_the_plain_loop(loss, penalty, instruction_set):
    iterates = ["last", "suffix", "average"]
    for number, (shuffle, schedule) in enumerate(
        (s, t) for s in ("rr", "ss", "ig", "gd") for t in STEPS
    ):
        check_against_loop(
            small_case(number, loss, penalty), shuffle, schedule, iterates[number % 3]
        )


@pytest.mark.parametrize("penalty", list(PENALTIES)[1:])
def test_factors_and_huber_match_the_plain_loop(penalty, instruction_set):
    for seed, shuffle in enumerate(("rr", "ss", "ig", "gd") * 3):
        case = small_case(seed, ("absolute", "tube")[seed % 2], penalty)
        factor = np.random.default_rng(seed).choice([0, 0, 0.3, 1, 2.5], case.X.shape[1])
        iterate = ("last", "suffix", "average")[seed % 3]
        check_against_loop(case.but(factor=factor, delta=0.8), shuffle, "linear", iterate)


@pytest.mark.parametrize("iterate", ["last", "average"])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(30.0, 0.0), (30.0, 0.001), (0.01, 0.5)])
def test_lazy_prox_survives_long_runs_and_strong_shrinking(alpha, l1_ratio, iterate):
    case = make_case("absolute", n=900, d=30, density=0.1, alpha=alpha, l1_ratio=l1_ratio)
    case.X = case.X.astype(np.float32).astype(float)
    check_against_loop(case, "rr", "constant", iterate, eta=0.1)


@pytest.mark.parametrize("iterate", ["last", "suffix", "average"])
@pytest.mark.parametrize("penalty", ["l2", "elastic", "box"])
@pytest.mark.parametrize("factor", [None, np.arange(300) % 7 / 3], ids=["plain", "factors"])
def test_preconditioned_sparse_rows_give_the_dense_result(penalty, iterate, factor):
    case = make_case("pinball", n=60, d=300, density=0.1, factor=factor, **PENALTIES[penalty])
    case.X *= np.logspace(-2, 2, 300)
    case.X[:, 0] = 50 + np.arange(60) % 7
    options = {"tol": None, "max_iter": 4, "iterate": iterate}
    dense, sparse = case.fit(**options), case.fit(sp.csr_array(case.X), **options)
    assert_allclose(sparse.coef_, dense.coef_, atol=1e-9)
    assert_allclose(sparse.intercept_, dense.intercept_, atol=1e-7)


def test_orders():
    first, second = islice(epoch_orders("rr", 50, 1), 2)
    assert sorted(first) == sorted(second) == list(range(50))
    assert (first != second).any()
    assert_array_equal(*islice(epoch_orders("ss", 50, 1), 2))
    assert_array_equal(next(epoch_orders("ig", 50, 1)), np.arange(50))


def test_permutations_are_uniform():
    counts = np.unique([permutation(3, seed) for seed in range(6000)], axis=0, return_counts=True)[
        1
    ]
    assert len(counts) == 6
    assert np.abs(counts - 1000).max() < 120


def test_subgradient_at_a_kink_is_zero():
    model = ShuffleL1Regressor(tol=None, max_iter=3, precondition=False, eta0=1.0)
    model.fit(np.eye(3), np.zeros(3))
    assert not model.coef_.any()
    assert model.intercept_ == 0


@pytest.mark.parametrize("loss", ["hinge", "absolute", "pinball"])
def test_untuned_on_raw_columns_both_rr_and_gd_come_near_the_optimum(loss):
    case = make_case(loss, n=3000, d=6)
    case.X = (case.X @ np.triu(np.ones((6, 6))) + 20) * np.logspace(0, 6, 6)
    optimum = case.optimum()
    rr, gd = (case.fit(tol=None, max_iter=30, shuffle=shuffle) for shuffle in ("rr", "gd"))
    assert rr.objective_ < 1.001 * optimum
    assert gd.objective_ < 1.2 * optimum
    for model in (rr, gd):
        assert model.objective_ == pytest.approx(case.objective(model.coef_, model.intercept_))
        assert model.dual_gap_ >= model.objective_ - optimum


@pytest.mark.parametrize("shuffle", ["rr", "gd"])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_a_diverged_run_is_an_error(shuffle, layout, l1_ratio):
    case = make_case("hinge")
    model = ShuffleSVC(
        1e300,
        l1_ratio=l1_ratio,
        tol=None,
        max_iter=3,
        eta0=1e306,
        precondition=False,
        shuffle=shuffle,
    )
    with pytest.raises(ValueError, match="diverged"):
        model.fit(layout(case.X * 1e10), case.y)
    assert not hasattr(model, "coef_")
