"""What the estimators share: `fit`, the linear scores, and how `coef_` is stored."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter, process_routing
from sklearn.utils.validation import check_is_fitted, validate_data

from shuffleprox._data.checks import check_rows, check_weights, check_y, is_dask
from shuffleprox._data.labels import Encoding
from shuffleprox._data.prepare import gather
from shuffleprox._data.rows import Rows
from shuffleprox._estimators.layout import Layout
from shuffleprox._estimators.monitor import Hooks, Monitor
from shuffleprox._estimators.parameters import (
    check_parameters,
    check_provable,
)
from shuffleprox._estimators.prediction import Predictor
from shuffleprox._estimators.training import Training
from shuffleprox._problem import Penalty, Task
from shuffleprox._solver.solve import Solution
from shuffleprox._typing import Array, Floats

FoldScorer = Callable[[Array, Array, Floats | None], float]  # of y, predictions and weights


class ShuffleModel(CallbackSupportMixin, BaseEstimator):
    """A linear model with one or more problems: one for each class or quantile."""

    _has_labels: ClassVar[bool] = False
    _strength_name: ClassVar[str] = "alpha"
    _least_values: ClassVar[int] = 20  # in an automatic grid

    coef_: Any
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

    def _finish(self) -> Callable[[Floats], Array]:
        """What turns the scores into predictions."""
        raise NotImplementedError

    def _plain_score(self, y: Array, predictions: Array, weight: Floats | None) -> float:
        raise NotImplementedError

    def _fold_scorer(self, y: Array, weight: Floats | None, tests: Sequence[Array]) -> FoldScorer:
        """Cross-validation's default score. A scorer's checks would cost as much as the fit."""
        raise NotImplementedError

    @property
    def penalty(self) -> str | None:
        """Its kind: "l1", "l2", "elasticnet" or None. `SelectFromModel` reads this."""
        name = self._strength_name
        if getattr(self, name, getattr(self, f"{name}_", None)) == 0:
            return None
        return "l1" if self.l1_ratio == 1 else "elasticnet" if self.l1_ratio else "l2"

    def _is_flat(self) -> bool:
        """Whether the fitted attributes leave out the axis of the problems."""
        return False

    def _alpha(self, strength: float, total_weight: float) -> float:
        return strength

    def _penalty(self, strength: float, total_weight: float, terms: Penalty) -> Penalty:
        """`terms` has all of it but its strength."""
        alpha, l1_ratio = self._alpha(float(strength), total_weight), float(self.l1_ratio)
        if terms.factor is not None:
            largest = float(terms.factor.max())
            # A classifier's solver knows a column without a penalty by its factor.
            if alpha == 0 or (terms.factor.min() == largest and (largest or not self._has_labels)):
                alpha, terms = alpha * largest, terms._replace(factor=None)
        return terms._replace(l1=alpha * l1_ratio, l2=alpha * (1 - l1_ratio))

    def __setstate__(self, state: dict[str, Any]) -> None:
        # 0.1.0 had neither parameter.
        super().__setstate__({"penalty_factor": None, "constraints": None} | state)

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
        is_bare = type(X) is np.ndarray or sp.issparse(X)
        is_unnamed = is_bare and not hasattr(self, "feature_names_in_")
        if is_unnamed and reset:
            self.n_features_in_ = n_columns
        elif not (is_unnamed and n_columns == self.n_features_in_):
            if is_dask(X):
                from shuffleprox._data.partitions import stand_in

                X = stand_in(X)
            validate_data(self, X, reset=reset, skip_check_array=True)

    def _dense_coef(self) -> Floats:
        return self.coef_.toarray() if sp.issparse(self.coef_) else np.atleast_2d(self.coef_)

    def _routes(self) -> bool:
        is_enabled = get_config()["enable_metadata_routing"]
        return is_enabled and isinstance(self.get_metadata_routing(), MetadataRouter)

    def _route(self, method: str, sample_weight: Any, params: dict[str, Any]) -> Any:
        """The metadata for each callback, splitter and scorer, or None if there is no routing."""
        if self._routes():
            given = params | ({} if sample_weight is None else {"sample_weight": sample_weight})
            return process_routing(self, method, **given) if given else None
        if params:
            raise TypeError(
                f"{type(self).__name__}.{method} got unexpected arguments: {sorted(params)}. "
                "Metadata needs sklearn.set_config(enable_metadata_routing=True), and a taker."
            )
        return None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit the model. A fit that fails leaves the estimator as it was.

        Parameters
        ----------
        X : array-like, sparse matrix, memory map or Dask collection of shape (n_rows, n_features)
            The training rows. They need no scaling.
        y : array-like of shape (n_rows,)
            The labels or targets.
        sample_weight : array-like of shape (n_rows,), default=None
            A weight of k counts as k copies of the row, and a weight of 0 as no row.
        **params
            With metadata routing, for callbacks, such as `ScoringMonitor`'s `X_val` and `y_val`.

        Returns
        -------
        self
        """
        started = time.perf_counter()
        with self._unchanged_on_error():
            check_parameters(self)
            strength = getattr(self, self._strength_name)
            check_provable(self, self._strength_name, [strength])
            hooks = Hooks.of(self, X, y, sample_weight, self._route("fit", sample_weight, params))
            start = self._dense_coef() if self.warm_start and hasattr(self, "coef_") else None
            training = Training(self, X, y, sample_weight, start=start)
            self._check_columns(X, training.layout.columns.n_all, reset=True)
            starts = None if start is None else self._warm_models(start, training.layout)
            self._fit_at(training, strength, started, hooks, starts)
        return self

    @with_callbacks
    def _fit_at(
        self,
        training: Training,
        strength: float,
        started: float,
        hooks: Hooks,
        starts: Floats | None = None,
    ) -> None:
        settings, layout = training.settings, training.layout
        shape = (len(training.tasks), layout.columns.size + 1, *training.tasks[0].outputs)
        n_reports = shape[0] * settings.max_iter if settings.tol is None else None
        context = self._init_callback_context(max_subtasks=n_reports)
        context.call_on_fit_task_begin(**hooks.begin)
        monitor = None
        if Monitor.is_wanted(self):
            monitor = Monitor(self, context, hooks, started, shape, layout.attributes)

        (solutions,) = training.solve([strength], starts, monitor)
        training.warn_if_tied(solutions)
        self._forget_certificate()
        self.__dict__.update(layout.results(solutions))
        if (rank := solutions[0].rank) is not None:
            self.rank_ = rank
        if monitor is not None and self.record_history:
            self.history_ = monitor.history()
        self._after_fit(training, solutions)
        context.call_on_fit_task_end(**hooks.end, reconstruction_attributes={})

    def _after_fit(self, training: Training, solutions: list[Solution]) -> None:
        """For an estimator that keeps more than the model."""

    def _after_sparsify(self) -> None:
        """For the same, to keep less of it."""

    def _warm_models(self, coef: Floats, layout: Layout) -> Floats:
        if coef.shape != (len(layout.solved), layout.columns.n_all) or (
            layout.classes is not None and not np.array_equal(layout.classes, self.classes_)
        ):
            raise ValueError(
                "warm_start=True needs the same features, and the same classes or number of "
                "quantiles, as the last fit. Set warm_start=False to start afresh."
            )
        return layout.models(coef, self.intercept_)

    def _forget_certificate(self) -> None:
        for name in ("objective_", "dual_gap_", "eta_", "history_", "rank_"):
            self.__dict__.pop(name, None)

    def _check_rows(self, X: Any, reset: bool) -> Rows:
        if hasattr(X, "columns"):  # a wrong name says more than whatever else it causes
            self._check_columns(X, None, reset)
            return check_rows(X)
        rows = check_rows(X)
        self._check_columns(X, rows.n_columns, reset)
        return rows

    def _predictor(self, finish: Callable[[Floats], Array] | None = None) -> Predictor:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        coef = self.coef_ if sp.issparse(self.coef_) else np.atleast_2d(self.coef_)
        intercept = np.full(coef.shape[0], self.intercept_, np.float64)
        return Predictor(coef, intercept, finish or self._finish())

    def _predict(self, X: Any, finish: Callable[[Floats], Array] | None = None) -> Any:
        predictor = self._predictor(finish)
        if not is_dask(X):
            return predictor(self._check_rows(X, reset=False))
        from shuffleprox._data.partitions import map_rows

        self._check_columns(X, None, reset=False)
        return map_rows(predictor, X, predictor.finish(np.empty((0, len(predictor.intercept)))))

    def _score(self, X: Any, y: Any, sample_weight: Any) -> float:
        if not is_dask(X):
            predictions, y = self._predict(X), check_y(y)
            return float(self._plain_score(y, predictions, check_weights(sample_weight, len(y))))
        predictor = self._predictor()
        self._check_columns(X, None, reset=False)
        return float(self._plain_score(*gather(predictor, X, y, sample_weight, self._has_labels)))

    def sparsify(self) -> Self:
        """Store `coef_` as a CSR array, which is smaller if most weights are 0.

        It has one row for each problem, even where the dense `coef_` is flat. Any later fit
        makes it dense again.
        """
        self.coef_ = sp.csr_array(self._predictor().coef)
        self._after_sparsify()
        return self

    def densify(self) -> Self:
        """Undo `sparsify`."""
        check_is_fitted(self)
        self.coef_ = self._dense_coef().reshape(*np.shape(self.intercept_), -1)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
