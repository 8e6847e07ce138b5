"""Repairs the sums of only the columns that have no penalty, for methods that cannot do so.

The other columns' sums move a little, which their penalty absorbs.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import Certificate
from shuffleprox._solver.piecewise import Piecewise, make_piecewise
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.repair import repair
from shuffleprox._solver.subproblem import Outcome, Subproblem

Repair = Callable[[Subproblem, Certificate, Progress], Certificate]


def with_free_repair(outcome: Outcome, sub: Subproblem, repair_on: Repair) -> Outcome:
    """`repair_on` gets a subproblem on those columns, about the outcome's model."""
    if not 0 < len(free := sub.coordinates.free) <= tuning.MOST_SWEPT_FREE:
        return outcome
    variance = sub.problem.design.columns.plain.variance
    plain = replace(sub.coordinates, variance=variance, combinations=None, wild=None)
    working = sub.working._replace(dual=outcome.dual)
    sub = sub._replace(coordinates=plain.only(free), working=working, proximal_weight=0.0)
    return outcome._replace(
        repair=lambda trial, progress: repair_on(sub._replace(centre=trial), trial, progress)
    )


def hold_on_bounds(piecewise: Piecewise) -> Piecewise:
    """In place, each bound that its weight is on takes the multiplier that the sums call for."""
    if (kinks := piecewise.kinks) is not None:
        sub, at = piecewise.subproblem, slice(piecewise.n_held, None)
        pull = sub.centre.evidence.dual_sum[:-1]
        if (constraints := sub.problem.penalty.constraints) is not None:
            pull = pull + sub.centre.multipliers @ constraints.matrix
        dual = np.clip(-pull[kinks.column], kinks.low, kinks.high)
        piecewise.dual[at] = dual * (piecewise.offset[at] == 0)
    return piecewise


def repair_columns(sub: Subproblem, trial: Certificate, progress: Progress) -> Certificate:
    return repair(hold_on_bounds(make_piecewise(sub)), sub.working.dual, trial, progress)
