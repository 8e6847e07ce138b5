"""A fitted quantile regression beside its data, checked to be one that has standard errors."""

from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from shuffleprox._data.blocks import Block
from shuffleprox._estimators.parameters import MIN_QUANTILE, check_parameters
from shuffleprox._estimators.regression import AbsoluteModel, PinballModel
from shuffleprox._estimators.terms import Terms
from shuffleprox._estimators.training import Training
from shuffleprox._problem import Penalty, Task, pinball
from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import ROUNDOFF
from shuffleprox._solver.problem import usual_scale
from shuffleprox._typing import Floats
from shuffleprox.regressors import ShuffleQuantileRegressor

_MOST_GATHERED = 2**25  # residuals at once, over all the quantiles of one pass
_SAME_OBJECTIVE = 1e-12  # relative: a long sum's error, so that a huge y hides little
_ROUNDING = 64 * ROUNDOFF  # of a prediction's usual terms, covers its error in unusual rows too
_ZERO = 2.0**-26  # of the usual residual; quantreg's threshold, but in the units of y


class Weighting(NamedTuple):
    """A sampling weight multiplies its row, and a frequency weight repeats it."""

    is_frequency: bool
    mean: float  # of the weights as given

    def of(self, block: Block) -> tuple[Floats, Floats]:
        """The multiplier and the count of each row of positive weight."""
        used = block.weighted_rows()
        ones = np.ones(len(used))
        if block.weight is None or not self.is_frequency:
            return ones if block.weight is None else block.weight[used], ones
        count = block.weight[used] * self.mean
        if not np.allclose(count, np.rint(count), rtol=1e-12, atol=0):
            raise ValueError(
                "weight_type='frequency' needs whole numbers in sample_weight. For survey or "
                "inverse-probability weights, use weight_type='sampling'."
            )
        return ones, np.rint(count)


class Residuals(NamedTuple):
    """At one quantile: y less its prediction, times the row's multiplier."""

    values: Floats
    repeats: Floats
    zero: float  # any smaller is 0 but for rounding


def predictions(block: Block, models: Floats) -> Floats:
    """A line for each model, over the rows of positive weight."""
    used = None if block.weight is None else block.weighted_rows()
    return np.array([block.rows.multiply(model, used) for model in models])


def _gather(block: Block, models: Floats, weighting: Weighting) -> list[Floats]:
    multiplier, count = weighting.of(block)
    residuals = block.y[block.weighted_rows()] - predictions(block, models)
    return [np.vstack([multiplier * residuals, count])]


def _check_model(model: Any) -> None:
    if not isinstance(model, AbsoluteModel | PinballModel):
        raise TypeError(
            "summary needs a ShuffleQuantileRegressor or a ShuffleL1Regressor, or a pipeline that "
            f"ends in one. Got {type(model).__name__} instead."
        )
    check_is_fitted(model)
    check_parameters(model)
    if model.penalty is not None:
        raise ValueError("Standard errors do not allow for a penalty. Refit with alpha=0.")
    if getattr(model, "epsilon", 0):
        raise ValueError("Standard errors do not allow for a tube. Refit with epsilon=0.")
    if getattr(model, "delta", 0):
        raise ValueError("Standard errors do not allow for Huber's loss. Refit with delta=0.")
    terms = Terms.of(model, model._dense_coef().shape[1])
    if terms.has_bounds or terms.lines is not None:
        raise ValueError(
            "Standard errors do not allow for constraints. Refit without them, bounds or "
            "positive=True."
        )
    if not hasattr(model, "dual_gap_"):
        raise ValueError("A model from partial_fit has not converged to the optimum. Use fit.")


