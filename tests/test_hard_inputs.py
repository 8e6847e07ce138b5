"""Kinds of data on which other solvers fail or stop short."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_certified, make_case

from shuffleprox import ShuffleSVC

LOSSES = ["hinge", "absolute", "pinball"]


@pytest.fixture(params=[120, 2500])
def n(request):
    return request.param


@pytest.fixture(params=[np.asarray, sp.csr_array], ids=["dense", "csr"])
def layout(request):
    return request.param


@pytest.mark.parametrize(
    ("factor", "shift"), [(1, 1e9), (1e-12, 0), (1e15, 0), (1e-90, 0), (1e90, 0)]
)
def test_shifted_and_rescaled_y(factor, shift, n, layout):
    case = make_case("pinball", n)
    model = case.but(y=factor * case.y + shift).fit(layout(case.X))
    objective = case.objective(model.coef_ / factor, (model.intercept_ - shift) / factor)
    assert objective <= case.optimum() * (1 + 1.2e-6)


@pytest.mark.parametrize("size", [1e6, 1e15, 1e100])
@pytest.mark.parametrize("alpha", [0, 0.01])
def test_gross_outliers_in_y(size, alpha, n, layout):
    mild = make_case("absolute", n, alpha=alpha, l1_ratio=1.0)
    mild.y[:3] = 100, 100, -100
    gross = mild.but(y=mild.y * np.where(np.arange(n) < 3, size, 1))
    model = gross.fit(layout(gross.X))
    # How far a row lies on its side of the fit does not change the optimum.
    assert mild.objective(model.coef_, model.intercept_) <= mild.optimum() + 2e-6


@pytest.mark.parametrize("loss", ["absolute", "pinball"])
def test_exact_fit_and_constant_y(loss, n, layout):
    case = make_case(loss, n)
    model = case.but(y=case.X @ np.arange(5.0) + 7).fit(layout(case.X))
    assert_allclose([*model.coef_, model.intercept_], [0, 1, 2, 3, 4, 7], atol=1e-7)
    for value in (0.0, -3e8):
        model = case.but(y=np.full(n, value)).fit(layout(case.X))
        assert (model.objective_, model.intercept_) == (0, value)
        assert not model.coef_.any()


def spread_scales(X):
    return X * np.logspace(-8, 10, X.shape[1])


def timestamps(X):
    return np.c_[1.7e12 + 1e6 * X[:, 0], 1.7e9 + 3e3 * X[:, 1], X[:, 2:]]


def constants(X):
    return np.c_[X, np.zeros(len(X)), np.full(len(X), 0.1), np.full(len(X), 1e9)]


def duplicates(X):
    return np.c_[X, X[:, 0], 1e6 * X[:, 1], X[:, 1] - 0.3 * X[:, 2]]


def dummies(X):
    return np.c_[X, np.eye(4)[np.arange(len(X)) % 4], np.arange(len(X)) == 5]


@pytest.mark.parametrize("change", [spread_scales, timestamps, constants, duplicates, dummies])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("l1_ratio", [None, 0.0, 1.0])
def test_awkward_columns(change, loss, l1_ratio, n, layout):
    penalty = {} if l1_ratio is None else {"alpha": 1e-3, "l1_ratio": l1_ratio}
    case = make_case(loss, n, **penalty)
    case.X = change(case.X)
    assert_certified(case, case.fit(layout(case.X)), slack=1e-8)


@pytest.mark.parametrize("closeness", [1e-4, 1e-8])
def test_a_nearly_collinear_column_is_still_used(closeness, n, layout):
    case = make_case("absolute", n)
    X = case.X.copy()
    X[:, 1] = X[:, 0] + closeness * X[:, 1]
    model = case.fit(layout(X))
    assert model.objective_ == pytest.approx(case.optimum(), rel=2e-6)


def test_duplicated_columns_share_their_weight(n, layout):
    case = make_case("absolute", n)
    coef = case.fit(layout(np.c_[case.X, case.X[:, 0]])).coef_
    assert coef[0] == pytest.approx(coef[-1], rel=1e-9)


@pytest.mark.parametrize("shuffle", ["rr", "ig", "gd"])
@pytest.mark.parametrize("kind", ["sorted", "rare", "separable", "unrelated"])
def test_awkward_classes(kind, shuffle, n, layout):
    case = make_case("hinge", n)
    if kind == "sorted":
        order = np.argsort(case.y)
        case = case.but(X=case.X[order], y=case.y[order])
    elif kind == "rare":
        case.y = np.where(np.arange(n) < 3, 1.0, -1.0)
    elif kind == "separable":
        case = case.but(X=1e3 * case.X, y=np.sign(case.X[:, 0]))
    else:  # the optimum is a constant, at which the larger class ties at its kink
        case.y = np.where(np.arange(n) % 5 == 0, 1.0, -1.0)
    assert_certified(case, case.fit(layout(case.X), shuffle=shuffle), slack=1e-8)


def scrambled(X, index_type):
    """The same matrix with each row reversed and its entries split in two, all read-only."""
    X = sp.csr_array(X)
    order = np.concatenate([np.arange(b - 1, a - 1, -1) for a, b in zip(X.indptr, X.indptr[1:])])  # noqa: B905
    for copies in (1, 2):
        out = sp.csr_array(X.shape)
        out.data = np.repeat(X.data[order] / copies, copies)
        out.indices = np.repeat(X.indices[order], copies).astype(index_type)
        out.indptr = (copies * X.indptr).astype(index_type)
        for part in (out.data, out.indices, out.indptr):
            part.flags.writeable = False
        yield out


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("loss", LOSSES)
def test_untidy_csr(loss, index_type, n):
    case = make_case(loss, n, d=12, density=0.2)
    optimum = case.optimum()
    for X in scrambled(case.X, index_type):
        before = [part.copy() for part in (X.data, X.indices, X.indptr)]
        model = case.fit(X)
        assert_certified(case, model, optimum)
        assert_allclose(model.predict(X), model.predict(case.X), atol=1e-12)
        for part, copy in zip((X.data, X.indices, X.indptr), before, strict=True):
            assert_array_equal(part, copy)


@pytest.mark.parametrize("junk", [1e300, np.nan])
@pytest.mark.parametrize("loss", LOSSES)
def test_weights_are_copies_and_zero_is_no_row(loss, junk, n, layout):
    case = make_case(loss, n, alpha=1e-3)
    counts = np.random.default_rng(0).integers(0, 4, n)
    repeated = case.but(X=case.X.repeat(counts, axis=0), y=case.y.repeat(counts)).fit(tol=1e-10)
    case.X[counts == 0] = junk
    case.y[counts == 0] = 1 if loss == "hinge" else junk
    weighted = case.but(weight=counts.astype(float))
    assert_allclose(weighted.fit(layout(case.X), tol=1e-10).coef_, repeated.coef_, atol=1e-6)
    alone = weighted.fit(layout(case.X), tol=None, max_iter=30)
    assert alone.objective_ == pytest.approx(repeated.objective_, rel=0.05)


@pytest.mark.parametrize("heavy", [-1, 1])
def test_class_weights_far_apart(heavy, n, layout):
    case = make_case("hinge", n)
    case.weight = np.where(case.y == heavy, 1e7, 1.0)
    case.alpha = 1 / case.weight.sum()
    model = ShuffleSVC(class_weight={heavy: 1e7}, random_state=0).fit(layout(case.X), case.y)
    assert_certified(case, model, slack=1e-8)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_no_usable_column(loss, fit_intercept, layout):
    case = make_case(loss, fit_intercept=fit_intercept)
    case.X[:] = 0
    assert_certified(case, case.fit(layout(case.X)))
    assert not case.fit(layout(case.X), tol=None, max_iter=2).coef_.any()
