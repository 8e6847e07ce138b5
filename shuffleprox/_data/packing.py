"""Moments as plain state. Rounded to two bytes a column, they still make a good preconditioner."""

from typing import Any

import numpy as np

from shuffleprox._data.moments import Moments

_MOST = 127  # that a signed byte holds
_EMPTY = -128
_EXPONENT_BIAS = 1023  # of a float64, whose bits are far quicker to read than its logarithm
_STEPS = 4  # of the mean, in one standard deviation


def pack(moments: Moments, is_rounded: bool) -> dict[str, Any]:
    """If rounded, each variance becomes a power of two. Columns out of range stay exact."""
    if not is_rounded:
        return vars(moments).copy()
    mean, variance = moments.mean, moments.variance()
    with np.errstate(all="ignore"):
        level = (np.sqrt(2) * variance).view(np.int64) // 2**52 - _EXPONENT_BIAS
        rounded = ((level + _EXPONENT_BIAS) * 2**52).view(np.float64)
        centre = np.rint(_STEPS * mean / np.sqrt(rounded))
        fits = (np.abs(level) <= _MOST) & (np.abs(centre) <= _MOST)
    odd = np.flatnonzero(~fits & ((mean != 0) | (variance != 0)))
    return {
        "weight": moments.weight,
        "level": np.where(fits, level, _EMPTY).astype(np.int8),
        "centre": np.where(fits, centre, 0).astype(np.int8),
        "odd": (odd, mean[odd], variance[odd]),
    }


def unpack(state: dict[str, Any]) -> Moments:
    if "level" not in state:
        return Moments(**state)
    variance = np.exp2(state["level"], dtype=np.float64) * (state["level"] != _EMPTY)
    mean = state["centre"] * np.sqrt(variance) / _STEPS
    odd, odd_mean, odd_variance = state["odd"]
    mean[odd], variance[odd] = odd_mean, odd_variance
    return Moments(state["weight"], mean, state["weight"] * variance)
