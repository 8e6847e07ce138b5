"""The objective of a model, and a bound on its distance from the optimum.

It trusts no method: any model and any dual values give a true bound, if perhaps a useless one.
docs/certificate.md has the proof, whose steps are numbered here.
"""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from shuffleprox import _core
from shuffleprox._data.blocks import Block
from shuffleprox._data.rows import Rows
from shuffleprox._problem import Penalty, Targets, Task
from shuffleprox._solver import tuning
from shuffleprox._solver.constraints import Constraints
from shuffleprox._solver.problem import Problem
from shuffleprox._typing import Array, Floats

if TYPE_CHECKING:
    from shuffleprox._solver.joint.flows import Flows

ROUNDOFF = 2.0**-53
# Columns count as collinear where they cancel to within this share of their entries.
COLLINEAR = 8 * ROUNDOFF
# A constraint counts as blind to them where it cancels to within this share of its entries, which
# are often differences of means.
COLLINEAR_LINES = 2.0**-33
HIGH, LOW, MAGNITUDE, DRIFT = range(_core.N_SUM_LINES)


def add_sums(first: Floats, second: Floats) -> Floats:
    """Two plain sums, or two compensated ones."""
    sums = first + second
    if sums.ndim == 2:
        taken = sums[HIGH] - first[HIGH]
        sums[DRIFT] += np.abs(sums[LOW])
        sums[LOW] += (first[HIGH] - (sums[HIGH] - taken)) + (second[HIGH] - taken)
        sums[DRIFT] += np.abs(sums[LOW])
    return sums


def total_of(sums: Floats) -> Floats:
    return sums if sums.ndim == 1 else sums[HIGH] + sums[LOW]


@dataclass
class Evidence:
    """What a scan of some rows adds up; see RowTotals and SumLine in kernels.hpp."""

    loss: float
    gap: float
    mass: float
    exposure: float
    n_violators: int
    depth: int  # 0 if the scan was compensated
    least_shift: float
    most_shift: float
    sums: Floats  # of a_i [x_i, 1]: one line if plain, four if compensated
    outflow: Floats | float = 0.0  # a joint problem's mass by class; its lines of sums are flat
    pulls: Floats | float = 0.0  # the sizes of the constraints' terms, which MAGNITUDE leaves out

    def __add__(self, other: Evidence) -> Evidence:
        return Evidence(
            self.loss + other.loss,
            self.gap + other.gap,
            self.mass + other.mass,
            self.exposure + other.exposure,
            self.n_violators + other.n_violators,
            self.depth and max(self.depth, other.depth) + 1,
            max(self.least_shift, other.least_shift),
            min(self.most_shift, other.most_shift),
            add_sums(self.sums, other.sums),
            self.outflow + other.outflow,
        )

    @property
    def dual_sum(self) -> Floats:
        return total_of(self.sums)


class Leeway(NamedTuple):
    """What the loss alone says of the weights that no penalty holds (step 4)."""

    # The most that a weight can move, per unit of sum s_i |change in prediction i|; NaN where the
    # penalty holds it. A classifier's loss sets no such limit.
    reach: Floats
    is_collinear: Array | None = None  # columns that may be changed by COLLINEAR of their entries
    bounds: tuple[Floats, Floats] | None = None  # that the optimum obeys; see implied.py


class Certificate(NamedTuple):
    """The objective exceeds the optimum by at most gap + share * objective + rounding."""

    model: Floats
    objective: float
    gap: float
    share: float  # apart, as outliers in y inflate the objective but not the gap
    rounding: float  # from errors in the residuals
    granularity: float  # how much the model's last bits can change the objective
    evidence: Evidence  # of the rows
    multipliers: Floats | None = None  # of the constraints

    @property
    def bound(self) -> float:
        return min(self.objective, self.gap + self.share * self.objective) + self.rounding

    def shown_by(self, other: Certificate) -> Certificate:
        """With the other's rows and multipliers, from which the next round goes on."""
        return self._replace(evidence=other.evidence, multipliers=other.multipliers)

    def carried_to(self, other: Certificate) -> Certificate:
        """The other model, with what this certificate proves of the optimum."""
        rise = max(other.objective - self.objective, 0.0) + self.rounding
        return other._replace(gap=self.gap + rise, share=self.share)


def new_sums(size: int, is_precise: bool) -> Floats:
    return np.zeros((_core.N_SUM_LINES, size) if is_precise else size)


