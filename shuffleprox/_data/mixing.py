"""Random orders of rows that lie in blocks on a cluster.

The rows of a group of blocks are dealt at random into as many hands, and each hand is then
shuffled. That is a uniform permutation of the group. Each group spans the data evenly, so that on
sorted data the groups differ little.
"""

import math

import numpy as np

from shuffleprox._orders import derive_seed, permutation
from shuffleprox._typing import Indices

GROUP_SIZE = 16  # blocks; the pieces to move grow with its square


def make_groups(n_blocks: int, seed: int) -> list[Indices]:
    """Blocks go to the groups back and forth, so that no group lies earlier than another."""
    n_groups = math.ceil(n_blocks / GROUP_SIZE)
    turn, place = np.divmod(np.arange(n_blocks), n_groups)
    groups = np.where(turn % 2, n_groups - 1 - place, place)
    return [np.flatnonzero(groups == group) for group in permutation(n_groups, seed)]


def deal(n_rows: int, n_hands: int, seed: int, start: int) -> list[Indices]:
    """The rows that each hand gets from the block that begins at row `start`."""
    generator = np.random.default_rng(derive_seed(seed, start))
    hands = generator.integers(n_hands, size=n_rows, dtype=np.uint8)
    return [np.flatnonzero(hands == hand) for hand in range(n_hands)]
