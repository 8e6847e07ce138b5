"""Epochs of Algorithm 1 of Liu and Zhou (2025) on one block of rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from shuffleprox import _core
from shuffleprox._data.blocks import Block
from shuffleprox._data.rows import Rows
from shuffleprox._orders import Steps, derive_seed, epoch_orders
from shuffleprox._problem import Penalty, Targets, Task
from shuffleprox._solver.balancing import Balance, BalancedEpoch
from shuffleprox._solver.geometry import Geometry
from shuffleprox._typing import Array, Floats, Indices

# The work of one call to the kernel, or the size of one whitened copy of rows.
_CALL_ENTRIES = 2**24
_CALL_STEPS = 2**16
_COPIED_ENTRIES = 2**19


@dataclass
class Iterate:
    """Where a run stands, in its frame."""

    model: Floats
    n_steps: int = 0
    total: Floats | None = None  # the sum of the last `n_summed` iterates
    n_summed: int = 0
    balance: Balance | None = None

    def summing(self) -> Iterate:
        """A copy that sums the iterates from here on."""
        return Iterate(self.model.copy(), self.n_steps, np.zeros_like(self.model), 0, self.balance)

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
    slopes: Floats | None = None
    rivals: Array | None = None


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
    size = steps_a_call(block, rows)

    def visit(order: Indices, balanced: BalancedEpoch | None = None) -> None:
        visited, losses = rows, targets
        if visited is None:
            with np.errstate(all="ignore"):  # rows of weight 0 may hold anything
                visited = frame.take(block.rows, order)
            losses = Targets(targets.loss, targets.y[order], block.weights_at(order))
            order = np.arange(len(order))
        count, steps = len(order), plan.steps.after(iterate.n_steps, len(order))
        options = (geometry.metric, geometry.has_intercept, plan.is_guarded)
        job = ShuffleJob(order, steps, *options, model, total)
        if balanced is not None:
            rivals = np.empty(count, np.int32) if targets.loss.is_joint else None
            job = job._replace(slopes=np.empty(count), rivals=rivals)
        kernel(visited, losses, plan.penalty, job)
        if balanced is not None:
            balanced.follow(visited, losses, job)
        iterate.n_steps += count
        iterate.n_summed += count
        if spend is not None:
            spend(count)

    orders = epoch_orders(plan.shuffle, n_rows, block_seed(plan.seed, block.start), epochs.start)
    if plan.shuffle != "grab":
        for order in _regroup(islice(orders, len(epochs)), size):
            visit(order)
        return iterate
    for _ in epochs:
        last = iterate.balance or Balance(next(orders), np.zeros_like(np.atleast_2d(model)))
        is_final = iterate.n_steps + n_rows >= plan.steps.total
        balanced = (
            None if is_final else BalancedEpoch(last, geometry.metric, geometry.has_intercept)
        )
        for order in _regroup(iter([last.order]), size):
            visit(order, balanced)
        iterate.balance = None if balanced is None else balanced.finish()
    return iterate


def steps_a_call(block: Block, rows: Rows | None) -> int:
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
