"""Cross-validation along a path: the folds, their scores and the final fit."""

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
from shuffleprox._estimators.base import ShuffleModel
from shuffleprox._estimators.parameters import check_parameters
from shuffleprox._estimators.path import make_grid, trace_path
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
