"""A stream's preconditioner: moments of the columns that no one row can move far."""

from typing import Any, NamedTuple

import numpy as np

from shuffleprox._data.blocks import Block
from shuffleprox._data.columns import UsedColumns
from shuffleprox._data.moments import Moments, check_magnitude, measure
from shuffleprox._data.packing import pack, unpack
from shuffleprox._data.rows import Rows
from shuffleprox._problem import Penalty
from shuffleprox._solver.design import Columns
from shuffleprox._solver.geometry import Geometry
from shuffleprox._solver.running_scale import FIRST_ROWS
from shuffleprox._typing import Floats, Indices

_WINDOW_SHARE = 0.25  # of the rows so far, after which a frame is made anew
_USUAL_NORMS = 10.0  # times the mean squared norm: no row within it is far
_MOST_FALL = 100.0  # a column whose variance falls further had an outlier, or has changed
_ENOUGH_ENTRIES = 8  # fewer may all be small by chance
_EXACT_COLUMNS = 256  # so few moments add little to a pickle
_HUGE = 1e300  # stands for a norm that overflowed
_ROWS_TO_WHITEN = 2  # a column; fewer make some directions seem far narrower than they are


class Choices(NamedTuple):
    precondition: bool
    whitens: bool
    fit_intercept: bool
    is_sparse: bool
    has_l2: bool
    factor: bytes | None  # the penalty's


class Framed(NamedTuple):
    """Some rows in a geometry."""

    geometry: Geometry
    rows: Rows
    norms: Floats  # squared, in the metric
    limit: float  # a row with a larger one is far: it outweighs all the rows before it
    trust: Floats | None  # brings each norm within the limit; None if no row is far

    @classmethod
    def of(cls, rows: Rows, geometry: Geometry, n_before: float) -> Framed:
        frame = geometry.frame
        with np.errstate(all="ignore"):
            copies = frame.needs_copy
            rows = frame.take(rows, np.arange(rows.n_rows)) if copies else rows.shifted(frame.shift)
        norms = rows.squared_norms(geometry.metric_of_varied)
        limit = _USUAL_NORMS * geometry.squared_norm + n_before
        norms = np.fmin(norms + geometry.has_intercept, _HUGE)  # NaN too
        trust = None if norms.max() <= limit else limit / norms.clip(limit)
        return cls(geometry, rows, norms, limit, trust)


