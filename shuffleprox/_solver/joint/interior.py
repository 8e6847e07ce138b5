"""The interior-point method on the classes' subproblems, side by side."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from shuffleprox import _core
from shuffleprox._data.rows import Rows
from shuffleprox._solver.certificate import Certificate
from shuffleprox._solver.elimination import Lines
from shuffleprox._solver.free_columns import hold_on_bounds, with_free_repair
from shuffleprox._solver.interior import InteriorPoint, guess_residuals, make_job
from shuffleprox._solver.joint.members import Members, choose_members, of_class
from shuffleprox._solver.joint.repair import repair
from shuffleprox._solver.joint.systems import JointSystem, ThresholdSystem, WeightSystem
from shuffleprox._solver.newton import run
from shuffleprox._solver.piecewise import Piecewise, make_piecewise
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.shape import Shape
from shuffleprox._solver.subproblem import Outcome, Pieces, Status, Subproblem, screen
from shuffleprox._typing import Floats


def solve(method: InteriorPoint, sub: Subproblem, shape: Shape, progress: Progress) -> Outcome:
    members, n_rows = choose_members(sub), len(sub.working.chosen)
    by_rows = shape.with_columns(len(sub.coordinates.variance)).prefers_rows(n_rows)
    by_rows &= sub.coordinates.combinations is None
    parts = _parts(sub, members, by_rows)
    system = (ThresholdSystem if by_rows else WeightSystem)(members, parts, progress)
    whole = _side_by_side(sub._replace(working=members.working), system)
    if sub.softness and not sub.is_whole:
        softness, copies = np.zeros(len(whole.offset)), whole.copies
        softness[: whole.n_own] = sub.softness / members.working.targets.weights
        softness[: whole.n_own] /= 1.0 if copies is None else copies
        whole = whole._replace(softness=softness, centre=whole.dual.copy())
    factor, max_steps, is_sharp = method.limits(sub, whole.lines is not None)
    guess = system.pieces([guess_residuals(part) for part in parts])
    flat = np.concatenate(
        [
            block.start + part.subproblem.coordinates.flat(sub.problem.task.loss)
            for part, block in zip(parts, system.blocks, strict=True)
        ]
    )
    whole, job = make_job(whole, guess, parts[0].dual_room(), system, flat)
    status, move = run(
        _core.interior, whole._replace(subproblem=sub), job, factor, max_steps, progress
    )
    if not (np.isfinite(move).all() and np.isfinite(whole.dual).all()):
        return sub.unsolved()

    is_sharp &= status in (Status.SOLVED, Status.STALLED)
    outcomes = []
    for part, block, span, kinks in zip(
        parts, system.blocks, members.spans, system.kinks, strict=True
    ):
        part.dual[:] = np.concatenate([whole.dual[span], whole.dual[kinks]])
        is_active = np.concatenate([job.is_active[span], job.is_active[kinks]])
        if is_sharp:
            part.release(move[block], is_active, move[system.size :][members.row[span]])
        outcomes.append(
            part.outcome(status, move[block], is_active[part.n_held :] if is_sharp else None)
        )
    model = np.column_stack([outcome.model for outcome in outcomes])
    model[-1] -= model[-1].mean()  # the penalised weights stay as they were rounded
    loose = np.flatnonzero(sub.coordinates.is_loose)
    model[loose] -= model[loose].mean(axis=1, keepdims=True)
    multipliers = [each.multipliers for each in outcomes if each.multipliers is not None]
    dual = np.concatenate([outcome.dual for outcome in outcomes])
    is_screened = any(part.subproblem.coordinates is not sub.coordinates for part in parts)
    outcome = Outcome(
        status,
        model,
        members.flows(n_rows, dual),
        sum(outcome.overshoot for outcome in outcomes) / 2,
        partial(repair, system, dual),
        is_screened=is_screened,
        lacks_classes=not members.is_complete,
        multipliers=np.column_stack(multipliers) if multipliers else None,
    )
    # A system with a line for each row cannot reach the last bits that free columns need.
    return with_free_repair(outcome, sub, repair_columns) if by_rows else outcome


def repair_columns(sub: Subproblem, trial: Certificate, progress: Progress) -> Certificate:
    """For flows that another method found, on the few columns of the subproblem."""
    members = choose_members(sub)
    parts = list(map(hold_on_bounds, _parts(sub, members, False)))
    return repair(WeightSystem(members, parts, progress), members.working.dual, trial, progress)


def _parts(sub: Subproblem, members: Members, screens_each: bool) -> list[Piecewise]:
    rows, position = sub.place_rows(prefers_copy=True)
    parts = []
    for k, span in enumerate(members.spans):
        own = of_class(sub, members, k)
        placed = rows, position[members.row[span]]
        if screens_each and not sub.goal.is_exact:
            narrow = screen(sub.problem, sub.coordinates, own.centre, sub.breadth)
            if narrow is not sub.coordinates:
                parts.append(make_piecewise(own._replace(coordinates=narrow)))
                continue
        parts.append(make_piecewise(own, placed))
    return parts


def _stack_lines(lines: Sequence[Lines | None], blocks: Sequence[slice]) -> Lines | None:
    pairs = zip(lines, blocks, strict=True)
    found = [each._replace(column=each.column + block.start) for each, block in pairs if each]
    return Lines.stack(found) if found else None


def _side_by_side(sub: Subproblem, system: JointSystem) -> Piecewise:
    """The kernel reaches its rows only through the system."""
    parts, zeros = system.parts, np.zeros(system.n_rows)

    def pieces(name: str) -> Floats:
        return system.pieces([getattr(part, name) for part in parts])

    def coordinates(name: str) -> Floats:
        return np.concatenate([*(getattr(part, name) for part in parts), zeros])

    def variances(name: str) -> Floats | None:
        return parts[0].walls and np.concatenate([getattr(part, name) for part in parts])

    copies = [part.copies for part in parts if part.copies is not None]
    return Piecewise(
        sub,
        Pieces(*map(np.concatenate, zip(*(part.own for part in parts), strict=True))),
        None,
        None,
        Rows.of(np.empty((0, system.size + system.n_rows - 1))),
        None,
        _stack_lines([part.lines for part in parts], system.blocks),
        _stack_lines([part.squares for part in parts], system.blocks),
        pieces("offset"),
        pieces("low"),
        pieces("high"),
        pieces("dual"),
        None,
        None,
        np.concatenate(copies) if copies else None,
        coordinates("gradient"),
        coordinates("curvature"),
        coordinates("damping"),
        True,
        parts[0].objective,
        variances("least_variance"),
        variances("most_variance"),
    )
