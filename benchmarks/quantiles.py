"""Grids of quantiles, the bootstrap and fixed effects, against R's quantreg and conquer.

They need `Rscript` on the path, with those two packages.
"""

import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import cycle, product
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from data import PANELS, Library, regression
from scipy.optimize import linprog
from timing import attempt, header, ms, race, row, summarise, times

import shuffleprox
from shuffleprox import ShuffleQuantileRegressor

TABLES = ["california, raw", "casp, raw", "diamonds, raw", "flights, raw", "kc_house, raw"]
GRID = np.arange(1, 100) / 100
PATIENCE = 30  # seconds, after which a peer is stopped
ACCURACY = 1e-6
SIMPLEX_ROWS = 20_000  # with more, HiGHS's simplex falls ever further behind its interior points
TURNS, QUICK_SECONDS = 3, 3.0


def with_ones(X: Any) -> Any:
    ones = np.ones((X.shape[0], 1))
    return sp.hstack([sp.csr_array(ones), X], "csr") if sp.issparse(X) else np.c_[ones, X]


def in_r(method: str, X: Any, y: np.ndarray, quantiles: Any) -> tuple[np.ndarray, float] | None:
    """The coefficients and R's own seconds; None if it fails or outlasts our patience."""
    A = with_ones(X)
    parts = (
        {"data": A.data, "indices": A.indices, "indptr": A.indptr} if sp.issparse(A) else {"X": A}
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, values in (parts | {"y": y}).items():
            values.astype(float).tofile(Path(folder, name))
        script, levels = Path(__file__).with_name("quantreg.R"), map(str, np.ravel(quantiles))
        command = ["Rscript", script, method, folder, *levels]
        try:
            done = subprocess.run(command, capture_output=True, timeout=PATIENCE, check=True)
        except subprocess.SubprocessError:
            return None
        return np.fromfile(Path(folder, "found")), float(done.stdout.split()[-1])


def take_turns(*timers: Callable[[], float | None]) -> list[float | None]:
    """The least seconds of each, as R cannot be raced call by call. A slow one has one turn."""
    best = [timer() for timer in timers]
    for _, (number, timer) in product(range(TURNS - 1), enumerate(timers)):
        if (seconds := best[number]) is not None and seconds < QUICK_SECONDS:
            best[number] = min(seconds, timer() or seconds)
    return best


def timer(call: Callable[[], Any]) -> Callable[[], float]:
    return lambda: race(call, budget=0.3)[0]


def r_timer(*arguments: Any) -> Callable[[], float | None]:
    return lambda: (found := in_r(*arguments)) and found[1]


def tables(library: Library) -> list[tuple[str, np.ndarray, np.ndarray]]:
    generated = [
        (f"generated {n:,} x {d}", *regression(n, d)) for n, d in ((5000, 5), (100_000, 20))
    ]
    return [*library.each(TABLES, []), *generated]


def grids(library: Library) -> None:
    header("99 quantiles (ms)", "Ours", "In single fits", "quantreg pfnb", "Speed-up")
    ratios = []
    for name, X, y in tables(library):
        fits = (timer(partial(ShuffleQuantileRegressor(q).fit, X, y)) for q in (0.5, GRID))
        one, ours, theirs = take_turns(*fits, r_timer("pfnb", X, y, GRID))
        ratios += [theirs / ours] if theirs else []
        row(name, ms(ours), f"{ours / one:.0f}", ms(theirs), times(theirs and theirs / ours))
    summarise(ratios)

    print()
    header("99 quantiles (ms)", "Ours", "quantreg br", "Speed-up")
    for n, d in ((200, 2), (200, 10)):
        X, y = regression(n, d)
        fit = partial(ShuffleQuantileRegressor(GRID).fit, X, y)
        ours, theirs = take_turns(timer(fit), r_timer("br", X, y, GRID))
        row(f"generated {n} x {d}", ms(ours), ms(theirs), times(theirs and theirs / ours))


def bootstrap(library: Library) -> None:
    header("200 replicates (ms)", "Ours", "In single fits", "quantreg pwxy", "conquer", "Speed-up")
    ratios = []
    for name, X, y in tables(library):
        fit = partial(ShuffleQuantileRegressor().fit, X, y)
        boot = partial(shuffleprox.summary, fit(), X, y, se="boot")
        peers = (r_timer(peer, X, y, 0.5) for peer in ("pwxy", "conquer"))
        one, ours, *theirs = take_turns(timer(fit), timer(boot), *peers)
        ratio = min(filter(None, theirs), default=0) / ours or None
        ratios += [ratio] if ratio else []
        row(name, ms(ours), f"{ours / one:.0f}", *map(ms, theirs), times(ratio))
    summarise(ratios)


def highs_dual(A: Any, y: np.ndarray, quantile: float, method: str) -> np.ndarray:
    found = linprog(-y, None, None, A.T, np.zeros(A.shape[1]), (quantile - 1, quantile), method)
    return -found.eqlin.marginals


def race_effects(X: Any, y: np.ndarray, quantile: float) -> list[float | None]:
    """Our seconds, HiGHS's and sfn's. A peer must come near the optimum."""
    model, A = ShuffleQuantileRegressor(quantile).fit(X, y), with_ones(X)

    def seconds(solve: Callable[[], Any]) -> float | None:
        residual = np.inf if (found := solve()) is None else y - A @ found[0]
        loss = np.mean(np.maximum(quantile * residual, (quantile - 1) * residual))
        return found[1] if loss <= (1 + ACCURACY) * model.objective_ else None

    methods = ["highs-ipm", "highs-ds"][: 1 + (len(y) <= SIMPLEX_ROWS)]
    peers = [partial(attempt, partial(highs_dual, A, y, quantile, m), PATIENCE) for m in methods]
    peers.append(partial(in_r, "sfn", X, y, quantile))
    timers = (timer(partial(model.fit, X, y)), *(partial(seconds, peer) for peer in peers))
    ours, *highs, sfn = take_turns(*timers)
    return [ours, min(filter(None, highs), default=None), sfn]


def effects(library: Library) -> None:
    header("Fixed effects (ms)", "Quantile", "Ours", "HiGHS, dual LP", "quantreg sfn", "Speed-up")
    ratios = []
    for (name, make), quantile in zip(PANELS.items(), cycle((0.5, 0.25))):
        ours, *theirs = race_effects(*make(), quantile)
        ratios.append(min(filter(None, theirs)) / ours)
        row(name, quantile, *map(ms, (ours, *theirs)), times(ratios[-1]))
    summarise(ratios)
