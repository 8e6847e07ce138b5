"""What the two second-order methods share."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from shuffleprox._solver import tuning
from shuffleprox._solver.piecewise import Piecewise, make_piecewise
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.repair import repair
from shuffleprox._solver.shape import Shape
from shuffleprox._solver.subproblem import Outcome, Status, Subproblem
from shuffleprox._typing import Array, Floats

Kernel = Callable[..., tuple[int, int]]


def typical_size(values: Array, level: float, factors: Array | None = None) -> float:
    """Roughly that quantile of the values' sizes."""
    some = slice(None, None, len(values) // tuning.QUANTILE_SAMPLE + 1)
    sizes = np.abs(values[some]) if factors is None else np.abs(values[some]) * factors[some]
    rank = int(level * (len(sizes) - 1))
    sizes.partition(rank)
    return float(sizes[rank])


def run(
    kernel: Kernel,
    piecewise: Piecewise,
    job: tuple,
    factor: float,
    max_steps: int,
    progress: Progress,
) -> tuple[Status, Floats]:
    """Solve to that factor times the goal."""
    sub, move = piecewise.subproblem, np.zeros(len(piecewise.gradient))
    n_all = sub.problem.n_rows
    passes_each = max(len(sub.working.chosen), 1) / n_all
    limit = int(min(max_steps, (progress.passes_left - 1) / passes_each))
    if limit < 1:
        return Status.ITERATION_LIMIT, move
    target = sub.goal.target(sub.centre, factor, n_all)
    status, count = kernel(piecewise, target, job, move, piecewise.dual, limit, progress.poll)
    progress.spend(count * passes_each)
    return Status(status), move


def conclude(
    piecewise: Piecewise, status: Status, move: Floats, on_kink: Array | None = None
) -> Outcome:
    """The outcome, with the means to repair its dual values."""
    outcome = piecewise.outcome(status, move, on_kink)
    if outcome.model is piecewise.subproblem.centre.model:  # as the method broke down
        return outcome
    return outcome._replace(repair=partial(repair, piecewise, outcome.dual))


class Proof(NamedTuple):
    """The method for a model that lacks only the repair of its dual values."""

    def supports(self, shape: Shape) -> bool:
        return shape.is_curved and shape.is_smooth and not shape.is_classifier

    def cost(self, shape: Shape, n_rows: float) -> float:
        return shape.factor_cost(n_rows)

    def solve(self, sub: Subproblem, progress: Progress) -> Outcome:
        piecewise = make_piecewise(sub)
        return conclude(piecewise, Status.SOLVED, np.zeros(len(piecewise.gradient)))


def smoothed_kinks(piecewise: Piecewise) -> tuple[Floats, Floats]:
    """As in `smooth_duals`: each row's weight, and its dual value at its kink."""
    sub, count = piecewise.subproblem, piecewise.n_own
    loss, weight = sub.working.targets.loss, sub.working.targets.weight
    weight = np.ones(count) if weight is None else sub.for_pieces(weight)
    middle = 0.5 if loss.one_sided or loss.epsilon else loss.quantile
    low, high = piecewise.low[:count], piecewise.high[:count]
    copies = 1.0 if piecewise.copies is None else piecewise.copies
    return weight * copies, low + middle * (high - low)
