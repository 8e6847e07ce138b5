"""The metric in which Algorithm 1 steps, and the size of step that suits it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shuffleprox._data.moments import Moments
from shuffleprox._problem import Loss, Penalty
from shuffleprox._solver.frame import Frame
from shuffleprox._typing import Floats

_EXPONENT_BITS = np.int64(0x7FF << 52)


@dataclass(frozen=True, eq=False)
class Geometry:
    """The frame of a run and the metric in it, which multiplies each coordinate's step."""

    frame: Frame
    metric: Floats | None
    has_intercept: bool
    squared_norm: float  # the mean over rows, in the metric
    dimension: float  # the number of coordinates that matter

    @classmethod
    def preconditioned(
        cls, frame: Frame, penalty: Penalty, unit: float, has_intercept: bool
    ) -> Geometry:
        metric, squared_norm = None, float(frame.variance.sum())
        if frame.basis is None or penalty.l2 > 0:
            # The objective's curvature, were the residuals spread smoothly over one unit.
            own = frame.penalty(penalty)
            curvature = frame.variance + (unit * own.l2s + own.l1s**2)
            curvature[curvature < 1e-280] = 1.0
            # Powers of two keep the lazy prox on sparse rows exact and cheap.
            metric = np.divide(math.sqrt(2), curvature, out=curvature)
            if penalty.factor is None or penalty.l2 == 0 or frame.basis is not None:
                metric.view(np.int64)[:] &= _EXPONENT_BITS
            else:  # that prox goes by the metric times the factor
                fraction = np.frexp(np.where(penalty.factor > 0, penalty.factor, 0.5))[0]
                metric *= fraction
                metric.view(np.int64)[:] &= _EXPONENT_BITS
                metric /= fraction
            squared_norm = float(metric @ frame.variance)
            if (metric == 1).all():
                metric = None
        squared_norm += has_intercept
        return cls(frame, metric, has_intercept, squared_norm, squared_norm)

    @classmethod
    def unchanged(cls, moments: Moments, has_intercept: bool) -> Geometry:
        """The user's own coordinates."""
        second_moment = moments.variance() + moments.mean**2
        squared_norm = float(second_moment.sum()) + has_intercept
        dimension = int(np.count_nonzero(second_moment)) + has_intercept
        return cls(Frame(second_moment), None, has_intercept, squared_norm, dimension)

    @cached_property
    def metric_of_varied(self) -> Floats:
        """0 for a column that has never varied: it has no scale by which a value could be far."""
        return (self.frame.variance > 0) * (1.0 if self.metric is None else self.metric)

    @property
    def variance(self) -> float:
        """Of the usual coordinate, in the metric."""
        return self.squared_norm / self.dimension

    def step_unit(self, loss: Loss, unit: float, averaged: bool) -> float:
        """An estimate of D / G: the distance to go over the size of a usual subgradient."""
        if not self.squared_norm:
            return 1.0
        width = math.sqrt(self.variance)
        distance = 2 * unit / width
        # The mean of the rows' subgradients is no longer than one coordinate is wide. Single
        # rows' mostly cancel, so their steps can be twice what the worst case allows.
        size = width if averaged else math.sqrt(self.squared_norm) / 2
        return distance / (size * loss.mean_slope)
