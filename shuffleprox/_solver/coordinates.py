"""The coordinates in which refinement moves the model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from shuffleprox._data.rows import Rows
from shuffleprox._problem import Loss, Penalty
from shuffleprox._solver.certificate import LOW, Leeway, total_of
from shuffleprox._solver.rank import Basis
from shuffleprox._typing import Array, Floats, Indices


@dataclass(frozen=True, eq=False)
class Coordinates:
    """A row x becomes (x - shift)[columns], then combinations @ [x, 1], then 1 for the intercept.

    None stands for zeros, for all the columns, or for no vectors.
    """

    penalty: Penalty  # the problem's, or none if it is below rounding
    variance: Floats  # of each coordinate but the intercept
    shift: Floats | None
    columns: Indices | None = None
    combinations: Floats | None = None  # what nearly collinear columns add to the others
    null: Floats | None = None  # as `lift` gives them, orthonormal in the columns' variances
    kept_null: Floats | None = None  # the same, if only the last model is cleared of them
    norm: Floats | None = None  # those variances, by which the least of many optima is chosen
    wild: Indices | None = None  # coordinates whose huge cells `variance` leaves out
    leeway: Leeway | None = None
    rank: int | None = None
    needs_precision: bool = False
    basis: Basis | None = None  # if there is no penalty, or there are combinations
    has_effects: bool = False  # see effects.py
    redundant: Indices | None = None  # columns that stay, though the certificate holds them still

    @property
    def needs_copy(self) -> bool:
        return self.columns is not None

    @property
    def is_absorbed(self) -> bool:
        return self.has_effects and self.penalty.is_absent

    @cached_property
    def is_oblique(self) -> bool:
        """Whether the penalty is not a sum over the coordinates, and so needs a dense matrix."""
        penalty = self.penalty
        if self.combinations is None or penalty.is_absent:
            return False
        if penalty.factor is None or not penalty.is_unlimited:
            return True
        return bool(self.combinations[:, :-1][:, penalty.factor > 0].any())

    @cached_property
    def free(self) -> Indices:
        """The columns that the penalty does not hold."""
        return np.flatnonzero([] if self.leeway is None else self.leeway.reach >= 0)

    @cached_property
    def is_loose(self) -> Array:
        """For each column, whether it is free, and no bound or constraint holds it either."""
        penalty = self.penalty
        is_loose = np.asarray(self.leeway is not None and self.leeway.reach >= 0)
        if is_loose.ndim and penalty.low is not None:
            is_loose &= (penalty.low == -np.inf) & (penalty.high == np.inf)
        if is_loose.ndim and penalty.constraints is not None:
            is_loose[penalty.constraints.columns] = False
        return is_loose

    @property
    def loose(self) -> Indices:
        """The coordinates that move only such columns."""
        if self.columns is None or not self.is_loose.any():
            return np.flatnonzero(self.is_loose)
        if self.combinations is None:
            return np.flatnonzero(self.is_loose[self.columns])
        is_held = self.combinations[:, :-1][:, ~self.is_loose].any(axis=1)
        return np.flatnonzero(np.append(self.is_loose[self.columns], np.logical_not(is_held)))

    def may_recede(self, loss: Loss) -> bool:
        """Whether a weight might grow without end at no cost, so that only an exact finish does."""
        return loss.one_sided and len(self.free) > 0

    def flat(self, loss: Loss) -> Indices:
        """The coordinates of those weights, or else the collinear ones."""
        if not self.may_recede(loss):
            return self.collinear
        return (
            self.free if self.columns is None else np.flatnonzero(np.isin(self.columns, self.free))
        )

    @property
    def collinear(self) -> Indices:
        """The coordinates that take part in null directions which could not be left out."""
        is_collinear = None if self.leeway is None else self.leeway.is_collinear
        if is_collinear is None:
            return np.empty(0, np.int64)
        return np.flatnonzero(is_collinear if self.columns is None else is_collinear[self.columns])

    @property
    def unproved(self) -> Indices:
        """The coordinates whose dual sums need no repair."""
        if self.redundant is None:
            return np.empty(0, np.int64)
        return (
            self.redundant
            if self.columns is None
            else np.searchsorted(self.columns, self.redundant)
        )

    def only(self, columns: Indices) -> Coordinates:
        """Without the other columns, whose weights stay as they are."""
        return replace(self, variance=self.variance[columns], columns=columns)

    def take(self, rows: Rows, chosen: Indices) -> Rows:
        """A copy of the chosen rows."""
        kept = rows.shifted(self.shift).take(chosen, self.columns)
        if self.combinations is None:
            return kept
        values = rows.multiply_precisely(self.combinations, chosen)[0].T
        if kept.is_sparse:
            return Rows.of(sp.hstack([kept.matrix(), sp.csr_array(values)], format="csr"))
        return Rows.of(np.ascontiguousarray(np.hstack([kept.values, values])))

    def plain_gradient(self, total: Floats) -> Floats:
        """A gradient in these coordinates, but for the combinations. It may be `total` itself."""
        if self.shift is not None:
            total = total.copy()
            total[:-1] -= np.multiply.outer(self.shift, total[-1])
        return total if self.columns is None else total[np.append(self.columns, -1)]

    def gradient(self, sums: Floats) -> Floats:
        """With the combinations, from a plain or a compensated sum."""
        total = self.plain_gradient(total_of(sums))
        if self.combinations is None:
            return total
        parts = np.c_[sums[None] if sums.ndim == 1 else sums[: LOW + 1], np.zeros(sums.ndim)]
        along = Rows.of(self.combinations).multiply_precisely(parts)[0].sum(axis=0)
        return np.concatenate([total[:-1], along, total[-1:]])

    def lift(self, moves: Floats, n_columns: int) -> Floats:
        """Moves as changes to the weights and, last, to the prediction at the point `shift`."""
        if self.columns is None:
            return moves
        changes = np.zeros((*moves.shape[:-1], n_columns + 1))
        changes[..., self.columns] = moves[..., : len(self.columns)]
        changes[..., -1] = moves[..., -1]
        if self.combinations is not None:
            changes += moves[..., len(self.columns) : -1] @ anchored(self.combinations, self.shift)
        return changes if self.null is None else changes - self.part_along(self.null, changes)

    def part_along(self, null: Floats | None, changes: Floats) -> Floats:
        if null is None or self.norm is None:
            return 0 * changes
        return (changes[..., :-1] * self.norm) @ null[:, :-1].T @ null

    def moved(self, model: Floats, change: Floats, weights: Floats | None = None) -> Floats:
        """The model after a lifted move. The intercept makes up for any rounding of the weights,
        which may be given."""
        result = model + change
        result[:-1] = self.penalty.clip(result[:-1] if weights is None else weights)
        if self.shift is not None:
            result[-1] = model[-1] + (change[-1] - self.shift @ (result - model)[:-1])
        return result

    def admit(self, model: Floats) -> Floats:
        """The model of least norm that predicts the same."""
        if self.columns is None or self.norm is None or not self.penalty.is_absent:
            return model
        return self.moved(
            model, -model * np.append(self.norm == 0, 0) - self.part_along(self.null, model)
        )


def anchored(vectors: Floats, shift: Floats | None) -> Floats:
    """The vectors, each with its value at the point `shift` in place of its intercept."""
    if shift is None:
        return vectors
    return np.c_[vectors[:, :-1], Rows.of(shift[None]).multiply_precisely(vectors)[0]]
