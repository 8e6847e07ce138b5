"""From the arguments of `fit` to a data set."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shuffleprox._data.blocks import Block, Dataset, LocalDataset
from shuffleprox._data.checks import (
    check_groups,
    check_length,
    check_rows,
    check_weights,
    check_y,
    is_dask,
)
from shuffleprox._data.columns import LEAST_COLUMNS, UsedColumns, is_worth_dropping, mark_used
from shuffleprox._data.labels import (
    ClassWeight,
    Encoding,
    Tally,
    as_targets,
    factorise,
    find_labels,
)
from shuffleprox._data.rows import Rows
from shuffleprox._typing import Array, Floats, Indices


def make_block(
    rows: Rows,
    y: Any,
    sample_weight: Any,
    has_labels: bool,
    class_weight: ClassWeight,
    labels: Array | None = None,
) -> tuple[Block, Encoding]:
    """Checked rows with their targets and weights. `labels` are found in y unless given."""
    y = check_y(y)
    check_length("y", len(y), rows.n_rows)
    weight = check_weights(sample_weight, rows.n_rows)
    if has_labels and labels is None:
        labels = find_labels(y)
    y = as_targets(y, labels, weight)
    encoding = Encoding.of(Tally.of(labels, y, weight), class_weight, rows.n_rows)
    return encoding.block(rows, y, weight), encoding


def prepare(
    X: Any,
    y: Any,
    sample_weight: Any,
    has_labels: bool,
    class_weight: ClassWeight,
    compress: bool,
    groups: Any = None,
) -> tuple[Dataset, Encoding]:
    """`compress` allows a dense array that is mostly zeros to be solved as CSR."""
    data: Dataset
    if is_dask(X):
        from shuffleprox._data.distributed import DaskDataset

        data = DaskDataset(X, y, sample_weight, has_labels, class_weight, groups)
        encoding = data.encoding
    else:
        block, encoding = make_block(check_rows(X), y, sample_weight, has_labels, class_weight)
        if groups is not None:
            block.groups = factorise(check_groups(groups, len(block.y)))[1]
        data = LocalDataset(block, compress)
    if encoding.n_weighted == 0:
        raise ValueError("Every row has weight zero: at least one weight must be positive.")
    return data, encoding


def drop_empty_columns(data: Dataset, needed: Sequence[Indices | slice]) -> UsedColumns:
    """Narrow the data to the columns that hold an entry or are `needed`, where that pays."""
    n_columns, n_entries = data.n_columns, 0 if data.whole is None else data.whole.rows.n_entries
    may_pay = n_columns >= LEAST_COLUMNS and is_worth_dropping(n_columns, n_entries)
    if not (data.is_sparse and may_pay):
        return UsedColumns(n_columns)
    is_used = data.fold(_mark_used)
    for columns in needed:
        is_used[columns] = True
    used = UsedColumns.of(is_used, n_entries)
    data.narrow(used)
    return used


def _mark_used(block: Block) -> Array:
    return mark_used(block.rows)


def gather(
    predict: Callable[[Any], Array], X: Any, y: Any, sample_weight: Any, has_labels: bool
) -> tuple[Array, Array, Floats | None]:
    """The targets, predictions and weights for a Dask X, in one order."""
    data, encoding = prepare(X, y, sample_weight, has_labels, None, False)
    data.fold(_count)  # only a second round can show that the rows are not aligned
    predictions, targets, weights = zip(*data.fold(_predict, predict), strict=True)
    y = np.concatenate(targets)
    return (
        y if encoding.labels is None else encoding.labels[y],
        np.concatenate(predictions),
        None if sample_weight is None else np.concatenate(weights),
    )


def _count(block: Block) -> int:
    return len(block.y)


def _predict(block: Block, predict: Callable[[Any], Array]) -> list[tuple[Any, ...]]:
    return [(predict(block.rows), block.y, block.weight)]
