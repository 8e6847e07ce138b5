"""Each row's dual value, kept beside its block, and the rows that are drawn for refinement."""

from collections.abc import Callable, Sequence
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from shuffleprox import _core
from shuffleprox._data.blocks import Block, Dataset
from shuffleprox._data.rows import Rows
from shuffleprox._orders import derive_seed
from shuffleprox._problem import Targets, Task
from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import Evidence, new_sums
from shuffleprox._solver.design import Design
from shuffleprox._solver.leverage import Leverage, ScaledLeverage
from shuffleprox._solver.rank import Basis, find_probes
from shuffleprox._typing import Array, Floats, Indices

# The upper edge of each bin of importances: the bins are the exponents of a float32.
_BIN_EDGES = 2.0 ** (np.arange(_core.N_IMPORTANCE_BINS) - 126)


class Ranking(NamedTuple):
    """See Ranking in kernels.hpp."""

    unit: float
    resolution: float
    pins: bool
    most_share: float = 1.0  # of the rows, that a joint problem's violators may add
    is_band: bool = False  # see Plan


class Odds(NamedTuple):
    """See DrawJob in kernels.hpp."""

    per_importance: float
    per_tied: float
    per_weight: float
    per_dual: float
    least_importance: float = 0.0


class Scan(NamedTuple):
    model: Floats
    resolution: float  # a row is a violator if its gap exceeds this times its weight
    takes_subgradients: bool = False  # but for any rows that are given dual values
    keeps_pins: bool = False  # otherwise only this scan's violators are pinned
    pin_share: float = 0.0  # of the rows, that a joint problem may pin for what this model shows
    softness: float = 0.0  # see Plan; flows then take such a step in place of their subgradients
    multipliers: Floats | None = None  # of the constraints


class WorkingSet(NamedTuple):
    """The drawn rows, which `source` holds at `position`."""

    chosen: Indices  # in the whole data, increasing
    probability: Floats | None  # that each had of being drawn; None if these are all the rows
    targets: Targets
    dual: Any  # an array, or a joint problem's Flows
    residual: Floats
    source: Rows
    position: Indices
    changes: list[Floats]  # that smoothing made to each block's dual sum


class RowState:
    """One problem's arrays for one block. They are made where the block is, on first use."""

    targets: Targets
    dual: Floats
    residual: Floats
    violated: Array
    norm: Array | None
    is_borrowed = False

    def __copy__(self) -> RowState:
        """A twin that leaves this one's arrays as they are, by copying before it writes."""
        twin = type(self)()
        vars(twin).update(vars(self), is_borrowed=True)
        return twin


def _scan(
    block: Block,
    state: RowState,
    task: Task,
    leverage: Leverage | None,
    scan: Scan,
    is_precise: bool,
    update: tuple[Indices, Floats] | None = None,
) -> tuple[Evidence, int]:
    """The evidence, and how many of the violators were outside the working set."""
    n_rows = len(block.y)
    if not hasattr(state, "dual"):
        state.targets = task.targets(block.y, block.weight)
        state.norm = None if leverage is None else leverage.of(block)
        state.dual, state.residual = np.zeros(n_rows), np.empty(n_rows)
    elif state.is_borrowed:
        state.dual, state.residual = state.dual.copy(), np.empty(n_rows)
    drawn: Indices | slice = slice(0)
    if update is not None:
        drawn = slice(None) if len(update[0]) == n_rows else update[0]
        if scan.takes_subgradients:
            state.dual[:] = np.nan
        state.dual[drawn] = update[1]
    sums, violated = new_sums(len(scan.model), is_precise), np.zeros(n_rows, bool)
    resets = scan.takes_subgradients and update is None
    options = (state.dual, resets, state.residual, scan.resolution, violated)
    totals = _core.scan(block.rows, state.targets, scan.model, sums, *options)
    evidence = Evidence(**totals, sums=sums)
    n_missed = evidence.n_violators - int(np.count_nonzero(violated[drawn]))
    state.violated = violated | state.violated if scan.keeps_pins else violated
    return evidence, n_missed


def _count_importance(state: RowState, ranking: Ranking) -> Floats:
    histogram = np.zeros(2 * _core.N_IMPORTANCE_BINS + _core.N_TALLIES)
    _core.count_importance(state, ranking, histogram)
    return histogram


def choose_rows(
    block: Block, state: RowState, ranking: Ranking, odds: Odds | None, seed: int
) -> tuple[Indices, Floats]:
    """The rows drawn from one block, and the probability that each had."""
    if odds is None:
        return block.weighted_rows(), np.empty(0)
    chosen, probability = np.empty(len(block.y), np.int64), np.empty(len(block.y))
    count = _core.draw(state, ranking, odds, derive_seed(seed, block.start), chosen, probability)
    return chosen[:count], probability[:count].copy()


