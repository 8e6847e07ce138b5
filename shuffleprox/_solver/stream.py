"""Algorithm 1 on a stream of batches, with a preconditioner and a step that follow the data.

With the automatic step, no row moves the model by more than a fraction of a unit, and y alone
bounds a unit.
"""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from shuffleprox._data.blocks import Block
from shuffleprox._data.columns import LEAST_COLUMNS, UsedColumns, mark_used, weighted_columns
from shuffleprox._data.moments import Moments
from shuffleprox._data.rows import Rows
from shuffleprox._orders import REDRAWN_ORDERS, SCHEDULES, Steps, derive_seed, epoch_orders
from shuffleprox._problem import Penalty, Task
from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import sum_subgradients
from shuffleprox._solver.design import Design
from shuffleprox._solver.epochs import (
    Iterate,
    Plan,
    check_not_diverged,
    step_on_mean,
    take_steps,
)
from shuffleprox._solver.problem import Settings
from shuffleprox._solver.running_frame import Choices, Framed, RunningFrame
from shuffleprox._solver.running_scale import FIRST_ROWS, RunningScale
from shuffleprox._solver.running_step import automatic_step, doubt_extrapolation
from shuffleprox._solver.scale import Scale
from shuffleprox._typing import Array, Floats, Indices

# A certified fit counts as this many passes, so that the first batch after it moves it little.
_PASSES_OF_A_FIT = 20
_ROWS_A_BATCH = 2000  # turns those passes into steps of gd
_PIECE_ENTRIES = 2**20  # of a batch are copied at a time


class Course(NamedTuple):
    """What stays the same through one batch."""

    tasks: Sequence[Task]
    penalty: Penalty
    settings: Settings
    choices: Choices
    mean_weight: float  # of all the rows so far


