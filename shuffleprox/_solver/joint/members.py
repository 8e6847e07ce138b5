"""A joint subproblem as one two-class subproblem for each class.

A row's loss is the least, over a threshold t of its own, of the hinge losses of its terms:
    max_k u_k = min over t of  max(0, t - u_own) + the sum over the rivals of max(0, u_k - t).
So the classes are tied only by the thresholds. A row's members are the classes that take part.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shuffleprox._problem import HINGE, Targets
from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import Certificate, class_doubts
from shuffleprox._solver.joint.flows import Flows
from shuffleprox._solver.joint.models import find_terms
from shuffleprox._solver.subproblem import Subproblem
from shuffleprox._solver.working_set import WorkingSet
from shuffleprox._typing import Array, Floats, Indices


class Members(NamedTuple):
    """One class's come after another's."""

    row: Indices  # in the working set
    output: Indices
    spans: list[slice]  # of each class
    working: WorkingSet  # with a row for each member
    is_complete: bool

    @property
    def is_rival(self) -> Array:
        return self.working.targets.y < 0

    def flows(self, n_rows: int, dual: Floats) -> Flows:
        used = np.flatnonzero(self.is_rival & (dual > 0))
        return Flows.of(n_rows, self.row[used], self.output[used], dual[used])


def _terms(sub: Subproblem) -> Floats:
    """Each row's u_k, less the largest."""
    working, is_precise = sub.working, not sub.centre.evidence.depth
    found = find_terms(
        working.source, working.position, working.targets.y, sub.centre.model, is_precise
    )
    terms = np.vstack([terms for _, terms in found])
    return terms - terms.max(axis=1)[:, None]


def choose_members(sub: Subproblem) -> Members:
    """A row's own class, those that its flows name, its best two, and the nearest of the rest."""
    working, terms, flows = sub.working, _terms(sub), sub.working.dual
    (n_rows, n_classes), everyone = terms.shape, np.arange(len(terms))
    second = np.partition(terms, -2, axis=1)[:, -2]
    doubts, top = class_doubts(sub.problem.task), terms.argmax(axis=1)
    doubt = np.maximum(doubts, doubts[top, None])
    trails = -terms / doubt
    trails[everyone, top] = np.inf
    is_member = np.zeros(terms.shape, bool)
    is_member[everyone, top] = is_member[everyone, trails.argmin(axis=1)] = True
    is_member[everyone, working.targets.y] = is_member[flows.row, flows.rival] = True
    is_member[terms.argmax(axis=0), np.arange(n_classes)] = True
    others = np.flatnonzero(~is_member)
    n_more = int(sub.breadth * (tuning.SPARE_MEMBERS + tuning.MEMBERS_PER_ROW * n_rows))
    n_more += int(np.count_nonzero(-terms.ravel()[others] <= sub.tied_width))
    if not (is_complete := n_more >= len(others)):
        others = others[np.argpartition(trails.ravel()[others], n_more)[:n_more]]
    is_member.ravel()[others] = True

    output, row = map(np.ascontiguousarray, np.nonzero(is_member.T))
    spans = [slice(*ends) for ends in pairwise(np.searchsorted(output, np.arange(n_classes + 1)))]
    residual = terms[row, output] - second[row] / 2  # the threshold starts between the best two
    terms[:] = 0.0
    np.add.at(terms, (flows.row, flows.rival), flows.mass)
    terms[everyone, working.targets.y] = -flows.totals()
    members, y = _take(working, row), np.where(output == working.targets.y[row], 1.0, -1.0)
    targets = Targets(HINGE, y, members.targets.weight)
    members = members._replace(targets=targets, dual=terms[row, output], residual=residual)
    return Members(row, output, spans, members, is_complete)


def _take(working: WorkingSet, at: Indices | slice) -> WorkingSet:
    """Those rows, but for their dual values, which may be flows."""
    probability, (loss, y, weight) = working.probability, working.targets
    return working._replace(
        chosen=working.chosen[at],
        probability=None if probability is None else probability[at],
        targets=Targets(loss, y[at], None if weight is None else weight[at]),
        residual=working.residual[at],
        position=working.position[at],
    )


def of_class(sub: Subproblem, members: Members, k: int) -> Subproblem:
    span = members.spans[k]
    working = _take(members.working, span)._replace(dual=members.working.dual[span])
    return sub._replace(centre=_of_class(sub.centre, k), working=working)


def _of_class(centre: Certificate, k: int) -> Certificate:
    sums = centre.evidence.sums[..., k :: centre.model.shape[1]].copy()
    return centre._replace(
        model=centre.model[:, k].copy(),
        evidence=replace(centre.evidence, sums=sums),
        multipliers=None if centre.multipliers is None else centre.multipliers[:, k],
    )
