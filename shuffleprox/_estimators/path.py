"""Regularisation paths, and the grids that they follow."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from shuffleprox._estimators.base import ShuffleModel
from shuffleprox._estimators.parameters import (
    check_parameter,
    check_parameters,
    check_provable,
    is_integer,
)
from shuffleprox._estimators.training import Training
from shuffleprox._solver.threshold import l2_reference, zeroing_l1
from shuffleprox._typing import Floats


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
    values : int or list of float, default=10
        The values of C or alpha, or how many to space evenly on a log scale. With `l1_ratio > 0`
        that grid starts 1% above the smallest penalty that zeroes every weight, and spans four
        decades. With pure L2 it is set from the variance of the columns, and spans six.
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
    return trace_path(training, make_grid(training, "values", values))


def trace_path(training: Training, grid: Floats) -> Bunch:
    estimator = training.estimator
    points = [
        estimator._attributes(training.classes, solutions)
        for solutions in training.solve(grid.tolist())
    ]
    names = ("coef", "intercept", "objective", "dual_gap", "n_iter")
    stacked = {f"{name}s": np.array([point[f"{name}_"] for point in points]) for name in names}
    return Bunch(grid=grid, classes=training.classes, **stacked)


def make_grid(training: Training, name: str, values: Any) -> Floats:
    """Values of C or alpha, from the strongest penalty to the weakest."""
    estimator, total_weight = training.estimator, training.encoding.total_weight
    if not is_integer(values):
        check_provable(estimator, name, values)
        grid = sorted(values, key=lambda value: -estimator._alpha(float(value), total_weight))
        return np.array(grid, dtype=float)
    penalty = training.penalty(1.0)
    design = training.design(penalty)
    if estimator.l1_ratio > 0:
        jobs = [
            partial(zeroing_l1, design, task, penalty, training.cancelled)
            for task in training.tasks
        ]
        strongest, span = 1.01 * max(training.run(jobs)) / estimator.l1_ratio, 1e-4
    else:
        strongest, span = l2_reference(design, training.tasks[0]), 1e-6
    alphas = strongest * np.geomspace(1, span, values)
    # C and alpha are inversely related, so one function converts either way.
    return np.array([estimator._alpha(alpha, total_weight) for alpha in alphas])
