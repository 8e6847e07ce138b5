"""Moves weights a short way, so that they satisfy the constraints to within rounding."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shuffleprox import _core
from shuffleprox._data.rows import Rows
from shuffleprox._problem import Penalty
from shuffleprox._solver import tuning
from shuffleprox._solver.cholesky import invert
from shuffleprox._solver.constraints import Constraints
from shuffleprox._solver.design import Design
from shuffleprox._solver.elimination import Lines
from shuffleprox._solver.goal import Target
from shuffleprox._solver.interior import InteriorJob
from shuffleprox._solver.piecewise import choose_system
from shuffleprox._solver.problem import Problem
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.systems import ColumnSystem
from shuffleprox._typing import Array, Floats


def with_point(penalty: Penalty, design: Design) -> Penalty | None:
    """With weights near 0 that its constraints allow, or None if there are none."""
    assert penalty.constraints is not None
    point = _nearest(penalty, penalty.constraints.point, _mobility(design.columns.plain.variance))
    if not penalty.constraints.allows(point):
        return None
    return penalty._replace(constraints=replace(penalty.constraints, point=point))


def _mobility(variance: Floats) -> Floats:
    """A constant column's weight is the cheapest to move."""
    varies = variance > tuning.LEAST_VARIANCE
    return 1 / np.where(varies, variance, variance[varies].min(initial=1.0))


def make_feasible(problem: Problem, model: Floats) -> None:
    """In place. Weights that are exactly 0 or on a bound stay there, if the others can make up."""
    penalty, frame = problem.penalty, problem.design.columns.plain
    if penalty.constraints is None or not np.isfinite(model).all():
        return
    if penalty.constraints.allows(model[:-1]):
        return
    mobility = _mobility(frame.variance + (problem.unit * penalty.l2s + penalty.l1s**2))
    for line in np.atleast_2d(model.T):
        weights = line[:-1].copy()
        is_still = (weights == 0) & (penalty.l1s > 0)
        if penalty.low is not None:
            is_still |= (weights == penalty.low) | (weights == penalty.high)
        line[:-1] = _nearest(penalty, weights, mobility, is_still)
        if frame.shift is not None:
            line[-1] -= frame.shift @ (line[:-1] - weights)
    if model.ndim == 2:
        model[-1] -= model[-1].mean()


def _nearest(
    penalty: Penalty, weights: Floats, mobility: Floats, is_still: Array | bool = False
) -> Floats:
    """Allowed weights nearby, if there are any. A move costs its square over its mobility."""
    constraints = penalty.constraints
    assert constraints is not None
    held = _hold_broken(penalty, constraints, weights, np.where(is_still, 0, mobility))
    if held is not None:
        return held
    # Very uneven mobilities can make two lines seem parallel, so the lines' own take over.
    own, least, n_idle = _own_mobility(constraints), np.full(2, np.inf), 0
    for share, stiffness in tuning.PROJECTIONS:
        mixed = mobility ** (1 - share) * own**share
        weights = _project(penalty, constraints, weights, mixed, stiffness)
        excess, sizes = constraints.excess(weights)
        violation = constraints.violation(excess)
        worst = np.array([violation.max(), (violation / (sizes + tuning.LEAST_VARIANCE)).max()])
        n_idle = 0 if (worst < least / 2).any() else n_idle + 1
        if constraints.allows(weights) or n_idle >= tuning.MAX_IDLE_PROJECTIONS:
            break
        least = np.minimum(least, worst)
    return weights


def _own_mobility(constraints: Constraints) -> Floats:
    """Brings the lines' entries nearest to one size, on a log scale."""
    (start, column, value), n_columns = constraints.lines, len(constraints.point)
    logs, scale = np.log(np.maximum(abs(value), tuning.FAINT_TERM)), np.zeros(n_columns)
    for _ in range(tuning.BALANCING_SWEEPS):
        means = np.add.reduceat(logs - scale[column], start[:-1]) / np.diff(start)
        scale = np.bincount(column, logs - means.repeat(np.diff(start)), n_columns).astype(float)
        scale /= np.maximum(np.bincount(column, minlength=n_columns), 1)
    return np.exp(-2 * scale)


def _moved(penalty: Penalty, weights: Floats, move: Floats, size: Floats) -> Floats:
    """What is left of a weight that a move of that size cancels is the move's own error."""
    weights = weights + move
    return penalty.clip(weights * (abs(weights) > tuning.PROJECTION_ERROR * size))


