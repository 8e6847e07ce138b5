"""The least-absolute-deviation and quantile regressors."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from shuffleprox._data.checks import check_length, check_numbers, check_weights, check_y
from shuffleprox._data.labels import Encoding
from shuffleprox._estimators.base import MAX_ITER, ShuffleModel
from shuffleprox._estimators.docstrings import with_shared_docs
from shuffleprox._problem import Task, absolute, pinball
from shuffleprox._solver.scale import weighted_quantile
from shuffleprox._typing import Array, Floats, Indices


def _only_column(scores: Floats) -> Floats:
    return scores[:, 0]


def _rearrange(ranks: Indices, scores: Floats) -> Floats:
    scores.sort(axis=1)
    return scores[:, ranks]


class AbsoluteModel(RegressorMixin, ShuffleModel):
    """The absolute loss, less a tube."""

    epsilon: float

    def _tasks(self, encoding: Encoding) -> tuple[list[Task], None]:
        return [Task(absolute(float(self.epsilon)))], None

    def _is_flat(self) -> bool:
        return True

    def _quick_score(self, X: Any, y: Array, sample_weight: Floats | None = None) -> float:
        return -float(np.average(np.abs(self.predict(X) - y), weights=sample_weight))

    def predict(self, X: Any) -> Any:
        """Each row's prediction. A Dask collection gives a lazy Dask array."""
        return self._predict(X, _only_column)


class PinballModel(RegressorMixin, ShuffleModel):
    """The pinball loss, at one quantile or several."""

    quantile: Any

    def _levels(self) -> list[float]:
        return np.atleast_1d(self.quantile).astype(float).tolist()

    def _tasks(self, encoding: Encoding) -> tuple[list[Task], None]:
        return [Task(pinball(level)) for level in self._levels()], None

    def _is_flat(self) -> bool:
        return not hasattr(self.quantile, "__len__")

    def predict(self, X: Any) -> Any:
        """Each row's quantile, or a column for each quantile in a list.

        Fitted lines can cross, so each row's predictions are rearranged to rise with the
        quantile (Chernozhukov, Fernandez-Val and Galichon 2010). Where they cross, a column
        therefore differs from `X @ coef_[k] + intercept_[k]`. A Dask collection gives a lazy
        Dask array.
        """
        if np.ndim(getattr(self, "coef_", 0)) < 2:
            return self._predict(X, _only_column)
        ranks = np.argsort(np.argsort(self._levels(), kind="stable"))
        return self._predict(X, partial(_rearrange, ranks))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The pinball D^2: the share of the best constant's loss that the model removes.

        For a list of quantiles it is the mean over them.
        """
        predictions, y = np.asarray(self.predict(X)), check_numbers(check_y(y), "y")
        check_length("y", len(y), len(predictions))
        weight = check_weights(sample_weight, len(y))
        scores = []
        for level, column in zip(self._levels(), predictions.reshape(len(y), -1).T, strict=True):
            loss, constant_loss = (
                np.average(np.maximum(level * error, (level - 1) * error), weights=weight)
                for error in (y - column, y - weighted_quantile(y, weight, level))
            )
            scores.append(1 - loss / constant_loss if constant_loss else float(loss == 0))
        return float(np.mean(scores))

    def _quick_score(self, X: Any, y: Array, sample_weight: Floats | None = None) -> float:
        return self.score(X, y, sample_weight)


class StreamingRegressor(ShuffleModel):
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Continue Algorithm 1 with one pass over a batch.

        The arguments are as in `fit`, but held in memory. A batch that is refused leaves the
        model as it was.
        """
        return self._partial_fit(X, y, sample_weight, None)


@with_shared_docs
class ShuffleL1Regressor(AbsoluteModel, StreamingRegressor):
    """Least absolute deviations, LAD-lasso and linear SVR, ending at a certified optimum.

    It minimises the weighted mean of `max(0, |residual| - epsilon)` plus
    `alpha (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2)`.

    Parameters
    ----------
    alpha : float, default=0.0
        The penalty's strength, at most 1e100.
    l1_ratio : float, default=1.0
        The share of L1 in the penalty.
    epsilon : float, default=0.0
        Residuals up to this size cost nothing.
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
        tol: float | None = 1e-6,
        shuffle: str = "rr",
        max_iter: int = MAX_ITER,
        learning_rate: str = "linear",
        eta0: float | str = "auto",
        precondition: bool = True,
        iterate: str = "last",
        positive: bool = False,
        bounds: Any = None,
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
        max_iter: int = MAX_ITER,
        learning_rate: str = "linear",
        eta0: float | str = "auto",
        precondition: bool = True,
        iterate: str = "last",
        positive: bool = False,
        bounds: Any = None,
        fit_intercept: bool = True,
        random_state: Any = None,
        verbose: int = 0,
        record_history: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())
