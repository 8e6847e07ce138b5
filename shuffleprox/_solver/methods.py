"""The two second-order methods, and the interface that every method has."""

from typing import NamedTuple, Protocol

import numpy as np

from shuffleprox import _core
from shuffleprox._solver import tuning
from shuffleprox._solver.piecewise import Piecewise, make_piecewise
from shuffleprox._solver.polish import polish
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.shape import Shape
from shuffleprox._solver.subproblem import Outcome, Status, Subproblem
from shuffleprox._solver.systems import ColumnSystem, make_system
from shuffleprox._typing import Array, Floats


class Method(Protocol):
    def supports(self, shape: Shape) -> bool: ...

    def cost(self, shape: Shape, n_rows: float) -> float:
        """Of solving on a working set of that size."""

    def solve(self, sub: Subproblem, progress: Progress) -> Outcome: ...


class MultipliersJob(NamedTuple):
    """See kernels.hpp."""

    penalty: Floats
    width: float
    is_single_stage: bool
    patience: int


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


def _typical(values: Array, level: float, factors: Array | None = None) -> float:
    """Roughly that quantile of the values' sizes."""
    some = slice(None, None, len(values) // tuning.QUANTILE_SAMPLE + 1)
    sizes = np.abs(values[some]) if factors is None else np.abs(values[some]) * factors[some]
    rank = int(level * (len(sizes) - 1))
    sizes.partition(rank)
    return float(sizes[rank])


def _run(
    kernel, piecewise: Piecewise, factor: float, job: tuple, max_steps: int, progress: Progress
) -> tuple[Status, Floats]:
    """Solve to that factor times the goal."""
    sub, move = piecewise.subproblem, np.zeros(len(piecewise.gradient))
    n_all = sub.problem.design.data.n_rows
    passes_each = max(len(sub.working.index), 1) / n_all
    limit = int(min(max_steps, (progress.passes_left - 1) / passes_each))
    if limit < 1:
        return Status.ITERATION_LIMIT, move
    target = sub.goal.target(sub.centre, factor, n_all)
    status, count = kernel(piecewise, target, job, move, piecewise.dual, limit, progress.poll)
    progress.spend(count * passes_each)
    return Status(status), move


def _smoothing(piecewise: Piecewise) -> tuple[Floats, Floats]:
    """As in `smooth_duals`: each row's weight, and its dual value at its kink."""
    sub, count = piecewise.subproblem, len(piecewise.own.y)
    loss, weight = sub.working.targets.loss, sub.working.targets.weight
    weight = np.ones(count) if weight is None else sub.for_pieces(weight)
    middle = 0.5 if loss.one_sided or loss.epsilon else loss.quantile
    low, high = piecewise.low[:count], piecewise.high[:count]
    return weight if piecewise.copies is None else weight * piecewise.copies, low + middle * (
        high - low
    )


class Multipliers(NamedTuple):
    """Gets near the optimum quickly, and reaches it if that takes at most `patience` more steps."""

    patience: int = 0
    is_warm: bool = False  # whether an earlier round has brought the model near

    def supports(self, shape: Shape) -> bool:
        most = tuning.MAX_SPARSE_MULTIPLIER_COLUMNS if shape.is_sparse else tuning.MAX_RANK_COLUMNS
        return (
            shape.n_columns <= most
            and not shape.is_wild
            and (shape.is_plain or not shape.has_bounds)
        )

    def cost(self, shape: Shape, n_rows: float) -> float:
        factoring = shape.factor_cost(min(n_rows, 2 * shape.n_columns))
        return tuning.MULTIPLIER_STEPS * (shape.pass_cost(n_rows) + factoring)

    def solve(self, sub: Subproblem, progress: Progress) -> Outcome:
        piecewise, unit = make_piecewise(sub), sub.problem.scale.unit
        n_all, count = sub.problem.design.data.n_rows, len(piecewise.own.y)
        penalty, piecewise.dual[:count] = _smoothing(piecewise)
        n_active = min(tuning.ACTIVE_SHARE * n_all, tuning.DRAWN_ACTIVE_SHARE * count)
        width = 2 * _typical(piecewise.offset[:count], n_active / count)
        kink_penalty = np.empty(0)
        if piecewise.kinks is not None:
            kink_penalty = tuning.KINK_PENALTY * n_all * (unit / piecewise.spans()[count:]) ** 2
        # Rows that tie at their kink need only their dual values found. Those outside can follow
        # the working set's only if all of them come from one smoothing of the kinks.
        is_tied = self.is_warm and not sub.is_whole and width < tuning.TIED_WIDTH * sub.smoothing
        if is_tied:
            width, kink_penalty = sub.smoothing, kink_penalty * tuning.TIED_KINK_PENALTY
        else:
            width = max(width, 4 * sub.smoothing)
        job = MultipliersJob(np.concatenate([penalty, kink_penalty]), width, is_tied, self.patience)
        return piecewise.outcome(
            *_run(
                _core.multipliers,
                piecewise,
                tuning.MULTIPLIER_FACTOR,
                job,
                tuning.MAX_MULTIPLIER_STEPS,
                progress,
            )
        )


class InteriorPoint(NamedTuple):
    """Solves to `factor` times the goal, with weights exactly on their kinks."""

    factor: float = tuning.INTERIOR_FACTOR

    def supports(self, shape: Shape) -> bool:
        return True

    def cost(self, shape: Shape, n_rows: float) -> float:
        products = tuning.INTERIOR_PASSES * shape.pass_cost(n_rows) + shape.factor_cost(n_rows)
        return tuning.INTERIOR_STEPS * (products + tuning.ROW_COST * shape.n_columns)

    def solve(self, sub: Subproblem, progress: Progress) -> Outcome:
        piecewise = make_piecewise(sub)
        is_sampled = sub.smoothing > 0 and not sub.is_whole
        # Only a very small gap tells the pieces on their kink from those near it.
        is_sharp = not is_sampled and (sub.goal.is_exact or piecewise.kinks is not None)
        is_wild = sub.coordinates.wild is not None
        spans = piecewise.spans() if is_sharp or is_wild or piecewise.kinks is not None else None
        job = self._job(piecewise, spans, progress)
        # Rows left out that tie with those drawn share their errors.
        factor = self.factor * (
            1 if is_sampled else len(sub.working.index) / sub.problem.design.data.n_weighted
        )
        factor = min(factor, tuning.SHARP_TOLERANCE / sub.goal.tol) if is_sharp else factor
        max_steps = (
            tuning.MAX_INTERIOR_STEPS if sub.is_whole or is_sampled else tuning.MAX_PARTIAL_STEPS
        )
        status, move = _run(_core.interior, piecewise, factor, job, max_steps, progress)
        if spans is None or not is_sharp or status not in (Status.SOLVED, Status.STALLED):
            return piecewise.outcome(status, move)
        if (piecewise.is_linear or piecewise.squares is not None) and len(
            move
        ) <= tuning.MAX_EXACT_COLUMNS + 1:
            move = polish(piecewise, move, job.is_active, spans)
        return piecewise.outcome(status, move, job.is_active[len(piecewise.own.y) :])

    @staticmethod
    def _job(piecewise: Piecewise, spans: Floats | None, progress: Progress) -> InteriorJob:
        sub, count, guess = piecewise.subproblem, len(piecewise.own.y), piecewise.offset
        unit, low, high = sub.problem.scale.unit, piecewise.low, piecewise.high
        gap = sub.centre.bound * (sub.centre.share < 1) * sub.problem.design.data.n_rows
        barrier = _typical(guess[:count], 0.5, high[:count] - low[:count])
        barrier = max(barrier, min(gap / len(guess), unit), tuning.LEAST_BARRIER * unit)
        if spans is not None:
            # A wall, be it a bound or a row with a huge cell, starts as if the model were clear.
            is_wall = (low * high == 0) & (spans > tuning.WALL_SPAN * unit)
            is_wall[count:] = (low * high == 0)[count:]
            if piecewise.kinks is not None:
                spans = np.concatenate([spans[:count], unit / piecewise.kinks.size])
            side = np.where(high == 0, 1.0, -1.0)
            guess = np.where(is_wall, side * np.maximum(side * guess, tuning.INSET * spans), guess)
        softness = centre = None
        if sub.smoothing > 0 and not sub.is_whole:
            softness, centre = np.zeros((2, len(guess)))
            weight, centre[:count] = _smoothing(piecewise)
            softness[:count] = sub.smoothing / weight
        system = None
        if (
            piecewise.rows.n_columns > tuning.NARROW_COLUMNS
            and sub.coordinates.combinations is None
        ):
            system = make_system(piecewise.rows, piecewise.row, piecewise.has_intercept, progress)
        system = None if type(system) is ColumnSystem else system
        proximal_weight = piecewise.damping * (tuning.INTERIOR_PROXIMAL_WEIGHT / unit)
        proximal_weight[sub.coordinates.collinear] *= tuning.COLLINEAR_PROXIMAL
        weights, loss = np.ones((2, len(guess))), sub.working.targets.loss
        weights[:, :count] = np.sqrt([[-loss.low], [loss.high]])
        if sub.working.targets.weight is not None or piecewise.copies is not None:
            weights[:, :count] *= np.sqrt((high - low)[:count])
        weights[:, :count] /= weights[:, :count].mean()
        return InteriorJob(
            guess,
            *weights,
            barrier,
            proximal_weight,
            softness,
            centre,
            tuning.AMPLE_SCALING / unit,
            piecewise.dual_room(),
            np.zeros(len(guess), bool),
            system,
        )
