"""The coordinates in which refinement moves the model. They are settled before any method runs."""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular

from shuffleprox._data.blocks import Block, LocalDataset
from shuffleprox._data.rows import Rows
from shuffleprox._problem import Penalty, Task
from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import HIGH, LOW, ROUNDOFF, Leeway
from shuffleprox._solver.design import Design
from shuffleprox._solver.problem import Problem
from shuffleprox._solver.rank import Basis, find_basis
from shuffleprox._solver.working_set import WorkingSet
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
    norm: Floats | None = None  # those variances, by which the least of many optima is chosen
    wild: Indices | None = None  # coordinates whose huge cells `variance` leaves out
    leeway: Leeway | None = None
    rank: int | None = None
    needs_precision: bool = False
    basis: Basis | None = None  # if there is no penalty

    @property
    def needs_copy(self) -> bool:
        return self.columns is not None

    @property
    def collinear(self) -> Indices:
        """The coordinates that take part in null directions which could not be left out."""
        is_collinear = None if self.leeway is None else self.leeway.is_collinear
        if is_collinear is None:
            return np.empty(0, np.int64)
        return np.flatnonzero(is_collinear if self.columns is None else is_collinear[self.columns])

    def only(self, columns: Indices) -> "Coordinates":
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

    def gradient(self, sums: Floats) -> Floats:
        """A gradient in these coordinates. It may be a compensated sum, or be returned as it is."""
        total = sums if sums.ndim == 1 else sums[HIGH] + sums[LOW]
        if self.shift is not None:
            total = total.copy()
            total[:-1] -= total[-1] * self.shift
        if self.columns is None:
            return total
        along = np.empty(0)
        if self.combinations is not None:
            parts = np.c_[sums[None] if sums.ndim == 1 else sums[: LOW + 1], np.zeros(sums.ndim)]
            along = Rows.of(self.combinations).multiply_precisely(parts)[0].sum(axis=0)
        return np.concatenate([total[self.columns], along, total[-1:]])

    def lift(self, moves: Floats, n_columns: int) -> Floats:
        """Moves as changes to the weights and, last, to the prediction at the point `shift`."""
        if self.columns is None:
            return moves
        changes = np.zeros((*moves.shape[:-1], n_columns + 1))
        changes[..., self.columns] = moves[..., : len(self.columns)]
        changes[..., -1] = moves[..., -1]
        if self.combinations is not None:
            changes += moves[..., len(self.columns) : -1] @ _anchored(self.combinations, self.shift)
        return changes - self._null_part(changes)

    def _null_part(self, changes: Floats) -> Floats | float:
        if self.null is None:
            return 0.0
        return (changes[..., :-1] * self.norm) @ self.null[:, :-1].T @ self.null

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
        return self.moved(model, -model * np.append(self.norm == 0, 0) - self._null_part(model))


def _anchored(vectors: Floats, shift: Floats | None) -> Floats:
    """The vectors, each with its value at the point `shift` in place of its intercept."""
    if shift is None:
        return vectors
    return np.c_[vectors[:, :-1], Rows.of(shift[None]).multiply_precisely(vectors)[0]]


def settle_coordinates(problem: Problem) -> Coordinates:
    design, penalty, unit = problem.design, problem.penalty, problem.scale.unit
    data, plain = design.data, design.columns.plain
    coordinates = Coordinates(penalty, plain.variance, plain.shift)
    n_rows, n_columns = data.n_rows, data.n_columns
    ridge = _ridge(problem, penalty)
    if ridge > n_rows * design.columns.largest_variance / tuning.MOST_CONTRAST:
        return coordinates

    is_free = np.zeros(n_columns, bool)
    if not problem.task.loss.one_sided:
        size = design.columns.size
        is_free = (penalty.l1 <= ROUNDOFF * size) & (penalty.l2 * unit <= ROUNDOFF**3 * size**2)
        if (is_free | ~design.columns.varies).all():
            penalty, ridge, is_free[:] = penalty._replace(l1=0.0, l2=0.0), 0.0, True
        # Weights can move no further than this along any direction that is not collinear.
        reach = np.where(is_free, 1 / (ROUNDOFF * math.sqrt(n_rows) * size), np.nan)
        is_collinear = np.full(n_columns, True) if n_columns >= data.n_weighted else None
        leeway = Leeway(reach, is_collinear) if is_free.any() else None
        coordinates = replace(coordinates, penalty=penalty, leeway=leeway, norm=design.columns.norm)
    most = tuning.MAX_SPARSE_RANK_COLUMNS if data.is_sparse else tuning.MAX_RANK_COLUMNS
    if n_columns <= min(most, max(data.n_weighted, tuning.MAX_EXACT_COLUMNS * penalty.is_absent)):
        basis = design.shared(("basis", ridge), lambda: find_basis(design, ridge))
        coordinates = _in_basis(problem, coordinates, basis, ridge == 0)
    if coordinates.leeway is not None:
        # A constant column follows the intercept. One too small to square may or may not be 0.
        fixed = np.where(design.columns.size > tuning.LEAST_SIZE, 0.0, np.inf)
        reach = np.where(design.columns.varies | ~is_free, coordinates.leeway.reach, fixed)
        coordinates = replace(coordinates, leeway=coordinates.leeway._replace(reach=reach))
    return _tamed(problem, coordinates) if problem.task.loss.one_sided else coordinates


