"""Dask collections as lists of lazy blocks of rows, and X, y and the weights lined up."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.base import collections_to_expr, get_scheduler, tokenize
from dask.callbacks import Callback
from dask.core import flatten
from dask.delayed import Delayed, delayed
from dask.highlevelgraph import HighLevelGraph

from shuffleprox._data.checks import check_groups, check_length, check_weights, check_y, is_dask
from shuffleprox._typing import Array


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


def _in_one_graph(collections: Sequence[Any]) -> list[list[Delayed]]:
    """Each collection's blocks of rows.

    Optimised apart, X and y would each get a shuffle of their own, and so an order of their own.
    """
    whole_rows = [
        each.rechunk({1: -1}) if isinstance(each, da.Array) and each.ndim == 2 else each
        for each in collections
    ]
    expression = collections_to_expr(whole_rows).optimize()
    layer = f"shuffleprox-{tokenize(expression)}"
    graph = HighLevelGraph.from_collections(layer, expression.__dask_graph__())
    return [
        [Delayed(key, graph, layer=layer) for key in flatten(keys)]
        for keys in expression.__dask_keys__()
    ]


def read_in_order(backwards: bool) -> dict[str, Any]:
    """Options for a computation, which fix the order in which a shuffle on disk reads its input.

    Such a shuffle leaves its rows in that order. With one round backwards, any dependence of the
    pairs of X and y on it is sure to show. A cluster's shuffles need none of this.
    """

    def position(key: Any) -> float:
        if not (isinstance(key, tuple) and isinstance(key[-1], int)):
            return math.inf
        return key[-1] if backwards else -key[-1]

    def sort(graph: Any, state: dict[str, Any]) -> None:
        if any("zpartd" in str(key) for key in state["ready"]):  # the task that opens its files
            state["ready"].sort(key=position)

    if inspect.ismethod(get_scheduler()):
        return {}
    return {"callbacks": [*Callback.active, (None, sort, None, None, None)]}


def fetch(values: Any, name: str) -> Any:
    """A Dask y or weights for an X in memory, with which only a fixed order can pair them."""
    (parts,) = _in_one_graph([values])
    first, second = (
        np.concatenate(dask.compute(*parts, **read_in_order(backwards)))
        for backwards in (True, False)
    )
    if first.shape != second.shape or ((first != second) & (first == first)).any():
        raise ValueError(
            f"X and {name} cannot be aligned: the order of {name} differs from one computation to "
            "the next. Compute one Dask frame, and take both from it."
        )
    return first


def _known_lengths(values: Any, n_parts: int) -> Sequence[float]:
    return values.chunks[0] if isinstance(values, da.Array) else [np.nan] * n_parts


def map_rows(function: Callable[[Any], Array], X: Any, example: Array) -> da.Array:
    """A lazy array of `function(block)`. `example` is its result for no rows."""
    _check_shape(X)
    call = Sealed(function, example)
    if not isinstance(X, da.Array):  # optimising first settles the number of partitions
        return X.optimize().map_partitions(partial(_apply_to_rows, call), meta=example)
    (parts,), lazy = _in_one_graph([X]), delayed(call, traverse=False)
    pieces = [
        da.from_delayed(delayed(_apply_to_rows)(lazy, part), (n, *example.shape[1:]), meta=example)
        for part, n in zip(parts, X.chunks[0], strict=True)
    ]
    return da.concatenate(pieces)


def _apply_to_rows(call: Sealed, X: Any) -> Array:
    function, example = call.values
    return function(X) if X.shape[0] else example


class Extent(NamedTuple):
    """A block's length, and two sums over the hashes of its pandas index, if it has one."""

    length: int
    total: int | None = None
    moment: int = 0  # each hash times its position


def _measure(part: Any) -> Sealed:
    if not hasattr(part, "iloc"):
        return Sealed(*Extent(part.shape[0]))
    from pandas.util import hash_pandas_object

    hashes = hash_pandas_object(part.index).to_numpy()
    moment = hashes @ np.arange(len(hashes), dtype=np.uint64)
    return Sealed(len(hashes), int(hashes.sum()), int(moment))


