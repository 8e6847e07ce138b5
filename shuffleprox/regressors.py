"""The least-absolute-deviation and quantile regressors."""

from typing import Any

from shuffleprox._estimators.docstrings import with_shared_docs
from shuffleprox._estimators.regression import AbsoluteModel, PinballModel, StreamingRegressor


@with_shared_docs
class ShuffleL1Regressor(AbsoluteModel, StreamingRegressor):
    """Least absolute deviations, LAD-lasso, linear SVR and Huber, ending at a certified optimum.

    It minimises the weighted mean of `u = max(0, |residual| - epsilon)` plus
    `alpha (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2)`.

    Parameters
    ----------
    alpha : float, default=0.0
        The penalty's strength, at most 1e100.
    l1_ratio : float, default=1.0
        The share of L1 in the penalty.
    epsilon : float, default=0.0
        Residuals up to this size cost nothing.
    delta : float, default=0.0
        If positive, the loss is Huber's: `u^2 / (2 delta)` up to `u = delta`, and then
        `u - delta / 2`. It is in the units of y, and at most 1e100.
    tol : float or None, default=1e-6
    <tol>
    <solver>
    <single>

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights, in the data's own units.
    intercept_ : float
        The intercept.
    <rank>
    <fitted>

    Examples
    --------
    >>> from shuffleprox import ShuffleL1Regressor
    >>> model = ShuffleL1Regressor().fit([[0], [1], [2], [3], [4]], [1, 3, 5, 700, 9])
    >>> print(model.coef_.round(3), round(model.intercept_, 3))
    [2.] 1.0
    """

    def __init__(
        self,
        alpha: float = 0.0,
        *,
        l1_ratio: float = 1.0,
        epsilon: float = 0.0,
        delta: float = 0.0,
        tol: float | None = 1e-6,
        shuffle: str = "rr",
        max_iter: int | None = None,
        learning_rate: str = "linear",
        eta0: Any = "auto",
        precondition: bool = True,
        iterate: str = "last",
        positive: bool = False,
        bounds: Any = None,
        constraints: Any = None,
        penalty_factor: Any = None,
        fit_intercept: bool = True,
        random_state: Any = None,
        verbose: int = 0,
        record_history: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())


@with_shared_docs
class ShuffleQuantileRegressor(PinballModel, StreamingRegressor):
    """Quantile regression at one quantile or several, ending at a certified optimum.

    It minimises the weighted mean pinball loss plus
    `alpha (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2)`.

    Parameters
    ----------
    quantile : float or list of float, default=0.5
        From 1e-9 to 1 - 1e-9. A list gives one row of `coef_` and one column of predictions
        for each, rearranged so that they never cross.
    alpha : float, default=0.0
        The penalty's strength, at most 1e100.
    l1_ratio : float, default=1.0
        The share of L1 in the penalty.
    tol : float or None, default=1e-6
    <tol>
    <solver>
    <single>

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_quantiles, n_features)
        The weights, in the data's own units.
    intercept_ : float or ndarray of shape (n_quantiles,)
        The intercepts.
    <rank>
    <fitted>

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from shuffleprox import ShuffleQuantileRegressor
    >>> X, y = load_diabetes(return_X_y=True, scaled=False)
    >>> low, high = ShuffleQuantileRegressor([0.1, 0.9]).fit(X, y).predict(X).T
    >>> print(round(((low < y) & (y < high)).mean(), 1))
    0.8
    """

    def __init__(
        self,
        quantile: Any = 0.5,
        *,
        alpha: float = 0.0,
        l1_ratio: float = 1.0,
        tol: float | None = 1e-6,
        shuffle: str = "rr",
        max_iter: int | None = None,
        learning_rate: str = "linear",
        eta0: Any = "auto",
        precondition: bool = True,
        iterate: str = "last",
        positive: bool = False,
        bounds: Any = None,
        constraints: Any = None,
        penalty_factor: Any = None,
        fit_intercept: bool = True,
        random_state: Any = None,
        verbose: int = 0,
        record_history: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())