class Fit:
    """`models` has a line for each quantile, over the design's columns and the intercept."""

    def __init__(
        self,
        model: Any,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        is_frequency: bool,
        n_jobs: int | None,
    ) -> None:
        _check_model(model)
        self.model, is_pinball = model, isinstance(model, PinballModel)
        self.quantiles = np.array(model._levels() if is_pinball else [0.5])
        coef = model._dense_coef()
        if len(coef) != len(self.quantiles):
            raise ValueError("The model's quantile has changed since it was fitted. Fit it again.")
        twin = ShuffleQuantileRegressor(
            self.quantiles, fit_intercept=model.fit_intercept, n_jobs=n_jobs
        )
        self.training = training = Training(twin, X, y, sample_weight, groups=groups)
        model._check_columns(X, training.layout.columns.n_all, reset=False)
        self.design, encoding = training.design(Penalty()), training.encoding
        self.models = training.layout.models(coef, model.intercept_)
        self.weighting = Weighting(is_frequency, encoding.total_weight / encoding.n_rows)
        self.n_obs = round(encoding.total_weight) if is_frequency else encoding.n_weighted
        self._objectives, self._gaps = (
            np.ravel(each) / (1 if is_pinball else 2)
            for each in (model.objective_, model.dual_gap_)
        )

    def residuals(self) -> Iterator[Residuals]:
        """For each quantile in turn, once they show the model to be these data's optimum."""
        data = self.design.data
        size = max(_MOST_GATHERED // data.n_weighted, 1)
        roundings = _ROUNDING * np.abs(self.models) @ np.append(self.design.columns.size, 1.0)
        roundings += tuning.SNAP * usual_scale(self.design, self.training.tasks[0]).spread
        for first in range(0, len(self.models), size):
            models = self.models[first : first + size]
            *lines, count = np.hstack(data.fold(_gather, models, self.weighting))
            for number, values in enumerate(lines, first):
                self._check_optimum(number, values, count, roundings[number])
                sizes = np.abs(values)
                sizes = sizes[sizes > roundings[number]]
                if len(sizes) == 0:
                    raise ValueError(
                        "The model fits y exactly, to within rounding, so no noise is left. "
                        "If its coefficients are huge, drop the columns that nearly repeat others."
                    )
                yield Residuals(values, count, max(_ZERO * np.median(sizes), roundings[number]))

    def _check_optimum(self, number: int, values: Floats, count: Floats, rounding: float) -> None:
        quantile, objective, gap = (
            self.quantiles[number],
            self._objectives[number],
            self._gaps[number],
        )
        total = self.n_obs if self.weighting.is_frequency else self.design.data.n_rows
        loss = count @ np.maximum(quantile * values, (quantile - 1) * values) / total
        if not abs(loss - objective) <= _SAME_OBJECTIVE * objective + rounding:
            raise ValueError(
                f"These are not the data that the model was fitted on: its mean pinball loss at "
                f"{quantile:g} is {loss:.9g} here, and was {objective:.9g}. Pass the X, y and "
                "sample_weight of the fit. A cross-fitted step, such as TargetEncoder, cannot "
                "repeat them: keep what its fit_transform gave."
            )
        floor = tuning.OBJECTIVE_FLOOR * min(quantile, 1 - quantile) * self.design.sample.y.std()
        if gap > 2 * tuning.EXACT_TOL * max(objective, floor) + rounding:
            raise ValueError(
                f"The model has not converged: its gap is {gap:.2g} on an objective of "
                f"{objective:.6g}. Refit with tol={tuning.EXACT_TOL:g}, and enough max_iter."
            )

    def models_at(self, quantiles: Floats) -> Floats:
        """Fits at other quantiles: one or more lines of them, each with one near each of ours."""
        training, levels = copy(self.training), np.clip(quantiles, MIN_QUANTILE, 1 - MIN_QUANTILE)
        training.tasks = [Task(pinball(level)) for level in levels.ravel().tolist()]
        training.steps = [None] * levels.size
        # In memory they start from each other instead.
        starts = None if self.design.data.in_memory else np.tile(self.models, (len(levels), 1))
        (solutions,) = training.solve([0.0], starts)
        return np.reshape([each.model for each in solutions], (*levels.shape, -1))