def _hold_broken(
    penalty: Penalty, constraints: Constraints, weights: Floats, mobility: Floats
) -> Floats | None:
    """Make an equality of each line that breaks. That fails if they contradict each other."""
    is_held, before = constraints.is_equality.copy(), math.inf
    for _ in range(tuning.MAX_HOLDS):
        excess = constraints.clear_excess(weights)
        if not (constraints.violation(excess) > 0).any():
            return weights
        if abs(excess[is_held]).max(initial=0.0) > before / 2:
            break
        is_held |= excess > 0
        if len(held := np.flatnonzero(is_held)) > tuning.MOST_HELD:
            break
        lines = constraints.rows.take(held).matrix()
        moves = lines * mobility
        gram = Rows.of(moves @ lines.T).dense()
        np.fill_diagonal(gram, gram.diagonal() * (1 + tuning.RIDGES[1]) + (gram.diagonal() == 0))
        if (inverse := invert(gram)) is None:
            break
        wanted = -inverse(excess[held]) @ moves
        is_clipped = penalty.clip(weights + wanted) != weights + wanted
        weights, mobility = _moved(penalty, weights, wanted, abs(wanted)), mobility * ~is_clipped
        before = math.inf if is_clipped.any() else float(abs(excess[held]).max())
    return None


class Projection(NamedTuple):
    """The fields of a Piecewise that the kernel reads."""

    rows: Rows
    n_own: int
    lines: Lines | None
    offset: Floats
    low: Floats
    high: Floats
    softness: Floats
    centre: Floats
    gradient: Floats
    curvature: Floats
    damping: Floats
    objective: float
    has_intercept: bool = False
    row: None = None
    squares: None = None
    least_variance: None = None
    most_variance: None = None


def _project(
    penalty: Penalty, constraints: Constraints, weights: Floats, mobility: Floats, stiffness: float
) -> Floats:
    """By interior points, with a steep square in place of each wall. Lines may then repeat or
    contradict each other, and each call gains about ten digits."""
    excess, norm = constraints.clear_excess(weights), constraints.rows.squared_norms(mobility)
    scale = float((constraints.violation(excess) / np.sqrt(norm)).max())
    farthest = tuning.FARTHEST_WALL * scale
    near = np.flatnonzero(constraints.is_equality | (excess > -farthest * np.sqrt(norm)))
    offset, norm, is_equality = excess[near], norm[near], constraints.is_equality[near]
    lines = None
    if penalty.low is not None and penalty.high is not None:
        beyond = np.array([penalty.low - weights, weights - penalty.high])
        side, column = np.nonzero(beyond > -farthest * np.sqrt(mobility))
        offset, norm = np.append(offset, beyond[side, column]), np.append(norm, mobility[column])
        lines = Lines(np.arange(len(side) + 1), column.copy(), np.ones(len(side)))
        sign = np.append(np.ones(len(near)), 2.0 * side - 1)
    else:
        sign = np.ones(len(near))
    is_equality = np.append(is_equality, np.zeros(len(sign) - len(near), bool))
    offset, root, zeros = offset / scale, np.sqrt(norm), np.zeros(len(sign))
    wall = tuning.PROJECTION_WALL * stiffness / root
    softness, curvature = norm / stiffness, np.append(1 / mobility, 1.0)
    broken = np.where(is_equality, offset, np.maximum(offset, 0.0))
    projection = Projection(
        rows := constraints.rows.take(near),
        len(near),
        lines,
        sign * offset,
        -wall * (is_equality | (sign < 0)),
        wall * (sign > 0),
        softness,
        zeros,
        move := np.zeros(len(curvature)),
        curvature,
        curvature,
        float(broken**2 @ (0.5 / softness)),
    )
    progress, system = Progress(math.inf), None
    if rows.n_columns > tuning.NARROW_COLUMNS:
        system = choose_system(rows, None, False, progress, len(near) > tuning.NARROW_COLUMNS)
    guess = sign * np.minimum(offset, -root) * ~is_equality
    system = None if type(system) is ColumnSystem else system
    job = InteriorJob(guess, zeros + 1, zeros + 1, 1.0, 0 * move, math.inf, 0.0, zeros > 0, system)
    gap, move = tuning.SHARP_TOLERANCE, move.copy()
    limits = (tuning.MAX_PARTIAL_STEPS, progress.poll)
    _core.interior(projection, Target(gap, gap, math.inf), job, move, zeros.copy(), *limits)
    move = scale * np.nan_to_num(move[:-1], posinf=0.0, neginf=0.0)
    size = (move != 0) * np.sqrt(mobility * (move**2 / mobility).max())
    return _moved(penalty, weights, move, size)
