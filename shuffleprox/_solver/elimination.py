"""A sparse Cholesky factor of diagonal + A' diag(weight) A; see elimination.hpp.

Columns with few neighbours are eliminated first, an independent set at a time, as in multiple
minimum degree (Liu 1985). A category's dummies make one such set. The rest, the tail, go to LAPACK.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import dtrsv

from shuffleprox import _core
from shuffleprox._data.rows import Rows
from shuffleprox._solver import tuning
from shuffleprox._solver.cholesky import add_gram, cholesky_cost, invert
from shuffleprox._typing import Array, Floats, Indices


class Lines(NamedTuple):
    """A CSR matrix over the coordinates, as the kernels read it."""

    start: Indices
    column: Indices
    value: Floats

    @classmethod
    def of(cls, matrix: Floats) -> Lines:
        line, column = np.nonzero(matrix)
        start = np.searchsorted(line, np.arange(len(matrix) + 1))
        return cls(start, np.ascontiguousarray(column), matrix[line, column])

    @classmethod
    def stack(cls, parts: Sequence[Lines]) -> Lines:
        if len(parts) == 1:
            return parts[0]
        start = np.cumsum(np.concatenate([[0], *(np.diff(each.start) for each in parts)]))
        column = np.concatenate([each.column for each in parts])
        return cls(start, column, np.concatenate([each.value for each in parts]))

    def multiply(self, vector: Floats) -> Floats:
        return np.add.reduceat(self.value * vector[self.column], self.start[:-1])

    def matrix(self, size: int) -> Floats:
        out = np.zeros((len(self.start) - 1, size))
        out[np.repeat(np.arange(len(out)), np.diff(self.start)), self.column] = self.value
        return out


class Holders(NamedTuple):
    """See kernels.hpp."""

    start: Indices
    line: Indices
    position: Indices


def _pattern(matrix: Any) -> Any:
    return sp.csr_array((np.ones(matrix.nnz, bool), matrix.indices, matrix.indptr), matrix.shape)


def _choose_order(A: Any, by_column: Any) -> tuple[Indices, Indices, Indices]:
    """The columns to eliminate, and the starts and the columns of their lines of the factor."""
    n_rows, size = A.shape
    budget = tuning.ORDERING_PASSES * A.nnz
    entries = np.diff(by_column.indptr)[:-1]
    live = np.flatnonzero((entries <= tuning.CROWDED_SHARE * n_rows + 1) & (entries > 0))
    empty = np.flatnonzero(entries == 0)
    by_column, found = by_column[live], [(empty, np.ones(len(empty), np.int64), empty)]
    if np.diff(A.indptr)[by_column.indices].sum() <= budget:
        graph = _pattern(by_column) @ _pattern(A)  # each live column's neighbours, and itself
        jitter, n_left = np.random.default_rng(0).random(size), size - len(empty)
        while len(live):
            # Long lines of the first set go to BLAS with the tail, so they cost little.
            is_first = len(found) == 1
            keys = [live, -live] if is_first else []  # these find the first and the last category
            most_degree = n_left * (1 if is_first else tuning.DENSE_DEGREE)
            is_chosen = _independent_set(graph, live, most_degree, jitter[live], keys)
            lines, count = graph[is_chosen], np.count_nonzero(is_chosen)
            degree = np.diff(lines.indptr).astype(np.int64)
            found.append((live[is_chosen], degree, lines.indices))
            n_left, budget = n_left - count, budget - degree @ degree
            is_spent = degree @ degree > min(budget, cholesky_cost(n_left))
            if is_spent or n_left < tuning.SMALL_TAIL or count < tuning.LEAST_ELIMINATED * n_left:
                break
            graph = graph[~is_chosen]
            graph = graph + graph[:, live[is_chosen]] @ lines
            is_gone = np.zeros(size, bool)
            is_gone[live[is_chosen]], live = True, live[~is_chosen]
            graph.data[is_gone[graph.indices]] = False
            graph.eliminate_zeros()
    pivots, degree, columns = map(np.concatenate, zip(*found, strict=True))
    return pivots, np.append(0, np.cumsum(degree)), columns


def _independent_set(
    graph: Any, live: Indices, most_degree: float, jitter: Floats, keys: list[Indices]
) -> Array:
    """Live columns of low degree that precede all their neighbours, by the key that gives most."""
    degree = np.diff(graph.indptr)
    is_low = degree <= min(most_degree, tuning.DEGREE_RANGE * np.median(degree))
    sets = []
    for key in (degree + jitter, *keys):
        everyone = np.full(graph.shape[1], np.inf)
        everyone[live[is_low]] = key[is_low]
        sets.append(np.minimum.reduceat(everyone[graph.indices], graph.indptr[:-1]) == key)
    return max(sets, key=np.count_nonzero) & is_low


class _Part:
    """Lines with their columns in the order of elimination: who holds a pivot, and the tail."""

    def __init__(self, matrix: Any, rank: Indices, n_pivots: int, own: Indices | None) -> None:
        """`own` are the starts of a factor's lines, where each holds its own pivot."""
        matrix = sp.csr_array(
            (matrix.data.copy(), rank[matrix.indices], matrix.indptr), matrix.shape
        )
        matrix.sort_indices()
        start, column = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
        self.lines = Lines(start, column, matrix.data)
        is_held = column < n_pivots
        self.in_tail = np.flatnonzero(~is_held)
        tail_start = np.append(0, np.cumsum(~is_held))[start]
        head_start = start - tail_start
        if own is not None:
            is_held[own], head_start = False, head_start - np.arange(len(start))
        held, count = np.flatnonzero(is_held), len(start) - 1
        holders = sp.csr_array((held, column[held], head_start), (count, n_pivots)).tocsc()
        parts = holders.indptr, holders.indices, holders.data
        self.holders = Holders(*(part.astype(np.int64) for part in parts))
        in_tail = (matrix.data[self.in_tail], column[self.in_tail] - n_pivots, tail_start)
        self.tail = Rows(*in_tail, count, len(rank) - n_pivots)


