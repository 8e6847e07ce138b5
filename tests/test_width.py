"""Hashed features: empty columns, serving, `sparsify`, and what cannot fit in memory."""

import pickle

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_certified, make_case, peak_of

from shuffleprox import (
    ShuffleL1Regressor,
    ShuffleQuantileRegressor,
    ShuffleSVC,
    ShuffleSVCCV,
    regularization_path,
)
from shuffleprox._data import memory
from shuffleprox._data.moments import Moments
from shuffleprox._data.packing import pack, unpack
from shuffleprox._solver import shape, systems


def spread(X, width):
    """The same columns among many empty ones, and their new numbers."""
    X = sp.csr_array(X)
    columns = np.sort(np.random.default_rng(0).choice(width, X.shape[1], replace=False))
    return sp.csr_array((X.data, columns[X.indices], X.indptr), (X.shape[0], width)), columns


def hashed(width, n_classes=2):
    case = make_case("absolute", 600, 300, density=0.05)
    return spread(case.X, width)[0], np.argsort(np.argsort(case.y)) * n_classes // 600


@pytest.mark.parametrize(
    "options", [{}, {"positive": True}, {"l1_ratio": 1.0}, {"tol": None, "max_iter": 3}]
)
@pytest.mark.parametrize("loss", ["hinge", "pinball"])
def test_empty_columns_change_nothing_and_cost_only_their_zeros(loss, options):
    case = make_case(loss, 600, 300, density=0.05, alpha=1e-3)
    X, columns = spread(case.X, 2**21)
    model, peak = peak_of(lambda: case.fit(X, **options))
    narrow = case.fit(sp.csr_array(case.X), **options)
    assert_allclose(model.coef_[..., columns], narrow.coef_, atol=1e-7)
    assert np.count_nonzero(model.coef_) == np.count_nonzero(narrow.coef_)
    assert model.objective_ == pytest.approx(narrow.objective_)
    assert peak < 1.5 * model.coef_.nbytes
    assert len(pickle.dumps(model)) < 1.01 * model.coef_.nbytes


def test_bounds_can_keep_an_empty_column_from_zero():
    case = make_case("absolute", 60, 5, alpha=0.1, l1_ratio=0.5)
    X, columns = spread(case.X, 1100)
    low = np.full(1100, -np.inf)
    low[np.setdiff1d(np.arange(9), columns)] = 0.5
    for bounds in ((low, np.inf), (0.01, 1.0)):
        wide = case.but(X=X.toarray(), bounds=bounds)
        assert_certified(wide, wide.fit(X))


def test_algorithm_1_shrinks_a_warm_weight_on_an_empty_column():
    case = make_case("absolute", 30, 1100, density=0.002, alpha=0.1)
    options = {"tol": None, "max_iter": 2, "precondition": False, "eta0": 0.1, "warm_start": True}
    models = [case.estimator(**options) for _ in range(2)]
    for model, layout in zip(models, (np.asarray, sp.csr_array), strict=True):
        model.fit(np.ones_like(case.X), case.y).fit(layout(case.X), case.y)
        model.partial_fit(layout(case.X[:9]), case.y[:9]).partial_fit(layout(case.X), case.y)
    assert models[1].coef_.all()
    assert_allclose(models[0].coef_, models[1].coef_, atol=1e-12)


def test_searches_paths_streams_and_dask_skip_them_too():
    X, y = hashed(2**21)
    used = np.unique(X.indices)
    blocks = [da.from_array(X[a : a + 300], (300, -1), asarray=False) for a in (0, 300)]

    def stream(X):
        model = ShuffleSVC(random_state=0)
        for start in range(0, 600, 20):
            model.partial_fit(X[start : start + 20], y[start : start + 20], [0, 1])
        return model.coef_

    for fit, most, error in (
        (lambda X: ShuffleSVCCV(3, cv=2).fit(X, y).coef_, 2.5, 0),
        (lambda X: regularization_path(ShuffleSVC(), X, y, 3).coefs, 2, 0),
        (stream, 2.5, 0.1),
    ):
        coef, peak = peak_of(lambda fit=fit: fit(X))
        assert_allclose(coef[..., used], fit(X[:, used]), atol=error)
        assert peak < most * coef.nbytes
    model, peak = peak_of(lambda: ShuffleSVC(tol=1e-8).fit(da.concatenate(blocks), y))
    assert_allclose(model.coef_, ShuffleSVC(tol=1e-8).fit(X, y).coef_, atol=1e-3)
    assert peak < 3 * model.coef_.nbytes


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("storage", ["fitted", "c order", "sparse"])
def test_scores_follow_the_inputs_entries(storage, n_classes):
    X, y = hashed(2**19, n_classes)
    model = ShuffleSVC().fit(X, y)
    expected = np.squeeze(X @ model.coef_.T + model.intercept_)
    if storage == "sparse":
        model.sparsify()
    elif storage == "c order":
        model.coef_ = np.ascontiguousarray(model.coef_)
    assert_allclose(model.decision_function(X), expected, atol=1e-12)
    row = X[:1]
    row.indices, row.data = row.indices[::-1].copy(), row.data[::-1].copy()
    scores, peak = peak_of(lambda: model.decision_function(row))
    assert_allclose(scores, expected[:1], atol=1e-12)
    assert peak < 3e4
    assert_allclose(np.ravel(model.decision_function(sp.csr_array((1, 2**19)))), model.intercept_)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array, sp.csc_matrix, np.float32])