def class_doubts(task: Task) -> Floats:
    """How far each class's scores may yet move, beside the largest's: few rows hold a rare one."""
    return np.minimum(
        (task.positive_share / task.class_shares) ** tuning.DOUBT_POWER, tuning.MOST_DOUBT
    )


def scan_jointly(
    rows: Rows,
    task: Task,
    targets: Targets,
    model: Floats,
    is_precise: bool,
    flows: Flows | None = None,
    resolution: float = math.inf,
) -> tuple[Evidence, Floats, Array, Array]:
    """The evidence, and each row's `lead`, `top` and `violated`; see JointScanJob."""
    shape, n_classes = model.shape, model.shape[1]
    if is_precise:  # which the kernel does one whole class after another
        model, shape = model.T, (n_classes, _core.N_SUM_LINES, len(model))
    sums: Floats = np.zeros(shape)
    outflow, lead = np.zeros(n_classes), np.zeros(rows.n_rows)
    top, violated = targets.y.copy(), np.zeros(rows.n_rows, bool)
    model = np.ascontiguousarray(model)
    outputs = (sums, outflow, flows, lead, top, resolution, violated)
    totals = _core.scan_jointly(rows, targets, model, class_doubts(task), *outputs)
    sums = sums.transpose(1, 2, 0).reshape(_core.N_SUM_LINES, -1) if is_precise else sums.ravel()
    return Evidence(**totals, sums=sums, outflow=outflow), lead, top, violated


def scan_afresh(block: Block, task: Task, model: Floats, is_precise: bool = False) -> Evidence:
    """The evidence of a model that comes with no dual values: its subgradients stand in."""
    targets = task.targets(block.y, block.weight)
    if task.loss.is_joint:
        return scan_jointly(block.rows, task, targets, model, is_precise)[0]
    sums = new_sums(len(model), is_precise)
    return Evidence(**_core.scan(block.rows, targets, model, sums), sums=sums)


def sum_subgradients(block: Block, task: Task, model: Floats) -> Floats:
    return scan_afresh(block, task, model).sums.reshape(model.shape)


def evaluate(problem: Problem, model: Floats, accuracy: float = 1e-10) -> Certificate:
    """A model's objective to about that relative accuracy, with what little it proves alone."""
    for is_precise in (False, True):
        evidence = problem.design.data.fold(scan_afresh, problem.task, model, is_precise)
        result = certify(problem, model, evidence)
        if not result.rounding > accuracy * result.objective:
            break
    return result


def summation_error(problem: Problem) -> float:
    """The relative error of a sum of positive terms over the rows and the columns."""
    data, n_outputs = problem.design.data, problem.task.loss.n_outputs
    return (252 + (data.n_columns + 4) * n_outputs + len(data.starts)) * ROUNDOFF


def compensated(problem: Problem, evidence: Evidence) -> Evidence:
    """A copy to which more terms can be added precisely. Plain sums keep their error bounds."""
    sums = evidence.sums.copy()
    if sums.ndim == 1:
        magnitude = _sum_of_sizes(problem, evidence) * np.append(problem.design.columns.size, 1.0)
        magnitude = magnitude.repeat(problem.task.loss.n_outputs)
        sums = np.array([sums, 0 * sums, magnitude, evidence.depth / 3 * magnitude])
    return replace(evidence, sums=sums)


def add_multipliers(constraints: Constraints, multipliers: Floats, sums: Floats) -> Floats:
    """A constraint counts as a row with no intercept. The sums are one output's, compensated.

    Gives the sizes of each column's new terms.
    """
    intercept, magnitude = sums[:, -1].copy(), sums[MAGNITUDE].copy()
    sums[MAGNITUDE] = 0.0
    _core.accumulate_precisely(constraints.rows, None, np.ascontiguousarray(multipliers), sums)
    pulls = sums[MAGNITUDE, :-1].copy()
    sums[DRIFT, :-1] += ROUNDOFF * pulls
    sums[MAGNITUDE], sums[:, -1] = magnitude, intercept
    return pulls


def distances_to_walls(constraints: Constraints, model: Floats) -> Floats:
    """At least how far each line is from its limit."""
    excess, sizes = constraints.excess(model[:-1])
    return np.abs(excess) + 2 * ROUNDOFF * sizes


