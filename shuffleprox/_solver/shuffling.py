"""One run of Algorithm 1, on rows wherever they are."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from shuffleprox._data.blocks import LARGE_BYTES, Block, Dataset
from shuffleprox._data.rows import Rows
from shuffleprox._orders import REDRAWN_ORDERS, Steps, derive_seed
from shuffleprox._solver.certificate import sum_subgradients
from shuffleprox._solver.epochs import (
    Iterate,
    Plan,
    check_not_diverged,
    step_on_mean,
    steps_a_call,
    take_steps,
)
from shuffleprox._solver.frame import Frame
from shuffleprox._solver.geometry import Geometry
from shuffleprox._solver.problem import Problem, Settings
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.step_size import automatic_eta
from shuffleprox._typing import Floats


class Shuffler:
    """One run of Algorithm 1 on `data`: all of the problem's rows, or the sample of them."""

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        data: Dataset,
        n_epochs: int,
        frame: Frame,
        start: Floats | None = None,
    ) -> None:
        self.start = start
        self.problem, self.settings, self.data, self.n_epochs = problem, settings, data, n_epochs
        design, penalty = problem.design, problem.penalty
        if settings.shuffle == "grab" and not data.in_memory:
            raise ValueError(
                "With tol=None, shuffle='grab' needs rows in memory, as it sorts them all anew "
                "in each epoch. Use shuffle='rr', or load the rows."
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
        n_steps = n_epochs * (1 if settings.shuffle == "gd" else data.n_rows)
        is_from_zero = start is None and not settings.precondition
        self.eta = settings.eta0 or automatic_eta(
            problem, settings, data, geometry, n_steps, is_from_zero
        )
        self.frame = geometry.frame
        self.plan = Plan(
            geometry,
            problem.task,
            self.frame.penalty(penalty),
            Steps(settings.learning_rate, self.eta, n_steps),
            settings.shuffle,
            settings.seed,
            settings.precondition and problem.task.loss.is_curved_at(problem.unit),
        )

    def run(self, progress: Progress, watch: Callable[[Floats], object] | None) -> Floats:
        """The run's result. `watch` sees the result so far after each epoch but the last."""
        problem, kind = self.problem, self.settings.iterate
        if self.start is None:
            centre = problem.scale.centre if self.settings.precondition else 0.0
            width, outputs = len(self.frame.variance), problem.task.outputs
            model = self.plan.penalty.least_model(width, centre, outputs)
        else:
            model = self.frame.model_in(self.start)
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
            with progress.aside() if watch is not None and not is_direct else nullcontext():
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
        if self.plan.shuffle in ("gd", "grab") or whole is None or not self.data.in_memory:
            return 1
        rows = self._whitened_copy(whole) if self.frame.needs_copy else whole.rows
        return max(steps_a_call(whole, rows) // whole.rows.n_rows, 1)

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
                seed = derive_seed(plan.seed, epoch * (plan.shuffle in REDRAWN_ORDERS))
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
