"""Rounds of dual coordinate ascent: cheap on wide data, but with no bound on their number."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shuffleprox import _core
from shuffleprox._data.rows import Rows
from shuffleprox._solver.certificate import Certificate
from shuffleprox._solver.frame import Frame
from shuffleprox._solver.rounds import Rounds
from shuffleprox._solver.working_set import Pieces, WorkingSet
from shuffleprox._typing import Floats

_CALL_COST = 1e8  # nanoseconds, roughly, before the kernel returns to Python


class Tuning(NamedTuple):
    """See SweepJob in kernels.hpp."""

    strength: float
    average: bool
    momentum: float
    target_gap: float


def sweep_rounds(rounds: Rounds, model: Floats, should_switch: Callable[[], bool]) -> None:
    """Refine from `model` until the work is over or `should_switch` says so."""
    problem, n_rows = rounds.problem, rounds.n_rows
    data, unit = problem.design.data, problem.scale.unit
    # Rows in memory are swept where they lie. Others are copied, which limits their number.
    max_rows = n_rows if data.in_memory else max(rounds.max_rows, 1000)
    if rounds.duals.are_refined or max_rows < n_rows or rounds.progress.watcher:
        rounds.current = rounds.scan(model, stage="shuffle")
        if rounds.is_over(rounds.current):
            return
    if rounds.duals.are_refined or max_rows < n_rows:
        target_gap = 0.003 * rounds.current.gap
    else:
        # Dual values of 0 are a better start than subgradients, and need no scan.
        rounds.duals.forget()
        rounds.current = Certificate(model, unit, unit, 0.0, unit, 0.0, 0, np.zeros(len(model)))
        target_gap = 1e-4 * unit
    size, max_passes, stiffness, boost, momentum = min(max_rows, n_rows), 8.0, 0.01, 1.0, 0.0
    while True:
        average = problem.penalty.l2 == 0 and rounds.progress.passes > 50
        frame, working = rounds.live_frame(), rounds.draw(size)
        tuning = Tuning(stiffness * data.n_rows / unit, average, momentum, data.n_rows * target_gap)
        model, dual = _sweep(rounds, frame, working, tuning, max_passes)
        current = rounds.current = rounds.scan(model, working, dual)
        if not current.objective < 10 * (rounds.best.objective + unit):
            # The rows left out were needed to hold the model back.
            rounds.current = rounds.scan(rounds.best.model, working, working.dual)
            size, stiffness, boost = max_rows, 10 * stiffness, 3 * boost
        else:
            low, high = working.targets.intervals()
            n_free = int(np.count_nonzero((low < dual) & (dual < high) & (dual != 0)))
            rounds.dimension = min(n_free, len(frame.variance)) + 1
            size = min(max(2 * (n_free + current.n_violators), 0.2 * n_rows), max_rows)
            if current.gap > 0.1 * current.objective:  # too early to tell which rows matter
                size = max_rows
            # The damping weighs moves of the model against moves of the dual values, so it
            # follows their size, and then whichever part of the gap lags.
            mass = np.abs(dual).sum() / n_rows if data.in_memory else current.mass / (2 * n_rows)
            stiffness, momentum = max(0.2 * boost * mass, stiffness / 30, 1e-30), 0.0
            if current.gap < current.objective:
                column_gap = abs(current.gap - current.row_gap)
                boost *= min(max(current.row_gap / (3 * column_gap + 1e-300), 0.1), 10) ** 0.3
                if problem.penalty.l1 == 0:
                    momentum = 0.6 if column_gap > current.row_gap else 0.0
                elif current.row_gap > 1e-3 * current.objective:
                    boost = max(boost, 1.0)  # under L1, one column can inflate their whole part
        if rounds.is_over(rounds.current) or should_switch():
            return
        target_gap = max(0.003 * rounds.current.gap, 0.8 * rounds.goal.gap(rounds.current))
        # Averages need long rounds.
        max_passes = max(12.0, 0.2 * rounds.progress.passes * (problem.penalty.l2 == 0))


def _sweep(
    rounds: Rounds, frame: Frame, working: WorkingSet, tuning: Tuning, max_passes: float
) -> tuple[Floats, Floats]:
    """The new model and the working set's dual values."""
    problem, progress = rounds.problem, rounds.progress
    design = problem.design
    n_all = design.data.n_rows
    if frame.needs_copy:
        rows = frame.take(working.source, working.position)
        pieces = working.pieces(np.arange(rows.n_rows))
    else:
        rows, pieces = working.source.shifted(frame.shift), working.pieces(working.position)
    penalty = frame.penalty(problem.penalty.times(n_all))
    variance = frame.variance
    if penalty.l1 > 0:
        # Rare columns, which L1 mostly holds at 0, would otherwise shorten every row's step.
        entry = math.sqrt(design.columns.plain.variance.sum() / design.row_size)
        variance = variance + 50 * problem.penalty.l1 * entry
    model = frame.model_in(rounds.current.model)
    pass_cost = (
        rounds.pass_cost * (rows.n_entries / max(rows.n_rows, 1) + 10) / (design.row_size + 10)
    )
    imbalance = working.dual_sum[-1] - pieces.dual.sum()
    max_passes = min(max_passes, progress.passes_left - 1, 2 + _CALL_COST / pass_cost)
    visits = _core.sweep(
        rows,
        penalty,
        pieces,
        model,
        frame.gradient_in(working.dual_sum),
        variance,
        design.fit_intercept,
        tuning,
        n_all * max_passes,
        rounds.next_seed(),
    )
    progress.spend(visits / n_all)
    if design.fit_intercept:
        pieces.balance(imbalance + pieces.dual.sum())
    if problem.task.loss.one_sided and penalty.low is None:
        _stretch(model, rows, pieces)
    return frame.model_out(model, design.data.n_columns), working.duals_of(pieces.dual)


def _stretch(model: Floats, rows: Rows, pieces: Pieces) -> None:
    """Scale a classifier up until the hinge losses saved no longer outweigh the penalty.

    On nearly separable data a tiny shortfall in the margins is most of the objective.
    """
    size = np.abs(pieces.dual)
    room = pieces.high - pieces.low
    free = np.flatnonzero((size > 0) & (size < room))
    if size[free].sum() > 0.2 * room[free].sum():
        return
    margin = rows.multiply(model, pieces.row[free]) * pieces.y[free]
    # The penalty's slope along the model is about the sum of the dual values' sizes.
    order = np.argsort(margin)
    crossing = np.searchsorted(np.cumsum(room[free][order]), size[free].sum())
    if crossing < len(free) and 0.5 < margin[order[crossing]] < 1:
        model /= margin[order[crossing]]
