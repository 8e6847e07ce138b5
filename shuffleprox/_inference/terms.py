"""Which coefficients have an error, and well-conditioned features in which to find it."""

from typing import NamedTuple

import numpy as np

from shuffleprox._data.rows import Rows
from shuffleprox._problem import Penalty
from shuffleprox._solver import tuning
from shuffleprox._solver.absorbed import can_absorb
from shuffleprox._solver.cholesky import check_factor_size
from shuffleprox._solver.coordinates import Coordinates
from shuffleprox._solver.design import Design
from shuffleprox._solver.effects import find_levels
from shuffleprox._solver.rank import Basis, centred_columns, find_absorbed_basis, find_basis
from shuffleprox._typing import Array, Floats, Indices

_FAINT_TERM = 1e-11  # of a null vector's largest, is what rounding leaves on a column outside it


class Features(NamedTuple):
    """Each is the value of a model. The quantiles share them, unless effects are absorbed."""

    vectors: Floats  # one set, or one for each quantile
    coordinates: Coordinates | None  # which give one set's values precisely, and keep them sparse

    def of(self, rows: Rows, chosen: Indices) -> list[Rows]:
        """An intercept's feature, which is the last, is left to the products with [X, 1]."""
        if self.coordinates is not None:
            return [self.coordinates.take(rows, chosen)]
        part = rows.take(chosen)
        return [Rows.of(np.ascontiguousarray(part.multiply(each.T))) for each in self.vectors]


class Terms(NamedTuple):
    """The masks cover the design's columns and then the intercept."""

    basis: Basis
    is_absorbed: Array
    is_identified: Array  # never where absorbed
    rank: int  # with the intercept; at most this, if too many effects cross to tell
    features: Features

    @classmethod
    def of(cls, design: Design) -> Terms:
        columns, n_columns = design.columns, design.data.n_columns
        is_level = find_levels(design) if n_columns > tuning.NARROW_COLUMNS else None
        if is_level is not None and can_absorb(is_level):
            basis = find_absorbed_basis(design, is_level)
            is_absorbed, features = np.append(is_level, True), Features(basis.whitener[None], None)
        else:
            check_factor_size(n_columns)
            basis, is_absorbed = find_basis(design, 0.0), np.zeros(n_columns + 1, bool)
            features = _plain_features(design, basis)
        sizes = np.abs(basis.null) * np.append(columns.size, 1.0)
        is_collinear = (sizes > _FAINT_TERM * sizes.max(axis=1, keepdims=True)).any(axis=0)
        is_collinear[basis.redundant] = True
        # A constant column that is not 0 repeats the intercept.
        is_collinear[-1] |= not design.fit_intercept or columns.moments.mean[~columns.varies].any()
        rank = n_columns - len(basis.redundant) if basis.rank is None else basis.rank
        is_identified = ~(is_collinear | is_absorbed)
        return cls(basis, is_absorbed, is_identified, rank + design.fit_intercept, features)


def _plain_features(design: Design, basis: Basis) -> Features:
    shift, n_columns = design.columns.plain.shift, design.data.n_columns
    intercept = centred_columns(design, np.array([n_columns]))[: design.fit_intercept]
    vectors = np.vstack([centred_columns(design, basis.kept), basis.combinations, intercept])
    combinations = basis.combinations if len(basis.combinations) else None
    return Features(
        vectors[None], Coordinates(Penalty(), np.empty(0), shift, basis.kept, combinations)
    )
