"""Where y lies and how widely it varies, in terms that a few huge values cannot move."""

from typing import NamedTuple

import numpy as np

from shuffleprox._data.blocks import Block
from shuffleprox._data.rows import spread_sample
from shuffleprox._problem import Targets
from shuffleprox._typing import Floats

_MAX_VALUES = 1024


class Scale(NamedTuple):
    centre: float  # about the best constant prediction
    spread: float  # 0 for a constant y, and for labels
    unit: float  # the size of the predictions' moves; always positive
    median: float = 0.0  # of y, if there is an intercept
    is_widened: bool = False  # to the errors of a model


def weighted_quantile(values: Floats, weight: Floats | None, level: float) -> float:
    if weight is None:
        rank = min(int(level * len(values)), len(values) - 1)
        return float(np.partition(values, rank)[rank])
    order = np.argsort(values)
    cumulative = np.cumsum(weight[order])
    return float(values[order[np.searchsorted(cumulative[:-1], level * cumulative[-1], "right")]])


def measure_scale(targets: Targets, fit_intercept: bool) -> Scale:
    """The spread is the median of the non-zero distances from the median, times their share."""
    if targets.loss.one_sided:
        return Scale(0.0, 0.0, 1.0)
    y, weight = targets.y, targets.weight
    if len(y) > _MAX_VALUES and weight is None:
        y = y[spread_sample(len(y), _MAX_VALUES)]
    median = weighted_quantile(y, weight, 0.5)
    distance = np.abs(y - median)
    differs = distance > 0
    spread = 0.0
    if differs.any():
        total = len(y) if weight is None else weight.sum()
        share = float(np.count_nonzero(differs) if weight is None else weight @ differs) / total
        spread = share * weighted_quantile(
            distance[differs], None if weight is None else weight[differs], 0.5
        )
    if not fit_intercept:
        return Scale(0.0, spread, spread + abs(median) or 1.0)
    level = targets.loss.quantile
    centre = median if level == 0.5 else weighted_quantile(y, weight, level)
    return Scale(centre, spread, spread or abs(median) or 1.0, median)


def own_error(block: Block, model: Floats, median: float) -> float:
    """The sum of the residuals' sizes, as far as the model's moves cause them and not outliers."""
    prediction = block.rows.multiply(model)
    from_target, from_median = np.abs(prediction - block.y), np.abs(prediction - median)
    error = np.minimum(from_target, from_median)
    return float(error.sum() if block.weight is None else block.weight @ np.nan_to_num(error))
