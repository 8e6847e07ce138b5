"""Dual coordinate ascent: cheap on wide data, but with no bound on its number of sweeps."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shuffleprox import _core
from shuffleprox._data.rows import Rows
from shuffleprox._problem import Penalty
from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import total_of
from shuffleprox._solver.elimination import Lines
from shuffleprox._solver.free_columns import drain, repair_columns, with_free_repair
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.shape import Shape
from shuffleprox._solver.subproblem import Outcome, Pieces, Status, Subproblem
from shuffleprox._typing import Floats, Indices


class Held(NamedTuple):
    """See Constraints in kernels.hpp."""

    lines: Lines
    low: Floats
    high: Floats
    multipliers: Floats


class AscentJob(NamedTuple):
    """See kernels.hpp."""

    model: Floats
    dual_sum: Floats
    constraints: Held | None
    variance: Floats
    proximal_weight: Floats
    has_intercept: bool
    average: bool
    target_gap: float
    max_visits: float
    seed: int


class DualAscent(NamedTuple):
    max_passes: float = tuning.FIRST_SWEEPS
    average: bool = False
    boost: float = 1.0  # of the proximal weight, which the policy adapts
    restores: bool = False  # see `_restore_feasibility`

    def supports(self, shape: Shape) -> bool:
        """A column without a penalty needs a dual sum of exactly 0, which takes a repair."""
        most_free = min(shape.n_columns / 2, tuning.MOST_SWEPT_FREE)
        is_held = shape.is_penalised and shape.n_free <= most_free
        return shape.is_joint or (is_held and shape.is_plain and not shape.is_exact)

    def cost(self, shape: Shape, n_rows: float) -> float:
        return tuning.LEAST_SWEEPS * shape.pass_cost(n_rows) + tuning.LEAST_ASCENT_COST

    def prepare(self, sub: Subproblem, progress: Progress) -> tuple[Penalty, AscentJob]:
        problem, coordinates, start = sub.problem, sub.coordinates, sub.centre.model
        design, n_all = problem.design, problem.n_rows
        columns, variance = coordinates.columns, coordinates.variance
        penalty = coordinates.penalty.only(columns)
        model = start.copy() if columns is None else start[np.append(columns, -1)]
        dual_sum, held = coordinates.plain_gradient(total_of(sub.sums).reshape(start.shape)), None
        if (constraints := penalty.constraints) is not None:
            multipliers = np.zeros((len(constraints.limit), *problem.task.outputs))
            if sub.centre.multipliers is not None:
                multipliers = constraints.admit(sub.centre.multipliers)
            low = np.where(constraints.is_equality, constraints.limit, -np.inf)
            held = Held(constraints.lines_on(columns), low, constraints.limit, multipliers)
            pull = multipliers.T @ constraints.matrix
            dual_sum, variance = dual_sum.copy(), np.where(variance > 0, variance, variance.mean())
            dual_sum[:-1] += pull.T if columns is None else pull.T[columns]
        if coordinates.shift is not None:
            model[-1] += coordinates.shift @ start[:-1]
        if penalty.l1 > 0:
            # Rare columns, which L1 mostly holds at 0, would otherwise shorten every row's step.
            entry = math.sqrt(design.columns.plain.variance.sum() / design.row_size)
            variance = variance + tuning.L1_VARIANCE * penalty.l1s * entry
        target = tuning.FIRST_ASCENT_GAP * problem.unit
        if sub.centre.evidence.mass:
            reduced = tuning.ASCENT_REDUCTION * sub.goal.shortfall(sub.centre)
            target = max(reduced, tuning.ASCENT_FACTOR * sub.goal.gap(sub.centre.objective))
        return penalty.times(n_all), AscentJob(
            model,
            dual_sum,
            held,
            variance,
            np.full(problem.task.loss.n_outputs, sub.proximal_weight * n_all / problem.unit),
            design.fit_intercept,
            self.average,
            n_all * target,
            n_all * min(self.max_passes, progress.passes_left - 1),
            sub.seed,
        )

    def solve(self, sub: Subproblem, progress: Progress) -> Outcome:
        problem, n_all = sub.problem, sub.problem.n_rows
        rows, position = sub.place_rows(prefers_copy=False)
        pieces = sub.pieces(position, sub.working.targets.y)
        penalty, job = self.prepare(sub, progress)
        softness = sub.softness_of_pieces()
        outside = job.dual_sum[-1] - pieces.dual.sum()
        dual_sum, before = job.dual_sum.copy(), pieces.dual.copy()
        status, visits = _core.ascend(rows, penalty, pieces, softness, job, progress.poll)
        progress.spend(visits / n_all)

        def new_sum() -> Floats:
            return dual_sum + rows.combine(pieces.dual - before, pieces.row)

        if self.restores:
            latest = job._replace(dual_sum=new_sum())
            _restore_feasibility(rows, penalty, pieces, latest, progress, n_all)
        if sub.coordinates.may_recede(problem.task.loss):
            drain(sub, rows, pieces, new_sum())
        if job.has_intercept and softness is None and status == Status.SOLVED:
            _free_stuck_intercept(job.model, rows, pieces, outside)
        if job.has_intercept:
            balance(pieces.dual, pieces.low, pieces.high, outside + pieces.dual.sum())
        if problem.task.loss.one_sided and penalty.is_unlimited and softness is None:
            _stretch(job.model, rows, pieces)
        model = model_out(sub, job.model)
        n_free = int(np.count_nonzero((pieces.low < pieces.dual) & (pieces.dual < pieces.high)))
        mass = float(np.abs(pieces.dual).sum()) / n_all
        outcome = Outcome(
            Status(status), model, sub.for_rows(pieces.dual), n_free=n_free, mass=mass
        )
        if job.constraints is not None:
            outcome = outcome._replace(multipliers=job.constraints.multipliers)
        return with_free_repair(outcome, sub, repair_columns)


def _restore_feasibility(
    rows: Rows, penalty: Penalty, pieces: Pieces, job: AscentJob, progress: Progress, n_all: int
) -> None:
    """Under L1 alone, the proof charges every weight for the worst excess of any column's pull.

    With targets and weights of 0, sweeps over the rows at their kink only remove the excesses,
    which takes few of them (the feasibility polishing of Applegate et al. 2025).
    """
    is_free = (pieces.low < pieces.dual) & (pieces.dual < pieces.high)
    free = Pieces._make(field[is_free] for field in pieces._replace(y=0 * pieces.y))
    n_visits = min(tuning.RESTORING_SWEEPS * len(free.y), n_all * (progress.passes_left - 1))
    if n_visits <= 0:
        return
    # An excess costs the same in a column of any size, so large ones are damped less.
    variance = np.sqrt(np.median(job.variance)) * np.sqrt(job.variance)
    job = job._replace(model=0 * job.model, variance=variance, average=False, max_visits=n_visits)
    job = job._replace(target_gap=tuning.RESTORING_FACTOR * job.target_gap)
    progress.spend(_core.ascend(rows, penalty, free, None, job, progress.poll)[1] / n_all)
    pieces.dual[is_free] = free.dual


def model_out(sub: Subproblem, model: Floats) -> Floats:
    """From the kernel's coordinates."""
    model = np.ascontiguousarray(sub.coordinates.lift(model.T, sub.problem.n_columns).T)
    if sub.coordinates.shift is not None:
        model[-1] -= sub.coordinates.shift @ model[:-1]
    return model


