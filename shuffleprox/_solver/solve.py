"""The stages in order: precondition, shuffle, refine, certify."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shuffleprox._data.blocks import Block, Dataset, LocalDataset
from shuffleprox._problem import Penalty, Task
from shuffleprox._solver import tuning
from shuffleprox._solver.canonical import ranks_nothing
from shuffleprox._solver.certificate import Certificate, evaluate
from shuffleprox._solver.design import Design
from shuffleprox._solver.driver import refine
from shuffleprox._solver.epochs import check_not_diverged
from shuffleprox._solver.head_start import HeadStart
from shuffleprox._solver.joint.duals import JointDuals
from shuffleprox._solver.joint.rounds import JointRounds
from shuffleprox._solver.problem import Problem, Settings, usual_scale
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.rounds import Rounds
from shuffleprox._solver.scale import Scale
from shuffleprox._solver.shuffling import Shuffler
from shuffleprox._solver.start import Neighbour
from shuffleprox._solver.working_set import Duals
from shuffleprox._typing import Floats


class Solution(NamedTuple):
    model: Floats  # the weights, then the intercept, in the user's units
    objective: float
    gap: float
    passes: float
    converged: bool  # or was not asked to
    rank: int | None
    is_tied: bool  # see `ranks_nothing`
    scale: Scale
    eta: float  # of Algorithm 1, or 0 if it did not run


def make_design(data: Dataset, fit_intercept: bool, penalty: Penalty, settings: Settings) -> Design:
    """Algorithm 1 alone whitens all the rows; refinement seldom needs to."""
    is_narrow = not data.is_sparse or data.n_columns <= tuning.MAX_WHITENED_SPARSE_COLUMNS
    whitens = settings.tol is None and settings.precondition and penalty.is_smooth and is_narrow
    return Design(data, fit_intercept, whitens)


def solve_path(
    design: Design,
    task: Task,
    penalties: Iterable[Penalty],
    settings: Settings,
    progress: Progress,
    start: Floats | None = None,
    data: Dataset | None = None,
    head: HeadStart | None = None,
    neighbour: Neighbour | None = None,
) -> Iterator[Solution]:
    """Solve for each penalty in turn, each from the model and dual values of the one before.

    `data` is the design's, or a view of it that shares its passes. `neighbour` is kept up to date.
    """
    data, scale = data or design.data, usual_scale(design, task)
    duals, spent, gain = None, 0.0, 1.0
    if settings.tol is not None:
        task, gain = _steepened(task, scale.unit)
    progress.gain = gain
    briefly = settings._replace(eta0=settings.eta0 and settings.eta0 / gain)
    if head is not None:
        duals, start, spent = Duals(design, task, data), head.model, head.passes
        duals.pending = head.dual
    for penalty in penalties:
        problem = Problem(design, task, penalty.times(gain), scale)
        progress.passes, spent = spent, 0.0
        model, eta = None if start is None else _admissible(problem, start), 0.0
        if task.has_one_class:
            result, converged, rank = _constant(problem, progress), True, None
        elif settings.tol is None:
            result, eta = _shuffle_alone(problem, data, settings, progress, model)
            converged, rank = True, None
        else:
            if model is None:
                model, eta = _shuffle_briefly(problem, briefly, progress)
            duals = duals or (JointDuals if task.loss.is_joint else Duals)(design, task, data)
            result, converged, rank = _refine(problem, duals, settings, progress, model, neighbour)
        check_not_diverged(result.objective)
        start = result.model
        is_tied = settings.tol is not None and converged and ranks_nothing(problem, result)
        passes = min(progress.passes, progress.max_passes)
        converged |= progress.stopped
        objective, gap = result.objective / gain, result.bound / gain
        yield Solution(start, objective, gap, passes, converged, rank, is_tied, scale, eta * gain)


def _steepened(task: Task, unit: float) -> tuple[Task, float]:
    """Refinement expects slopes of about 1, so a wide Huber loss is multiplied by a power of 2."""
    loss = task.loss
    if loss.one_sided or loss.softness <= unit:
        return task, 1.0
    gain = 2.0 ** round(math.log2(loss.softness / unit))
    steep = loss._replace(low=gain * loss.low, high=gain * loss.high, softness=loss.softness / gain)
    return task._replace(loss=steep), gain


def _refine(
    problem: Problem,
    duals: Duals,
    settings: Settings,
    progress: Progress,
    model: Floats,
    neighbour: Neighbour | None,
) -> tuple[Certificate, bool, int | None]:
    """Refinement starts again whenever the model has outgrown the scale, or fallen back from it."""
    assert settings.tol is not None
    kind = JointRounds if problem.task.loss.is_joint else Rounds
    for _ in range(tuning.MAX_RESCALINGS):
        rounds = kind(problem, duals, settings.tol, settings.refinement_seed, progress, neighbour)
        result, converged = refine(rounds, model)
        scale = problem.scale_for(result.model, result.objective)
        if scale == problem.scale or progress.passes_left < 2:
            break
        problem, model = problem._replace(scale=scale), result.model
    if neighbour is not None:
        neighbour.coordinates, neighbour.dual_sum = rounds.coordinates, result.evidence.dual_sum
    return result, converged, rounds.coordinates.rank


def _constant(problem: Problem, progress: Progress) -> Certificate:
    """It always has an intercept, as no other model is sure to predict the one class alone."""
    model = problem.least_model(2 * problem.task.positive_share - 1)
    result = evaluate(problem, model)
    progress.spend(1)
    progress.report("refine", result.model, result.objective, result.bound)
    return result


def _admissible(problem: Problem, start: Floats) -> Floats:
    model = start.copy()
    model[:-1] = problem.penalty.clip(model[:-1])
    model[-1] *= problem.design.fit_intercept
    return model


def _shuffle_alone(
    problem: Problem, data: Dataset, settings: Settings, progress: Progress, start: Floats | None
) -> tuple[Certificate, float]:
    def report(model: Floats) -> Certificate:
        with progress.aside():
            result = evaluate(problem, model, tuning.EPOCH_ACCURACY)
        progress.report("shuffle", model, result.objective, result.bound)
        return result

    design = problem.design
    whiten = problem.can_rotate and (design.columns.moments.is_full or not design.is_mostly_zero)
    frame = problem.rotated() if whiten and settings.precondition else design.columns.plain
    shuffler = Shuffler(problem, settings, data, settings.max_iter, frame, start)
    model = shuffler.run(progress, report if progress.watcher else None)
    return evaluate(problem, model) if progress.stopped else report(model), shuffler.eta


def _shuffle_briefly(
    problem: Problem, settings: Settings, progress: Progress
) -> tuple[Floats, float]:
    """Algorithm 1 on the sample of rows, which is enough to show where the kinks are.

    It leaves out the constraints.
    """
    design = problem.design
    problem = problem._replace(penalty=problem.penalty._replace(constraints=None))
    if problem.task.loss.is_joint and problem.n_columns > design.sample.rows.n_entries / 2:
        return problem.least_model(), 0.0  # setting up so many weights would outlast all the steps
    data = design.shared("sample", lambda: LocalDataset(_with_mean_weight_1(design.sample)))
    is_tall = data.n_columns <= tuning.NARROW_COLUMNS and design.data.n_weighted > tuning.SMALL_ROWS
    is_tall &= not problem.penalty.is_absent  # or least squares will mend the start for less
    n_epochs = min(tuning.BRIEF_EPOCHS if is_tall else 1, settings.max_iter)
    whitens = is_tall and problem.whitens_sample
    frame = problem.rotated(sampled=True) if whitens else design.columns.plain
    shuffler = Shuffler(problem, settings._replace(iterate="last"), data, n_epochs, frame)
    return shuffler.run(progress, None), shuffler.eta


def _with_mean_weight_1(block: Block) -> Block:
    weight = block.weight
    return block if weight is None else Block(block.rows, block.y, weight / weight.mean())
