"""Settles the coordinates before any method runs: scales, rank, and what the loss alone holds."""

import math
from dataclasses import replace

import numpy as np

from shuffleprox._data.blocks import Block, LocalDataset
from shuffleprox._problem import Task
from shuffleprox._solver import tuning
from shuffleprox._solver.absorbed import can_absorb
from shuffleprox._solver.certificate import ROUNDOFF, Leeway
from shuffleprox._solver.cholesky import cholesky_cost
from shuffleprox._solver.coordinates import Coordinates, anchored
from shuffleprox._solver.design import Design
from shuffleprox._solver.effects import find_levels
from shuffleprox._solver.implied import implied_bounds
from shuffleprox._solver.problem import Problem
from shuffleprox._solver.rank import Basis, find_absorbed_basis, find_basis, solve_lower
from shuffleprox._solver.working_set import WorkingSet
from shuffleprox._typing import Array, Floats, Indices


def settle_coordinates(problem: Problem, most_l1_ridge: float = math.inf) -> Coordinates:
    design, penalty = problem.design, problem.penalty
    data, plain = design.data, design.columns.plain
    is_level = None if problem.task.loss.one_sided else find_levels(design)
    coordinates = Coordinates(
        penalty, plain.variance, plain.shift, has_effects=is_level is not None
    )
    n_rows, n_columns = data.n_rows, data.n_columns
    ridge = _ridge(problem, most_l1_ridge)
    is_weak = ridge <= n_rows * design.columns.largest_variance / tuning.MOST_CONTRAST
    if not np.any(is_weak):
        return coordinates

    coordinates = _with_leeway(problem, coordinates)
    penalty, leeway = coordinates.penalty, coordinates.leeway
    is_unpenalised = penalty.l1 == penalty.l2 == 0
    most = tuning.MAX_SPARSE_RANK_COLUMNS if data.is_sparse else tuning.MAX_RANK_COLUMNS
    if is_level is not None and penalty.is_absent and _should_absorb(design, is_level):
        basis = find_absorbed_basis(design, is_level)
        coordinates = _in_basis(problem, coordinates, basis, True)
    elif penalty.factor is not None:
        coordinates = _with_factors(
            problem, coordinates, np.asarray(ridge), np.asarray(is_weak), most
        )
    elif n_columns <= min(most, max(data.n_weighted, tuning.MAX_EXACT_COLUMNS * penalty.is_absent)):
        basis = find_basis(design, 0.0 if is_unpenalised else ridge)
        coordinates = _in_basis(problem, coordinates, basis, is_unpenalised)
    if not problem.task.loss.one_sided:
        return (
            coordinates if leeway is None else _with_constants(problem, coordinates, leeway.reach)
        )
    if not problem.task.loss.is_joint and (bounds := implied_bounds(problem)) is not None:
        leeway = coordinates.leeway or Leeway(np.full(n_columns, np.nan))
        coordinates = replace(coordinates, leeway=leeway._replace(bounds=bounds))
    return _tamed(problem, coordinates)


def _with_leeway(problem: Problem, coordinates: Coordinates) -> Coordinates:
    """With what is known, before any basis, of the columns that the penalty does not hold."""
    columns, penalty = problem.design.columns, problem.penalty
    is_classifier = problem.task.loss.one_sided
    if is_classifier and penalty.factor is None:
        return coordinates
    is_free = _is_below_rounding(problem, columns.size)
    if is_classifier:  # whose huge cells have implied bounds instead
        assert penalty.factor is not None
        is_free &= penalty.factor <= ROUNDOFF * penalty.factor.max()
    elif (is_free | ~columns.varies).all() and _is_negligible(problem):
        penalty, is_free[:] = penalty._replace(l1=0.0, l2=0.0, factor=None), True
    # Weights can move no further than this along any direction that is not collinear.
    reach = np.where(is_free, 1 / (ROUNDOFF * math.sqrt(problem.n_rows) * columns.size), np.nan)
    is_wide = problem.n_columns >= problem.design.data.n_weighted
    leeway = Leeway(reach, is_free if is_wide else None) if is_free.any() else None
    return replace(coordinates, penalty=penalty, leeway=leeway, norm=columns.norm)


def _with_constants(problem: Problem, coordinates: Coordinates, reach: Floats) -> Coordinates:
    """A constant column follows the intercept, unless a constraint needs its weight."""
    columns, leeway = problem.design.columns, coordinates.leeway
    constraints = problem.penalty.constraints
    assert leeway is not None
    is_constant = ~columns.varies & (reach >= 0)
    # One too small to square may or may not be 0.
    fixed = np.where(columns.size > tuning.LEAST_SIZE, 0.0, np.inf)
    if constraints is not None and is_constant[constraints.columns].any():
        is_needed = np.zeros(len(reach), bool)
        is_needed[constraints.columns] = is_constant[constraints.columns]
        fixed = np.where(is_needed & (fixed == 0), reach, fixed)
        is_collinear = is_needed if leeway.is_collinear is None else is_needed | leeway.is_collinear
        leeway = leeway._replace(is_collinear=is_collinear)
    reach = np.where(is_constant, fixed, leeway.reach)
    return replace(coordinates, leeway=leeway._replace(reach=reach))


