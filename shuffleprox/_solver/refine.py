"""Takes a model to a certified optimum, by whichever method is cheaper for the data's shape."""

import math

from shuffleprox._solver.canonical import project_wide
from shuffleprox._solver.certificate import Certificate
from shuffleprox._solver.linear import MAX_FACTOR_SIZE, iteration_cost
from shuffleprox._solver.newton_rounds import NewtonRounds
from shuffleprox._solver.rounds import Rounds
from shuffleprox._solver.sweeps import sweep_rounds
from shuffleprox._typing import Floats

# Sweeps seldom finish in fewer passes than this, or in fewer nanoseconds.
_LEAST_SWEEPS = 40
_LEAST_COST = 3e6


def refine(rounds: Rounds, model: Floats) -> tuple[Certificate, bool]:
    """The final certificate, and whether it meets the goal."""
    problem, progress, goal = rounds.problem, rounds.progress, rounds.goal
    design = problem.design
    sweeps_first = not _newton_is_due(rounds, design.data.n_columns, 0.0)
    if sweeps_first and progress.passes_left > 1:
        sweep_rounds(
            rounds,
            model,
            lambda: _newton_is_due(rounds, len(rounds.live_frame().variance), progress.passes),
        )
    else:
        rounds.current = rounds.scan(model, stage="shuffle")
    if not rounds.is_over(rounds.current):
        NewtonRounds(rounds, is_near=sweeps_first).run()

    if goal.is_met(rounds.current):
        result = rounds.current
        is_wide = not design.can_rotate and design.data.n_columns >= rounds.n_rows
        if problem.penalty.is_absent and is_wide and design.data.in_memory:
            least = rounds.scan(project_wide(result.model, design, progress))
            result = least if goal.is_met(least) else result
        return result, True
    best = rounds.best
    best = best._replace(gap=max(min(best.gap, best.objective - rounds.lower_bound), 0.0))
    # The estimate of the rounding error is a typical one, which a solver may not quite reach.
    return best, goal.is_met(best) or best.gap + best.rounding <= goal.allowance(best, 16.0)


def _newton_is_due(rounds: Rounds, n_columns: int, n_swept: float) -> bool:
    """Whether sweeps would cost, or have now cost, as much as a second-order solve will.

    Switching then takes at most about twice the time of whichever is the better method.
    """
    design, penalty = rounds.problem.design, rounds.problem.penalty
    if penalty.l1 == penalty.l2 == 0:
        return True  # sweeps never make the dual values exactly feasible, as they must then be
    n_rows = min(rounds.n_rows, 2 * rounds.dimension)
    if design.data.is_sparse and min(n_rows, n_columns) > MAX_FACTOR_SIZE:
        return False
    row_size = min(design.row_size * math.sqrt(n_columns / design.data.n_columns), n_columns)
    cost = 25 * iteration_cost(n_rows, n_columns, row_size)
    is_affordable = cost <= (n_swept + _LEAST_SWEEPS) * rounds.pass_cost + _LEAST_COST
    return is_affordable or n_swept > max(rounds.progress.passes_left, 100)
