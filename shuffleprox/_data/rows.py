"""A dense or CSR matrix in the form that the kernels read."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from shuffleprox import _core
from shuffleprox._typing import Array, Floats, Indices

# Below this share of non-zeros, the solver is quicker on CSR than on a dense array.
SPARSE_DENSITY = 0.2
_MOST_SPARE_ENTRIES = 2**20  # room for more is worth a pass to count them
_GOLDEN_RATIO = 0.6180339887498949


def spread_sample(n: int, size: int) -> Indices:
    """`size` increasing numbers below n, spread evenly but with no period."""
    position = np.arange(min(size, n), dtype=np.float64)
    if size < n:
        jitter = position * _GOLDEN_RATIO
        position += jitter - np.floor(jitter)
        position *= (n - 1) / max(size, 1)
    return position.astype(np.int64)


class Rows(NamedTuple):
    """The matrix X - shift. A dense X is C-ordered and has no `indptr`."""

    values: Array
    indices: Array | None
    indptr: Array | None
    n_rows: int
    n_columns: int
    shift: Floats | None = None

    @classmethod
    def of(cls, X: Any) -> Self:
        if isinstance(X, np.ndarray):
            return cls(X, None, None, *X.shape)
        return cls(X.data, X.indices, X.indptr, *X.shape)

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        if any(part.is_sparse for part in parts):
            return cls.of(sp.vstack([sp.csr_array(part.matrix()) for part in parts], format="csr"))
        return cls.of(np.concatenate([part.values for part in parts]))

    @property
    def is_sparse(self) -> bool:
        return self.indptr is not None

    @property
    def n_entries(self) -> int:
        return self.values.size if self.indptr is None else int(self.indptr[-1] - self.indptr[0])

    @property
    def nbytes(self) -> int:
        index_size = 0 if self.indices is None else self.indices.itemsize
        return self.n_entries * (self.values.itemsize + index_size)

    def stored(self) -> tuple[Array, Array, Array]:
        """A CSR matrix's own values, indices and indptr, though it be a view of some rows."""
        assert self.indices is not None
        assert self.indptr is not None
        own = slice(self.indptr[0], self.indptr[-1])
        return self.values[own], self.indices[own], self.indptr - self.indptr[0]

    def matrix(self) -> Any:
        """X as a NumPy or SciPy array."""
        if not self.is_sparse:
            return self.values
        return sp.csr_array(self.stored(), shape=(self.n_rows, self.n_columns))

    def dense(self) -> Array:
        return self.matrix().toarray() if self.is_sparse else self.values

    def shifted(self, shift: Floats | None) -> Self:
        return self if shift is self.shift else self._replace(shift=shift)

    def between(self, start: int, stop: int) -> Self:
        """A view of consecutive rows."""
        if self.indptr is None:
            return self._replace(values=self.values[start:stop], n_rows=stop - start)
        return self._replace(indptr=self.indptr[start : stop + 1], n_rows=stop - start)

    def spans(self, max_entries: int, max_rows: int) -> Iterator[tuple[int, int]]:
        """Starts and stops that cut the rows into pieces of about the given size."""
        size = max(1, min(max_rows, max_entries * self.n_rows // max(self.n_entries, 1)))
        return pairwise([*range(0, self.n_rows, size), self.n_rows])

    def take(self, chosen: Indices, columns: Indices | None = None) -> Self:
        """A copy of the chosen rows and columns, with the shift applied."""
        if self.indptr is None:
            out = np.empty((len(chosen), self.n_columns if columns is None else len(columns)))
            _core.take_dense(self, chosen, columns, out)
            return self.of(out)
        renumber = None
        if columns is not None:
            renumber = np.full(self.n_columns, -1, np.int32)
            renumber[columns] = np.arange(len(columns))
        capacity = 1 + int((self.indptr[chosen + 1] - self.indptr[chosen]).sum())
        if self.shift is not None:
            capacity += len(chosen) * int(np.count_nonzero(self.shift))
        if capacity >= 2**31:
            raise MemoryError("The rows near their kink hold over 2**31 non-zeros.")
        indptr = np.empty(len(chosen) + 1, np.int32)
        if columns is not None and capacity > _MOST_SPARE_ENTRIES:
            _core.take_sparse(self, chosen, renumber, None, None, indptr)
            capacity = 1 + int(indptr[-1])
        values, indices = np.empty(capacity), np.empty(capacity, np.int32)
        _core.take_sparse(self, chosen, renumber, values, indices, indptr)
        width = self.n_columns if columns is None else len(columns)
        return type(self)(values, indices, indptr, len(chosen), width)

    def multiply(self, model: Floats, chosen: Indices | None = None) -> Floats:
        """X w + b, where `model` is w followed by b. A second axis gives several outputs."""
        if model.ndim == 2:
            is_whole = chosen is None and self.shift is None
            rows = (
                self
                if is_whole
                else self.take(np.arange(self.n_rows) if chosen is None else chosen)
            )
            return rows.matrix() @ model[:-1] + model[-1]
        out = np.empty(self.n_rows if chosen is None else len(chosen))
        _core.multiply(self, chosen, model, out)
        return out

    def squared_norms(self, metric: Floats) -> Floats:
        out = np.empty(self.n_rows)
        _core.row_norms(self, metric, out)
        return out

    def combine(self, factors: Floats, chosen: Indices | None = None) -> Floats:
        """The sum of factor * row, followed by the sum of the factors."""
        out = np.zeros(self.n_columns + 1)
        _core.accumulate(self, chosen, factors, out)
        return out

    def multiply_precisely(
        self, models: Floats, chosen: Indices | None = None
    ) -> tuple[Floats, Floats]:
        """A line for each model: X w + b as if in twice the precision, and |X| |w| + |b|.

        The shift is ignored.
        """
        values, sizes = np.empty((2, len(models), self.n_rows if chosen is None else len(chosen)))
        for model, value, size in zip(np.ascontiguousarray(models), values, sizes, strict=True):
            _core.multiply_precisely(self, chosen, model, value, size)
        return values, sizes

    def some_columns(self, columns: Indices, chosen: Indices) -> Floats:
        """A dense copy of those columns of the chosen rows, with the shift applied."""
        if self.is_sparse:
            part = self.matrix()[:, columns][chosen].toarray()
        else:
            part = self.values[chosen[:, None], columns]
        return part - (np.zeros(1) if self.shift is None else self.shift[columns])

    def gram(self, weight: Floats | None, chosen: Indices | None = None) -> Floats:
        """The weighted Gram matrix of [X, 1]."""
        lower = np.zeros((self.n_columns + 1, self.n_columns + 1))
        _core.gram(self, chosen, weight, lower)
        full = lower + lower.T
        np.fill_diagonal(full, lower.diagonal())
        return full

    def compressed(self, max_bytes: float) -> Self:
        """A CSR copy if X is dense, mostly zeros and small enough that way; otherwise X."""
        if self.is_sparse or self.n_columns < 32 or self.n_rows < 512:
            return self
        sample = self.values[spread_sample(self.n_rows, 128)]
        density = np.count_nonzero(sample != 0) / sample.size
        capacity = int(1.2 * density * self.values.size) + 64 * self.n_columns
        too_large = capacity * (self.values.itemsize + 4) > max_bytes or capacity >= 2**31
        if density > SPARSE_DENSITY or too_large:
            return self
        values, indices = np.empty(capacity, self.values.dtype), np.empty(capacity, np.int32)
        indptr = np.zeros(self.n_rows + 1, np.int32)
        for start, stop in self.spans(2**24, self.n_rows):
            part = self.between(start, stop)
            if _core.compress(part, values, indices, indptr[start:]) < part.n_rows:
                return self
        return type(self)(values, indices, indptr, self.n_rows, self.n_columns)
