"""Makes nearly feasible dual values feasible enough to prove something.

Rows with room in their intervals absorb the dual residual, by iterative refinement. The changes
are far below the dual values' last bits, so they go straight into the compensated sum. How they
were found does not matter to the proof: only their sizes and their sum do.
"""

from dataclasses import replace

import numpy as np

from shuffleprox import _core
from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import (
    DRIFT,
    HIGH,
    LOW,
    MAGNITUDE,
    ROUNDOFF,
    Certificate,
    Evidence,
    add_multipliers,
    certify,
    collinear_error,
    compensated,
    distances_to_walls,
    with_multipliers,
)
from shuffleprox._solver.constraints import Constraints
from shuffleprox._solver.piecewise import Piecewise
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.systems import ColumnSystem, column_squares
from shuffleprox._typing import Floats


def find_room(piecewise: Piecewise) -> tuple[Floats, Floats, Floats]:
    """How far each piece's dual value may move, the like for the penalty's curvature, and a ridge
    that keeps the system definite but absorbs nothing."""
    sub, own, dual = piecewise.subproblem, piecewise.own, piecewise.dual
    unit, count, held = sub.problem.unit, piecewise.n_own, piecewise.n_held
    low, high = piecewise.low.copy(), piecewise.high.copy()
    low[:count], high[:count] = own.low, own.high
    at_end = tuning.EFFECT_END_ROOM if sub.coordinates.has_effects else tuning.END_ROOM
    room = np.minimum(dual - low, high - dual)
    room = np.maximum(room, 0.0) + at_end * np.abs(dual)
    if sub.problem.task.loss.epsilon:  # a row in the tube can take either sign
        room[:count] += at_end * (own.high - own.low) / sub.problem.task.loss.lipschitz
    room[:count] = np.minimum(room[:count], piecewise.dual_room())
    if not sub.problem.task.loss.one_sided and (softness := sub.softness_of_pieces()) is not None:
        room[:count] = np.minimum(room[:count], unit / softness)
    if piecewise.walls is not None:  # an equality's multiplier can take either sign
        either = (low[count:held] < 0) * piecewise.walls.least_pull / sub.problem.n_rows
        room[count:held] = np.abs(dual[count:held]) + either * (dual[count:held] != 0)
    room[count:] *= unit / piecewise.spans()[count:]
    if (kinks := piecewise.kinks) is not None and (leeway := sub.coordinates.leeway) is not None:
        room[held:][(kinks.low * kinks.high < 0) & (leeway.reach[kinks.column] >= 0)] = 0.0
    least = ROUNDOFF**2 * room[:count].sum() * piecewise.scale() ** 2
    # The proximal term is no part of the problem, so it can absorb nothing.
    return room, unit * (piecewise.curvature - sub.proximal_weight * piecewise.damping), least


def find_give(piecewise: Piecewise, room: Floats) -> Floats:
    """A diagonal by which collinear columns take up what no dual values can balance."""
    give, collinear = np.zeros(len(piecewise.gradient)), piecewise.subproblem.coordinates.collinear
    if len(collinear):
        squares = column_squares(piecewise.rows, piecewise.row, room[: piecewise.n_own])
        give[collinear] = tuning.COLLINEAR_GIVE * squares[collinear]
    return give


def most_given(piecewise: Piecewise, evidence: Evidence) -> Floats:
    """By each coordinate, so that all the outputs stay within what the certificate forgives."""
    sub, most = piecewise.subproblem, np.zeros(len(piecewise.gradient))
    errors = collinear_error(sub.problem, evidence) / (2 * sub.problem.task.loss.n_outputs)
    errors = errors if sub.coordinates.columns is None else errors[sub.coordinates.columns]
    most[: len(errors)] = errors
    return most


