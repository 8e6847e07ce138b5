"""A subproblem in the form that the second-order methods take; see piecewise.hpp."""

from typing import NamedTuple

import numpy as np

from shuffleprox._data.rows import Rows
from shuffleprox._solver import tuning
from shuffleprox._solver.absorbed import whole_system
from shuffleprox._solver.certificate import ROUNDOFF
from shuffleprox._solver.cholesky import can_factor, check_factor_size
from shuffleprox._solver.elimination import Lines
from shuffleprox._solver.kinks import Kinks, Walls, find_kinks, find_walls
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.rounding import mend_rounding
from shuffleprox._solver.sparse_system import SparseSystem
from shuffleprox._solver.subproblem import Outcome, Pieces, Status, Subproblem
from shuffleprox._solver.systems import BorderedSystem, ColumnSystem, RowSystem, WalledSystem
from shuffleprox._typing import Array, Floats, Indices


def choose_system(
    rows: Rows, row: Indices | None, has_intercept: bool, progress: Progress, has_effects: bool
) -> ColumnSystem:
    """The quickest for this shape."""
    n_rows, n_columns = rows.n_rows if row is None else len(row), rows.n_columns
    arguments = (rows, row, has_intercept, progress)
    if rows.is_sparse and n_columns > tuning.NARROW_COLUMNS:
        is_vast = n_rows > n_columns > tuning.DEAR_FACTOR_SIZE
        if has_effects or is_vast or not can_factor(min(n_rows, n_columns)):
            return SparseSystem(*arguments)
        if n_rows > n_columns:
            system = SparseSystem(*arguments)
            if system.elimination.n_tail <= n_columns / 2:
                return system
    check_factor_size(min(n_rows, n_columns))
    is_wide = n_columns > max(tuning.WIDE_RATIO * n_rows, tuning.NARROW_COLUMNS)
    is_wide |= rows.is_sparse and n_columns > tuning.DEAR_FACTOR_SIZE
    return (RowSystem if is_wide else ColumnSystem)(*arguments)


class Piecewise(NamedTuple):
    """The working set's pieces come first, and then those of `walls` and of `kinks`."""

    subproblem: Subproblem
    own: Pieces  # the working set's, with their own intervals
    walls: Walls | None
    kinks: Kinks | None
    rows: Rows
    row: Indices | None  # each own piece's place in `rows`, if they are not simply in order
    lines: Lines | None  # of the walls and the kinks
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
    least_variance: Floats | None = None
    most_variance: Floats | None = None
    system: ColumnSystem | None = None  # if a method has made one, which `repair` can use again

    @property
    def n_own(self) -> int:
        return len(self.own.y)

    @property
    def n_held(self) -> int:
        """The pieces before the kinks."""
        return self.n_own + (0 if self.walls is None else len(self.walls.offset))

    def wall_lines(self) -> Lines:
        assert self.lines is not None
        start = self.lines.start[: self.n_held - self.n_own + 1]
        return Lines(start, self.lines.column[: start[-1]], self.lines.value[: start[-1]])

    def kink_diagonal(self, scaling: Floats) -> Floats:
        """What the kinks add to a system, unless they are oblique. All the lines have a scaling."""
        assert self.lines is not None
        n_walls = self.n_held - self.n_own
        columns = self.lines.column[self.lines.start[n_walls] :]
        return np.bincount(columns, scaling[n_walls:], len(self.gradient)).astype(float)

    def beyond_curve(self, move: Floats) -> Floats:
        """Each piece's residual, less what its curve explains at its dual value."""
        residual = self.offset + self.apply(move)
        if self.softness is None or self.centre is None:
            return residual
        return residual - self.softness * (self.dual - self.centre)

    def apply(self, move: Floats) -> Floats:
        shift = self.rows.multiply(move, self.row)
        return shift if self.lines is None else np.concatenate([shift, self.lines.multiply(move)])

    def make_system(self, progress: Progress) -> ColumnSystem:
        sub, coordinates = self.subproblem, self.subproblem.coordinates
        is_whole = sub.is_whole and self.n_own == len(sub.working.chosen)
        is_absorbed = coordinates.basis is not None and coordinates.basis.absorbed is not None
        if is_whole and is_absorbed and not coordinates.needs_copy:
            return whole_system(sub.problem.design, progress)

        def make(
            rows: Rows, row: Indices | None = None, has_intercept: bool = False
        ) -> ColumnSystem:
            if not coordinates.is_oblique:
                return choose_system(rows, row, has_intercept, progress, coordinates.has_effects)
            check_factor_size(rows.n_columns)
            return ColumnSystem(rows, row, has_intercept, progress)

        if self.walls is None:
            return make(self.rows, self.row, self.has_intercept)
        is_sparse = coordinates.has_effects and not coordinates.is_oblique
        if is_sparse and len(self.walls.offset) <= tuning.MOST_BORDERED:
            return BorderedSystem(make(self.rows, self.row, self.has_intercept), self.wall_lines())
        return WalledSystem(self.rows, self.row, self.has_intercept, self.wall_lines(), make)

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
        slope = float(np.max(penalty.l1s + penalty.l2s * problem.unit / size)) or np.inf
        return tuning.SLIVER * problem.n_rows * slope / size

    def spans(self) -> Floats:
        """How far each piece's residual moves when the predictions move by one unit."""
        spans, scale = np.ones(len(self.offset)), self.scale()
        if (lines := self.lines) is not None:
            spans[self.n_own :] = lines._replace(value=abs(lines.value)).multiply(1 / scale)
            spans[spans == 0] = 1.0  # for a wall that no coordinate moves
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

    def release(self, move: Floats, is_active: Array, thresholds: Floats | float = 0.0) -> None:
        """Give a dual value of exactly 0 to each wall that holds nothing, as directions without a
        penalty require, and to a classifier's rows that are clear of the margin, which
        a joint problem's `thresholds` move."""
        sub = self.subproblem
        first = 0 if sub.coordinates.may_recede(sub.problem.task.loss) else self.n_own
        if first == self.n_held:
            return
        side = np.where(self.low == 0, -1.0, self.high == 0)
        residual = self.offset + self.apply(move)
        residual[: self.n_own] -= thresholds
        spans = self.spans()
        is_clear = (side * residual > tuning.FARTHEST_ACTIVE * spans) & ~is_active
        faint = tuning.FAINT_MULTIPLIER * sub.problem.n_rows * sub.problem.unit
        is_clear[self.n_own :] |= (abs(self.dual) * spans < faint)[self.n_own :]
        self.dual[first : self.n_held] *= ~is_clear[first : self.n_held]

    def outcome(self, status: Status, move: Floats, on_kink: Array | None = None) -> Outcome:
        """`on_kink` marks the kinks at which a weight belongs exactly."""
        sub, own = self.subproblem, self.own
        if not (np.isfinite(move).all() and np.isfinite(self.dual).all()):
            return sub.unsolved()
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
        multipliers = None if self.walls is None else self.dual[self.n_own : self.n_held].copy()
        return Outcome(status, model, sub.for_rows(dual), overshoot, multipliers=multipliers)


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
    columns = np.arange(len(model) - 1) if coordinates.columns is None else coordinates.columns
    penalty, squares = coordinates.penalty, None
    weights = None  # as functions of the coordinates, unless each is a coordinate of its own
    if coordinates.is_oblique:
        columns = np.arange(len(model) - 1)
        weights = coordinates.lift(np.eye(len(variance)), len(columns)).T[:-1]
    if penalty.l2 and weights is not None:
        l2 = np.full(len(columns), n_all * penalty.l2s)
        gradient += l2 * model[:-1] @ weights
        squares = Lines.of((np.sqrt(l2)[:, None] * weights)[l2 > 0]) if l2.any() else None
    elif penalty.l2:
        own_l2 = n_all * penalty.only(coordinates.columns).l2s
        gradient[: len(columns)] += own_l2 * model[columns]
        curvature[: len(columns)] += own_l2
    pieces = (offset, low, high, dual, None, None, copies)
    rest = (gradient, curvature, damping, has_intercept, n_all * sub.centre.objective)
    piecewise = Piecewise(sub, own, None, None, rows, row, None, squares, *pieces, *rest)
    if not penalty.is_smooth:
        piecewise = _with_lines(piecewise, columns, weights)
    return _with_curves(piecewise) if problem.task.loss.softness else piecewise


