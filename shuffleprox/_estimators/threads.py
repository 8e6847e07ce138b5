"""Runs a fit's problems on threads, with the same bits for any number of them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from sklearn import config_context, get_config

from shuffleprox._estimators.blas import single_threaded_blas
from shuffleprox._team import team_map

_PARTS_AHEAD = 2  # for each thread: they keep it busy, and few results wait in memory


def _run_in_thread[Result](
    job: Callable[[], Result], config: dict[str, Any], team_size: int = 1
) -> Result:
    # scikit-learn's settings belong to a thread, as do some libraries' limits on BLAS.
    with config_context(**config), single_threaded_blas():
        team_map.set(None)
        if team_size == 1:
            return job()
        with ThreadPoolExecutor(team_size, "shuffleprox") as team:

            def share(function: Callable[[int], Any], numbers: range) -> Iterator[Any]:
                parts = (partial(function, number) for number in numbers)
                run = partial(_run_in_thread, config=config)
                return team.map(run, parts, buffersize=_PARTS_AHEAD * team_size)

            team_map.set(share)
            return job()


def run_all[Result](
    jobs: Sequence[Callable[[], Result]],
    n_threads: int,
    cancelled: threading.Event,
    team_size: int = 1,
) -> list[Result]:
    """The jobs' results. With `n_threads` of 0 they run in this thread.

    Otherwise this thread only waits, so Ctrl-C reaches it even during a long call to LAPACK.
    `cancelled` then tells the jobs to stop. Each job may divide its passes among `team_size` more.
    """
    if n_threads == 0:
        with single_threaded_blas():
            return [job() for job in jobs]
    pool = ThreadPoolExecutor(n_threads, "shuffleprox")
    futures = [pool.submit(_run_in_thread, job, get_config(), team_size) for job in jobs]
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
