"""Losses and penalties, as data."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from shuffleprox._typing import Array, Floats, Indices

if TYPE_CHECKING:
    from shuffleprox._solver.constraints import Constraints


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

    def usual(self, unit: float) -> Loss:
        """With no slope steeper than at a residual of that size."""
        if not self.softness:
            return self
        most = unit / self.softness
        return self._replace(low=max(self.low, -most), high=min(self.high, most))

    def is_curved_at(self, residual: float) -> bool:
        return self.softness * self.lipschitz > residual

    def hidden_residual(self, mean_loss: float) -> float:
        """How far a regression's mean |z - y| can exceed its mean loss over the lesser slope."""
        curved = min(self.softness * self.lipschitz / 2, math.sqrt(2 * self.softness * mean_loss))
        return self.epsilon + curved

    @property
    def lipschitz(self) -> float:
        return max(-self.low, self.high)

    @property
    def least_slope(self) -> float:
        return min(-self.low, self.high)

    @property
    def mean_slope(self) -> float:
        """The harmonic mean of the two, as an extreme quantile's curvature goes by the lesser."""
        return 2 * self.low * self.high / (self.low - self.high)

    @property
    def quantile(self) -> float:
        """The quantile of y that is the best constant prediction."""
        return self.low / (self.low - self.high)


HINGE = Loss(-1.0, 1.0, one_sided=True)
_STEEPEST = 1e100  # stands for infinity, which the kernels could not multiply by 0
SQUARED_HINGE = Loss(-_STEEPEST, _STEEPEST, one_sided=True, softness=0.5)


_LEAST_DELTA = 1e-200  # a narrower curve changes no digit, and its slope could overflow


def absolute(epsilon: float = 0.0, delta: float = 0.0) -> Loss:
    """With a `delta`, Huber's loss."""
    return Loss(-1.0, 1.0, epsilon, softness=delta * (delta > _LEAST_DELTA))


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


def soft_threshold(values: Floats, threshold: Floats | float) -> Floats:
    raised = np.maximum(values, -threshold)
    taken = np.minimum(raised, threshold)
    return values - taken


class Penalty(NamedTuple):
    """The sum of factor_j (l1 |w_j| + l2 w_j^2 / 2), with low <= w <= high (both or neither)."""

    l1: float = 0.0
    l2: float = 0.0
    low: Floats | None = None
    high: Floats | None = None
    factor: Floats | None = None
    constraints: Constraints | None = None  # which `clip` and `prox` leave out

    @property
    def is_unlimited(self) -> bool:
        return self.low is None and self.constraints is None

    @property
    def is_smooth(self) -> bool:
        """Whether it stays separable in a rotated basis."""
        return self.l1 == 0 and self.is_unlimited

    @property
    def is_absent(self) -> bool:
        return self.is_smooth and self.l2 == 0

    @property
    def excludes_zero(self) -> bool:
        if self.constraints is not None and self.constraints.excludes_zero:
            return True
        low, high = self.low, self.high
        return low is not None and high is not None and bool(((low > 0) | (high < 0)).any())

    @property
    def l1s(self) -> Floats | float:
        return self.l1 if self.factor is None else self.l1 * self.factor

    @property
    def l2s(self) -> Floats | float:
        return self.l2 if self.factor is None else self.l2 * self.factor

    def value(self, weights: Floats) -> float:
        return float(((self.l1s + self.l2s / 2 * abs(weights.T)) * abs(weights.T)).sum())

    def times(self, factor: float) -> Self:
        return self._replace(l1=factor * self.l1, l2=factor * self.l2)

    def only(self, columns: Indices | None) -> Self:
        """For those columns, but with the constraints as they are."""
        return self if columns is None else self._mapped(lambda each: each[columns])

    def repeated(self, count: int) -> Self:
        """The same for a joint model's weights, read in order."""
        return self._mapped(lambda each: each.repeat(count))

    def _mapped(self, change: Callable[[Floats], Floats]) -> Self:
        low, high, factor = (None if each is None else change(each) for each in self[2:5])
        return self._replace(low=low, high=high, factor=factor)

    def clip(self, weights: Floats) -> Floats:
        """The columns lie along the first axis, as in a model and in `prox`."""
        return weights if self.low is None else np.clip(weights.T, self.low, self.high).T

    def least_model(
        self, n_columns: int, intercept: float = 0.0, outputs: tuple[int, ...] = ()
    ) -> Floats:
        """The allowed weights nearest to 0, then the intercept."""
        model = np.zeros((n_columns + 1, *outputs))
        if self.constraints is not None:
            model[:-1].T[:] = self.constraints.point
        elif self.low is not None:
            model[:-1] = self.clip(model[:-1])
        model[-1] = intercept
        return model

    def prox(self, point: Floats, step: Floats | float) -> Floats:
        shrunk = soft_threshold(point.T, step * self.l1s)
        return self.clip((shrunk / (1 + step * self.l2s)).T)
