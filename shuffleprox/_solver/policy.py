"""Which rows and which method each round gets. Every function here is pure."""

import math

from shuffleprox._solver import tuning
from shuffleprox._solver.ascent import DualAscent
from shuffleprox._solver.interior import InteriorPoint
from shuffleprox._solver.multipliers import Multipliers
from shuffleprox._solver.newton import Proof
from shuffleprox._solver.plans import (
    Plan,
    Report,
    exact_plan,
    few_rows,
    fitting_size,
    plan_cost,
    sample_size,
    sampled_plan,
)
from shuffleprox._solver.shape import Shape
from shuffleprox._solver.subproblem import Status


def first_plan(shape: Shape, is_warm: bool) -> Plan:
    dimension = shape.n_weights
    if DualAscent().supports(shape) and _starts_by_ascent(shape):
        weight = tuning.FIRST_JOINT_WEIGHT if shape.is_joint else tuning.FIRST_PROXIMAL_WEIGHT
        pins = not shape.is_curved  # or every row with a loss would be drawn
        return Plan(DualAscent(), shape.max_swept_rows, dimension, False, pins, weight)
    whole = Plan(InteriorPoint(), shape.n_rows, dimension)
    if shape.is_curved and shape.n_rows > dimension:
        return sampled_plan(whole, shape, is_warm)
    if shape.n_rows <= min(few_rows(dimension), shape.max_rows_in_place):
        return whole
    sampled = sampled_plan(whole, shape, is_warm)
    finish = exact_plan(whole, shape, (1 + shape.is_exact) * few_rows(dimension))
    is_cheaper = plan_cost(whole, shape) <= plan_cost(sampled, shape) + plan_cost(finish, shape)
    return whole if is_cheaper and shape.n_rows <= shape.max_rows_in_place else sampled


def near_plan(first: Plan, shape: Shape, n_crossing: float) -> Plan:
    """In place of the first plan, if only about so many rows have yet to change sides."""
    size = few_rows(first.dimension) + tuning.PER_CROSSING * n_crossing
    if isinstance(first.method, DualAscent) or not size <= shape.max_rows:
        return first
    size = fitting_size(size, tuning.EXACT_SHARE, shape)
    band = Plan(InteriorPoint(), size, first.dimension, pins=False, is_band=True)
    finish = band._replace(size=few_rows(first.dimension))
    cost = plan_cost(first, shape) + first.is_sampled * plan_cost(finish, shape)
    return band if plan_cost(band, shape) <= cost else first


def closing_plan(first: Plan) -> Plan:
    """In place of the first plan, if the model lacks only its proof."""
    size = tuning.CLOSING_EFFORT * few_rows(first.dimension)
    return Plan(Proof(), size, first.dimension, is_sampled=True, pins=False)


def is_finished(plan: Plan, report: Report, shape: Shape) -> bool:
    is_stuck = report.gap > plan.least_gap / 2 and not isinstance(plan.method, DualAscent)
    is_inexact = (report.n_missed or plan.proximal_weight) and not shape.is_joint
    if shape.is_curved and report.n_drawn < shape.n_rows:
        is_inexact = report.gap > tuning.SHARP_TOLERANCE * report.objective and not is_stuck
        is_inexact &= not isinstance(plan.method, Proof)
    if not plan.can_finish(shape) or (shape.is_exact and is_inexact):
        return False
    return report.is_met or (report.is_excused and is_stuck)


def is_accepted(plan: Plan, report: Report, shape: Shape) -> bool:
    if not isinstance(plan.method, DualAscent):
        return report.rise <= report.goal
    # Its objective need not fall in every round, but interior points need a good one to go on from.
    is_partial = report.n_drawn < shape.max_swept_rows == shape.n_rows
    if _is_tall_joint(shape) or (shape.is_joint and is_partial):
        return report.objective < tuning.MOST_JOINT_RISE * report.best_objective
    return report.objective < tuning.RUNAWAY * (report.best_objective + shape.unit)


