"""The dual values of the multi-class hinge, stored only where they are not 0."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shuffleprox._problem import Targets
from shuffleprox._typing import Array, Floats, Indices


@dataclass(eq=False)
class Flows:
    """See Flows in kernels.hpp. One of mass 0 marks a class for its row to keep in sight."""

    start: Indices
    rival: Array
    mass: Floats

    @classmethod
    def of(cls, n_rows: int, row: Indices, rival: Array, mass: Floats) -> Flows:
        """From entries in any order."""
        order, start = np.argsort(row, kind="stable"), np.zeros(n_rows + 1, np.int64)
        np.cumsum(np.bincount(row, minlength=n_rows), out=start[1:])
        return cls(start, rival[order].astype(np.int32, copy=False), mass[order])

    @classmethod
    def none(cls, n_rows: int) -> Flows:
        return cls(np.zeros(n_rows + 1, np.int64), np.empty(0, np.int32), np.empty(0))

    @classmethod
    def subgradients(cls, targets: Targets, top: Array) -> Flows:
        """Each row sends all its weight to the class of its largest term."""
        row = np.flatnonzero(top != targets.y)
        mass = np.ones(len(row)) if targets.weight is None else targets.weight[row]
        return cls.of(len(top), row, top[row], mass)

    @classmethod
    def stack(cls, parts: Sequence[Flows]) -> Flows:
        start = np.cumsum(np.concatenate([[0], *(np.diff(part.start) for part in parts)]))
        rival = np.concatenate([part.rival for part in parts])
        return cls(start, rival, np.concatenate([part.mass for part in parts]))

    def __len__(self) -> int:
        return len(self.start) - 1

    def __getitem__(self, chosen: Indices | slice) -> Flows:
        """A copy of those rows."""
        first, count = self.start[:-1][chosen], np.diff(self.start)[chosen]
        start = np.append(0, np.cumsum(count))
        offsets = first - start[:-1]
        at = offsets.repeat(count) + np.arange(start[-1])
        return Flows(start, self.rival[at], self.mass[at])

    @cached_property
    def row(self) -> Indices:
        return np.repeat(np.arange(len(self)), np.diff(self.start))

    def totals(self) -> Floats:
        return np.bincount(self.row, self.mass, len(self)).astype(np.float64, copy=False)

    def positive(self) -> Flows:
        is_kept = self.mass > 0
        start = np.append(0, np.cumsum(is_kept))[self.start]
        return Flows(start, self.rival[is_kept], self.mass[is_kept])

    def replaced(self, chosen: Indices, other: Flows) -> Flows:
        """With the other's rows in place of the chosen ones."""
        if len(chosen) == len(self):
            return Flows(other.start, other.rival, other.mass.copy())
        is_kept = np.ones(len(self), bool)
        is_kept[chosen] = False
        kept = np.flatnonzero(is_kept[self.row])
        row = np.concatenate([self.row[kept], chosen[other.row]])
        rival = np.concatenate([self.rival[kept], other.rival])
        return Flows.of(len(self), row, rival, np.concatenate([self.mass[kept], other.mass]))

    def marked(self, row: Indices, rival: Array) -> Flows:
        """With a flow of mass 0 for each of those pairs."""
        rows, rivals = np.concatenate([self.row, row]), np.concatenate([self.rival, rival])
        return Flows.of(len(self), rows, rivals, np.append(self.mass, np.zeros(len(row))))
