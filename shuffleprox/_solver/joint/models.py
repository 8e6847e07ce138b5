"""What is particular to a model with a line for each class."""

from collections.abc import Iterator

import numpy as np

from shuffleprox._data.rows import Rows
from shuffleprox._problem import Penalty
from shuffleprox._solver import tuning
from shuffleprox._typing import Array, Floats, Indices


def centred(model: Floats, penalty: Penalty) -> Floats:
    """In place. What all the classes share changes no loss, and plain L2 wants none of it."""
    mean = np.full(model.shape[1], 1 / model.shape[1])
    shared = model if penalty.is_smooth else model[-1:]
    shared -= (shared @ mean)[:, None]
    if penalty.factor is not None and penalty.l1 and penalty.is_unlimited:
        free = np.flatnonzero(penalty.factor == 0)
        model[free] -= (model[free] @ mean)[:, None]
    return model


def find_terms(
    rows: Rows, chosen: Indices, labels: Array, model: Floats, is_precise: bool = False
) -> Iterator[tuple[slice, Floats]]:
    """For a few of the chosen rows at a time, each class's term less 1: z_k - z_own, or -1."""
    size = tuning.CHUNK_ENTRIES // max(model.shape[1], rows.n_entries // rows.n_rows) + 1
    for start in range(0, max(len(chosen), 1), size):
        some = slice(start, start + size)
        if is_precise:
            terms = rows.multiply_precisely(model.T, chosen[some])[0].T.copy()
        else:
            terms = rows.multiply(model, chosen[some])
        own = np.arange(len(terms)), labels[some]
        terms -= terms[own][:, None]
        terms[own] = -1.0
        yield some, terms