def next_plan(plan: Plan, report: Report, shape: Shape) -> Plan | None:
    """None if more rounds would gain nothing."""
    is_useful = report.objective < report.best_objective - report.goal / 2
    n_idle = 0 if is_useful or report.gap < plan.least_gap / 2 else plan.n_idle + 1
    accepted, narrowed = is_accepted(plan, report, shape), shape.with_columns(report.n_columns)
    plan = plan._replace(is_band=False, n_idle=n_idle, least_gap=min(plan.least_gap, report.gap))
    is_short = not (accepted or shape.is_joint) and report.n_missed > 0
    plan = plan._replace(n_short=min(plan.n_short + is_short, n_idle))
    if not isinstance(plan.method, DualAscent):
        return _after_newton(plan, report, narrowed, accepted)
    plan = _after_ascent(plan, report, shape, accepted)
    # Far from the optimum, many rows have yet to reach their kink, and joint ties form later still.
    is_far = report.gap > tuning.EARLY_GAP * report.objective
    is_far &= shape.is_joint or report.passes < tuning.MOST_WARM_PASSES
    dimension = narrowed.n_weights if is_far else plan.dimension
    is_near = report.gap < tuning.NEARLY_MET * report.goal and not shape.is_joint
    n_swept = report.passes / (tuning.NEAR_PATIENCE if is_near else 1)
    is_cheaper = _ascent_is_cheaper(narrowed, dimension, n_swept, report.passes_left)
    if is_cheaper or (shape.is_joint and _is_warming(report)):
        return plan
    plan = Plan(InteriorPoint(), 0, dimension)
    if shape.is_curved:
        return sampled_plan(plan, shape, True)
    return exact_plan(plan, shape, shape.is_joint * _joint_size(shape, dimension))


def _is_tall_joint(shape: Shape) -> bool:
    return shape.is_joint and shape.n_rows > few_rows(shape.n_weights)


def _joint_size(shape: Shape, dimension: int) -> float:
    """Of a working set for a joint model that is only near the optimum."""
    return math.sqrt(shape.n_rows * dimension)


def _ascent_is_cheaper(shape: Shape, dimension: int, n_swept: float, n_left: float) -> bool:
    """Whether sweeps would cost, and have so far cost, less than a second-order solve.

    Switching then takes at most about twice the time of whichever is the better method.
    """
    n_rows = sample_size(shape, dimension) if shape.is_curved else min(shape.n_rows, 2 * dimension)
    if min(n_rows, shape.n_weights - 1) > shape.max_factor_size:
        return True
    if shape.is_curved and Multipliers().supports(shape):
        newton = Multipliers().cost(shape, n_rows) + tuning.CURVED_GRAMS * shape.factor_cost(n_rows)
    else:
        factor = tuning.JOINT_SWITCH_FACTOR if shape.is_joint else tuning.SWITCH_FACTOR
        newton = factor * InteriorPoint().cost(shape, n_rows)
    n_swept_passes = n_swept * (1 if shape.is_sparse or shape.is_joint else tuning.DENSE_SWEEP_COST)
    sweeps = DualAscent().cost(shape, shape.n_rows) + n_swept_passes * shape.full_pass_cost
    return n_swept <= n_left and newton > sweeps


def _starts_by_ascent(shape: Shape) -> bool:
    is_cheaper = _ascent_is_cheaper(shape, shape.n_weights, 0.0, 0.0)
    if not shape.is_joint:
        return is_cheaper
    # With no multipliers to do so, ascent is what brings a joint problem near the optimum.
    is_dear = InteriorPoint().cost(shape, shape.n_rows) > tuning.LEAST_JOINT_ASCENT_COST
    n_bytes = tuning.SWEPT_ROW_BYTES * shape.n_rows
    fits = shape.in_memory and n_bytes <= tuning.SPARE_MEMORY * shape.memory
    return is_dear and (is_cheaper or fits or shape.n_rows <= shape.max_rows)


def _is_warming(report: Report) -> bool:
    """Whether ascent is about to finish, or has yet to show interior points which rows matter."""
    is_far = abs(report.best_objective - report.objective) > tuning.SETTLED_GAIN * report.objective
    is_near = report.gap < tuning.NEARLY_MET * report.goal
    # A screen that is still too narrow holds the objective still, and understates their cost.
    is_far |= report.is_screened and report.gap > tuning.SETTLED_GAIN * report.objective
    return (is_far or is_near) and report.passes < tuning.MOST_WARM_PASSES


