"""From the arguments of `fit` to a data set."""

from typing import Any

from shuffleprox._data.blocks import Block, Dataset, LocalDataset
from shuffleprox._data.checks import (
    check_length,
    check_rows,
    check_weights,
    check_y,
    is_dask,
)
from shuffleprox._data.labels import ClassWeight, Encoding, Tally, as_targets, find_labels
from shuffleprox._data.rows import Rows
from shuffleprox._typing import Array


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
    X: Any, y: Any, sample_weight: Any, has_labels: bool, class_weight: ClassWeight, compress: bool
) -> tuple[Dataset, Encoding]:
    """`compress` allows a dense array that is mostly zeros to be solved as CSR."""
    data: Dataset
    if is_dask(X):
        from shuffleprox._data.distributed import DaskDataset

        data = DaskDataset(X, y, sample_weight, has_labels, class_weight)
        encoding = data.encoding
    else:
        block, encoding = make_block(check_rows(X), y, sample_weight, has_labels, class_weight)
        data = LocalDataset(block, compress)
    if encoding.n_weighted == 0:
        raise ValueError("Every row has weight zero: at least one weight must be positive.")
    return data, encoding
