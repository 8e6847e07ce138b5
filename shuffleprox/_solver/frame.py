"""The coordinates in which Algorithm 1 works."""

from dataclasses import dataclass

import numpy as np

from shuffleprox._data.rows import Rows
from shuffleprox._problem import Penalty
from shuffleprox._typing import Floats, Indices

_CHUNK_ENTRIES = 2**16
_LEAST_CHUNK_ROWS = 512


@dataclass(frozen=True, eq=False)
class Frame:
    """A row x becomes (x - shift) @ basis - offset. None stands for zeros, or for the identity."""

    variance: Floats  # of each coordinate; about 0, not its mean, if there is no intercept
    shift: Floats | None = None
    basis: Floats | None = None
    inverse: Floats | None = None  # takes weights into the basis
    offset: Floats | None = None
    l2_scale: Floats | None = None  # the penalty's factors in the basis

    @property
    def needs_copy(self) -> bool:
        return self.basis is not None

    def take(self, rows: Rows, chosen: Indices) -> Rows:
        """A copy of the chosen rows, in this frame."""
        rows = rows.shifted(self.shift)
        if self.basis is None:
            return rows.take(chosen)
        out = np.empty((len(chosen), len(self.variance)))
        size = max(_LEAST_CHUNK_ROWS, _CHUNK_ENTRIES // rows.n_columns)
        for start in range(0, len(chosen), size):
            part = rows.take(chosen[start : start + size]).matrix()
            if rows.is_sparse:
                out[start : start + size] = part @ self.basis
            else:
                np.matmul(part, self.basis, out=out[start : start + size])
        if self.offset is not None:
            out -= self.offset
        return Rows.of(out)

    def penalty(self, penalty: Penalty) -> Penalty:
        return penalty if self.l2_scale is None else penalty._replace(factor=self.l2_scale)

    def model_in(self, model: Floats) -> Floats:
        inner = _times(self.inverse, model)
        if self.shift is not None:
            inner[-1] += self.shift @ model[:-1]
        if self.offset is not None:
            inner[-1] += self.offset @ inner[:-1]
        return inner

    def model_out(self, inner: Floats) -> Floats:
        model = _times(self.basis, inner)
        if self.shift is not None:
            model[-1] -= self.shift @ model[:-1]
        if self.offset is not None:
            model[-1] -= self.offset @ inner[:-1]
        return model

    def gradient_in(self, gradient: Floats) -> Floats:
        if self.shift is not None:
            gradient = gradient.copy()
            gradient[:-1] -= np.multiply.outer(self.shift, gradient[-1])
        inner = _times(None if self.basis is None else self.basis.T, gradient)
        if self.offset is not None:
            inner[:-1] -= np.multiply.outer(self.offset, inner[-1])
        return inner


def _times(matrix: Floats | None, vector: Floats) -> Floats:
    """A new vector, with the matrix applied to all but its last value."""
    return vector.copy() if matrix is None else np.concatenate([matrix @ vector[:-1], vector[-1:]])
