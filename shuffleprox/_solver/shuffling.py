"""Algorithm 1 of Liu and Zhou (2025) on blocks of rows, with an automatic metric and step."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from shuffleprox import _core
from shuffleprox._data.blocks import LARGE_BYTES, Block, Dataset
from shuffleprox._data.moments import Moments
from shuffleprox._data.rows import Rows
from shuffleprox._orders import SCHEDULES, Steps, derive_seed, epoch_orders
from shuffleprox._problem import Loss, Penalty, Targets, Task
from shuffleprox._solver.certificate import sum_subgradients
from shuffleprox._solver.frame import Frame
from shuffleprox._solver.problem import Problem, Settings
from shuffleprox._solver.progress import Progress
from shuffleprox._typing import Floats, Indices

# The work of one call to the kernel, or the size of one whitened copy of rows.
_CALL_ENTRIES = 2**24
_CALL_STEPS = 2**16
_COPIED_ENTRIES = 2**19
_EXPONENT_BITS = np.int64(0x7FF << 52)


class Geometry(NamedTuple):
    """The frame of a run and the metric in it, which multiplies each coordinate's step."""

    frame: Frame
    metric: Floats | None
    has_intercept: bool
    squared_norm: float  # the mean over rows, in the metric
    dimension: float  # the number of coordinates that matter

    @classmethod
    def preconditioned(
        cls, frame: Frame, penalty: Penalty, unit: float, has_intercept: bool
    ) -> Geometry:
        metric, squared_norm = None, float(frame.variance.sum())
        if frame.basis is None or penalty.l2 > 0:
            # The objective's curvature, were the residuals spread smoothly over one unit.
            own = frame.penalty(penalty)
            curvature = frame.variance + (unit * own.l2s + own.l1s**2)
            curvature[curvature < 1e-280] = 1.0
            # Powers of two keep the lazy prox on sparse rows exact and cheap.
            metric = np.divide(math.sqrt(2), curvature, out=curvature)
            if penalty.factor is None or penalty.l2 == 0 or frame.basis is not None:
                metric.view(np.int64)[:] &= _EXPONENT_BITS
            else:  # that prox goes by the metric times the factor
                fraction = np.frexp(np.where(penalty.factor > 0, penalty.factor, 0.5))[0]
                metric = ((metric * fraction).view(np.int64) & _EXPONENT_BITS).view(
                    float
                ) / fraction
            squared_norm = float(metric @ frame.variance)
            if (metric == 1).all():
                metric = None
        squared_norm += has_intercept
        return cls(frame, metric, has_intercept, squared_norm, squared_norm)

    @classmethod
    def unchanged(cls, moments: Moments, has_intercept: bool) -> Geometry:
        """The user's own coordinates."""
        second_moment = moments.variance() + moments.mean**2
        squared_norm = float(second_moment.sum()) + has_intercept
        dimension = int(np.count_nonzero(second_moment)) + has_intercept
        return cls(Frame(second_moment), None, has_intercept, squared_norm, dimension)

    @property
    def largest_curvature(self) -> float:
        """At least half the mean square of the rows along any direction."""
        return 1.0 if self.frame.needs_copy else self.squared_norm or 1.0

    def step_unit(self, loss: Loss, unit: float, averaged: bool) -> float:
        """An estimate of D / G: the distance to go over the size of a usual subgradient."""
        if not self.squared_norm:
            return 1.0
        # The harmonic mean of the two slopes: an extreme quantile needs longer steps.
        low, high = loss[:2]
        slope = 2 * low * high / (low - high)
        width = math.sqrt(self.squared_norm / self.dimension)
        distance = 2 * unit / width
        # The mean of the rows' subgradients is no longer than one coordinate is wide. Single
        # rows' mostly cancel, so their steps can be twice what the worst case allows.
        size = width if averaged else math.sqrt(self.squared_norm) / 2
        return distance / (size * slope)


@dataclass
class Iterate:
    """Where a run stands, in its frame."""

    model: Floats
    n_steps: int = 0
    total: Floats | None = None  # the sum of the last `n_summed` iterates
    n_summed: int = 0

    def summing(self) -> Iterate:
        """A copy that sums the iterates from here on."""
        return Iterate(self.model.copy(), self.n_steps, np.zeros_like(self.model))

    def result(self) -> Floats:
        return self.model if self.total is None else self.total / self.n_summed


class Plan(NamedTuple):
    """All that a block needs to take its share of the steps."""

    geometry: Geometry
    task: Task
    penalty: Penalty  # in the frame
    steps: Steps
    shuffle: str
    seed: int
    is_guarded: bool  # see ShuffleJob: where a loss is curved, a long row could throw the run off


class ShuffleJob(NamedTuple):
    """See kernels.hpp."""

    order: Indices
    steps: Floats
    metric: Floats | None
    has_intercept: bool
    is_guarded: bool
    model: Floats
    total: Floats | None


