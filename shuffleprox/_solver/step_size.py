"""The step that `eta0="auto"` stands for in a fit. `benchmarks/steps.py` measures how good it is.

Distances are in units: the usual size of a prediction's moves.
"""

import math

import numpy as np

from shuffleprox._data.blocks import Block, Dataset
from shuffleprox._orders import SCHEDULES, Schedule
from shuffleprox._solver.geometry import Geometry
from shuffleprox._solver.problem import Problem, Settings

# What a run's T steps add up to, over T^(1/4). A mean over many rows is curved, so a run forgets
# its start exponentially in that sum, and needs far less than the worst case's T^(1/2).
_TRAVEL = 1.5
_MARGIN_TRAVEL = 6.0  # few rows lie near a classifier's margin, so it is less curved
_UNWHITENED_TRAVEL = 13.0  # as correlated columns leave some directions nearly flat
_BALANCED_GAIN = 1.5  # on those, as "grab" has less noise
_GD_GAIN = 4.0  # on the worst case's D / G, as a mean subgradient shrinks on the way
_MOST_STRETCH = 32.0  # a longer step's noise would outlast a run
_APPROACH = 3.0  # times the way to the targets, so that most of a run is spent near them
_POWER_STEPS = 5  # give the largest eigenvalue to well within a factor of 2


def automatic_eta(
    problem: Problem,
    settings: Settings,
    data: Dataset,
    geometry: Geometry,
    n_steps: int,
    is_from_zero: bool,
) -> float:
    if not geometry.squared_norm:
        return 1.0
    loss, unit, is_gd = problem.task.loss, problem.unit, settings.shuffle == "gd"
    schedule = SCHEDULES[settings.learning_rate]
    widest = _largest_variance(problem, geometry) if is_gd else 0.0
    if settings.tol is not None:  # a warm start is too short to gain on the worst case
        eta = schedule.gain(n_steps) * geometry.step_unit(loss.usual(unit), unit, is_gd)
        eta /= 1.0 if is_gd else problem.design.weight_rms
    elif is_gd:
        eta = _for_means(problem, schedule, geometry, n_steps, widest)
    else:
        eta = _for_rows(problem, settings, geometry, n_steps)
    if is_from_zero and geometry.has_intercept and not loss.one_sided:
        eta = max(eta, _to_reach_targets(problem, schedule.length(n_steps)))
    if not loss.is_curved_at(unit):
        return eta
    # A longer step could climb the other side. The preconditioned kernel guards each of its own.
    if is_gd:
        return min(eta, loss.softness / widest)
    if settings.precondition:
        return eta
    return min(eta, loss.softness / max(data.fold(_steepest_row, geometry.has_intercept)))


def _for_means(
    problem: Problem, schedule: Schedule, geometry: Geometry, n_steps: int, widest: float
) -> float:
    loss, unit = problem.task.loss.usual(problem.unit), problem.unit
    eta = geometry.step_unit(loss, unit, True) * math.sqrt(geometry.variance / widest)
    eta *= min(_GD_GAIN * schedule.gain(n_steps), 1.0)  # which one step would overshoot
    # Nor should one row's share of a step move that row by more than a unit.
    return min(
        eta, unit * problem.design.data.n_weighted / (loss.lipschitz * geometry.squared_norm)
    )


def _for_rows(problem: Problem, settings: Settings, geometry: Geometry, n_steps: int) -> float:
    loss, schedule = problem.task.loss.usual(problem.unit), SCHEDULES[settings.learning_rate]
    travel = _MARGIN_TRAVEL if loss.one_sided else _TRAVEL
    if not geometry.frame.needs_copy:
        travel = _UNWHITENED_TRAVEL / geometry.variance
    travel *= n_steps**0.25 * (_BALANCED_GAIN if settings.shuffle == "grab" else 1.0)
    # Nor should a step move its own row by much more than a unit, least of all if the way back
    # is by a far gentler slope.
    boldness = min(schedule.boldness, max(schedule.boldness * loss.least_slope / loss.lipschitz, 1))
    jump = loss.lipschitz * geometry.squared_norm * problem.design.weight_rms
    eta = problem.unit * boldness / (loss.mean_slope * schedule.length(n_steps) / travel + jump)
    if settings.learning_rate != "inverse":
        return eta
    # Below 1 / mu, such steps lose their rate.
    l2 = geometry.frame.penalty(problem.penalty).l2s
    mu = float(np.min(l2 * (1.0 if geometry.metric is None else geometry.metric)))
    is_worthwhile = _MOST_STRETCH * mu * eta > 1 and loss.least_slope == loss.lipschitz
    return max(eta, 1 / mu) if is_worthwhile else eta


def _to_reach_targets(problem: Problem, length: float) -> float:
    """From predictions of 0, with all the rows pulling one way."""
    centre, mean = problem.scale.centre, problem.design.columns.moments.mean
    loss = problem.task.loss.usual(max(problem.unit, abs(centre)))
    speed = (-loss.low if centre > 0 else loss.high) * (1 + float(mean @ mean))
    return _APPROACH * abs(centre) / (speed * length)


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
