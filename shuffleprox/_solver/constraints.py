"""Linear constraints on the weights, as data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from shuffleprox._data.rows import Rows
from shuffleprox._solver import tuning
from shuffleprox._solver.elimination import Lines
from shuffleprox._typing import Array, Floats, Indices

# A line holds if it is off by no more than this share of its terms' sizes. Redundant lines that
# were each rounded disagree by a few units in the last place.
ROUNDING = 2.0**-47


@dataclass(frozen=True, eq=False)
class Constraints:
    """matrix @ w is at most `limit`, or equals it. No line of the CSR matrix is empty."""

    matrix: Any
    limit: Floats
    is_equality: Array
    point: Floats  # weights near 0 that satisfy any bounds and, after `with_point`, these

    @cached_property
    def rows(self) -> Rows:
        """For the kernels, and dense where that makes products quicker."""
        n_entries = np.prod(self.matrix.shape)
        is_dense = n_entries <= max(tuning.SMALL_MATRIX, self.matrix.nnz / tuning.DENSE_PRODUCTS)
        return Rows.of(self.matrix.toarray() if is_dense else self.matrix)

    @cached_property
    def lines(self) -> Lines:
        start, column = self.matrix.indptr.astype(np.int64), self.matrix.indices.astype(np.int64)
        return Lines(start, column, self.matrix.data)

    @cached_property
    def columns(self) -> Indices:
        """That some line holds."""
        return np.flatnonzero(np.bincount(self.lines.column))

    @cached_property
    def linked(self) -> Indices:
        """The columns that some short line holds."""
        count = np.diff(self.lines.start)
        return np.unique(self.lines.column[np.repeat(count <= tuning.NARROW_COLUMNS, count)])

    @cached_property
    def excludes_zero(self) -> bool:
        return not self.allows(0 * self.point)

    def lines_on(self, columns: Indices | None) -> Lines:
        """Renumbered for those columns. A line that has none of them keeps one 0."""
        if columns is None:
            return self.lines
        start, column, value = self.lines
        at = np.searchsorted(columns, column) % len(columns)
        is_kept = columns[at] == column
        value = value * is_kept
        is_kept[start[:-1]] |= ~np.logical_or.reduceat(is_kept, start[:-1])
        return Lines(np.append(0, np.cumsum(is_kept))[start], at[is_kept], value[is_kept])

    def excess(self, weights: Floats) -> tuple[Floats, Floats]:
        """Each line's value less its limit, and the size of its terms. A second axis of the
        weights, for the classes, is kept."""
        models = np.zeros((weights[0].size, len(weights) + 1))
        models[:, :-1] = weights.T
        values, sizes = self.rows.multiply_precisely(models)
        sizes += ROUNDING * abs(models).max(axis=1, keepdims=True)  # or 0 alone would do for 0
        shape = (-1, *weights.shape[1:])
        return (values - self.limit).T.reshape(shape), (sizes + abs(self.limit)).T.reshape(shape)

    def clear_excess(self, weights: Floats) -> Floats:
        """With 0 for a line that is off only by rounding, as mending it could break a finer one."""
        excess, sizes = self.excess(weights)
        return excess * (abs(excess) > ROUNDING * sizes)

    def violation(self, excess: Floats) -> Floats:
        return np.where(self.is_equality, abs(excess.T), excess.T).T

    def allows(self, weights: Floats) -> bool:
        excess, sizes = self.excess(weights)
        return bool((self.violation(excess) <= ROUNDING * sizes).all())

    def admit(self, multipliers: Floats) -> Floats:
        """An inequality's cannot be negative."""
        is_valid = np.isfinite(multipliers) & (self.is_equality | (multipliers.T > 0)).T
        return np.where(is_valid, multipliers, 0.0)

    @classmethod
    def between(cls, matrix: Any, low: Floats, high: Floats, point: Floats) -> Constraints:
        """With a line for each equality, and for each finite side of the others."""
        above, below = np.flatnonzero(high < np.inf), np.flatnonzero((-np.inf < low) & (low < high))
        line, sign = np.append(above, below), np.repeat([1.0, -1.0], [len(above), len(below)])
        matrix = sp.csr_array(matrix[line])
        # Powers of two change no digit.
        largest = np.maximum.reduceat(abs(matrix.data), matrix.indptr[:-1])
        scale = np.ldexp(sign, -np.frexp(largest)[1])
        matrix.data *= scale.repeat(np.diff(matrix.indptr))
        return cls(matrix, scale * np.append(high[above], low[below]), (low == high)[line], point)
