"""Runs a fit's problems on threads, with the same bits for any number of them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasLimit:
    """BLAS's thread count belongs to the process, so overlapping fits share one limit."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_users = 0
        self._before: list[int] = []

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._n_users == 0:
                self._before = [library.num_threads for library in _blas_libraries()]
                for library in _blas_libraries():
                    library.set_num_threads(1)
            self._n_users += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_users -= 1
                if self._n_users == 0:
                    for library, count in zip(_blas_libraries(), self._before, strict=True):
                        library.set_num_threads(count)


# The products here are too small for BLAS's threads to pay, and they would change the rounding.
single_threaded_blas = _BlasLimit()


def run_all(
    jobs: Sequence[Callable[[], Result]], n_threads: int, cancelled: threading.Event
) -> list[Result]:
    """The jobs' results. With `n_threads` of 0 they run in this thread.

    Otherwise this thread only waits, so Ctrl-C reaches it even during a long call to LAPACK.
    `cancelled` then tells the jobs to stop.
    """
    if n_threads == 0:
        return [job() for job in jobs]
    pool = ThreadPoolExecutor(n_threads, "shuffleprox")
    futures = [pool.submit(job) for job in jobs]
    try:
        pending = set(futures)
        while pending:
            done, pending = wait(pending, 0.1, FIRST_EXCEPTION)
            for future in done:
                future.result()
    except BaseException:
        cancelled.set()
        pool.shutdown(wait=False, cancel_futures=True)
        wait([future for future in futures if future.running()], 0.2)
        raise
    pool.shutdown()
    return [future.result() for future in futures]
