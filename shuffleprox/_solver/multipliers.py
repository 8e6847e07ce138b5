"""The method of multipliers with semismooth Newton steps; see multipliers.hpp."""

from typing import NamedTuple

import numpy as np

from shuffleprox import _core
from shuffleprox._solver import tuning
from shuffleprox._solver.newton import conclude, run, smoothed_kinks, typical_size
from shuffleprox._solver.piecewise import Piecewise, make_piecewise
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.shape import Shape
from shuffleprox._solver.subproblem import Outcome, Subproblem
from shuffleprox._typing import Floats


class MultipliersJob(NamedTuple):
    """See kernels.hpp."""

    penalty: Floats
    width: float
    softness: float
    is_single_stage: bool
    patience: int


class Multipliers(NamedTuple):
    """Gets near the optimum quickly, and reaches it if that takes at most `patience` more steps."""

    patience: int = 0
    is_warm: bool = False  # whether an earlier round has brought the model near

    def supports(self, shape: Shape) -> bool:
        most = tuning.MAX_SPARSE_MULTIPLIER_COLUMNS if shape.is_sparse else tuning.MAX_RANK_COLUMNS
        has_oblique_bounds = shape.has_bounds and not shape.is_plain
        is_unfit = shape.is_wild or has_oblique_bounds or shape.is_joint
        return shape.n_columns <= most and not is_unfit

    def cost(self, shape: Shape, n_rows: float) -> float:
        factoring = shape.dense_factor_cost(min(n_rows, 2 * shape.n_columns))
        return tuning.MULTIPLIER_STEPS * (shape.pass_cost(n_rows) + factoring)

    def solve(self, sub: Subproblem, progress: Progress) -> Outcome:
        piecewise, unit = make_piecewise(sub), sub.problem.unit
        n_all, count = sub.problem.n_rows, piecewise.n_own
        (penalty, dual), softness = smoothed_kinks(piecewise), sub.problem.task.loss.softness
        if not (is_curved := sub.problem.is_curved):
            piecewise.dual[:count] = dual
        n_active = min(tuning.ACTIVE_SHARE * n_all, tuning.DRAWN_ACTIVE_SHARE * count)
        width = 2 * typical_size(piecewise.offset[:count], n_active / count)
        kink_penalty = np.empty(0)
        if piecewise.lines is not None:
            kink_penalty = tuning.KINK_PENALTY * n_all * (unit / piecewise.spans()[count:]) ** 2
        # Rows that tie at their kink need only their dual values found. Those outside can follow
        # the working set's only if all of them come from one smoothing of the kinks.
        is_tied = self.is_warm and not sub.is_whole and width < tuning.TIED_WIDTH * sub.smoothing
        if is_curved and piecewise.lines is None:  # nothing needs smoothing
            width, is_tied = tuning.FINEST_TOLERANCE * softness, True
        elif is_curved:
            width, is_tied = softness, False
        elif is_tied:
            width, kink_penalty = sub.smoothing, kink_penalty * tuning.TIED_KINK_PENALTY
        else:
            width = max(width, tuning.LEAST_WIDTH * sub.smoothing)
        penalty = np.concatenate([penalty, kink_penalty])
        job = MultipliersJob(penalty, width, softness, is_tied, self.patience)
        limits = (tuning.MULTIPLIER_FACTOR, tuning.MAX_MULTIPLIER_STEPS)
        return conclude(
            piecewise, *run(_core.multipliers, _held(piecewise), job, *limits, progress)
        )


def _held(piecewise: Piecewise) -> Piecewise:
    """Along a direction that no row sees, the line search would follow rounding errors far."""
    coordinates, loss = piecewise.subproblem.coordinates, piecewise.subproblem.problem.task.loss
    flat = slice(-1) if coordinates.has_effects and loss.softness else coordinates.flat(loss)
    curvature = piecewise.curvature.copy()
    curvature[flat] += tuning.FLAT_CURVATURE * piecewise.damping[flat]
    return piecewise._replace(curvature=curvature)