@dataclass(frozen=True)
class Factor:
    """L, with L L' the matrix in the order of elimination."""

    order: Indices
    lines: Lines  # the first columns of L
    upper: Array  # the transpose of its last corner

    def forward(self, right: Floats) -> Floats:
        """The inverse of L, after that order."""
        x, count = right[self.order], len(self.lines.start) - 1
        _core.substitute(self.lines, False, x)
        x[count:] = dtrsv(self.upper, x[count:], trans=1)
        return x

    def backward(self, right: Floats) -> Floats:
        """The transpose of `forward`."""
        x, count, out = right.copy(), len(self.lines.start) - 1, np.empty(len(right))
        x[count:] = dtrsv(self.upper, x[count:])
        _core.substitute(self.lines, True, x)
        out[self.order] = x
        return out

    def __call__(self, right: Floats) -> Floats:
        return self.backward(self.forward(right))

    def pivots(self) -> Floats:
        """By column."""
        out = np.empty(len(self.order))
        out[self.order] = np.append(self.lines.value[self.lines.start[:-1]], self.upper.diagonal())
        return out**2


class Elimination:
    """What the factors for one CSR matrix A share. The last column is always in the tail."""

    def __init__(self, A: Any, by_column: Any) -> None:
        """`by_column` is its transpose, as CSR."""
        size = A.shape[1]
        pivots, start, columns = _choose_order(A, by_column)
        is_left = np.ones(size, bool)
        is_left[pivots] = False
        self.order, self.n_tail = np.append(pivots, np.flatnonzero(is_left)), size - len(pivots)
        rank = np.empty(size, np.int32)
        rank[self.order] = np.arange(size)
        pattern = sp.csr_array((np.zeros(len(columns)), columns, start), (len(pivots), size))
        self.rows = _Part(A, rank, len(pivots), None)
        self.lines = _Part(pattern, rank, len(pivots), start[:-1])
        tail = self.rows.tail
        if tail.n_entries >= tuning.DENSE_TAIL * tail.n_rows * tail.n_columns:
            self.rows.tail = Rows.of(tail.dense())
        self.cost = cholesky_cost(self.n_tail)

    def factor(self, weight: Floats, diagonal: Floats) -> Factor | None:
        rows, part, size = self.rows, self.lines, self.n_tail
        lines = part.lines._replace(value=np.empty(len(part.lines.column)))
        diagonal = diagonal[self.order]
        holders = (rows.holders, part.holders)
        _core.eliminate(rows.lines, lines, *holders, weight, diagonal, tuning.SPARSE_RIDGE)
        matrix = np.zeros((size + 1, size + 1))
        np.fill_diagonal(matrix[:-1], diagonal[-size:])
        add_gram(rows.tail, weight, matrix)
        sizes = tuning.SPARSE_RIDGE / tuning.RIDGES[0] * matrix.diagonal()[:-1]
        tail = part.tail._replace(values=lines.value[part.in_tail])
        add_gram(tail, np.ones(tail.n_rows), matrix, -1.0)
        corner = invert(matrix[:-1, :-1], sizes)
        return None if corner is None else Factor(self.order, lines, corner.upper)
