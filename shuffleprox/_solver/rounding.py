"""Rounds a model to float64 with care, where its last bits matter to some rows."""

import numpy as np

from shuffleprox._solver import tuning
from shuffleprox._solver.subproblem import Subproblem
from shuffleprox._typing import Floats


def mend_rounding(sub: Subproblem, model: Floats, planned: Floats) -> Floats:
    """The model, with its residuals on the working set brought nearer to the `planned` ones.

    In a row of huge cells the weights' rounding errors add up, and the finest weight can take them
    back. The intercept takes back what most rows share.
    """
    working, has_intercept = sub.working, sub.problem.design.fit_intercept

    def centred(model: Floats) -> tuple[Floats, Floats]:
        values = working.source.multiply_precisely(model[None], working.position)[0][0]
        errors = values - working.targets.y - planned
        shared = np.median(errors) * has_intercept
        return np.append(model[:-1], model[-1] - shared), errors - shared

    model, errors = centred(model)
    worst = np.abs(errors).argmax(0, keepdims=True)
    row, error = working.source.take(working.position[worst]).dense()[0], errors[worst[0]]
    terms = np.abs(row * model[:-1])
    is_large = tuning.MOST_NUDGE * terms > abs(error)
    if not is_large.any():
        return model
    nudged, finest = model.copy(), np.where(is_large, terms, np.inf).argmin()
    nudged[finest] -= error / row[finest]
    nudged[:-1] = sub.coordinates.penalty.clip(nudged[:-1])
    nudged, left = centred(nudged)
    return nudged if np.abs(left).sum() < np.abs(errors).sum() else model
