"""The interior-point method; see interior.hpp."""

from typing import NamedTuple

import numpy as np

from shuffleprox import _core
from shuffleprox._solver import tuning
from shuffleprox._solver.face import least_on_face
from shuffleprox._solver.newton import conclude, run, smoothed_kinks, typical_size
from shuffleprox._solver.piecewise import Piecewise, make_piecewise
from shuffleprox._solver.polish import polish
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.shape import Shape
from shuffleprox._solver.subproblem import Outcome, Status, Subproblem
from shuffleprox._solver.systems import ColumnSystem
from shuffleprox._typing import Array, Floats, Indices


class InteriorJob(NamedTuple):
    """See kernels.hpp."""

    guess: Floats
    low_weight: Floats
    high_weight: Floats
    barrier: float
    proximal_weight: Floats
    ample_scaling: float
    dual_room: float
    is_active: Array
    system: object  # None for the kernel's own


class InteriorPoint(NamedTuple):
    """Solves to `factor` times the goal, with weights exactly on their kinks."""

    factor: float = tuning.INTERIOR_FACTOR

    def supports(self, shape: Shape) -> bool:
        return True

    def cost(self, shape: Shape, n_rows: float) -> float:
        products = tuning.INTERIOR_PASSES * shape.pass_cost(n_rows) + shape.factor_cost(n_rows)
        return tuning.INTERIOR_STEPS * (products + tuning.ROW_COST * shape.n_columns)

    def limits(self, sub: Subproblem, has_kinks: bool) -> tuple[float, int, bool]:
        """The factor of the goal, the most steps, and whether it must find the active pieces."""
        factor, max_steps = self.factor, tuning.MAX_INTERIOR_STEPS
        if not (sub.is_sampled or sub.is_whole):
            # Rows left out that tie with those drawn share their errors.
            factor *= len(sub.working.chosen) / sub.problem.design.data.n_weighted
            if not sub.problem.task.loss.is_joint:  # whose many ties take more steps with any rows
                max_steps = tuning.MAX_PARTIAL_STEPS
        # A curved loss can end on a sample, and comes here only when precision is the point.
        has_kinks |= sub.coordinates.may_recede(sub.problem.task.loss)
        is_sharp = sub.problem.is_curved or (
            not sub.is_sampled and (sub.goal.is_exact or has_kinks)
        )
        if is_sharp:
            factor = min(factor, tuning.SHARP_TOLERANCE / sub.goal.tol)
        return factor, max_steps, is_sharp

    def loosened(self, job: InteriorJob) -> InteriorJob:
        """Constraints, tangled columns and near ties can call for a long move that few rows see.

        So each repeat damps it less.
        """
        share = max(self.factor / tuning.INTERIOR_FACTOR, tuning.LEAST_DAMPING)
        return job._replace(proximal_weight=share * job.proximal_weight)

    def solve(self, sub: Subproblem, progress: Progress) -> Outcome:
        piecewise = make_piecewise(sub)
        factor, max_steps, is_sharp = self.limits(sub, piecewise.lines is not None)
        guess, system = guess_residuals(piecewise), _system(piecewise, progress)
        piecewise = piecewise._replace(system=system)
        flat = sub.coordinates.flat(sub.problem.task.loss)
        piecewise, job = make_job(piecewise, guess, piecewise.dual_room(), system, flat)
        job = self.loosened(job)
        status, move = run(_core.interior, piecewise, job, factor, max_steps, progress)
        if not is_sharp or status not in (Status.SOLVED, Status.STALLED):
            return conclude(piecewise, status, move)
        piecewise.release(move, job.is_active)
        # Curvature leaves the model as precise as the gap, and only one optimum.
        is_flat, is_curved = False, piecewise.curvature[: max(len(move) - 1, 1)].all()
        may_tie = sub.goal.is_canonical and not is_curved
        if may_tie and sub.coordinates.is_absorbed:
            if piecewise.softness is None:
                move = least_on_face(
                    piecewise, system or piecewise.make_system(progress), move, job
                )
        elif may_tie and len(move) <= tuning.MAX_EXACT_COLUMNS + 1:
            move, is_flat = polish(piecewise, move, job.is_active)
        outcome = conclude(piecewise, status, move, job.is_active[piecewise.n_held :])
        return outcome._replace(is_flat=is_flat)