def with_multipliers(
    problem: Problem, model: Floats, evidence: Evidence, multipliers: Floats | None
) -> Evidence:
    """The rows' evidence, with that of any constraints."""
    if (constraints := problem.penalty.constraints) is None or multipliers is None:
        return evidence
    evidence, multipliers = compensated(problem, evidence), constraints.admit(multipliers)
    for k, own in enumerate(lines := np.atleast_2d(multipliers.T)):
        sums = evidence.sums[:, k :: len(lines)].copy()
        evidence.pulls = evidence.pulls + add_multipliers(constraints, own, sums)
        evidence.sums[:, k :: len(lines)] = sums
    evidence.gap += float(np.vdot(np.abs(multipliers), distances_to_walls(constraints, model)))
    return evidence


def _curved_slope(problem: Problem, evidence: Evidence) -> float:
    """At least the root mean square of a curved loss's slopes, and of its dual values."""
    roots = math.sqrt(abs(evidence.loss)) + math.sqrt(abs(evidence.gap))
    return 1.01 * math.sqrt(2 / problem.n_rows / problem.task.loss.softness) * roots


def _sum_of_sizes(problem: Problem, evidence: Evidence) -> float:
    """By Cauchy-Schwarz, the sum of |a_i x_ij| is at most this times column j's size."""
    loss, n_rows = problem.task.loss, problem.n_rows
    sizes = math.sqrt(n_rows * loss.lipschitz * evidence.mass)
    return min(sizes, n_rows * _curved_slope(problem, evidence)) if loss.softness else sizes


def plain_share(problem: Problem, evidence: Evidence, leeway: Leeway) -> float:
    """About the least share of the objective that plain sums leave unproved in step 4."""
    if problem.task.loss.one_sided:
        return float((leeway.reach >= 0).any())
    noise = 3 * evidence.depth * ROUNDOFF * _sum_of_sizes(problem, evidence)
    leftover = noise * float(np.nansum(leeway.reach * problem.design.columns.size))
    return 2 * leftover / problem.task.loss.usual(problem.unit).least_slope


def _balanced_sums(problem: Problem, evidence: Evidence) -> tuple[Floats, Floats, float, float]:
    """Steps 1 and 2: the dual sum v, once the dual values of one sign have shrunk by a share so
    that they add up to exactly 0. It is known to within size * noise.

    Returns v, size, noise and the share.
    """
    columns, sums, total = problem.design.columns, evidence.sums, evidence.dual_sum
    if sums.ndim == 1:
        noise = 1.01 * evidence.depth * ROUNDOFF
        imbalance = abs(total[-1]) + noise * evidence.mass
    else:
        error = (3.1 * ROUNDOFF) * sums[DRIFT] + ROUNDOFF**2 * sums[MAGNITUDE]
        imbalance = abs(total[-1]) + error[-1]
    shrinkage = 0.0
    if problem.design.fit_intercept and imbalance:
        shrinkage = float(imbalance / max(0.49 * evidence.mass, imbalance))
    sizes = _sum_of_sizes(problem, evidence)
    if sums.ndim == 1:
        return total[:-1], columns.size, (noise + shrinkage) * sizes, shrinkage
    v, size = total[:-1], error[:-1] + shrinkage * sums[MAGNITUDE, :-1]
    if (shift := columns.plain.shift) is not None:
        # What the shrinking takes from an offset column is mostly known: the imbalance times it.
        centred = error[:-1] + shrinkage * sizes * (2 * np.sqrt(columns.plain.variance))
        centred += (error[-1] + 4 * ROUNDOFF * imbalance) * np.abs(shift)
        is_better = (centred < size) & (shift != 0) & (shrinkage < 1)
        v, size = v - total[-1] * shift * is_better, np.where(is_better, centred, size)
    return v, size, 1.0, shrinkage


