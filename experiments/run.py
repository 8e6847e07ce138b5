"""Measure how Algorithm 1 converges, draw the figures, and print the exponents as Markdown.

python experiments/run.py [FOLDER]
"""

import argparse
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import hard_instance
import matplotlib.pyplot as plt
import numpy as np
from joblib import Parallel, delayed
from sklearn.datasets import load_digits
from sklearn.preprocessing import scale

from shuffleprox import ShuffleL1Regressor, ShuffleSVC, theory

PAPERS_ORDERS = ("rr", "ss", "ig", "gd")
ORDERS = (*PAPERS_ORDERS, "iid", "grab")
KINDS = ("convex", "strongly convex", "constrained")
SOURCES = ("synthetic", "digits", "synthetic, sorted")
EPOCHS, ROWS = 2 ** np.arange(8), 2 ** np.arange(7, 14)
FIXED_ROWS, FIXED_EPOCHS, MU = 1024, 16, 0.1
ETAS = 2.0 ** np.arange(-12, 9)
TUNING_SEEDS, SEEDS = range(100, 104), range(12)


def make_model(kind: str, n: int, **options: Any) -> Any:
    if kind == "strongly convex":
        return ShuffleSVC(1 / (MU * n), fit_intercept=False, learning_rate="inverse", **options)
    bounds = (-0.25, 0.25) if kind == "constrained" else None
    return ShuffleL1Regressor(
        bounds=bounds, fit_intercept=False, learning_rate="invsqrt", **options
    )


@cache
def make_problem(kind: str, source: str, n: int, seed: int) -> tuple[Any, Any, float]:
    """X, y and the optimum. Each seed draws its own rows."""
    rng = np.random.default_rng(seed)
    if source == "digits":
        X, y = load_digits(return_X_y=True)
        rows = rng.permutation(len(y))[:n]
        X, y = scale(X[rows]), y[rows] - 4.5
    else:
        X = rng.normal(size=(n, 10))
        y = X @ np.linspace(-0.5, 0.5, 10) + rng.laplace(size=n)
    if source.endswith("sorted"):
        X, y = X[np.argsort(y)], np.sort(y)
    y = y > 0 if kind == "strongly convex" else y
    return X, y, np.ravel(make_model(kind, n, tol=1e-11, random_state=0).fit(X, y).objective_)[0]


def gap(kind: str, source: str, n: int, eta: float, seed: int, **options: Any) -> float:
    X, y, optimum = make_problem(kind, source, n, seed)
    model = make_model(
        kind, n, tol=None, precondition=False, eta0=eta, random_state=seed, **options
    )
    return max(np.ravel(model.fit(X, y).objective_)[0] - optimum, 1e-11)