def _system(piecewise: Piecewise, progress: Progress) -> ColumnSystem | None:
    if (
        piecewise.rows.n_columns <= tuning.NARROW_COLUMNS
        or piecewise.subproblem.coordinates.is_oblique
    ):
        return None
    system = piecewise.make_system(progress)
    system.may_be_rough = True
    return None if type(system.inner) is ColumnSystem else system


def make_job(
    piecewise: Piecewise, guess: Floats, dual_room: float, system: object, flat: Indices
) -> tuple[Piecewise, InteriorJob]:
    """With the problem, whose kinks are smoothed if it is a sample. `flat` are the coordinates
    that may take part in a direction which only the barrier moves."""
    sub, count, size = piecewise.subproblem, piecewise.n_own, len(piecewise.offset)
    unit, ranges = sub.problem.unit, (piecewise.high - piecewise.low)[:count]
    if piecewise.softness is not None:
        ranges = np.minimum(ranges, unit / piecewise.softness[:count])
    gap = sub.centre.bound * (sub.centre.share < 1) * sub.problem.n_rows
    barrier = typical_size(piecewise.offset[:count], 0.5, ranges)
    barrier = max(barrier, min(gap / size, unit), tuning.LEAST_BARRIER * unit)
    if sub.problem.task.loss.is_joint and sub.centre.share >= 1:
        barrier = max(barrier, tuning.UNPROVED_BARRIER)
    # Unweighted barrier terms would make extreme quantiles and uneven weights crawl.
    weights, loss = np.ones((2, size)), sub.working.targets.loss.usual(unit)
    weights[:, :count] = np.sqrt([[-loss.low], [loss.high]])
    if sub.working.targets.weight is not None or piecewise.copies is not None:
        weights[:, :count] *= np.sqrt(ranges)
    weights[:, :count] /= weights[:, :count].mean()
    proximal_weight = piecewise.damping * (tuning.INTERIOR_PROXIMAL_WEIGHT * (barrier / unit))
    proximal_weight[flat] *= tuning.COLLINEAR_PROXIMAL
    if sub.is_sampled and piecewise.softness is None:
        softness, centre = np.zeros((2, size))
        weight, centre[:count] = smoothed_kinks(piecewise)
        softness[:count] = sub.smoothing / weight
        piecewise = piecewise._replace(softness=softness, centre=centre)
    return piecewise, InteriorJob(
        guess,
        weights[0],
        weights[1],
        barrier,
        proximal_weight,
        tuning.AMPLE_SCALING / unit,
        dual_room,
        np.zeros(size, bool),
        system,
    )


def guess_residuals(piecewise: Piecewise) -> Floats:
    """The residuals, but as if the model were clear of each wall: a bound, or a huge cell's row."""
    sub, count, residual = piecewise.subproblem, piecewise.n_own, piecewise.offset
    if piecewise.lines is None and sub.coordinates.wild is None:
        return residual
    spans, is_wall = piecewise.spans(), piecewise.low * piecewise.high == 0
    is_wall[:count] &= spans[:count] > tuning.WALL_SPAN * sub.problem.unit
    if piecewise.kinks is not None:
        spans[piecewise.n_held :] = sub.problem.unit / piecewise.kinks.size
    if piecewise.walls is not None:
        spans[count : piecewise.n_held] = sub.problem.unit / piecewise.walls.size
        residual = residual.copy()
        residual[count : piecewise.n_held] *= is_wall[count : piecewise.n_held]
    side = np.where(piecewise.high == 0, 1.0, -1.0)
    clearance = np.maximum(side * residual, tuning.INSET * spans)
    return np.where(is_wall, side * clearance, residual)
