"""What the problems on one X share: its statistics, a sample of its rows, and its frames."""

import math
import threading
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from shuffleprox._data.blocks import Block, Dataset, LocalDataset
from shuffleprox._data.moments import Moments, measure, sample
from shuffleprox._data.rows import SPARSE_DENSITY, Rows, spread_sample
from shuffleprox._solver import tuning
from shuffleprox._solver.frame import Frame
from shuffleprox._solver.whitening import whiten, whiten_with_ridge
from shuffleprox._typing import Array, Floats, Indices


class Columns:
    """The frames that a set of moments gives."""

    def __init__(self, moments: Moments, fit_intercept: bool, is_sparse: bool) -> None:
        self.moments, self.fit_intercept, self.is_sparse = moments, fit_intercept, is_sparse
        variance, squared_mean = moments.variance(), moments.mean**2
        shift = None
        if fit_intercept:
            # Centring fills a sparse column, so it is for columns whose mean matters.
            offset = np.flatnonzero(4 * squared_mean > variance)
            if 4 * len(offset) < len(variance):
                offset = offset[squared_mean[offset] > 30 * variance[offset]]
            if len(offset):
                shift = np.zeros(len(variance))
                shift[offset] = moments.mean[offset]
        second_moment = np.add(variance, squared_mean, out=squared_mean)
        framed = second_moment if shift is None else np.where(shift, variance, second_moment)
        self.plain = Frame(framed, shift)
        self._second_moment = second_moment

    @cached_property
    def size(self) -> Floats:
        """Each column's root mean square, or more if its squares may have underflowed."""
        return np.sqrt(self._second_moment + tuning.LEAST_VARIANCE)

    @cached_property
    def varies(self) -> Array:
        return self.plain.variance > tuning.LEAST_VARIANCE

    @cached_property
    def largest_variance(self) -> float:
        return float(self.plain.variance.max())

    @cached_property
    def norm(self) -> Floats:
        """What each squared weight counts for, when the least of many optima is chosen."""
        squares = self.moments.variance() if self.fit_intercept else self._second_moment
        return self.varies * squares

    def stretched(self, factor: float) -> Columns:
        """With squares that are so many times as large."""
        twin = copy(self)
        twin.plain = replace(self.plain, variance=factor * self.plain.variance)
        twin.size = math.sqrt(factor) * self.size
        return twin

    def rotate(
        self,
        moments: Moments,
        ridge: float,
        factor: Floats | None,
        remeasure: Callable[[Floats | None, Floats], Floats] | None = None,
    ) -> Frame:
        """The frame that whitens rows with these full moments."""
        mean, covariance = moments.mean, moments.scatter / moments.weight
        if not self.fit_intercept:
            covariance += mean[:, None] * mean
        live = np.flatnonzero(covariance.diagonal() > 0)
        if len(live) == 0:
            return self.plain

        def widen(matrix: Floats) -> Floats:
            if len(live) == len(mean):
                return matrix
            wide = np.zeros((len(mean), matrix.shape[1]))
            wide[live] = matrix
            return wide

        shift = self.plain.shift
        if self.fit_intercept and not self.is_sparse:
            shift = mean
        if len(live) < len(mean):
            covariance = covariance[np.ix_(live, live)]
        if ridge > 0:
            found = whiten_with_ridge(covariance, ridge, None if factor is None else factor[live])
        else:
            size = np.sqrt(covariance.diagonal() + mean[live] ** 2)
            found = whiten(
                covariance, size, remeasure and (lambda along: remeasure(shift, widen(along)))
            )
        basis, offset = widen(found.basis), None
        if self.fit_intercept and shift is not mean:
            offset = (mean if shift is None else mean - shift) @ basis
        return Frame(
            found.variance,
            shift,
            basis=basis,
            inverse=widen(found.inverse.T).T,
            offset=offset,
            l2_scale=found.l2_scale,
        )