class RunningFrame:
    """The frame is made from `past`, and `window` has the rows since. Weights play no part."""

    def __init__(self, state: dict[str, Any] | None, made: tuple[Geometry, Choices] | None) -> None:
        state = state or {"kept": None, "past": None, "window": None, "penalty": None}
        self.kept, self.penalty, self.made = state["kept"], state["penalty"], made
        self.past, self.window = (state[key] and unpack(state[key]) for key in ("past", "window"))

    def state(self, is_lean: bool = False) -> dict[str, Any]:
        """A lean one has rounded moments, if there are many."""
        is_rounded = is_lean and self.n_columns > _EXACT_COLUMNS
        past, window = (each and pack(each, is_rounded) for each in (self.past, self.window))
        kept = self.kept
        if kept is not None:
            kept = kept.astype(np.min_scalar_type(kept[-1]), copy=False)
        return {"kept": kept, "past": past, "window": window, "penalty": self.penalty}

    def forget_all_but(self, columns: Indices) -> None:
        """The others then count as having held only zeros."""
        if self.n_columns > _EXACT_COLUMNS:
            known = np.arange(self.n_columns) if self.kept is None else self.kept
            at = np.union1d(np.flatnonzero(np.isin(known, columns)), [0])
            seen = self.past if self.window is None else self.past + self.window
            self.past = Moments(seen.weight, seen.mean[at], seen.scatter[at])
            self.kept, self.window, self.made = known[at], None, None

    @property
    def n_rows(self) -> float:
        return sum(each.weight for each in (self.past, self.window) if each)

    @property
    def n_columns(self) -> int:
        return len(self.past.mean) if self.past else 0

    def widen(self, columns: UsedColumns) -> None:
        """Take in more columns, which have held only zeros so far."""
        if 0 < self.n_columns < columns.size:
            at = self.kept if columns.kept is None else np.searchsorted(columns.kept, self.kept)
            widen = UsedColumns(columns.size, at).widen
            self.past, self.window = (
                each and Moments(each.weight, widen(each.mean), widen(each.scatter))
                for each in (self.past, self.window)
            )
            self.made = None
        self.kept = columns.kept

    def view(self, rows: Rows, penalty: Penalty, choices: Choices) -> Framed | None:
        """The rows in the frame, if there is one yet."""
        if self.past is None:
            return None
        if self.made is None or self.made[1] != choices:
            self.past = _reshaped(self.past, choices.whitens)
            if self.penalty is None or (self.penalty[1] > 0) != choices.has_l2:
                self.penalty = (penalty.l1, penalty.l2)
            penalty = penalty._replace(l1=self.penalty[0], l2=self.penalty[1])
            self.made = _geometry(self.past, penalty, choices), choices
        return Framed.of(rows, self.made[0], self.past.weight)

    def observe(
        self, block: Block, before: Framed | None, penalty: Penalty, choices: Choices
    ) -> Framed:
        """Take in the rows, of which `before` is the view, and give the view that follows."""
        trust = None if before is None else before.trust
        if trust is not None:
            check_magnitude(block.rows)
        window = measure(Block(block.rows, block.y, trust), choices.whitens)
        if self.window is not None:
            window = _reshaped(self.window, choices.whitens) + window
        if before is not None:
            is_young = window.weight < _WINDOW_SHARE * self.past.weight
            if is_young and trust is None and not _has_grown(self.past, window, before, penalty):
                self.window = window
                return before
            window = _corrected(self.past, window, block.rows) + window
        self.past, self.window, self.made, self.penalty = window, None, None, None
        after = self.view(block.rows, penalty, choices)
        assert after is not None
        return after


def _reshaped(moments: Moments, full: bool) -> Moments:
    if moments.is_full == full:
        return moments
    return Moments(moments.weight, moments.mean, np.diag(moments.scatter).copy())


def _geometry(moments: Moments, penalty: Penalty, choices: Choices) -> Geometry:
    if not choices.precondition:
        return Geometry.unchanged(moments, choices.fit_intercept)
    columns = Columns(moments, choices.fit_intercept, choices.is_sparse)
    whitens = choices.whitens and moments.weight >= _ROWS_TO_WHITEN * len(moments.mean)
    frame = columns.rotate(moments, penalty.l2, penalty.factor) if whitens else columns.plain
    return Geometry.preconditioned(frame, penalty, 1.0, choices.fit_intercept)


def _has_grown(past: Moments, window: Moments, view: Framed, penalty: Penalty) -> bool:
    """Whether some column's curvature would double: one that was constant takes wrong steps.

    Under L2, most of a text's new words add too little for that.
    """
    added, before = window.mean - past.mean, past.squares()
    added *= window.weight * added
    added += window.squares()
    if view.geometry.frame.basis is None and view.geometry.metric is not None:
        added -= past.weight * penalty.l2s
    return bool((added > before).any())


def _count_entries(rows: Rows) -> Indices:
    """Each column's non-zeros."""
    if not rows.is_sparse:
        return np.count_nonzero(rows.values, axis=0)
    values, columns, _ = rows.stored()
    return np.bincount(columns[values != 0], minlength=rows.n_columns)


def _corrected(past: Moments, window: Moments, rows: Rows) -> Moments:
    """The past, with the columns that the window shows to be far narrower scaled down to it."""
    old, new = past.variance(), window.variance()
    has_fallen = (old > _MOST_FALL * new) & (new > 0)
    if window.weight < FIRST_ROWS or not has_fallen.any():
        return past
    has_fallen &= _count_entries(rows) >= min(_ENOUGH_ENTRIES, rows.n_rows)
    factor = np.sqrt(np.divide(new, old, out=np.ones(len(old)), where=has_fallen))
    mean = np.where(has_fallen, window.mean, past.mean)
    scatter = past.scatter * factor * (factor[:, None] if past.is_full else factor)
    return Moments(past.weight, mean, scatter)
