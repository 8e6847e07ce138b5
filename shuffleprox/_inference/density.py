"""Each row's density of y at its fitted quantile. The formulas are those of R's quantreg."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from shuffleprox._data.blocks import Block
from shuffleprox._data.memory import check_memory
from shuffleprox._inference.fit import Residuals, predictions
from shuffleprox._typing import Array, Floats
from shuffleprox.regressors import ShuffleL1Regressor

_NORMAL_IQR = 1.34  # in standard deviations
_FARTHEST = 40  # widths, beyond which the kernel is 0 in float64


def _normal_density(z: Floats | float) -> Floats:
    return np.asarray(np.exp(-np.square(z) / 2) / math.sqrt(2 * math.pi))


def bandwidth(quantile: float, n_obs: float) -> float:
    """Hall and Sheather's, in quantiles."""
    z = ndtri(quantile)
    h = (ndtri(0.975) ** 2 * 1.5 * _normal_density(z) ** 2 / (2 * z * z + 1) / n_obs) ** (1 / 3)
    while h > min(quantile, 1 - quantile):
        h /= 2
    return float(h)


def _ranked(residuals: Residuals, keys: Floats, ranks: Array) -> Floats:
    """The residuals with those ranks by the keys, from 0 and with each row counted in full."""
    if residuals.repeats.max() == 1:  # a full sort would outlast the fit
        first, last = int(ranks.min()), int(ranks.max())
        order = np.argpartition(keys, [first, last])[first : last + 1]
        return residuals.values[order[np.argsort(keys[order])][ranks.astype(int) - first]]
    order = np.argsort(keys)
    return residuals.values[
        order[np.searchsorted(residuals.repeats[order].cumsum(), ranks, "right")]
    ]


def kernel_width(residuals: Residuals, quantile: float) -> float:
    """Powell's, in the units of y."""
    values, count, _ = residuals
    n_obs = count.sum()
    deviation = math.sqrt(count @ (values - count @ values / n_obs) ** 2 / (n_obs - 1))
    part, rank = np.modf(np.array([0.25, 0.75]) * (n_obs - 1))
    below, above = np.transpose([_ranked(residuals, values, each + np.arange(2)) for each in rank])
    low, high = below + part * (above - below)
    h = bandwidth(quantile, n_obs)
    return float(
        (ndtri(quantile + h) - ndtri(quantile - h)) * min(deviation, (high - low) / _NORMAL_IQR)
    )


def sparsity(residuals: Residuals, quantile: float, rank: int) -> float:
    """One over the density that all rows share: the slope of the sorted residuals nearest to 0."""
    sizes, n_obs = np.abs(residuals.values), residuals.repeats.sum()
    n_zero = residuals.repeats[sizes < residuals.zero].sum()
    n_used = 1 + max(rank + 1, math.ceil(n_obs * bandwidth(quantile, n_obs)))
    if n_zero + n_used > n_obs:
        raise ValueError(
            f"se='iid' needs {n_used:,} residuals that are not 0, and there are "
            f"{n_obs - n_zero:,.0f}. Use se='boot'."
        )
    check_memory(20 * n_used, "se='iid' with these frequency weights", "Use se='nid' or 'ker'")
    ranks = n_zero + np.arange(n_used)
    nearest = np.sort(_ranked(residuals, sizes, ranks))
    return float(ShuffleL1Regressor().fit(ranks[:, None] / (n_obs - rank), nearest).coef_[0])


class Density(NamedTuple):
    """At one quantile. `width` is twice the bandwidth for nid, and in the units of y otherwise."""

    kind: str
    quantile: float
    model: Floats
    zero: float  # see Residuals
    width: float
    difference: Floats | None = None  # for nid, between the models a bandwidth above and below

    def of(self, block: Block, multiplier: Floats) -> tuple[Floats, Floats]:
        """For the rows of positive weight: the density, and the slope of the loss."""
        residual = multiplier * (
            block.y[block.weighted_rows()] - predictions(block, self.model[None])[0]
        )
        slope = self.quantile - (residual < self.zero)
        if self.difference is not None:
            spread = multiplier * predictions(block, self.difference[None])[0] - self.zero
            return self.width / np.where(spread > 0, spread, np.inf), slope
        if self.kind == "iid":
            return np.full(len(slope), 1 / self.width), slope
        distance = np.minimum(np.abs(residual), _FARTHEST * self.width) / self.width
        return _normal_density(distance) / self.width, slope