def _factor(piecewise: Piecewise, progress: Progress) -> tuple[ColumnSystem, Floats, Floats] | None:
    """The least-squares system in which each piece moves in proportion to its room.

    With it come two parts of its diagonal: the penalty's, and what collinear columns give.
    """
    sub, (room, diagonal, ridge) = piecewise.subproblem, find_room(piecewise)
    count, held = piecewise.n_own, piecewise.n_held
    system = piecewise.system or piecewise.make_system(progress)
    system.may_be_rough = False
    if sub.coordinates.is_oblique:
        scaling = np.append(np.zeros(held - count), room[held:])
        root = piecewise.penalty_root(scaling, sub.problem.unit)
        system.dense = root.T @ root
    elif piecewise.lines is not None:
        diagonal += piecewise.kink_diagonal(room[count:])
    give = find_give(piecewise, room)
    if len(unproved := sub.coordinates.unproved):
        diagonal[unproved] += system.squares(room[:count])[unproved]
    return (system, diagonal, give) if system.factor(room[:held], diagonal + give + ridge) else None


class WallRepairs:
    """Changes to one output's multipliers, which are treated as the rows' dual values are."""

    def __init__(self, constraints: Constraints, multipliers: Floats, model: Floats) -> None:
        self.constraints, self.distance = constraints, distances_to_walls(constraints, model)
        self.untouched = np.where(constraints.is_equality, np.inf, constraints.admit(multipliers))
        self.least, self.most = (
            -self.untouched / (tuning.MAX_REPAIRS + 1),
            np.full_like(multipliers, np.inf),
        )

    def apply(self, change: Floats, sums: Floats) -> float:
        """Gives what that adds to the gap."""
        # On an empty column nothing else can balance a multiplier, so it must go to the last bit.
        is_gone = change <= -tuning.ALL_TAKEN * self.untouched
        self.least[is_gone] = self.most[is_gone] = 0.0
        change = np.where(is_gone, -self.untouched, np.clip(change, self.least, self.most))
        self.untouched[:] = np.inf
        add_multipliers(self.constraints, change, sums)
        return float(np.abs(change) @ self.distance)


def penalty_slope(piecewise: Piecewise, weights: Floats, sums: Floats) -> Floats:
    """The method's subgradient of the penalty, kept inside the L1 term's by the sum's errors."""
    sub, kinks = piecewise.subproblem, piecewise.kinks
    penalty, leeway = sub.coordinates.penalty.times(sub.problem.n_rows), sub.coordinates.leeway
    is_held = np.ones(len(weights)) if leeway is None else np.isnan(leeway.reach)
    slope = penalty.l2s * weights * is_held
    if kinks is not None:
        error = ROUNDOFF * (sums[DRIFT, :-1] + ROUNDOFF * sums[MAGNITUDE, :-1])
        inside = penalty.l1s - tuning.ERROR_MARGIN * error
        most = (inside.clip(0.0) * is_held)[kinks.column]
        dual = piecewise.dual[piecewise.n_held :]
        dual = np.where(kinks.low * kinks.high < 0, np.clip(dual, -most, most), dual)
        slope += np.bincount(kinks.column, dual, len(slope))
    if leeway is not None and leeway.is_collinear is not None:
        # Bounds that a null direction can leave must have multipliers of exactly 0.
        most_pull = sub.problem.n_rows * sub.problem.design.columns.size
        slope[leeway.is_collinear & (np.abs(slope) < tuning.FAINT_MULTIPLIER * most_pull)] = 0.0
    return np.append(slope, 0.0)


def _absorbable(piecewise: Piecewise, slope: Floats) -> Floats:
    """The least and the most that each coordinate may absorb.

    Under L1 alone, a slope beyond its limit would be charged to every weight. Of two equal columns
    whose limits nearly tie, the dearer must then take it all.
    """
    sub, limits = piecewise.subproblem, np.full((2, len(piecewise.gradient)), np.inf)
    coordinates, penalty = sub.coordinates, sub.coordinates.penalty
    if penalty.l2 == 0 and penalty.is_unlimited and coordinates.combinations is None:
        l1s = penalty.only(coordinates.columns).l1s * sub.problem.n_rows
        own = slope[:-1] if coordinates.columns is None else slope[coordinates.columns]
        room = np.array([l1s + own, l1s - own]).clip(0.0)
        limits[:, :-1] = np.where(l1s > 0, room / 2, np.inf)
    limits[0] *= -1
    return limits


