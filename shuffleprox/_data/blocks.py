"""Data as blocks of rows. The solver reaches its data only through `Dataset`."""

import math
import mmap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from shuffleprox._data.columns import UsedColumns
from shuffleprox._data.memory import total_memory
from shuffleprox._data.rows import Rows
from shuffleprox._orders import permutation
from shuffleprox._team import in_order
from shuffleprox._typing import Array, Floats, Indices

# A larger X is never copied: the solver's own copies of rows stay within a share of it.
LARGE_BYTES = 100e6
_COPY_SHARE = 0.1
# A block is a few hundredths of a second of work, so that Ctrl-C is seen in time.
_BLOCK_ENTRIES = 2**22
_BLOCK_ROWS = 2**18
_RUNS = 256  # in a cross-section: each is still long enough for a disk to read quickly
# A mapped file up to this share of the memory stays in the system's cache, and is as good as held.
_CACHED_SHARE = 0.5


@dataclass
class Block:
    """Consecutive rows from row `start` on, with their targets or class codes.

    The weights have mean 1 over the whole data. None stands for all ones.
    """

    rows: Rows
    y: Array
    weight: Floats | None
    start: int = 0
    groups: Array | None = None  # each row's cluster, for standard errors
    # What the problems that share this block have worked out about it.
    cache: dict[str, Any] = field(default_factory=dict)

    def weighted_rows(self) -> Indices:
        """Those of positive weight."""
        return np.arange(len(self.y)) if self.weight is None else np.flatnonzero(self.weight)

    def weights_at(self, chosen: Indices | slice) -> Floats | None:
        return None if self.weight is None else self.weight[chosen]

    def between(self, start: int, stop: int) -> Block:
        part = slice(start, stop)
        rows, groups = self.rows.between(start, stop), self._groups_at(part)
        return Block(rows, self.y[part], self.weights_at(part), start, groups)

    def pieces(self, width: int) -> Iterator[Block]:
        """Views that are short enough to be given that many dense columns."""
        spans = self.rows.spans(_BLOCK_ENTRIES, _BLOCK_ENTRIES // max(width, 1) + 1)
        return (self.between(*span) for span in spans)

    def _groups_at(self, chosen: Indices | slice) -> Array | None:
        return None if self.groups is None else self.groups[chosen]

    def take(self, chosen: Indices) -> Block:
        return Block(
            self.rows.take(chosen),
            self.y[chosen],
            self.weights_at(chosen),
            0,
            self._groups_at(chosen),
        )

    @staticmethod
    def stack(parts: Sequence[Block]) -> Block:
        if len(parts) == 1:
            return parts[0]
        weights = [part.weight for part in parts if part.weight is not None]
        return Block(
            Rows.stack([part.rows for part in parts]),
            np.concatenate([part.y for part in parts]),
            np.concatenate(weights) if weights else None,
        )


def merge(first: Any, second: Any) -> Any:
    """Add two blocks' results: plain tuples item by item, anything else with +."""
    if type(first) is tuple:
        return tuple(map(merge, first, second, strict=True))
    return first + second


class Dataset(ABC):
    """Blocks of rows, and ways to run a function on them wherever they are."""

    n_rows: int
    n_columns: int
    n_weighted: int  # rows of positive weight
    is_sparse: bool
    starts: list[int]  # each block's first row
    copy_budget: float  # bytes of rows that one problem may hold in this process
    whole: Block | None = None  # all the rows, if this process can address them
    in_memory: bool = False  # whether reading `whole` in a random order is cheap

    @abstractmethod
    def fold(self, function: Callable[..., Any], *args: Any) -> Any:
        """Merge `function(block, *args)` over the blocks."""

    @abstractmethod
    def fold_states(
        self,
        function: Callable[..., Any],
        states: list[Any],
        *args: Any,
        own: Sequence[Any] | None = None,
        reads_rows: bool = True,
    ) -> Any:
        """Merge `function(block, state, *args)`, which may change its block's state.

        The block's item of `own`, if given, follows the arguments. Unless `reads_rows` is set,
        the function takes no block.
        """

    @abstractmethod
    def chain[Result](
        self, function: Callable[..., Result], seed: int | None, value: Result, *args: Any
    ) -> Result:
        """Apply `value = function(block, value, *args)` to one block after another.

        With a seed, they are new blocks in a random order, each drawn from all over the data.
        """

    @abstractmethod
    def narrow(self, columns: UsedColumns) -> None:
        """Leave out the other columns from now on."""


class LocalDataset(Dataset):
    """An array, a CSR matrix or a memory map, as views of itself."""

    def __init__(self, whole: Block, compress: bool = False) -> None:
        nbytes = whole.rows.nbytes
        is_large = nbytes > LARGE_BYTES
        self.copy_budget = _COPY_SHARE * nbytes if is_large else math.inf
        if compress and (rows := whole.rows.compressed(1.2 * self.copy_budget)) is not whole.rows:
            whole = replace(whole, rows=rows)
            self.copy_budget /= 2
        self.in_memory = nbytes <= _CACHED_SHARE * total_memory() or not _is_mapped(
            whole.rows.values
        )
        self._hold(whole)

    def narrow(self, columns: UsedColumns) -> None:
        assert self.whole is not None
        self._hold(replace(self.whole, rows=columns.narrow(self.whole.rows)))

    def reweighted(self, weight: Floats) -> LocalDataset:
        """With weights that are 0 in the same rows. The blocks keep what is known of their rows."""
        assert self.whole is not None
        twin = copy(self)
        twin.whole = replace(self.whole, weight=weight)
        twin.blocks = [
            replace(block, weight=weight[block.start : block.start + len(block.y)])
            for block in self.blocks
        ]
        return twin

    def _hold(self, whole: Block) -> None:
        self.whole = whole
        rows, weight = whole.rows, whole.weight
        self.n_rows, self.n_columns, self.is_sparse = rows.n_rows, rows.n_columns, rows.is_sparse
        self.n_weighted = rows.n_rows if weight is None else int(np.count_nonzero(weight))
        spans = list(rows.spans(max(_BLOCK_ENTRIES, 16 * rows.n_columns), _BLOCK_ROWS))
        if len(spans) > 1:  # equal and in pairs, so that threads end together
            size = math.ceil(rows.n_rows / (len(spans) + len(spans) % 2))
            spans = list(pairwise([*range(0, rows.n_rows, size), rows.n_rows]))
        self.starts = [start for start, _ in spans]
        self.blocks = [whole] if len(spans) == 1 else [whole.between(*span) for span in spans]

    def fold(self, function: Callable[..., Any], *args: Any) -> Any:
        return reduce(merge, in_order(lambda k: function(self.blocks[k], *args), len(self.blocks)))

    def fold_states(
        self,
        function: Callable[..., Any],
        states: list[Any],
        *args: Any,
        own: Sequence[Any] | None = None,
        reads_rows: bool = True,
    ) -> Any:
        def call(k: int) -> Any:
            items = own[k : k + 1] if own else ()
            return function(*[self.blocks[k]][:reads_rows], states[k], *args, *items)

        return reduce(merge, in_order(call, len(self.blocks)))

    def chain[Result](
        self, function: Callable[..., Result], seed: int | None, value: Result, *args: Any
    ) -> Result:
        for block in self.blocks if seed is None else self._cross_sections(seed):
            value = function(block, value, *args)
        return value

    def _cross_sections(self, seed: int) -> Iterator[Block]:
        """Each is a block's worth of short runs of rows, from all over the file."""
        assert self.whole is not None
        n_sections = len(self.blocks)
        run = max(self.n_rows // (n_sections * _RUNS), 1)
        for section in permutation(n_sections, seed):
            firsts = np.arange(section * run, self.n_rows, n_sections * run)
            chosen = (firsts[:, None] + np.arange(run)).ravel()
            yield replace(self.whole.take(chosen[chosen < self.n_rows]), start=self.starts[section])


def _is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)
