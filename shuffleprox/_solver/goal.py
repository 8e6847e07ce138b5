"""The gap that `tol` asks for."""

import math
from typing import NamedTuple

import numpy as np

from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import ROUNDOFF, Certificate, summation_error
from shuffleprox._solver.problem import Problem


class Target(NamedTuple):
    """When a second-order method may stop; see Piecewise in kernels.hpp."""

    tolerance: float
    least_gap: float
    most_gap: float


def _least_cost(problem: Problem) -> float:
    """Of one row's loss, or of a weight that moves the scores by a margin.

    Columns without a penalty may separate the classes, which then costs nothing.
    """
    size, penalty = problem.design.columns.size, problem.penalty
    costs = (penalty.l1s + penalty.l2s / np.maximum(size, tuning.LEAST_SIZE)) / size
    return float(costs[costs > 0].min(initial=1 / problem.n_rows)) * (not costs.all())


class Goal(NamedTuple):
    """A gap of `tol` times the objective, once that is held between two limits."""

    tol: float
    floor: float  # an exact fit has objective 0
    cap: float  # a few huge values of y inflate the objective
    baseline: float  # a classifier's best constant, which it may beat by very little
    granularity: float  # of the targets themselves
    is_exact: bool  # whether the model must be the solution itself, and not only as good
    is_canonical: bool = True  # and whether it must be the chosen one of many

    @classmethod
    def of(
        cls, problem: Problem, tol: float, is_absorbed: bool = False, is_canonical: bool = True
    ) -> Goal:
        """`is_absorbed` says that fixed effects make up nearly all of the columns."""
        centre, spread, unit, *_ = problem.scale
        is_narrow = is_absorbed or problem.n_columns <= tuning.MAX_EXACT_COLUMNS
        floor = spread * problem.task.loss.usual(unit).least_slope
        if problem.task.loss.one_sided and problem.penalty.factor is not None:
            floor = _least_cost(problem)
        return cls(
            max(tol, 2 * summation_error(problem)),
            tuning.OBJECTIVE_FLOOR * floor,
            spread or math.inf,
            problem.constant_objective,
            tuning.GRANULES * ROUNDOFF * (abs(centre) + unit),
            is_narrow and tol <= tuning.EXACT_TOL,
            is_canonical,
        )

    def scale(self, objective: float) -> float:
        return min(max(objective, self.floor), self.cap)

    def gap(self, objective: float) -> float:
        return self.tol * min(self.scale(objective), self._gain(objective))

    def _gain(self, objective: float) -> float:
        gain = self.baseline - objective
        return max(gain, objective * tuning.FINEST_GAIN_TOL / self.tol)

    def shortfall(self, certificate: Certificate) -> float:
        """The bound, less the part that only outliers in y cause."""
        objective, gap, share, rounding = certificate[1:5]
        counted = min(objective, self.cap) if share <= self.tol else objective
        return min(gap + share * counted + rounding, objective)

    def is_met(self, certificate: Certificate) -> bool:
        return self.shortfall(certificate) <= self.gap(certificate.objective) < math.inf

    def is_excused(self, certificate: Certificate) -> bool:
        """Whether float64 could do little better. Huge weights cannot excuse a useless fit."""
        scale = self.scale(certificate.objective)
        most = max(tuning.MOST_EXCUSED * scale, tuning.OBJECTIVE_FLOOR * self.floor)
        excused = min(tuning.GRANULES * certificate.granularity, max(most, self.granularity))
        return self.shortfall(certificate) <= self.tol * scale + excused

    def target(self, centre: Certificate, factor: float, n_rows: int) -> Target:
        """That factor times the goal, as a sum over the rows."""
        tolerance = max(factor * self.tol, tuning.FINEST_TOLERANCE)
        most = tolerance * min(self.cap, self._gain(centre.objective))
        least = max(tolerance * self.floor, factor * centre.granularity * (self.floor > 0))
        return Target(tolerance, n_rows * least, n_rows * max(most, least))
