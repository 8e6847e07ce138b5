"""What the estimators share: `fit`, `partial_fit` and the linear scores."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from shuffleprox._data.checks import (
    check_rows,
    is_dask,
)
from shuffleprox._data.labels import Encoding
from shuffleprox._data.prepare import make_block
from shuffleprox._estimators.blas import single_threaded_blas
from shuffleprox._estimators.monitor import Monitor
from shuffleprox._estimators.parameters import (
    check_parameters,
    check_provable,
    make_bounds,
    make_settings,
)
from shuffleprox._estimators.prediction import predict
from shuffleprox._estimators.training import Training
from shuffleprox._problem import Penalty, Task
from shuffleprox._solver.solve import Solution
from shuffleprox._solver.stream import Stream
from shuffleprox._typing import Array, Floats

MAX_ITER = 10_000


class ShuffleModel(CallbackSupportMixin, BaseEstimator):
    """A linear model with one or more problems: one for each class or quantile."""

    _has_labels: ClassVar[bool] = False
    _strength_name: ClassVar[str] = "alpha"

    coef_: Floats
    intercept_: Any
    l1_ratio: float
    fit_intercept: bool
    warm_start: bool
    record_history: bool
    n_jobs: int | None
    random_state: Any

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments as they are, as scikit-learn requires."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    def _tasks(self, encoding: Encoding) -> tuple[list[Task], Array | None]:
        """The problems to solve, and the classes if there are any."""
        raise NotImplementedError

    def _quick_score(self, X: Any, y: Array, sample_weight: Floats | None = None) -> float:
        """Cross-validation's default score. A scorer's checks would cost as much as the fit."""
        raise NotImplementedError

    def _is_flat(self) -> bool:
        """Whether the fitted attributes leave out the axis of the problems."""
        return False

    def _alpha(self, strength: float, total_weight: float) -> float:
        return strength

    def _penalty(
        self, strength: float, total_weight: float, bounds: tuple[Floats | None, Floats | None]
    ) -> Penalty:
        alpha, l1_ratio = self._alpha(float(strength), total_weight), float(self.l1_ratio)
        return Penalty(alpha * l1_ratio, alpha * (1 - l1_ratio), *bounds)

    @contextmanager
    def _unchanged_on_error(self) -> Iterator[None]:
        before = self.__dict__.copy()
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _check_columns(self, X: Any, n_columns: int | None, reset: bool) -> None:
        """Record or compare the number and the names of X's columns."""
        is_unnamed = type(X) is np.ndarray and not hasattr(self, "feature_names_in_")
        if is_unnamed and reset:
            self.n_features_in_ = n_columns
        elif not (is_unnamed and n_columns == self.n_features_in_):
            if is_dask(X):
                from shuffleprox._data.distributed import stand_in

                X = stand_in(X)
            validate_data(self, X, reset=reset, skip_check_array=True)

    def _models(self) -> Floats:
        """One row a problem: the weights, then the intercept."""
        coef = np.atleast_2d(self.coef_)
        models = np.empty((len(coef), coef.shape[1] + 1))
        models[:, :-1], models[:, -1] = coef, self.intercept_
        return models

    def _model_attributes(self, classes: Array | None, models: Floats) -> dict[str, Any]:
        at = 0 if self._is_flat() else slice(None)
        attributes = {"coef_": models[at, :-1].copy(), "intercept_": models[at, -1].copy()}
        return attributes if classes is None else attributes | {"classes_": classes}

    def _attributes(self, classes: Array | None, solutions: list[Solution]) -> dict[str, Any]:
        at = 0 if self._is_flat() else slice(None)
        models, objectives, gaps, passes, *_ = zip(*solutions, strict=True)
        return self._model_attributes(classes, np.array(models)) | {
            "objective_": np.array(objectives)[at],
            "dual_gap_": np.array(gaps)[at],
            "n_iter_": math.ceil(max(passes) - 1e-6),
        }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A fit that fails leaves the estimator as it was.

        Parameters
        ----------
        X : array-like, sparse matrix, memory map or Dask collection of shape (n_rows, n_features)
            The training rows. They need no scaling.
        y : array-like of shape (n_rows,)
            The labels or targets.
        sample_weight : array-like of shape (n_rows,), default=None
            A weight of k counts as k copies of the row, and a weight of 0 as no row.

        Returns
        -------
        self
        """
        started = time.perf_counter()
        with self._unchanged_on_error():
            check_parameters(self)
            strength = getattr(self, self._strength_name)
            check_provable(self, self._strength_name, [strength])
            training = Training(self, X, y, sample_weight)
            self._check_columns(X, training.data.n_columns, reset=True)
            self._fit_at(training, strength, started, X, y)
        return self

    @with_callbacks
    def _fit_at(self, training: Training, strength: float, started: float, X: Any, y: Any) -> None:
        settings, classes = training.settings, training.classes
        shape = (len(training.tasks), training.data.n_columns + 1)
        n_reports = shape[0] * settings.max_iter if settings.tol is None else None
        context = self._init_callback_context(max_subtasks=n_reports)
        hook_arguments = {"estimator": self, "X": X, "y": y}
        context.call_on_fit_task_begin(**hook_arguments)
        monitor = None
        if Monitor.is_wanted(self):
            attributes = partial(self._model_attributes, classes)
            monitor = Monitor(self, context, hook_arguments, started, shape, attributes)

        (solutions,) = training.solve([strength], self._warm_models(classes, shape), monitor)
        training.warn_if_tied(solutions)
        self._forget_certificate()
        self.__dict__.update(self._attributes(classes, solutions))
        if (rank := solutions[0].rank) is not None:
            self.rank_ = rank
        if monitor is not None and self.record_history:
            self.history_ = monitor.history()
        design = training.design(training.penalty(strength))
        units = [solution.objective for solution in solutions]
        self._keep_stream(Stream.after_fit(design, training.encoding.total_weight, units))
        context.call_on_fit_task_end(**hook_arguments, reconstruction_attributes={})

    def _warm_models(self, classes: Array | None, shape: tuple[int, int]) -> Floats | None:
        if not (getattr(self, "warm_start", False) and hasattr(self, "coef_")):
            return None
        models = self._models()
        if models.shape != shape or (
            classes is not None and not np.array_equal(classes, self.classes_)
        ):
            raise ValueError(
                "warm_start=True needs the same features, and the same classes or number of "
                "quantiles, as the last fit. Set warm_start=False to start afresh."
            )
        return models

    def _forget_certificate(self) -> None:
        for name in ("objective_", "dual_gap_", "history_", "rank_"):
            self.__dict__.pop(name, None)

    def _keep_stream(self, stream: Stream) -> None:
        # The state is plain arrays and numbers. The frame is rebuilt from it after a pickle.
        self._stream_state, self._stream_frame = stream.state, stream.frame

    def __getstate__(self) -> dict[str, Any]:
        return {
            key: value for key, value in super().__getstate__().items() if key != "_stream_frame"
        }

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, labels: Array | None) -> Self:
        with self._unchanged_on_error():
            check_parameters(self)
            is_first = not hasattr(self, "coef_")
            rows = self._check_rows(X, reset=is_first)
            class_weight = getattr(self, "class_weight", None)
            block, encoding = make_block(
                rows, y, sample_weight, self._has_labels, class_weight, labels
            )
            tasks, _ = self._tasks(encoding._replace(weight=np.ones_like(encoding.weight)))
            shape = (len(tasks), rows.n_columns + 1)
            models = np.zeros(shape) if is_first else self._models()
            if models.shape != shape:
                raise ValueError("partial_fit needs the same number of quantiles at every call.")
            stream = Stream(
                getattr(self, "_stream_state", None), getattr(self, "_stream_frame", None)
            )
            penalty = self._penalty(
                getattr(self, self._strength_name),
                stream.weight + encoding.total_weight or 1.0,
                make_bounds(self, rows.n_columns),
            )
            with single_threaded_blas():
                stream.learn(
                    block,
                    encoding.total_weight,
                    tasks,
                    models,
                    penalty,
                    make_settings(self),
                    bool(self.fit_intercept),
                )
            self._forget_certificate()
            self.__dict__.update(self._model_attributes(labels, models), n_iter_=1)
            self._keep_stream(stream)
        return self

    def _check_rows(self, X: Any, reset: bool) -> Any:
        if hasattr(X, "columns"):  # a wrong name says more than whatever else it causes
            self._check_columns(X, None, reset)
            return check_rows(X)
        rows = check_rows(X)
        self._check_columns(X, rows.n_columns, reset)
        return rows

    def _predict(self, X: Any, finish: Callable[[Floats], Array]) -> Any:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if is_dask(X):
            self._check_columns(X, None, reset=False)
        else:
            X = self._check_rows(X, reset=False)
        return predict(X, self._models(), finish)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
