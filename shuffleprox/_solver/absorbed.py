"""Least squares on the fixed effects, by which the other columns are cleared of them."""

import math
from copy import copy
from functools import cached_property

import numpy as np

from shuffleprox._data.blocks import Block
from shuffleprox._data.rows import Rows
from shuffleprox._solver import tuning
from shuffleprox._solver.design import Design
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.sparse_system import SparseSystem
from shuffleprox._typing import Array, Floats

_HELD = 1e200  # on the diagonal, keeps a column's weight at 0


def can_absorb(is_level: Array) -> bool:
    """Each of the other columns needs a vector with a place for every column."""
    n_others = np.count_nonzero(~is_level)
    fits = n_others * len(is_level) <= tuning.MOST_ABSORBED
    return bool(fits and n_others <= tuning.MAX_SPARSE_RANK_COLUMNS)


def _copy_rows(block: Block, shift: Floats | None) -> list[Rows]:
    return [block.rows.shifted(shift).take(block.weighted_rows())]


def _make_system(design: Design) -> SparseSystem:
    rows = Rows.stack(design.data.fold(_copy_rows, design.columns.plain.shift))
    return SparseSystem(rows, None, design.fit_intercept, Progress(math.inf))


def whole_system(design: Design, progress: Progress) -> SparseSystem:
    """On all the rows of positive weight. Its order of elimination is found only once."""
    system = copy(design.shared("whole system", lambda: _make_system(design)))
    system.progress = progress
    return system


class Absorbed:
    """The intercept counts among the effects. There is a weight for each row of the system."""

    def __init__(self, design: Design, is_level: Array, weight: Floats) -> None:
        self.is_level, self.total_weight = is_level, float(weight.sum())
        self.others = np.flatnonzero(design.columns.varies & ~is_level)
        self.system = system = whole_system(design, Progress(math.inf))
        self._is_own = np.append(is_level, design.fit_intercept)
        self._ridge = tuning.ABSORBING_RIDGE * system.squares(weight)
        diagonal = np.where(self._is_own, self._ridge + tuning.LEAST_VARIANCE, _HELD)
        system.factor(weight, diagonal)
        self._weight, self._frame = weight, design.columns.plain

    @cached_property
    def products(self) -> Floats:
        """Of the other columns with [X, 1]."""
        columns = self.system.by_column[self.others]
        columns.data *= self._weight[columns.indices]
        return (columns @ self.system.A).toarray()

    def clear(self, vectors: Floats) -> Floats:
        """Those models, less the effects that best fit their values."""
        rows, centred = self.system.rows, map(self._frame.model_in, vectors)
        products = [rows.combine(self._weight * rows.multiply(each)) for each in centred]
        return vectors - self.fit(np.reshape(products, vectors.shape))

    def fit(self, products: Floats) -> Floats:
        """A model on the effects for each line, which holds some values' products with [X, 1]."""
        models = [self.system.inverse(self._is_own * line) for line in products]
        return self._is_own * np.reshape(models, products.shape)

    def count_redundant(self) -> int | None:
        """How many of the dummies depend on the rest, if their matrix has been factored."""
        if self.system.is_iterative:
            return None
        least = tuning.NULL_PIVOT * len(self.is_level) * self._ridge
        return int(np.count_nonzero(self.system.inverse.pivots() < least))
