"""A stream's automatic step. No row moves the model by more than a fraction of a unit."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsmr

from shuffleprox._problem import Loss, Penalty
from shuffleprox._solver.running_frame import Framed
from shuffleprox._typing import Floats

# A step's length is how many units it moves the other rows' predictions.
_LONGEST_USUAL_STEP = 0.07  # an extreme quantile would be slow to come back from longer ones
_LONGEST_STEP = 0.15  # of a row of unusual length or weight, unless the next allows more
_USUAL_SPREAD = 3.0  # times a usual row's step
_LONGEST_DOUBT = 0.25  # covers a weight that is only the steps' noise
# At an extreme quantile, 0.5 would match the subgradients' size; less leaves a poor start sooner.
_SKEW_POWER = 0.3
_DOUBT_STEPS, _DOUBT_TOL = 20, 1e-14  # of LSMR: few directions are far, but by many digits


def automatic_step(
    framed: Framed, weight: Floats, loss: Loss, unit: float, gain: float, is_gd: bool
) -> tuple[float, Floats]:
    """The first step, `gain` times D / G at most, and the weights, whose usual size is 1."""
    is_curved, loss = loss.is_curved_at(unit), loss.usual(unit)
    geometry, skew = framed.geometry, loss.least_slope / loss.lipschitz
    step, usual_norm = gain * geometry.step_unit(loss, 1.0, is_gd), geometry.squared_norm or 1.0
    step *= skew**_SKEW_POWER
    length = (
        step * loss.lipschitz * usual_norm / max(geometry.dimension, 1) ** (1 if is_gd else 0.5)
    )
    if length > _LONGEST_USUAL_STEP and not is_gd:
        step, length = step * _LONGEST_USUAL_STEP / length, _LONGEST_USUAL_STEP
    most = max(_USUAL_SPREAD, _LONGEST_STEP / length)
    weight = np.minimum(weight, most * np.sqrt(usual_norm / framed.norms.clip(1e-9 * usual_norm)))
    if is_curved and is_gd:  # a longer step could climb the other side
        step = min(step, loss.softness / unit / float(np.mean(weight * framed.norms) or 1.0))
    # A far row's step would overshoot its own kink, in a frame that has yet to catch up with it.
    return step * unit, weight if framed.trust is None else weight * np.sqrt(framed.trust)


def doubt_extrapolation(model: Floats, framed: Framed, unit: float, penalty: Penalty) -> None:
    """A direction that has hardly varied so far may have a huge weight that only fitted noise.

    When far rows show that it does vary, that weight shrinks as its variance grows, but no further
    than the usual rows would hardly notice.
    """
    frame, root = framed.geometry.frame, np.sqrt(framed.geometry.metric_of_varied)
    far = framed.rows.take(np.flatnonzero(framed.norms > framed.limit)).matrix()
    with np.errstate(all="ignore"):
        scaled, predictions = far @ sp.diags_array(root), far @ frame.model_in(model)[:-1]
        options = {"atol": _DOUBT_TOL, "btol": _DOUBT_TOL, "conlim": 0, "maxiter": _DOUBT_STEPS}
        move = root * lsmr(scaled, predictions, damp=framed.limit**0.5, **options)[0]
        length = float(np.sqrt(frame.variance @ move**2))
    if 0 < length < np.inf:
        model -= frame.model_out(np.append(move, 0.0)) * min(_LONGEST_DOUBT * unit / length, 1.0)
        model[:-1] = penalty.clip(model[:-1])
