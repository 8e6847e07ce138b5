"""Estimators that choose the penalty's strength by cross-validation along a path."""

from typing import Any

from shuffleprox._estimators.docstrings import with_shared_docs
from shuffleprox._estimators.hinge import HingeModel
from shuffleprox._estimators.regression import AbsoluteModel, PinballModel
from shuffleprox._estimators.search import SearchModel


@with_shared_docs
class ShuffleSVCCV(SearchModel, HingeModel):
    """`ShuffleSVC` with C chosen by cross-validation.

    Parameters
    ----------
    Cs : "auto", int or list of float, default="auto"
        The values to try, or how many to space from the constant model to where the penalty no
        longer matters; see `regularization_path`. "auto" is two for each factor of 10, and at
        least 10.
    loss, multi_class, l1_ratio, class_weight, tol
        As in `ShuffleSVC`.
    scoring : str, callable or None, default=None
        Any scikit-learn scorer. None is accuracy.
    <solver>
    <search>

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    C_ : float
        The value with the best mean score. A tie goes to the stronger penalty.
    Cs_ : ndarray of shape (n_values,)
        The values tried, from the strongest penalty to the weakest.
    scores_ : ndarray of shape (n_folds, n_values)
        The score on each fold's held-out rows, with their sample weights.
    coef_, intercept_
        The final model.
    <fitted>

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from shuffleprox import ShuffleSVCCV
    >>> model = ShuffleSVCCV(Cs=[1e-4, 1.0]).fit(*load_wine(return_X_y=True))
    >>> model.C_, model.scores_.shape
    (1.0, (5, 2))
    """

    def __init__(
        self,
        Cs: Any = "auto",
        *,
        loss: str = "hinge",
        multi_class: str = "auto",
        l1_ratio: float = 0.0,
        class_weight: Any = None,
        tol: float | None = 1e-4,
        scoring: Any = None,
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
        cv: Any = 5,
        refit: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())


@with_shared_docs
class ShuffleL1RegressorCV(SearchModel, AbsoluteModel):
    """`ShuffleL1Regressor` with alpha chosen by cross-validation.

    Parameters
    ----------
    alphas : "auto", int or list of float, default="auto"
        The values to try, or how many to space from the constant model to where the penalty no
        longer matters; see `regularization_path`. "auto" is two for each factor of 10, and at
        least 20.
    l1_ratio, epsilon, delta, tol
        As in `ShuffleL1Regressor`.
    scoring : str, callable or None, default=None
        Any scikit-learn scorer. None is the negative mean absolute error.
    <solver>
    <search>

    Attributes
    ----------
    alpha_ : float
        The value with the best mean score. A tie goes to the stronger penalty.
    alphas_ : ndarray of shape (n_values,)
        The values tried, from the strongest penalty to the weakest.
    scores_ : ndarray of shape (n_folds, n_values)
        The score on each fold's held-out rows, with their sample weights.
    coef_, intercept_
        The final model.
    <fitted>

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from shuffleprox import ShuffleL1RegressorCV
    >>> model = ShuffleL1RegressorCV().fit(*load_diabetes(return_X_y=True))
    >>> print(model.alpha_ < model.alphas_[0], model.scores_.shape)
    True (5, 20)
    """

    def __init__(
        self,
        alphas: Any = "auto",
        *,
        l1_ratio: float = 1.0,
        epsilon: float = 0.0,
        delta: float = 0.0,
        tol: float | None = 1e-6,
        scoring: Any = None,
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
        cv: Any = 5,
        refit: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())


@with_shared_docs
class ShuffleQuantileRegressorCV(SearchModel, PinballModel):
    """`ShuffleQuantileRegressor` with alpha chosen by cross-validation.

    Parameters
    ----------
    quantile : float or list of float, default=0.5
        As in `ShuffleQuantileRegressor`. The quantiles in a list share one alpha.
    alphas : "auto", int or list of float, default="auto"
        The values to try, or how many to space from the constant model to where the penalty no
        longer matters; see `regularization_path`. "auto" is two for each factor of 10, and at
        least 20.
    l1_ratio, tol
        As in `ShuffleQuantileRegressor`.
    scoring : str, callable or None, default=None
        Any scikit-learn scorer. None is the pinball D^2. If some fold's targets vary little, as
        in leave-one-out, every fold's is against the best constant's loss on all the rows.
    <solver>
    <search>

    Attributes
    ----------
    alpha_ : float
        The value with the best mean score. A tie goes to the stronger penalty.
    alphas_ : ndarray of shape (n_values,)
        The values tried, from the strongest penalty to the weakest.
    scores_ : ndarray of shape (n_folds, n_values)
        The score on each fold's held-out rows, with their sample weights.
    coef_, intercept_
        The final model.
    <fitted>

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from shuffleprox import ShuffleQuantileRegressorCV
    >>> X, y = load_diabetes(return_X_y=True)
    >>> ShuffleQuantileRegressorCV([0.1, 0.9], alphas=5).fit(X, y).predict(X).shape
    (442, 2)
    """

    def __init__(
        self,
        quantile: Any = 0.5,
        *,
        alphas: Any = "auto",
        l1_ratio: float = 1.0,
        tol: float | None = 1e-6,
        scoring: Any = None,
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
        cv: Any = 5,
        refit: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())