def _after_newton(plan: Plan, report: Report, shape: Shape, accepted: bool) -> Plan | None:
    was_whole = report.n_drawn >= shape.n_rows
    was_final = was_whole and not (plan.is_sampled or report.is_screened)
    if was_final and plan.method == InteriorPoint():  # earlier rounds idled for want of rows
        plan = plan._replace(n_idle=min(plan.n_idle, tuning.MAX_IDLE_SOLVES))
    if plan.n_idle > (tuning.MAX_IDLE_SOLVES if was_final else tuning.MAX_IDLE_ROUNDS):
        return None
    plan = _reweighted(plan, shape, not (accepted or was_whole) and plan.size >= shape.max_rows)
    plan = plan._replace(resettles=_was_blind(plan, report, shape))
    if was_final:
        assert isinstance(plan.method, InteriorPoint)
        return plan._replace(method=InteriorPoint(plan.method.factor * tuning.INTERIOR_FACTOR))
    if shape.is_curved or shape.is_joint:
        return (_after_curved if shape.is_curved else _after_joint)(plan, report, shape, accepted)
    if plan.is_sampled:
        return _after_sampled(plan, report, shape, accepted)
    if was_whole:  # only columns were lacking, and the next screen brings them
        return plan
    growth = 1 if accepted and not plan.n_idle else tuning.GROWTH
    size = max(_rows_needed(plan, report), growth * plan.size)
    has_tried_sampling = plan.effort >= tuning.MOST_EFFORT
    if _exact_is_better(plan, shape, size + report.n_violators, has_tried_sampling):
        return exact_plan(plan, shape, size)
    return sampled_plan(plan._replace(effort=tuning.GROWTH * plan.effort), shape, True)


def _reweighted(plan: Plan, shape: Shape, was_too_far: bool) -> Plan:
    """Where no more rows fit, only a shorter step can keep a rejected one from recurring.

    A curved loss's sample may lack only a little curvature, so each relapse gets a lighter weight.
    """
    if was_too_far and plan.proximal_weight == 0:
        lighter = plan.least_weight / (tuning.PROXIMAL_GROWTH if shape.is_curved else 1)
        weight = min(lighter, tuning.FIRST_PROXIMAL_WEIGHT)
        return plan._replace(proximal_weight=weight, least_weight=weight)
    if was_too_far:
        return plan._replace(proximal_weight=tuning.PROXIMAL_GROWTH * plan.proximal_weight)
    is_last = plan.proximal_weight < 2 * plan.least_weight
    return plan._replace(
        proximal_weight=0.0 if is_last else plan.proximal_weight / tuning.PROXIMAL_GROWTH
    )


def _has_levelled(report: Report) -> bool:
    return report.best_objective - report.objective < tuning.NEARLY_SOLVED * report.objective


def _after_joint(plan: Plan, report: Report, shape: Shape, accepted: bool) -> Plan:
    """The pins keep what a round has shown, so only one that was far off calls for more rows."""
    if report.n_drawn >= shape.n_rows:  # only classes or columns were lacking
        is_near = report.gap < tuning.NEARLY_SOLVED * report.objective
        if is_near and accepted and not plan.n_idle:
            return exact_plan(plan, shape, _joint_size(shape, plan.dimension))
        return plan._replace(pins=True)
    error = report.row_gap / max(report.objective, tuning.LEAST_SIZE) if accepted else math.inf
    narrower = plan._replace(softness=min(plan.softness, tuning.SOFT_ERRORS * error))
    if plan.is_sampled:
        gain = report.best_objective - report.objective
        is_spent = accepted and gain < tuning.SAMPLED_GAIN * report.objective
        # Among many ties, the flows go on moving long after the objective has stopped.
        is_spent &= tuning.PER_OVERSHOOT * report.overshoot < report.n_drawn
        if is_spent or plan.n_idle > tuning.MAX_IDLE_PINS:
            return exact_plan(narrower, shape, plan.size)
        return plan
    is_far = report.n_missed > tuning.FEW_MISSED * report.n_drawn
    grows = plan.n_idle > tuning.MAX_IDLE_PINS or (is_far and not accepted)
    return exact_plan(narrower, shape, plan.size * (tuning.JOINT_GROWTH if grows else 1))


