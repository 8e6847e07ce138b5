"""The L1 term, the bounds and the constraints, as pieces like the rows' losses."""

from typing import NamedTuple

import numpy as np

from shuffleprox._solver import tuning
from shuffleprox._solver.constraints import Constraints
from shuffleprox._solver.subproblem import Subproblem
from shuffleprox._typing import Array, Floats, Indices


class Kinks(NamedTuple):
    """The penalty's pieces: a slope between low and high, either side of w[column] = at."""

    column: Indices
    at: Floats
    low: Floats
    high: Floats
    size: Floats  # of the column


class Walls(NamedTuple):
    """The constraints' pieces, one for each line. Their dual values are the multipliers."""

    offset: Floats
    low: Floats
    high: Floats
    size: Floats  # of a column whose weight would move as the line does
    least_pull: Floats  # the most that the rows can pull through the line's weakest column
    least_variance: Floats  # see Piecewise in kernels.hpp, as for the next
    most_variance: Floats


def _sizes(sub: Subproblem, columns: Indices) -> tuple[Floats, float]:
    """Of those columns, and of the rows' slopes."""
    size, loss = np.sqrt(sub.problem.design.columns.plain.variance[columns]), sub.problem.task.loss
    size[size == 0] = 1.0
    if not loss.softness:
        return size, 1.0
    return size, max(min((2 * sub.centre.objective / loss.softness) ** 0.5, loss.lipschitz), 1.0)


def find_kinks(sub: Subproblem, columns: Indices, walls: Walls | None) -> Kinks | None:
    n_rows, (size, slope) = sub.problem.n_rows, _sizes(sub, columns)
    penalty, zeros = sub.coordinates.penalty.times(n_rows).only(columns), np.zeros(len(columns))
    # A slope steeper than the rows can pull on a weight is as good as a wall.
    wall = (tuning.WALL * n_rows * slope) * size
    if penalty.constraints is not None and walls is not None:  # they pass on other weights' pull
        lines = penalty.constraints.lines_on(columns)
        pulls = abs(lines.value) * walls.high.repeat(np.diff(lines.start))
        np.maximum.at(wall, lines.column, pulls)
    parts: list[tuple[Array, ...]] = []
    if penalty.l1 > 0:
        l1 = np.minimum(wall, penalty.l1s)
        part = (columns, zeros, -l1, l1, size)
        parts.append(part if penalty.factor is None else tuple(field[l1 > 0] for field in part))
    if penalty.low is not None and penalty.high is not None:
        low, high = penalty.low, penalty.high
        wall = 2 * (wall + penalty.l2s * np.abs(np.clip(0.0, low, high)))
        for part in ((columns, low, -wall, zeros, size), (columns, high, zeros, wall, size)):
            is_near = np.abs(part[1]) < tuning.FARTHEST_BOUND
            parts.append(tuple(field[is_near] for field in part))
    kinks = Kinks(*map(np.concatenate, zip(*parts, strict=True))) if parts else None
    return kinks if kinks is not None and len(kinks.at) else None


def find_walls(sub: Subproblem, constraints: Constraints) -> Walls:
    problem, (start, column, value) = sub.problem, constraints.lines
    penalty, (size, slope) = sub.coordinates.penalty.only(column), _sizes(sub, column)

    def extremes(values: Floats, spread: float) -> tuple[Floats, Floats]:
        """The least within each line, and the most in any, as lines may be linked. A tiny entry is
        more likely rounding error than a strong lever."""
        least = np.minimum.reduceat(values, start[:-1])
        return least, np.minimum(values.max(), spread * least)

    entry = np.maximum(abs(value), tuning.LEAST_SIZE * (size + penalty.l1s + np.sqrt(penalty.l2s)))
    pull = slope * size + penalty.l1s + np.sqrt(2 * sub.centre.objective * penalty.l2s)
    least_pull, most_pull = extremes(problem.n_rows * pull / entry, tuning.MOST_LEVERAGE)
    variance = (size**2 + problem.unit * penalty.l2s + penalty.l1s**2) / entry**2
    wall = tuning.LINE_WALL * most_pull
    return Walls(
        constraints.clear_excess(sub.centre.model[:-1]),
        -wall * constraints.is_equality,
        wall,
        1 / np.add.reduceat(entry / size, start[:-1]),
        least_pull,
        *extremes(variance, tuning.MOST_LEVERAGE**2),
    )
