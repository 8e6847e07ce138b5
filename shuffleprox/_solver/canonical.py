"""Where many models are optimal, the choices that make the answer the same from any start.

The norm weighs each weight by its column's variance, so it does not depend on the units, on the
order of the rows, or on whether a row is weighted or repeated.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsmr

from shuffleprox._data.blocks import Block
from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import Certificate, evaluate, summation_error
from shuffleprox._solver.coordinates import Coordinates
from shuffleprox._solver.design import Design
from shuffleprox._solver.frame import Frame
from shuffleprox._solver.goal import Goal
from shuffleprox._solver.joint.models import centred
from shuffleprox._solver.problem import Problem
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.systems import RowSystem
from shuffleprox._typing import Floats


def canonical(
    problem: Problem, coordinates: Coordinates, goal: Goal, result: Certificate, progress: Progress
) -> Certificate:
    """An equally good model that is free of arbitrary choices."""
    design, data, model = problem.design, problem.design.data, result.model.copy()
    least, most = result.evidence.least_shift, result.evidence.most_shift
    slack = 2 * (summation_error(problem) * result.objective + result.rounding)
    is_wide = coordinates.rank is None and data.n_columns >= data.n_weighted and data.in_memory
    if coordinates.is_absorbed:  # whose exact finish has made the choice, if it could factor
        is_wide = data.in_memory and not (goal.is_exact and coordinates.rank is not None)
        is_wide |= data.in_memory and problem.task.loss.softness > 0
    is_wide &= coordinates.penalty.is_absent
    is_constant = result.objective + slack >= goal.baseline
    majority = problem.task.positive_share - 0.5
    if coordinates.kept_null is not None:
        slack = goal.gap(result.objective)
        for line in np.atleast_2d(model.T):
            line[:] = coordinates.moved(line, -coordinates.part_along(coordinates.kept_null, line))
    if problem.task.loss.is_joint:
        if is_constant:
            model[:] = 0.0
            # Without a majority all the scores tie, and the least lead picks the largest class.
            lead = 1.0 if majority > tuning.BALANCED else summation_error(problem) / 2
            model[-1, problem.task.class_shares.argmax()] = design.fit_intercept * lead
            centred(model, problem.penalty)
    elif problem.task.loss.softness and problem.task.loss.one_sided:
        if is_constant:
            model[:-1], model[-1] = 0.0, design.fit_intercept * 2 * majority
    elif is_wide:
        model, slack = _project_wide(model, design, progress), goal.gap(result.objective)
    elif is_constant and abs(majority) > tuning.BALANCED:
        model[:-1], model[-1] = 0.0, design.fit_intercept * np.sign(majority)
    elif design.fit_intercept and tuning.LEAST_INTERVAL * problem.unit < most - least < np.inf:
        model[-1] += (least + most) / 2
    if np.array_equal(model, result.model) or progress.passes_left < 1:
        return result
    progress.spend(1)
    other = result.carried_to(evaluate(problem, model, tuning.ROUNDING_SHARE * goal.tol))
    slack += is_wide * tuning.GRANULES * other.granularity
    is_as_good = other.objective <= result.objective + slack + other.rounding
    # Wide models that fit equally well can predict quite differently, which outweighs last bits.
    is_proved = goal.is_excused(other) if is_wide else goal.is_met(other)
    if not (is_as_good and (is_proved or not goal.is_met(result))):
        return result
    progress.report("refine", model, other.objective, other.bound)
    return other


def ranks_nothing(problem: Problem, result: Certificate) -> bool:
    """Whether most rows of both classes tie at one class's margin, by the sample."""
    share = problem.task.positive_share
    if problem.task.loss.is_joint:
        return _mostly_tied(problem, result.model)
    is_hinge = problem.task.loss.one_sided and not problem.task.loss.softness
    if not (is_hinge and result.objective > min(share, 1 - share)):
        return False
    sample = problem.design.sample
    scores, y = sample.rows.multiply(result.model), problem.task.targets(sample.y, None).y
    is_tied = np.abs(scores - np.sign(scores.sum())) <= tuning.TIED_SCORE
    weight = np.where(is_tied, 1.0, -1.0) * (1.0 if sample.weight is None else sample.weight)
    return bool(is_tied.any() and min(weight @ (y > 0), weight @ (y < 0)) >= 0)


def _mostly_tied(problem: Problem, model: Floats) -> bool:
    """Whether rounding picks the class of most rows, or the model is a constant."""
    rows = problem.design.few_rows
    scores = np.sort(rows.multiply(model), axis=1)
    leads = scores[:, -1] - scores[:, -2]
    is_tied = (
        2 * np.count_nonzero(leads <= tuning.TIED_SCORE * min(np.ptp(scores), 1.0)) > rows.n_rows
    )
    return bool(is_tied or not model[:-1].any())


def _project_dense(model: Floats, whole: Block, design: Design, progress: Progress) -> Floats:
    """One factor costs a step of the fit, where LSMR would crawl on correlated columns."""
    norm, chosen = design.columns.norm, whole.weighted_rows()
    # On centred and weighted rows, the system's own ridge is a multiple of the norm.
    frame = Frame(norm, design.columns.moments.mean if design.fit_intercept else None)
    rows, weight = whole.rows.shifted(frame.shift), whole.weights_at(chosen)
    scaling = np.full(len(chosen), tuning.PROJECTION_STIFFNESS / rows.n_columns)
    scaling *= 1.0 if weight is None else weight
    system = RowSystem(rows, chosen, design.fit_intercept, progress)
    if not system.factor(scaling, np.append(np.where(norm > 0, norm, np.inf), 0.0)):
        return model
    predictions, least = rows.multiply(frame.model_in(model), chosen), np.zeros(len(model))
    miss, last = -predictions, np.inf
    for _ in range(tuning.MAX_PROJECTION_SOLVES):
        least += system.solve(0 * least, miss)[0]
        miss = rows.multiply(least, chosen) - predictions
        if not last > (last := float(scaling @ miss**2)):
            break
    return frame.model_out(least)


def _project_wide(model: Floats, design: Design, progress: Progress) -> Floats:
    """For data in memory that are too wide for their null vectors to be listed."""
    whole, columns = design.data.whole, design.columns
    assert whole is not None
    if not whole.rows.is_sparse:
        return _project_dense(model, whole, design, progress)
    chosen = whole.weighted_rows()
    shift = 0.0 if columns.plain.shift is None else columns.plain.shift
    rows, variance = whole.rows.shifted(columns.plain.shift), columns.norm
    mean = design.fit_intercept * (columns.moments.mean - shift)
    scale = np.divide(1, np.sqrt(variance), out=np.zeros(len(mean)), where=variance > 0)

    def centred(weights: Floats) -> Floats:
        return np.append(weights, -mean @ weights)

    def transposed(factors: Floats) -> Floats:
        progress.poll()
        total = rows.combine(np.ascontiguousarray(factors), chosen)
        return scale * (total[:-1] - total[-1] * mean)

    operator = LinearOperator(
        (len(chosen), len(mean)),
        lambda scaled: rows.multiply(centred(scale * scaled), chosen),
        transposed,
        dtype=float,
    )
    predictions = rows.multiply(centred(model[:-1]), chosen)
    limit, condition = tuning.MAX_PROJECTION_STEPS, tuning.MOST_PROJECTED_CONDITION
    scaled = lsmr(operator, predictions, atol=0, btol=0, conlim=condition, maxiter=limit)[0]
    result = centred(scale * scaled)
    result[-1] += model[-1] + mean @ model[:-1] + np.sum(shift * (model - result)[:-1])
    return result
