"""Solves a working set's problem by a second-order method.

Rows outside the working set keep their dual values, so they add up to one linear term. A row that
was drawn with chance p also stands for those like it that were not: its dual value may move 1 / p
times as far. That makes the small problem an unbiased model of the whole one. If no such row
leaves its own interval, the model's solution is the optimum and its dual values prove it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shuffleprox import _core
from shuffleprox._data.rows import Rows
from shuffleprox._problem import Penalty
from shuffleprox._solver.certificate import Certificate, Goal
from shuffleprox._solver.frame import Frame
from shuffleprox._solver.linear import iteration_cost, linear_solver
from shuffleprox._solver.problem import Problem
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.working_set import WorkingSet
from shuffleprox._typing import Array, Floats, Indices

_PAUSED, _SOLVED = 0, 1
_OFFSET, _LOW, _HIGH, _STIFFNESS, _DUAL = range(5)
_MAX_ITERATIONS = 100
_CALL_COST = 1e8  # nanoseconds, roughly, before the kernel returns to Python
_DENSE_PRODUCTS = 0.3  # the density from which BLAS is quicker than sparse products
# A start near the optimum is quick but may jam, and a high contrast is precise but may drown flat
# directions in rounding error. After each failure: the least first gap over the objective, and
# the most contrast.
_PRECAUTIONS = ((0.0, np.inf), (0.1, 1e11), (10.0, 1e13), (10.0, 1e9), (1e3, np.inf), (1e3, 1e11))
_NO_COLUMNS = np.empty(0, np.int64)


@dataclass
class State:
    """The kernels' problem and iterate; see NewtonJob in kernels.hpp."""

    pieces: Floats
    column: Indices
    gradient: Floats
    curvature: Floats
    damping: Floats
    size: Floats
    has_intercept: bool
    has_penalty: bool
    move: Floats
    unit: float
    objective: float
    outside_mass: float
    tolerance: float
    least_gap: float
    most_gap: float
    is_single_stage: bool = False
    is_ending: bool = False
    patience: int = 0
    width: float = 0.0
    gap: float = 0.0
    drag: float = 0.0
    most_contrast: float = np.inf
    n_iterations: int = 0


class Kinks(NamedTuple):
    """The penalty's pieces: a slope between low and high, either side of w[column] = at."""

    column: Indices
    at: Floats
    low: Floats
    high: Floats


def _find_kinks(penalty: Penalty, strongest_force: Floats) -> Kinks:
    count = len(strongest_force)
    parts = []
    if penalty.l1 > 0:
        l1 = np.full(count, penalty.l1)
        parts.append((np.arange(count), np.zeros(count), -l1, l1))
    if penalty.low is not None and penalty.high is not None:
        # A slope steeper than any force on the weight is as good as a wall.
        wall = 8 * (strongest_force + penalty.l1 + penalty.l2 * abs(penalty.clip(np.zeros(count))))
        for bound, low, high in ((penalty.low, -wall, 0 * wall), (penalty.high, 0 * wall, wall)):
            held = np.flatnonzero(np.abs(bound) < 1e100)
            parts.append((held, bound[held], low[held], high[held]))
    return Kinks(*map(np.concatenate, zip(*parts, strict=True)))


def _rows_in_frame(frame: Frame, source: Rows, chosen: Indices, is_all: bool) -> Rows:
    if is_all and not frame.needs_copy and not (source.is_sparse and frame.shift is not None):
        rows = source.shifted(frame.shift)
    else:
        rows = frame.take(source, chosen)
    if rows.is_sparse and rows.n_entries >= _DENSE_PRODUCTS * rows.n_rows * rows.n_columns:
        return Rows.of(rows.dense())
    return rows


