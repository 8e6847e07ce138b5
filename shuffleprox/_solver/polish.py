"""From near a linear programme's solutions to exactly the one of least norm.

The interior-point method ends inside the optimal face, where the pieces at their kink define it.
Projecting onto those is Mehrotra and Ye's (1993) finite termination. If they leave directions free,
the point of least norm is a least-distance problem (Lawson and Hanson 1974, chapter 23).
"""

import numpy as np
from scipy.optimize import nnls

from shuffleprox._solver import tuning
from shuffleprox._solver.cholesky import Triangle
from shuffleprox._solver.piecewise import Piecewise
from shuffleprox._solver.rank import pivot, solve_lower
from shuffleprox._typing import Array, Floats


def polish(piecewise: Piecewise, move: Floats, is_active: Array) -> tuple[Floats, bool]:
    """The move to that solution if it is as good, and whether there was a choice."""
    residual, spans = piecewise.beyond_curve(move), piecewise.spans()
    if piecewise.softness is not None:  # a piece on its curve holds the model as a kink does
        room = np.minimum(piecewise.dual - piecewise.low, piecewise.high - piecewise.dual)
        is_active = is_active | (room * piecewise.softness > np.abs(residual))
    sub, is_near = piecewise.subproblem, np.abs(residual) < tuning.FARTHEST_ACTIVE * spans
    weight = (is_active & is_near) * (sub.problem.unit / spans) ** 2
    count, size = piecewise.n_own, len(move) - (not piecewise.has_intercept)
    gram = piecewise.rows.gram(weight[:count], piecewise.row)
    pull = piecewise.rows.combine((weight * residual)[:count], piecewise.row)
    if piecewise.lines is not None:
        lines = piecewise.lines.matrix(len(move))
        gram += (lines.T * weight[count:]) @ lines
        pull += (weight * residual)[count:] @ lines
    gram += np.diag((piecewise.curvature > 0) * (gram.diagonal() + piecewise.scale() ** 2))
    gram, is_linear = (
        gram[:size, :size],
        piecewise.softness is None and not piecewise.curvature.any(),
    )
    order, factor = pivot(gram, np.sqrt(gram.diagonal()), tuning.LEAST_ACTIVE_PIVOT)
    rank = factor.shape[1]
    fixed, free, triangle = order[:rank], order[rank:], factor[:rank]
    moved, directions = move.copy(), np.zeros((len(free), len(move)))
    directions[np.arange(len(free)), free] = 1.0
    if rank and is_linear:
        moved[fixed] -= Triangle(triangle.T)(pull[fixed])
    if rank and len(free):
        directions[:, fixed] = -solve_lower(triangle, factor[rank:].T, "T").T
    candidates = [moved]
    if len(free) and piecewise.squares is None:
        candidates.insert(0, moved + _least_norm(piecewise, moved, directions, weight == 0, spans))
    return first_as_good(piecewise, residual, move, candidates), len(free) > 0


def sides(piecewise: Piecewise) -> Floats:
    """The sign that each residual must keep, by its dual value."""
    return np.where(2 * piecewise.dual > piecewise.low + piecewise.high, 1.0, -1.0)


def first_as_good(
    piecewise: Piecewise, residual: Floats, move: Floats, candidates: list[Floats]
) -> Floats:
    sub = piecewise.subproblem
    noise = tuning.POLISH_SLACK * sub.goal.scale(sub.centre.objective) + sub.centre.granularity
    noise *= sub.problem.n_rows
    as_good = (each for each in candidates if _rise(piecewise, residual, move, each) <= noise)
    return next(as_good, move)


