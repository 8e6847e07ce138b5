"""Threads inside one fit."""

import threading

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.base import clone

from shuffleprox import ShuffleL1Regressor, ShuffleQuantileRegressor, ShuffleSVC, _core
from shuffleprox._data import blocks
from shuffleprox._estimators import threads


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 180))
    return X, X[:, :20].sum(axis=1) + rng.laplace(size=len(X))


@pytest.fixture
def shared(monkeypatch):
    """The names of the functions that a team ran."""
    names, run = set(), threads._run_in_thread

    def recorded(job, *arguments, **options):
        names.add(getattr(job, "func", job).__name__)
        return run(job, *arguments, **options)

    monkeypatch.setattr(threads, "_run_in_thread", recorded)
    monkeypatch.setattr(blocks, "_BLOCK_ROWS", 2500)
    return names


@pytest.mark.parametrize(
    ("model", "convert"),
    [
        (ShuffleL1Regressor(), np.asarray),
        (ShuffleQuantileRegressor([0.2, 0.9], alpha=1e-2), np.float32),
        (ShuffleSVC(), sp.csr_array),
    ],
)
def test_any_number_of_threads_gives_the_same_bits(model, convert, data, shared):
    X, y = convert(data[0]), data[1] > 0 if isinstance(model, ShuffleSVC) else data[1]
    n_threads = threading.active_count()
    alone = clone(model).fit(X, y)
    assert not shared & {"call", "run_part"}
    together = clone(model).set_params(n_jobs=5).fit(X, y)
    assert shared >= {"call", "run_part"}  # the blocks' passes, and the methods' products
    for name in ("coef_", "intercept_", "objective_", "dual_gap_", "n_iter_"):
        assert_array_equal(getattr(together, name), getattr(alone, name))
    assert threading.active_count() <= n_threads


def test_a_block_s_error_reaches_the_caller(data, shared, monkeypatch):
    X, y = data[0].copy(), data[1]
    X[-1, 3] = np.nan
    with pytest.raises(ValueError, match="X contains NaN"):
        ShuffleL1Regressor(n_jobs=2).fit(X, y)

    def fail(*arguments):
        raise MemoryError("no room")

    monkeypatch.setattr(_core, "count_importance", fail)
    with pytest.raises(MemoryError, match="no room"):
        ShuffleL1Regressor(n_jobs=2).fit(*data)
