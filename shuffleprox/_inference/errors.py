"""From a fit to the spread of its coefficients, by one method."""

from functools import partial
from typing import NamedTuple

import numpy as np

from shuffleprox._inference import cautions
from shuffleprox._inference.bootstrap import Bootstrap
from shuffleprox._inference.density import Density, bandwidth, kernel_width, sparsity
from shuffleprox._inference.fit import Fit
from shuffleprox._inference.sandwich import Sandwich, Spread
from shuffleprox._inference.terms import Terms
from shuffleprox._typing import Indices


class Errors(NamedTuple):
    """Terms are places among the names."""

    spread: Spread
    identified: Indices  # the terms that `spread` covers, increasing
    shown: Indices  # all but the fixed effects
    has_intercept: bool
    df: int
    n_clusters: int | None
    n_draws: int | None  # the clusters or replicates, whichever are the fewer
    warnings: list[str]


def find_errors(fit: Fit, names: list[str], se: str, n_boot: int, seed: int) -> Errors:
    design, columns = fit.design, fit.training.layout.columns
    if se == "boot" and not design.data.in_memory:
        raise ValueError("se='boot' needs X in memory. Compute it first, or use 'nid' or 'ker'.")
    (terms,) = fit.training.run([partial(Terms.of, design)])
    if (df := fit.n_obs - terms.rank) <= 0:
        raise ValueError(f"Errors of {terms.rank:,} terms need more than {fit.n_obs:,} rows.")
    densities, kernels, warnings = _measure_densities(fit, terms, se)
    if not terms.is_identified.any():
        raise ValueError(
            "Every coefficient is a fixed effect or is collinear with others, so none has an "
            "error. Drop one dummy of each category."
        )
    places = np.append(np.arange(columns.n_all)[columns.where], -1) + design.fit_intercept
    identified, absorbed = places[terms.is_identified], places[terms.is_absorbed & (places >= 0)]
    shown, order = np.delete(np.arange(len(names)), absorbed), np.argsort(identified)
    own_names = [names[term] for term in identified]
    doubts, n_clusters = cautions.about_support(fit, terms, own_names)
    if se == "boot":
        steps = None if terms.is_absorbed.any() else Sandwich(fit, terms, densities)
        spread = Bootstrap(fit, terms, steps, seed).spread(n_boot)
    else:
        spread = Sandwich(fit, terms, densities).spread()
    # The first of these that applies would explain the others.
    thin = cautions.about_tails(fit, terms) or cautions.about_nid(fit, terms) * (se == "nid")
    doubts += thin or cautions.about_rare_columns(fit, terms, own_names, se)
    if se in ("nid", "iid") and not (doubts or warnings):
        ratios = spread.stderr() / Sandwich(fit, terms, kernels).spread().stderr()
        doubts = cautions.about_disagreement(se, ratios, own_names)
    warnings += doubts
    warnings += cautions.about_collinear([names[term] for term in np.setdiff1d(shown, identified)])
    return Errors(
        spread._replace(roots=spread.roots[..., order]),
        identified[order],
        shown,
        design.fit_intercept,
        df if n_clusters is None else min(df, n_clusters - 1),
        n_clusters,
        min(n_boot, n_clusters or n_boot) if se == "boot" else n_clusters,
        warnings,
    )


def _measure_densities(
    fit: Fit, terms: Terms, se: str
) -> tuple[list[Density], list[Density], list[str]]:
    """The method's, a kernel's, and any caution about ties. The bootstrap steps by the kernel's."""
    densities, kernels, tied = [], [], []
    levels = zip(fit.quantiles.tolist(), fit.models, fit.residuals(), strict=True)
    for quantile, model, residuals in levels:
        tied += [quantile] * cautions.has_ties(residuals, quantile, terms.rank)
        kernel = own = Density(
            "ker", quantile, model, residuals.zero, kernel_width(residuals, quantile)
        )
        if se == "iid" and kernel.width > residuals.zero:
            own = kernel._replace(kind=se, width=sparsity(residuals, quantile, terms.rank))
        if not residuals.zero < own.width < np.inf:
            raise cautions.too_many_ties(quantile)
        densities.append(own)
        kernels.append(kernel)
    if se == "nid":
        steps = np.array([bandwidth(each, fit.n_obs) for each in fit.quantiles])
        low, high = fit.models_at(fit.quantiles + np.array([-steps, steps]))
        densities = [
            each._replace(kind=se, width=2 * step, difference=difference)
            for each, step, difference in zip(kernels, steps, high - low, strict=True)
        ]
    return densities, kernels, cautions.about_ties(tied)
