"""Bases in which the columns are uncorrelated and an L2 penalty is still separable."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from shuffleprox._typing import Floats

_EPS = np.finfo(float).eps
# A Gram matrix cannot tell eigenvalues much below this share of the largest from 0.
_RESOLVED = 1e-9


class Whitening(NamedTuple):
    basis: Floats
    inverse: Floats
    variance: Floats
    l2_scale: Floats | None


def _standardise(covariance: Floats) -> tuple[Floats, Floats]:
    # Scaling comes first, or a column in small units would pass for rounding error.
    scale = np.sqrt(covariance.diagonal())
    return covariance / scale / scale[:, None], scale


def whiten_with_ridge(covariance: Floats, ridge: float, factors: Floats | None) -> Whitening:
    """Make covariance + ridge diag(factors) the identity, and the L2 penalty diagonal."""
    diagonal = np.diag_indices(len(covariance))
    metric = covariance.copy()
    metric[diagonal] += ridge if factors is None else ridge * factors
    metric, scale = _standardise(metric)
    floor, failed = 1e-14, True
    while failed:
        floor *= 100
        metric[diagonal] = 1 + floor
        factor, failed = lapack.dpotrf(metric, lower=True)
    basis = lapack.dtrtri(factor, lower=True)[0].T / scale[:, None]
    l2_scale, rotation = np.linalg.eigh((basis.T if factors is None else basis.T * factors) @ basis)
    l2_scale = np.maximum(l2_scale, _EPS * l2_scale[-1])
    variance = np.maximum(1 - ridge * l2_scale, 1e-12)
    inverse = (factor @ rotation).T * scale
    return Whitening(basis @ rotation, inverse, variance, l2_scale)


def whiten(
    covariance: Floats, size: Floats, remeasure: Callable[[Floats], Floats] | None
) -> Whitening:
    """Make the covariance the identity, leaving out directions in which no row varies.

    The weights in this basis are those of least norm once each column is scaled. `size` is each
    column's root mean square. `remeasure(directions)` gives the covariance of the rows along
    those directions; without it, all that the Gram matrix cannot resolve are left out.
    """
    correlation, scale = _standardise(covariance)
    variance, vectors = np.linalg.eigh(correlation)
    largest = variance[-1]
    keep = variance > _RESOLVED * largest
    if remeasure is not None and not keep.all():
        doubtful = vectors[:, ~keep]
        small, rotation = np.linalg.eigh(remeasure(doubtful / scale[:, None]))
        doubtful = doubtful @ rotation
        # Errors in the eigenvectors, in the data themselves, and in the eigenvalues just found.
        noise = 3e4 * largest / np.sqrt(variance[keep][0]) + 8 * (size / scale) @ np.abs(doubtful)
        is_real = small > (_EPS * noise) ** 2 + 64 * _EPS * small[-1]
        vectors[:, ~keep], variance[~keep] = doubtful, small
        keep[~keep] = is_real
    vectors, root = vectors[:, keep], np.sqrt(variance[keep])
    basis = vectors / root / scale[:, None]
    inverse = (vectors * root).T * scale
    return Whitening(basis, inverse, np.ones(len(root)), None)
