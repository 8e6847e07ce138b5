"""Where a regularisation path should start."""

import threading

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


def l2_reference(design: Design, task: Task) -> float:
    """An L2 weight that outweighs the loss's curvature along a typical column tenfold."""
    variance = design.columns.plain.variance
    if not (variance > 0).any():
        return 1.0
    unit = measure_scale(task.targets(design.sample.y, design.sample.weight), True).unit
    return 10 * float(np.exp(np.log(variance[variance > 0]).mean())) / unit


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
    ceiling = task.loss.lipschitz * float(np.sqrt(design.columns.plain.variance.max()))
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
