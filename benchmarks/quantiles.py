"""Grids of quantiles, the bootstrap and fixed effects, against R's quantreg and conquer.

They need `Rscript` on the path, with those two packages.
"""

import subprocess
import tempfile
from functools import partial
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
PATIENCE = 60  # seconds, after which a peer is stopped
ACCURACY = 1e-6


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


def tables(library: Library) -> list[tuple[str, np.ndarray, np.ndarray]]:
    generated = [
        (f"generated {n:,} x {d}", *regression(n, d)) for n, d in ((5000, 5), (100_000, 20))
    ]
    return [*library.each(TABLES, []), *generated]


def grids(library: Library) -> None:
    header("99 quantiles (ms)", "Ours", "In single fits", "quantreg pfnb", "Speed-up")
    ratios = []
    for name, X, y in tables(library):
        one, ours = race(*(partial(ShuffleQuantileRegressor(q).fit, X, y) for q in (0.5, GRID)))
        theirs = (found := in_r("pfnb", X, y, GRID)) and found[1]
        ratios += [theirs / ours] if theirs else []
        row(name, ms(ours), f"{ours / one:.0f}", ms(theirs), times(theirs and theirs / ours))
    summarise(ratios)


def bootstrap(library: Library) -> None:
    header("200 replicates (ms)", "Ours", "In single fits", "quantreg pwxy", "conquer", "Speed-up")
    ratios = []
    for name, X, y in tables(library):
        fit = partial(ShuffleQuantileRegressor().fit, X, y)
        one, ours = race(fit, partial(shuffleprox.summary, fit(), X, y, se="boot"))
        theirs = [(found := in_r(peer, X, y, 0.5)) and found[1] for peer in ("pwxy", "conquer")]
        ratio = min(filter(None, theirs), default=0) / ours or None
        ratios += [ratio] if ratio else []
        row(name, ms(ours), f"{ours / one:.0f}", *map(ms, theirs), times(ratio))
    summarise(ratios)


def highs_dual(A: Any, y: np.ndarray, quantile: float, method: str) -> np.ndarray:
    found = linprog(-y, None, None, A.T, np.zeros(A.shape[1]), (quantile - 1, quantile), method)
    return -found.eqlin.marginals


def effects(library: Library) -> None:
    header("Fixed effects (ms)", "Quantile", "Ours", "HiGHS, dual LP", "quantreg sfn", "Speed-up")
    ratios = []
    for number, (name, make) in enumerate(PANELS.items()):
        (X, y), quantile = make(), (0.5, 0.25)[number % 2]
        model, A = ShuffleQuantileRegressor(quantile), with_ones(X)
        (ours,) = race(partial(model.fit, X, y), budget=1)

        def seconds(found: Any, A: Any = A, y: Any = y, model: Any = model) -> float:
            residual = np.inf if found is None else y - A @ found[0]
            loss = np.maximum(model.quantile * residual, (model.quantile - 1) * residual).mean()
            return found[1] if loss <= (1 + ACCURACY) * model.objective_ else np.inf

        sfn = seconds(in_r("sfn", X, y, quantile))
        limit = min(max(2 * sfn, 1), PATIENCE / 2)  # any longer, and it is not the quicker peer
        calls = (partial(highs_dual, A, y, quantile, each) for each in ("highs-ds", "highs-ipm"))
        highs = min(seconds(attempt(call, limit)) for call in calls)
        ratios.append(min(highs, sfn, PATIENCE / 2) / ours)
        cells = (ms(each if each < np.inf else None) for each in (ours, highs, sfn))
        row(name, quantile, *cells, "over " * (min(highs, sfn) == np.inf) + times(ratios[-1]))
    summarise(ratios)