class Design:
    """One pass over the data gives the moments and the sample; the rest is made on demand."""

    def __init__(self, data: Dataset, fit_intercept: bool, whitening_likely: bool) -> None:
        self.data, self.fit_intercept = data, fit_intercept
        n, d = data.n_weighted, data.n_columns
        self.can_rotate = d <= min(tuning.MAX_WHITENED_COLUMNS, max(n, 64))
        # On wide data Algorithm 1 gains little, and the sample serves mostly to measure y.
        wanted = tuning.SAMPLE_FACTOR * math.sqrt(n * d) * (d <= tuning.NARROW_COLUMNS)
        share = min(max(wanted, tuning.LEAST_SAMPLE) / n, 1.0)
        bytes_a_row = min(tuning.SAMPLE_BYTES, data.copy_budget / 3) / data.n_rows
        full = whitening_likely and self.can_rotate
        moments, parts, n_entries, squared_weight, longest = data.fold(
            _survey, full, share, bytes_a_row
        )
        self.longest_row = max(longest)
        self.columns = Columns(moments, fit_intercept, data.is_sparse)
        self.sample = Block.stack(parts)
        self.row_size = max(n_entries / data.n_rows, 1.0)
        self.weight_rms = math.sqrt(squared_weight / data.n_rows)
        self.is_mostly_zero = self.row_size < SPARSE_DENSITY * d
        self._made: dict[Any, Any] = {}
        self._lock = threading.RLock()

    def shared(self, key: Any, make: Callable[[], Any]) -> Any:
        """What `make` returns, made once for all the threads."""
        with self._lock:
            if key not in self._made:
                self._made[key] = make()
            return self._made[key]

    def reweighted(self, factors: Floats, least: float, most: float) -> tuple[Design, float]:
        """For the weights times factors between those limits, and the least that one is scaled by.

        Its columns' sizes are bounds, which is all that a certificate needs of them.
        """
        data, twin = self.data, copy(self)
        assert isinstance(data, LocalDataset)
        assert data.whole is not None
        weight = factors if data.whole.weight is None else factors * data.whole.weight
        mean = float(weight.mean())
        twin.data, twin.columns = (
            data.reweighted(weight * (1 / mean)),
            self.columns.stretched(most / mean),
        )
        return twin, least / mean

    @cached_property
    def few_rows(self) -> Rows:
        """Enough of the sample for a robust idea of the entries' sizes."""
        return self.sample.rows.take(spread_sample(self.sample.rows.n_rows, tuning.FEW_ROWS))

    @cached_property
    def typical_size(self) -> Floats:
        """Each column's median size over its distinct values, so that a fill value counts once.

        It is 0 if the few rows show only one value.
        """
        values = np.sort(self.few_rows.dense(), axis=0)
        is_new = np.diff(values, axis=0, prepend=np.nan) != 0
        sizes, count = np.sort(np.where(is_new, abs(values), np.inf), axis=0), is_new.sum(axis=0)
        median = sizes[(count - 1) // 2, np.arange(len(count))]
        return np.minimum(median, self.columns.size) * (count > 1)

    def mean_size(self) -> Floats:
        """Each column's mean absolute value, which for a rare one is far below its `size`."""
        return self.shared("sizes", lambda: 1.01 * self.data.fold(_sum_sizes) / self.data.n_rows)

    def dominated_columns(self) -> tuple[Indices, Floats, Floats]:
        """Columns whose variance comes from a few huge cells, and the others' centre and spread."""
        rows, variance = self.few_rows, self.columns.plain.variance
        sizes = self.columns.size[self.columns.varies]
        usual = float(np.quantile(sizes, 0.25, method="lower")) if len(sizes) else 1.0
        centre, spread = np.zeros(len(variance)), np.full(len(variance), usual)
        if not (rows.is_sparse and len(variance) > tuning.MAX_SPARSE_RANK_COLUMNS):
            low, middle, high = np.sort(rows.dense(), axis=0)[np.arange(1, 4) * rows.n_rows // 4]
            centre, spread = middle * self.fit_intercept, np.where(high > low, high - low, usual)
        suspects = np.flatnonzero(variance > tuning.MOST_CONTRAST * spread**2)
        return suspects, centre[suspects], spread[suspects]

    def rotated(self, ridge: float, factor: Floats | None = None, sampled: bool = False) -> Frame:
        """The frame that whitens all the rows, or the sample.

        One made for any positive ridge is exact for all the others with its factors.
        """
        sampled = sampled and self.sample.rows.n_rows < self.data.n_weighted
        key = ("rotated", ridge > 0, None if factor is None else factor.tobytes(), sampled)
        return self.shared(key, partial(self._rotate, ridge, factor, sampled))

    def _rotate(self, ridge: float, factor: Floats | None, sampled: bool) -> Frame:
        if sampled:
            return self.columns.rotate(measure(self.sample, True), ridge, factor)
        moments = self.columns.moments
        if not moments.is_full:
            moments = self.data.fold(measure, True)
        return self.columns.rotate(moments, ridge, factor, self._covariance_along)

    def _covariance_along(self, shift: Floats | None, directions: Floats) -> Floats:
        frame = Frame(np.ones(directions.shape[1]), shift, basis=directions)
        moments = self.data.fold(_measure_in_frame, frame)
        covariance = moments.scatter / moments.weight
        return covariance if self.fit_intercept else covariance + np.outer(*[moments.mean] * 2)


def _survey(
    block: Block, full: bool, share: float, bytes_a_row: float
) -> tuple[Moments, list[Block], int, float, list[int]]:
    rows, weight = block.rows, block.weight
    copied_bytes = 1 + rows.n_entries * (12 if rows.is_sparse else 8) + 24 * rows.n_rows
    share = min(share, bytes_a_row * rows.n_rows / copied_bytes)
    squared_weight = rows.n_rows if weight is None else weight @ weight
    longest = rows.n_columns if rows.indptr is None else int(np.diff(rows.indptr).max())
    parts = [sample(block, share)]
    return measure(block, full), parts, rows.n_entries, float(squared_weight), [longest]


def _sum_sizes(block: Block) -> Floats:
    rows, weight = Rows.of(abs(block.rows.matrix())), block.weight
    return rows.combine(np.ones(rows.n_rows) if weight is None else weight)[:-1]


def _measure_in_frame(block: Block, frame: Frame) -> Moments:
    width = len(frame.variance)
    total = Moments(0.0, np.zeros(width), np.zeros((width, width)))
    size = max(2**18 // width, 1)
    for start in range(0, block.rows.n_rows, size):
        chosen = np.arange(start, min(start + size, block.rows.n_rows))
        if block.weight is not None:
            chosen = chosen[block.weight[chosen] > 0]
        rows: Rows = frame.take(block.rows, chosen)
        total += measure(Block(rows, block.y[chosen], block.weights_at(chosen)), True)
    return total
