"""Proximal operators for `shuffleprox.minimize`.

Each function returns `prox(v, eta)`, the x that minimises `eta * psi(x) + |x - v|^2 / 2`.
Where psi is the indicator of a set, that is the projection on it, whatever eta is.

>>> import numpy as np
>>> from shuffleprox import prox
>>> prox.l1(2.0)(np.array([3.0, -0.5]), 0.5)
array([2., 0.])
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shuffleprox._estimators.parameters import check_parameter
from shuffleprox._problem import soft_threshold
from shuffleprox._typing import Floats

__all__ = ["box", "elastic_net", "group_lasso", "l1", "l1_ball", "l2_ball", "simplex", "squared_l2"]

Prox = Callable[[Any, float], Floats]


def _floats(v: ArrayLike) -> Floats:
    return np.array(v, float)


def elastic_net(alpha: float = 1.0, l1_ratio: float = 0.5) -> Prox:
    """psi(x) = alpha (l1_ratio |x|_1 + (1 - l1_ratio) |x|^2 / 2), the estimators' penalty."""
    check_parameter("alpha", alpha, "this prox")
    check_parameter("l1_ratio", l1_ratio, "this prox")
    l1, l2 = alpha * l1_ratio, alpha * (1 - l1_ratio)
    if l1 == 0:
        return lambda v, eta: np.divide(v, 1 + eta * l2)
    if l2 == 0:
        return lambda v, eta: soft_threshold(np.asarray(v, float), eta * l1)
    return lambda v, eta: soft_threshold(np.asarray(v, float), eta * l1) / (1 + eta * l2)


def l1(alpha: float = 1.0) -> Prox:
    """psi(x) = alpha |x|_1."""
    return elastic_net(alpha, 1.0)


def squared_l2(alpha: float = 1.0) -> Prox:
    """psi(x) = alpha |x|^2 / 2, which is alpha-strongly convex."""
    return elastic_net(alpha, 0.0)


def group_lasso(groups: Sequence[Sequence[int]], alpha: float = 1.0) -> Prox:
    """psi(x) = alpha times the sum of |x[g]| over the groups g.

    Each group lists indices into the flattened x, and no index is in two. Those in none are not
    penalised.
    """
    check_parameter("alpha", alpha, "group_lasso")
    members = [np.asarray(group) for group in groups]
    if not members or any(group.ndim != 1 or group.dtype.kind not in "iu" for group in members):
        raise ValueError(
            "groups must be a list of non-empty lists of indices, such as [[0, 1], [2]]."
        )
    index = np.concatenate(members)
    if index.min() < 0 or len(np.unique(index)) < len(index):
        raise ValueError("The groups must not overlap, or hold a negative index.")
    owner = np.repeat(np.arange(len(members)), [len(group) for group in members])

    def prox(v: Any, eta: float) -> Floats:
        x = np.array(v, float, order="C")
        values = x.take(index)
        norms = np.sqrt(np.bincount(owner, values * values))
        threshold = eta * alpha
        x.ravel()[index] = values * (1 - threshold / np.maximum(norms, threshold or 1.0))[owner]
        return x

    return prox


def box(low: ArrayLike = -np.inf, high: ArrayLike = np.inf) -> Prox:
    """The set low <= x <= high."""
    least, most = _floats(low), _floats(high)
    if not np.all(least <= most):
        raise ValueError("A box needs low <= high, with no NaN.")
    if most.ndim == 0 and most == np.inf:
        return lambda v, eta: np.maximum(v, least)
    return lambda v, eta: np.asarray(v).clip(least, most)


def l2_ball(radius: float = 1.0) -> Prox:
    """The set |x| <= radius."""
    check_parameter("radius", radius, "l2_ball", "alpha")

    def prox(v: Any, eta: float) -> Floats:
        x = np.asarray(v, float)
        norm = math.sqrt(np.vdot(x, x))
        if norm == math.inf:  # the squares overflowed
            norm = math.hypot(*x.flat)
        return x.copy() if norm <= radius else x * (radius / norm)

    return prox


def simplex(total: float = 1.0) -> Prox:
    """The set x >= 0 with sum(x) = total, by sorting (Held, Wolfe and Crowder 1974)."""
    check_parameter("total", total, "simplex", "alpha")

    def prox(v: Any, eta: float) -> Floats:
        x = np.subtract(v, np.maximum.reduce(v, None), dtype=float)  # or an offset swallows `total`
        levels = np.sort(x, axis=None)[::-1].cumsum()
        levels -= total
        levels /= np.arange(1.0, x.size + 1)
        return np.maximum(x - levels.max(), 0.0)

    return prox


def l1_ball(radius: float = 1.0) -> Prox:
    """The set |x|_1 <= radius."""
    check_parameter("radius", radius, "l1_ball", "alpha")
    onto_simplex = simplex(radius)

    def prox(v: Any, eta: float) -> Floats:
        sizes = np.abs(v, dtype=float)
        return _floats(v) if sizes.sum() <= radius else np.copysign(onto_simplex(sizes, eta), v)

    return prox