def repair(
    piecewise: Piecewise, dual: Floats, trial: Certificate, progress: Progress
) -> Certificate:
    """The best certificate found. `dual` holds the working set's values, as they were scanned."""
    if (factored := _factor(piecewise, progress)) is None:
        return trial
    sub, (system, diagonal, give) = piecewise.subproblem, factored
    problem, working, model = sub.problem, sub.working, trial.model
    low, high = working.targets.intervals()
    dual = np.clip(dual, low, high)
    room = (1 - 4 * ROUNDOFF) * np.minimum(dual - low, high - dual)
    # A value at an end of its interval may cross it, if all of them then shrink a little.
    limit = np.maximum(room, np.abs(dual) / 2) / (tuning.MAX_REPAIRS + 1)
    predictions, sizes = working.source.multiply_precisely(model[None], working.position)
    softness = working.targets.softness()
    softness = np.zeros(len(dual)) if softness is None else softness
    epsilon, residual = problem.task.loss.epsilon, predictions[0] - working.targets.y
    distance = np.abs(residual - softness * dual - epsilon * np.sign(dual))
    distance += 4 * ROUNDOFF * (sizes[0] + softness * np.abs(dual) + epsilon)
    evidence = with_multipliers(problem, model, trial.evidence, trial.multipliers)
    best, evidence, spent, walls = trial, compensated(problem, evidence), np.zeros(len(dual)), None
    if problem.penalty.constraints is not None and trial.multipliers is not None:
        walls = WallRepairs(problem.penalty.constraints, trial.multipliers, model)
    slope, absorbed = penalty_slope(piecewise, model[:-1], evidence.sums), np.zeros(len(diagonal))
    given, most = np.zeros(len(give)), most_given(piecewise, evidence)
    absorbable, net = _absorbable(piecewise, slope), np.zeros(len(dual))
    for _ in range(tuning.MAX_REPAIRS):
        residual = sub.coordinates.gradient((evidence.sums[HIGH] + slope) + evidence.sums[LOW])
        move, change = system.solve(-(residual + absorbed + given), 0.0)
        absorbed += diagonal * move + (np.dot(system.dense, move) if np.ndim(system.dense) else 0.0)
        absorbed = absorbed.clip(*absorbable)
        given = np.clip(given + give * move, -most, most)
        if not np.isfinite(change).all():
            break
        if walls is not None:
            evidence.gap += walls.apply(change[piecewise.n_own :], evidence.sums)
        change = np.clip(sub.for_rows(change[: piecewise.n_own]), -limit, limit)
        _core.accumulate_precisely(working.source, working.position, change, evidence.sums)
        spent, net = spent + np.abs(change), net + change
        crosses = spent > room
        # One that is near an end has moved out by its net change at most, and by rounding.
        outward = (net * np.sign(dual))[crosses] + tuning.MAX_REPAIRS * ROUNDOFF * spent[crosses]
        excess = float((outward / np.abs(dual[crosses])).max(initial=0.0))
        gap = evidence.gap + float(spent @ (distance + softness / 2 * spent))
        if epsilon:  # a value that crosses 0 meets the tube's other side
            gap += 2 * epsilon * float(np.maximum(spent - np.abs(dual), 0.0).sum())
        mass = max(evidence.mass - spent.sum(), 0.0)
        repaired = replace(evidence, gap=gap, mass=mass)
        result = certify(problem, model, repaired, sub.coordinates.leeway, 1 - 1.01 * excess)
        if sub.goal.shortfall(result) < sub.goal.shortfall(best):
            best = result.shown_by(trial)
        # The rows' gap only grows from here, and after a sample another round can follow.
        is_hopeless = sub.is_sampled and gap > problem.n_rows * sub.goal.gap(trial.objective)
        if sub.goal.is_met(best) or is_hopeless:
            break
    return best
