"""Dense Gram matrices and their Cholesky factors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrs

from shuffleprox import _core
from shuffleprox._data.memory import check_memory, total_memory
from shuffleprox._data.rows import Rows
from shuffleprox._solver import tuning
from shuffleprox._typing import Array, Floats


def can_factor(size: int) -> bool:
    return 8 * tuning.FACTOR_COPIES * size**2 <= total_memory()


def check_factor_size(size: int) -> None:
    what = f"Factoring a matrix of {size:,} by {size:,}"
    check_memory(tuning.FACTOR_COPIES * size**2, what, "Use a penalty, tol=None, or fewer features")


def cholesky_cost(size: float) -> float:
    return size**2 * (tuning.FLOP_COST * size / 2 + tuning.MATRIX_ENTRY_COST)


@dataclass(frozen=True)
class Triangle:
    """A Cholesky factor. Calling it applies the inverse of its matrix."""

    upper: Array

    def __call__(self, right: Floats) -> Floats:
        return dpotrs(self.upper, right)[0] if right.size else right.copy()

    def least_pivot(self) -> float:
        """As a share of its diagonal entry in the matrix."""
        return float((self.upper.diagonal() ** 2 / (self.upper**2).sum(axis=0)).min())


def invert(matrix: Floats, sizes: Floats | None = None) -> Triangle | None:
    """Of a symmetric matrix, from its lower triangle. One singular to rounding gets a ridge.

    `sizes` are those of the terms that make up its diagonal, if they cancel.
    """
    diagonal = matrix.diagonal().copy()
    for ridge in tuning.RIDGES:
        np.fill_diagonal(matrix, diagonal + ridge * (diagonal if sizes is None else sizes))
        try:
            return Triangle(np.linalg.cholesky(matrix).T)  # unlike SciPy's, it releases the GIL
        except np.linalg.LinAlgError:
            continue
    return None


def add_gram(rows: Rows, weight: Floats, out: Floats, sign: float = 1.0) -> None:
    """Add the weighted Gram matrix of [X, 1], times the sign, to the lower triangle of `out`."""
    # Scattered products beat BLAS only on short rows.
    longest = max(tuning.LONG_ROW_SHARE * rows.n_columns, tuning.SHORT_ROW)
    is_long: Any = rows.indptr is not None and np.diff(rows.indptr) > longest
    long = np.flatnonzero(is_long)
    _core.gram(rows, None, weight * ~is_long if len(long) else weight, out, sign)
    size = tuning.PANEL_ENTRIES // rows.n_columns + 1
    for start in range(0, len(long), size):
        chosen = long[start : start + size]
        _core.gram(Rows.of(rows.take(chosen).dense()), None, weight[chosen], out, sign)
