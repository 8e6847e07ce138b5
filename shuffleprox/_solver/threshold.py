"""Where a regularisation path should start and end."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shuffleprox._problem import Penalty, Task
from shuffleprox._solver.design import Design
from shuffleprox._solver.problem import Settings
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.scale import measure_scale
from shuffleprox._solver.solve import Solution, solve_path
from shuffleprox._typing import Floats

_TOL = 1e-7
_MAX_SOLVES = 20
_MAX_PASSES = 10_000
_CONSTRAINED_PULL = 100.0  # times its own, as constraints pass on that of unpenalised columns
_OUTWEIGHS = 10.0  # an L2 weight this many times the loss's curvature leaves next to nothing
_NOISE_SHARE = 0.03  # of a column's sampling noise: a weaker L1 weight changes no conclusion
_CURVATURE_SHARE = 1e-3  # likewise for L2; the hinge's curvature is low where classes separate
_RARE_SHARES = 1.0, 0.1  # the same two for a column with one entry, which then fits its row


class PenaltyRanges(NamedTuple):
    most_l2: float  # leaves about the constant model
    least_l1: float  # matters for no column, as for the next
    least_l2: float


def _sizes_of_y(design: Design, task: Task) -> tuple[float, float]:
    """Its unit, and how far it reaches: a skewed y may call for far larger weights."""
    targets = task.targets(design.sample.y, design.sample.weight)
    scale = measure_scale(targets, design.fit_intercept)
    squares = np.average((targets.y - scale.median) ** 2, weights=targets.weight)
    return scale.unit, max(scale.unit, float(squares) ** 0.5)


def penalty_ranges(design: Design, tasks: Sequence[Task], factor: Floats | None) -> PenaltyRanges:
    columns, n_rows = design.columns, design.data.n_weighted
    factor = np.ones(len(columns.norm)) if factor is None else factor
    if not (is_used := (columns.norm > 0) & (factor > 0)).any():
        return PenaltyRanges(1.0, 1.0, 1.0)
    (unit, reach), factor = _sizes_of_y(design, tasks[0]), factor[is_used]
    slope = min(task.loss.usual(unit).least_slope for task in tasks)
    variance = _own_variances(design)[is_used]
    # The narrowest of many columns are rare ones, or else the rows can be fitted exactly.
    is_wide = n_rows <= design.data.n_columns or (design.data.is_sparse and not design.can_rotate)
    l1_share, l2_share = _RARE_SHARES if is_wide else (_NOISE_SHARE, _CURVATURE_SHARE)
    noise = (slope * min(tasks[0].loss.usual(unit).lipschitz * 2, 1.0)) ** 0.5  # of one row's slope
    return PenaltyRanges(
        _OUTWEIGHS
        * float((columns.norm[is_used] / factor).max())
        / max(unit, tasks[0].loss.softness),
        l1_share * noise * float((np.sqrt(variance / n_rows) / factor).min()),
        l2_share * slope * float((variance / factor).min()) / reach,
    )


def _own_variances(design: Design) -> Floats:
    """Of each column, apart from its huge cells and from what the other columns explain of it."""
    variance, (suspects, _, spread) = design.columns.norm.copy(), design.dominated_columns()
    variance[suspects] = np.minimum(variance[suspects], spread**2)
    if design.can_rotate and (basis := design.rotated(0.0).basis) is not None:
        variance /= np.maximum(variance * np.square(basis).sum(axis=1), 1.0)
    return variance


def zeroing_l1(design: Design, task: Task, penalty: Penalty, cancelled: threading.Event) -> float:
    """The smallest L1 weight at which every penalised weight is 0, to about half a percent.

    If constraints forbid that, they are as small as they can be.

    Rows that tie at the constant model's kink, as a whole class does, leave no formula for it.
    It is the largest ratio of loss saved to |w|_1, which Dinkelbach's (1967) iteration finds:
    solve, take that solution's ratio as the next weight, and stop when the solution is 0.
    """
    if penalty.low is not None and penalty.high is not None and penalty.constraints is None:
        # Only the directions in which a weight may leave 0 matter.
        low, high = np.where(penalty.low < 0, -np.inf, 0), np.where(penalty.high > 0, np.inf, 0)
        is_held = True if penalty.factor is None else penalty.factor > 0
        low, high = np.where(is_held, [low, high], [penalty.low, penalty.high])
        penalty = penalty._replace(low=low, high=high)
    unit = penalty._replace(l1=1.0, l2=0.0)
    settings = Settings("rr", _TOL, _MAX_PASSES, "linear", None, True, "last", 0)

    def solve(l1: float) -> Solution:
        progress = Progress(_MAX_PASSES, cancelled)
        return next(solve_path(design, task, [unit.times(l1)], settings, progress))

    # No column can pull harder than this.
    size, factor = np.sqrt(design.columns.plain.variance), np.full(design.data.n_columns, unit.l1s)
    slope = task.loss.usual(1.0 if task.loss.one_sided else _sizes_of_y(design, task)[1]).lipschitz
    ceiling = slope * float((size[factor > 0] / factor[factor > 0]).max(initial=0.0))
    if ceiling == 0:
        return 1.0
    strongest = ceiling * (2 if penalty.constraints is None else _CONSTRAINED_PULL)
    constant = solve(strongest)
    least_norm = unit.value(constant.model[:-1])
    l1, found = ceiling / 8, 0.0
    for _ in range(_MAX_SOLVES):
        solution = solve(l1)
        norm = unit.value(solution.model[:-1]) - (1 + _TOL) * least_norm
        gain = constant.objective - (strongest - l1) * least_norm - solution.objective
        if norm > 0 and gain > 0:
            found = l1 + gain / norm
            l1 = 1.005 * found
        elif found or l1 < 1e-9 * ceiling:
            break
        else:
            l1 /= 8
    return found or ceiling