@pytest.mark.parametrize(
    "model",
    [
        ShuffleSVC(0.1, l1_ratio=1),
        ShuffleSVCCV([0.1], l1_ratio=1, cv=2),
        ShuffleL1Regressor(0.02),
        ShuffleQuantileRegressor([0.2, 0.8], alpha=0.01),
    ],
)
def test_sparsify_and_densify(model, layout):
    case = make_case("absolute", 300, 40, density=0.3)
    X, y = layout(case.X), np.digitize(case.y, [-1, 2])
    method = "decision_function" if hasattr(model, "decision_function") else "predict"
    dense, expected = model.fit(X, y).coef_, getattr(model, method)(X)
    assert sp.issparse(model.sparsify().sparsify().coef_)
    assert 0 < model.coef_.nnz == np.count_nonzero(dense) < dense.size
    for rows in (slice(None), slice(1)):
        scores = getattr(pickle.loads(pickle.dumps(model)), method)(X[rows])
        assert_allclose(scores, expected[rows], atol=1e-12)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(layout(np.where(np.atleast_2d(dense).any(axis=0), 0, [[np.nan]])))
    assert_array_equal(model.densify().densify().coef_, dense, strict=True)


def test_a_lean_pickle_still_continues_its_stream():
    case = make_case("hinge", 1500, 5000, density=0.004, alpha=1e-3, l1_ratio=1.0)
    X = sp.csr_array(case.X)
    model = case.fit(X)
    assert len(pickle.dumps(model)) < 1.35 * model.coef_.nbytes
    accuracy = model.score(X, case.y)
    model.partial_fit(X[:1], case.y[:1]).partial_fit(X, case.y).sparsify()
    assert len(pickle.dumps(model)) < 18 * model.coef_.nnz + 3000
    model = pickle.loads(pickle.dumps(model)).partial_fit(X, case.y)
    assert model.score(X, case.y) > accuracy - 0.02


def test_rounded_moments_keep_each_columns_place_and_size():
    mean, variance = np.array([[0, 0, 5, 1e15, -3, 0.01, 0], [0, 3, 0, 1, 0.7, 1e-3, 1e-200]])
    back = unpack(pack(Moments(9.0, mean, 9 * variance), True))
    assert_allclose(back.variance(), variance, rtol=0.42)
    assert (np.abs(back.mean - mean) <= np.sqrt(variance) / 6).all()


def test_what_cannot_fit_is_refused_with_its_size(monkeypatch):
    X, y = sp.eye_array(4, 2**50, format="csr"), [0, 1, 0, 1]
    for call in (ShuffleSVC().fit, ShuffleL1Regressor().partial_fit):
        with pytest.raises(MemoryError, match=r"needs 9,007,199\.3 GB"):
            call(X, y)
    monkeypatch.setattr(memory, "total_memory", lambda: 4e6)
    with pytest.raises(MemoryError, match="model of 10 by 100,000"):
        regularization_path(ShuffleSVC(), sp.eye_array(4, 10**5, format="csr"), y, 10)
    with pytest.raises(MemoryError, match="matrix of 500 by 500"):
        ShuffleL1Regressor().fit(np.full((500, 600), np.nan), np.arange(500))  # before any pass


def test_a_penalised_fit_avoids_a_matrix_that_cannot_fit(monkeypatch):
    case = make_case("hinge", 700, 600)
    expected = case.fit().objective_[0]
    monkeypatch.setattr(shape, "total_memory", lambda: 1e5)
    monkeypatch.delattr(systems.ColumnSystem, "factor")
    assert_certified(case, case.fit(), expected)
