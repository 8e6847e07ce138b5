"""With no penalty many models may predict the same. These return the one of least norm.

The norm weighs each weight by its column's variance, so it does not depend on the units, on the
order of the rows, or on whether a row is weighted or repeated.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsmr

from shuffleprox._solver.design import Design
from shuffleprox._solver.frame import Frame
from shuffleprox._solver.progress import Progress
from shuffleprox._typing import Floats

_MAX_ITERATIONS = 2000


def project(model: Floats, rotation: Frame) -> Floats:
    """Drop the part of the model that the whitened frame leaves out."""
    n_columns = len(model) - 1
    if len(rotation.variance) == n_columns:
        return model
    return rotation.model_out(rotation.model_in(model), n_columns)


def project_wide(model: Floats, design: Design, progress: Progress) -> Floats:
    """The same for data in memory that are too wide to whiten."""
    whole, columns = design.data.whole, design.columns
    assert whole is not None
    chosen = np.arange(len(whole.y)) if whole.weight is None else np.flatnonzero(whole.weight)
    rows = whole.rows.shifted(columns.origin)
    mean, variance = columns.moments.mean, columns.moments.variance()
    if not design.fit_intercept:
        mean, variance = 0 * mean, variance + mean**2
    elif columns.origin is not None:
        mean = mean - columns.origin
    scale = np.divide(1, np.sqrt(variance), out=np.zeros(len(mean)), where=variance > 0)

    def centred(weights: Floats) -> Floats:
        return np.append(weights, -mean @ weights)

    def transposed(factors: Floats) -> Floats:
        progress.spend(0)
        total = rows.combine(np.ascontiguousarray(factors), chosen)
        return scale * (total[:-1] - total[-1] * mean)

    operator = LinearOperator(
        (len(chosen), len(mean)),
        lambda scaled: rows.multiply(centred(scale * scaled), chosen),
        transposed,
        dtype=float,
    )
    predictions = rows.multiply(centred(model[:-1]), chosen)
    scaled = lsmr(operator, predictions, atol=0, btol=0, conlim=0, maxiter=_MAX_ITERATIONS)[0]
    result = centred(scale * scaled)
    result[-1] += model[-1] + mean @ model[:-1]
    return result
