"""Dask arrays and data frames as a data set whose blocks stay on their workers."""

import copy
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.delayed import Delayed, delayed

from shuffleprox._data.blocks import Block, Dataset, Result, merge
from shuffleprox._data.checks import (
    check_length,
    check_rows,
    check_weights,
    check_y,
    is_dask,
)
from shuffleprox._data.labels import ClassWeight, Encoding, Tally, as_targets, find_labels
from shuffleprox._typing import Array, Indices

_DRIVER_BYTES = 64e6
_FAN_IN = 16


class Sealed:
    """Keeps Dask from searching a value for tasks, and from rebuilding its named tuples."""

    def __init__(self, *values: Any) -> None:
        self.values = values


def _check_shape(X: Any) -> None:
    if X.ndim != 2:
        raise ValueError(f"Expected 2D array, got a {X.ndim}D Dask collection instead.")
    if not X.shape[1] > 0:
        raise ValueError("X must have a known, positive number of columns.")


def stand_in(X: Any) -> Any:
    """An empty local X with the same columns, for scikit-learn's checks of their names."""
    _check_shape(X)
    if isinstance(X, da.Array):
        return np.empty((0, X.shape[1]))
    from dask.dataframe.utils import make_meta

    return make_meta(X)


def map_rows(function: Callable[[Any], Array], X: Any, example: Array) -> da.Array:
    """A lazy array of `function(block)`. `example` is its result for no rows."""
    _check_shape(X)
    if isinstance(X, da.Array):
        parts, lengths = _row_blocks(X), X.chunks[0]
    else:
        parts, lengths = X.to_delayed(), [np.nan] * X.npartitions
    call = delayed(Sealed(function, example), traverse=False)
    pieces = [
        da.from_delayed(delayed(_apply_to_rows)(call, part), (n, *example.shape[1:]), meta=example)
        for part, n in zip(parts, lengths, strict=True)
    ]
    return da.concatenate(pieces)


def _apply_to_rows(call: Sealed, X: Any) -> Array:
    function, example = call.values
    return function(X) if X.shape[0] else example


def _row_blocks(X: da.Array) -> list[Delayed]:
    return list((X.rechunk({1: -1}) if X.ndim == 2 else X).to_delayed().ravel())


def _partitions(values: Any) -> tuple[list[Delayed], list[int]]:
    """The blocks of rows and their lengths, which cost a round if they are unknown."""
    if isinstance(values, da.Array):
        parts, lengths = _row_blocks(values), values.chunks[0]
        if not np.isnan(lengths).any():
            return parts, list(lengths)
    else:
        parts = values.to_delayed()
    return parts, list(dask.compute(*(delayed(_length)(part) for part in parts)))


def _length(part: Any) -> int:
    return part.shape[0]


def _align(values: Any, name: str, lengths: list[int]) -> list[Any]:
    """One value a row, cut into blocks of the given lengths."""
    if is_dask(values):
        parts, own_lengths = _partitions(values)
    else:
        whole = check_y(values) if name == "y" else check_weights(values, sum(lengths))
        assert whole is not None
        own_lengths = lengths if len(whole) == sum(lengths) else [len(whole)]
        # Computing nothing yet sends each piece to a worker once, not with every round.
        pieces = np.split(whole, np.cumsum(own_lengths)[:-1])
        parts = list(dask.persist(*(delayed(piece, pure=False) for piece in pieces)))
    check_length(name, sum(own_lengths), sum(lengths))
    own_starts = np.cumsum([0, *own_lengths])
    aligned = []
    for start, length in zip(accumulate([0, *lengths]), lengths, strict=False):
        first = np.searchsorted(own_starts, start, "right") - 1
        last = np.searchsorted(own_starts, start + length, "left")
        aligned.append(delayed(_join)(parts[first:last], int(start - own_starts[first]), length))
    return aligned


def _join(parts: list[Any], start: int, length: int) -> Array:
    flat = [check_y(part) for part in parts if len(part)]
    return (flat[0] if len(flat) == 1 else np.concatenate(flat))[start : start + length]


def _tally(y: Array, weight: Array | None, has_labels: bool) -> Tally:
    labels = find_labels(y) if has_labels else None
    weight = check_weights(weight, len(y))
    return Tally.of(labels, as_targets(y, labels, weight), weight)


def _load(encoding: Encoding, X: Any, y: Array, weight: Array | None, start: int) -> Block:
    weight = check_weights(weight, len(y))
    return encoding.block(check_rows(X), as_targets(y, encoding.labels, weight), weight, start)


def _call(call: Sealed, source: list[Any], *first: Any) -> Any:
    function, args, encoding = call.values
    return function(_load(encoding, *source), *first, *args)


def _call_with_state(call: Sealed, source: list[Any], state: Any, own: Sealed) -> tuple[Any, Any]:
    # The old state must stay as it was: Dask recomputes from it when a worker is lost.
    function, args, encoding = call.values
    state = copy.copy(state)
    block = [_load(encoding, *source)] if source else []
    return state, function(*block, state, *args, *own.values)


def _merge_all(*results: Any) -> Any:
    return reduce(merge, results)


def _merged(parts: list[Delayed]) -> Delayed:
    while len(parts) > 1:
        groups = (parts[first : first + _FAN_IN] for first in range(0, len(parts), _FAN_IN))
        parts = [delayed(_merge_all)(*group) for group in groups]
    return parts[0]


class DaskDataset(Dataset):
    copy_budget = _DRIVER_BYTES

    def __init__(
        self, X: Any, y: Any, sample_weight: Any, has_labels: bool, class_weight: ClassWeight
    ) -> None:
        _check_shape(X)
        parts, lengths = _partitions(X)
        parts = [part for part, length in zip(parts, lengths, strict=True) if length]
        lengths = [length for length in lengths if length]
        if not lengths:
            raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")
        self.n_rows, self.n_columns = sum(lengths), int(X.shape[1])
        self.is_sparse = isinstance(X, da.Array) and sp.issparse(da.utils.meta_from_array(X))
        self.starts = list(accumulate([0, *lengths[:-1]]))
        targets = _align(y, "y", lengths)
        weights = [None] * len(parts)
        if sample_weight is not None:
            weights = _align(sample_weight, "sample_weight", lengths)
        # These are small beside X, and may have been costly to line up with it.
        targets, weights = dask.persist(targets, weights, optimize_graph=False)
        tallies = [
            delayed(_tally)(*pair, has_labels) for pair in zip(targets, weights, strict=True)
        ]
        self.encoding = Encoding.of(_merged(tallies).compute(), class_weight, self.n_rows)
        self.n_weighted = self.encoding.n_weighted
        self._sources = list(map(list, zip(parts, targets, weights, self.starts, strict=True)))

    def _sealed(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Delayed:
        return delayed(Sealed(function, args, self.encoding), traverse=False)

    def fold(self, function: Callable[..., Any], *args: Any) -> Any:
        call = self._sealed(function, args)
        return _merged([delayed(_call)(call, source) for source in self._sources]).compute()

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
        total, *states[:] = dask.persist(
            delayed(Sealed)(total), *(item(step, 0) for step in steps), optimize_graph=False
        )
        return total.compute().values[0]

    def chain(
        self, function: Callable[..., Result], order: Indices, value: Result, *args: Any
    ) -> Result:
        call, result = self._sealed(function, args), delayed(value, traverse=False)
        for number in order:
            result = delayed(_call)(call, self._sources[number], result)
        return result.compute()