def _with_basis(design: Design, plain: Coordinates, basis: Basis) -> Coordinates:
    columns = basis.kept if plain.penalty.is_absent else np.union1d(basis.kept, basis.redundant)
    if len(columns) == design.data.n_columns:
        return plain
    sizes = np.abs(basis.combinations) @ np.append(design.columns.size, 1.0)
    return replace(
        plain,
        columns=columns,
        variance=np.concatenate([plain.variance[columns], basis.variance]),
        combinations=basis.combinations if len(basis.combinations) else None,
        needs_precision=bool((np.sqrt(basis.variance) < tuning.PLAIN_CANCELLATION * sizes).any()),
    )


def _ridge(problem: Problem, penalty: Penalty) -> float:
    """About what the penalty adds to the diagonal of a Gram matrix."""
    n_rows = problem.design.data.n_rows
    return n_rows * (penalty.l2 * problem.scale.unit + n_rows * penalty.l1 * penalty.l1)


def _in_basis(problem: Problem, plain: Coordinates, basis: Basis, is_free: bool) -> Coordinates:
    """With no penalty and no bounds, null directions are left out."""
    design, penalty = problem.design, plain.penalty
    rank = design.data.n_columns - len(basis.redundant) if is_free else None
    result = replace(
        _with_basis(design, plain, basis),
        rank=rank,
        basis=basis if is_free or len(basis.combinations) else None,
    )
    if not is_free or plain.leeway is None or plain.norm is None:
        return result
    reach = plain.leeway.reach if basis.reach is None else basis.reach
    if len(basis.null) == 0:
        return replace(result, leeway=Leeway(reach))
    if not penalty.is_absent:
        is_collinear = basis.null[:, :-1].any(axis=0)
        return replace(
            result, leeway=Leeway(np.where(is_collinear, plain.leeway.reach, reach), is_collinear)
        )
    null = _anchored(basis.null, plain.shift)
    triangle = np.linalg.qr((null[:, :-1] * np.sqrt(plain.norm)).T, "r")
    null = solve_triangular(triangle, null, trans="T", check_finite=False)
    reach = reach.copy()
    reach[basis.redundant] = 0.0
    return replace(result, null=null, leeway=Leeway(reach))


def _opposed_squares(block: Block, task: Task, columns: Indices, centre: Floats) -> Array:
    """The sums of squares of the entries that resist a rise in each weight, and a fall."""
    used = np.arange(len(block.y)) if block.weight is None else np.flatnonzero(block.weight)
    targets = task.targets(block.y[used], block.weights_at(used))
    signed = block.rows.some_columns(columns, used) - centre
    signed *= (targets.y * (1.0 if targets.weight is None else np.sqrt(targets.weight)))[:, None]
    return np.array([(side(signed, 0.0) ** 2).sum(axis=0) for side in (np.minimum, np.maximum)])


def _tamed(problem: Problem, coordinates: Coordinates) -> Coordinates:
    """A classifier can leave a huge cell far on its own side of the margin, where it costs nothing.

    Such a cell must not set its column's scale.
    """
    design, columns = problem.design, coordinates.columns
    suspects, centre, spread = design.shared("suspects", design.dominated_columns)
    if len(suspects) == 0:
        return coordinates
    opposed = design.data.fold(_opposed_squares, problem.task, suspects, centre).min(axis=0)
    tame = np.full(design.data.n_columns, np.inf)
    tame[suspects] = np.maximum(
        (opposed + _ridge(problem, problem.penalty)) / design.data.n_rows, spread**2
    )
    if columns is not None:
        tame = np.concatenate(
            [tame[columns], np.full(len(coordinates.variance) - len(columns), np.inf)]
        )
    is_wild = coordinates.variance > tuning.MOST_CONTRAST * tame
    if not is_wild.any():
        return coordinates
    variance = np.where(is_wild, tame, coordinates.variance)
    return replace(
        coordinates, variance=variance, wild=np.flatnonzero(is_wild), needs_precision=True
    )


def on_support(problem: Problem, working: WorkingSet) -> Coordinates:
    """A classifier's coordinates, settled on the rows that are not far clear of the margin.

    A few such rows can hide from `settle_coordinates` that the columns cancel in all the others.
    """
    design, targets = problem.design, working.targets
    near = np.flatnonzero(working.residual * targets.y < tuning.CLEAR_MARGIN)
    if len(near) == 0:
        near = np.arange(len(targets.y))
    block = Block(working.source.take(working.position[near]), targets.y[near], None)
    support = Design(LocalDataset(block), design.fit_intercept, False)
    penalty = problem.penalty.times(design.data.n_rows / len(near))
    found = settle_coordinates(Problem(support, Task(targets.loss), penalty, problem.scale))
    variance = np.where(
        found.variance > 0, found.variance, problem.penalty.l2 + problem.penalty.l1**2
    )
    return replace(found, penalty=problem.penalty, variance=variance, wild=np.arange(len(variance)))
