"""Linear solvers for interior-point iterations that are too wide for the kernel's own.

Each solves, with A = [X, 1],
    curvature * move + A' change = force,    change = conductance * (A move + push).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cho_solve, lapack, solve_triangular
from scipy.sparse.linalg import LinearOperator, cg

from shuffleprox import _core
from shuffleprox._data.rows import Rows
from shuffleprox._solver.progress import Progress
from shuffleprox._typing import Array, Floats

_MAX_KERNEL_SIZE = 2048
# Sparse rows past this size both ways get conjugate gradients, not a dense matrix.
MAX_FACTOR_SIZE = 8192
_PANEL = 512
# Rough costs in nanoseconds. Only their ratios matter, and only to the choice of method.
FLOP_COST = 0.013
DENSE_ENTRY_COST = 0.2
SPARSE_ENTRY_COST = 1.0


def iteration_cost(n_rows: float, n_columns: float, row_size: float) -> float:
    """The cost of one interior-point iteration."""
    size = min(n_rows, n_columns)
    products = (
        min(FLOP_COST * n_columns * size, 0.5 * row_size**2) + 6 * DENSE_ENTRY_COST * row_size
    )
    return n_rows * (products + 20) + FLOP_COST * size**3 / 2 + 3 * size**2 + 20 * n_columns


def linear_solver(rows: Rows, has_intercept: bool, progress: Progress) -> Any:
    """The quickest solver for this shape, or None for the kernel's own."""
    if rows.n_columns <= min(_MAX_KERNEL_SIZE, max(1.5 * rows.n_rows, 200)):
        return None
    if rows.is_sparse and rows.n_rows > rows.n_columns:
        disjoint = _disjoint_columns(rows.matrix())
        if rows.n_columns - np.count_nonzero(disjoint) <= min(MAX_FACTOR_SIZE, rows.n_columns / 2):
            return EliminatingSolver(rows, has_intercept, progress, disjoint)
    if rows.is_sparse and min(rows.n_rows, rows.n_columns) > MAX_FACTOR_SIZE:
        return IterativeSolver(rows, has_intercept, progress)
    kind = RowSolver if rows.n_rows < rows.n_columns else ColumnSolver
    return kind(rows, has_intercept, progress)


def _disjoint_columns(X: Any) -> Array:
    """Columns no two of which share a row: those that are the rarest in each row that has them."""
    rank = np.argsort(np.argsort(np.bincount(X.indices, minlength=X.shape[1]), kind="stable"))
    ranks, lengths = rank[X.indices], np.diff(X.indptr)
    rarest = np.minimum.reduceat(ranks, X.indptr[:-1][lengths > 0]) if X.nnz else ranks
    is_beaten = ranks > np.repeat(rarest, lengths[lengths > 0])
    return np.bincount(X.indices[is_beaten], minlength=X.shape[1]) == 0


def _factor(build: Callable[[], Floats], progress: Progress) -> Callable[[Floats], Floats] | None:
    """A solver for the symmetric matrix whose lower triangle `build` returns.

    Cholesky goes panel by panel, because one call to LAPACK could outlast a Ctrl-C by seconds.
    """
    for ridge in (1e-14, 1e-11, 1e-8):
        matrix = build()
        size = len(matrix)
        matrix[np.diag_indices(size)] *= 1 + ridge
        for start in range(0, size, _PANEL):
            stop = min(start + _PANEL, size)
            panel = matrix[start:, start:stop]
            panel -= matrix[start:, :start] @ matrix[start:stop, :start].T
            corner, failed = lapack.dpotrf(panel[: stop - start], lower=True)
            if failed:
                break
            panel[: stop - start] = corner
            below = panel[stop - start :]
            below[:] = solve_triangular(corner, below.T, lower=True, check_finite=False).T
            progress.spend(0)
        else:
            factor = (matrix.T, False)
            return lambda right: cho_solve(factor, right, check_finite=False)
    return None


def _weighted_gram(A: Any, weight: Floats, progress: Progress) -> Floats:
    """The lower triangle of A' diag(weight) A, in pieces of bounded work."""
    size = A.shape[1]
    if sp.issparse(A):
        # Scattered products beat BLAS only on short rows.
        is_long = np.diff(A.indptr) > size / 8
        rows = Rows.of(A)
        out = np.zeros((size + 1, size + 1))
        _core.gram(rows, weight * ~is_long, out)
        return _add_dense_gram(out[:-1, :-1], A[is_long], weight[is_long], progress)
    return _add_dense_gram(np.zeros((size, size)), A, weight, progress)


def _add_dense_gram(out: Floats, A: Any, weight: Floats, progress: Progress) -> Floats:
    for start in range(0, A.shape[0], 2 * _PANEL):
        part = A[start : start + 2 * _PANEL]
        part = part.toarray() if sp.issparse(part) else part
        part = part * np.sqrt(weight[start : start + 2 * _PANEL, None])
        for first in range(0, len(out), _PANEL):
            last = first + _PANEL
            out[first:last, :last] += part[:, first:last].T @ part[:, :last]
            progress.spend(0)
    return out


