"""Makes nearly feasible flows feasible enough to prove something, as ../repair.py does."""

from dataclasses import replace
from functools import partial

import numpy as np

from shuffleprox import _core
from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import (
    HIGH,
    LOW,
    ROUNDOFF,
    Certificate,
    certify,
    compensated,
    with_multipliers,
)
from shuffleprox._solver.joint.systems import JointSystem
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.repair import WallRepairs, find_give, find_room, most_given, penalty_slope
from shuffleprox._typing import Floats, Indices


def _opposed(slopes: Floats) -> Floats:
    """Flows balance only slopes that sum to 0 over the classes, so the heavier sign shrinks."""
    rising, falling = np.maximum(slopes, 0.0), np.maximum(-slopes, 0.0)
    up, down = rising.sum(axis=0), falling.sum(axis=0)
    kept = np.minimum(up, down)
    return rising * (kept / np.where(up, up, 1.0)) - falling * (kept / np.where(down, down, 1.0))


def _term_sizes(system: JointSystem, model: Floats, own: Indices) -> Floats:
    """At least each member's |u_k|."""
    working = system.members.working
    found = [
        working.source.multiply_precisely(model[None, :, k], working.position[span])
        for k, span in enumerate(system.members.spans)
    ]
    scores, sizes = np.concatenate(found, axis=-1)[:, 0]
    return np.abs(scores - scores[own] + 1) + 4 * ROUNDOFF * (sizes + sizes[own] + 1)


def _send(system: JointSystem, change: Floats, own: Indices, sums: Floats) -> None:
    """Add each change to its rival's compensated sum, and take it from its own class's."""
    members, source = system.members, system.members.working.source
    position, owner = members.working.position, members.output[own]
    by_owner = np.argsort(owner, kind="stable")
    cuts = np.searchsorted(owner[by_owner], np.arange(1, len(sums)))
    for lines, taken, sent in zip(sums, members.spans, np.split(by_owner, cuts), strict=True):
        _core.accumulate_precisely(source, position[taken], change[taken], lines)
        _core.accumulate_precisely(source, position[sent], -change[sent], lines)


def repair(
    system: JointSystem, dual: Floats, trial: Certificate, progress: Progress
) -> Certificate:
    """The best certificate found. `dual` holds the members' values, as they were scanned."""
    rooms, diagonals, ridges = zip(*map(find_room, system.parts), strict=True)
    room = np.maximum(system.pieces(rooms), tuning.LEAST_VARIANCE)
    members, parts, model = system.members, system.parts, trial.model
    problem, goal, row = parts[0].subproblem.problem, parts[0].subproblem.goal, system.row
    own = np.empty(system.n_rows, np.int64)  # the member that is each member's own class
    own[row[~members.is_rival]] = np.flatnonzero(~members.is_rival)
    weight, own = -members.working.targets.intervals()[0][own], own[row]
    mass = dual * members.is_rival
    total = np.bincount(row, mass)
    mass *= (weight / np.maximum(total, weight))[row]
    sizes = _term_sizes(system, model, own)
    evidence = with_multipliers(problem, model, trial.evidence, trial.multipliers)
    evidence, constraints, walls = compensated(problem, evidence), problem.penalty.constraints, []
    sums = evidence.sums.reshape(_core.N_SUM_LINES, *model.shape).transpose(2, 0, 1).copy()
    wanted = np.array(list(map(penalty_slope, parts, model[:-1].T, sums, strict=True)))
    slopes = _opposed(wanted)
    if constraints is not None and trial.multipliers is not None:
        slopes[:, constraints.columns] = wanted[:, constraints.columns]
        walls = list(
            map(partial(WallRepairs, constraints), trial.multipliers.T, model.T, strict=True)
        )
    best, absorbed, ridge = trial, np.zeros(system.size), np.concatenate(ridges)
    give, given = (
        np.concatenate(list(map(find_give, parts, rooms, strict=True))),
        np.zeros(system.size),
    )
    most, ridge = np.concatenate([most_given(part, evidence) for part in parts]), ridge + give
    if len(parts[0].subproblem.coordinates.free):  # the flows may span few of their directions
        scale = np.concatenate([part.scale() for part in parts])
        ridge += tuning.FREE_RIDGE * room[: len(dual)].max() * scale**2
    diagonal = np.concatenate(diagonals) + ridge
    (sent, spent), has_new_room = np.zeros((2, len(dual))), True
    for _ in range(tuning.MAX_REPAIRS):
        if has_new_room and not system.factor(room, diagonal):
            break
        residual = [
            part.subproblem.coordinates.gradient((lines[HIGH] + slope) + lines[LOW])
            for part, lines, slope in zip(parts, sums, slopes, strict=True)
        ]
        right = np.append(-(np.concatenate(residual) + absorbed + given), np.zeros(system.n_rows))
        move, change = system.solve(right, np.zeros(len(dual)))
        absorbed += system.penalty_product(move) - ridge * move[: system.size]
        given = np.clip(given + give * move[: system.size], -most, most)
        if not np.isfinite(change).all():
            break
        for k, wall in enumerate(walls):
            shift = parts[k].wall_lines().multiply(move[system.blocks[k]])
            evidence.gap += wall.apply(system.wall_scalings[k] * shift, sums[k])
        # A flow that cannot give what is asked of it is not asked again.
        least = -tuning.MOST_TAKEN * (mass + sent)
        is_drained = (change < least) & members.is_rival
        room[: len(dual)][is_drained], has_new_room = tuning.LEAST_VARIANCE, bool(is_drained.any())
        change = np.clip(change, least, weight[row]) * members.is_rival
        _send(system, change, own, sums)
        sent, spent = sent + change, spent + np.abs(change)
        # A row may send more than its weight, if all the flows then shrink a little.
        excess = float((np.bincount(row, mass + sent) / weight).max()) - 1
        excess = max(excess + 4 * len(parts) * ROUNDOFF, 0.0)
        repaired = replace(
            evidence,
            gap=evidence.gap + float(spent @ sizes),
            sums=sums.transpose(1, 2, 0).reshape(_core.N_SUM_LINES, -1),
            outflow=np.asarray(evidence.outflow)
            - np.bincount(members.output[own], spent, len(parts)),
        )
        result = certify(
            problem, model, repaired, parts[0].subproblem.coordinates.leeway, 1 - excess
        )
        if goal.shortfall(result) < goal.shortfall(best):
            best = result.shown_by(trial)
        if goal.is_met(best):
            break
    return best