class Stream:
    """`state` is plain arrays and numbers, and is replaced rather than changed:

    - "frame", "scale": those of `RunningFrame` and `RunningScale`;
    - "weight", "n_weighted": the total weight so far, and the rows that had any;
    - "n_rows", "n_batches": the steps so far, without and with gd.
    """

    def __init__(self, state: dict[str, Any] | None, made: Any = None) -> None:
        counts = {"weight": 0.0, "n_weighted": 0, "n_rows": 0, "n_batches": 0}
        self.state = dict(state or {"frame": None, "scale": None, **counts})
        self.frame = RunningFrame(self.state["frame"], made)

    @classmethod
    def after_fit(
        cls, design: Design, columns: UsedColumns, weight: float, scale: Scale, units: Floats
    ) -> Stream:
        stream, n_rows = cls(None), design.data.n_weighted
        moments, frame = design.columns.moments, stream.frame
        frame.past = Moments(n_rows, moments.mean, n_rows * moments.variance())
        frame.kept = columns.kept
        weight_rms = design.weight_rms * weight / (design.data.n_rows * n_rows) ** 0.5
        stream.state.update(
            frame=frame.state(is_lean=True),
            scale=vars(RunningScale.after_fit(scale, units, weight_rms)),
            weight=weight,
            n_weighted=n_rows,
            n_rows=_PASSES_OF_A_FIT * n_rows,
            n_batches=_PASSES_OF_A_FIT * n_rows // _ROWS_A_BATCH,
        )
        return stream

    @classmethod
    def from_first_format(cls, old: dict[str, Any]) -> Stream:
        seen, n_weighted = Moments(**old["seen"]), old["n_weighted"]
        mean_weight = seen.weight / n_weighted
        stream = cls(None)
        stream.frame.past = Moments(n_weighted, seen.mean, seen.scatter / mean_weight)
        stream.state.update(
            {name: old[name] for name in ("n_weighted", "n_rows", "n_batches")},
            frame=stream.frame.state(),
            scale=vars(RunningScale(old["units"], mean_weight)),
            weight=seen.weight,
        )
        return stream

    def lighten(self, columns: Indices) -> None:
        """Keep the state of little more than those columns."""
        self.frame.forget_all_but(columns)
        self.state["frame"] = self.frame.state(is_lean=True)

    def choose_columns(
        self, rows: Rows, needed: Indices | slice, coef: Floats | None
    ) -> UsedColumns:
        """Those that are `needed`, have a weight or have been used, unless they are most."""
        frame, columns = self.frame, UsedColumns(rows.n_columns)
        if rows.is_sparse and rows.n_columns >= LEAST_COLUMNS and frame.n_columns < rows.n_columns:
            is_used = mark_used(rows)
            is_used[needed] = True
            if coef is not None:
                is_used[weighted_columns(coef)] = True
            if frame.kept is not None:
                is_used[frame.kept] = True
            if 2 * np.count_nonzero(is_used) < rows.n_columns:
                columns = UsedColumns.of(is_used, 0)
        frame.widen(columns)
        return columns

    def learn(
        self,
        block: Block,
        batch_weight: float,
        tasks: Sequence[Task],
        models: Floats,
        penalty: Penalty,
        settings: Settings,
        fit_intercept: bool,
    ) -> None:
        """Take one pass over the block, whose weights have mean 1, and update `models`."""
        for model in models:
            model[:-1] = penalty.clip(model[:-1])
        if batch_weight == 0:
            self.state["frame"] = self.frame.state()
            return
        state, rows, weighted = self.state, block.rows, block.weighted_rows()
        state["weight"] += batch_weight
        is_narrow = self.frame.kept is None and rows.n_columns <= tuning.NARROW_COLUMNS
        whitens = settings.precondition and penalty.is_smooth and is_narrow
        terms = (penalty.l2 > 0, None if penalty.factor is None else penalty.factor.tobytes())
        choices = Choices(settings.precondition, whitens, fit_intercept, rows.is_sparse, *terms)
        mean_weight = state["weight"] / (state["n_weighted"] + len(weighted))
        seed = derive_seed(settings.seed, state["n_batches"] * (settings.shuffle in REDRAWN_ORDERS))
        course = Course(tasks, penalty, settings._replace(seed=seed), choices, mean_weight)
        scale = RunningScale(**state["scale"] or {"units": np.ones(len(tasks))})
        if tasks[0].loss.one_sided:
            scale.units = np.ones(len(tasks))
            if np.shape(scale.wild) != scale.units.shape:  # a class has gained or lacks weight
                scale.wild = 0.0
        for piece in self._pieces(block, weighted, course):
            weight = np.ones(len(piece.y)) if piece.weight is None else piece.weight
            self._learn_piece(piece, weight * (batch_weight / rows.n_rows), models, scale, course)
            state["n_weighted"] += len(weight)
            state["n_rows"] += len(weight)
        if tasks[0].has_one_class:
            _restart(models, slice(None), penalty, 2 * tasks[0].positive_share - 1)
        if tasks[0].loss.is_joint:
            models[0, -1] -= models[0, -1].mean()
        state["n_batches"] += 1
        state.update(frame=self.frame.state(), scale=vars(scale))

    def _pieces(self, block: Block, weighted: Indices, course: Course) -> Iterator[Block]:
        """No piece is much longer than all before it, by which its outliers are known."""
        rows, settings = block.rows, course.settings
        row_size = rows.n_entries // rows.n_rows + 1
        longest = max(_PIECE_ENTRIES, 16 * rows.n_columns) // row_size + 1

        def next_size() -> int:
            size = min(max(2 * FIRST_ROWS, 2 * int(self.frame.n_rows)), longest)
            return rows.n_rows if settings.shuffle == "gd" else size

        if len(weighted) == rows.n_rows <= next_size():
            yield block
            return
        shuffle = "rr" if settings.shuffle == "iid" else settings.shuffle  # each piece then draws
        order = weighted[next(epoch_orders(shuffle, len(weighted), derive_seed(settings.seed, 1)))]
        while len(order):
            chosen, order = np.split(order, [next_size()])
            yield block.take(chosen)

    def _learn_piece(
        self, piece: Block, weight: Floats, models: Floats, scale: RunningScale, course: Course
    ) -> None:
        state, settings, penalty, tasks = self.state, course.settings, course.penalty, course.tasks
        is_automatic = settings.eta0 is None
        # Bounds may forbid weights of 0, and y is then measured from the nearest that they allow.
        origin, y = np.zeros(1), piece.y
        if penalty.low is not None and not tasks[0].loss.one_sided:
            origin = penalty.least_model(piece.rows.n_columns)
            y = y - np.nan_to_num(piece.rows.multiply(origin))
        if scale.first is not None:
            constants = scale.start(y, weight, tasks, course.choices.fit_intercept)
            # The first few rows may have been led by an outlier, so a regression starts again.
            may_restart = is_automatic and not tasks[0].loss.one_sided
            if state["n_rows"] == 0 or (may_restart and state["n_rows"] < FIRST_ROWS):
                _restart(models, slice(None), penalty, constants * settings.precondition)
        scale.follow_weights(weight, state["n_weighted"])
        width = max(float(scale.units.sum()) / len(tasks), tasks[0].loss.softness)
        ridged = Penalty(penalty.l1, penalty.l2 * width, factor=penalty.factor)
        before = self.frame.view(piece.rows, ridged, course.choices)
        framed = self.frame.observe(piece, before, ridged, course.choices)
        has_far_rows = before is not None and before.trust is not None
        if is_automatic and before is not None and has_far_rows:
            for model, unit in zip(models, scale.units, strict=True):
                for line in np.atleast_2d(model.T):
                    doubt_extrapolation(line, before, unit, penalty)
        errors = []
        if not tasks[0].loss.one_sided:
            errors = scale.follow_residuals(piece.rows, y, tasks, models - origin, state["n_rows"])
        elif has_far_rows or np.count_nonzero(scale.wild):  # only they can begin to make it wild
            errors = list(map(_shortfalls, tasks, map(piece.rows.multiply, models), repeat(y)))
        if errors and is_automatic and (is_lost := scale.find_lost(errors)).any():
            _restart(models, is_lost, penalty, scale.median)
        self._take_steps(piece, weight, framed, models, scale, course)

    def _take_steps(
        self,
        piece: Block,
        weight: Floats,
        framed: Framed,
        models: Floats,
        scale: RunningScale,
        course: Course,
    ) -> None:
        settings, geometry = course.settings, framed.geometry
        is_gd, penalty = settings.shuffle == "gd", geometry.frame.penalty(course.penalty)
        n_done = self.state["n_batches" if is_gd else "n_rows"]
        schedule = "invsqrt" if settings.learning_rate == "linear" else settings.learning_rate
        steps = Steps(schedule, settings.eta0 or 1.0, n_done + (1 if is_gd else len(weight)))
        first = float(steps.after(n_done, 1)[0])
        # A few rows may understate a column's variance.
        ramp = min(self.frame.n_rows / FIRST_ROWS, 1) ** 2
        gain = first * ramp * SCHEDULES[schedule].gain(steps.total)
        usual = scale.weight_rms / course.mean_weight
        for model, task, unit in zip(models, course.tasks, scale.units, strict=True):
            factors = weight / course.mean_weight
            if is_automatic := settings.eta0 is None:
                step, factors = automatic_step(
                    framed, factors / usual, task.loss, unit, gain, is_gd
                )
                steps, factors = steps._replace(eta=step / first / usual), usual * factors
            is_guarded = is_automatic and task.loss.is_curved_at(unit)
            plan = Plan(geometry, task, penalty, steps, settings.shuffle, settings.seed, is_guarded)
            _advance(model, Block(piece.rows, piece.y, factors), framed.rows, plan, n_done)


def _shortfalls(task: Task, scores: Floats, y: Array) -> Floats:
    """How far each row is on the wrong side."""
    labels = task.targets(y, None).y
    if task.loss.is_joint:
        return scores.max(axis=1) - scores[np.arange(len(y)), labels]
    return -scores * labels


def _restart(models: Floats, which: Array | slice, penalty: Penalty, intercepts: Any) -> None:
    models[which] = penalty.least_model(models.shape[1] - 1, 0.0, models.shape[2:])
    models[which, -1] = intercepts


def _advance(model: Floats, piece: Block, rows: Rows, plan: Plan, n_done: int) -> None:
    frame = plan.geometry.frame
    start = frame.model_in(model)
    iterate = Iterate(start.copy(), n_done)
    if plan.shuffle == "gd":
        gradient = sum_subgradients(piece, plan.task, model) / rows.n_rows
        step_on_mean(iterate, plan, frame.gradient_in(gradient))
    else:
        iterate = take_steps(piece, iterate, plan, range(1), rows)
    check_not_diverged(iterate.model)
    if frame.basis is None:
        model[:] = frame.model_out(iterate.model)
    else:  # the weights keep what lies outside the basis
        model += frame.model_out(iterate.model - start)
