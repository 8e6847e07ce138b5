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

_TOL = 1e-7
_MAX_SOLVES = 20
_MAX_PASSES = 10_000
_OUTWEIGHS = 10.0  # an L2 weight this many times the loss's curvature leaves next to nothing
_NOISE_SHARE = 0.03  # of a column's sampling noise: a weaker L1 weight changes no conclusion
_CURVATURE_SHARE = 1e-3  # likewise for L2; the hinge's curvature is low where classes separate
_RARE_SHARES = 1.0, 0.1  # the same two for a column with one entry, which then fits its row


class PenaltyRanges(NamedTuple):
    most_l2: float  # leaves about the constant model
    least_l1: float  # matters for no column, as for the next
    least_l2: float


def penalty_ranges(design: Design, tasks: Sequence[Task]) -> PenaltyRanges:
    columns, n_rows = design.columns, design.data.n_weighted
    if not columns.varies.any():
        return PenaltyRanges(1.0, 1.0, 1.0)
    targets = tasks[0].targets(design.sample.y, design.sample.weight)
    scale = measure_scale(targets, design.fit_intercept)
    # A skewed y may call for weights far larger than its usual spread does.
    reach = max(
        scale.unit,
        float(np.average((targets.y - scale.median) ** 2, weights=targets.weight)) ** 0.5,
    )
    slope = min(task.loss.usual.least_slope for task in tasks)
    variance = _least_variance(design)
    # The narrowest of many columns are rare ones, or else the rows can be fitted exactly.
    is_wide = n_rows <= design.data.n_columns or (design.data.is_sparse and not design.can_rotate)
    l1_share, l2_share = _RARE_SHARES if is_wide else (_NOISE_SHARE, _CURVATURE_SHARE)
    return PenaltyRanges(
        _OUTWEIGHS * float(columns.norm.max()) / scale.unit,
        l1_share * (slope * variance / n_rows) ** 0.5,
        l2_share * slope * variance / reach,
    )


def _least_variance(design: Design) -> float:
    """Of any column, apart from its huge cells and from what the other columns explain of it."""
    columns = design.columns
    variance = columns.norm[columns.norm > 0].min(initial=np.inf)
    variance = min(variance, (design.dominated_columns()[2] ** 2).min(initial=np.inf))
    if design.can_rotate and (basis := design.rotated(0.0).basis) is not None:
        variance = min(variance, 1 / np.square(basis).sum(axis=1).max())
    return float(variance)


def zeroing_l1(design: Design, task: Task, penalty: Penalty, cancelled: threading.Event) -> float:
    """The smallest L1 weight at which every weight is 0, to about half a percent.

    Rows that tie at the constant model's kink, as a whole class does, leave no formula for it.
    It is the largest ratio of loss saved to |w|_1, which Dinkelbach's (1967) iteration finds:
    solve, take that solution's ratio as the next weight, and stop when the solution is 0.
    """
    if penalty.low is not None and penalty.high is not None:
        # Only the directions in which a weight may leave 0 matter.
        low, high = np.where(penalty.low < 0, -np.inf, 0), np.where(penalty.high > 0, np.inf, 0)
        penalty = Penalty(low=low, high=high)
    settings = Settings("rr", _TOL, _MAX_PASSES, "linear", None, True, "last", 0)

    def solve(l1: float) -> Solution:
        progress = Progress(_MAX_PASSES, cancelled)
        return next(solve_path(design, task, [penalty._replace(l1=l1, l2=0.0)], settings, progress))

    # No column can pull harder than this.
    ceiling = task.loss.usual.lipschitz * float(np.sqrt(design.columns.plain.variance.max()))
    if ceiling == 0:
        return 1.0
    constant = solve(2 * ceiling)
    l1, found = ceiling / 8, 0.0
    for _ in range(_MAX_SOLVES):
        solution = solve(l1)
        norm = float(np.abs(solution.model[:-1]).sum())
        gain = constant.objective - solution.objective
        if norm > 0 and gain > 0:
            found = l1 + gain / norm
            l1 = 1.005 * found
        elif found or l1 < 1e-9 * ceiling:
            break
        else:
            l1 /= 8
    return found or ceiling
