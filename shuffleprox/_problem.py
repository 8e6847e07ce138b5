"""Losses and penalties, as data."""

from typing import NamedTuple, Self

import numpy as np

from shuffleprox._typing import Array, Floats


class Loss(NamedTuple):
    """The maximum over a in [low, high] of a (z - y) - epsilon |a|.

    A one-sided loss keeps only the half of the interval whose sign is opposite to y's.
    """

    low: float
    high: float
    epsilon: float = 0.0
    one_sided: bool = False

    @property
    def lipschitz(self) -> float:
        return max(-self.low, self.high)

    @property
    def least_slope(self) -> float:
        return min(-self.low, self.high)

    @property
    def quantile(self) -> float:
        """The quantile of y that is the best constant prediction."""
        return self.low / (self.low - self.high)


HINGE = Loss(-1.0, 1.0, one_sided=True)


def absolute(epsilon: float = 0.0) -> Loss:
    return Loss(-1.0, 1.0, epsilon)


def pinball(quantile: float) -> Loss:
    return Loss(-quantile, 1.0 - quantile)


class Targets(NamedTuple):
    """A loss, with each row's target and weight. None stands for weights of 1."""

    loss: Loss
    y: Floats
    weight: Floats | None

    def intervals(self) -> tuple[Floats, Floats]:
        """The ends of the interval of each row's dual value."""
        weight = np.ones(len(self.y)) if self.weight is None else self.weight
        low, high = weight * self.loss.low, weight * self.loss.high
        if self.loss.one_sided:
            low *= self.y > 0
            high *= self.y < 0
        return low, high


class Task(NamedTuple):
    """One of the problems that share the data: a quantile, or one class against the rest."""

    loss: Loss
    positive_code: int | None = None
    positive_share: float = 0.5  # of the weight
    has_one_class: bool = False  # the other has no weight

    def targets(self, y: Array, weight: Floats | None) -> Targets:
        if self.positive_code is not None:
            y = (y == self.positive_code).astype(np.float64)
            y *= 2.0
            y -= 1.0
        return Targets(self.loss, y, weight)


class Penalty(NamedTuple):
    """The sum of l1 |w_j| + l2 l2_scale_j w_j^2 / 2, with low <= w <= high (both or neither)."""

    l1: float = 0.0
    l2: float = 0.0
    low: Floats | None = None
    high: Floats | None = None
    l2_scale: Floats | None = None

    @property
    def is_smooth(self) -> bool:
        """Whether it stays separable in a rotated basis."""
        return self.l1 == 0 and self.low is None

    @property
    def is_absent(self) -> bool:
        return self.is_smooth and self.l2 == 0

    @property
    def curvature(self) -> Floats | float:
        return self.l2 if self.l2_scale is None else self.l2 * self.l2_scale

    def times(self, factor: float) -> Self:
        return self._replace(l1=factor * self.l1, l2=factor * self.l2)

    def clip(self, weights: Floats) -> Floats:
        return weights if self.low is None else np.clip(weights, self.low, self.high)

    def least_model(self, n_columns: int, intercept: float = 0.0) -> Floats:
        """The allowed weights nearest to 0, then the intercept."""
        return np.append(self.clip(np.zeros(n_columns)), intercept)

    def prox(self, point: Floats, step: Floats | float) -> Floats:
        threshold = step * self.l1
        shrunk = point - np.clip(point, -threshold, threshold)
        return self.clip(shrunk / (1 + step * self.curvature))