def _typical(values: Array, level: float, factors: Array | None = None) -> float:
    """Roughly that quantile of the values' sizes."""
    some = slice(None, None, len(values) // 512 + 1)
    sizes = np.abs(values[some]) if factors is None else np.abs(values[some]) * factors[some]
    rank = int(level * (len(sizes) - 1))
    sizes.partition(rank)
    return float(sizes[rank])


def _for_each_piece(values: Array, n_pieces: int) -> Array:
    return values if len(values) == n_pieces else np.concatenate([values, values])


class Outcome(NamedTuple):
    model: Floats
    dual: Floats  # of the working set
    is_solved: bool
    own_gap: float  # of the working set's problem, as a mean over all the rows
    overshoot: float  # how far the dual values left their own intervals, in intervals


class ExactSolver:
    """One working set's problem, as a move from the certified model `centre`.

    It is solved to `margin` times the goal's gap. `drag` adds a pull towards the centre.
    """

    def __init__(
        self,
        problem: Problem,
        frame: Frame,
        working: WorkingSet,
        centre: Certificate,
        goal: Goal,
        margin: float,
        drag: float,
    ) -> None:
        self.frame, self.working, self.centre = frame, working, centre
        self.n_all = n_all = problem.design.data.n_rows
        self.unit = problem.scale.unit
        self.own = own = working.pieces(working.position)
        is_all = len(own.row) == len(working.index) == working.source.n_rows
        self.rows = rows = _rows_in_frame(frame, working.source, own.row, is_all)
        self.start = start = frame.model_in(centre.model)
        self.penalty = penalty = frame.penalty(problem.penalty.times(n_all))
        is_constant = frame.variance <= 0
        variance = np.ones(len(start))
        variance[:-1] = frame.variance + is_constant
        size = np.sqrt(variance)
        self.kinks = None if penalty.is_smooth else _find_kinks(penalty, n_all * size[:-1])
        column = _NO_COLUMNS if self.kinks is None else self.kinks.column

        pieces = np.empty((_core.N_PIECE_FIELDS, rows.n_rows + len(column)))
        self.row_pieces = pieces[:, : rows.n_rows]
        gradient = (problem.penalty.l2 * n_all) * centre.model
        gradient[-1] = 0.0
        if working.is_all:
            gradient = frame.gradient_in(gradient)
        else:
            gradient = frame.gradient_in(gradient + working.dual_sum) - rows.combine(own.dual)
            if penalty.l2 == 0:
                gradient[:-1][is_constant] = 0.0
        self._fill_row_pieces()
        if self.kinks is not None:
            self._fill_kink_pieces(pieces[:, rows.n_rows :], self.kinks, variance)

        damping = variance * (n_all / self.unit)
        curvature = drag * damping
        curvature[:-1] += penalty.curvature
        tolerance = margin * goal.tol
        least_gap = n_all * max(tolerance * goal.floor, margin * centre.rounding * (goal.floor > 0))
        self.state = State(
            pieces,
            column,
            gradient,
            curvature,
            damping,
            size,
            problem.design.fit_intercept,
            penalty.l1 + penalty.l2 > 0,
            np.zeros(len(start)),
            self.unit,
            n_all * centre.objective,
            0.0 if working.is_all else centre.mass,
            tolerance,
            least_gap,
            max(n_all * tolerance * goal.cap, least_gap),
        )

    def _fill_row_pieces(self) -> None:
        own, pieces, working = self.own, self.row_pieces, self.working
        _core.multiply(self.rows, None, self.start, pieces[_OFFSET])
        pieces[_OFFSET] -= own.y
        pieces[_LOW], pieces[_HIGH], pieces[_DUAL] = own.low, own.high, own.dual
        weight = working.targets.weight
        pieces[_STIFFNESS] = 1.0 if weight is None else _for_each_piece(weight, len(own.y))
        if working.chance is not None:
            copies = 1 / _for_each_piece(working.chance, len(own.y))
            pieces[_STIFFNESS] *= copies
            pieces[_LOW : _HIGH + 1] += (copies - 1) * (pieces[_LOW : _HIGH + 1] - own.dual)

    def _fill_kink_pieces(self, pieces: Floats, kinks: Kinks, variance: Floats) -> None:
        pieces[_OFFSET] = self.start[kinks.column] - kinks.at
        pieces[_LOW], pieces[_HIGH] = kinks.low, kinks.high
        # As stiff as a good share of the rows together, so these kinks are as sharp as theirs.
        pieces[_STIFFNESS] = variance[kinks.column] * (0.3 * self.n_all)
        pieces[_DUAL] = 0.0

    def _result(self, status: int, is_interior: bool) -> Outcome:
        state, own = self.state, self.own
        if state.n_iterations == 0 or not np.isfinite(state.move).all():
            return Outcome(self.centre.model, self.working.dual, False, 0.0, np.inf)
        n_columns = len(self.centre.model) - 1
        if self.kinks is None:
            model = self.centre.model + self.frame.model_out(state.move, n_columns)
        else:
            inner = self.start + state.move
            if is_interior and status == _SOLVED:
                is_on_kink = state.pieces[_STIFFNESS, self.rows.n_rows :] > 0
                inner[self.kinks.column[is_on_kink]] = self.kinks.at[is_on_kink]
            inner[:-1] = self.penalty.clip(inner[:-1])
            model = self.frame.model_out(inner, n_columns)
        dual = np.minimum(np.maximum(self.row_pieces[_DUAL], own.low), own.high)
        overshoot = 0.0
        if self.working.chance is not None:
            overshoot = float((np.abs(self.row_pieces[_DUAL] - dual) / (own.high - own.low)).sum())
        if status == _SOLVED and state.has_intercept and state.has_penalty:
            # Forces on the weights may dwarf the dual values, and leave their sum inexact.
            excess = state.gradient[-1] + dual.sum()
            if 1e-14 < abs(excess) / (np.abs(dual).sum() + state.outside_mass + 1e-300) < 1e-3:
                own._replace(dual=dual).balance(excess)
        return Outcome(
            model, self.working.duals_of(dual), status == _SOLVED, state.gap / self.n_all, overshoot
        )

    def by_multipliers(
        self, softness: float, has_duals: bool, patience: int, progress: Progress
    ) -> Outcome:
        """Get near the optimum quickly, and reach it if that takes at most `patience` more steps.

        `softness` is the width over which the kinks of the rows outside are smoothed.
        """
        state, pieces, n_rows = self.state, self.row_pieces, self.rows.n_rows
        in_zone = min(0.1 * self.n_all, 0.3 * n_rows) * (0.3 if has_duals else 1)
        in_zone = max(in_zone, 3 * len(state.move))
        # A row that an error in the model moves further gets a wider zone.
        norm = _for_each_piece(self.working.norm, n_rows)
        narrowing = np.sqrt(_typical(norm, 0.5) / norm)
        width = 2 * _typical(pieces[_OFFSET], min(in_zone / n_rows, 0.7), narrowing)
        # Rows that tie at their kink need only their dual values found. Those outside can follow
        # the working set's only if all of them come from one smoothing of the kinks.
        state.is_single_stage = has_duals and not self.working.is_all and width < 16 * softness
        state.width = softness
        if state.is_single_stage:
            state.pieces[_STIFFNESS, n_rows:] *= 1e4  # no later stage will sharpen these kinks
        else:
            state.width = max(width, 1e-9 * self.unit, 4 * softness)
            pieces[_STIFFNESS] *= narrowing
        loss = self.working.targets.loss
        middle = 0.5 if loss.one_sided or loss.epsilon else loss.quantile
        pieces[_DUAL] = pieces[_LOW] + middle * (pieces[_HIGH] - pieces[_LOW])
        state.drag = 0.1
        state.pieces[_DUAL + 1 :] = 0.0
        state.patience = patience if self.kinks is None else 0
        return self._result(self._run(False, None, progress), is_interior=False)

    def by_interior_points(self, n_failures: int, progress: Progress) -> Outcome:
        """Solve exactly. Each earlier failure of this method makes it more careful."""
        state, pieces, penalty = self.state, self.row_pieces, self.penalty
        if penalty.low is not None and penalty.high is not None:
            weights = self.start[:-1]
            inset = np.minimum(
                0.01 * self.unit / state.size[:-1], penalty.high / 2 - penalty.low / 2
            )
            state.move[:-1] = np.clip(weights, penalty.low + inset, penalty.high - inset) - weights
        work = pieces[_OFFSET] * (pieces[_HIGH] - pieces[_LOW])
        centre = self.centre
        caution, state.most_contrast = _PRECAUTIONS[min(n_failures, len(_PRECAUTIONS) - 1)]
        gap = max(caution * centre.objective, centre.gap * (centre.gap < centre.objective))
        gap = self.n_all * min(gap, (1 + caution) * self.unit)
        state.width = max(_typical(work, 0.5), gap / state.pieces.shape[1], 1e-12 * self.unit)
        state.drag = 1e-4 / (self.n_all * self.unit)
        solver = linear_solver(self.rows, state.has_intercept, progress)
        return self._result(self._run(True, solver, progress), is_interior=True)

    def _run(self, is_interior: bool, solver: object, progress: Progress) -> int:
        rows, state = self.rows, self.state
        passes_each = rows.n_rows / self.n_all
        cost = iteration_cost(rows.n_rows, rows.n_columns, rows.n_entries / max(rows.n_rows, 1))
        status = _PAUSED
        while status == _PAUSED:
            before = state.n_iterations
            count = min(_MAX_ITERATIONS - before, (progress.passes_left - 1) / passes_each)
            if count < 1:
                break
            count = min(count, 1 + _CALL_COST / cost * (1 if is_interior else 4))
            status = _core.newton(rows, state, before + int(count), is_interior, solver)
            progress.spend((state.n_iterations - before) * passes_each)
        return status
