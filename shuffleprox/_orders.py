"""The orders in which Algorithm 1 visits rows, and its step schedules."""

from collections.abc import Callable, Iterator
from itertools import count, repeat
from typing import NamedTuple

import numpy as np

from shuffleprox import _core
from shuffleprox._typing import Floats, Indices

ORDERS = ("rr", "ss", "ig", "gd")


def derive_seed(seed: int, *keys: int) -> int:
    """A seed for one use of `seed`. The kernels scramble it, so it need only be distinct."""
    for key in keys:
        seed = (seed * 0x100000001B3 + key + 1) % 2**64
    return seed


def permutation(n: int, seed: int) -> Indices:
    order = np.arange(n, dtype=np.int64)
    _core.permute(order, seed)
    return order


def epoch_orders(shuffle: str, n: int, seed: int, first_epoch: int = 0) -> Iterator[Indices]:
    """The order of each epoch, without end."""
    if shuffle == "rr":
        return (permutation(n, derive_seed(seed, epoch)) for epoch in count(first_epoch))
    if shuffle == "iid":
        generator = np.random.default_rng(seed)
        return (generator.integers(n, size=n) for _ in count())
    if shuffle == "ss":
        return repeat(permutation(n, derive_seed(seed, 0)))
    return repeat(np.arange(n, dtype=np.int64))


class Schedule(NamedTuple):
    """`factor(t, T)` is step t over eta, for t from 1 to T.

    `gain(T)` is a good eta in units of D / G: the distance to go over a subgradient's size.
    """

    factor: Callable[[Floats, int], Floats]
    gain: Callable[[int], float]


SCHEDULES = {
    "linear": Schedule(lambda t, total: (total + 1 - t) / total, lambda total: total**-0.5),
    "invsqrt": Schedule(lambda t, total: 1 / np.sqrt(t), lambda total: 0.15),
    "inverse": Schedule(lambda t, total: 1 / t, lambda total: 0.35),
    "constant": Schedule(lambda t, total: np.ones_like(t), lambda total: 0.2 * total**-0.5),
}


class Steps(NamedTuple):
    """The step sizes of one run."""

    learning_rate: str
    eta: float
    total: int

    def after(self, n_done: int, n_steps: int) -> Floats:
        t = np.arange(n_done + 1.0, n_done + n_steps + 1.0)
        steps = SCHEDULES[self.learning_rate].factor(t, self.total)
        steps *= self.eta
        return steps