def take_steps(
    block: Block,
    iterate: Iterate,
    plan: Plan,
    epochs: range,
    rows: Rows | None = None,
    spend: Callable[[float], None] | None = None,
) -> Iterate:
    """Run the epochs on one block. `rows` is the block in the plan's frame, if that is at hand."""
    geometry, frame, n_rows = plan.geometry, plan.geometry.frame, block.rows.n_rows
    if n_rows == 0:
        return iterate
    # Dask may run a task twice, so its input stays as it was.
    model, total = iterate.model.T.copy(), None if iterate.total is None else iterate.total.T.copy()
    iterate = replace(iterate, model=model.T, total=None if total is None else total.T)
    kernel = _core.shuffle_jointly if plan.task.loss.is_joint else _core.shuffle
    targets = plan.task.targets(block.y, block.weight)
    if rows is None and not frame.needs_copy:
        rows = block.rows.shifted(frame.shift)
    size = _steps_a_call(block, rows)
    orders = epoch_orders(plan.shuffle, n_rows, block_seed(plan.seed, block.start), epochs.start)
    for order in _regroup(islice(orders, len(epochs)), size):
        visited, losses = rows, targets
        if visited is None:
            with np.errstate(all="ignore"):  # rows of weight 0 may hold anything
                visited = frame.take(block.rows, order)
            losses = Targets(targets.loss, targets.y[order], block.weights_at(order))
            order = np.arange(len(order))
        steps = plan.steps.after(iterate.n_steps, len(order))
        options = (geometry.metric, geometry.has_intercept, plan.is_guarded)
        job = ShuffleJob(order, steps, *options, model, total)
        kernel(visited, losses, plan.penalty, job)
        iterate.n_steps += len(order)
        iterate.n_summed += len(order)
        if spend is not None:
            spend(len(order))
    return iterate


