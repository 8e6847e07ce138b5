"""The coordinates in which a solver stage works."""

from dataclasses import dataclass, replace

import numpy as np

from shuffleprox._data.rows import Rows
from shuffleprox._problem import Penalty
from shuffleprox._typing import Floats, Indices

_CHUNK_ENTRIES = 2**16


@dataclass(frozen=True, eq=False)
class Frame:
    """A row x becomes (x - shift)[columns], or (x - shift) @ basis - offset.

    Models and dual sums outside a frame belong to the rows x - origin. None stands for zeros,
    for all the columns, or for the identity.
    """

    variance: Floats  # of each coordinate; about 0, not its mean, if there is no intercept
    shift: Floats | None = None
    origin: Floats | None = None  # None, or the same as `shift`
    columns: Indices | None = None
    basis: Floats | None = None
    inverse: Floats | None = None  # takes weights into the basis
    offset: Floats | None = None
    l2_scale: Floats | None = None
    condition: float = 1.0  # of the scaled covariance that `basis` undoes

    @property
    def needs_copy(self) -> bool:
        return self.basis is not None or self.columns is not None

    @property
    def n_varying(self) -> int:
        return int(np.count_nonzero(self.variance > 0))

    def only(self, columns: Indices) -> "Frame":
        """The frame without the other columns, whose weights must be 0."""
        return replace(self, variance=self.variance[columns], columns=columns)

    def take(self, rows: Rows, chosen: Indices) -> Rows:
        """A copy of the chosen rows, in this frame."""
        rows = rows.shifted(self.shift)
        if not self.needs_copy or (rows.is_sparse and self.basis is None):
            return rows.take(chosen, self.columns)
        out = np.empty((len(chosen), len(self.variance)))
        size = max(512, _CHUNK_ENTRIES // rows.n_columns)
        basis = self.basis
        for start in range(0, len(chosen), size):
            part = rows.take(chosen[start : start + size], self.columns).matrix()
            if basis is None or rows.is_sparse:
                out[start : start + size] = part if basis is None else part @ basis
            else:
                np.matmul(part, basis, out=out[start : start + size])
        if self.offset is not None:
            out -= self.offset
        return Rows.of(out)

    def penalty(self, penalty: Penalty) -> Penalty:
        if self.l2_scale is not None:
            return penalty._replace(l2_scale=self.l2_scale)
        if self.columns is None or penalty.low is None or penalty.high is None:
            return penalty
        return penalty._replace(low=penalty.low[self.columns], high=penalty.high[self.columns])

    def model_in(self, model: Floats) -> Floats:
        inner = self._reduce(model, self.inverse)
        if self.shift is not None and self.origin is None:
            inner[-1] += self.shift @ model[:-1]
        if self.offset is not None:
            inner[-1] += self.offset @ inner[:-1]
        return inner

    def model_out(self, inner: Floats, n_columns: int) -> Floats:
        if not self.needs_copy and self.shift is self.origin:
            return inner
        model = np.zeros(n_columns + 1)
        if self.basis is not None:
            model[:-1] = self.basis @ inner[:-1]
        else:
            model[slice(-1) if self.columns is None else self.columns] = inner[:-1]
        model[-1] = inner[-1]
        if self.shift is not None and self.origin is None:
            model[-1] -= self.shift @ model[:-1]
        if self.offset is not None:
            model[-1] -= self.offset @ inner[:-1]
        return model

    def gradient_in(self, gradient: Floats) -> Floats:
        """A dual sum or a gradient in this frame, which may be the array that was given."""
        if self.shift is not None and self.origin is None:
            gradient = gradient.copy()
            gradient[:-1] -= gradient[-1] * self.shift
        if not self.needs_copy:
            return gradient
        inner = self._reduce(gradient, None if self.basis is None else self.basis.T)
        if self.offset is not None:
            inner[:-1] -= inner[-1] * self.offset
        return inner

    def _reduce(self, vector: Floats, matrix: Floats | None) -> Floats:
        if not self.needs_copy:
            return vector.copy()
        inner = np.empty(len(self.variance) + 1)
        inner[:-1] = vector[self.columns] if matrix is None else matrix @ vector[:-1]
        inner[-1] = vector[-1]
        return inner
