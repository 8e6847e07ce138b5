"""A round's plan and its report, and the plans of each kind.

A sampled round brings the model near the optimum, from rows that stand for all the others. An exact
round solves on the rows near their kink, and is the last if no other row changes sides.
"""

import math
from typing import NamedTuple

from shuffleprox._solver import tuning
from shuffleprox._solver.interior import InteriorPoint
from shuffleprox._solver.multipliers import Multipliers
from shuffleprox._solver.shape import Shape
from shuffleprox._solver.subproblem import Method, Status


class Plan(NamedTuple):
    method: Method
    size: float  # of the working set
    dimension: int  # about how many rows lie on their kink at the optimum, ties aside
    is_sampled: bool = False  # whether the rows drawn stand for those left out
    pins: bool = True  # whether the violators are drawn too
    proximal_weight: float = 0.0
    least_weight: float = math.inf  # the least proximal weight so far, but for 0
    # Where too many rows tie to draw them all, a joint round is one step of the method of
    # multipliers: a term must lead by this much to take all of its row's weight at once.
    softness: float = 0.0
    effort: float = 1.0  # multiplies the size of a sampled working set
    tries_multipliers: bool = True
    resettles: bool = False  # whether to find the coordinates anew, from the rows drawn
    is_band: bool = False  # whether only the nearest rows are drawn, as the model is surely close
    least_gap: float = math.inf
    n_idle: int = 0  # rounds in a row that gained nothing
    n_short: int = 0  # those among them that lacked rows, and so say nothing of the columns

    def can_finish(self, shape: Shape) -> bool:
        """A sampled round leaves weights only near their kinks, and the model only near exact."""
        if shape.is_curved:
            return shape.is_smooth or not isinstance(self.method, Multipliers)
        return not self.is_sampled or (shape.is_smooth and not (shape.is_exact or shape.is_joint))


class Report(NamedTuple):
    """What a round did. Objectives and gaps are means over the rows."""

    status: Status
    n_drawn: int
    n_columns: int
    is_screened: bool  # whether some columns were left out
    n_free: int  # see Outcome, as for `overshoot` and `mass`
    n_violators: int
    n_missed: int  # violators that were not drawn
    overshoot: float
    mass: float
    objective: float
    rise: float  # in the objective, beyond what rounding and smoothing explain
    best_objective: float  # before this round
    gap: float
    row_gap: float
    goal: float
    is_met: bool
    is_excused: bool
    passes: float  # so far
    passes_left: float


def few_rows(dimension: float) -> float:
    """Enough rows to hold those on their kink, when the model is near the optimum."""
    return tuning.ROWS_PER_DIMENSION * dimension + tuning.SPARE_ROWS


def fitting_size(wanted: float, share: float, shape: Shape) -> float:
    """That many rows, or the most that fit, or all if they are at least that share of all."""
    if wanted >= share * shape.n_rows and shape.n_rows <= shape.max_rows_in_place:
        return shape.n_rows
    return min(wanted, shape.max_rows)


def plan_cost(plan: Plan, shape: Shape) -> float:
    return plan.method.cost(shape, plan.size) + shape.round_cost()


def sample_size(shape: Shape, dimension: int, effort: float = 1.0) -> float:
    size = effort * tuning.SAMPLED_FACTOR * math.sqrt(shape.n_rows * dimension)
    return fitting_size(size, tuning.SAMPLED_SHARE, shape)


def exact_plan(plan: Plan, shape: Shape, size: float) -> Plan:
    if shape.is_curved:  # no row keeps its dual value, so only a sample can stand for them
        return sampled_plan(plan._replace(tries_multipliers=False), shape, True)
    share = tuning.SPARE_COST * shape.round_cost() / InteriorPoint().cost(shape, shape.n_rows)
    size = fitting_size(
        max(size, few_rows(plan.dimension), share * shape.n_rows), tuning.EXACT_SHARE, shape
    )
    return plan._replace(method=InteriorPoint(), size=size, is_sampled=False, pins=True)


def sampled_plan(plan: Plan, shape: Shape, is_warm: bool) -> Plan:
    size = sample_size(shape, plan.dimension, plan.effort)
    plan = plan._replace(method=InteriorPoint(), size=size, is_sampled=True, pins=False)
    if shape.is_joint and size < shape.n_rows:
        plan = plan._replace(softness=tuning.SOFT_SHARE * size / shape.n_rows)
    if not (plan.tries_multipliers and Multipliers().supports(shape)):
        return plan._replace(is_sampled=size < shape.n_rows)
    # As many more steps as cost the same as finishing by interior points.
    step_cost = Multipliers().cost(shape, size) / tuning.MULTIPLIER_STEPS
    steps = plan_cost(exact_plan(plan, shape, 0), shape) / step_cost
    patience = min(int(steps), tuning.MOST_PATIENCE) if plan.can_finish(shape) else 0
    return plan._replace(method=Multipliers(patience, is_warm))
