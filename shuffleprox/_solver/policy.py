"""Which rows and which method each round gets. Every function here is pure.

A sampled round brings the model near the optimum, from rows that stand for all the others. An exact
round solves on the rows near their kink, and is the last if no other row changes sides.
"""

import math
from typing import NamedTuple

from shuffleprox._solver import tuning
from shuffleprox._solver.ascent import DualAscent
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
    effort: float = 1.0  # multiplies the size of a sampled working set
    tries_multipliers: bool = True
    resettles: bool = False  # whether to find the coordinates anew, from the rows drawn
    least_gap: float = math.inf
    n_idle: int = 0  # rounds in a row that gained nothing

    def can_finish(self, shape: Shape) -> bool:
        """A sampled round leaves weights only near their kinks, and the model only near exact."""
        return not self.is_sampled or (shape.is_smooth and not shape.is_exact)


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


def _few(dimension: float) -> float:
    """Enough rows to hold those on their kink, when the model is near the optimum."""
    return tuning.ROWS_PER_DIMENSION * dimension + tuning.SPARE_ROWS


def _size(wanted: float, share: float, shape: Shape) -> float:
    """That many rows, or the most that fit, or all if they are at least that share of all."""
    if wanted >= share * shape.n_rows and shape.n_rows <= shape.max_rows_in_place:
        return shape.n_rows
    return min(wanted, shape.max_rows)


def _cost(plan: Plan, shape: Shape) -> float:
    return plan.method.cost(shape, plan.size) + shape.round_cost()


def _exact(plan: Plan, shape: Shape, size: float) -> Plan:
    share = tuning.SPARE_COST * shape.round_cost() / InteriorPoint().cost(shape, shape.n_rows)
    size = _size(max(size, _few(plan.dimension), share * shape.n_rows), tuning.EXACT_SHARE, shape)
    return plan._replace(method=InteriorPoint(), size=size, is_sampled=False, pins=True)


def _sampled(plan: Plan, shape: Shape, is_warm: bool) -> Plan:
    size = plan.effort * tuning.SAMPLED_FACTOR * math.sqrt(shape.n_rows * plan.dimension)
    size = _size(size, tuning.SAMPLED_SHARE, shape)
    plan = plan._replace(method=InteriorPoint(), size=size, is_sampled=True, pins=False)
    if not (plan.tries_multipliers and Multipliers().supports(shape)):
        return plan._replace(is_sampled=size < shape.n_rows)
    # As many more steps as cost the same as finishing by interior points.
    step_cost = Multipliers().cost(shape, size) / tuning.MULTIPLIER_STEPS
    steps = _cost(_exact(plan, shape, 0), shape) / step_cost
    patience = min(int(steps), tuning.MOST_PATIENCE) if plan.can_finish(shape) else 0
    return plan._replace(method=Multipliers(patience, is_warm))


def _ascent_is_cheaper(shape: Shape, dimension: int, n_swept: float, n_left: float) -> bool:
    """Whether sweeps would cost, and have so far cost, less than a second-order solve.

    Switching then takes at most about twice the time of whichever is the better method.
    """
    n_rows = min(shape.n_rows, 2 * dimension)
    if min(n_rows, shape.n_columns) > shape.max_factor_size:
        return True
    newton = tuning.SWITCH_FACTOR * InteriorPoint().cost(shape, n_rows)
    sweeps = DualAscent().cost(shape, shape.n_rows) + n_swept * shape.full_pass_cost
    return n_swept <= n_left and newton > sweeps


def first_plan(shape: Shape, is_warm: bool) -> Plan:
    dimension = shape.n_columns + 1
    if DualAscent().supports(shape) and _ascent_is_cheaper(shape, dimension, 0.0, 0.0):
        size, weight = shape.max_swept_rows, tuning.FIRST_PROXIMAL_WEIGHT
        return Plan(DualAscent(), size, dimension, proximal_weight=weight)
    whole = Plan(InteriorPoint(), shape.n_rows, dimension)
    if shape.n_rows <= min(_few(dimension), shape.max_rows_in_place):
        return whole
    sampled = _sampled(whole, shape, is_warm)
    finish = _exact(whole, shape, (1 + shape.is_exact) * _few(dimension))
    is_cheaper = _cost(whole, shape) <= _cost(sampled, shape) + _cost(finish, shape)
    return whole if is_cheaper and shape.n_rows <= shape.max_rows_in_place else sampled


def is_finished(plan: Plan, report: Report, shape: Shape) -> bool:
    if not plan.can_finish(shape) or (shape.is_exact and (report.n_missed or plan.proximal_weight)):
        return False
    is_stuck = report.gap > plan.least_gap / 2 and not isinstance(plan.method, DualAscent)
    return report.is_met or (report.is_excused and is_stuck)


def is_accepted(plan: Plan, report: Report, shape: Shape) -> bool:
    if isinstance(plan.method, DualAscent):  # whose objective need not fall in every round
        return report.objective < tuning.RUNAWAY * (report.best_objective + shape.unit)
    return report.rise <= report.goal


def next_plan(plan: Plan, report: Report, shape: Shape) -> Plan | None:
    """None if more rounds would gain nothing."""
    is_useful = report.objective < report.best_objective - report.goal / 2
    n_idle = 0 if is_useful or report.gap < plan.least_gap / 2 else plan.n_idle + 1
    accepted, narrowed = is_accepted(plan, report, shape), shape.with_columns(report.n_columns)
    plan = plan._replace(n_idle=n_idle, least_gap=min(plan.least_gap, report.gap))
    if not isinstance(plan.method, DualAscent):
        return _after_newton(plan, report, narrowed, accepted)
    plan = _after_ascent(plan, report, shape, accepted)
    if _ascent_is_cheaper(narrowed, plan.dimension, report.passes, report.passes_left):
        return plan
    return _exact(Plan(InteriorPoint(), 0, plan.dimension), shape, 0)


