"""Algorithm 1 on a stream of batches, with a preconditioner and a step that follow the data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shuffleprox._data.blocks import Block
from shuffleprox._data.moments import Moments, measure
from shuffleprox._data.rows import Rows
from shuffleprox._orders import SCHEDULES, Steps, derive_seed
from shuffleprox._problem import Penalty, Task
from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import scan_afresh
from shuffleprox._solver.design import Columns, Design
from shuffleprox._solver.problem import Settings
from shuffleprox._solver.scale import measure_scale
from shuffleprox._solver.shuffling import (
    Geometry,
    Iterate,
    Plan,
    check_not_diverged,
    step_on_mean,
    take_steps,
)
from shuffleprox._typing import Floats

# A certified fit counts as this many passes, so that the first batch after it moves it little.
_PASSES_OF_A_FIT = 20
# The size of the residuals is a running mean over about this many rows.
_MEMORY = 2000


class StreamFrame(NamedTuple):
    """A geometry, and the choices that it was made under."""

    geometry: Geometry
    choices: tuple[bool, ...]


def _pack(moments: Moments) -> dict[str, Any]:
    return vars(moments).copy()


def _reshaped(moments: Moments, full: bool) -> Moments:
    if moments.is_full == full:
        return moments
    return Moments(moments.weight, moments.mean, np.diag(moments.scatter).copy())


def _doubt_extrapolation(
    before: Moments,
    after: Moments,
    block: Block,
    tasks: Sequence[Task],
    models: Floats,
    penalty: Penalty,
    fit_intercept: bool,
) -> None:
    """A column that has hardly varied so far may have a huge weight that only fitted noise.

    When it starts to vary, that weight is scaled down with it, if the batch agrees.
    """
    old, new = before.variance(), after.variance()
    grown = np.flatnonzero((new > 16 * old) & (old > 0))
    if len(grown) == 0:
        return
    for model, task in zip(models, tasks, strict=True):
        modest = model.copy()
        modest[grown] *= np.sqrt(old[grown] / new[grown])
        modest[:-1] = penalty.clip(modest[:-1])
        modest[-1] += fit_intercept * (before.mean @ (model - modest)[:-1])
        model[:] = min(modest, model, key=lambda each: scan_afresh(block, task, each).loss)


class Stream:
    """`state` is plain arrays and numbers, and is replaced rather than changed:

    - "seen": the moments of all the rows so far;
    - "framed", "framed_penalty": the moments and the penalty from which `frame` is made;
    - "n_weighted": the rows of positive weight so far;
    - "n_rows", "n_batches": the steps so far, without and with gd;
    - "units": the size of each problem's residuals.
    """

    def __init__(self, state: dict[str, Any] | None, frame: StreamFrame | None = None) -> None:
        self.state, self.frame = state, frame

    @classmethod
    def after_fit(cls, design: Design, total_weight: float, units: Sequence[float]) -> "Stream":
        moments, n_rows = design.columns.moments, design.data.n_weighted
        scatter = moments.variance()
        scatter *= total_weight
        state = {
            "seen": _pack(Moments(total_weight, moments.mean, scatter)),
            "framed": None,
            "framed_penalty": None,
            "n_weighted": n_rows,
            "n_rows": _PASSES_OF_A_FIT * n_rows,
            "n_batches": _PASSES_OF_A_FIT * n_rows // _MEMORY,
            "units": np.array(units),
        }
        return cls(state)

    @property
    def weight(self) -> float:
        return self.state["seen"]["weight"] if self.state else 0.0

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
        models[:, :-1] = penalty.clip(models[:, :-1])
        if batch_weight == 0:
            return
        mean_weight = batch_weight / block.rows.n_rows
        if block.weight is not None and not block.weight.all():
            block = block.take(np.flatnonzero(block.weight))
        n_rows, n_columns = block.rows.n_rows, block.rows.n_columns
        whitens = settings.precondition and penalty.is_smooth and n_columns <= tuning.NARROW_COLUMNS
        seen = measure(block, whitens)
        seen = Moments(batch_weight, seen.mean, seen.scatter * mean_weight)
        if self.state is None:
            state = self._start(block, tasks, models, settings.precondition and fit_intercept)
        else:
            state = self.state.copy()
            before = _reshaped(Moments(**state["seen"]), whitens)
            seen = before + seen
            if settings.precondition:
                _doubt_extrapolation(before, seen, block, tasks, models, penalty, fit_intercept)
        state["seen"] = _pack(seen)
        state["n_weighted"] += n_rows
        # A row's weight is relative to the mean over the whole stream.
        factor = mean_weight * state["n_weighted"] / seen.weight
        if factor != 1:
            weight = np.full(n_rows, factor) if block.weight is None else factor * block.weight
            block = Block(block.rows, block.y, weight)
        state["units"] = self._follow_residuals(state, block, tasks, models)

        choices = (
            settings.precondition,
            whitens,
            fit_intercept,
            penalty.l2 > 0,
            block.rows.is_sparse,
        )
        geometry, rows = self._frame_batch(state, seen, block.rows, penalty, choices)
        is_gd = settings.shuffle == "gd"
        schedule = "invsqrt" if settings.learning_rate == "linear" else settings.learning_rate
        n_done = state["n_batches" if is_gd else "n_rows"]
        total = n_done + (1 if is_gd else n_rows)
        frame = geometry.frame
        for model, task, unit in zip(models, tasks, state["units"], strict=True):
            eta = settings.eta0
            if eta is None:
                eta = SCHEDULES[schedule].gain(total) * geometry.step_unit(task.loss, unit, is_gd)
            seed = derive_seed(settings.seed, state["n_batches"] * (settings.shuffle == "rr"))
            steps = Steps(schedule, eta, total)
            plan = Plan(geometry, task, frame.penalty(penalty), steps, settings.shuffle, seed)
            iterate = Iterate(frame.model_in(model), n_done)
            if is_gd:
                gradient = scan_afresh(block, task, model).sums / n_rows
                step_on_mean(iterate, plan, frame.gradient_in(gradient))
            else:
                iterate = take_steps(block, iterate, plan, range(1), rows)
            check_not_diverged(iterate.model)
            model[:] = frame.model_out(iterate.model)
        state["n_rows"] += n_rows
        state["n_batches"] += 1
        self.state = state

    @staticmethod
    def _start(block: Block, tasks: Sequence[Task], models: Floats, centre: bool) -> dict[str, Any]:
        scales = [measure_scale(task.targets(block.y, block.weight), centre) for task in tasks]
        models[:, -1] += [scale.centre for scale in scales]
        counts = {"n_weighted": 0, "n_rows": 0, "n_batches": 0}
        units = np.array([scale.unit for scale in scales])
        return {"framed": None, "framed_penalty": None, "units": units, **counts}

    @staticmethod
    def _follow_residuals(
        state: dict[str, Any], block: Block, tasks: Sequence[Task], models: Floats
    ) -> Floats:
        if tasks[0].loss.one_sided:
            return np.ones(len(tasks))
        units = state["units"].copy()
        n_rows = block.rows.n_rows
        rate = n_rows / (n_rows + min(state["n_rows"], _MEMORY))
        for number, model in enumerate(models):
            sizes = np.abs(block.rows.multiply(model) - block.y)
            # Clipping keeps an outlier from inflating the steps, yet lets them grow steadily.
            limit = 10 * units[number] or np.median(sizes)
            units[number] += rate * (np.minimum(sizes, limit).mean() - units[number])
        return units

    def _frame_batch(
        self,
        state: dict[str, Any],
        seen: Moments,
        rows: Rows,
        penalty: Penalty,
        choices: tuple[bool, ...],
    ) -> tuple[Geometry, Rows | None]:
        """The geometry, made anew if the data have outgrown it, and the whitened batch."""
        if state["framed"] is not None:
            framed = Moments(**state["framed"])
            is_current = seen.weight < 1.25 * framed.weight and framed.is_full == seen.is_full
            # A column that was constant, or nearly, would take steps of the wrong size.
            if is_current and (seen.variance() <= 2 * framed.variance()).all():
                geometry = self._geometry(state, choices)
                whitened = self._whiten(geometry, rows)
                # No row that the frame had seen could be this long.
                limit = 2 * state["n_weighted"]
                if whitened is None or np.vdot(whitened.values, whitened.values) < (
                    limit + 2 * rows.n_rows * geometry.squared_norm
                ):
                    return geometry, whitened
        state["framed"] = state["seen"]
        state["framed_penalty"] = (penalty.l1, penalty.l2 * float(state["units"].mean()))
        self.frame = None
        geometry = self._geometry(state, choices)
        return geometry, self._whiten(geometry, rows)

    @staticmethod
    def _whiten(geometry: Geometry, rows: Rows) -> Rows | None:
        frame = geometry.frame
        return frame.take(rows, np.arange(rows.n_rows)) if frame.needs_copy else None

    def _geometry(self, state: dict[str, Any], choices: tuple[bool, ...]) -> Geometry:
        if self.frame is None or self.frame.choices != choices:
            precondition, whitens, fit_intercept, has_l2, is_sparse = choices
            moments = Moments(**state["framed"])
            if precondition:
                l1, ridge = state["framed_penalty"]
                columns = Columns(moments, fit_intercept, is_sparse)
                frame = (
                    columns.rotate(moments, max(ridge, 1e-100) * has_l2)
                    if whitens
                    else columns.plain
                )
                geometry = Geometry.preconditioned(frame, Penalty(l1, ridge), 1.0, fit_intercept)
            else:
                geometry = Geometry.unchanged(moments, fit_intercept)
            self.frame = StreamFrame(geometry, choices)
        return self.frame.geometry
