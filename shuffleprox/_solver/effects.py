"""Fixed effects: long runs of sparse columns of which no two share a row, as dummies make."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from shuffleprox._data.blocks import Block
from shuffleprox._solver import tuning
from shuffleprox._solver.design import Design
from shuffleprox._typing import Array, Indices


@dataclass
class _Overlaps:
    previous: Indices  # for each column, the nearest one before it that shares a row, or -1
    count: Indices  # of its entries
    n_rows: int

    def __add__(self, other: _Overlaps) -> _Overlaps:
        previous = np.maximum(self.previous, other.previous)
        return _Overlaps(previous, self.count + other.count, self.n_rows + other.n_rows)


def _overlaps(block: Block) -> _Overlaps:
    X = sp.csr_array(block.rows.matrix())
    columns = (X if X.has_sorted_indices else X.sorted_indices()).indices.astype(np.int64)
    before, previous = np.append(-1, columns), np.full(X.shape[1], -1)
    before[X.indptr] = -1
    np.maximum.at(previous, columns, before[:-1])
    return _Overlaps(previous, np.bincount(columns, minlength=X.shape[1]), X.shape[0])


def _mark_runs(overlaps: _Overlaps, least_levels: int) -> Array:
    """The fullest run first, so that a dummy beside one, such as a treatment's, stays out of it."""
    count, position = overlaps.count, np.arange(len(overlaps.count))
    entries, levels = (np.append(0, np.cumsum(each)) for each in (count, count > 0))
    is_level = np.zeros(len(count), bool)
    while True:
        first = 1 + np.maximum.accumulate(np.where(is_level, position, overlaps.previous))
        n_covered = (entries[1:] - entries[first]) * (levels[1:] - levels[first] >= least_levels)
        last = n_covered.argmax()
        if n_covered[last] < tuning.LEAST_COVERED * overlaps.n_rows:
            return is_level
        is_level[first[last] : last + 1] = True


def _find_levels(design: Design) -> Array | None:
    data, columns = design.data, design.columns
    if not _mark_runs(_overlaps(design.sample), tuning.LEAST_SAMPLED_LEVELS).any():
        return None
    is_level = _mark_runs(data.fold(_overlaps), tuning.LEAST_LEVELS) & columns.varies
    if columns.plain.shift is not None:
        is_level &= columns.plain.shift == 0
    return is_level if is_level.any() else None


def find_levels(design: Design) -> Array | None:
    """Which columns belong to fixed effects, if there are any and dense algebra would cost more."""
    data = design.data
    is_short = data.n_weighted < tuning.SHORT_PANEL * data.n_columns
    if not data.is_sparse or data.n_columns < (
        tuning.LEAST_LEVELS if is_short else tuning.NARROW_COLUMNS
    ):
        return None
    return design.shared("levels", lambda: _find_levels(design))
