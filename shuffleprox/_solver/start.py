"""Where refinement starts: near a solved problem, or from least squares if that is better."""

import math
from dataclasses import dataclass

import numpy as np

from shuffleprox._data.blocks import Block
from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import scan_afresh
from shuffleprox._solver.coordinates import Coordinates
from shuffleprox._solver.design import Design
from shuffleprox._solver.leverage import Leverage, SandwichLeverage
from shuffleprox._solver.plans import few_rows
from shuffleprox._solver.problem import Problem
from shuffleprox._solver.rank import row_weights
from shuffleprox._solver.scale import weighted_quantile
from shuffleprox._typing import Floats


@dataclass
class Neighbour:
    """What one regression leaves to the next, which has the same design and penalty."""

    coordinates: Coordinates | None = None  # None until one is solved
    dual_sum: Floats | float = 0.0  # which balances the penalty at its solution
    is_canonical: bool = True  # whether to choose among tied optima
    leverage: Leverage | None = None

    def measure_leverage(self, design: Design, model: Floats) -> None:
        """About that model, if rows will be drawn and the columns can be whitened."""
        basis = self.coordinates and self.coordinates.basis
        is_tall = design.data.n_weighted > few_rows(design.data.n_columns) + tuning.LEAST_DRAWN
        if is_tall and basis and basis.absorbed is None and len(basis.whitener):
            self.leverage = SandwichLeverage(design, basis, model)

    def count_crossings(self, problem: Problem, dual_sum: Floats) -> float:
        """About how many rows change sides between a model with that sum and the solution.

        Each changes the sum by about its weight, in coordinates that give the rows unit variance.
        """
        assert self.coordinates is not None
        excess, basis = dual_sum - self.dual_sum, self.coordinates.basis
        if basis is not None and basis.absorbed is None:
            n_rows = problem.design.sample.rows.n_rows if basis.is_sampled else problem.n_rows
            white = math.sqrt(n_rows) * (basis.whitener @ excess)
        else:
            frame = problem.design.columns.plain
            variance = np.append(frame.variance, 1.0)
            white = frame.gradient_in(excess) / np.sqrt(np.where(variance > 0, variance, np.inf))
        loss = problem.task.loss
        return math.sqrt(white @ white) / (loss.high - loss.low)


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
