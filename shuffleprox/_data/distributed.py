"""Dask arrays and data frames as a data set whose blocks stay on their workers."""

import copy
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.delayed import Delayed, delayed

from shuffleprox import _core
from shuffleprox._data.blocks import Block, Dataset, merge
from shuffleprox._data.checks import check_rows, check_weights
from shuffleprox._data.columns import UsedColumns
from shuffleprox._data.labels import (
    ClassWeight,
    Encoding,
    Tally,
    as_targets,
    factorise,
    find_labels,
)
from shuffleprox._data.mixing import deal, make_groups
from shuffleprox._data.partitions import Sealed, line_up, read_in_order
from shuffleprox._data.rows import Rows
from shuffleprox._typing import Array

_DRIVER_BYTES = 64e6
_FAN_IN = 16
_CHANGED = (
    "The rows of X and y differ from one computation to the next: either the data change, if only "
    "by rounding, or X and y cannot be aligned. Call persist() on the one Dask frame or array that "
    "holds both, and then take X and y from it."
)


def _tally(y: Array, weight: Array | None, has_labels: bool) -> Tally:
    labels = find_labels(y) if has_labels else None
    weight = check_weights(weight, len(y))
    return Tally.of(labels, as_targets(y, labels, weight), weight)


def _hash(block: Block) -> Array:
    """Of each row, with its target, its weight and its cluster."""
    hashes, other = np.empty((2, len(block.y)), np.uint64)
    _core.hash_rows(block.rows, hashes)
    codes = None if block.groups is None else factorise(block.groups)[1]
    for values in (block.y, block.weight, codes):
        if values is not None:
            _core.hash_rows(Rows.of(np.require(values, float, "C")[:, None]), other)
            hashes *= other | np.uint64(1)
            hashes += other
    return hashes


def _read(
    encoding: Encoding, X: Any, y: Array, weight: Array | None, groups: Array | None, start: int
) -> Block:
    if X.shape[0] != len(y):
        raise ValueError(_CHANGED)
    weight = check_weights(weight, len(y))
    block = encoding.block(check_rows(X), as_targets(y, encoding.labels, weight), weight, start)
    return replace(block, groups=groups)


def _first_hashes(call: Sealed, source: list[Any]) -> Array:
    return _hash(_read(call.values[2], *source))


def _load(call: Sealed, source: list[Any]) -> Block:
    """The block, with its rows in the order that they had in the first round."""
    _, _, encoding, columns = call.values
    *parts, expected = source
    block = _read(encoding, *parts)
    if expected is not None and not np.array_equal(hashes := _hash(block), expected):
        found, wanted = np.argsort(hashes), np.argsort(expected)
        if not np.array_equal(hashes[found], expected[wanted]):
            raise ValueError(_CHANGED)
        found[wanted] = found.copy()
        block = replace(block.take(found), start=block.start)
    return replace(block, rows=columns.narrow(block.rows))


def _deal(call: Sealed, source: list[Any], n_hands: int, seed: int) -> list[Block]:
    block = _load(call, source)
    return [block.take(hand) for hand in deal(len(block.y), n_hands, seed, block.start)]


def _call_on_hand(call: Sealed, parts: list[Block], start: int, value: Any) -> Any:
    function, args, *_ = call.values
    return function(replace(Block.stack(parts), start=start), value, *args)


def _call(call: Sealed, source: list[Any], *first: Any) -> Any:
    function, args, *_ = call.values
    return function(_load(call, source), *first, *args)


def _call_with_state(call: Sealed, source: list[Any], state: Any, own: Sealed) -> tuple[Any, Any]:
    # The old state must stay as it was: Dask recomputes from it when a worker is lost.
    function, args, *_ = call.values
    state = copy.copy(state)
    block = [_load(call, source)] if source else []
    return state, function(*block, state, *args, *own.values)


def _merge_all(*results: Any) -> Any:
    return reduce(merge, results)


