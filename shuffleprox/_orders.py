"""The orders in which Algorithm 1 visits rows, and its step schedules."""

import math
from collections.abc import Callable, Iterator
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np

from shuffleprox import _core
from shuffleprox._typing import Array, Floats, Indices

PAPERS_ORDERS = ("rr", "ss", "ig", "gd")
ORDERS = (*PAPERS_ORDERS, "iid", "grab")
REDRAWN_ORDERS = ("rr", "iid", "grab")  # which do not repeat their first epoch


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
    """The order of each epoch, without end. "grab" takes only the first from here."""
    seeds = (derive_seed(seed, epoch) for epoch in count(first_epoch))
    if shuffle in ("rr", "grab"):
        return (permutation(n, each) for each in seeds)
    if shuffle == "iid":
        return (np.random.default_rng(each).integers(n, size=n) for each in seeds)
    if shuffle == "ss":
        return repeat(permutation(n, derive_seed(seed, 0)))
    return repeat(np.arange(n, dtype=np.int64))


def balanced_order(order: Indices, is_early: Array) -> Indices:
    """The early rows as they came, and then the others in reverse (Lu, Guo and De Sa 2022)."""
    return np.concatenate([order[is_early], order[~is_early][::-1]])


class Schedule(NamedTuple):
    """`factor(t, T)` is step t over eta, for a float or an array t from 1 to T.

    `gain(T)` is a good eta in units of D / G: the distance to go over a subgradient's size.
    `length(T)` is about the sum of the factors. Steps that fall fast may have more `boldness`.
    """

    factor: Callable[[Any, int], Any]
    gain: Callable[[int], float]
    length: Callable[[int], float]
    boldness: float = 1.0


SCHEDULES = {
    "linear": Schedule(lambda t, T: (T + 1 - t) / T, lambda T: T**-0.5, lambda T: T / 2),
    "invsqrt": Schedule(lambda t, T: 1 / t**0.5, lambda T: 0.15, lambda T: 2 * T**0.5),
    "inverse": Schedule(lambda t, T: 1 / t, lambda T: 0.35, lambda T: 1 + math.log(T), 16.0),
    "constant": Schedule(lambda t, T: t**0, lambda T: 0.2 * T**-0.5, lambda T: T, 0.25),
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
