"""The linear systems of the interior-point method and of `repair`.

Each solves, with A = [X, 1],
    diagonal * move + A' change = right,    change = scaling * (A move + push).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from shuffleprox import _core
from shuffleprox._data.memory import check_memory
from shuffleprox._data.rows import Rows
from shuffleprox._solver import tuning
from shuffleprox._solver.progress import Progress
from shuffleprox._typing import Array, Floats, Indices

Inverse = Callable[[Floats], Floats]


def check_factor_size(size: int) -> None:
    what = f"Factoring a matrix of {size:,} by {size:,}"
    check_memory(tuning.FACTOR_COPIES * size**2, what, "Use a penalty, tol=None, or fewer features")


def make_system(
    rows: Rows, row: Indices | None, has_intercept: bool, progress: Progress
) -> "ColumnSystem":
    """The quickest for this shape."""
    n_rows, n_columns = rows.n_rows if row is None else len(row), rows.n_columns
    arguments = (rows, row, has_intercept, progress)
    if rows.is_sparse and n_rows > n_columns > tuning.LEAST_ELIMINATED_COLUMNS:
        system = EliminatingSystem(*arguments)
        if system.rest.shape[1] <= min(tuning.MAX_FACTOR_SIZE, n_columns / 2):
            return system
    if rows.is_sparse and min(n_rows, n_columns) > tuning.MAX_FACTOR_SIZE:
        return IterativeSystem(*arguments)
    check_factor_size(min(n_rows, n_columns))
    is_wide = n_columns > max(tuning.WIDE_RATIO * n_rows, tuning.NARROW_COLUMNS)
    is_wide |= rows.is_sparse and n_columns > tuning.MAX_FACTOR_SIZE
    return (RowSystem if is_wide else ColumnSystem)(*arguments)


@dataclass(frozen=True)
class Triangle:
    """A Cholesky factor. Calling it applies the inverse of its matrix."""

    upper: Array

    def __call__(self, right: Floats) -> Floats:
        return cho_solve((self.upper, False), right, check_finite=False)

    def least_pivot(self) -> float:
        """As a share of its diagonal entry in the matrix."""
        return float((self.upper.diagonal() ** 2 / (self.upper**2).sum(axis=0)).min())


def invert(matrix: Floats) -> Triangle | None:
    """Of a symmetric matrix, from its lower triangle. One singular to rounding gets a ridge."""
    diagonal = matrix.diagonal().copy()
    for ridge in tuning.RIDGES:
        np.fill_diagonal(matrix, (1 + ridge) * diagonal)
        try:
            return Triangle(np.linalg.cholesky(matrix).T)  # unlike SciPy's, it releases the GIL
        except np.linalg.LinAlgError:
            continue
    return None


def _gram(A: Any, weight: Floats) -> Floats:
    """The lower triangle of A' diag(weight) A, for a CSR matrix."""
    # Scattered products beat BLAS only on short rows.
    is_long = np.diff(A.indptr) > tuning.LONG_ROW_SHARE * A.shape[1]
    out = np.zeros((A.shape[1] + 1,) * 2)
    _core.gram(Rows.of(A), None, weight * ~is_long, out)
    long = np.flatnonzero(is_long)
    for chosen in np.array_split(long, len(long) * A.shape[1] // tuning.PANEL_ENTRIES + 1):
        _core.gram(Rows.of(A[chosen].toarray()), None, weight[chosen], out)
    return out[:-1, :-1]


class ColumnSystem:
    """Cholesky on the normal equations, which have one line a column."""

    def __init__(
        self, rows: Rows, row: Indices | None, has_intercept: bool, progress: Progress
    ) -> None:
        self.rows, self.row, self.progress = rows, row, progress
        self.chosen = np.arange(rows.n_rows) if row is None else row
        self.dense: Floats | float = 0.0  # is added to the diagonal's matrix, by this class alone
        self.is_used = np.append(np.ones(rows.n_columns), has_intercept)

    def factor(self, scaling: Any, diagonal: Any) -> bool:
        self.scaling, self.diagonal = np.array(scaling), np.array(diagonal)
        self.diagonal[-1] += not self.is_used[-1]
        self.inverse: Any = self._invert()
        return self.inverse is not None

    def solve(self, right: Any, push: Any) -> tuple[Floats, Floats]:
        """The move and the change."""
        move = self.inverse(self.is_used * right - self._combine(self.scaling * push))
        return move, self.scaling * (self.rows.multiply(move, self.row) + push)

    def _combine(self, factors: Floats) -> Floats:
        return self.is_used * self.rows.combine(factors, self.row)

    def squares(self, weight: Floats) -> Floats:
        """The diagonal of A' diag(weight) A."""
        if self.row is not None:
            weight = np.bincount(self.row, weight, self.rows.n_rows).astype(float)
        sums, squares = np.zeros((2, len(self.is_used)))
        _core.column_sums(self.rows, weight, sums, squares)
        squares[-1] = weight.sum() * self.is_used[-1]
        return squares

    def _invert(self) -> Inverse | None:
        matrix = self.rows.gram(self.scaling, self.row) + self.dense
        matrix[-1] *= self.is_used[-1]
        np.fill_diagonal(matrix, matrix.diagonal() + self.diagonal)
        return invert(matrix)


class EliminatingSystem(ColumnSystem):
    """Disjoint columns, such as a category's dummies, make a diagonal block, which is eliminated
    first. Only the other columns need a dense matrix."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        ones = sp.csr_array(np.full((len(self.chosen), 1), self.is_used[-1]))
        A = sp.hstack([self.rows.take(self.chosen).matrix(), ones], format="csr")
        self.is_disjoint = _disjoint_columns(A)
        self.first, self.rest = A[:, self.is_disjoint].T.tocsr(), A[:, ~self.is_disjoint]

    def _invert(self) -> Inverse | None:
        is_disjoint = self.is_disjoint
        ridge = self.diagonal + tuning.RIDGES[0] * (squares := self.squares(self.scaling))
        diagonal = (squares + ridge)[is_disjoint]
        coupling = self.first @ sp.diags_array(self.scaling) @ self.rest
        matrix = _gram(self.rest, self.scaling) - _gram(coupling, 1 / diagonal)
        # What cancels here may leave less than its own rounding error.
        floor = tuning.RIDGES[1] * squares[~is_disjoint]
        np.fill_diagonal(matrix, np.maximum(matrix.diagonal(), floor) + ridge[~is_disjoint])
        if (inverse := invert(matrix)) is None:
            return None

        def solve(right: Floats) -> Floats:
            move, alone = np.empty(len(right)), right[is_disjoint] / diagonal
            move[~is_disjoint] = rest = inverse(right[~is_disjoint] - coupling.T @ alone)
            move[is_disjoint] = alone - coupling @ rest / diagonal
            return move

        return solve


def _disjoint_columns(X: Any) -> Array:
    """Columns no two of which share a row: those that are the rarest in each row that has them."""
    rank = np.argsort(np.argsort(np.bincount(X.indices, minlength=X.shape[1]), kind="stable"))
    ranks, lengths = rank[X.indices], np.diff(X.indptr)
    rarest = np.minimum.reduceat(ranks, X.indptr[:-1][lengths > 0]) if X.nnz else ranks
    is_beaten = ranks > np.repeat(rarest, lengths[lengths > 0])
    return np.bincount(X.indices[is_beaten], minlength=X.shape[1]) == 0


class IterativeSystem(ColumnSystem):
    """Conjugate gradients on the normal equations."""

    def _invert(self) -> Inverse:
        jacobi = sp.diags_array(1 / (self.squares(self.scaling) + self.diagonal))

        def multiply(move: Floats) -> Floats:
            self.progress.spend(tuning.CG_PASSES)
            change = self.scaling * self.rows.multiply(move, self.row)
            return self._combine(change) + self.diagonal * move

        operator = LinearOperator(jacobi.shape, multiply, dtype=float)
        limit = max(int(self.progress.passes_left), 1)
        return lambda right: cg(operator, right, rtol=tuning.CG_TOL, M=jacobi, maxiter=limit)[0]


class RowSystem(ColumnSystem):
    """Cholesky on a matrix with one line a row, for more columns than rows.

    Columns with next to nothing on the diagonal, such as the intercept's, would swamp that matrix,
    so they are kept out of it and solved for through their Schur complement.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.column_squares = self.squares(np.ones(len(self.chosen)))

    def _lines(self, columns: Indices) -> Floats:
        """Those columns of A, as rows."""
        is_real = columns < self.rows.n_columns
        lines = np.full((len(columns), len(self.chosen)), self.is_used[-1])
        if is_real.any():
            lines[is_real] = self.rows.some_columns(columns[is_real], self.chosen).T
        return lines

    def _row_gram(self) -> Floats:
        """The lower triangle of A diag(reciprocal) A', from a panel of columns at a time."""
        rows, count, weight = self.rows, len(self.chosen), self.reciprocal
        matrix = np.full((count, count), self.is_used[-1] * weight[-1])
        size = max(tuning.CHUNK_ENTRIES, count**2 // 4)
        if rows.is_sparse:  # each panel costs a pass, and strided ones are about equally full
            n_panels = min(rows.n_entries // size + 1, tuning.MAX_SPARSE_PANELS)
            panels = [np.arange(first, rows.n_columns, n_panels) for first in range(n_panels)]
        else:
            panels = np.array_split(np.arange(rows.n_columns), rows.n_columns * count // size + 1)
        for columns in panels:
            panel = rows.take(self.chosen, columns).matrix()
            if rows.is_sparse:
                matrix += _gram(panel.T.tocsr(), weight[columns])
            else:
                panel *= np.sqrt(weight[columns])
                matrix += panel @ panel.T
            self.progress.poll()
        return matrix

    def _invert(self) -> Inverse | None:
        # Without a ridge, rounding would move the model freely in directions that no row sees.
        diagonal = self.diagonal + tuning.RIDGES[0] * self.squares(self.scaling)
        sway, count = self.column_squares / diagonal, len(self.chosen)
        typical = max(np.median(sway[sway > 0]) if sway.any() else 0, 1 / self.scaling.max())
        loose = np.flatnonzero(sway > tuning.LOOSE_CONTRAST * typical)
        self.loose = loose = loose[np.argsort(sway[loose])[-count:]]
        self.reciprocal = 1 / diagonal
        self.reciprocal[loose] = 0.0
        matrix = self._row_gram()
        np.fill_diagonal(matrix, matrix.diagonal() + 1 / self.scaling)
        inverse = invert(matrix)
        if inverse is None or len(loose) == 0:
            return inverse
        self.border = self._lines(loose)
        self.response = inverse(self.border.T)
        self.schur: Any = invert(self.border @ self.response + np.diag(diagonal[loose]))
        return self.schur and inverse

    def response_to_pushes(self) -> Floats:
        """The matrix that gives the change from the push, if `right` is 0."""
        matrix = self.inverse(np.eye(len(self.chosen)))
        return matrix - self.response @ self.schur(self.response.T) if len(self.loose) else matrix

    def solve(self, right: Any, push: Any) -> tuple[Floats, Floats]:
        right = self.is_used * right
        change = self.inverse(push + self.rows.multiply(self.reciprocal * right, self.row))
        loose_move = np.empty(0)
        if len(self.loose):
            loose_move = self.schur(right[self.loose] - self.border @ change)
            change += self.response @ loose_move
        move = self.reciprocal * (right - self._combine(change))
        move[self.loose] = loose_move
        return move, change