def _balanced_flows(
    problem: Problem, evidence: Evidence, norms: Floats
) -> tuple[Floats, float, float, float]:
    """Steps 1 and 2 for a joint problem: each class that takes in more than it sends out sends the
    excess on, and all flows shrink to make room. `norms` bound each column's weights.

    Returns the size and the noise of v, the share, and what this adds to the rows' terms.
    """
    design, n_classes, sums = problem.design, problem.task.loss.n_outputs, evidence.sums
    imbalance, outflow = np.abs(total_of(sums[..., -n_classes:])), np.asarray(evidence.outflow)
    if sums.ndim == 1:
        noise = 1.01 * evidence.depth * ROUNDOFF
        imbalance += noise * (2 * outflow + imbalance)
    else:
        error = (3.1 * ROUNDOFF) * sums[DRIFT] + ROUNDOFF**2 * sums[MAGNITUDE]
        imbalance += error[-n_classes:]
    imbalance *= design.fit_intercept
    # The rows that send the excess are all of the class, or those that have flows already.
    weight = 0.99 * problem.n_rows * problem.task.class_shares
    by_flows = (sums.ndim == 2) & (imbalance < ROUNDOFF * outflow)
    shares = imbalance / np.where(by_flows, 0.99 * outflow, weight)
    spread = float((shares * ~by_flows) @ np.sqrt(problem.n_rows * weight / 0.98))
    sent = spread * np.append(design.columns.size, 1.0)  # at least the sum of excess * |x_ij|
    if sums.ndim == 1:
        size = design.shared("sizes by class", lambda: design.columns.size.repeat(n_classes))
        noise = noise * _sum_of_sizes(problem, evidence) + spread
    else:
        sent += sums[MAGNITUDE].reshape(-1, n_classes) @ (shares * by_flows)
        size, noise = error[:-n_classes] + sent[:-1].repeat(n_classes), 1.0
    return size, noise, min(float(shares.max()), 1.0), float(sent[-1] + 2 * sent @ norms)


def collinear_error(problem: Problem, evidence: Evidence) -> Floats:
    """What the dual sum can change by, if a column's entries change by COLLINEAR of their size."""
    terms = _term_sizes(problem, evidence)
    if not problem.task.loss.one_sided:  # or a huge cell may have no dual value, and so no say
        terms = np.maximum(terms, math.sqrt(problem.n_rows) * problem.design.columns.size)
    return COLLINEAR * terms + COLLINEAR_LINES * evidence.pulls


def _term_sizes(problem: Problem, evidence: Evidence) -> Floats:
    """Of each column's compensated sum, over all the outputs."""
    magnitude = evidence.sums[MAGNITUDE].reshape(problem.n_columns + 1, -1)
    return magnitude[:-1].sum(axis=1) + evidence.pulls


def _confine(problem: Problem, model: Floats, evidence: Evidence, leeway: Leeway) -> Penalty:
    """Step 4 for a classifier: the penalty, with bounds that any rival obeys."""
    penalty, is_free = problem.penalty, leeway.reach >= 0
    weights = model[:-1].reshape(len(model) - 1, -1)
    low, high = leeway.bounds or np.full((2, len(weights)), [[-np.inf], [np.inf]])
    if is_free.any() and not evidence.depth:
        # Larger terms would have rounding errors of more than the margin.
        most = (evidence.mass + problem.n_rows * penalty.value(weights)) / ROUNDOFF
        terms = np.maximum(_term_sizes(problem, evidence), most * tuning.LEAST_SIZE)
        limit = np.where(is_free, most / (terms + tuning.LEAST_VARIANCE), np.inf)
        low, high = np.maximum(low, -limit), np.minimum(high, limit)
    low, high = np.minimum(low, weights.min(axis=1)), np.maximum(high, weights.max(axis=1))
    return penalty._replace(low=penalty.clip(low), high=penalty.clip(high))


def _absorb(
    problem: Problem, weights: Floats, v: Floats, error: Floats, evidence: Evidence, leeway: Leeway
) -> tuple[float, float]:
    """Step 4: the free columns' dual residuals, times how far their weights can move.

    The first sum goes by their reach, and the second by any bounds that are nearer than that.
    """
    penalty, reach = problem.penalty, leeway.reach
    residual = (1 + 4 * ROUNDOFF) * np.abs(v) + error
    if leeway.is_collinear is not None and evidence.sums.ndim == 2:
        residual -= collinear_error(problem, evidence) * leeway.is_collinear
    is_free, bounded_gap = reach >= 0, 0.0
    if penalty.low is not None and penalty.high is not None:
        # The weight gains by `residual` in the direction that v favours, and by less in the other.
        gains = np.array([residual, residual - 2 * np.abs(v)])
        gains = np.where(v > 0, gains, gains[::-1])
        gains = np.where(is_free, np.maximum(gains, 0.0), 0.0)
        distances = np.array([weights - penalty.low, penalty.high - weights])
        is_near = distances / (evidence.loss + tuning.LEAST_VARIANCE) < reach
        bounded_gap = float(gains[is_near] @ distances[is_near])
        residual = (gains * ~is_near).max(axis=0)
    is_charged = is_free & (residual > 0)
    return float(reach[is_charged] @ residual[is_charged]), bounded_gap


