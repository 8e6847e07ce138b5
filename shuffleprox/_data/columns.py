"""The columns of a sparse X that hold anything. The solver never sees the others."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shuffleprox import _core
from shuffleprox._data.rows import Rows
from shuffleprox._typing import Array, Floats, Indices

LEAST_COLUMNS = 1024  # fewer cost less than finding the empty ones does
_COLUMN_BYTES = 200  # the solver holds about this much for a column, empty or not
_PIECE_ENTRIES = 2**16  # NumPy widens indices to 64 bits before it uses them


def is_worth_dropping(n_empty: int, n_entries: int) -> bool:
    """Whether the empty columns cost more than a renumbered copy of the indices."""
    return _COLUMN_BYTES * n_empty > 4 * n_entries


def _pieces(rows: Rows) -> Iterator[Array]:
    stored = rows.stored()[1]
    return (stored[at : at + _PIECE_ENTRIES] for at in range(0, len(stored), _PIECE_ENTRIES))


def mark_used(rows: Rows) -> Array:
    is_used = np.full(rows.n_columns, not rows.is_sparse)
    if rows.is_sparse:
        _core.mark_columns(rows, is_used)
    return is_used


def weighted_columns(coef: Floats) -> Indices:
    """Those in which any line has a weight, some more than once."""
    return np.flatnonzero(coef.T != 0) // len(coef)


class UsedColumns(NamedTuple):
    n_all: int
    kept: Indices | None = None  # None stands for all

    @classmethod
    def of(cls, is_used: Array, n_entries: int) -> UsedColumns:
        kept = np.flatnonzero(is_used)
        if not is_worth_dropping(len(is_used) - len(kept), n_entries):
            return cls(len(is_used))
        return cls(len(is_used), kept if len(kept) else np.zeros(1, np.int64))

    @property
    def size(self) -> int:
        return self.n_all if self.kept is None else len(self.kept)

    @property
    def where(self) -> Indices | slice:
        return slice(None) if self.kept is None else self.kept

    def widen(self, weights: Floats) -> Floats:
        """A copy with a place for every column along its last axis."""
        # A column's weights lie together, which is how a sparse row reads them.
        wide = np.zeros((*weights.shape[:-1], self.n_all), order="F")
        wide[..., self.where] = weights
        return wide

    def narrow(self, rows: Rows) -> Rows:
        """The same entries, with their columns renumbered."""
        if self.kept is None:
            return rows
        values, _, indptr = rows.stored()
        renumber = np.zeros(self.n_all, indptr.dtype)
        renumber[self.kept] = np.arange(self.size)
        indices, at = np.empty(rows.n_entries, renumber.dtype), 0
        for piece in _pieces(rows):
            renumber.take(piece, out=indices[at : (at := at + len(piece))], mode="clip")
        return Rows(values, indices, indptr, rows.n_rows, self.size)
