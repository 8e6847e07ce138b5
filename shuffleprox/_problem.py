"""Losses and penalties, as data."""

from typing import NamedTuple, Self

import numpy as np

from shuffleprox._typing import Array, Floats


class Loss(NamedTuple):
    """The maximum over a in [low, high] of a (z - y) - epsilon |a| - softness a^2 / 2.

    A one-sided loss keeps only the half of the interval whose sign is opposite to y's.
    With several outputs it is the multi-class hinge, and y holds each row's class.
    """

    low: float
    high: float
    epsilon: float = 0.0
    one_sided: bool = False
    n_outputs: int = 1
    softness: float = 0.0

    @property
    def is_joint(self) -> bool:
        return self.n_outputs > 1

    @property
    def usual(self) -> "Loss":
        """With no slope steeper than at a residual of 1."""
        if not self.softness:
            return self
        most = 1 / self.softness
        return self._replace(low=max(self.low, -most), high=min(self.high, most))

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
_STEEPEST = 1e100  # stands for infinity, which the kernels could not multiply by 0
SQUARED_HINGE = Loss(-_STEEPEST, _STEEPEST, one_sided=True, softness=0.5)


def absolute(epsilon: float = 0.0) -> Loss:
    return Loss(-1.0, 1.0, epsilon)


def pinball(quantile: float) -> Loss:
    return Loss(-quantile, 1.0 - quantile)


class Targets(NamedTuple):
    """A loss, with each row's target and weight. None stands for weights of 1."""

    loss: Loss
    y: Array
    weight: Floats | None

    @property
    def weights(self) -> Floats:
        return np.ones(len(self.y)) if self.weight is None else self.weight

    def intervals(self) -> tuple[Floats, Floats]:
        """The ends of the interval of each row's dual value."""
        weight = self.weights
        low, high = weight * self.loss.low, weight * self.loss.high
        if self.loss.one_sided:
            low *= self.y > 0
            high *= self.y < 0
        return low, high

    def softness(self) -> Floats | None:
        """Each row's, if the loss is curved. No weight may be 0."""
        return self.loss.softness / self.weights if self.loss.softness else None


class Task(NamedTuple):
    """One of the problems that share the data: a quantile, a class against the rest, or all."""

    loss: Loss
    positive_code: int | None = None
    positive_share: float = 0.5  # of the weight; in a joint task, the largest class's
    has_one_class: bool = False  # the other has no weight
    shares: tuple[float, ...] = ()  # of each label in a joint task; those of 0 have no output

    @classmethod
    def joint(cls, shares: Floats) -> Self:
        loss = HINGE._replace(n_outputs=int(np.count_nonzero(shares)))
        return cls(loss, None, float(shares.max()), False, tuple(shares.tolist()))

    @property
    def codes(self) -> list[int]:
        """Of the classes that it scores."""
        return np.flatnonzero(self.shares).tolist() if self.shares else [self.positive_code or 0]

    @property
    def class_shares(self) -> Floats:
        """Of a joint task's outputs."""
        return np.array(self.shares)[self.codes]

    @property
    def outputs(self) -> tuple[int, ...]:
        """A model's shape, past its first axis."""
        return (self.loss.n_outputs,) * self.loss.is_joint

    def targets(self, y: Array, weight: Floats | None) -> Targets:
        if self.loss.is_joint:
            y = (np.cumsum(np.greater(self.shares, 0)) - 1).clip(0).astype(np.int32)[y]
        elif self.positive_code is not None:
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

    def repeated(self, count: int) -> Self:
        """For a joint model's weights, read in order."""
        if self.low is None or self.high is None:
            return self
        return self._replace(low=self.low.repeat(count), high=self.high.repeat(count))

    def clip(self, weights: Floats) -> Floats:
        """The columns lie along the first axis, as in a model and in `prox`."""
        return weights if self.low is None else np.clip(weights.T, self.low, self.high).T

    def least_model(
        self, n_columns: int, intercept: float = 0.0, outputs: tuple[int, ...] = ()
    ) -> Floats:
        """The allowed weights nearest to 0, then the intercept."""
        model = np.zeros((n_columns + 1, *outputs))
        if self.low is not None:
            model[:-1] = self.clip(model[:-1])
        model[-1] = intercept
        return model

    def prox(self, point: Floats, step: Floats | float) -> Floats:
        threshold = step * self.l1
        shrunk = point.T - np.clip(point.T, -threshold, threshold)
        return self.clip((shrunk / (1 + step * self.curvature)).T)