def at_best_eta(
    run: Callable[[float, int], float], etas: Any = ETAS, seeds: Any = SEEDS
) -> list[float]:
    """The gap for each seed, at the eta that is best on other seeds."""
    means = [np.mean([run(eta, seed) for seed in TUNING_SEEDS[: len(seeds) // 3]]) for eta in etas]
    return [run(etas[np.argmin(means)], seed) for seed in seeds]


def curve(kind: str, source: str, points: Sequence[tuple[int, int]], **options: Any) -> np.ndarray:
    runs = [partial(gap, kind, source, n, max_iter=K, **options) for n, K in points]
    return np.array([at_best_eta(run) for run in runs])


def draw(ax: Any, x: Any, gaps: np.ndarray, label: str, **style: Any) -> None:
    (line,) = ax.loglog(x, gaps.mean(axis=1), marker=".", label=label, **style)
    ax.fill_between(x, *np.quantile(gaps, [0.1, 0.9], axis=1), color=line.get_color(), alpha=0.2)


def slope(x: Any, values: Any) -> float:
    """The fitted exponent over the last four points."""
    return round(np.polyfit(np.log(x[-4:]), np.log(values[-4:]), 1)[0], 2) + 0.0


def against(axis: str, folder: Path, parallel: Parallel) -> None:
    figure, axes = plt.subplots(3, 3, figsize=(11, 9), layout="constrained")
    print(
        f"\n| Exponent in {axis}: measured (bound) | "
        + " | ".join(ORDERS)
        + " |\n"
        + "|---" * (1 + len(ORDERS))
        + "|"
    )
    for ax, (kind, source) in zip(axes.flat, [(k, s) for k in KINDS for s in SOURCES], strict=True):
        x = (
            EPOCHS
            if axis == "K"
            else ROWS
            if source != "digits"
            else np.array([224, 448, 896, 1792])
        )
        n, K = (FIXED_ROWS, x) if axis == "K" else (x, FIXED_EPOCHS)
        points = [(int(rows), int(epochs)) for rows, epochs in np.broadcast(n, K)]
        curves = parallel(delayed(curve)(kind, source, points, shuffle=order) for order in ORDERS)
        cells = []
        for order, gaps in zip(ORDERS, curves, strict=True):
            draw(ax, x, gaps, order)
            cells.append(f"{slope(x, gaps.mean(axis=1)):.2f}")
            if order in PAPERS_ORDERS:
                mu = MU * (kind == "strongly convex")
                bound = theory.rate(order, n, K, mu=mu, constrained=kind == "constrained")
                cells[-1] += f" ({slope(x, bound):.2f})"
        print(f"| {kind}; {source} | " + " | ".join(cells) + " |", flush=True)
        ax.set_title(f"{kind}; {source}", fontsize="medium")
        ax.set_xscale("log", base=2)
    axes[0, 0].legend()
    figure.supxlabel(
        f"Epochs K, at n = {FIXED_ROWS}" if axis == "K" else f"Rows n, at K = {FIXED_EPOCHS}"
    )
    figure.supylabel("F - F* at the last iterate")
    figure.savefig(folder / f"gap_against_{axis.lower()}.png", dpi=80)


def iterates(folder: Path, parallel: Parallel) -> None:
    figure, axes = plt.subplots(
        1, len(ORDERS), figsize=(14, 3.2), layout="constrained", sharey=True
    )
    points, names = [(FIXED_ROWS, int(K)) for K in EPOCHS], ("last", "suffix", "average")
    for ax, order in zip(axes, ORDERS, strict=True):
        job = delayed(partial(curve, "convex", "synthetic", points, shuffle=order))
        for name, gaps in zip(names, parallel(job(iterate=name) for name in names), strict=True):
            draw(ax, EPOCHS, gaps, name, linestyle="--" if name == "suffix" else "-")
        ax.set(title=order, xlabel="Epochs K")
    axes[0].set_ylabel("F - F*")
    axes[0].legend()
    figure.savefig(folder / "iterates.png", dpi=80)


def hard(folder: Path, parallel: Parallel) -> None:
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    sizes, seeds = 2 ** np.arange(6, 13), range(5)
    delta = np.array([hard_instance.HardInstance(n).delta for n in sizes])
    arriving = 1 / (hard_instance.N_EPOCHS * sizes * delta)  # the eta at which u just reaches 1
    print("\n| Hard instance | Exponent in n at the best eta |\n|---|---|")
    for order, dashes in (("rr", "-"), ("ss", "--"), ("iid", "-"), ("grab", "-.")):
        runs = [partial(hard_instance.gap, int(n), order) for n in sizes]
        jobs = [
            delayed(at_best_eta)(run, eta * 2.0 ** np.arange(-3, 4), seeds)
            for run, eta in zip(runs, arriving, strict=True)
        ]
        best = np.array(parallel(jobs))
        fixed = np.array(
            [[run(eta, seed) for seed in seeds] for run, eta in zip(runs, arriving, strict=True)]
        )
        draw(left, sizes, fixed / arriving[:, None], order, linestyle=dashes)
        draw(right, sizes, best, order, linestyle=dashes)
        print(f"| {order} | {slope(sizes, best.mean(axis=1)):.2f} |")
    left.plot(sizes, np.sqrt(sizes / 8), "k:", label=r"$\sqrt{n/8}$")
    right.plot(sizes, delta / np.sqrt(8), "k:", label=r"$\delta/\sqrt{8}$")
    left.set(xlabel="Rows n", ylabel=r"$(F - F^*)\,/\,\eta$", title=r"At $\eta = 1/(2 n \delta)$")
    right.set(xlabel="Rows n", ylabel=r"$F - F^*$", title=r"At each order's best constant $\eta$")
    left.legend()
    right.legend()
    figure.savefig(folder / "hard_instance.png", dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path(), help="where to save figures"
    )
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    with Parallel(n_jobs=-1, backend="multiprocessing") as parallel:
        against("K", folder, parallel)
        against("n", folder, parallel)
        iterates(folder, parallel)
        hard(folder, parallel)


if __name__ == "__main__":
    main()