def _with_factors(
    problem: Problem, plain: Coordinates, ridge: Floats, is_weak: Array, most: int
) -> Coordinates:
    """A basis among the columns whose penalty is weak, or else among those that have none."""
    design, leeway = problem.design, plain.leeway
    is_free = np.zeros(len(ridge), bool) if leeway is None else leeway.reach >= 0
    most = min(most, design.data.n_weighted)
    is_narrow = len(ridge) <= most and not plain.has_effects
    among = np.flatnonzero(is_weak if is_narrow else is_free)
    if len(among) == 0:
        return plain
    if len(among) > most or len(among) * len(ridge) > tuning.MOST_ABSORBED:
        return replace(plain, leeway=leeway and leeway._replace(is_collinear=is_free))
    is_all = len(among) == len(ridge)
    basis = find_basis(design, ridge * ~is_free, None if is_all else among)
    result = _with_basis(design, plain, basis)
    if result.is_oblique and not is_narrow:  # which would take a dense matrix
        result = plain
    result = replace(result, basis=basis if is_all else None)
    if leeway is None:
        return result
    is_collinear = np.count_nonzero(basis.null[:, :-1], axis=0) > 0
    leeway = leeway._replace(is_collinear=is_collinear if len(basis.null) else None)
    if len(basis.null) and plain.penalty.is_unlimited:
        result = replace(result, kept_null=_orthonormal(basis.null, plain))
    return replace(result, leeway=leeway)


def _orthonormal(null: Floats, plain: Coordinates) -> Floats:
    assert plain.norm is not None
    null = anchored(null, plain.shift)
    triangle = np.asarray(np.linalg.qr((null[:, :-1] * np.sqrt(plain.norm)).T, "r"))
    return solve_lower(triangle.T, null)


def _should_absorb(design: Design, is_level: Array) -> bool:
    """That takes a copy of all the rows, which on tall data costs more than a dense matrix."""
    n_rows, n_columns = design.data.n_weighted, design.data.n_columns
    cost = tuning.ABSORBING_COST * n_rows * design.row_size
    is_dear = n_columns > tuning.MAX_SPARSE_RANK_COLUMNS or cholesky_cost(n_columns) > cost
    most_rows = max(
        design.data.copy_budget / tuning.ROW_OVERHEAD_BYTES, tuning.EFFECT_ROWS * n_columns
    )
    return (
        n_columns > tuning.NARROW_COLUMNS
        and is_dear
        and n_rows <= most_rows
        and can_absorb(is_level)
    )


def _is_below_rounding(problem: Problem, size: Floats) -> Array:
    """Whether the penalty is, on columns of those sizes."""
    l1, l2 = problem.penalty.l1s, problem.penalty.l2s
    return (l1 <= ROUNDOFF * size) & (l2 * problem.unit <= ROUNDOFF**3 * size**2)


def _is_negligible(problem: Problem) -> bool:
    """Whether the penalty is below rounding in ordinary rows too, and not only beside huge ones."""
    if problem.penalty.l1 + problem.penalty.l2 == 0:
        return True
    rows = problem.design.few_rows.matrix()
    sizes = abs(rows.data if problem.design.data.is_sparse else rows[rows != 0])
    return bool(_is_below_rounding(problem, sizes[sizes > 0].min(initial=np.inf)).all())


def _with_basis(design: Design, plain: Coordinates, basis: Basis) -> Coordinates:
    # Fixed effects may have too many null directions to list, so they keep them all.
    drops_null = plain.penalty.is_absent and not plain.has_effects
    columns = basis.kept if drops_null else np.union1d(basis.kept, basis.redundant)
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


def _ridge(problem: Problem, most_for_l1: float = math.inf) -> Floats | float:
    """About what the penalty adds to the diagonal of a Gram matrix."""
    n_rows, penalty = problem.n_rows, problem.penalty
    squares = n_rows * penalty.l1s * penalty.l1s
    for_l1 = np.minimum(squares, most_for_l1)
    return n_rows * (penalty.l2s * problem.unit + for_l1)


