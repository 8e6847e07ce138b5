"""A second starting point, for regressions that are all but exact."""

import numpy as np

from shuffleprox._data.blocks import Block
from shuffleprox._solver.certificate import scan_afresh
from shuffleprox._solver.coordinates import Coordinates
from shuffleprox._solver.problem import Problem
from shuffleprox._solver.rank import row_weights
from shuffleprox._solver.scale import weighted_quantile
from shuffleprox._typing import Floats


def _correlate(block: Block, model: Floats) -> Floats:
    residual, weight = block.y - block.rows.multiply(model), row_weights(block)
    if weight is not None:
        residual = np.where(weight > 0, weight * residual, 0.0)
    return block.rows.combine(residual)


def least_squares_if_better(problem: Problem, coordinates: Coordinates, model: Floats) -> Floats:
    """Subgradient steps stop at a share of y's spread, which may be far above the residuals'."""
    design, basis = problem.design, coordinates.basis
    if basis is None or not coordinates.penalty.is_absent:
        return model
    sample = design.sample
    sums = _correlate(sample, model) if basis.is_sampled else design.data.fold(_correlate, model)
    fitted = model + basis.whitener @ sums @ basis.whitener
    if basis.absorbed is not None:
        fitted += basis.absorbed.fit(sums[None])[0]
    if design.fit_intercept:
        residual = sample.y - sample.rows.multiply(fitted)
        fitted[-1] += weighted_quantile(residual, sample.weight, problem.task.loss.quantile)
    loss, other = (scan_afresh(sample, problem.task, each).loss for each in (model, fitted))
    return fitted if other < loss else model
