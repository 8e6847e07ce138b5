"""The system of systems.py for many sparse columns, such as fixed effects.

Where elimination would leave a large dense tail, conjugate gradients go first: on a spanning
forest, and then on the heaviest rows too. Each gives way once it has cost as much as the next.
"""

from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg

from shuffleprox._data.rows import Rows
from shuffleprox._solver import tuning
from shuffleprox._solver.cholesky import can_factor
from shuffleprox._solver.elimination import Elimination, Factor
from shuffleprox._solver.forest import Forest, Links
from shuffleprox._solver.systems import ColumnSystem, Inverse
from shuffleprox._typing import Floats


def _with_last_column(rows: Rows, value: float) -> Any:
    values, indices, start = Rows.of(sp.csr_array(rows.matrix())).stored()
    is_old = np.ones(len(values) + rows.n_rows, bool)
    start = start + np.arange(len(start), dtype=start.dtype)
    is_old[start[1:] - 1] = False
    data, columns = np.full(len(is_old), value), np.full(len(is_old), rows.n_columns, start.dtype)
    data[is_old], columns[is_old] = values, indices
    return sp.csr_array((data, columns, start), (rows.n_rows, rows.n_columns + 1))


class SparseSystem(ColumnSystem):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        is_all = self.row is None and self.rows.shift is None
        rows = self.rows if is_all else self.rows.take(self.chosen)
        self.A = _with_last_column(rows, self.is_used[-1])
        self.by_column = self.A.T.tocsr()
        self.elimination = Elimination(self.A, self.by_column)
        step_cost = tuning.CG_STEP_COST + 3 * tuning.SPARSE_ENTRY_COST * self.A.nnz
        self.most_steps = self.elimination.cost / step_cost
        if not can_factor(self.elimination.n_tail):
            self.most_steps = np.inf
        self.is_iterative = self.most_steps > tuning.USUAL_CG_STEPS
        self._forest: Forest | None = None
        self._n_whole = 0

    @cached_property
    def _links(self) -> Links:
        return Links(self.A)

    def _invert(self) -> Inverse | None:
        if not self.is_iterative:
            return self.elimination.factor(self.scaling, self.diagonal)
        self.diagonal += tuning.SPARSE_RIDGE * self.squares(self.scaling)
        is_new = self._forest is None or self._forest.is_stale
        if self._forest is None or is_new:
            self._forest = Forest(self._links, self.scaling, self._n_whole)
        factor = self._forest.factor(self.scaling, self.diagonal)
        return None if factor is None else partial(self._iterate, self._forest, factor, is_new)

    def _iterate(self, forest: Forest, factor: Factor, is_new: bool, right: Floats) -> Floats:
        """In the preconditioner's coordinates, where the residual measures the error's energy."""
        n_steps = 0

        def multiply(vector: Floats) -> Floats:
            nonlocal n_steps
            n_steps += 1
            self.progress.spend(tuning.CG_PASSES)
            move = factor.backward(vector)
            change = self.scaling * self.rows.multiply(move, self.row)
            return factor.forward(self._combine(change) + self.diagonal * move)

        most = self.most_steps * (1 if self._n_whole else tuning.HEAVY_COST)
        most = min(max(most, tuning.LEAST_CG_STEPS), tuning.MAX_CG_STEPS)
        n_left = max(self.progress.passes_left / tuning.CG_PASSES, 1)
        operator = LinearOperator((len(right),) * 2, multiply, dtype=float)
        is_late = self.scaling.max() > tuning.LATE_CONTRAST * np.median(self.scaling)
        tolerance = tuning.ROUGH_CG_TOL if self.may_be_rough and not is_late else tuning.CG_TOL
        limits = {"rtol": tolerance, "maxiter": int(min(most, n_left))}
        found, is_short = cg(operator, factor.forward(right), **limits)
        forest.record(n_steps)
        if is_short and most <= n_left and (self.most_steps < np.inf or not is_new):
            if is_new:
                self.is_iterative = not self._n_whole
                self._n_whole = int(tuning.HEAVY_ROWS * len(right))
            self._forest = None
            if (better := self._invert()) is not None:
                self.inverse = better
                return better(right)
        return factor.backward(found)
