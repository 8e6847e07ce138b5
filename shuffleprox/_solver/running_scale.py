"""The sizes of a stream's residuals and weights, which set its steps.

The residuals depend on the steps, so alone they could feed each other without end. So each counts
for no more than a few times y's spread, or its own target's distance, which no model can change.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from shuffleprox._data.rows import Rows
from shuffleprox._problem import Task
from shuffleprox._solver.scale import Scale, measure_scale
from shuffleprox._typing import Array, Floats

FIRST_ROWS = 16  # are kept until there are this many, so that no one of them sets the scale
_RECENT = 64  # targets give a median that a third of outliers seldom moves
_MEMORY = 2000  # rows, over which the residuals' size is a running mean
_MOST_RESIDUAL = 4.0  # times that mean, so that a fifth of outliers cannot inflate it without end
_MOST_FOLLOWED = 100.0  # times that mean, so that one row raises it by a twentieth at most
_MOST_UNIT = 2.0  # times y's median distance from its centre, which is about its mean distance
_MOST_RISE = 0.25  # that one row can cause in the weights' mean square
# Bounded steps would take too long to undo errors this many times y's range. A model starts again
# if it makes them on this share of about this many rows, as when a column changes its units.
_WILD, _MOST_WILD, _PATIENCE = 30.0, 0.2, 2000


def _exponents(distances: Floats) -> Array:
    """Enough of each to size a step, and too little to tell a row's target."""
    return np.frexp(distances[distances > 0])[1].astype(np.int16)


@dataclass
class RunningScale:
    """Its fields are replaced, never changed in place."""

    units: Floats  # the size of each problem's residuals
    weight_rms: float = 0.0
    wild: Floats | float = 0.0  # the share of late rows on which each model was wild
    median: float = 0.0  # of the first targets, or 0 with no intercept
    reach: float = 0.0  # the most that y's median distance from it has been
    recent: Array = field(default_factory=lambda: np.empty(0, np.int16))  # such distances
    first: Floats | None = field(default_factory=lambda: np.empty((2, 0)))  # targets and weights

    @classmethod
    def after_fit(cls, scale: Scale, units: Floats, weight_rms: float) -> RunningScale:
        units = np.minimum(units, _MOST_UNIT * scale.unit)  # outliers inflate a fit's objective
        return cls(units, weight_rms, median=scale.median, reach=scale.unit, first=None)

    def start(
        self, y: Floats, weight: Floats, tasks: Sequence[Task], has_intercept: bool
    ) -> Floats:
        """Measure the first rows so far, and give each problem's best constant for them."""
        assert self.first is not None
        y, weight = first = np.hstack([self.first, [y, weight]])
        self.first = first if len(y) < FIRST_ROWS else None
        self.weight_rms = float(np.quantile(weight, 0.5, method="lower"))
        if tasks[0].loss.one_sided:
            return np.zeros(len(tasks))
        scale = measure_scale(tasks[0].targets(y, None), has_intercept)
        self.units, self.median = np.full(len(tasks), scale.unit), scale.median
        self.recent = self.recent[:0]
        # An extreme quantile of a few rows would be their outlier.
        levels = np.clip([task.loss.quantile for task in tasks], 0.2, 0.8)
        return has_intercept * np.quantile(y, levels, method="nearest")

    def follow_weights(self, weight: Floats, n_before: int) -> None:
        n_rows = n_before + len(weight)
        ratios = np.minimum(weight, self.weight_rms * (1 + _MOST_RISE * n_rows) ** 0.5)
        ratios /= self.weight_rms
        self.weight_rms *= float((n_before + ratios @ ratios) / n_rows) ** 0.5

    def follow_residuals(
        self, rows: Rows, y: Floats, tasks: Sequence[Task], models: Floats, n_before: int
    ) -> list[Floats]:
        """Gives how far out each model's predictions are, as multiples of y's range."""
        distances = np.abs(y - self.median)
        reach = self._follow_targets(distances)
        in_range = _MOST_RESIDUAL * _MOST_UNIT * reach
        farthest = max(reach, 2.0 ** int(self.recent.max())) if len(self.recent) else reach
        means, errors = np.empty(len(tasks)), []
        for number, (task, unit) in enumerate(zip(tasks, self.units, strict=True)):
            predictions = rows.multiply(models[number])
            moves = np.abs(predictions - self.median)
            # The rows that decide an extreme quantile are those that lie far out.
            skew = task.loss.lipschitz / task.loss.least_slope
            usual = _MOST_RESIDUAL * min(skew * unit or reach, _MOST_UNIT * reach)
            # A target is no outlier if it is within y's usual range, or the model follows it.
            limits = np.where(distances <= in_range, in_range, np.fmin(moves, distances))
            limits = limits.clip(usual, max(usual, _MOST_FOLLOWED * unit))
            means[number] = np.fmin(np.abs(predictions - y), limits).sum() / len(y)
            errors.append(moves / (skew * farthest))
        self.units = self.units + (means - self.units) * len(y) / (len(y) + min(n_before, _MEMORY))
        return errors

    def find_lost(self, errors: Sequence[Floats]) -> Array:
        """Whether each model has been wild so often that it should start again."""
        n_rows = len(errors[0])
        shares = np.array([np.count_nonzero(each > _WILD) for each in errors]) / n_rows
        wild = self.wild + (shares - self.wild) * (n_rows / (n_rows + _PATIENCE))
        self.wild = wild * (wild < _MOST_WILD)
        return wild >= _MOST_WILD

    def _follow_targets(self, distances: Floats) -> float:
        """How far y reaches. Targets that equal the median say nothing of that."""
        recent = np.append(self.recent, _exponents(distances))[-_RECENT:]
        self.recent = recent.copy()
        if len(recent) == 0:
            return self.reach or abs(self.median) or 1.0
        typical = 2.0 ** (float(np.sort(recent)[(len(recent) - 1) // 2]) - 0.5)
        if len(recent) == _RECENT:
            self.reach = max(self.reach, typical)
        return self.reach or typical