def _after_curved(plan: Plan, report: Report, shape: Shape, accepted: bool) -> Plan:
    """Each sample gains a factor, which grows with its size. Interior points place the zeros."""
    has_failed = report.status not in (Status.SOLVED, Status.NEAR_OPTIMUM)
    has_failed &= report.status is not Status.UNBOUNDED or plan.n_idle > 1  # for want of rows
    is_near = _has_levelled(report) and accepted and not shape.is_smooth
    is_spent = has_failed or is_near or report.n_drawn >= shape.n_rows
    effort = plan.effort * (1 if accepted and not plan.n_idle else tuning.GROWTH)
    plan = plan._replace(effort=effort, tries_multipliers=plan.tries_multipliers and not is_spent)
    return sampled_plan(plan, shape, True)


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
            return sampled_plan(plan, shape, True)
    size = _rows_needed(plan, report)
    if was_whole:
        return exact_plan(plan, shape, size if accepted and not plan.n_idle else shape.n_rows)
    is_idle = plan.n_idle > tuning.MAX_IDLE_SAMPLED
    if accepted and (is_idle or _exact_is_better(plan, shape, size + report.n_violators, False)):
        return exact_plan(plan, shape, size)
    return sampled_plan(plan, shape, True)


def _rows_needed(plan: Plan, report: Report) -> float:
    """For an exact round to succeed, to judge by how far this one was off."""
    errors = tuning.PER_VIOLATOR * report.n_missed + tuning.PER_OVERSHOOT * report.overshoot
    return plan.effort * few_rows(plan.dimension) + errors


def _exact_is_better(plan: Plan, shape: Shape, size: float, at_any_cost: bool) -> bool:
    is_cheaper = InteriorPoint().cost(shape, size) <= plan_cost(
        sampled_plan(plan, shape, True), shape
    )
    return size <= shape.max_rows and (is_cheaper or at_any_cost)


def _after_ascent(plan: Plan, report: Report, shape: Shape, accepted: bool) -> Plan:
    assert isinstance(plan.method, DualAscent)
    size, boost = shape.max_swept_rows, plan.method.boost
    if not accepted:  # the rows left out were needed to hold the model back
        weight = tuning.PROXIMAL_GROWTH * plan.proximal_weight
        return plan._replace(size=size, proximal_weight=weight)
    # On tall data the model is near the optimum long before the columns' gap shows it.
    is_tall = _is_tall_joint(shape)
    is_early = (report.row_gap if is_tall else report.gap) >= tuning.EARLY_GAP * report.objective
    if not (is_early or shape.is_curved):
        wanted = 2 * report.n_free + report.n_violators
        size = min(max(wanted, tuning.ASCENT_SHARE * shape.n_rows), size)
    # The proximal weight trades moves of the model against moves of the dual values, so it follows
    # their size, and then whichever part of the gap lags.
    weight = tuning.WEIGHT_PER_MASS * boost * report.mass or plan.proximal_weight
    columns_lag = shape.is_joint and report.row_gap < tuning.NEARLY_SOLVED * report.objective
    if report.gap < report.objective or is_tall or columns_lag:
        column_gap = max(report.gap - report.row_gap, report.gap / tuning.MOST_LAG**2)
        balance = tuning.RESTORED_GAP_BALANCE if plan.method.restores else tuning.GAP_BALANCE
        lag = report.row_gap / (balance * column_gap)
        power = tuning.TALL_BOOST_POWER if is_tall else tuning.BOOST_POWER
        boost *= min(max(lag, 1 / tuning.MOST_LAG), tuning.MOST_LAG) ** power
    if shape.has_l2 or plan.method.restores:
        boost = min(boost, tuning.MOST_BOOST)
    if is_tall:
        weight *= boost / plan.method.boost
    averages = not shape.has_l2 and report.passes > tuning.UNAVERAGED_SWEEPS
    n_sweeps = max(tuning.LATER_SWEEPS, tuning.AVERAGED_SHARE * averages * report.passes)
    restores = averages and not (shape.is_joint or shape.is_curved or shape.has_bounds)
    method = DualAscent(n_sweeps, averages, boost, restores)
    dimension = min(report.n_free + 1, shape.with_columns(report.n_columns).n_weights)
    return plan._replace(method=method, size=size, dimension=dimension, proximal_weight=weight)
