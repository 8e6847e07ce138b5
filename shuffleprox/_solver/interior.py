"""The interior-point method; see interior.hpp."""

from typing import NamedTuple

import numpy as np

from shuffleprox import _core
from shuffleprox._solver import tuning
from shuffleprox._solver.newton import run, smoothed_kinks, typical_size
from shuffleprox._solver.piecewise import Piecewise, make_piecewise
from shuffleprox._solver.polish import polish
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.shape import Shape
from shuffleprox._solver.subproblem import Outcome, Status, Subproblem
from shuffleprox._solver.systems import ColumnSystem, make_system
from shuffleprox._typing import Array, Floats


class InteriorJob(NamedTuple):
    """See kernels.hpp."""

    guess: Floats
    low_weight: Floats
    high_weight: Floats
    barrier: float
    proximal_weight: Floats
    softness: Floats | None
    centre: Floats | None
    ample_scaling: float
    dual_room: float
    is_active: Array
    system: ColumnSystem | None  # None for the kernel's own


class InteriorPoint(NamedTuple):
    """Solves to `factor` times the goal, with weights exactly on their kinks."""

    factor: float = tuning.INTERIOR_FACTOR

    def supports(self, shape: Shape) -> bool:
        return True

    def cost(self, shape: Shape, n_rows: float) -> float:
        products = tuning.INTERIOR_PASSES * shape.pass_cost(n_rows) + shape.factor_cost(n_rows)
        return tuning.INTERIOR_STEPS * (products + tuning.ROW_COST * shape.n_columns)

    def solve(self, sub: Subproblem, progress: Progress) -> Outcome:
        piecewise, factor, max_steps = make_piecewise(sub), self.factor, tuning.MAX_INTERIOR_STEPS
        if not (sub.is_sampled or sub.is_whole):
            # Rows left out that tie with those drawn share their errors.
            factor *= len(sub.working.chosen) / sub.problem.design.data.n_weighted
            max_steps = tuning.MAX_PARTIAL_STEPS
        is_sharp = not sub.is_sampled and (sub.goal.is_exact or piecewise.kinks is not None)
        if is_sharp:
            factor = min(factor, tuning.SHARP_TOLERANCE / sub.goal.tol)
        job = _job(piecewise, progress)
        status, move = run(_core.interior, piecewise, job, factor, max_steps, progress)
        if not is_sharp or status not in (Status.SOLVED, Status.STALLED):
            return piecewise.outcome(status, move)
        is_flat = False
        # A diagonal L2 term leaves the model as precise as the gap.
        if not piecewise.curvature.any() and len(move) <= tuning.MAX_EXACT_COLUMNS + 1:
            move, is_flat = polish(piecewise, move, job.is_active)
        outcome = piecewise.outcome(status, move, job.is_active[piecewise.n_own :])
        return outcome._replace(is_flat=is_flat)


def _job(piecewise: Piecewise, progress: Progress) -> InteriorJob:
    sub, count, size = piecewise.subproblem, piecewise.n_own, len(piecewise.offset)
    unit, ranges = sub.problem.unit, (piecewise.high - piecewise.low)[:count]
    gap = sub.centre.bound * (sub.centre.share < 1) * sub.problem.n_rows
    barrier = typical_size(piecewise.offset[:count], 0.5, ranges)
    barrier = max(barrier, min(gap / size, unit), tuning.LEAST_BARRIER * unit)
    # Unweighted barrier terms would make extreme quantiles and uneven weights crawl.
    weights, loss = np.ones((2, size)), sub.working.targets.loss
    weights[:, :count] = np.sqrt([[-loss.low], [loss.high]])
    if sub.working.targets.weight is not None or piecewise.copies is not None:
        weights[:, :count] *= np.sqrt(ranges)
    weights[:, :count] /= weights[:, :count].mean()
    proximal_weight = piecewise.damping * (tuning.INTERIOR_PROXIMAL_WEIGHT * (barrier / unit))
    proximal_weight[sub.coordinates.collinear] *= tuning.COLLINEAR_PROXIMAL
    softness = centre = system = None
    if sub.is_sampled:
        softness, centre = np.zeros((2, size))
        weight, centre[:count] = smoothed_kinks(piecewise)
        softness[:count] = sub.smoothing / weight
    if piecewise.rows.n_columns > tuning.NARROW_COLUMNS and sub.coordinates.combinations is None:
        system = make_system(piecewise.rows, piecewise.row, piecewise.has_intercept, progress)
    return InteriorJob(
        _guess(piecewise),
        weights[0],
        weights[1],
        barrier,
        proximal_weight,
        softness,
        centre,
        tuning.AMPLE_SCALING / unit,
        piecewise.dual_room(),
        np.zeros(size, bool),
        None if type(system) is ColumnSystem else system,
    )


def _guess(piecewise: Piecewise) -> Floats:
    """The residuals, but as if the model were clear of each wall: a bound, or a huge cell's row."""
    sub, count, residual = piecewise.subproblem, piecewise.n_own, piecewise.offset
    if piecewise.kinks is None and sub.coordinates.wild is None:
        return residual
    spans, is_wall = piecewise.spans(), piecewise.low * piecewise.high == 0
    is_wall[:count] &= spans[:count] > tuning.WALL_SPAN * sub.problem.unit
    if piecewise.kinks is not None:
        spans[count:] = sub.problem.unit / piecewise.kinks.size
    side = np.where(piecewise.high == 0, 1.0, -1.0)
    return np.where(is_wall, side * np.maximum(side * residual, tuning.INSET * spans), residual)
