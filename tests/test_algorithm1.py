"""With tol=None the estimators run the paper's loop, and nothing else."""

from itertools import islice, product

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import make_case

from shuffleprox import ShuffleL1Regressor, ShuffleQuantileRegressor, ShuffleSVC
from shuffleprox._orders import ORDERS, epoch_orders, permutation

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
    expected = case.algorithm1(
        orders, lambda t: eta * STEPS[learning_rate](t, total), iterate, balances=shuffle == "grab"
    )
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
        assert_allclose(
            np.c_[np.atleast_2d(model.coef_), model.intercept_].squeeze(),
            expected,
            rtol=0,
            atol=1e-10,
        )
        if iterate == "last":
            assert_array_equal(np.ravel(model.coef_) == 0, expected[..., :-1].ravel() == 0)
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


@pytest.mark.parametrize("shuffle", ["iid", "grab"])
@pytest.mark.parametrize("loss", ["hinge", "pinball", "squared_hinge", "crammer_singer"])
def test_the_other_orders_match_the_plain_loop(loss, shuffle, instruction_set):
    for seed, penalty in enumerate(["l2", "l1", "box"] * 2):
        case = make_case(loss, 23, 3 + 2 * seed, seed, fit_intercept=seed < 4, **PENALTIES[penalty])
        case.X = case.X.astype(np.float32).astype(float)
        case.weight = 0.5 + np.random.default_rng(seed).random(23)
        iterate = ("last", "suffix", "average")[seed % 3]
        check_against_loop(case, shuffle, "invsqrt", iterate, eta=0.03, n_epochs=4)


def test_balancing_does_not_depend_on_how_an_epoch_is_cut(monkeypatch):
    case, options = make_case("pinball", 300), {"tol": None, "max_iter": 4, "shuffle": "grab"}
    whole = case.fit(**options)
    monkeypatch.setattr("shuffleprox._solver.epochs._COPIED_ENTRIES", 200)
    monkeypatch.setattr("shuffleprox._solver.shuffling.LARGE_BYTES", 0)
    assert_allclose(case.fit(**options).coef_, whole.coef_, atol=1e-12)


def test_balancing_beats_reshuffling_which_beats_replacement():
    case = make_case("absolute", 3000)
    optimum = case.fit().objective_
    grab, rr, iid = (
        np.mean(
            [
                case.fit(tol=None, max_iter=20, shuffle=s, random_state=k).objective_
                for k in range(5)
            ]
        )
        - optimum
        for s in ("grab", "rr", "iid")
    )
    assert 2 * grab < rr < iid / 2


@pytest.mark.parametrize("shuffle", ORDERS)
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "crammer_singer", "absolute", "huber"])
def test_eta_repeats_the_fit(loss, shuffle):
    case = make_case("absolute", delta=50.0) if loss == "huber" else make_case(loss)
    case.X[0] *= 30
    for tol, precondition in product([None, 1e-3], [True, False]):
        options = {"tol": tol, "precondition": precondition, "shuffle": shuffle}
        model = case.fit(**options)
        assert np.shape(model.eta_) == np.shape(model.objective_)
        assert_array_equal(case.fit(eta0=model.eta_, **options).coef_, model.coef_)
        if tol is None:
            assert model.n_iter_ == 100
            assert (case.fit(eta0=model.eta_ / 2, **options).coef_ != model.coef_).any()


def test_each_problem_has_its_own_eta():
    case = make_case("crammer_singer")
    for model, weight in (
        (ShuffleQuantileRegressor([0.5, 0.02, 0.9], tol=None), None),
        (ShuffleQuantileRegressor([0.5, 0.52, 0.9]), None),
        (ShuffleSVC(multi_class="ovr", tol=None), 1.0 * (case.y != 1)),
    ):
        coef, eta = model.set_params(random_state=0).fit(case.X, case.y, weight).coef_, model.eta_
        assert len(set(eta)) > 1
        assert_array_equal(model.set_params(eta0=eta).fit(case.X, case.y, weight).coef_, coef)
        with pytest.raises(ValueError, match="2 steps for"):
            model.set_params(eta0=eta[:2]).fit(case.X, case.y)


@pytest.mark.parametrize("shuffle", ORDERS)
def test_the_automatic_step_ends_within_a_digit_of_the_best(shuffle):
    ratios = []
    for loss in ("absolute", "pinball", "hinge"):
        case = make_case(loss, 3000, 10)
        optimum, options = (
            case.fit(tol=1e-9).objective_,
            {"tol": None, "max_iter": 20, "shuffle": shuffle},
        )
        eta = case.fit(**options).eta_
        gaps = [case.fit(eta0=eta * 4.0**k, **options).objective_ - optimum for k in range(-2, 3)]
        ratios.append(np.ravel(gaps[2] / np.min(gaps))[0])
    assert np.prod(ratios) ** (1 / 3) < 10


@pytest.mark.parametrize("learning_rate", STEPS)
@pytest.mark.parametrize("shuffle", ["rr", "gd"])
def test_automatic_steps_at_extreme_quantiles_and_far_targets(shuffle, learning_rate):
    options = {"tol": None, "shuffle": shuffle, "learning_rate": learning_rate}
    for quantile in (0.001, 0.05, 0.99):
        case = make_case("pinball", 400, 10, quantile=quantile)
        constant = case.objective(np.zeros(10), np.quantile(case.y, quantile))
        assert case.fit(**options).objective_ < 1.5 * constant
    case = make_case("absolute", 400)
    assert case.but(y=case.y + 1000).fit(precondition=False, **options).objective_ < 50


def test_inverse_steps_follow_the_strong_convexity():
    case = make_case("hinge", 500, 30, alpha=0.2, fit_intercept=False)
    assert case.fit(tol=None, precondition=False, learning_rate="inverse").eta_ == pytest.approx(5)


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
