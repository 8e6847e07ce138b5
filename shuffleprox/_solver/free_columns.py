"""Repairs the sums of only the columns that have no penalty, for methods that cannot do so.

The other columns' sums move a little, which their penalty absorbs.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shuffleprox._data.rows import Rows
from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import Certificate
from shuffleprox._solver.piecewise import Piecewise, make_piecewise
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.repair import repair
from shuffleprox._solver.subproblem import Outcome, Pieces, Subproblem
from shuffleprox._solver.systems import ColumnSystem
from shuffleprox._typing import Floats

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


def drain(sub: Subproblem, rows: Rows, pieces: Pieces, dual_sum: Floats) -> None:
    """In place, empty the dual values of rows that a classifier's free columns can separate.

    Sweeps only shrink those, and the proof needs them to be 0. They are the ones that a repair
    would take whole. `dual_sum` is over all the rows, in the subproblem's coordinates.
    """
    loose, dual = sub.coordinates.loose, pieces.dual
    if not sub.problem.task.loss.one_sided or len(loose) == 0:
        return
    used = np.flatnonzero(dual)
    rows, excess = rows.take(pieces.row[used], loose), dual_sum[np.append(loose, -1)]
    system = ColumnSystem(rows, None, sub.problem.design.fit_intercept, Progress(math.inf))
    values, width = dual[used], (pieces.high - pieces.low)[used]
    for _ in range(tuning.MAX_DRAINS):
        room = abs(values) * np.maximum(1 - abs(values) / width, tuning.END_ROOM)
        ridge = tuning.FLAT_CURVATURE * system.squares(room)
        if not system.factor(room, ridge + (ridge == 0)):
            break
        change = system.solve(-excess, 0.0)[1]
        is_taken = -change * np.sign(values) > tuning.ALL_TAKEN * abs(values)
        if not is_taken.any():
            break
        excess -= rows.combine(values * is_taken)
        values[is_taken] = 0.0
    dual[used] = values


def hold_on_bounds(piecewise: Piecewise) -> Piecewise:
    """In place, each bound that its weight is on takes the multiplier that the sums call for."""
    if (kinks := piecewise.kinks) is not None:
        sub, at = piecewise.subproblem, slice(piecewise.n_held, None)
        pull = sub.centre.evidence.dual_sum[:-1]
        if (constraints := sub.problem.penalty.constraints) is not None:
            pull = pull + sub.centre.multipliers @ constraints.matrix
        dual = np.clip(-pull[kinks.column], kinks.low, kinks.high)
        is_on_bound = piecewise.offset[at] == 0
        piecewise.dual[at] = dual * is_on_bound
    return piecewise


def repair_columns(sub: Subproblem, trial: Certificate, progress: Progress) -> Certificate:
    return repair(hold_on_bounds(make_piecewise(sub)), sub.working.dual, trial, progress)
