"""Dual ascent for all the classes at once, when each is fitted against the rest.

One read of a row then serves every class. Each class's own rounds certify the result, or go on.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from shuffleprox._orders import derive_seed
from shuffleprox._problem import Penalty, Targets, Task
from shuffleprox._solver import tuning
from shuffleprox._solver.ascent import AscentJob, DualAscent, balance
from shuffleprox._solver.coordinates import Coordinates
from shuffleprox._solver.design import Design
from shuffleprox._solver.goal import Goal
from shuffleprox._solver.joint.ascent import sweep
from shuffleprox._solver.joint.flows import Flows
from shuffleprox._solver.policy import first_plan
from shuffleprox._solver.problem import Problem, Settings
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.scale import Scale
from shuffleprox._solver.shape import Shape
from shuffleprox._solver.subproblem import Status
from shuffleprox._typing import Floats, Indices


class HeadStart(NamedTuple):
    model: Floats
    dual: tuple[Indices, Floats]  # the rows whose value is not 0, and those values
    passes: float


def _would_ascend(design: Design, task: Task, penalty: Penalty, tol: float) -> bool:
    """Without L2, a class gains more from leaving out the columns that it does not need."""
    if np.min(penalty.l2s) == 0 or penalty.constraints is not None:
        return False
    problem, plain = Problem(design, task, penalty, Scale(0.0, 0.0, 1.0)), design.columns.plain
    coordinates = Coordinates(penalty, plain.variance, plain.shift)
    shape = Shape.of(problem, coordinates, Goal.of(problem, tol).is_exact)
    return isinstance(first_plan(shape, False).method, DualAscent)


def _by_class(flows: Flows, targets: Targets) -> list[tuple[Indices, Floats]]:
    order = np.argsort(flows.rival, kind="stable")
    row, output = flows.row[order], flows.rival[order]
    dual = np.where(output == targets.y[row], -1.0, 1.0) * flows.mass[order]
    cuts = np.searchsorted(output, np.arange(1, targets.loss.n_outputs))
    return list(zip(np.split(row, cuts), np.split(dual, cuts), strict=True))


def find_head_starts(
    design: Design, tasks: Sequence[Task], penalty: Penalty, settings: Settings, progress: Progress
) -> Callable[[int], HeadStart] | None:
    """One for each task's number, if these are classes whose fits would start with dual ascent."""
    block, n_all, loss = design.data.whole, design.data.n_rows, tasks[0].loss
    least = tuning.LEAST_SHARED_SQUARES if loss.softness else tuning.LEAST_SHARED_HINGES
    if not (loss.one_sided and len(tasks) >= least and design.data.in_memory) or block is None:
        return None
    if settings.tol is None or not _would_ascend(design, tasks[0], penalty, settings.tol):
        return None
    codes, plain = [task.codes[0] for task in tasks], design.columns.plain
    rows, used = block.rows.shifted(plain.shift), block.weighted_rows()
    joint = Task.joint(np.bincount(codes) / len(codes))
    targets = joint.targets(block.y[used], block.weights_at(used))
    model = penalty.least_model(rows.n_columns, -1.0 * design.fit_intercept, joint.outputs)
    sums, flows = np.zeros(model.shape), Flows.none(len(used))
    weights, target = np.full(len(tasks), tuning.FIRST_JOINT_WEIGHT * n_all), 0.0
    seed, duals = settings.refinement_seed, _by_class(flows, targets)
    for n_sweeps in tuning.SHARED_SWEEPS:
        if (n_visits := n_all * min(n_sweeps, progress.passes_left / 2 - 1)) < n_all:
            break
        if len(flows.mass):
            sums.T[:] = [rows.combine(dual, used[row]) for row, dual in duals]
        seed, steps = derive_seed(seed, 0), (plain.variance, weights, design.fit_intercept, False)
        job = AscentJob(model, sums, None, *steps, target, n_visits, seed)
        arguments = (targets, flows, loss, penalty.times(n_all), job, progress, n_all)
        status, flows = sweep(rows, used, *arguments)
        duals = _by_class(flows, targets)
        if status is Status.SOLVED:
            break
        # At the optimum, the objective is at least half the sum of the dual values' sizes.
        masses = np.bincount(flows.rival, flows.mass, len(tasks))
        target = tuning.SHARED_FACTOR * settings.tol * float(masses.sum()) / 2
        weights = np.where(masses > 0, tuning.SHARED_WEIGHT_PER_MASS * masses, weights)
    if plain.shift is not None:
        model[-1] -= plain.shift @ model[:-1]

    def head_start(number: int) -> HeadStart:
        row, dual = used[duals[number][0]], duals[number][1]
        if design.fit_intercept:
            own = tasks[number].targets(block.y[row], block.weights_at(row))
            balance(dual, *own.intervals(), float(dual.sum()))
        return HeadStart(model[:, number].copy(), (row, dual), progress.passes)

    return head_start
