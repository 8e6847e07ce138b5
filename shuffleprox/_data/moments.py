"""Weighted means and variances of the columns, which merge across blocks and batches."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from shuffleprox import _core
from shuffleprox._data.blocks import Block
from shuffleprox._data.rows import Rows, spread_sample
from shuffleprox._typing import Array, Floats

# Squares of larger values, summed and inverted, would leave the range of float64.
MAX_MAGNITUDE = 1e120


@dataclass
class Moments:
    """`scatter` sums weight * (x - mean)^2: one value a column, or the whole matrix."""

    weight: float
    mean: Floats
    scatter: Floats

    def __add__(self, other: Moments) -> Moments:
        # Chan, Golub and LeVeque's update, which no offset can spoil.
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight = self.weight + other.weight
        step = other.mean - self.mean
        scatter = self.scatter + other.scatter
        between = _square(step, self.is_full)
        between *= self.weight * (other.weight / weight)
        scatter += between
        step *= other.weight / weight
        return Moments(weight, np.add(self.mean, step, out=step), scatter)

    @property
    def is_full(self) -> bool:
        return self.scatter.ndim == 2

    def squares(self) -> Floats:
        return self.scatter.diagonal() if self.is_full else self.scatter

    def variance(self) -> Floats:
        return self.squares() / self.weight


def measure(block: Block, full: bool) -> Moments:
    """The block's moments. This pass is also the one that finds NaN and infinity."""
    rows, weight = block.rows, block.weight
    total = float(rows.n_rows if weight is None else weight.sum())
    if total == 0:
        return Moments(0.0, np.zeros(rows.n_columns), np.zeros((rows.n_columns,) * (1 + full)))
    if not rows.is_sparse:
        return _measure_about(block, _typical_row(block), total, full)
    moments = _measure_about(block, None, total, False)
    is_offset = moments.mean**2 > (100 / total) * moments.scatter
    if is_offset.any():
        return _measure_about(block, _typical_row(block) * is_offset, total, full)
    return _measure_about(block, None, total, True) if full else moments


def _square(vector: Floats, full: bool) -> Floats:
    return vector[:, None] * vector if full else vector * vector


def _typical_row(block: Block) -> Floats:
    """Medians of three rows. Sums about them keep a constant column's variance exactly 0."""
    if block.weight is None:
        chosen = np.array([0, block.rows.n_rows // 2, block.rows.n_rows - 1], np.int64)
    else:
        heavy = np.flatnonzero(block.weight >= 0.5 * block.weight.mean())
        chosen = heavy[[0, len(heavy) // 2, -1]]
    first, second, third = block.rows.take(chosen).dense()
    return np.clip(third, np.minimum(first, second), np.maximum(first, second))


def _measure_about(block: Block, shift: Floats | None, total: float, full: bool) -> Moments:
    rows = block.rows.shifted(shift)
    if full:
        with np.errstate(all="ignore"):
            gram = rows.gram(block.weight)
        sums, scatter = gram[-1, :-1], gram[:-1, :-1]
    else:
        sums, scatter = np.zeros(rows.n_columns), np.zeros(rows.n_columns)
        _core.column_sums(rows, block.weight, sums, scatter)
    squares = scatter.diagonal() if full else scatter
    within_limit = squares.max() / total <= 4 * MAX_MAGNITUDE**2
    if not (within_limit and (shift is None or np.abs(shift).max() <= MAX_MAGNITUDE)):
        is_used = slice(None) if block.weight is None else block.weight > 0
        _refuse(Rows.of(block.rows.matrix()[is_used]))
    mean = sums / total
    scatter -= total * _square(mean, full)
    return Moments(total, mean if shift is None else mean + shift, scatter)


def _entries(rows: Rows) -> Array:
    return rows.stored()[0] if rows.is_sparse else rows.values


def check_magnitude(rows: Rows) -> None:
    values = _entries(rows)
    if not float(np.abs(values).max(initial=0.0)) <= MAX_MAGNITUDE:
        _refuse(rows)


def _refuse(rows: Rows) -> NoReturn:
    check_finite(rows)
    raise ValueError(f"Input X contains values beyond the limit of {MAX_MAGNITUDE:g}.")


def check_finite(rows: Rows) -> None:
    values = _entries(rows)
    if np.isnan(values).any():
        raise ValueError("Input X contains NaN. Drop or impute the missing values first.")
    if np.isinf(values).any():
        raise ValueError("Input X contains infinity. All values must be finite.")


def sample(block: Block, share: float) -> Block:
    """A copy of about that share of the rows of positive weight."""
    if block.weight is None:
        n_rows = block.rows.n_rows
        return block.take(spread_sample(n_rows, int(np.ceil(share * n_rows))))
    weighted = np.flatnonzero(block.weight)
    return block.take(weighted[spread_sample(len(weighted), int(np.ceil(share * len(weighted))))])