def certify(
    problem: Problem,
    model: Floats,
    evidence: Evidence,
    leeway: Leeway | None = None,
    dual_scale: float = 1.0,
) -> Certificate:
    """`dual_scale` is a factor that is known to bring the dual values into their intervals."""
    design, loss, weights = problem.design, problem.task.loss, model[:-1]
    n_rows, penalty = design.data.n_rows, problem.penalty
    leftover = bounded_gap = 0.0
    if loss.is_joint:
        sizes = np.sqrt(np.einsum("jk,jk->j", model, model))
        size, noise, lost, bounded_gap = _balanced_flows(problem, evidence, sizes)
        v, shrinkage, dual_scale = evidence.dual_sum, 0.0, (1 - lost) * max(dual_scale, 0.0)
        dual_scale *= 1 - 2 * loss.n_outputs * ROUNDOFF  # which a row's flows may exceed it by
        sizes *= 2  # a term has two scores, and a margin
        sizes[-1] += 1
    else:
        v, size, noise, shrinkage = _balanced_sums(problem, evidence)
        sizes = np.abs(model)
    if leeway is not None and loss.one_sided:
        penalty = _confine(problem, model, evidence, leeway)
        if not evidence.depth and (is_free := leeway.reach >= 0).any():
            # Columns can cancel on the rows that have dual values, and on no others.
            forgiven = ROUNDOFF * _term_sizes(problem, evidence) * is_free
            if leeway.is_collinear is not None:
                forgiven = np.where(
                    leeway.is_collinear, collinear_error(problem, evidence), forgiven
                )
            forgiven, v = forgiven.repeat(loss.n_outputs), v[: len(size)]
            taken = np.clip(v, -forgiven, forgiven)
            v, size = v - taken, np.maximum(size - (forgiven - np.abs(taken)), 0.0)
    elif leeway is not None:
        is_free = leeway.reach >= 0
        leftover, bounded_gap = _absorb(problem, weights, v, noise * size, evidence, leeway)
        v, size = v * ~is_free, size * ~is_free
    penalty = (penalty.repeated(loss.n_outputs) if loss.is_joint else penalty).times(n_rows)
    value, column_gap, dual_scale = _core.column_gap(  # step 3
        penalty, model.ravel(), v, size, noise, evidence.loss, dual_scale
    )
    total = evidence.loss + value
    is_allowed = penalty.constraints is None or penalty.constraints.allows(weights)
    if not (total < math.inf and is_allowed) or (not design.fit_intercept and model[-1].any()):
        return Certificate(model, math.inf, math.inf, 1.0, 0.0, 0.0, evidence)

    gap = evidence.gap + column_gap + bounded_gap
    if leftover:
        gap += 2 * leftover * n_rows * loss.hidden_residual(abs(total) / n_rows)
    share = (1 - dual_scale + shrinkage) * evidence.loss / (total or 1.0)
    share += summation_error(problem) + (leftover and 2 * leftover / loss.least_slope)
    if not (gap + share * total < total):
        gap, share = 0.0, 1.0  # no objective is negative
    # Step 5: the residuals' errors reach both the objective and the dual objective.
    exposure, error_rate = evidence.exposure / n_rows, ((len(model) + 16) * ROUNDOFF) ** 2
    slope = min(loss.lipschitz, _curved_slope(problem, evidence) if loss.softness else math.inf)
    if evidence.depth:
        error_rate = (design.longest_row + 2 + 2 * loss.is_joint) * ROUNDOFF
        is_precision_dear = loss.is_joint and design.data.is_sparse  # so a finer bound pays
        size = design.mean_size() if is_precision_dear else design.columns.size
        exposure = float(sizes[:-1] @ size + sizes[-1])
        if loss.softness:  # the errors have their own effect on the slopes
            slope = min(slope + error_rate * exposure / loss.softness, loss.lipschitz)
        exposure *= slope
    rounding = 2 * error_rate * exposure + 8 * ROUNDOFF * loss.epsilon * slope
    gap, granularity = max(gap, 0.0) / n_rows, ROUNDOFF * exposure
    return Certificate(model, total / n_rows, gap, share, rounding, granularity, evidence)