def _after_newton(plan: Plan, report: Report, shape: Shape, accepted: bool) -> Plan | None:
    was_whole = report.n_drawn >= shape.n_rows
    was_final = was_whole and not (plan.is_sampled or report.is_screened)
    if plan.n_idle > (tuning.MAX_IDLE_SOLVES if was_final else tuning.MAX_IDLE_ROUNDS):
        return None
    weight = plan.proximal_weight / tuning.PROXIMAL_GROWTH
    weight *= weight >= tuning.FIRST_PROXIMAL_WEIGHT
    if not (accepted or was_whole) and plan.size >= shape.max_rows:
        # Where no more rows fit, only a shorter step can keep a rejected one from recurring.
        weight = max(tuning.PROXIMAL_GROWTH * plan.proximal_weight, tuning.FIRST_PROXIMAL_WEIGHT)
    plan = plan._replace(proximal_weight=weight, resettles=_was_blind(plan, report, shape))
    if was_final:
        assert isinstance(plan.method, InteriorPoint)
        return plan._replace(method=InteriorPoint(plan.method.factor * tuning.INTERIOR_FACTOR))
    if plan.is_sampled:
        return _after_sampled(plan, report, shape, accepted)
    if was_whole:  # only columns were lacking, and the next screen brings them
        return plan
    growth = 1 if accepted and not plan.n_idle else tuning.GROWTH
    size = max(_rows_needed(plan, report), growth * plan.size)
    has_tried_sampling = plan.effort >= tuning.MOST_EFFORT
    if _exact_is_better(plan, shape, size + report.n_violators, has_tried_sampling):
        return _exact(plan, shape, size)
    return _sampled(plan._replace(effort=tuning.GROWTH * plan.effort), shape, True)


def _was_blind(plan: Plan, report: Report, shape: Shape) -> bool:
    """A round that lacked no row or column, and proved nothing, was in the wrong coordinates."""
    lacked = plan.is_sampled or report.n_missed or report.is_screened
    can_resettle = shape.n_columns <= tuning.MAX_EXACT_COLUMNS and plan.size <= shape.max_rows
    is_unproved = report.gap >= report.objective / 2
    return shape.is_classifier and can_resettle and is_unproved and not lacked


def _after_sampled(plan: Plan, report: Report, shape: Shape, accepted: bool) -> Plan:
    was_whole = report.n_drawn >= shape.n_rows
    plan = plan._replace(effort=plan.effort * (1 if accepted else tuning.GROWTH))
    if isinstance(plan.method, Multipliers):
        has_failed = report.status not in (Status.SOLVED, Status.NEAR_OPTIMUM)
        has_failed &= was_whole or report.status is not Status.UNBOUNDED  # for want of rows
        is_spent = has_failed or was_whole or plan.n_idle > tuning.MAX_IDLE_MULTIPLIERS
        plan = plan._replace(tries_multipliers=not is_spent)
        if has_failed and not report.is_met:
            return _sampled(plan, shape, True)
    size = _rows_needed(plan, report)
    if was_whole:
        return _exact(plan, shape, size if accepted and not plan.n_idle else shape.n_rows)
    is_idle = plan.n_idle > tuning.MAX_IDLE_SAMPLED
    if accepted and (is_idle or _exact_is_better(plan, shape, size + report.n_violators, False)):
        return _exact(plan, shape, size)
    return _sampled(plan, shape, True)


def _rows_needed(plan: Plan, report: Report) -> float:
    """For an exact round to succeed, to judge by how far this one was off."""
    errors = tuning.PER_VIOLATOR * report.n_missed + tuning.PER_OVERSHOOT * report.overshoot
    return plan.effort * _few(plan.dimension) + errors


def _exact_is_better(plan: Plan, shape: Shape, size: float, at_any_cost: bool) -> bool:
    is_cheaper = InteriorPoint().cost(shape, size) <= _cost(_sampled(plan, shape, True), shape)
    return size <= shape.max_rows and (is_cheaper or at_any_cost)


def _after_ascent(plan: Plan, report: Report, shape: Shape, accepted: bool) -> Plan:
    assert isinstance(plan.method, DualAscent)
    size, boost = shape.max_swept_rows, plan.method.boost
    if not accepted:  # the rows left out were needed to hold the model back
        weight = tuning.PROXIMAL_GROWTH * plan.proximal_weight
        return plan._replace(size=size, proximal_weight=weight)
    if report.gap < tuning.EARLY_GAP * report.objective:
        wanted = 2 * report.n_free + report.n_violators
        size = min(max(wanted, tuning.ASCENT_SHARE * shape.n_rows), size)
    # The proximal weight trades moves of the model against moves of the dual values, so it follows
    # their size, and then whichever part of the gap lags.
    weight = tuning.WEIGHT_PER_MASS * boost * report.mass or plan.proximal_weight
    if report.gap < report.objective:
        column_gap = max(report.gap - report.row_gap, report.gap / tuning.MOST_LAG**2)
        lag = report.row_gap / (tuning.GAP_BALANCE * column_gap)
        boost *= min(max(lag, 1 / tuning.MOST_LAG), tuning.MOST_LAG) ** tuning.BOOST_POWER
    averages = not shape.has_l2 and report.passes > tuning.UNAVERAGED_SWEEPS
    n_sweeps = max(tuning.LATER_SWEEPS, tuning.AVERAGED_SHARE * averages * report.passes)
    method = DualAscent(n_sweeps, averages, boost)
    dimension = min(report.n_free, report.n_columns) + 1
    return plan._replace(method=method, size=size, dimension=dimension, proximal_weight=weight)
