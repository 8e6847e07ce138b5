"""Regularisation paths, and the grids that they follow."""

import math
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from shuffleprox._estimators.base import ShuffleModel
from shuffleprox._estimators.parameters import (
    alpha_limits,
    check_parameter,
    check_parameters,
    check_provable,
    is_integer,
)
from shuffleprox._estimators.training import Training
from shuffleprox._solver.threshold import penalty_ranges, zeroing_l1
from shuffleprox._typing import Array, Floats

_VALUES_A_DECADE = 2  # held-out error changes little between neighbours this close
_MOST_VALUES = 100  # bounds the time when the columns' sizes differ absurdly
_LEAST_SPAN = 1e-3  # of the strongest penalty, which the weakest never exceeds


def regularization_path(
    estimator: ShuffleModel, X: Any, y: Any, values: Any = 10, *, sample_weight: Any = None
) -> Bunch:
    """Fit an estimator at many values of C or alpha, each to its `tol`.

    The points share the input checks and the preconditioner, and each starts from the model and
    the dual values of the one before.

    Parameters
    ----------
    estimator : ShuffleSVC, ShuffleL1Regressor or ShuffleQuantileRegressor
        Gives every other parameter. It is not changed.
    X, y
        As in `fit`.
    values : int, "auto" or list of float, default=10
        The values of C or alpha, or how many to space evenly on a log scale; "auto" is two for
        each factor of 10, up to 100. That grid runs from the model of the unpenalised columns
        alone, usually a constant, to where the penalty no longer matters for any column. With
        `l1_ratio > 0` it starts 1% above the smallest penalty that zeroes every other weight.
    sample_weight : array-like, default=None
        As in `fit`.

    Returns
    -------
    Bunch
        `grid` holds the values, from the strongest penalty to the weakest. `coefs`, `intercepts`,
        `objectives`, `dual_gaps` and `n_iters` stack the estimator's attributes along a first
        axis. `classes` is None for a regression.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from shuffleprox import ShuffleL1Regressor, regularization_path
    >>> path = regularization_path(ShuffleL1Regressor(), *load_diabetes(return_X_y=True), 5)
    >>> print((path.coefs != 0).sum(axis=1)[[0, -1]])
    [ 0 10]
    """
    if not isinstance(estimator, ShuffleModel):
        raise TypeError(f"estimator must be one of shuffleprox's. Got {estimator!r} instead.")
    check_parameters(estimator)
    check_parameter("values", values, "regularization_path", f"{estimator._strength_name}s")
    training = Training(estimator, X, y, sample_weight)
    grid = make_grid(training, "values", values)
    training.check_models(len(grid))
    points = training.solve(grid.tolist())
    stacked: dict[str, Array] = {}
    for number, solutions in enumerate(points):
        attributes = training.layout.results(solutions)
        for name in ("coef", "intercept", "objective", "dual_gap", "n_iter"):
            value = np.asarray(attributes[f"{name}_"])
            if number == 0:
                stacked[f"{name}s"] = np.empty((len(grid), *value.shape), value.dtype)
            stacked[f"{name}s"][number] = value
    return Bunch(grid=grid, classes=training.classes, **stacked)


def make_grid(training: Training, name: str, values: Any) -> Floats:
    """Values of C or alpha, from the strongest penalty to the weakest."""
    estimator, total_weight = training.estimator, training.encoding.total_weight
    if not (is_integer(values) or isinstance(values, str)):
        check_provable(estimator, name, values)
        grid = sorted(values, key=lambda value: -estimator._alpha(float(value), total_weight))
        return np.array(grid, dtype=float)
    strongest, weakest = _alpha_range(training)
    if isinstance(values, str):
        n_decades = math.log10(strongest / weakest)
        n_values = max(estimator._least_values, math.ceil(_VALUES_A_DECADE * n_decades) + 1)
        values = min(n_values, _MOST_VALUES)
    # C and alpha are inversely related, so one function converts either way.
    alphas = np.geomspace(strongest, weakest, values)
    return np.array([estimator._alpha(alpha, total_weight) for alpha in alphas])


def _alpha_range(training: Training) -> tuple[float, float]:
    """From the constant model to where the penalty no longer matters, within its limits."""
    penalty, l1_ratio = training.terms, float(training.estimator.l1_ratio)
    design, tasks = training.design(training.penalty(1.0)), training.tasks
    (ranges,) = training.run([partial(penalty_ranges, design, tasks, penalty.factor)])
    weakest = min(
        ranges.least_l1 / l1_ratio if l1_ratio > 0 else math.inf,
        ranges.least_l2 / (1 - l1_ratio) if l1_ratio < 1 else math.inf,
    )
    strongest = ranges.most_l2
    if l1_ratio > 0:
        jobs = [partial(zeroing_l1, design, task, penalty, training.cancelled) for task in tasks]
        strongest = 1.01 * max(training.run(jobs)) / l1_ratio
    least, most = alpha_limits(training.estimator, training.encoding.total_weight)
    strongest = min(max(strongest, least / _LEAST_SPAN), most)
    return strongest, max(min(weakest, _LEAST_SPAN * strongest), least)