class ColumnSolver:
    """Cholesky on the normal equations, which have one line a column."""

    def __init__(self, rows: Rows, has_intercept: bool, progress: Progress) -> None:
        ones = np.full((rows.n_rows, 1), float(has_intercept))
        if rows.is_sparse:
            self.A = sp.hstack([rows.matrix(), sp.csr_array(ones)], format="csr")
        else:
            self.A = np.hstack([rows.values, ones])
            self.A[:, :-1] -= 0.0 if rows.shift is None else rows.shift
        self.progress = progress

    def factor(self, conductance: Any, curvature: Any) -> bool:
        self.conductance, self.curvature = np.array(conductance), np.array(curvature)
        self.inverse = self._invert()
        return self.inverse is not None

    def _invert(self) -> Any:
        def build() -> Floats:
            matrix = _weighted_gram(self.A, self.conductance, self.progress)
            matrix[np.diag_indices(len(matrix))] += self.curvature
            return matrix

        return _factor(build, self.progress)

    def solve(self, force: Any, push: Any, move: Any, change: Any) -> None:
        np.asarray(move)[:], np.asarray(change)[:] = self._solve(np.array(force), np.array(push))

    def _solve(self, force: Floats, push: Floats) -> tuple[Floats, Floats]:
        move = self.inverse(force - self.A.T @ (self.conductance * push))
        return move, self.conductance * (self.A @ move + push)


class EliminatingSolver(ColumnSolver):
    """Disjoint columns, such as a category's dummies, make a diagonal block, which is eliminated
    first. Only the other columns need a dense matrix."""

    def __init__(
        self, rows: Rows, has_intercept: bool, progress: Progress, disjoint: Array
    ) -> None:
        super().__init__(rows, has_intercept, progress)
        self.disjoint = np.append(disjoint, False)
        self.first, self.rest = self.A[:, self.disjoint].T.tocsr(), self.A[:, ~self.disjoint]

    def _invert(self) -> Any:
        disjoint, conductance, progress = self.disjoint, self.conductance, self.progress
        diagonal = (1 + 1e-14) * (self.first.power(2) @ conductance) + self.curvature[disjoint]
        coupling = self.first @ sp.diags_array(conductance) @ self.rest

        def build() -> Floats:
            matrix = _weighted_gram(self.rest, conductance, progress)
            np.fill_diagonal(matrix, (1 + 1e-14) * matrix.diagonal() + self.curvature[~disjoint])
            matrix -= _weighted_gram(coupling, 1 / diagonal, progress)
            return matrix

        def solve(right: Floats) -> Floats:
            move, alone = np.empty(len(right)), right[disjoint] / diagonal
            move[~disjoint] = rest = inverse(right[~disjoint] - coupling.T @ alone)
            move[disjoint] = alone - coupling @ rest / diagonal
            return move

        inverse: Any = _factor(build, progress)
        return inverse and solve


class IterativeSolver(ColumnSolver):
    """Conjugate gradients on the normal equations. Each iteration counts as a pass."""

    def _invert(self) -> Any:
        A, conductance, curvature, progress = (
            self.A,
            self.conductance,
            self.curvature,
            self.progress,
        )
        scaling = sp.diags_array(1 / (A.power(2).T @ conductance + curvature))

        def multiply(move: Floats) -> Floats:
            progress.spend(0.1)
            return A.T @ (conductance * (A @ move)) + curvature * move

        operator = LinearOperator(scaling.shape, multiply, dtype=float)
        return lambda right: cg(
            operator, right, rtol=1e-9, M=scaling, maxiter=max(int(progress.passes_left), 1)
        )[0]


class RowSolver(ColumnSolver):
    """Cholesky on a matrix with one line a row, for more columns than rows.

    Columns with next to no curvature, such as the intercept's, would swamp that matrix, so they
    are kept out of it and solved for through their Schur complement.
    """

    def __init__(self, rows: Rows, has_intercept: bool, progress: Progress) -> None:
        super().__init__(rows, has_intercept, progress)
        self.transposed = self.A.T.tocsr() if rows.is_sparse else self.A.T
        self.squared = self.transposed * self.transposed
        self.squares = self.squared @ np.ones(rows.n_rows)

    def _invert(self) -> Any:
        # The ridge of the other solvers, without which rounding would move the model freely
        # in the directions that no row sees.
        self.curvature += 1e-15 * (self.squared @ self.conductance)
        reach = self.squares / self.curvature
        n_most = min(self.A.shape[0], _MAX_KERNEL_SIZE)
        loose = np.argsort(reach)[-n_most:]
        typical = max(np.median(reach[reach > 0]) if reach.any() else 0, 1 / self.conductance.max())
        self.loose = loose = loose[reach[loose] > 1e6 * typical]
        self.compliance = 1 / self.curvature
        self.compliance[loose] = 0.0

        def build() -> Floats:
            matrix = _weighted_gram(self.transposed, self.compliance, self.progress)
            matrix[np.diag_indices(len(matrix))] += 1 / self.conductance
            return matrix

        inverse = _factor(build, self.progress)
        if inverse is None or len(loose) == 0:
            return inverse
        border = self.transposed[loose]
        self.border = border.toarray() if sp.issparse(border) else border
        self.response = inverse(self.border.T)
        schur = self.border @ self.response + np.diag(self.curvature[loose])
        self.schur_inverse = _factor(schur.copy, self.progress)
        return self.schur_inverse and inverse

    def _solve(self, force: Floats, push: Floats) -> tuple[Floats, Floats]:
        change = self.inverse(push + self.A @ (self.compliance * force))
        loose_move = np.empty(0)
        if len(self.loose) and self.schur_inverse is not None:
            loose_move = self.schur_inverse(force[self.loose] - self.border @ change)
            change += self.response @ loose_move
        move = self.compliance * (force - self.transposed @ change)
        move[self.loose] = loose_move
        return move, change
