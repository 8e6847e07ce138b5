"""Block dual ascent; see joint_ascent.hpp."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from shuffleprox import _core
from shuffleprox._data.blocks import Block
from shuffleprox._data.moments import measure
from shuffleprox._data.rows import Rows
from shuffleprox._problem import Loss, Penalty, Targets
from shuffleprox._solver import tuning
from shuffleprox._solver.ascent import AscentJob, DualAscent, find_stretch, model_out
from shuffleprox._solver.cholesky import invert
from shuffleprox._solver.frame import Frame
from shuffleprox._solver.free_columns import with_free_repair
from shuffleprox._solver.joint.flows import Flows
from shuffleprox._solver.joint.interior import repair_columns
from shuffleprox._solver.joint.models import centred, find_terms
from shuffleprox._solver.newton import typical_size
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.subproblem import Outcome, Status, Subproblem
from shuffleprox._typing import Array, Floats, Indices


def ascend(method: DualAscent, sub: Subproblem, progress: Progress) -> tuple[Outcome, Floats]:
    """With the model as the sweeps left it, from which any more of them should go on."""
    targets, before, n_all = sub.working.targets, sub.working.dual, sub.problem.n_rows
    before = before.positive()
    rows, position = sub.place_rows(prefers_copy=False)
    penalty, job = method.prepare(sub, progress)
    n_classes = targets.loss.n_outputs
    job.proximal_weight[:] *= _class_masses(sub)
    frame = _local_frame(sub, rows, position)
    if frame is not None:
        model, gradient = frame.model_in(job.model), frame.gradient_in(job.dual_sum)
        job = job._replace(model=model, dual_sum=gradient, variance=frame.variance)
        assert frame.shift is not None
        rows = rows.shifted(frame.shift if rows.shift is None else rows.shift + frame.shift)
        if frame.basis is not None:
            rows = replace(frame, shift=rows.shift).take(rows, position)
            position = np.arange(len(position))
    status, flows = sweep(rows, position, targets, before, None, penalty, job, progress, n_all)
    weight = targets.weights
    if job.has_intercept:
        outside = job.dual_sum[-1] - _inflow(before, targets.y, n_classes)
        _balance(flows, targets.y, weight, outside * (not sub.is_whole))
    totals = flows.totals()
    stretch = 1.0
    if penalty.is_unlimited:
        stretch = find_stretch(
            totals, weight, lambda free: _margins(rows, position[free], targets.y[free], job.model)
        )
    reached = model_out(sub, job.model if frame is None else frame.model_out(job.model))
    model = centred(stretch * reached, sub.problem.penalty)
    has_room = totals < (1 - tuning.END_ROOM) * weight
    n_free = len(flows.mass) - int(np.count_nonzero(~has_room))
    mass = float(totals.sum()) / n_all / n_classes
    multipliers = job.constraints and job.constraints.multipliers
    outcome = Outcome(status, model, flows, n_free=n_free, mass=mass, multipliers=multipliers)
    return with_free_repair(outcome, sub, repair_columns), reached


def sweep(
    rows: Rows,
    position: Indices,
    targets: Targets,
    flows: Flows,
    each: Loss | None,
    penalty: Penalty,
    job: AscentJob,
    progress: Progress,
    n_all: int,
) -> tuple[Status, Flows]:
    """The new flows. `each` is None, or the loss of each class against the rest."""
    found = Flows.none(len(position))

    def allocate(count: int) -> tuple[Array, Floats]:
        found.rival, found.mass = np.empty(count, np.int32), np.empty(count)
        return found.rival, found.mass

    problem = (rows, penalty, position, targets, flows, each)
    status, visits = _core.ascend_jointly(*problem, job, progress.poll, found.start, allocate)
    progress.spend(visits / n_all)
    return Status(status), found


def _class_masses(sub: Subproblem) -> Floats:
    """Beside their mean. The loss's curvature in a class's weights goes by its flows."""
    task, outflow = sub.problem.task, np.asarray(sub.centre.evidence.outflow)
    masses = task.class_shares
    if outflow.any():
        masses = outflow + tuning.LEAST_OUTFLOW * outflow.sum() * masses
    return (masses / masses.mean()) ** tuning.MASS_POWER


def _local_frame(sub: Subproblem, rows: Rows, position: Indices) -> Frame | None:
    """On narrow data, the centre and scales of the rows near a tie, which have the curvature.

    A plain L2 penalty is blind to a rotation, so it also gets their principal axes.
    """
    working, problem = sub.working, sub.problem
    if rows.n_columns > tuning.NARROW_COLUMNS:
        return None
    lead, weight = np.abs(working.residual), np.zeros(rows.n_rows)
    width = max(typical_size(lead, tuning.NEAR_SHARE), tuning.LEAST_NEAR_WIDTH)
    weight[position] = 1 / (1 + np.minimum(lead / width, tuning.FARTHEST_BOUND) ** 2)
    if working.targets.weight is not None:
        weight[position] *= working.targets.weight
    fits = 8 * len(position) * rows.n_columns <= problem.design.data.copy_budget
    is_plain = problem.penalty.is_smooth and problem.penalty.factor is None
    rotates = is_plain and fits and rows.n_columns <= tuning.MAX_ROTATED_COLUMNS
    moments = measure(Block(rows.shifted(None), weight, weight), rotates)
    mean = moments.mean - (0.0 if rows.shift is None else rows.shift)
    # Centring fills a sparse column, so there it is for those that are mostly filled.
    is_filled = rotates or not rows.is_sparse or mean**2 > moments.variance()
    shift = mean * (problem.design.fit_intercept & is_filled)
    if not rotates:
        l1 = problem.penalty.only(sub.coordinates.columns).l1s
        variance = moments.variance() + (mean - shift) ** 2 + l1**2
        if problem.penalty.constraints is not None:  # which may need a constant column's weight
            variance[variance == 0] = variance.mean()
        return Frame(variance, shift)
    covariance = moments.scatter / moments.weight + np.outer(mean - shift, mean - shift)
    # With its largest entries first, a graded matrix keeps its small eigenvalues.
    order = np.argsort(-covariance.diagonal())
    variance, axes = np.linalg.eigh(covariance[np.ix_(order, order)])
    basis = axes[np.argsort(order)]
    # Along an axis on which the columns cancel, their rounding errors must not move the model.
    noise = (tuning.FINEST_AXIS * problem.design.columns.size) ** 2 @ basis**2
    return Frame(np.abs(variance) + noise, shift, basis, basis.T)


def _inflow(flows: Flows, labels: Array, n_classes: int) -> Array:
    """What each class takes in, less what it sends out."""
    taken = np.bincount(flows.rival, flows.mass, n_classes)
    return taken - np.bincount(labels[flows.row], flows.mass, n_classes)


def _balance(flows: Flows, labels: Array, weight: Floats, outside: Floats) -> None:
    """Make each class send out what it takes in, as free intercepts require.

    Each row's shares are tilted by one factor for each class, found by Newton's method. Only rows
    that tie between classes move, which costs the bound next to nothing.
    """
    n_classes, kept = len(outside), weight - flows.totals()
    is_tied = np.diff(flows.start) + (kept > tuning.END_ROOM * weight) > 1
    at, tied = np.flatnonzero(is_tied[flows.row]), np.flatnonzero(is_tied)
    excess, limit = outside + _inflow(flows, labels, n_classes), flows.mass.sum()
    # One entry for each flow of a tied row, and one for what the row keeps.
    row = np.concatenate([np.searchsorted(tied, flows.row[at]), np.arange(len(tied))])
    output, weight = np.concatenate([flows.rival[at], labels[tied]]), weight[tied]
    shares = np.concatenate([flows.mass[at], np.maximum(kept[tied], 0.0)])
    wanted = np.bincount(output, shares, n_classes) - excess
    table = sp.csr_array((shares / np.sqrt(weight)[row], (row, output)), (len(tied), n_classes))
    ties = (table.T @ table).toarray()
    np.fill_diagonal(ties, 0.0)
    degree = ties.sum(axis=1)
    inverse = invert(np.diag(degree + tuning.RIDGES[1] * (degree + limit)) - ties)
    for _ in range(tuning.MAX_BALANCING_STEPS):
        if inverse is None or np.abs(excess).max() <= tuning.BALANCED_FLOWS * limit:
            break
        tilt = inverse(excess)
        shares *= np.exp(-np.clip(tilt - tilt[degree.argmax()], -1.0, 1.0))[output]
        shares *= (weight / np.bincount(row, shares, len(tied)))[row]
        excess = np.bincount(output, shares, n_classes) - wanted
    flows.mass[at] = shares[: len(at)]


def _margins(rows: Rows, chosen: Indices, labels: Array, model: Floats) -> Floats:
    """How far each row's own score exceeds the best of the others."""
    margins = np.empty(len(chosen))
    for some, terms in find_terms(rows, chosen, labels, model):
        terms[np.arange(len(terms)), labels[some]] = -np.inf
        margins[some] = -terms.max(axis=1)
    return margins