def _draw(
    block: Block,
    state: RowState,
    ranking: Ranking,
    odds: Odds | None,
    smoothing: float,
    is_precise: bool,
    seed: int,
    copy_rows: bool,
) -> tuple[list[tuple[Array, ...]], list[Rows], list[Floats]]:
    n_rows = block.rows.n_rows
    changes = []
    if odds is not None and smoothing:
        state.dual = state.dual.copy() if state.is_borrowed else state.dual
        change, changes = np.empty(n_rows), [new_sums(block.rows.n_columns + 1, is_precise)]
        _core.smooth_duals(state, smoothing, change)
        accumulate = _core.accumulate_precisely if is_precise else _core.accumulate
        accumulate(block.rows, None, change, changes[0])
    chosen, probability = choose_rows(block, state, ranking, odds, seed)
    at = slice(None) if len(chosen) == n_rows else chosen
    fields = [chosen + block.start, probability, state.targets.y[at], state.dual[at].copy()]
    fields += [state.residual[at].copy()]
    if block.weight is not None:
        fields.append(block.weight[at])
    return [tuple(fields)], [block.rows.take(chosen)] if copy_rows else [], changes


class Duals:
    """The dual values of all the rows, for one task along any number of penalties."""

    _state: type[RowState] = RowState
    _scan_block: Callable[..., Any] = staticmethod(_scan)
    _draw_block: Callable[..., Any] = staticmethod(_draw)

    def __init__(self, design: Design, task: Task, data: Dataset | None = None) -> None:
        """`data` is the design's, or a view of it that shares its passes."""
        self.task, self.data = task, data or design.data
        self.states = [self._state() for _ in self.data.starts]
        self.design, self.are_refined = design, False
        self.leverage: Leverage | None = None
        self.pending: tuple[Indices, Floats] | None = None  # values for the first scan to store

    def rank_by(self, basis: Basis | None, known: Leverage | None = None) -> None:
        if known is not None:
            self.leverage = known
        elif self.data.n_weighted > tuning.LEAST_DRAWN:
            design = self.design
            probes = design.shared(("probes", id(basis)), lambda: find_probes(design, basis))
            self.leverage = ScaledLeverage(design.columns.plain, probes)

    def scan(
        self, scan: Scan, is_precise: bool, update: tuple[Indices, Any] | None
    ) -> tuple[Evidence, int]:
        """Store the working set's new dual values, and gather the evidence in one pass."""
        update, self.pending = update or self.pending, None
        own, starts = None if update is None else [update], self.data.starts
        if update is not None and len(starts) > 1:
            cuts = pairwise([*np.searchsorted(update[0], starts), len(update[0])])
            parts = zip(starmap(slice, cuts), starts, strict=True)
            own = [(update[0][part] - start, update[1][part]) for part, start in parts]
        self.are_refined |= update is not None
        return self.data.fold_states(
            self._scan_block, self.states, self.task, self.leverage, scan, is_precise, own=own
        )

    def draw(
        self, size: float, ranking: Ranking, smoothing: float, is_precise: bool, seed: int
    ) -> WorkingSet:
        """About `size` rows, near their kink at the model last scanned.

        With a `smoothing`, every dual value is first set from its kink smoothed over that width.
        """
        data, odds, is_remote = self.data, None, self.data.whole is None
        if size < data.n_weighted and self.leverage is not None:
            histogram = data.fold_states(_count_importance, self.states, ranking, reads_rows=False)
            odds = _choose_odds(histogram, size, ranking.is_band)
        parts, copies, changes = data.fold_states(
            self._draw_block, self.states, ranking, odds, smoothing, is_precise, seed, is_remote
        )
        fields = parts[0] if len(parts) == 1 else map(self._join, zip(*parts, strict=True))
        index, probability, y, dual, residual, *weight = fields
        return WorkingSet(
            index,
            None if odds is None else probability,
            Targets(self.task.loss, y, weight[0] if weight else None),
            dual,
            residual,
            Rows.stack(copies) if data.whole is None else data.whole.rows,
            np.arange(len(index)) if is_remote else index,
            changes,
        )

    @staticmethod
    def _join(parts: Sequence[Any]) -> Any:
        return np.concatenate(parts)


def _choose_odds(histogram: Floats, size: float, is_band: bool) -> Odds:
    """Odds that draw about `size` rows: some blindly, some of the tied, and the rest by rank."""
    counts, sums = histogram[: -_core.N_TALLIES].reshape(-1, 2).T
    n_tied, tied_size, total_size, total_pull = histogram[-_core.N_TALLIES :]
    n_blind, most_tied = tuning.BLIND_SHARE * size * (not is_band), tuning.TIED_SHARE * size
    # At odds of 1 / edge, the bins above that edge are drawn whole.
    expected = np.cumsum(sums) / _BIN_EDGES * (not is_band) + (counts.sum() - np.cumsum(counts))
    edge = np.interp(n_blind + min(n_tied, most_tied) - size, -expected, _BIN_EDGES)
    per_tied = most_tied / tied_size if n_tied > most_tied else _BIN_EDGES[-1]
    per_dual = n_blind / 2 / total_pull if total_pull else 0.0
    return Odds(1 / edge, per_tied, n_blind / 2 / total_size, per_dual, edge * is_band)
