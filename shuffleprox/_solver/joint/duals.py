"""Each row's flows, kept beside its block."""

from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from shuffleprox._data.blocks import Block
from shuffleprox._data.rows import Rows
from shuffleprox._problem import HINGE, Targets, Task
from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import Evidence, class_doubts, scan_jointly
from shuffleprox._solver.joint.flows import Flows
from shuffleprox._solver.joint.models import find_terms
from shuffleprox._solver.newton import typical_size
from shuffleprox._solver.working_set import (
    Duals,
    Leverage,
    Odds,
    Ranking,
    RowState,
    Scan,
    choose_rows,
)
from shuffleprox._typing import Array, Floats, Indices


class JointState(RowState):
    """To be drawn, a row poses as a hinge whose kink is where its two largest terms tie."""

    labels: Targets
    flows: Flows
    top: Array
    pins: Indices  # row * n_classes + class, for each term that a working set lacked or leant on


def _start(block: Block, state: JointState, task: Task, leverage: Leverage | None) -> None:
    state.labels, state.flows = task.targets(block.y, block.weight), Flows.none(len(block.y))
    state.targets, state.norm = Targets(HINGE, np.ones(len(block.y)), block.weight), None
    if leverage is not None:  # no few rows may take the chances of all the others
        norm = leverage.of(block)
        norm = np.minimum(norm, tuning.MOST_DOUBT * typical_size(norm, 0.5))
        state.norm = norm * class_doubts(task).astype(np.float32)[state.labels.y]


def _scan(
    block: Block,
    state: JointState,
    task: Task,
    leverage: Leverage | None,
    scan: Scan,
    is_precise: bool,
    update: tuple[Indices, Flows] | None = None,
) -> tuple[Evidence, int]:
    if not hasattr(state, "flows"):
        _start(block, state, task, leverage)
    flows = None
    if not scan.takes_subgradients:
        flows = state.flows[:] if update is None else state.flows.replaced(*update)
    scan_with = partial(scan_jointly, block.rows, task, state.labels, scan.model, is_precise)
    evidence, lead, top, violated = scan_with(flows, scan.resolution)
    if flows is None:
        flows = Flows.subgradients(state.labels, top)
        if len(tied := np.flatnonzero((lead < 2 * scan.softness) & (state.labels.weights > 0))):
            flows = flows.replaced(tied, _stepped(block.rows, tied, state, scan))
            evidence, lead, top, violated = scan_with(flows, scan.resolution)
    state.flows = flows
    state.residual, state.dual = np.where(top == state.labels.y, lead, -lead), state.flows.totals()
    state.top, state.violated = top, violated
    if not scan.keeps_pins:
        state.pins = np.empty(0, np.int64)
    if update is None:
        return evidence, 0
    if scan.pin_share:
        most = int(min(scan.pin_share, task.loss.n_outputs) * len(top)) + tuning.SPARE_PINS
        lessons = _lessons(state, *update, scan.resolution)[:most]
        pins = np.union1d(state.pins, lessons)
        state.pins = pins if len(pins) <= most else np.unique(lessons)
    n_missed = evidence.n_violators - int(np.count_nonzero(violated[update[0]]))
    return evidence, min(n_missed, _most_pins(len(update[0])))


def _stepped(rows: Rows, chosen: Indices, state: JointState, scan: Scan) -> Flows:
    """Each row's shares of its weight, plus its terms over the softness, projected on the simplex.

    A lead of twice the softness makes that the row's subgradient.
    """
    parts, before = [], state.flows[chosen]
    labels, weights = state.labels.y[chosen], state.labels.weights[chosen]
    for some, terms in find_terms(rows, chosen, labels, scan.model):
        old, weight, own = before[some], weights[some], (np.arange(len(terms)), labels[some])
        shares = terms / scan.softness
        np.add.at(shares, (old.row, old.rival), old.mass / weight[old.row])
        shares[own] += 1 - old.totals() / weight
        totals = np.cumsum(-np.sort(-shares, axis=1), axis=1)
        shares -= ((totals - 1) / np.arange(1, shares.shape[1] + 1)).max(axis=1)[:, None]
        shares[own] = 0.0
        row, rival = np.nonzero(shares > 0)
        parts.append(Flows.of(len(shares), row, rival, weight[row] * shares[row, rival]))
    return Flows.stack(parts)


def _most_pins(n_drawn: int) -> int:
    """A class that has run away makes violators of most rows, and the worst few would hold it."""
    return n_drawn // 2 + tuning.SPARE_PINS


def _lessons(state: JointState, drawn: Indices, flows: Flows, resolution: float) -> Indices:
    """The terms that a working set's solution violates most, and those whose ties hold it."""
    n_classes, lead = state.labels.loss.n_outputs, np.abs(state.residual)
    rows, most = np.flatnonzero(state.violated), _most_pins(len(drawn))
    if len(rows) > most:
        rows = rows[np.argpartition(lead[rows], -most)[-most:]]
    holders = drawn[flows.row]
    holds = (lead[holders] <= resolution) & (flows.mass > tuning.FAINT_FLOW * state.dual[holders])
    tops = rows * n_classes + state.top[rows]
    return np.concatenate([tops, (holders * n_classes + flows.rival)[holds]])


def _draw(
    block: Block,
    state: JointState,
    ranking: Ranking,
    odds: Odds | None,
    smoothing: float,
    is_precise: bool,
    seed: int,
    copy_rows: bool,
) -> tuple[list[tuple[Any, ...]], list[Rows], list[Floats]]:
    row, rival = np.divmod(state.pins[: None if ranking.pins else 0], state.labels.loss.n_outputs)
    posing = copy(state)  # a violator that ties is drawn like any other row that does
    posing.violated = state.violated & (np.abs(state.residual) > ranking.resolution)
    if np.count_nonzero(posing.violated) > ranking.most_share * len(block.y) + tuning.SPARE_PINS:
        posing.violated[:] = False  # too many to fit, so they are drawn by their nearness
    posing.violated[row] = True
    chosen, probability = choose_rows(block, posing, ranking, odds, seed)
    at = slice(None) if len(chosen) == len(block.y) else chosen
    flows, is_rival = state.flows[at], rival != state.labels.y[row]
    if is_rival.any():
        flows = flows.marked(np.searchsorted(chosen, row[is_rival]), rival[is_rival])
    fields = [chosen + block.start, probability, state.labels.y[at], flows, state.residual[at]]
    if block.weight is not None:
        fields.append(block.weight[at])
    return [tuple(fields)], [block.rows.take(chosen)] if copy_rows else [], []


class JointDuals(Duals):
    _state = JointState
    _scan_block = staticmethod(_scan)
    _draw_block = staticmethod(_draw)

    @staticmethod
    def _join(parts: Sequence[Any]) -> Array | Flows:
        return Flows.stack(parts) if isinstance(parts[0], Flows) else np.concatenate(parts)
