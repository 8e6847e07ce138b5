"""A subproblem in the form that the second-order methods take; see piecewise.hpp."""

from typing import NamedTuple

import numpy as np

from shuffleprox._data.rows import Rows
from shuffleprox._solver import tuning
from shuffleprox._solver.absorbed import whole_system
from shuffleprox._solver.certificate import ROUNDOFF
from shuffleprox._solver.cholesky import can_factor, check_factor_size
from shuffleprox._solver.elimination import Lines
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.rounding import mend_rounding
from shuffleprox._solver.sparse_system import SparseSystem
from shuffleprox._solver.subproblem import Outcome, Pieces, Status, Subproblem
from shuffleprox._solver.systems import ColumnSystem, RowSystem
from shuffleprox._typing import Array, Floats, Indices


class Kinks(NamedTuple):
    """The penalty's pieces: a slope between low and high, either side of w[column] = at."""

    column: Indices
    at: Floats
    low: Floats
    high: Floats
    size: Floats  # of the column


class Piecewise(NamedTuple):
    """The working set's pieces come first, and then one for each of `kinks`."""

    subproblem: Subproblem
    own: Pieces  # the working set's, with their own intervals
    kinks: Kinks | None
    rows: Rows
    row: Indices | None  # each own piece's place in `rows`, if they are not simply in order
    lines: Lines | None  # of the kinks
    squares: Lines | None  # of an L2 penalty that is not diagonal
    offset: Floats
    low: Floats
    high: Floats
    dual: Floats
    softness: Floats | None  # None unless the loss is curved, as for the next
    centre: Floats | None
    copies: Floats | None  # how many rows each of the working set's pieces stands for
    gradient: Floats
    curvature: Floats
    damping: Floats
    has_intercept: bool
    objective: float
    system: ColumnSystem | None = None  # if a method has made one, which `repair` can use again

    @property
    def n_own(self) -> int:
        return len(self.own.y)

    def apply(self, move: Floats) -> Floats:
        shift = self.rows.multiply(move, self.row)
        return shift if self.lines is None else np.concatenate([shift, self.lines.multiply(move)])

    @property
    def has_dense_penalty(self) -> bool:
        """Whether it adds more than a diagonal to the systems."""
        coordinates = self.subproblem.coordinates
        return coordinates.combinations is not None and not coordinates.penalty.is_absent

    def make_system(self, progress: Progress) -> ColumnSystem:
        """The quickest for this shape."""
        rows, sub, coordinates = self.rows, self.subproblem, self.subproblem.coordinates
        n_rows, n_columns = self.n_own, rows.n_columns
        arguments = (rows, self.row, self.has_intercept, progress)
        is_whole = sub.is_whole and n_rows == len(sub.working.chosen) and not coordinates.needs_copy
        if is_whole and coordinates.basis is not None and coordinates.basis.absorbed is not None:
            return whole_system(sub.problem.design, progress)
        if rows.is_sparse and n_columns > tuning.NARROW_COLUMNS and not self.has_dense_penalty:
            is_vast = n_rows > n_columns > tuning.DEAR_FACTOR_SIZE
            if coordinates.has_effects or is_vast or not can_factor(min(n_rows, n_columns)):
                return SparseSystem(*arguments)
            if n_rows > n_columns:
                system = SparseSystem(*arguments)
                if system.elimination.n_tail <= n_columns / 2:
                    return system
        check_factor_size(min(n_rows, n_columns))
        is_wide = n_columns > max(tuning.WIDE_RATIO * n_rows, tuning.NARROW_COLUMNS)
        is_wide |= rows.is_sparse and n_columns > tuning.DEAR_FACTOR_SIZE
        is_plain = coordinates.combinations is None
        return (RowSystem if is_wide and is_plain else ColumnSystem)(*arguments)

    def scale(self) -> Floats:
        """Of each coordinate's column."""
        problem = self.subproblem.problem
        return np.sqrt(self.damping * (problem.unit / problem.n_rows))

    def dual_room(self) -> float:
        """What the penalty asks of the dual values of rows that are few enough to fit exactly."""
        problem, penalty = self.subproblem.problem, self.subproblem.coordinates.penalty
        is_tall = problem.design.data.n_weighted > tuning.INTERPOLATED_ROWS * problem.n_columns
        if is_tall or penalty.l1 + penalty.l2 == 0:
            return np.inf
        size = float(self.scale()[:-1].max(initial=tuning.LEAST_SIZE))
        slope = penalty.l1 + penalty.l2 * problem.unit / size
        return tuning.SLIVER * problem.n_rows * slope / size

    def spans(self) -> Floats:
        """How far each piece's residual moves when the predictions move by one unit."""
        spans, scale = np.ones(len(self.offset)), self.scale()
        if (lines := self.lines) is not None:
            spans[self.n_own :] = lines._replace(value=abs(lines.value)).multiply(1 / scale)
        if (wild := self.subproblem.coordinates.wild) is not None:
            own, n_parts = spans[: self.n_own], len(wild) * self.n_own // tuning.CHUNK_ENTRIES + 1
            for part in np.array_split(wild, min(n_parts, len(wild))):
                cells = self.rows.some_columns(part, self.own.row) / scale[part]
                np.maximum(own, np.abs(cells).max(axis=1), out=own)
        return self.subproblem.problem.unit * spans

    def penalty_root(self, scaling: Floats, factor: float) -> Floats:
        """Lines whose Gram matrix weighs the kinks' by `scaling`, and the squares' by `factor`."""
        size = len(self.gradient)
        roots = [np.empty((0, size))]
        for lines, weight in ((self.lines, scaling), (self.squares, factor)):
            if lines is not None:
                roots.append((lines.matrix(size).T * np.sqrt(weight)).T)
        return np.vstack(roots)

    def lift(self, moves: Floats) -> Floats:
        return self.subproblem.coordinates.lift(moves, self.subproblem.problem.n_columns)

    def outcome(self, status: Status, move: Floats, on_kink: Array | None = None) -> Outcome:
        """`on_kink` marks the kinks at which a weight belongs exactly."""
        sub, own = self.subproblem, self.own
        if not (np.isfinite(move).all() and np.isfinite(self.dual).all()):
            return Outcome(Status.SINGULAR, sub.centre.model, sub.working.dual)
        change, weights = self.lift(move), None
        if self.kinks is not None and on_kink is not None:
            weights = (sub.centre.model + change)[:-1]
            miss = abs(weights[self.kinks.column] - self.kinks.at) * self.kinks.size
            is_harmless = miss <= tuning.SNAP_SHARE * sub.goal.gap(sub.centre.objective)
            on_kink = is_harmless & (on_kink | (miss <= tuning.SNAP * sub.problem.unit))
            weights[self.kinks.column[on_kink]] = self.kinks.at[on_kink]
        found, overshoot = self.dual[: len(own.y)], 0.0
        dual = np.minimum(np.maximum(found, own.low), own.high)
        if self.copies is not None and sub.problem.task.loss.softness:
            dual = np.clip(own.dual + (found - own.dual) / self.copies, own.low, own.high)
            found[:] = dual  # for `repair`
        elif self.copies is not None:
            overshoot = float((np.abs(found - dual) / (own.high - own.low)).sum())
        model = sub.coordinates.moved(sub.centre.model, change, weights)
        if not sub.problem.task.loss.one_sided and _is_coarse(sub, model):
            shift = self.rows.multiply(move, own.row[: len(sub.working.chosen)])
            model = mend_rounding(sub, model, sub.working.residual + shift)
        return Outcome(status, model, sub.for_rows(dual), overshoot)


