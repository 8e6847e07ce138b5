"""The parameters that say something of each weight: its bounds, factor and constraints."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import LinearConstraint

from shuffleprox._data.columns import UsedColumns
from shuffleprox._problem import Penalty
from shuffleprox._solver.constraints import ROUNDING, Constraints
from shuffleprox._typing import Floats, Indices

FARTHEST_LIMIT = 1e150  # is as good as none, and its square would overflow
MAX_FACTOR = 1e30  # times the largest alpha, it can still be squared


class Lines(NamedTuple):
    """low <= matrix @ w <= high."""

    matrix: Any
    low: Floats
    high: Floats


class Terms(NamedTuple):
    """For all of X's columns. One bound stands for all."""

    low: Floats
    high: Floats
    factor: Floats | None = None
    lines: Lines | None = None

    @classmethod
    def of(cls, estimator: Any, n_columns: int) -> Terms:
        terms = _read_bounds(estimator, n_columns)
        if estimator.penalty_factor is not None:
            terms = terms._replace(factor=_read_factor(estimator.penalty_factor, n_columns))
        given = as_list(estimator.constraints)
        return _with_lines(terms, _read_constraints(given, n_columns)) if given else terms

    @property
    def has_bounds(self) -> bool:
        if self.low is _NONE.low and self.high is _NONE.high:
            return False
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    @property
    def needed(self) -> Indices | slice:
        """The columns whose weights may not be 0, even if they are empty."""
        excludes = (self.low > 0) | (self.high < 0)
        if self.lines is not None:
            return np.append(np.flatnonzero(excludes), self.lines.matrix.indices)
        return np.flatnonzero(excludes) if excludes.ndim else slice(None if excludes else 0)

    def penalty(self, columns: UsedColumns) -> Penalty:
        """On those columns, and with no strength yet."""
        penalty = Penalty(factor=None if self.factor is None else self.factor[columns.where])
        if self.has_bounds:
            low, high = (np.broadcast_to(e, columns.n_all)[columns.where].copy() for e in self[:2])
            penalty = penalty._replace(low=low, high=high)
        if self.lines is None:
            return penalty
        (matrix, low, high), least = self.lines, penalty.least_model(columns.size)[:-1]
        constraints = Constraints.between(matrix[:, columns.where], low, high, least)
        return penalty._replace(constraints=constraints)


_NONE = Terms(np.array(-np.inf), np.array(np.inf))


def as_list(constraints: Any) -> list[Any]:
    if constraints is None:
        return []
    return list(constraints) if isinstance(constraints, list | tuple) else [constraints]


def refuse_constraints(estimator: Any, where: str, remedy: str) -> None:
    if as_list(estimator.constraints):
        raise ValueError(
            f"'constraints' cannot be used {where}, as Algorithm 1 has no cheap prox for them. "
            f"Use {remedy}, or `bounds` for limits on single weights, or give a projection of "
            "your own to shuffleprox.minimize."
        )


def infeasible() -> ValueError:
    return ValueError(
        "The 'constraints' are infeasible: no weights were found that satisfy them all, and any "
        "bounds, to within rounding. Look for limits that contradict each other, if only in their "
        "last digits, and for entries that are over 1e15 times others."
    )


def _read_bounds(estimator: Any, n_columns: int) -> Terms:
    bounds, limits = estimator.bounds, [_NONE.low, _NONE.high]
    if bounds is None and not estimator.positive:
        return _NONE
    if bounds is not None:
        try:
            for side, given in zip((0, 1), bounds, strict=True):
                if given is not None:
                    values = np.asarray(given, dtype=float)
                    limits[side] = values.reshape(n_columns) if values.ndim else values
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The 'bounds' parameter must be None or a pair (low, high), each None, a number "
                f"or one number for each of the {n_columns} features. Got {bounds!r} instead."
            ) from error
    low, high = limits
    if estimator.positive:
        low = np.maximum(low, 0.0)
    if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
        raise ValueError(
            "The 'bounds' parameter must leave each weight a finite value: low <= high with no "
            f"NaN, and high >= 0 if positive=True. Got {bounds!r} instead."
        )
    return Terms(low, high)


