"""Seeded problems with the things that trouble solvers, mixed at random."""

import numpy as np
import scipy.sparse as sp
from oracles import Case
from scipy.interpolate import BSpline

Generator = np.random.Generator
Columns = tuple[np.ndarray, np.ndarray]  # and what they add to the signal


def polynomial(rng: Generator, n: int) -> Columns:
    start, span = [(1990, 30), (18, 70), (0, 1), (1e4, 1e4)][rng.integers(4)]
    position = rng.random(n)
    x = start + span * position
    x = x.round() if span > 1 and rng.random() < 0.5 else x
    return x[:, None] ** np.arange(1, rng.integers(3, 7)), np.sin(6 * position)


def spline(rng: Generator, n: int) -> Columns:
    x, knots = rng.beta(2, 3, n), np.linspace(0, 1, rng.integers(4, 14))
    if rng.random() < 0.5:
        basis = BSpline.design_matrix(x, np.r_[0, 0, 0, knots, 1, 1, 1], 3).toarray()
    else:
        basis = np.c_[x, x**2, np.maximum(x[:, None] - knots[:-1], 0) ** 3]
    return basis, np.cos(9 * x)


def twins(rng: Generator, n: int) -> Columns:
    first, difference = rng.normal(size=(2, n))
    closeness = 10.0 ** -rng.integers(6, 14)
    return np.c_[first, first + closeness * difference], first + rng.integers(2) * difference


def timestamps(rng: Generator, n: int) -> Columns:
    start = np.floor(1.7e9 * (1 + 0.02 * rng.random(n)) * rng.choice([1, 1e3, 1e6]))
    took = rng.exponential(1000, n).round()
    return np.c_[start, start + took], took / 1000


def dummies(rng: Generator, n: int) -> Columns:
    """Every dummy of a category, some of whose levels are rare."""
    shares = np.geomspace(1, rng.choice([0.3, 3 / n]), rng.integers(2, 25))
    level = rng.choice(len(shares), n, p=shares / shares.sum())
    return np.eye(len(shares))[level], rng.normal(size=len(shares))[level]


def total(rng: Generator, n: int) -> Columns:
    parts = rng.lognormal(size=(n, 3))
    return np.c_[parts, parts.sum(axis=1)], parts @ rng.normal(size=3) / 2


def ordinary(rng: Generator, n: int) -> Columns:
    X = rng.normal(size=(n, rng.integers(1, 9)))
    signal = X @ rng.normal(size=X.shape[1])
    return (X + rng.choice([0, 5])) * 10 ** rng.uniform(-2, 4, X.shape[1]), signal


def generate(seed: int, least_rows: int = 2000, most_rows: int = 200_000) -> tuple[str, Case]:
    """A problem, and a name that lists its troubles."""
    rng = np.random.default_rng(seed)
    n = int(np.exp(rng.uniform(np.log(least_rows), np.log(most_rows))))
    makers = [polynomial, spline, twins, timestamps, dummies, dummies, total, ordinary, ordinary]
    makers = [makers[k] for k in rng.choice(len(makers), rng.integers(1, 4), replace=False)]
    traits = [maker.__name__ for maker in makers]

    def sometimes(trait: str, chance: float) -> bool:
        traits.extend([trait] * (rng.random() < chance))
        return trait in traits

    blocks, signals = zip(*(maker(rng, n) for maker in makers), strict=True)
    X = np.hstack(blocks)
    y = sum(signals) + rng.choice([0.1, 1]) * rng.standard_t(3, n)
    if sometimes("ties", 0.25):
        y = y.round() if rng.random() < 0.5 else np.maximum(y - np.quantile(y, 0.7), 0)
    if sometimes("leverage", 0.15):
        X[rng.integers(n, size=rng.integers(1, 6))] *= 10 ** rng.uniform(2, 6)
    if sometimes("cell", 0.1):
        X[rng.integers(n), rng.integers(X.shape[1])] = 10.0 ** rng.choice([9, 15, 20, 37])
    weight = rng.lognormal(0, 3, n) if sometimes("weights", 0.2) else None
    bounds = None
    if sometimes("bounds", 0.15):
        low = np.where(rng.random(X.shape[1]) < 0.5, 0.0, -np.inf)
        bounds = (low, np.where(rng.random(X.shape[1]) < 0.3, 1 / (X.std(axis=0) + 1e-3), np.inf))
    if sometimes("float32", 0.15):
        X = X.astype(np.float32)
    if sometimes("csr", 0.2):
        X = sp.csr_array(X)
    l1_ratio = float(rng.choice([0, 0, 0.5, 1]))
    if rng.random() < 0.35:
        y = np.where(y > np.quantile(y, rng.choice([0.5, 0.8, 0.97])), 1.0, -1.0)
        y[:2], quantile = (1, -1), None
        alpha = 10 ** rng.uniform(-2, 2) / (n if weight is None else weight.sum())
    else:
        quantile = float(rng.choice([0.01, 0.25, 0.5, 0.5, 0.9]))
        alpha = 10 ** rng.uniform(-7, -2) * (rng.random() < 0.35)
    penalty = f"alpha={alpha:.0e} l1_ratio={l1_ratio:g}" if alpha else "no penalty"
    name = f"{'+'.join(traits)}, {'hinge' if quantile is None else quantile}, {penalty}"
    loss = "hinge" if quantile is None else "pinball"
    return name, Case(X, y, loss, alpha, l1_ratio, quantile, weight=weight, bounds=bounds)