def _find_kinks(sub: Subproblem, columns: Indices) -> Kinks | None:
    design, n_rows = sub.problem.design, sub.problem.n_rows
    penalty, zeros = sub.coordinates.penalty.times(n_rows), np.zeros(len(columns))
    # A slope steeper than the rows can pull on a weight is as good as a wall.
    size = np.sqrt(design.columns.plain.variance[columns])
    size[size == 0] = 1.0
    wall = tuning.WALL * n_rows * size
    if softness := sub.problem.task.loss.softness:
        wall *= max((2 * sub.centre.objective / softness) ** 0.5, 1.0)
    parts: list[tuple[Array, ...]] = []
    if penalty.l1 > 0:
        l1 = np.minimum(wall, penalty.l1)
        parts.append((columns, zeros, -l1, l1, size))
    if penalty.low is not None and penalty.high is not None:
        low, high = penalty.low[columns], penalty.high[columns]
        wall = 2 * (wall + penalty.l2 * np.abs(np.clip(0.0, low, high)))
        for part in ((columns, low, -wall, zeros, size), (columns, high, zeros, wall, size)):
            is_near = np.abs(part[1]) < tuning.FARTHEST_BOUND
            parts.append(tuple(field[is_near] for field in part))
    kinks = Kinks(*map(np.concatenate, zip(*parts, strict=True)))
    return kinks if len(kinks.at) else None