def _index_sums(extents: Sequence[Extent]) -> tuple[int, int] | None:
    """Of the whole index. The second depends on its order, and neither on its blocks."""
    total = moment = start = 0
    for extent in extents:
        if extent.total is None:
            return None
        total, moment = total + extent.total, moment + extent.moment + start * extent.total
        start += extent.length
    return total % 2**64, moment % 2**64


def _check_order(name: str, own: Sequence[Extent], of_rows: Sequence[Extent]) -> None:
    first, second = _index_sums(own), _index_sums(of_rows)
    if first and second and first[0] == second[0] and first != second:
        raise ValueError(
            f"X and {name} cannot be aligned: they have the same index in different orders. "
            "Take both from one Dask frame."
        )


def _recut(parts: list[Any], own: Sequence[Extent], lengths: Sequence[int]) -> list[Delayed]:
    """One value a row, in blocks of the given lengths."""
    own_starts = np.cumsum([0, *(extent.length for extent in own)])
    blocks = []
    for start, length in zip(accumulate([0, *lengths]), lengths, strict=False):
        first = np.searchsorted(own_starts, start, "right") - 1
        last = np.searchsorted(own_starts, start + length, "left")
        blocks.append(delayed(_join)(parts[first:last], int(start - own_starts[first]), length))
    return blocks


def _join(parts: list[Any], start: int, length: int) -> Array:
    flat = [check_y(part) for part in parts if len(part)]
    return (flat[0] if len(flat) == 1 else np.concatenate(flat))[start : start + length]


def _scatter(values: Any, name: str, lengths: list[int]) -> list[Delayed]:
    check = check_groups if name == "groups" else check_weights
    whole = check_y(values) if name == "y" else check(values, sum(lengths))
    assert whole is not None
    check_length(name, len(whole), sum(lengths))
    # Computing nothing yet sends each piece to a worker once, not with every round.
    pieces = np.split(whole, np.cumsum(lengths)[:-1])
    return list(dask.persist(*(delayed(piece, pure=False) for piece in pieces)))


def line_up(
    X: Any, y: Any, sample_weight: Any, groups: Any
) -> tuple[list[int], list[Delayed], list[Any], list[Any], list[Any]]:
    """The lengths of the blocks that are not empty, and those blocks of each argument.

    Lengths that are not known cost a round.
    """
    _check_shape(X)
    optional = ("sample_weight", sample_weight), ("groups", groups)
    given = {"X": X, "y": y} | {name: values for name, values in optional if values is not None}
    lazy = [name for name, values in given.items() if is_dask(values)]
    parts: dict[str, list[Delayed]] = {}
    for is_array in (False, True):  # Dask optimises frames and arrays apart
        if names := [name for name in lazy if isinstance(given[name], da.Array) == is_array]:
            parts.update(zip(names, _in_one_graph([given[name] for name in names]), strict=True))
    measured = [
        [
            delayed(_measure)(part) if np.isnan(length) else Sealed(length)
            for part, length in zip(blocks, _known_lengths(given[name], len(blocks)), strict=True)
        ]
        for name, blocks in parts.items()
    ]
    extents = {
        name: [Extent(*each.values) for each in results]
        for name, results in zip(parts, dask.compute(*measured), strict=True)
    }
    lengths = [extent.length for extent in extents["X"] if extent.length]
    if not lengths:
        raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")

    def beside_rows(name: str) -> list[Any]:
        if name not in given:
            return [None] * len(lengths)
        if name not in parts:
            blocks = _scatter(given[name], name, lengths)
            if hasattr(given[name], "iloc"):
                _check_order(name, [Extent(*_measure(given[name]).values)], extents["X"])
            return blocks
        check_length(name, sum(extent.length for extent in extents[name]), sum(lengths))
        _check_order(name, extents[name], extents["X"])
        return _recut(parts[name], extents[name], lengths)

    rows = [part for part, extent in zip(parts["X"], extents["X"], strict=True) if extent.length]
    return lengths, rows, beside_rows("y"), beside_rows("sample_weight"), beside_rows("groups")
