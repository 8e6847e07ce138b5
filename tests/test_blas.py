"""A fit leaves BLAS's threads as it found them."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from sklearn.datasets import load_iris
from threadpoolctl import threadpool_info, threadpool_limits

from shuffleprox import ShuffleSVC, ShuffleSVCCV

X, y = load_iris(return_X_y=True)


def counts():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def own_limit_works():
    with threadpool_limits(3, "blas"):
        return counts() == {3}


@pytest.fixture(autouse=True)
def _two_threads():
    """Set by a thread that then ends, and so reserves nothing."""
    limit = in_a_thread(lambda: threadpool_limits(2, "blas"))
    if counts() != {2}:
        pytest.skip("needs a BLAS whose threads belong to the process")
    yield
    in_a_thread(limit.restore_original_limits)


@contextmanager
def fit_under_way():
    """In another thread, which outlives the fit."""
    has_begun, may_end = threading.Event(), threading.Event()

    def scorer(*_):
        has_begun.set()
        return may_end.wait(60)

    def finish():
        may_end.set()
        future.result()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(ShuffleSVCCV([1.0], cv=2, scoring=scorer).fit, X, y)
        try:
            assert has_begun.wait(60)
            yield finish
        finally:
            finish()


@pytest.mark.parametrize("order", [1, -1])
def test_overlapping_fits(order):
    with fit_under_way() as first, fit_under_way() as second:
        for finish in [first, second][::order]:
            assert counts() == {1}
            finish()
        assert counts() == {2}
        assert own_limit_works()


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_other_threads_keep_their_own_limits(n_jobs):
    ShuffleSVC(n_jobs=n_jobs).fit(X, y).partial_fit(X, y)
    with pytest.raises(ValueError, match="NaN"):
        ShuffleSVC(n_jobs=n_jobs).fit(X * float("nan"), y)
    assert counts() == {2}
    assert in_a_thread(own_limit_works)


def test_a_fit_inside_a_limit():
    with threadpool_limits(3, "blas"):
        ShuffleSVC().fit(X, y)
        in_a_thread(lambda: ShuffleSVC().fit(X, y))
        assert counts() == {3}
    assert counts() == {2}


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_a_limit_that_begins_during_a_fit_and_outlasts_it(limit):
    with fit_under_way() as finish, threadpool_limits(limit, "blas"):
        finish()
        assert counts() == {limit}
    deadline = time.monotonic() + 60
    while counts() != {2} and time.monotonic() < deadline:
        time.sleep(0.01)
    assert counts() == {2}


@pytest.mark.skipif(sys.platform != "linux", reason="only there is a fork among threads safe")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_child_forked_during_a_fit():
    with fit_under_way():
        if (child := os.fork()) == 0:
            try:
                before = counts()
                ShuffleSVC().fit(X, y)
                os._exit(0 if before == counts() == {2} else 1)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