def _is_coarse(sub: Subproblem, model: Floats) -> bool:
    """Whether the model's last bits may matter to the goal."""
    granularity = ROUNDOFF * (np.abs(model[:-1]) @ sub.problem.design.columns.size)
    return bool(granularity > tuning.ROUNDING_SHARE * sub.goal.gap(sub.centre.objective))


def _targets(sub: Subproblem) -> Floats:
    """How far each row's prediction is from its kink."""
    working, centre = sub.working, sub.centre
    is_coarse = centre.granularity > tuning.ROUNDING_SHARE * sub.goal.gap(centre.objective)
    if not (is_coarse and working.targets.loss.one_sided):
        return -working.residual
    # Rounding the model must not carry a row across its margin, which would cost far more.
    sizes = working.source.multiply_precisely(centre.model[None], working.position)[1][0]
    return (tuning.SAFE_GRANULES * ROUNDOFF) * sizes * working.targets.y - working.residual


def make_piecewise(sub: Subproblem, placed: tuple[Rows, Indices] | None = None) -> Piecewise:
    """`placed` is the result of `place_rows`, if that is at hand."""
    problem, coordinates, model = sub.problem, sub.coordinates, sub.centre.model
    n_all, has_intercept = problem.n_rows, problem.design.fit_intercept
    rows, position = placed or sub.place_rows(prefers_copy=True)
    own = sub.pieces(position, _targets(sub))
    row = None if len(own.row) == len(position) == rows.n_rows else own.row
    offset, low, high, dual, copies = -own.y, own.low, own.high, own.dual.copy(), None
    if sub.working.probability is not None and sub.smoothing:
        # A row drawn with probability p may move its dual value 1 / p times as far, which makes
        # the subproblem an unbiased model of the whole.
        copies = sub.for_pieces(1 / sub.working.probability)
        low, high = (end + (copies - 1) * (end - dual) for end in (low, high))

    variance = np.append(coordinates.variance, 1.0)
    damping = np.where(variance > tuning.LEAST_VARIANCE, variance, 1.0) * (n_all / problem.unit)
    gradient, curvature = np.zeros(len(variance)), sub.proximal_weight * damping
    if not sub.is_whole:
        gradient = coordinates.gradient(sub.sums) - rows.combine(dual, row)
        gradient[variance <= 0] = 0.0
    penalty, kinks, lines, squares = coordinates.penalty, None, None, None
    columns = np.arange(len(model) - 1) if coordinates.columns is None else coordinates.columns
    weights = None  # as functions of the coordinates, unless each is a coordinate of its own
    if coordinates.combinations is not None and not penalty.is_absent:
        columns = np.arange(len(model) - 1)
        weights = coordinates.lift(np.eye(len(variance)), len(columns)).T[:-1]
    if (l2 := n_all * penalty.l2) and weights is not None:
        gradient += l2 * model[:-1] @ weights
        squares = Lines.of(l2**0.5 * weights)
    elif l2:
        gradient[:-1] += l2 * model[columns]
        curvature[:-1] += l2
    if not penalty.is_smooth and (kinks := _find_kinks(sub, columns)) is not None:
        offset = np.concatenate([offset, model[kinks.column] - kinks.at])
        low, high = np.concatenate([low, kinks.low]), np.concatenate([high, kinks.high])
        dual, count = np.concatenate([dual, np.zeros(len(kinks.at))]), len(kinks.at)
        lines = Lines(np.arange(count + 1), np.searchsorted(columns, kinks.column), np.ones(count))
        lines = lines if weights is None else Lines.of(weights[kinks.column])
    softness = centre = None
    if (soft := sub.working.targets.softness()) is not None:
        softness, centre = np.zeros((2, len(offset)))
        count, times = len(own.y), 1.0 if copies is None else copies
        softness[:count], centre[:count] = soft / times, (1 - times) * own.dual
    pieces = (rows, row, lines, squares, offset, low, high, dual, softness, centre, copies)
    objective = n_all * sub.centre.objective
    return Piecewise(
        sub, own, kinks, *pieces, gradient, curvature, damping, has_intercept, objective
    )
