"""Bounds that a classifier's optimum obeys on columns whose penalty is lost in rounding.

A positive row p and a negative row q have (x_p - x_q) . w >= -(their losses). The objective limits
those losses and the other weights, so a huge difference in one column confines that weight.
"""

import math

import numpy as np

from shuffleprox._data.blocks import Block
from shuffleprox._problem import Task
from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import summation_error
from shuffleprox._solver.problem import Problem
from shuffleprox._typing import Floats, Indices


def _extreme_rows(block: Block, task: Task, columns: Indices, most_loss: float) -> list[Floats]:
    """For each class, direction and column: a row's y x in that direction, and the most that its
    loss and its other cells can make up for. That and `most_loss` are over the largest |w_j|."""
    used = block.weighted_rows()
    targets = task.targets(block.y[used], block.weights_at(used))
    others = np.ones((1, block.rows.n_columns + 1))
    others[0, columns] = others[0, -1] = 0.0
    cells = block.rows.some_columns(columns, used) * targets.y[:, None]
    slack = abs(cells) @ (1 - np.eye(len(columns)))
    slack += block.rows.multiply_precisely(others, used)[1].T
    slack += most_loss if targets.weight is None else most_loss / targets.weight[:, None]
    found = np.full((2, 2, 2, len(columns)), [[0.0], [np.inf]])
    for own, best in zip((targets.y > 0, targets.y < 0), found, strict=True):
        if own.any():
            best[:] = [_best(np.stack([sign * cells[own], slack[own]], axis=1)) for sign in (1, -1)]
    return [found]


def _best(candidates: Floats) -> Floats:
    """Along the first axis, the pair with a large cell and little slack. Any would be true."""
    score = candidates[..., :1, :] - tuning.SLACK_WEIGHT * candidates[..., 1:, :]
    return np.take_along_axis(candidates, score.argmax(axis=0)[None], axis=0)[0]


def implied_bounds(problem: Problem) -> tuple[Floats, Floats] | None:
    """The lower and the upper ones, or None if no column needs them."""
    penalty, objective = problem.penalty, problem.constant_objective + summation_error(problem)
    l1, l2 = float(np.min(penalty.l1s)), float(np.min(penalty.l2s))
    huge = np.flatnonzero(problem.design.columns.size > tuning.HUGE_COLUMN * (l1 + math.sqrt(l2)))
    if not 0 < len(huge) <= tuning.NARROW_COLUMNS or objective == math.inf or l1 + l2 == 0:
        return None
    # No weight is larger, or the penalty alone would exceed the objective of a constant.
    largest = 2 * objective / (l1 + math.sqrt(l1 * l1 + 2 * l2 * objective))
    most_loss = problem.n_rows * objective / largest
    rows = _best(np.array(problem.design.data.fold(_extreme_rows, problem.task, huge, most_loss)))
    difference, slack = rows.sum(axis=0).transpose(1, 0, 2)
    limits = np.full((2, problem.n_columns), np.inf)
    # Twice the bound covers its rounding errors.
    share = np.divide(2 * slack, difference, out=np.ones_like(slack), where=difference > 2 * slack)
    limits[:, huge] = np.where(share < 1, share * largest, np.inf)
    return -limits[0], limits[1]
