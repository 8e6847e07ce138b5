"""Each row's dual value, kept beside its block, and the rows that are drawn for refinement."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shuffleprox import _core
from shuffleprox._data.blocks import Block
from shuffleprox._data.rows import Rows
from shuffleprox._orders import derive_seed
from shuffleprox._problem import Targets, Task
from shuffleprox._solver.certificate import Certificate, RowSums, certify
from shuffleprox._solver.frame import Frame
from shuffleprox._solver.problem import Problem
from shuffleprox._typing import Array, Floats, Indices

# The share of a working set that is drawn without regard to the kinks.
_FAR_SHARE = 0.25
# The upper edge of each bin of pulls: the bins are the exponents of a float32.
_BIN_EDGES = 2.0 ** (np.arange(_core.N_PULL_BINS) - 126)


class Pulls(NamedTuple):
    """How to rank rows by the distance to their kink; see PullJob in kernels.hpp."""

    unit: float
    blur: float
    width: float
    keep_dual: bool


class Odds(NamedTuple):
    """Each row's chance of being drawn; see SelectJob in kernels.hpp."""

    threshold: float
    by_weight: float
    by_dual: float


class Pieces(NamedTuple):
    """Losses with one kink each. A row with an epsilon tube makes two."""

    row: Indices
    y: Floats
    low: Floats
    high: Floats
    dual: Floats

    def balance(self, excess: float) -> None:
        """Take `excess` from the dual values, whose sum must be 0 for a free intercept.

        Rows at their kink can give way at almost no cost to the bound, so they are asked first.
        """
        dual = self.dual
        room = np.minimum(dual - self.low, self.high - dual)
        if room.sum() < abs(excess):
            room = np.maximum(dual * np.sign(excess), 0.0)
        if total := room.sum():
            dual -= room * (min(max(excess, -total), total) / total)
            np.clip(dual, self.low, self.high, out=dual)


@dataclass
class WorkingSet:
    """The drawn rows, each with the chance that it had, and the sum of a_i [x_i, 1] over all."""

    index: Indices  # in the whole data, increasing
    is_all: bool
    chance: Floats | None  # None if each row stands for itself alone
    targets: Targets
    dual: Floats
    norm: Array
    dual_sum: Floats
    source: Rows  # holds the rows, at `position`
    position: Indices

    def pieces(self, row: Indices) -> Pieces:
        y, epsilon = self.targets.y, self.targets.loss.epsilon
        low, high = self.targets.intervals()
        if epsilon == 0:
            return Pieces(row, y, low, high, self.dual.copy())
        zeros = np.zeros(len(y))
        return Pieces(
            np.concatenate([row, row]),
            np.concatenate([y + epsilon, y - epsilon]),
            np.concatenate([zeros, low]),
            np.concatenate([high, zeros]),
            np.concatenate([np.maximum(self.dual, 0), np.minimum(self.dual, 0)]),
        )

    def duals_of(self, piece_duals: Floats) -> Floats:
        if len(piece_duals) == len(self.index):
            return piece_duals
        return piece_duals.reshape(2, -1).sum(axis=0)


class RowState:
    """One problem's arrays for one block. They are made where the block is, on first use."""

    targets: Targets
    dual: Floats
    residual: Floats
    norm: Array | None = None
    pinned: Array | None = None
    is_borrowed = False

    def prepare(self, block: Block, task: Task) -> None:
        """Make `dual` ready to be written."""
        if not hasattr(self, "dual"):
            self.targets = task.targets(block.y, block.weight)
            self.dual, self.residual = np.zeros(len(block.y)), np.empty(0)
        elif self.is_borrowed:
            self.dual = self.dual.copy()

    def __copy__(self) -> "RowState":
        """A twin that leaves this one's arrays as they are, by copying before it writes."""
        twin = RowState()
        vars(twin).update(vars(self), is_borrowed=True)
        return twin

    def find_norms(self, block: Block, frame: Frame) -> None:
        """Squared norms with each column scaled: how far an error in the model moves each row."""
        if self.norm is None:
            if "norm" not in block.cache:
                metric = np.zeros(len(frame.variance))
                np.divide(1, frame.variance, out=metric, where=frame.variance > 1e-280)
                norm = np.empty(len(block.y), np.float32)
                _core.row_norms(block.rows.shifted(frame.shift), metric, norm)
                block.cache["norm"] = norm
            self.norm = block.cache["norm"]


def _scan(
    block: Block,
    state: RowState,
    task: Task,
    model: Floats,
    frame: Frame,
    reset: bool,
    need_norm: bool,
    update: tuple[Indices, Floats] | None = None,
) -> RowSums:
    state.prepare(block, task)
    if state.is_borrowed or len(state.residual) == 0:
        state.residual = np.empty(len(block.y))
    if update is not None:
        index, dual = update
        state.dual[slice(None) if len(index) == len(state.dual) else index] = dual
    dual_sum = np.zeros(len(model))
    rows = block.rows.shifted(frame.origin)
    sums = _core.scan(rows, state.targets, model, state.dual, reset, state.residual, dual_sum)
    if need_norm:
        state.find_norms(block, frame)
    return (*sums, dual_sum)


