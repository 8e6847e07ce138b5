"""The linear systems of the interior-point method and of `repair`.

Each solves, with A = [X, 1],
    diagonal * move + A' change = right,    change = scaling * (A move + push).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from shuffleprox import _core
from shuffleprox._data.rows import Rows
from shuffleprox._solver import tuning
from shuffleprox._solver.cholesky import add_gram, invert
from shuffleprox._solver.elimination import Lines
from shuffleprox._solver.progress import Progress
from shuffleprox._typing import Floats, Indices

Inverse = Callable[[Floats], Floats]


def column_squares(rows: Rows, row: Indices | None, weight: Floats) -> Floats:
    """Their weighted sums over those rows, and a 0 for the intercept."""
    if row is not None:
        weight = np.bincount(row, weight, rows.n_rows).astype(float)
    sums, squares = np.zeros((2, rows.n_columns + 1))
    _core.column_sums(rows, weight, sums, squares)
    return squares


class ColumnSystem:
    """Cholesky on the normal equations, which have one line a column."""

    is_iterative = False
    n_walls = 0  # see WalledSystem
    n_stiff = 0  # of its last rows, which are such a system's walls
    may_be_rough = False  # whether its caller's later steps correct this one's errors

    def __init__(
        self, rows: Rows, row: Indices | None, has_intercept: bool, progress: Progress
    ) -> None:
        self.rows, self.row, self.progress = rows, row, progress
        self.chosen = np.arange(rows.n_rows) if row is None else row
        self.dense: Floats | float = 0.0  # is added to the diagonal's matrix, by this class alone
        self.is_used = np.append(np.ones(rows.n_columns), has_intercept)

    @property
    def inner(self) -> ColumnSystem:
        """The system that does the work."""
        return self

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
        squares = column_squares(self.rows, self.row, weight)
        squares[-1] = weight.sum() * self.is_used[-1]
        return squares

    def _invert(self) -> Inverse | None:
        matrix = self.rows.gram(self.scaling, self.row) + self.dense
        matrix[-1] *= self.is_used[-1]
        np.fill_diagonal(matrix, matrix.diagonal() + self.diagonal)
        return invert(matrix)


class WalledSystem(ColumnSystem):
    """The constraints' lines follow the rows, with the intercept's column written out."""

    def __init__(
        self,
        rows: Rows,
        row: Indices | None,
        has_intercept: bool,
        walls: Lines,
        make: Callable[[Rows], ColumnSystem],
    ) -> None:
        self.has_intercept, self.n_walls, self.dense = has_intercept, len(walls.start) - 1, 0.0
        own = rows.take(np.arange(rows.n_rows) if row is None else row).matrix()
        ones, size = np.full((own.shape[0], 1), float(has_intercept)), rows.n_columns + 1
        lines = sp.csr_array(
            (walls.value, walls.column, walls.start), (self.n_walls, size), copy=True
        )
        lines.sum_duplicates()
        if rows.is_sparse:
            matrix = sp.vstack([sp.hstack([own, sp.csr_array(ones)], "csr"), lines], "csr")
        else:
            matrix = np.block([[own, ones], [lines.toarray()]])
        self._inner = make(Rows.of(matrix))
        self._inner.n_stiff = self.n_walls

    @property
    def inner(self) -> ColumnSystem:
        return self._inner

    def factor(self, scaling: Any, diagonal: Any) -> bool:
        self.inner.may_be_rough = self.may_be_rough
        self.inner.dense = np.pad(self.dense, (0, 1)) if np.ndim(self.dense) else 0.0
        diagonal = np.append(diagonal, 0.0)
        diagonal[-2] += not self.has_intercept
        return self.inner.factor(scaling, diagonal)

    def solve(self, right: Any, push: Any) -> tuple[Floats, Floats]:
        right = np.append(right, 0.0)
        right[-2] *= self.has_intercept
        move, change = self.inner.solve(right, push)
        return move[:-1], change


class BorderedSystem(ColumnSystem):
    """The same through the Schur complement of a few lines, which would fill a sparse factor."""

    def __init__(self, inner: ColumnSystem, walls: Lines) -> None:
        self._inner, self.n_walls, self.dense = inner, len(walls.start) - 1, 0.0
        self.walls = walls.matrix(len(inner.is_used))

    @property
    def inner(self) -> ColumnSystem:
        return self._inner

    def factor(self, scaling: Any, diagonal: Any) -> bool:
        own, stiffness = np.split(np.asarray(scaling), [-self.n_walls])
        if not self.inner.factor(own, diagonal):
            return False
        responses = (self.inner.solve(line, 0.0) for line in self.walls)
        self.moves, self.changes = map(np.array, zip(*responses, strict=True))
        softness = 1 / np.maximum(stiffness, tuning.LEAST_VARIANCE)
        self.inverse = invert(self.walls @ self.moves.T + np.diag(softness))
        return self.inverse is not None

    def solve(self, right: Any, push: Any) -> tuple[Floats, Floats]:
        pushes = np.broadcast_to(push, len(self.inner.chosen) + self.n_walls)
        move, change = self.inner.solve(right, pushes[: -self.n_walls])
        pull = self.inverse(self.walls @ move + pushes[-self.n_walls :])
        return move - pull @ self.moves, np.append(change - pull @ self.changes, pull)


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
        padded = np.full((count + 1, count + 1), self.is_used[-1] * weight[-1])
        matrix = padded[:-1, :-1]
        size = max(tuning.CHUNK_ENTRIES, count**2 // 4)
        if rows.is_sparse:  # each panel costs a pass, and strided ones are about equally full
            n_panels = min(rows.n_entries // size + 1, tuning.MAX_SPARSE_PANELS)
            panels = [np.arange(first, rows.n_columns, n_panels) for first in range(n_panels)]
        else:
            panels = np.array_split(np.arange(rows.n_columns), rows.n_columns * count // size + 1)
        for columns in panels:
            panel = rows.take(self.chosen, columns).matrix()
            if rows.is_sparse:
                add_gram(Rows.of(panel.T.tocsr()), weight[columns], padded)
            else:
                panel *= np.sqrt(weight[columns])
                matrix += panel @ panel.T
            self.progress.poll()
        return matrix

    def _invert(self) -> Inverse | None:
        # Without a ridge, rounding would move the model freely in directions that no row sees.
        count = len(self.chosen)
        own = self.scaling * (np.arange(count) < count - self.n_stiff)
        diagonal = self.diagonal + tuning.RIDGES[0] * self.squares(own)
        sway = self.column_squares / diagonal
        typical = max(np.median(sway[sway > 0]) if sway.any() else 0, 1 / self.scaling.max())
        loose = np.flatnonzero(sway > tuning.LOOSE_CONTRAST * typical)
        self.loose = loose = loose[np.argsort(sway[loose])[-count:]]
        self.reciprocal = 1 / diagonal
        self.reciprocal[loose] = 0.0
        matrix = self._row_gram()
        softness = 1 / np.maximum(self.scaling, tuning.LEAST_VARIANCE)  # an idle wall has none
        np.fill_diagonal(matrix, matrix.diagonal() + softness)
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
