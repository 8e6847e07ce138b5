"""The covariance inverse(H) J inverse(H), with J over rows or over clusters."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from shuffleprox._data.blocks import Block, merge
from shuffleprox._data.memory import check_memory
from shuffleprox._data.rows import Rows
from shuffleprox._inference.cautions import too_many_ties
from shuffleprox._inference.clusters import ClusterSums
from shuffleprox._inference.density import Density
from shuffleprox._inference.fit import Fit, Weighting
from shuffleprox._inference.terms import Features, Terms
from shuffleprox._solver.absorbed import Absorbed
from shuffleprox._solver.rank import pivot
from shuffleprox._typing import Floats

# Of the mean density, is added to each row's. A column whose rows have none then gets a vast error,
# and spoils no other's.
_LEAST_DENSITY = 1e-9
_RIDGE = 1e-15  # the rounding error of a Gram matrix


class Spread(NamedTuple):
    """Between quantiles a and b, the covariance is kernel[a, b] * roots[a].T @ roots[b]."""

    roots: Floats
    kernel: Floats

    def between(self, a: int, b: int) -> Floats:
        return self.kernel[a, b] * self.roots[a].T @ self.roots[b]

    def stderr(self) -> Floats:
        """NaN where it would be 0, as no sample proves that."""
        largest = np.abs(self.roots).max(axis=1)  # which keeps the squares in range
        largest[largest == 0] = np.nan
        norms = largest * np.linalg.norm(self.roots / largest[:, None], axis=1)
        return np.sqrt(self.kernel.diagonal())[:, None] * norms


def _sum_piece(
    block: Block, weighting: Weighting, features: Features, densities: Sequence[Density]
) -> tuple[Any, ...]:
    used, (multiplier, count) = block.weighted_rows(), weighting.of(block)
    sets, size = features.of(block.rows, used), features.vectors.shape[1]
    weight, hessians, scores = count * multiplier**2, [], []
    for number, density in enumerate(densities):
        rows, (values, slope) = sets[number % len(sets)], density.of(block, multiplier)
        hessians.append(rows.gram(weight * values)[:size, :size])
        if block.groups is not None:
            dense = np.c_[rows.dense(), np.ones(len(used))][:, :size]
            scores.append(dense * (count * multiplier * slope)[:, None])
    joined = sets[0] if len(sets) == 1 else Rows.of(np.hstack([each.values for each in sets]))
    gram = joined.gram(weight)[: size * len(sets), : size * len(sets)]
    clusters = 0 if block.groups is None else ClusterSums.of(block.groups[used], np.hstack(scores))
    return np.array(hessians), gram, clusters


def _sum_block(
    block: Block, weighting: Weighting, features: Features, densities: Sequence[Density]
) -> Any:
    n_sets, size, _ = features.vectors.shape
    width = size * (n_sets if block.groups is None else len(densities))
    return reduce(
        merge, (_sum_piece(each, weighting, features, densities) for each in block.pieces(width))
    )


def _hessian_weights(block: Block, weighting: Weighting, density: Density) -> list[Floats]:
    multiplier, count = weighting.of(block)
    return [count * multiplier**2 * density.of(block, multiplier)[0]]


def _cleared(fit: Fit, terms: Terms, density: Density) -> Floats:
    """The features, less what the fixed effects explain of them under the Hessian's weights."""
    weight = np.concatenate(fit.design.data.fold(_hessian_weights, fit.weighting, density))
    weight += _LEAST_DENSITY * weight.mean() or 1.0
    return Absorbed(fit.design, terms.is_absorbed[:-1], weight).clear(terms.features.vectors[0])


class Sandwich:
    def __init__(self, fit: Fit, terms: Terms, densities: Sequence[Density]) -> None:
        features, self.quantiles, self.terms = terms.features, fit.quantiles, terms
        if features.coordinates is None:
            features = Features(np.array([_cleared(fit, terms, each) for each in densities]), None)
        n_sets, size, _ = features.vectors.shape
        what = f"The covariance of {size:,} columns at {len(densities):,} quantiles"
        check_memory(4 * size**2 * (len(densities) + n_sets**2), what, "Use fewer quantiles")
        self.vectors, self.densities = features.vectors, densities
        self.hessians, self.gram, self.clusters = fit.design.data.fold(
            _sum_block, fit.weighting, features, densities
        )

    def _span(self, number: int) -> slice:
        size = self.vectors.shape[1]
        return slice(first := number % len(self.vectors) * size, first + size)

    def bread(self, number: int, wanted: Any) -> Floats:
        """What takes the features' scores at one quantile to the errors of those coefficients."""
        hessian, gram = self.hessians[number], self.gram[self._span(number), self._span(number)]
        mean = np.mean(hessian.diagonal() / gram.diagonal())
        if not mean > 0:
            raise too_many_ties(self.quantiles[number])
        factor = np.linalg.cholesky(
            hessian + _LEAST_DENSITY * mean * gram + _RIDGE * np.diag(hessian.diagonal())
        )
        return cho_solve((factor, True), self.vectors[number % len(self.vectors)][:, wanted])

    def spread(self) -> Spread:
        """Of the identified coefficients."""
        levels, count = self.quantiles, len(self.quantiles)
        breads = [self.bread(number, self.terms.is_identified) for number in range(count)]
        if self.clusters:
            scores = np.split(self.clusters.sums, count, axis=1)
            roots = np.array([each @ bread for each, bread in zip(scores, breads, strict=True)])
            return Spread(roots, np.ones((count, count)))
        order, lower = pivot(self.gram, np.sqrt(self.gram.diagonal()), _RIDGE)
        root = lower[np.argsort(order)].T
        roots = np.array(
            [root[:, self._span(number)] @ bread for number, bread in enumerate(breads)]
        )
        return Spread(roots, np.minimum.outer(levels, levels) - np.outer(levels, levels))
