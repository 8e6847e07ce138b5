"""What is particular to a model with a line for each class."""

import numpy as np

from shuffleprox._problem import Penalty
from shuffleprox._typing import Floats


def centred(model: Floats, penalty: Penalty) -> Floats:
    """In place. What all the classes share changes no loss, and plain L2 wants none of it."""
    shared = model if penalty.is_smooth else model[-1:]
    shared -= (shared @ np.full(model.shape[1], 1 / model.shape[1]))[:, None]
    return model
