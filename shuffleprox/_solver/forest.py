"""A preconditioner for diagonal + A' diag(scaling) A, where A's rows link a few columns each.

It keeps a spanning forest of the heaviest links, and only the diagonal of the others, as is usual
for network flows: near the optimum, the rows on their kink make just such a forest.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import minimum_spanning_tree

from shuffleprox._data.rows import Rows
from shuffleprox._solver import tuning
from shuffleprox._solver.elimination import Elimination, Factor
from shuffleprox._typing import Array, Floats


class Links:
    """Each row with two entries outside the fullest columns links the first two."""

    def __init__(self, A: Any) -> None:
        self.A, (n_rows, size) = A, A.shape
        entries = np.bincount(A.indices, minlength=size)
        least_border = np.sort(entries)[-tuning.BORDER_COLUMNS :][0]
        is_rare = entries <= max(least_border, tuning.BORDER_RATIO * np.median(entries))
        self.row = np.arange(n_rows).repeat(np.diff(A.indptr))  # of each entry
        rare = np.flatnonzero(is_rare[A.indices])
        count = np.bincount(self.row[rare], minlength=n_rows)
        self.is_loose = is_rare[A.indices] & (count > 1)[self.row]
        at = (np.cumsum(count) - count)[count > 1]
        self.first, self.second = rare[at], rare[at + 1]
        keys = A.indices[self.first] * np.int64(size) + A.indices[self.second]
        keys, self.pair = np.unique(keys, return_inverse=True)
        self.ends = np.divmod(keys, size)

    def cut(self, scaling: Floats, n_whole: int) -> Array:
        """Marks the entries to leave out. So many of the heaviest rows stay whole as well."""
        values, size = self.A.data, self.A.shape[1]
        strength = abs(values[self.first] * values[self.second]) * scaling[self.row[self.first]]
        order = np.argsort(-np.bincount(self.pair, strength))
        rank = np.empty(len(order))
        rank[order] = 1 + np.arange(len(order))
        forest = minimum_spanning_tree(sp.csr_array((rank, self.ends), (size, size)))
        is_in_forest = np.zeros(len(order), bool)
        is_in_forest[order[forest.data.astype(int) - 1]] = True
        is_cut, is_kept = self.is_loose.copy(), is_in_forest[self.pair]
        is_cut[self.first[is_kept]] = is_cut[self.second[is_kept]] = False
        place = max(len(scaling) - 1 - n_whole, 0)
        return is_cut & (scaling <= np.partition(scaling, place)[place])[self.row]


class Forest:
    """One choice of entries, which serves for any scaling, if ever less well."""

    def __init__(self, links: Links, scaling: Floats, n_whole: int) -> None:
        A, is_cut = links.A, links.cut(scaling, n_whole)
        start = np.append(0, np.cumsum(~is_cut))[A.indptr].astype(A.indptr.dtype)
        kept = sp.csr_array((A.data[~is_cut], A.indices[~is_cut], start), A.shape)
        self.elimination = Elimination(kept, kept.T.tocsr())
        self.squares = Rows(A.data[is_cut] ** 2, A.indices[is_cut], A.indptr - start, *A.shape)
        self.least_steps, self.extra_steps = tuning.FOREST_STEPS, 0

    def factor(self, scaling: Floats, diagonal: Floats) -> Factor | None:
        return self.elimination.factor(scaling, diagonal + self.squares.combine(scaling)[:-1])

    def record(self, n_steps: int) -> None:
        self.least_steps = min(self.least_steps, n_steps)
        self.extra_steps += n_steps - self.least_steps

    @property
    def is_stale(self) -> bool:
        """Whether its extra steps have cost as much as a new one would."""
        return self.extra_steps > tuning.FOREST_STEPS