def balance(dual: Floats, low: Floats, high: Floats, excess: float) -> None:
    """Take `excess` from the dual values, whose sum must be 0 for a free intercept.

    Rows at their kink can give way at almost no cost to the bound, so they are asked first.
    """
    room = np.minimum(dual - low, high - dual)
    if room.sum() < abs(excess):
        room = np.maximum(dual * np.sign(excess), 0.0)
    if total := room.sum():
        dual -= room * (min(max(excess, -total), total) / total)


def _free_stuck_intercept(model: Floats, rows: Rows, pieces: Pieces, outside: float) -> None:
    """With next to no rows at their kink, sweeps move the intercept by only 1 / n at a time.

    It then goes straight to its best value, and the dual values to their subgradients.
    """
    low, high, dual = pieces.low, pieces.high, pieces.dual
    if np.minimum(dual - low, high - dual).sum() >= abs(outside + dual.sum()):
        return
    kinks = pieces.y - rows.multiply(model, pieces.row)
    order = np.argsort(kinks, kind="stable")
    slopes = outside + low.sum() + np.cumsum((high - low)[order])
    if 0 < (at := int(np.searchsorted(slopes, 0.0))) < len(order):
        model[-1] += kinks[order[at]]
        dual[:] = low
        dual[order[: at + 1]] = high[order[: at + 1]]
        dual[order[at]] -= slopes[at]


def _stretch(model: Floats, rows: Rows, pieces: Pieces) -> None:
    def margins(free: Indices) -> Floats:
        return rows.multiply(model, pieces.row[free]) * pieces.y[free]

    model *= find_stretch(np.abs(pieces.dual), pieces.high - pieces.low, margins)


def find_stretch(size: Floats, room: Floats, margins: Callable[[Indices], Floats]) -> float:
    """The factor up to which the hinge losses that a larger model saves outweigh its penalty.

    On nearly separable data a tiny shortfall in the margins is most of the objective.
    """
    free = np.flatnonzero((size > 0) & (size < room))
    if size[free].sum() > tuning.SEPARABLE_MASS * room[free].sum():
        return 1.0
    margin = margins(free)
    # The penalty's slope along the model is about the sum of the dual values' sizes.
    order = np.argsort(margin)
    crossing = np.searchsorted(np.cumsum(room[free][order]), size[free].sum())
    is_near = crossing < len(free) and 1 / tuning.MOST_STRETCH < margin[order[crossing]] < 1
    return 1 / float(margin[order[crossing]]) if is_near else 1.0