def _steps_a_call(block: Block, rows: Rows | None) -> int:
    if rows is None:
        return max(_COPIED_ENTRIES // block.rows.n_columns, 1)
    row_size = 8 + rows.n_entries // rows.n_rows
    return min(_CALL_ENTRIES // row_size + 1, _CALL_STEPS + 16 * rows.n_columns // row_size)


def block_seed(seed: int, start: int) -> int:
    return derive_seed(seed, start) if start else seed


def _regroup(orders: Iterator[Indices], size: int) -> Iterator[Indices]:
    """Cut long epochs up and join short ones, so that each piece is about `size` long."""
    for order in orders:
        if 2 * len(order) <= size:
            order = np.concatenate([order, *islice(orders, size // len(order) - 1)])
        for start in range(0, len(order), size):
            yield order[start : start + size]


def step_on_mean(iterate: Iterate, plan: Plan, gradient: Floats) -> None:
    """One step of gd, given the mean subgradient in the plan's frame."""
    step = plan.steps.after(iterate.n_steps, 1)[0]
    metric = plan.geometry.metric
    steps = step if metric is None else step * metric
    model = iterate.model
    with np.errstate(all="ignore"):  # divergence is reported afterwards
        model[:-1] = plan.penalty.prox(model[:-1] - (steps * gradient[:-1].T).T, steps)
        model[-1] -= step * gradient[-1] * plan.geometry.has_intercept
        if iterate.total is not None:
            iterate.total += model
    iterate.n_steps += 1
    iterate.n_summed += 1


def check_not_diverged(*values: Floats | float) -> None:
    if not all(np.isfinite(value).all() for value in values):
        raise ValueError(
            "Algorithm 1 diverged: the model is no longer finite. "
            "Use eta0='auto' or a smaller eta0."
        )


class Shuffler:
    """One run of Algorithm 1 on `data`: all of the problem's rows, or the sample of them."""

    def __init__(
        self, problem: Problem, settings: Settings, data: Dataset, n_epochs: int, frame: Frame
    ) -> None:
        self.problem, self.settings, self.data, self.n_epochs = problem, settings, data, n_epochs
        design, penalty, loss, unit = (
            problem.design,
            problem.penalty,
            problem.task.loss,
            problem.unit,
        )
        if settings.precondition:
            geometry = design.shared(
                ("geometry", frame, penalty[:2], id(penalty.factor), problem.width),
                lambda: Geometry.preconditioned(
                    frame, penalty, problem.width, design.fit_intercept
                ),
            )
        else:
            geometry = Geometry.unchanged(design.columns.moments, design.fit_intercept)
        is_gd = settings.shuffle == "gd"
        n_steps = n_epochs * (1 if is_gd else data.n_rows)
        eta = settings.eta0
        if eta is None:
            eta = SCHEDULES[settings.learning_rate].gain(n_steps)
            eta *= geometry.step_unit(loss.usual(unit), unit, is_gd)
            eta /= 1.0 if is_gd else design.weight_rms
            if is_gd and loss.is_curved_at(unit):  # a longer step could climb the other side
                eta = min(eta, loss.softness / geometry.largest_curvature)
        self.frame = geometry.frame
        self.plan = Plan(
            geometry,
            problem.task,
            self.frame.penalty(penalty),
            Steps(settings.learning_rate, eta, n_steps),
            settings.shuffle,
            settings.seed,
            settings.eta0 is None and loss.is_curved_at(unit),
        )

    def run(
        self, start: Floats | None, progress: Progress, watch: Callable[[Floats], object] | None
    ) -> Floats:
        """The run's result. `watch` sees the result so far after each epoch but the last."""
        problem, kind = self.problem, self.settings.iterate
        if start is None:
            centre = problem.scale.centre if self.settings.precondition else 0.0
            width, outputs = len(self.frame.variance), problem.task.outputs
            model = self.plan.penalty.least_model(width, centre, outputs)
        else:
            model = self.frame.model_in(start)
        iterate = Iterate(model).summing() if kind == "average" else Iterate(model)
        if progress.stopped:
            return self._outside(Iterate(model))
        # Watching must not move the ends of the kernel's calls, at which it rounds differently.
        n_plain = self.n_epochs - (kind == "suffix")
        size = max(n_plain, 1) if watch is None else self._epochs_a_call()
        for first in range(0, n_plain, size):
            epochs = range(first, min(first + size, n_plain))
            is_direct = len(epochs) == 1 and kind != "suffix"
            if watch is not None and not is_direct:
                shown = self._preview(iterate, epochs, progress, watch)
                if progress.stopped:
                    return shown
            iterate = self._run_epochs(iterate, epochs, progress)
            if watch is not None and is_direct and epochs.stop < self.n_epochs:
                watch(self._outside(iterate))
            if progress.stopped:
                return self._outside(iterate)
        if kind == "suffix":
            iterate = self._run_epochs(iterate.summing(), range(n_plain, self.n_epochs), progress)
        return self._outside(iterate)

    def _preview(
        self, iterate: Iterate, epochs: range, progress: Progress, watch: Callable[[Floats], object]
    ) -> Floats:
        """Show each epoch's result, from a copy of the run that is then dropped."""
        passes, shown = progress.passes, self._outside(Iterate(iterate.model))
        for epoch in range(epochs.start, min(epochs.stop, self.n_epochs - 1)):
            iterate = iterate.summing() if self.settings.iterate == "suffix" else iterate
            iterate = self._run_epochs(iterate, range(epoch, epoch + 1), progress)
            watch(shown := self._outside(iterate))
            if progress.stopped:
                return shown
        progress.passes = passes
        return shown

    def _epochs_a_call(self) -> int:
        whole = self.data.whole
        if self.plan.shuffle == "gd" or whole is None or not self.data.in_memory:
            return 1
        rows = self._whitened_copy(whole) if self.frame.needs_copy else whole.rows
        return max(_steps_a_call(whole, rows) // whole.rows.n_rows, 1)

    def _outside(self, iterate: Iterate) -> Floats:
        check_not_diverged(iterate.result())
        model = self.frame.model_out(iterate.result())
        model[:-1] = self.problem.penalty.clip(model[:-1])  # a mean can round past a bound
        if self.problem.task.loss.is_joint:
            model[-1] -= model[-1].mean()
        return model

    def _run_epochs(self, iterate: Iterate, epochs: range, progress: Progress) -> Iterate:
        data, plan, frame = self.data, self.plan, self.frame
        n_all = self.problem.n_rows
        if plan.shuffle != "gd" and data.in_memory and data.whole is not None:
            rows = self._whitened_copy(data.whole)
            return take_steps(
                data.whole, iterate, plan, epochs, rows, lambda n: progress.spend(n / n_all)
            )
        for epoch in epochs:
            if plan.shuffle == "gd":
                gradient = data.fold(sum_subgradients, plan.task, frame.model_out(iterate.model))
                step_on_mean(iterate, plan, frame.gradient_in(gradient / data.n_rows))
            else:
                seed = derive_seed(plan.seed, epoch * (plan.shuffle == "rr"))
                deals = None if plan.shuffle == "ig" else seed
                iterate = data.chain(take_steps, deals, iterate, plan, range(epoch, epoch + 1))
            progress.spend(data.n_rows / n_all)
        return iterate

    def _whitened_copy(self, block: Block) -> Rows | None:
        design, n_rows = self.problem.design, block.rows.n_rows
        n_bytes = 8 * n_rows * len(self.frame.variance)
        if not self.frame.needs_copy or n_bytes > min(design.data.copy_budget, 2 * LARGE_BYTES):
            return None
        with np.errstate(all="ignore"):  # rows of weight 0 may hold anything
            return design.shared(
                ("whitened", self.frame, id(block)),
                lambda: self.frame.take(block.rows, np.arange(n_rows)),
            )