def check_factor_order(estimator: Any, X: Any) -> None:
    if not (hasattr(estimator.penalty_factor, "keys") and hasattr(X, "columns")):
        return
    labels, names = list(estimator.penalty_factor.keys()), list(X.columns)
    if labels != names and set(labels) == set(names):
        raise ValueError(
            "The 'penalty_factor' parameter is read by position, but its labels are X's columns in "
            "another order. Pass penalty_factor[X.columns]."
        )


def _read_factor(given: Any, n_columns: int) -> Floats:
    rule = "The 'penalty_factor' parameter must be None or"
    try:
        factor = np.asarray(given)
        factor = factor.astype(float, casting="unsafe" if factor.dtype == object else "same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{rule} a list of numbers. Got {given!r} instead.") from error
    if factor.shape != (n_columns,):
        raise ValueError(
            f"{rule} one number for each of the {n_columns} features, and none for the intercept. "
            f"Got shape {factor.shape} instead."
        )
    if len(bad := np.flatnonzero(~((factor >= 0) & (factor <= MAX_FACTOR)))):
        raise ValueError(
            f"{rule} numbers from 0 to {MAX_FACTOR:g}. Got {factor[bad[0]]} for feature {bad[0]}. "
            "To leave a feature out, give it bounds of 0 and 0."
        )
    return factor


def _read_constraints(given: list[Any], n_columns: int) -> Lines:
    parts = []
    for each in given:
        if not isinstance(each, LinearConstraint):
            raise ValueError(
                "The 'constraints' parameter must be None, a scipy.optimize.LinearConstraint or a "
                f"list of them. Got {each!r} instead."
            )
        if each.A.shape[1] != n_columns:
            raise ValueError(
                f"The 'constraints' need a column for each of the {n_columns} features, and none "
                f"for the intercept. Got a matrix of shape {each.A.shape} instead."
            )
        limits = (np.broadcast_to(limit, each.A.shape[:1]) for limit in (each.lb, each.ub))
        parts.append((sp.csr_array(each.A, dtype=float), *limits))
    matrices, *sides = zip(*parts, strict=True)
    matrix = matrices[0].copy() if len(parts) == 1 else sp.vstack(matrices, "csr")
    low, high = (np.concatenate(side, dtype=float) for side in sides)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not np.isfinite(matrix.data).all() or np.isnan(np.append(low, high)).any():
        raise ValueError(
            "The 'constraints' must have a finite matrix, and limits that are not NaN."
        )
    return Lines(matrix, low, high)


def _with_lines(terms: Terms, lines: Lines) -> Terms:
    """A line with one entry becomes a bound, which holds exactly and costs less."""
    matrix, low, high = lines
    count = np.diff(matrix.indptr)
    is_empty = (count == 0) & ((low > 0) | (high < 0))
    if (is_empty | (low > high) | (low == np.inf) | (high == -np.inf)).any():
        raise infeasible()
    if len(single := np.flatnonzero(count == 1)):
        at = matrix.indptr[single]
        ends = np.sort(np.array([low[single], high[single]]) / matrix.data[at], axis=0)
        given = [np.broadcast_to(each, matrix.shape[1]) for each in terms[:2]]
        least, most = given[0].copy(), given[1].copy()
        np.maximum.at(least, matrix.indices[at], ends[0])
        np.minimum.at(most, matrix.indices[at], ends[1])
        is_crossed = least > most
        if (least - most > ROUNDING * abs(most))[is_crossed].any():
            raise infeasible()
        least[is_crossed] = most[is_crossed] = np.clip(least, *given)[is_crossed]
        terms = terms._replace(low=least, high=most)
    low = np.where(low < -FARTHEST_LIMIT, -np.inf, low)
    high = np.where(high > FARTHEST_LIMIT, np.inf, high)
    is_kept = (count > 1) & (np.isfinite(low) | np.isfinite(high))
    matrix = matrix if is_kept.all() else matrix[np.flatnonzero(is_kept)]
    lines = Lines(matrix, low[is_kept], high[is_kept])
    return terms._replace(lines=lines if is_kept.any() else None)
