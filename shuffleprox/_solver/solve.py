"""The stages in order: precondition, shuffle, refine, certify."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from shuffleprox._data.blocks import Dataset, LocalDataset
from shuffleprox._problem import Penalty, Task
from shuffleprox._solver.certificate import Certificate, Goal, evaluate
from shuffleprox._solver.design import NARROW_COLUMNS, Design
from shuffleprox._solver.problem import Problem, Settings
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.refine import refine
from shuffleprox._solver.rounds import Rounds
from shuffleprox._solver.scale import measure_scale
from shuffleprox._solver.shuffling import Shuffler, check_not_diverged
from shuffleprox._solver.working_set import Duals
from shuffleprox._typing import Floats

_BRIEF_EPOCHS = 3
# Whitening makes sparse rows dense, which Algorithm 1 alone can afford only on few columns.
_MAX_WHITENED_SPARSE_COLUMNS = 256


class Solution(NamedTuple):
    model: Floats  # the weights, then the intercept, in the user's units
    objective: float
    gap: float
    passes: float
    converged: bool  # or was not asked to


def make_design(data: Dataset, fit_intercept: bool, penalty: Penalty, settings: Settings) -> Design:
    """Algorithm 1 alone whitens all the rows; refinement seldom needs to."""
    is_narrow = not data.is_sparse or data.n_columns <= _MAX_WHITENED_SPARSE_COLUMNS
    whitens = settings.tol is None and settings.precondition and penalty.is_smooth and is_narrow
    return Design(data, fit_intercept, whitens)


def solve_path(
    design: Design,
    task: Task,
    penalties: Iterable[Penalty],
    settings: Settings,
    progress: Progress,
    start: Floats | None = None,
) -> Iterator[Solution]:
    """Solve for each penalty in turn, each from the model and dual values of the one before."""
    sample = design.sample
    scale = measure_scale(task.targets(sample.y, sample.weight), design.fit_intercept)
    duals = None
    for penalty in penalties:
        problem = Problem(design, task, penalty, scale)
        progress.passes = 0.0
        model = None if start is None else _admissible(problem, start)
        if settings.tol is None:
            result, converged = _shuffle_alone(problem, settings, progress, model), True
        else:
            if model is None:
                model = _shuffle_briefly(problem, settings, progress)
            duals = duals or Duals(problem)
            seed = settings.seed if settings.shuffle in ("rr", "ss") else 0
            rounds = Rounds(problem, duals, Goal.of(problem, settings.tol), seed, progress)
            result, converged = refine(rounds, model)
        check_not_diverged(result.objective)
        start = problem.to_user(result.model)
        passes = min(progress.passes, progress.max_passes)
        yield Solution(start, result.objective, result.bound, passes, converged or progress.stopped)


def _admissible(problem: Problem, start: Floats) -> Floats:
    model = start.copy()
    model[:-1] = problem.penalty.clip(model[:-1])
    model[-1] *= problem.design.fit_intercept
    return problem.from_user(model)


def _shuffle_alone(
    problem: Problem, settings: Settings, progress: Progress, start: Floats | None
) -> Certificate:
    def report(model: Floats) -> Certificate:
        result = evaluate(problem, model)
        progress.report("shuffle", problem.to_user(model), result.objective, result.bound)
        return result

    design = problem.design
    whiten = problem.can_rotate and (design.columns.moments.is_full or not design.is_mostly_zero)
    frame = problem.rotated() if whiten and settings.precondition else design.columns.plain
    shuffler = Shuffler(problem, settings, design.data, settings.max_iter, frame)
    model = shuffler.run(start, progress, report if progress.watcher else None)
    return evaluate(problem, model) if progress.stopped else report(model)


def _shuffle_briefly(problem: Problem, settings: Settings, progress: Progress) -> Floats:
    """Algorithm 1 on the sample of rows, which is enough to show where the kinks are."""
    design = problem.design
    data = design.shared("sample", lambda: LocalDataset(design.sample))
    n_epochs = min(_BRIEF_EPOCHS if data.n_columns <= NARROW_COLUMNS else 1, settings.max_iter)
    frame = problem.rotated(sampled=True) if problem.whitens_sample else design.columns.plain
    shuffler = Shuffler(problem, settings._replace(iterate="last"), data, n_epochs, frame)
    model = shuffler.run(None, progress, None)
    if settings.precondition and settings.eta0 is None:
        return model
    # Raw coordinates or a given step may end far worse off than no model at all.
    constant = np.zeros(len(model))
    constant[:-1], constant[-1] = problem.penalty.clip(constant[:-1]), problem.scale.centre
    progress.spend(2)
    return min(constant, model, key=lambda candidate: evaluate(problem, candidate).objective)