def _count_pulls(state: RowState, pulls: Pulls) -> Floats:
    histogram = np.zeros(2 * _core.N_PULL_BINS + 2)
    _core.count_pulls(state.targets, pulls, state.residual, state.dual, state.norm, histogram)
    return histogram


def _pin_violators(state: RowState) -> int:
    low, high = state.targets.intervals()
    outside = np.abs(state.residual) > state.targets.loss.epsilon
    slope = np.where(state.residual > 0, high, low) * outside
    violators = np.abs(state.dual - slope) > 0.25 * (high - low)
    state.pinned = violators if state.pinned is None else violators | state.pinned
    return int(np.count_nonzero(state.pinned))


def _draw(
    block: Block,
    state: RowState,
    task: Task,
    origin: Floats | None,
    pulls: Pulls,
    odds: Odds | None,
    seed: int,
    copy_rows: bool,
) -> tuple[list[tuple[Array, ...]], list[Rows], Floats | float]:
    state.prepare(block, task)
    n_rows = block.rows.n_rows
    change: Floats | float = 0.0
    if odds is None:
        chosen = np.arange(n_rows) if block.weight is None else np.flatnonzero(block.weight)
        chance = np.empty(0)
    else:
        change = np.zeros(block.rows.n_columns + 1)
        chosen, chance = np.empty(n_rows, np.int64), np.empty(n_rows)
        count = _core.select(
            block.rows.shifted(origin),
            state.targets,
            pulls,
            state.residual,
            state.dual,
            state.norm,
            odds,
            state.pinned,
            derive_seed(seed, block.start),
            change,
            chosen,
            chance,
        )
        chosen, chance = chosen[:count], chance[:count].copy()
    norm = np.ones(n_rows, np.float32) if state.norm is None else state.norm
    at = slice(None) if len(chosen) == n_rows else chosen
    fields = [chosen + block.start, chance, state.targets.y[at], state.dual[at], norm[at]]
    if block.weight is not None:
        fields.append(block.weight[at])
    return [tuple(fields)], [block.rows.take(chosen)] if copy_rows else [], change


class Duals:
    """The dual values of all the rows, for one task along any number of penalties."""

    def __init__(self, problem: Problem) -> None:
        self.design, self.task = problem.design, problem.task
        self.data = self.design.data
        self.states = [RowState() for _ in self.data.starts]
        self.are_refined = False
        self.n_pinned = 0

    def scan(
        self,
        problem: Problem,
        model: Floats,
        update: tuple[Indices, Floats] | None,
        need_norm: bool,
    ) -> Certificate:
        """Store the working set's new dual values, and certify the model in one pass.

        Until there are such values, each row's subgradient stands in for its own.
        """
        self.are_refined |= update is not None
        reset = not self.are_refined
        own = None
        if update is not None:
            index, dual = update
            starts = self.data.starts
            own = [update]
            if len(starts) > 1:
                cuts = np.searchsorted(index, starts[1:])
                parts = zip(np.split(index, cuts), np.split(dual, cuts), starts, strict=True)
                own = [(rows - start, values) for rows, values, start in parts]
        frame = self.design.columns.plain
        sums = self.data.fold_states(
            _scan, self.states, self.task, model, frame, reset, need_norm, own=own
        )
        return certify(problem, model, sums)

    def forget(self) -> None:
        """Set every dual value to 0."""
        self.states = [RowState() for _ in self.states]

    def pin_violators(self) -> None:
        """From now on, always draw the rows that the last model moved across their kink."""
        self.n_pinned = self.data.fold_states(_pin_violators, self.states, reads_rows=False)

    def draw(self, size: float, pulls: Pulls, dual_sum: Floats, seed: int) -> WorkingSet:
        """About `size` rows, near their kink at the model last scanned."""
        data, odds = self.data, None
        if size < data.n_weighted:
            histogram = data.fold_states(_count_pulls, self.states, pulls, reads_rows=False)
            odds = _choose_odds(histogram, size)
        origin, is_remote = self.design.columns.origin, data.whole is None
        parts, copies, change = data.fold_states(
            _draw, self.states, self.task, origin, pulls, odds, seed, is_remote
        )
        fields = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        index, chance, y, dual, norm, *weight = fields
        return WorkingSet(
            index,
            odds is None,
            None if odds is None or pulls.keep_dual else chance,
            Targets(self.task.loss, y, weight[0] if weight else None),
            dual,
            norm,
            dual_sum + change,
            Rows.stack(copies) if data.whole is None else data.whole.rows,
            np.arange(len(index)) if is_remote else index,
        )


def _choose_odds(histogram: Floats, size: float) -> Odds:
    """Odds that draw about `size` rows."""
    counts, sums = histogram[:-2:2], histogram[1:-2:2]
    # At a threshold of 1 / edge, the bins above that edge are drawn whole.
    expected = np.cumsum(sums) / _BIN_EDGES + (counts.sum() - np.cumsum(counts))
    edge = np.interp((_FAR_SHARE - 1) * size, -expected, _BIN_EDGES)
    by_weight, by_dual = histogram[-2:]
    each = _FAR_SHARE * size / 2
    return Odds(1 / edge, each / by_weight, each / by_dual if by_dual else 0.0)
