"""The step that `eta0="auto"` stands for in a fit. `benchmarks/steps.py` measures how good it is.

Distances are in units: the usual size of a prediction's moves.
"""

import math

import numpy as np

from shuffleprox._data.blocks import Block, Dataset
from shuffleprox._orders import SCHEDULES
from shuffleprox._solver.geometry import Geometry
from shuffleprox._solver.problem import Problem, Settings

# What a run's T steps add up to, over T^(1/4). A mean over many rows is curved, so a run forgets
# its start exponentially in that sum, and needs far less than the worst case's T^(1/2).
_TRAVEL = 1.5
_MARGIN_TRAVEL = 6.0  # few rows lie near a classifier's margin, so it is less curved
_UNWHITENED_TRAVEL = 13.0  # as correlated columns leave some directions nearly flat
_BALANCED_GAIN = 1.5  # on those, as "grab" has less noise
_GD_GAIN = 4.0  # on the worst case's D / G, as a mean subgradient shrinks on the way
_POWER_STEPS = 5  # give the largest eigenvalue to well within a factor of 2


def automatic_eta(
    problem: Problem, settings: Settings, data: Dataset, geometry: Geometry, n_steps: int
) -> float:
    loss, unit = problem.task.loss, problem.unit
    schedule = SCHEDULES[settings.learning_rate]
    if not geometry.squared_norm:
        return 1.0
    if settings.shuffle == "gd":
        widest = _largest_variance(problem, geometry)
        eta = geometry.step_unit(loss.usual(unit), unit, True) * math.sqrt(
            geometry.variance / widest
        )
        eta *= min(_GD_GAIN * schedule.gain(n_steps), 1.0)  # which one step would overshoot
        # On a curve, a longer step could climb the other side.
        return min(eta, loss.softness / widest) if loss.is_curved_at(unit) else eta
    travel = _MARGIN_TRAVEL if loss.one_sided else _TRAVEL
    if not geometry.frame.needs_copy:
        travel = _UNWHITENED_TRAVEL / geometry.variance
    travel *= n_steps**0.25 * (_BALANCED_GAIN if settings.shuffle == "grab" else 1.0)
    # Nor should a step move its own row by much more than a unit.
    norm = geometry.squared_norm * problem.design.weight_rms
    eta = schedule.boldness * unit / loss.usual(unit).mean_slope
    eta /= schedule.length(n_steps) / travel + norm
    if settings.precondition or not loss.is_curved_at(unit):  # the first guards each step
        return eta
    return min(eta, loss.softness / max(data.fold(_steepest_row, geometry.has_intercept)))


def _largest_variance(problem: Problem, geometry: Geometry) -> float:
    """Of the rows along any direction, in the metric."""
    if geometry.frame.needs_copy:
        return 1.0
    sample = problem.design.sample
    rows = sample.rows.shifted(geometry.frame.shift)
    weight = np.ones(rows.n_rows) if sample.weight is None else sample.weight
    metric = np.ones(rows.n_columns) if geometry.metric is None else geometry.metric
    metric = np.append(metric, geometry.has_intercept)
    values, largest = 1 + np.random.default_rng(0).normal(size=rows.n_rows), 0.0
    for _ in range(_POWER_STEPS):
        image = rows.multiply(metric * rows.combine(weight * values)) / weight.sum()
        largest = float((weight * values) @ image / (weight @ values**2))
        if not largest > 0:
            break
        values = image / largest
    # A sample of wide rows overstates it by about their norm over their number.
    largest -= geometry.squared_norm * (1 / rows.n_rows - 1 / problem.design.data.n_weighted)
    return max(largest, geometry.variance)


def _steepest_row(block: Block, has_intercept: bool) -> list[float]:
    used = block.weighted_rows()
    norms = block.rows.squared_norms(np.ones(block.rows.n_columns))[used] + has_intercept
    weight = block.weights_at(used)
    return [float((norms if weight is None else weight * norms).max(initial=0.0))]