def _merged(parts: list[Delayed]) -> Delayed:
    while len(parts) > 1:
        groups = (parts[first : first + _FAN_IN] for first in range(0, len(parts), _FAN_IN))
        parts = [delayed(_merge_all)(*group) for group in groups]
    return parts[0]


def _fetch(result: Delayed) -> Any:
    return result.compute(**read_in_order(backwards=False))


def _keep(total: Delayed, kept: list[Delayed], is_first: bool = False) -> tuple[Any, list[Delayed]]:
    """In one computation, fetch the total and leave the others on their workers."""
    options = read_in_order(backwards=is_first)
    total, *kept = dask.persist(delayed(Sealed)(total), *kept, optimize_graph=False, **options)
    return total.compute().values[0], kept


class DaskDataset(Dataset):
    copy_budget = _DRIVER_BYTES

    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        has_labels: bool,
        class_weight: ClassWeight,
        groups: Any = None,
    ) -> None:
        lengths, parts, targets, weights, clusters = line_up(X, y, sample_weight, groups)
        self.n_rows, self.n_columns = sum(lengths), int(X.shape[1])
        self.is_sparse = isinstance(X, da.Array) and sp.issparse(da.utils.meta_from_array(X))
        self.starts = list(accumulate([0, *lengths[:-1]]))
        tallies = [
            delayed(_tally)(*pair, has_labels) for pair in zip(targets, weights, strict=True)
        ]
        self.encoding = Encoding.of(_merged(tallies).compute(), class_weight, self.n_rows)
        self.n_weighted = self.encoding.n_weighted
        self._columns = UsedColumns(self.n_columns)
        # Each ends with the hashes of its rows, from the first round on.
        self._sources = [
            [*source, None]
            for source in zip(parts, targets, weights, clusters, self.starts, strict=True)
        ]

    def narrow(self, columns: UsedColumns) -> None:
        self._columns, self.n_columns = columns, columns.size

    def _sealed(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Delayed:
        return delayed(Sealed(function, args, self.encoding, self._columns), traverse=False)

    def fold(self, function: Callable[..., Any], *args: Any) -> Any:
        call = self._sealed(function, args)
        total = _merged([delayed(_call)(call, source) for source in self._sources])
        if self._sources[0][-1] is not None:
            return _fetch(total)
        hashes = [delayed(_first_hashes)(call, source[:-1]) for source in self._sources]
        result, hashes = _keep(total, hashes, is_first=True)
        for source, each in zip(self._sources, hashes, strict=True):
            source[-1] = each
        return result

    def fold_states(
        self,
        function: Callable[..., Any],
        states: list[Any],
        *args: Any,
        own: Sequence[Any] | None = None,
        reads_rows: bool = True,
    ) -> Any:
        call = self._sealed(function, args)
        steps = [
            delayed(_call_with_state)(
                call, source if reads_rows else [], state, Sealed(*(own[k : k + 1] if own else ()))
            )
            for k, (source, state) in enumerate(zip(self._sources, states, strict=True))
        ]
        item = delayed(operator.getitem)
        total = _merged([item(step, 1) for step in steps])
        result, states[:] = _keep(total, [item(step, 0) for step in steps])
        return result

    def chain[Result](
        self, function: Callable[..., Result], seed: int | None, value: Result, *args: Any
    ) -> Result:
        call, item = self._sealed(function, args), delayed(operator.getitem)
        if seed is None:
            result = delayed(value, traverse=False)
            for source in self._sources:
                result = delayed(_call)(call, source, result)
            return _fetch(result)
        for group in make_groups(len(self._sources), seed):  # one at a time, to bound the memory
            dealt = [delayed(_deal)(call, self._sources[k], len(group), seed) for k in group]
            result = delayed(value, traverse=False)
            for hand, k in enumerate(group):
                parts = [item(hands, hand) for hands in dealt]
                result = delayed(_call_on_hand)(call, parts, self.starts[k], result)
            value = _fetch(result)
        return value
