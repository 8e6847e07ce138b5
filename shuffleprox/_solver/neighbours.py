"""Problems that each start near their solution, from one that is solved: grids of quantiles.

Few rows then change sides, so the first round can be an exact one on the rows near their kink
(Chernozhukov, Fernandez-Val and Melly, arXiv 1909.05782).
"""

from collections.abc import Iterator, Sequence

import numpy as np

from shuffleprox._problem import Penalty, Task
from shuffleprox._solver import tuning
from shuffleprox._solver.design import Design
from shuffleprox._solver.problem import Settings
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.scale import weighted_quantile
from shuffleprox._solver.solve import Solution, solve_path
from shuffleprox._solver.start import Neighbour
from shuffleprox._typing import Floats


def make_chains(tasks: Sequence[Task]) -> list[list[int]]:
    """The tasks' numbers, in runs of close quantiles that lead away from the median.

    They depend on nothing else, so that any number of threads gives the same bits.
    """
    levels = np.array([task.loss.quantile for task in tasks])
    chains: list[list[int]] = []
    order = np.argsort(levels, kind="stable").tolist()
    n_low = int(np.count_nonzero(levels < 0.5))
    for side in (order[:n_low][::-1], order[n_low:]):
        for position, number in enumerate(side):
            is_near = (
                position
                and abs(levels[number] - levels[side[position - 1]]) <= tuning.NEAR_QUANTILE
            )
            if not (is_near and len(chains[-1]) < tuning.LONGEST_CHAIN):
                chains.append([])
            chains[-1].append(number)
    return chains


def solve_chain(
    design: Design,
    tasks: Sequence[Task],
    penalty: Penalty,
    settings: Settings,
    progresses: Iterator[Progress],
) -> list[Solution]:
    neighbour, start = Neighbour(), None
    solutions: list[Solution] = []
    for count, task in enumerate(tasks):
        if count:
            start = _predict(design, tasks[: count + 1], [each.model for each in solutions])
        if count % tuning.LEVERAGE_STEPS == 1 and len(tasks) - count >= tuning.LEAST_LEVERAGE_STEPS:
            neighbour.measure_leverage(design, solutions[-1].model)
        arguments = (design, task, [penalty], settings, next(progresses), start)
        solutions += solve_path(*arguments, neighbour=neighbour)
    return solutions


def _predict(design: Design, tasks: Sequence[Task], models: list[Floats]) -> Floats:
    """The last task's model, along a secant that is long enough to average out the path's steps."""
    first = max(len(models) - 1 - tuning.SECANT_STEPS, 0)
    earlier, last, level = (tasks[at].loss.quantile for at in (first, -2, -1))
    if 0 < abs(level - last) <= tuning.FARTHEST_SECANT * abs(last - earlier):
        return models[-1] + (models[-1] - models[first]) * ((level - last) / (last - earlier))
    sample, model = design.sample, models[-1].copy()
    residual = sample.y - sample.rows.multiply(model)
    model[-1] += weighted_quantile(residual, sample.weight, level)
    model[-1] -= weighted_quantile(residual, sample.weight, last)
    return model
