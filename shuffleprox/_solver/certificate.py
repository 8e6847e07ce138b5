"""The objective of a model, and a bound on its distance from the optimum."""

import math
from typing import NamedTuple

import numpy as np

from shuffleprox import _core
from shuffleprox._data.blocks import Block
from shuffleprox._problem import Task
from shuffleprox._solver.problem import Problem
from shuffleprox._typing import Floats

EPS = float(np.finfo(float).eps)
# The rounding error of a sum over the rows, relative to the sum of its terms' sizes.
_SUM_ERROR = 256 * EPS

# The loss, the rows' part of the gap, the dual values' mass, the number of rows whose dual value
# is at the wrong end of its interval, and the sum of a_i [x_i, 1].
RowSums = tuple[float, float, float, int, Floats]


class Certificate(NamedTuple):
    model: Floats
    objective: float
    gap: float  # not counting `rounding`
    rounding: float  # the error in evaluating the objective
    row_gap: float
    mass: float
    n_violators: int
    dual_sum: Floats

    @property
    def bound(self) -> float:
        """At least the objective less the optimum."""
        return min(self.gap + self.rounding + 4 * EPS * self.objective, self.objective)


def scan_afresh(block: Block, task: Task, model: Floats, origin: Floats | None) -> RowSums:
    dual_sum = np.zeros(len(model))
    targets = task.targets(block.y, block.weight)
    sums = _core.scan(block.rows.shifted(origin), targets, model, None, True, None, dual_sum)
    return (*sums, dual_sum)


def subgradient_sum(block: Block, task: Task, model: Floats, origin: Floats | None) -> Floats:
    return scan_afresh(block, task, model, origin)[-1]


def evaluate(problem: Problem, model: Floats) -> Certificate:
    """Certify a model that comes with no dual values, by taking its subgradients for them."""
    design = problem.design
    sums = design.data.fold(scan_afresh, problem.task, model, design.columns.origin)
    return certify(problem, model, sums)


def certify(problem: Problem, model: Floats, sums: RowSums) -> Certificate:
    loss, row_gap, mass, n_violators, dual_sum = sums
    design = problem.design
    columns, n_rows = design.columns, design.data.n_rows
    # By Cauchy-Schwarz, the sum of |a_i x_ij| is at most this times the size of column j.
    noise = _SUM_ERROR * math.sqrt(n_rows * min(mass, mass * mass))
    penalty, column_gap, dual_scale, magnitude = _core.column_gap(
        problem.penalty.times(n_rows), model, dual_sum, columns.size, noise
    )
    objective = (loss + penalty) / n_rows
    gap = (dual_scale * row_gap + (1 - dual_scale) * loss + column_gap) / n_rows
    is_balanced = not design.fit_intercept or abs(dual_sum[-1]) <= noise
    if not (is_balanced and gap < objective):
        gap = objective  # dual values of 0 are always feasible
    magnitude += abs(model[-1])
    if columns.origin is not None:
        magnitude += np.abs(columns.origin) @ np.abs(model[:-1])
    loss_type = problem.task.loss
    slope = mass / n_rows if loss_type.one_sided else loss_type.lipschitz
    rounding = float(EPS * magnitude * slope)
    return Certificate(
        model, objective, max(gap, 0.0), rounding, row_gap / n_rows, mass, n_violators, dual_sum
    )


class Goal(NamedTuple):
    """The gap to reach: `tol` times the objective, once that is held between two limits."""

    tol: float
    floor: float  # an exact fit has objective 0
    cap: float  # a few huge values of y inflate the objective
    rounding: float  # of the targets themselves

    @classmethod
    def of(cls, problem: Problem, tol: float) -> "Goal":
        centre, spread, unit = problem.scale
        return cls(tol, 1e-3 * spread, spread or math.inf, 64 * EPS * (abs(centre) + unit))

    def gap(self, certificate: Certificate) -> float:
        objective = min(max(certificate.objective, self.floor), self.cap)
        return max(self.tol * objective, self.allowance(certificate))

    def allowance(self, certificate: Certificate, factor: float = 3.0) -> float:
        """What rounding excuses. Huge weights that cancel cannot excuse a useless fit."""
        most = max(1e-2 * min(max(certificate.objective, self.floor), self.cap), self.rounding)
        return min(factor * certificate.rounding, most)

    def is_met(self, certificate: Certificate) -> bool:
        return certificate.gap + certificate.rounding <= self.gap(certificate)
