"""The problem on a working set, and what a method makes of it.

Rows outside the working set keep their dual values, so they add up to one linear term. If none of
them changes sides, the subproblem's solution is the optimum, and its dual values prove it.
"""

from collections.abc import Callable
from enum import IntEnum
from functools import reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from shuffleprox._data.rows import Rows
from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import Certificate, add_sums
from shuffleprox._solver.coordinates import Coordinates
from shuffleprox._solver.goal import Goal
from shuffleprox._solver.problem import Problem
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.shape import Shape
from shuffleprox._solver.working_set import WorkingSet
from shuffleprox._typing import Array, Floats, Indices


class Status(IntEnum):
    """See Status in kernels.hpp."""

    SOLVED = 0
    NEAR_OPTIMUM = 1
    ITERATION_LIMIT = 2
    UNBOUNDED = 3
    STALLED = 4
    SINGULAR = 5


class Outcome(NamedTuple):
    status: Status
    model: Floats
    dual: Any  # of the working set: an array, or a joint problem's Flows
    overshoot: float = 0.0  # how far the dual values left their own intervals, in intervals
    # Makes a better certificate from the one that the scan gives.
    repair: Callable[[Certificate, Progress], Certificate] | None = None
    is_flat: bool = False  # whether the rows at their kink left a direction free
    n_free: int = 0  # dual ascent's rows whose dual value is inside its interval
    mass: float = 0.0  # the sizes of its dual values, as a mean over all the rows
    is_screened: bool = False  # whether the method itself left out some columns
    lacks_classes: bool = False  # or some of some rows' classes
    multipliers: Floats | None = None  # of the constraints


class Method(Protocol):
    def supports(self, shape: Shape) -> bool: ...

    def cost(self, shape: Shape, n_rows: float) -> float:
        """Of solving on a working set of that size."""

    def solve(self, sub: Subproblem, progress: Progress) -> Outcome: ...


class Pieces(NamedTuple):
    """Losses with one kink each. A row with an epsilon tube makes two."""

    row: Indices
    y: Floats
    low: Floats
    high: Floats
    dual: Floats


class Subproblem(NamedTuple):
    problem: Problem
    coordinates: Coordinates
    goal: Goal
    centre: Certificate  # the model at which the rows were drawn
    working: WorkingSet
    smoothing: float  # if positive, each row also stands for those like it that were not drawn
    proximal_weight: float  # of a pull towards the centre
    resolution: float
    seed: int
    breadth: float = 1.0  # widens a method's own choice of columns or classes
    tied_width: float = 0.0  # within which the rows were drawn as tied
    softness: float = 0.0  # see Plan

    @property
    def is_whole(self) -> bool:
        return self.working.probability is None

    @property
    def is_sampled(self) -> bool:
        return self.smoothing > 0 and not self.is_whole

    @property
    def sums(self) -> Floats:
        """The dual sum over all the rows, plain or compensated."""
        return reduce(add_sums, self.working.changes, self.centre.evidence.sums)

    def place_rows(self, prefers_copy: bool) -> tuple[Rows, Indices]:
        """A matrix in the coordinates, and where in it the working set is."""
        source, position, coordinates = self.working.source, self.working.position, self.coordinates
        data, count = self.problem.design.data, len(position)
        is_ready = count == source.n_rows and (coordinates.shift is None or not source.is_sparse)
        fits = 2 * source.nbytes * count / source.n_rows <= data.copy_budget
        if not (coordinates.needs_copy or (prefers_copy and fits and not is_ready)):
            return source.shifted(coordinates.shift), position
        rows = coordinates.take(source, position)
        if rows.is_sparse and rows.n_entries >= tuning.DENSE_PRODUCTS * count * rows.n_columns:
            rows = Rows.of(rows.dense())
        return rows, np.arange(count)

    def pieces(self, row: Indices, y: Floats) -> Pieces:
        """The working set's, for these targets."""
        targets, dual = self.working.targets, self.working.dual
        (low, high), epsilon = targets.intervals(), targets.loss.epsilon
        if epsilon == 0:
            return Pieces(row, y, low, high, dual.copy())
        zeros = np.zeros(len(y))
        return Pieces(
            np.concatenate([row, row]),
            np.concatenate([y + epsilon, y - epsilon]),
            np.concatenate([zeros, low]),
            np.concatenate([high, zeros]),
            np.concatenate([np.maximum(dual, 0), np.minimum(dual, 0)]),
        )

    def softness_of_pieces(self) -> Floats | None:
        softness = self.working.targets.softness()
        return None if softness is None else self.for_pieces(softness)

    def unsolved(self) -> Outcome:
        """For a method that broke down."""
        centre = self.centre
        return Outcome(
            Status.SINGULAR, centre.model, self.working.dual, multipliers=centre.multipliers
        )

    def for_pieces(self, values: Array) -> Array:
        return np.concatenate([values, values]) if self.working.targets.loss.epsilon else values

    def for_rows(self, values: Floats) -> Floats:
        return values.reshape(2, -1).sum(axis=0) if self.working.targets.loss.epsilon else values


def screen(
    problem: Problem, coordinates: Coordinates, centre: Certificate, breadth: float
) -> Coordinates:
    """Under L1 on wide data, only the columns that are in the model or nearly so."""
    penalty, weights = coordinates.penalty, centre.model[:-1]
    is_plain = not coordinates.needs_copy and coordinates.wild is None
    if penalty.l1 == 0 or len(weights) <= tuning.MAX_UNSCREENED_COLUMNS or not is_plain:
        return coordinates
    if penalty.constraints is not None and breadth > tuning.BREADTH**2:
        return coordinates  # each screen may have other multipliers, and so lack other columns
    slope = coordinates.plain_gradient(centre.evidence.dual_sum.reshape(centre.model.shape))[:-1]
    if penalty.constraints is not None and centre.multipliers is not None:
        slope = slope + (centre.multipliers.T @ penalty.constraints.matrix).T
    pull = np.abs(slope)
    if penalty.low is not None and penalty.high is not None:
        pull[np.where(slope.T < 0, penalty.high <= 0, penalty.low >= 0).T] = 0.0
    pull[weights != 0] = np.inf
    pull = pull if pull.ndim == 1 else pull.max(axis=1)
    if penalty.factor is not None:
        pull /= np.maximum(penalty.factor, tuning.LEAST_SIZE)
    pull[coordinates.free] = np.inf
    n_sure = len(coordinates.free)
    if (constraints := penalty.constraints) is not None:
        # A chain would gain one link in a round, and a joint repair needs every column of a line.
        linked = constraints.columns if problem.task.loss.is_joint else constraints.linked
        pull[linked] = np.inf
        n_sure += len(linked)
    live = np.flatnonzero(pull > tuning.SCREENING_LEVEL / breadth * penalty.l1 * problem.n_rows)
    limit = int(breadth * (2 * np.count_nonzero(weights) + tuning.NEW_COLUMNS * weights[0].size))
    limit += n_sure
    if len(live) > limit:
        live = np.sort(live[np.argpartition(pull[live], -limit)[-limit:]])
    if len(live) == 0:
        live = np.array([pull.argmax()])
    return coordinates.only(live) if 2 * len(live) < len(weights) else coordinates