def _rise(piecewise: Piecewise, residual: Floats, move: Floats, moved: Floats) -> float:
    """Of the objective. A piece changes by its dual value times the shift, and by its gap."""
    shift, middle = piecewise.apply(moved - move), (move + moved) / 2
    slope = (piecewise.gradient + piecewise.curvature * middle) @ (moved - move)
    if piecewise.squares is not None:
        slope += piecewise.squares.multiply(middle) @ piecewise.squares.multiply(moved - move)
    gaps = _gaps(piecewise, residual + shift) - _gaps(piecewise, residual)
    return float(slope + piecewise.dual @ shift + gaps.sum())


def _gaps(piecewise: Piecewise, residual: Floats) -> Floats:
    """As piece_gap in loss.hpp. `make_feasible` mends a constraint that only rounding breaks."""
    softness = 0.0 if piecewise.softness is None else piecewise.softness
    below, above = piecewise.low - piecewise.dual, piecewise.high - piecewise.dual
    with np.errstate(over="ignore"):
        rise = residual / np.maximum(softness, tuning.LEAST_VARIANCE)
    rise = rise.clip(below, above)
    if piecewise.walls is not None:
        most = piecewise.walls.least_pull + abs(piecewise.dual[piecewise.n_own : piecewise.n_held])
        most = np.append(most, np.full(len(rise) - piecewise.n_held, np.inf))
        if piecewise.kinks is not None:
            most[piecewise.n_held - piecewise.n_own :] = (
                tuning.WALL * piecewise.subproblem.problem.n_rows * piecewise.kinks.size
                + abs(piecewise.dual[piecewise.n_held :])
            )
        rise[piecewise.n_own :] = np.clip(rise[piecewise.n_own :], -most, most)
    return rise * (residual - softness / 2 * rise)


def _least_norm(
    piecewise: Piecewise, move: Floats, directions: Floats, is_inactive: Array, spans: Floats
) -> Floats:
    """The step along those directions that leaves every piece on its side of its kink."""
    sub = piecewise.subproblem
    norm = sub.problem.design.columns.norm
    root = np.append(np.sqrt(np.where(norm > 0, norm, 1.0)), tuning.INTERCEPT_NORM)
    weights = np.append((sub.centre.model + piecewise.lift(move))[:-1], 0.0)
    orthogonal, triangle = np.linalg.qr((piecewise.lift(directions) * root).T)
    basis = solve_lower(triangle.T, directions)
    position = orthogonal.T @ (root * weights)
    if (radius := float(np.linalg.norm(position))) == 0:
        return 0 * move
    side = sides(piecewise) * is_inactive
    distance = (side * piecewise.beyond_curve(move)).clip(0.0)
    # Few pieces move at all, and a combination with no pattern shows which.
    probe = np.cos(np.arange(len(basis))) @ basis
    is_moved = abs(piecewise.apply(probe) * side) * sub.problem.unit > tuning.LEAST_SLOPE * spans
    moved, count = np.flatnonzero(is_moved), piecewise.n_own
    row, kinks = piecewise.own.row[moved[moved < count]], moved[moved >= count] - count
    part = piecewise._replace(row=row)
    slopes = np.array([part.apply(line) for line in np.ascontiguousarray(basis)])
    slopes = slopes[:, np.concatenate([np.arange(len(row)), len(row) + kinks])] * side[moved]
    distance, lengths = distance[moved], np.linalg.norm(slopes, axis=0)
    is_near = distance < 2 * radius * lengths
    # The shortest position + step with slopes' step >= limits.
    slopes, limits = slopes[:, is_near] / lengths[is_near], -distance[is_near] / lengths[is_near]
    step = -position
    if is_near.any():
        # The dual tells which limits bind, but the point that it gives has half the digits.
        system = np.vstack([slopes, (limits + position @ slopes) / radius])
        most_steps = tuning.NNLS_STEPS * sum(system.shape)
        binds = nnls(system, np.eye(len(system))[-1], maxiter=most_steps)[0] > 0
        for _ in range(2):  # the second mends the intercept, whose small norm costs digits
            step += np.linalg.lstsq(slopes.T[binds], (limits - step @ slopes)[binds])[0]
    return step @ basis
