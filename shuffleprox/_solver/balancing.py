"""The order "grab", in which each epoch's subgradients sort the rows for the next.

See balance.hpp.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from shuffleprox import _core
from shuffleprox._data.rows import Rows
from shuffleprox._orders import balanced_order
from shuffleprox._problem import Targets
from shuffleprox._typing import Array, Floats, Indices

if TYPE_CHECKING:
    from shuffleprox._solver.epochs import ShuffleJob


class Balance(NamedTuple):
    """What an epoch leaves to the next."""

    order: Indices
    mean: Floats  # of its subgradients, with a line for each output


class BalancedEpoch:
    def __init__(self, last: Balance, metric: Floats | None, has_intercept: bool) -> None:
        self.order = last.order
        self.metric = np.ones(last.mean.shape[1] - 1) if metric is None else metric
        self.mean = last.mean * np.append(self.metric, has_intercept)
        self.signed_sum, self.total = np.zeros((2, *last.mean.shape))
        self.net = self.sum_with_mean = 0.0
        self.mean_with_mean = float(np.vdot(self.mean, last.mean))
        self._is_early: list[Array] = []

    def follow(self, rows: Rows, targets: Targets, job: ShuffleJob) -> None:
        """After the job's steps, which are the epoch's next."""
        self._is_early.append(np.empty(len(job.order), bool))
        labels = targets.y if targets.loss.is_joint else None
        _core.balance(rows, job, labels, self, self._is_early[-1])

    def finish(self) -> Balance:
        order = balanced_order(self.order, np.concatenate(self._is_early))
        return Balance(order, self.total / len(order))
