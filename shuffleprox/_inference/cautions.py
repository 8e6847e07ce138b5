"""The cases in which an error would look surer than it is."""

from collections.abc import Sequence
from functools import reduce
from itertools import compress
from typing import Any

import numpy as np

from shuffleprox._data.blocks import Block, merge
from shuffleprox._data.rows import Rows
from shuffleprox._inference.clusters import ClusterSums
from shuffleprox._inference.density import bandwidth
from shuffleprox._inference.fit import Fit, Residuals, Weighting
from shuffleprox._inference.terms import Terms
from shuffleprox._typing import Floats

_MOST_TIED = 0.1  # of the rows within a bandwidth either side; the density is then off by as much
_LEAST_TAIL = 5  # rows beyond the quantile, and one for each term, for the normal limit to hold
_LEAST_CLUSTERS = 20  # with this many, 95% intervals already cover only about 91%
_LEAST_SUPPORT = 3  # effective rows or clusters behind one coefficient
_LEAST_BETWEEN = 6  # rows a coefficient between nid's two fits; with fewer, it covers under 90%
_MOST_DISAGREEMENT = 5  # between two methods' errors; uneven noise alone explains a factor of 3
_MOST_NAMED = 10
_DITHER = "If y is a count or is rounded, add uniform noise of one step to it and refit"


def listed(items: Sequence[Any]) -> str:
    more = f" and {len(items) - _MOST_NAMED:,} more" * (len(items) > _MOST_NAMED)
    return ", ".join(map(repr, items[:_MOST_NAMED])) + more


def too_many_ties(quantile: float) -> ValueError:
    return ValueError(
        f"There are too few rows, or too many tie at quantile {quantile:g}, to estimate a density. "
        f"{_DITHER}."
    )


def has_ties(residuals: Residuals, quantile: float, rank: int) -> bool:
    """Beyond the rows that any fit passes through."""
    n_obs, n_zero = (
        residuals.repeats.sum(),
        residuals.repeats @ (abs(residuals.values) < residuals.zero),
    )
    return bool(n_zero - rank > max(_MOST_TIED * 2 * bandwidth(quantile, n_obs) * n_obs, rank))


def about_ties(quantiles: Sequence[float]) -> list[str]:
    text = (
        f"Many rows tie at quantile {listed(quantiles)}, so no method's errors can be trusted "
        f"there. {_DITHER}."
    )
    return [text] * bool(quantiles)


def about_collinear(names: Sequence[str]) -> list[str]:
    text = (
        "These terms are collinear, so their coefficients are arbitrary and their errors are NaN: "
        f"{listed(names)}. Drop one of each set, such as one dummy of a category."
    )
    return [text] * bool(names)


def about_tails(fit: Fit, terms: Terms) -> list[str]:
    least = max(_LEAST_TAIL, np.count_nonzero(terms.is_identified))
    extreme = fit.quantiles[fit.n_obs * np.minimum(fit.quantiles, 1 - fit.quantiles) < least]
    text = (
        f"Fewer than {least} rows lie beyond quantile {listed(extreme.tolist())}, so its errors "
        "cannot be trusted. Use a more central quantile, fewer columns or more rows."
    )
    return [text] * bool(len(extreme))


def about_nid(fit: Fit, terms: Terms) -> list[str]:
    least = _LEAST_BETWEEN * terms.rank / fit.n_obs
    thin = [each for each in fit.quantiles.tolist() if 2 * bandwidth(each, fit.n_obs) < least]
    text = (
        f"At quantile {listed(thin)} there are too few rows for each coefficient or fixed effect, "
        "so the errors of se='nid' are probably too small. Use se='ker' or 'boot'."
    )
    return [text] * bool(thin)


def about_disagreement(se: str, ratios: Floats, names: Sequence[str]) -> list[str]:
    """`ratios` are of its errors to the kernel's, by quantile and name."""
    is_far = np.fmax(ratios, 1 / ratios).max(axis=0) > _MOST_DISAGREEMENT
    text = (
        f"The errors of {listed(list(compress(names, is_far)))} differ between se={se!r} and 'ker' "
        f"by a factor of over {_MOST_DISAGREEMENT}, so at least one is wrong. Use se='boot'."
    )
    return [text] * bool(is_far.any())


def _count_entries(block: Block, weighting: Weighting) -> Floats:
    total = np.zeros(block.rows.n_columns + 1)
    for piece in block.pieces(1):
        is_entry = piece.rows.take(piece.weighted_rows()).matrix() != 0
        total += Rows.of(is_entry.astype(np.float32)).combine(weighting.of(piece)[1])
    return total


def about_rare_columns(fit: Fit, terms: Terms, names: Sequence[str], se: str) -> list[str]:
    """Dummies, say, with next to no rows beyond the quantile or between nid's two fits."""
    share = np.minimum(fit.quantiles, 1 - fit.quantiles).min()
    if se == "nid":
        share = min(share, *(2 * bandwidth(each, fit.n_obs) for each in fit.quantiles))
    n_entries = fit.design.data.fold(_count_entries, fit.weighting)[terms.is_identified]
    is_rare = (share * n_entries < _LEAST_SUPPORT) & (2 * n_entries < fit.n_obs)
    text = (
        f"{listed(list(compress(names, is_rare)))}: too few rows that are not 0 lie near the "
        f"quantile to trust the error. Merge rare categories"
    )
    text += ", or use se='ker' or 'boot'." if se == "nid" else "."
    return [text] * bool(is_rare.any())


def _influence(block: Block, weighting: Weighting, responses: Floats) -> Any:
    used, (multiplier, count) = block.weighted_rows(), weighting.of(block)
    squares = (block.rows.multiply(responses, used) * multiplier[:, None]) ** 2
    if block.groups is not None:
        return ClusterSums.of(block.groups[used], squares * count[:, None])
    return np.array([count @ squares, count @ squares**2])


def _sum_influence(block: Block, weighting: Weighting, responses: Floats) -> Any:
    parts = block.pieces(responses.shape[1])
    return reduce(merge, (_influence(each, weighting, responses) for each in parts))


def about_support(fit: Fit, terms: Terms, names: Sequence[str]) -> tuple[list[str], int | None]:
    """With the number of clusters. `names` are those of the identified terms.

    A coefficient rests on as many rows or clusters as would give the same spread of influence if
    they were equal (Carter, Schnepel and Steigerwald 2017).
    """
    whitener = terms.basis.whitener
    own = whitener[:, terms.is_identified]
    own = own / np.abs(own).max(axis=0)
    found = fit.design.data.fold(_sum_influence, fit.weighting, whitener.T @ own)
    count = None
    kind, advice = "rows", "Merge rare categories, and look for outliers in X"
    if isinstance(found, ClusterSums):
        if (count := len(found.labels)) < 2:
            raise ValueError("groups has only one cluster. Use finer clusters, or none.")
        if count < _LEAST_CLUSTERS:
            return [
                f"There are only {count} clusters, so the errors are probably too small. Use "
                f"{_LEAST_CLUSTERS} or more finer ones, or fit each alone and compare the fits."
            ], count
        kind, advice = "clusters", "Use finer clusters, or ignore those lines"
        found = found.sums.sum(axis=0), (found.sums**2).sum(axis=0)
    weak = list(compress(names, found[0] ** 2 < _LEAST_SUPPORT * found[1]))
    text = (
        f"The errors of {listed(weak)} rest on fewer than {_LEAST_SUPPORT} {kind}, and cannot be "
        f"trusted. {advice}."
    )
    return [text] * bool(weak), count