def _in_basis(problem: Problem, plain: Coordinates, basis: Basis, is_free: bool) -> Coordinates:
    design, rank = problem.design, basis.rank if is_free else None
    result = replace(_with_basis(design, plain, basis), rank=rank)
    if is_free or len(basis.combinations):
        result = replace(result, basis=basis)
    if not is_free or plain.leeway is None or plain.norm is None:
        return result
    reach = plain.leeway.reach if basis.reach is None else basis.reach
    if len(basis.null) == 0:
        return replace(result, leeway=Leeway(reach))
    if not plain.penalty.is_absent:
        is_collinear = np.count_nonzero(basis.null[:, :-1], axis=0) > 0
        reach = np.where(is_collinear, plain.leeway.reach, reach)
        return replace(result, leeway=Leeway(reach, is_collinear))
    reach = reach.copy()
    reach[basis.redundant] = 0.0
    if plain.has_effects:
        return replace(result, leeway=Leeway(reach), redundant=basis.redundant)
    return replace(result, null=_orthonormal(basis.null, plain), leeway=Leeway(reach))


def _opposed_squares(block: Block, task: Task, columns: Indices, centre: Floats) -> Array:
    """The sums of squares of the entries that resist a rise in each weight, and a fall.

    For a joint task they are those of each class.
    """
    used = block.weighted_rows()
    targets = task.targets(block.y[used], block.weights_at(used))
    signed = block.rows.some_columns(columns, used) - centre
    signed *= 1.0 if targets.weight is None else np.sqrt(targets.weight)[:, None]
    if task.loss.is_joint:
        return np.array([np.bincount(targets.y, x * x, task.loss.n_outputs) for x in signed.T]).T
    signed *= targets.y[:, None]
    return np.array([(side(signed, 0.0) ** 2).sum(axis=0) for side in (np.minimum, np.maximum)])


def _tamed(problem: Problem, coordinates: Coordinates) -> Coordinates:
    """A classifier can leave a huge cell far on its own side of the margin, where it costs nothing.

    Such a cell must not set its column's scale.
    """
    design, columns = problem.design, coordinates.columns
    suspects, centre, spread = design.shared("suspects", design.dominated_columns)
    if len(suspects) == 0:
        return coordinates
    squares = design.data.fold(_opposed_squares, problem.task, suspects, centre)
    # Among several classes, one can leave its huge cells clear if the others have none.
    is_joint = problem.task.loss.is_joint
    opposed = np.sort(squares, axis=0)[:-1].sum(axis=0) if is_joint else squares.min(axis=0)
    tame, most = np.full((2, problem.n_columns + len(coordinates.variance)), np.inf)
    ridge = np.broadcast_to(_ridge(problem) / problem.n_rows, problem.n_columns)[suspects]
    tame[suspects] = np.maximum(opposed / problem.n_rows + ridge, spread**2)
    if is_joint:  # no cell resists a move that the classes which tie in its row all share
        most[suspects] = tuning.MOST_CONTRAST * np.maximum(ridge, spread**2)
    places = np.arange(len(coordinates.variance))
    if columns is not None:  # the combinations follow them
        places = np.append(columns, problem.n_columns + places[len(columns) :])
    is_wild = coordinates.variance > tuning.MOST_CONTRAST * tame[places]
    variance = np.where(is_wild, tame[places], np.minimum(coordinates.variance, most[places]))
    if not is_wild.any():
        return replace(coordinates, variance=variance)
    needs_precision = coordinates.needs_precision or not is_joint
    wild = np.flatnonzero(is_wild)
    return replace(coordinates, variance=variance, wild=wild, needs_precision=needs_precision)


def with_twins_apart(problem: Problem) -> Coordinates | None:
    """Coordinates that tell nearly equal columns apart, or None if there are no such columns.

    An L1 term usually makes that needless, but it has no curvature between two that it keeps.
    """
    design, columns = problem.design, problem.design.columns
    if not len(find_basis(design, 0.0).combinations):
        return None
    least = float(columns.plain.variance[columns.varies].min())
    return settle_coordinates(problem, tuning.TWIN_RIDGE * least)


def on_support(problem: Problem, working: WorkingSet, leeway: Leeway | None) -> Coordinates:
    """A classifier's coordinates, settled on the rows that are not far clear of the margin.

    A few such rows can hide from `settle_coordinates` that the columns cancel in all the others.
    """
    design, targets = problem.design, working.targets
    task, clearance = Task(targets.loss), working.residual * targets.y
    if targets.loss.is_joint:
        task, clearance = Task.joint(problem.task.class_shares), working.residual
    near = np.flatnonzero(clearance < tuning.CLEAR_MARGIN)
    if len(near) == 0:
        near = np.arange(len(targets.y))
    block = Block(working.source.take(working.position[near]), targets.y[near], None)
    support = Design(LocalDataset(block), design.fit_intercept, False)
    penalty = problem.penalty.times(design.data.n_rows / len(near))
    found = settle_coordinates(Problem(support, task, penalty, problem.scale))
    least = np.max(problem.penalty.l2s + problem.penalty.l1s**2)
    variance = np.where(found.variance > 0, found.variance, least)
    wild = np.arange(len(variance))
    return replace(found, penalty=problem.penalty, variance=variance, wild=wild, leeway=leeway)
