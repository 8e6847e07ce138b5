"""`minimize` and `prox` against the lines that a reader would write by hand."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from data import Library
from timing import header, race, row, times

from shuffleprox import minimize, prox, schedule

N_ROWS, N_STEPS = 500, 5000


def plain_simplex(v: np.ndarray, total: float = 1.0) -> np.ndarray:
    sums = np.cumsum(np.sort(v)[::-1])
    return np.maximum(v - ((sums - total) / np.arange(1, len(v) + 1)).max(), 0)


def plain_groups(v: np.ndarray, eta: float) -> np.ndarray:
    """For groups of five neighbours."""
    groups = v.reshape(-1, 5)
    return (groups * np.maximum(1 - eta / np.linalg.norm(groups, axis=1), 0)[:, None]).ravel()


def operators(d: int) -> dict[str, tuple[Callable[..., Any], Callable[..., Any]]]:
    return {
        "l1": (prox.l1(0.5), lambda v, eta: np.sign(v) * np.maximum(np.abs(v) - 0.5 * eta, 0)),
        "squared_l2": (prox.squared_l2(0.5), lambda v, eta: v / (1 + 0.5 * eta)),
        "elastic_net": (
            prox.elastic_net(),
            lambda v, eta: np.sign(v) * np.maximum(np.abs(v) - 0.5 * eta, 0) / (1 + 0.5 * eta),
        ),
        "group_lasso": (prox.group_lasso(np.arange(d).reshape(-1, 5)), plain_groups),
        "box": (prox.box(-1, 1), lambda v, eta: np.clip(v, -1, 1)),
        "l2_ball": (prox.l2_ball(), lambda v, eta: v / max(np.linalg.norm(v), 1)),
        "simplex": (prox.simplex(), lambda v, eta: plain_simplex(v)),
        "l1_ball": (
            prox.l1_ball(),
            lambda v, eta: v if np.abs(v).sum() <= 1 else np.sign(v) * plain_simplex(np.abs(v)),
        ),
    }


def by_hand(subgradient: Any, x: np.ndarray, operator: Any, step: Any) -> np.ndarray:
    """With no checks and no averages."""
    rng, t = np.random.default_rng(0), 0
    for _ in range(N_STEPS // N_ROWS):
        for i in rng.permutation(N_ROWS).tolist():
            t += 1
            eta = step(t)
            x = operator(x - eta * subgradient(x, i), eta)
    return x


def loops(d: int) -> list[float]:
    X = np.random.default_rng(0).normal(size=(N_ROWS, d))
    y, step, operator = X.sum(axis=1), schedule("invsqrt", 0.1, N_STEPS), prox.squared_l2(0.01)

    def subgradient(x: np.ndarray, i: int) -> np.ndarray:
        return np.sign(X[i] @ x - y[i]) * X[i]

    options = {"prox": operator, "n_steps": N_STEPS, "step": step}
    ours = partial(minimize, subgradient, np.zeros(d), N_ROWS, **options)
    return race(ours, partial(by_hand, subgradient, np.zeros(d), operator, step), budget=1.0)


def research(library: Library) -> None:
    sizes = (10, 1000, 20_000)
    header("Speed-up over plain NumPy", *(f"{d:,} coordinates" for d in sizes))
    row("`minimize`", *(times(plain / ours) for ours, plain in map(loops, sizes)))
    for name in operators(5):
        ratios = []
        for d in sizes:
            v, count = np.random.default_rng(0).normal(size=d), 100_000 // (d + 500)
            calls = [
                lambda each=each, v=v, count=count: [each(v, 0.3)[0] for _ in range(count)]
                for each in operators(d)[name]
            ]
            ours, plain = race(*calls, budget=0.2)
            ratios.append(times(plain / ours))
        row(f"`prox.{name}`", *ratios)
