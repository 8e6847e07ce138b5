"""The system of systems.py for many sparse columns, such as fixed effects.

Where elimination would leave a large dense tail, conjugate gradients go first. They are
preconditioned by a spanning forest of the heaviest rows and the diagonal of the others, as is usual
for network flows: near the optimum, the rows on their kink make just such a forest.
"""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.sparse.linalg import LinearOperator, cg

from shuffleprox._data.rows import Rows
from shuffleprox._solver import tuning
from shuffleprox._solver.cholesky import can_factor
from shuffleprox._solver.elimination import Elimination, Factor
from shuffleprox._solver.systems import ColumnSystem, Inverse
from shuffleprox._typing import Array, Floats, Indices


class _Graph(NamedTuple):
    """Each row with two entries outside the fullest columns is an edge between its first two."""

    row: Indices  # of each entry
    is_loose: Array  # whether an entry is outside those columns, and not its row's only such
    first: Indices  # each edge's entries
    second: Indices
    pair: Indices  # each edge's pair of columns, as a place in `pairs`
    pairs: Any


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
        self.A = _with_last_column(
            self.rows if is_all else self.rows.take(self.chosen), self.is_used[-1]
        )
        self.by_column = self.A.T.tocsr()
        self.elimination = Elimination(self.A, self.by_column)
        step_cost = tuning.CG_STEP_COST + 3 * tuning.SPARSE_ENTRY_COST * self.A.nnz
        # Steps give way to a factorisation once they have cost as much.
        self.most_steps = self.elimination.cost / step_cost
        if not can_factor(self.elimination.n_tail):
            self.most_steps = np.inf
        self.is_iterative = self.most_steps > tuning.USUAL_CG_STEPS

    def _invert(self) -> Inverse | None:
        if not self.is_iterative:
            return self.elimination.factor(self.scaling, self.diagonal)
        self.diagonal += tuning.SPARSE_RIDGE * self.squares(self.scaling)
        preconditioner = self._preconditioner()
        return None if preconditioner is None else partial(self._iterate, preconditioner)

    def _iterate(self, factor: Factor, right: Floats) -> Floats:
        """In the preconditioner's coordinates, where the residual measures the error's energy."""

        def multiply(vector: Floats) -> Floats:
            self.progress.spend(tuning.CG_PASSES)
            move = factor.backward(vector)
            change = self.scaling * self.rows.multiply(move, self.row)
            return factor.forward(self._combine(change) + self.diagonal * move)

        operator = LinearOperator((len(right),) * 2, multiply, dtype=float)
        n_left = self.progress.passes_left / tuning.CG_PASSES
        limit = int(max(min(self.most_steps, n_left, tuning.MAX_CG_STEPS), 1))
        found, is_short = cg(operator, factor.forward(right), rtol=tuning.CG_TOL, maxiter=limit)
        if is_short and limit < n_left - 1 and self.most_steps < np.inf:
            self.is_iterative = False
            if (exact := self._invert()) is not None:
                self.inverse = exact
                return exact(right)
        return factor.backward(found)

    @cached_property
    def _graph(self) -> _Graph:
        A, size = self.A, self.A.shape[1]
        entries = np.bincount(A.indices, minlength=size)
        least_border = np.sort(entries)[-tuning.BORDER_COLUMNS :][0]
        is_rare = entries <= max(least_border, tuning.BORDER_RATIO * np.median(entries))
        row = np.arange(A.shape[0]).repeat(np.diff(A.indptr))
        rare = np.flatnonzero(is_rare[A.indices])
        count = np.bincount(row[rare], minlength=A.shape[0])
        at = (np.cumsum(count) - count)[count > 1]
        first, second = rare[at], rare[at + 1]
        keys, pair = np.unique(
            A.indices[first] * np.int64(size) + A.indices[second], return_inverse=True
        )
        pairs = sp.csr_array((np.ones(len(keys)), np.divmod(keys, size)), (size, size))
        return _Graph(row, is_rare[A.indices] & (count > 1)[row], first, second, pair, pairs)

    def _preconditioner(self) -> Factor | None:
        A, graph = self.A, self._graph
        strength = self.scaling[graph.row[graph.first]] * abs(
            A.data[graph.first] * A.data[graph.second]
        )
        order = np.argsort(-np.bincount(graph.pair, strength))
        graph.pairs.data[order] = 1 + np.arange(len(order))
        is_in_forest = np.zeros(len(order), bool)
        is_in_forest[order[minimum_spanning_tree(graph.pairs).data.astype(int) - 1]] = True
        is_cut, kept = graph.is_loose.copy(), is_in_forest[graph.pair]
        is_cut[graph.first[kept]] = is_cut[graph.second[kept]] = False
        squares = self.scaling[graph.row[is_cut]] * A.data[is_cut] ** 2
        diagonal = self.diagonal + np.bincount(A.indices[is_cut], squares, A.shape[1])
        start = np.append(0, np.cumsum(~is_cut))[A.indptr]
        forest = sp.csr_array((A.data[~is_cut], A.indices[~is_cut], start), A.shape)
        return Elimination(forest, forest.T.tocsr()).factor(self.scaling, diagonal)
