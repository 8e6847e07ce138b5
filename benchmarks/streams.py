"""How near one pass of `partial_fit` comes to the optimum, on streams that are hard for it.

python benchmarks/streams.py [--each]

Each figure is the stream's mean loss on the clean rows, over that of `fit` on the same rows.
"""

import single_thread  # noqa: F401, I001

import argparse
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import scipy.sparse as sp
from timing import header, row

from shuffleprox import ShuffleQuantileRegressor, ShuffleSVC

QUANTILES = (0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.995, 0.999)


@dataclass(frozen=True)
class Case:
    quantile: float | None = 0.5  # None is a classifier
    n_columns: int = 5
    batch_size: int = 200
    n_rows: int = 100_000
    noise: str = "normal"
    trouble: str = ""
    at: float = 0.0  # the share of the stream that comes before the trouble
    is_sparse: bool = False


def families() -> Iterator[tuple[str, list[Case]]]:
    kinds = (None, 0.5, 0.95)
    yield (
        "Quantiles, 1 to 150 columns",
        [Case(*each) for each in product(QUANTILES, (1, 5, 50, 150))],
    )
    yield "500 columns", [Case(q, 500, is_sparse=s) for q in (*kinds, 0.01) for s in (False, True)]
    sizes = product((None, 0.01, 0.5, 0.99), (2, 20), (1, 7, 20_000))
    yield "Batches of 1, 7 and all", [Case(*each, n_rows=20_000) for each in sizes]
    noises = product(
        (0.05, 0.5, 0.99), ("cauchy", "skewed", "faint", "zeros", "wild", "group", "few")
    )
    yield "Other noise", [Case(q, 10, noise=noise) for q, noise in noises]
    for name, troubles, times in (
        ("One outlier", ("target", "cell", "row", "row and target"), (0.0, 0.2, 0.99)),
        ("Many outliers", ("5% of targets", "one batch"), (0.2,)),
        ("Heavy weights", ("lognormal", "pareto", "rare"), (0.0,)),
        ("Drift", ("slopes", "level", "scale", "late column"), (0.5,)),
    ):
        cases = [Case(q, trouble=t, at=at) for q, t, at in product(kinds, troubles, times)]
        cases = [each for each in cases if each.quantile != 0.95 or "%" not in each.trouble]
        yield name, cases
        yield f"{name}, batches of 1", [replace(c, batch_size=1, n_rows=10_000) for c in cases]


def make_rows(case: Case, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    n, d = case.n_rows, case.n_columns
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.04 if case.is_sparse else 1)
    signal = X.sum(axis=1) / X.sum(axis=1).std()
    noise = {
        "cauchy": rng.standard_cauchy(n),
        "skewed": rng.lognormal(size=n) * (1 + np.abs(X[:, 0])),
        "wild": rng.lognormal(0, 2, n) * np.exp(X[:, 0] / 2),
        "faint": 1e-3 * rng.normal(size=n),
    }.get(case.noise, rng.normal(size=n))
    y = np.maximum(signal + noise - 1, 0) if case.noise == "zeros" else signal + noise
    if case.noise in ("group", "few"):  # whose targets are on another scale
        X[:, 0] = rng.random(n) < (0.3 if case.noise == "group" else 0.08)
        y += 1000 * X[:, 0] * (1 + 0.1 * rng.normal(size=n))
    return X if case.is_sparse else (X + 3) * np.logspace(0, 4, d), y


def spoil(case: Case, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add the trouble. Gives the rows' weights."""
    at, trouble, weight = int(case.at * len(y)), case.trouble, np.ones(len(y))
    if trouble in ("target", "row and target"):
        y[at] = 1e9
    if trouble in ("row", "row and target"):
        X[at] = -1e20
    match trouble:
        case "cell":
            X[at, 0] = 99_999
        case "5% of targets":
            y[at::20] = rng.choice([-1e6, 1e6], len(y[at::20]))
        case "one batch":
            X[at : at + 200] *= 1000
        case "lognormal":
            weight = rng.lognormal(0, 2, len(y))
        case "pareto":
            weight += rng.pareto(1.5, len(y))
        case "rare":
            weight[y > np.quantile(y, 0.99)] = 100
        case "slopes":
            y[:at] *= -1
        case "level":
            y[:at] -= 1 if case.quantile is None else 1000
        case "scale":
            y[:at] *= 100
        case "late column":
            X[:at, 0] *= 1e-9
    return weight


def loss_ratio(case: Case, seed: int = 0) -> float:
    rng, quantile = np.random.default_rng(seed), case.quantile
    X, y = make_rows(case, rng)
    fed_X, fed_y = X.copy(), y.copy()
    weight = spoil(case, fed_X, fed_y, rng)
    options = {}
    if quantile is None:
        y, fed_y, options = np.sign(y), np.sign(fed_y), {"classes": [-1, 1]}
    if case.is_sparse:
        X, fed_X = sp.csr_array(X), sp.csr_array(fed_X)
    stream, best = (
        ShuffleSVC(random_state=seed)
        if quantile is None
        else ShuffleQuantileRegressor(quantile, random_state=seed)
        for _ in range(2)
    )
    for start in range(0, len(y), case.batch_size):
        rows = slice(start, start + case.batch_size)
        stream.partial_fit(fed_X[rows], fed_y[rows], sample_weight=weight[rows], **options)

    def loss(model: ShuffleSVC | ShuffleQuantileRegressor) -> float:
        if quantile is None:
            return float(weight @ np.maximum(1 - y * model.decision_function(X), 0))
        error = y - model.predict(X)
        return float(weight @ np.maximum(quantile * error, (quantile - 1) * error))

    return loss(stream) / loss(best.fit(X, y, weight))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", action="store_true", help="print every case")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Most rows tie")
    header("Streams", "Cases", "Median", "Worst")
    for name, cases in families():
        ratios = [loss_ratio(case) for case in cases]
        row(name, str(len(cases)), f"{np.median(ratios):.3f}", f"{max(ratios):.2f}")
        for case, ratio in zip(cases, ratios, strict=True) if arguments.each else ():
            print(f"    {ratio:.3f} {case}")


if __name__ == "__main__":
    main()