def _with_lines(piecewise: Piecewise, columns: Indices, weights: Floats | None) -> Piecewise:
    """With the pieces of the constraints and of the penalty."""
    sub, walls = piecewise.subproblem, None
    parts, lines = [(piecewise.offset, piecewise.low, piecewise.high, piecewise.dual)], []
    if (constraints := sub.coordinates.penalty.constraints) is not None:
        walls, known = find_walls(sub, constraints), sub.centre.multipliers
        dual = 0 * walls.offset if known is None else np.clip(known, walls.low, walls.high)
        parts.append((walls.offset, walls.low, walls.high, dual))
        if weights is None:
            lines.append(constraints.lines_on(sub.coordinates.columns))
        else:
            lines.append(Lines.of(constraints.matrix @ weights))
    if (kinks := find_kinks(sub, columns, walls)) is not None:
        offset, count = sub.centre.model[kinks.column] - kinks.at, len(kinks.at)
        parts.append((offset, kinks.low, kinks.high, np.zeros(count)))
        own = Lines(np.arange(count + 1), np.searchsorted(columns, kinks.column), np.ones(count))
        lines.append(own if weights is None else Lines.of(weights[kinks.column]))
    if not lines:
        return piecewise
    offset, low, high, dual = map(np.concatenate, zip(*parts, strict=True))
    piecewise = piecewise._replace(
        walls=walls,
        kinks=kinks,
        lines=Lines.stack(lines),
        offset=offset,
        low=low,
        high=high,
        dual=dual,
    )
    if walls is None:
        return piecewise
    zeros = np.zeros(len(offset) - piecewise.n_held)
    least, most = np.append(walls.least_variance, zeros), np.append(walls.most_variance, zeros)
    return piecewise._replace(least_variance=least, most_variance=most)


def _with_curves(piecewise: Piecewise) -> Piecewise:
    sub, count, copies = piecewise.subproblem, piecewise.n_own, piecewise.copies
    soft, times = sub.softness_of_pieces(), 1.0 if copies is None else copies
    assert soft is not None
    softness, centre = np.zeros((2, len(piecewise.offset)))
    softness[:count], centre[:count] = soft / times, (1 - times) * piecewise.own.dual
    low, high = piecewise.low, piecewise.high
    if (
        sub.problem.task.loss.lipschitz > tuning.FARTHEST_END
        and not sub.problem.task.loss.one_sided
    ):
        # A value measured from so far an end would have no digits left.
        reach = tuning.FARTHEST_END * (sub.problem.unit + abs(piecewise.offset[:count]).max())
        low, high, most = low.copy(), high.copy(), reach / softness[:count]
        low[:count], high[:count] = np.maximum(low[:count], -most), np.minimum(high[:count], most)
    return piecewise._replace(softness=softness, centre=centre, low=low, high=high)
