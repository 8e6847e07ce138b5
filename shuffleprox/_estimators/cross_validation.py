"""Estimators that choose the penalty's strength by cross-validation along a path."""

import copy
import time
from functools import partial
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv

from shuffleprox._data.checks import check_rows, check_weights, check_y, is_dask
from shuffleprox._data.labels import encode
from shuffleprox._estimators.base import MAX_ITER, ShuffleModel
from shuffleprox._estimators.classifier import HingeModel
from shuffleprox._estimators.docstrings import with_shared_docs
from shuffleprox._estimators.parameters import check_parameters
from shuffleprox._estimators.path import make_grid, trace_path
from shuffleprox._estimators.regressors import AbsoluteModel, PinballModel
from shuffleprox._estimators.threads import run_all
from shuffleprox._estimators.training import Training
from shuffleprox._typing import Array, Floats


class SearchModel(ShuffleModel):
    cv: Any
    scoring: Any
    refit: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score a path on each fold, and keep the best value.

        Parameters
        ----------
        X, y, sample_weight
            As for the plain estimator, but not Dask collections.
        groups : array-like of shape (n_rows,), default=None
            Each row's group, for a splitter such as `GroupKFold`.

        Returns
        -------
        self
        """
        started = time.perf_counter()
        if is_dask(X):
            raise TypeError(f"{type(self).__name__} does not take Dask collections.")
        with self._unchanged_on_error():
            check_parameters(self)
            matrix, y = check_rows(X).matrix(), check_y(y)
            if y.dtype == object and len(y) and not isinstance(y[0], str):
                y = np.array(y.tolist())  # scorers refuse numbers that are held as objects
            training = Training(self, matrix, y, sample_weight)
            self._check_columns(X, matrix.shape[1], reset=True)
            name = self._strength_name
            grid = make_grid(training, f"{name}s", getattr(self, f"{name}s"))
            weight = check_weights(sample_weight, len(y))
            labels = training.encoding.labels
            strata = y if labels is None else encode(y, labels)
            splitter = check_cv(self.cv, strata, classifier=is_classifier(self))
            splits = splitter.split(matrix, strata, groups)
            fold = partial(self._score_fold, matrix, y, weight, grid, training)
            jobs = [partial(fold, *split) for split in splits]
            if not jobs:
                raise ValueError("cv gave no splits.")
            n_threads = min(effective_n_jobs(self.n_jobs), len(jobs))
            folds = run_all(jobs, n_threads if n_threads > 1 else 0, training.cancelled)
            self.scores_ = np.array([scores for scores, _ in folds])
            means = self.scores_.mean(axis=0)
            if np.isnan(means).all():
                raise ValueError("Every value scored NaN on some fold; check scoring and cv.")
            best = int(np.nanargmax(means))
            self.__dict__.update({f"{name}s_": grid, f"{name}_": float(grid[best])})
            if self.refit:
                self._fit_at(training, grid[best], started, X, y)
            else:
                self._average(training, [path for _, path in folds], best)
        return self

    def _score_fold(
        self,
        matrix: Any,
        y: Array,
        weight: Floats | None,
        grid: Floats,
        whole: Training,
        train: Array,
        test: Array,
    ) -> tuple[list[float], Any]:
        model = copy.copy(self)
        model.n_jobs, model.random_state = None, whole.settings.seed
        train_weight = None if weight is None else weight[train]
        training = Training(model, matrix[train], y[train], train_weight, whole.cancelled)
        path = trace_path(training, grid)
        scorer = type(self)._quick_score
        if self.scoring is not None:
            scorer = check_scoring(model, self.scoring)
        model.__dict__.pop("feature_names_in_", None)
        held_out = (matrix[test], y[test])
        weighted = {} if weight is None else {"sample_weight": weight[test]}
        if training.classes is not None:
            model.classes_ = training.classes
        scores = []
        for model.coef_, model.intercept_ in zip(path.coefs, path.intercepts, strict=True):
            scores.append(scorer(model, *held_out, **weighted))
        return scores, None if self.refit else path

    def _average(self, training: Training, paths: list[Any], best: int) -> None:
        if training.classes is not None:
            if any(len(path.classes) < len(training.classes) for path in paths):
                raise ValueError("refit=False needs every class in every fold's training rows.")
            self.classes_ = training.classes
        self._forget_certificate()
        self.coef_ = np.mean([path.coefs[best] for path in paths], axis=0)
        self.intercept_ = np.mean([path.intercepts[best] for path in paths], axis=0)
        self.n_iter_ = int(max(path.n_iters[best] for path in paths))


@with_shared_docs
class ShuffleSVCCV(SearchModel, HingeModel):
    """`ShuffleSVC` with C chosen by cross-validation.

    Parameters
    ----------
    Cs : int or list of float, default=10
        The values to try, or how many. Under L1 the automatic grid starts just above the smallest
        penalty that zeroes every weight; see `regularization_path`.
    l1_ratio, class_weight, tol
        As in `ShuffleSVC`.
    scoring : str, callable or None, default=None
        Any scikit-learn scorer. None is accuracy.
    <solver>
    <search>

    Attributes
    ----------
    classes_ : ndarray
        The labels that have any weight, sorted.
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
        Cs: Any = 10,
        *,
        l1_ratio: float = 0.0,
        class_weight: Any = None,
        tol: float | None = 1e-4,
        scoring: Any = None,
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
    alphas : int or list of float, default=20
        The values to try, or how many. Under L1 the automatic grid starts just above the smallest
        penalty that zeroes every weight; see `regularization_path`.
    l1_ratio, epsilon, tol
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
        alphas: Any = 20,
        *,
        l1_ratio: float = 1.0,
        epsilon: float = 0.0,
        tol: float | None = 1e-6,
        scoring: Any = None,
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
    alphas : int or list of float, default=20
        The values to try, or how many. Under L1 the automatic grid starts just above the smallest
        penalty that zeroes every weight; see `regularization_path`.
    l1_ratio, tol
        As in `ShuffleQuantileRegressor`.
    scoring : str, callable or None, default=None
        Any scikit-learn scorer. None is the pinball D^2.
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
        alphas: Any = 20,
        l1_ratio: float = 1.0,
        tol: float | None = 1e-6,
        scoring: Any = None,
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
        cv: Any = 5,
        refit: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())
