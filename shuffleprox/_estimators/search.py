"""Cross-validation along a path: the folds, their scores and the final fit."""

import copy
import inspect
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from shuffleprox._data.checks import check_rows, check_weights, check_y, is_dask
from shuffleprox._data.labels import encode
from shuffleprox._estimators.base import ShuffleModel
from shuffleprox._estimators.monitor import Hooks
from shuffleprox._estimators.parameters import check_parameters
from shuffleprox._estimators.path import make_grid
from shuffleprox._estimators.terms import check_factor_order
from shuffleprox._estimators.threads import run_all
from shuffleprox._estimators.training import Training
from shuffleprox._typing import Array, Floats


def _take(value: Any, chosen: Array, n_rows: int) -> Any:
    """The chosen rows of metadata that has a value for each row."""
    if isinstance(value, list | tuple):
        return [value[row] for row in chosen] if len(value) == n_rows else value
    if getattr(value, "shape", ())[:1] != (n_rows,):
        return value
    return getattr(value, "iloc", value)[chosen]


class Sample(NamedTuple):
    X: Any
    y: Array
    weight: Floats | None
    metadata: dict[str, Any]  # for the scorer

    def take(self, chosen: Array) -> Sample:
        metadata = {
            name: _take(value, chosen, len(self.y)) for name, value in self.metadata.items()
        }
        weight = None if self.weight is None else self.weight[chosen]
        return Sample(self.X[chosen], self.y[chosen], weight, metadata)


class Fold(NamedTuple):
    scores: list[float]
    attributes: Callable[[int], dict[str, Any]] | None  # at each value, if there is no refit


def _takes_weights(scorer: Any) -> bool:
    if hasattr(scorer, "get_metadata_routing"):
        return "sample_weight" in scorer.get_metadata_routing().score.requests
    parameters = inspect.signature(scorer).parameters.values()
    return any(each.name == "sample_weight" or each.kind == each.VAR_KEYWORD for each in parameters)


class SearchModel(ShuffleModel):
    __metadata_request__fit: ClassVar = {"groups": False}  # it is the splitter that asks for them

    cv: Any
    scoring: Any
    refit: bool

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Score a path on each fold, and keep the best value.

        Parameters
        ----------
        X, y, sample_weight
            As for the plain estimator, but not Dask collections.
        groups : array-like of shape (n_rows,), default=None
            Each row's group, for a splitter such as `GroupKFold`.
        **params
            With metadata routing, for the splitter, the scorer and the callbacks.

        Returns
        -------
        self
        """
        started = time.perf_counter()
        if is_dask(X):
            raise TypeError(f"{type(self).__name__} does not take Dask collections.")
        with self._unchanged_on_error():
            check_parameters(self)
            check_factor_order(self, X)
            is_routed = groups is not None and self._routes()
            routed = self._route(
                "fit", sample_weight, params | ({"groups": groups} if is_routed else {})
            )
            hooks = Hooks.of(self, X, y, sample_weight, routed)
            matrix, y = check_rows(X).matrix(), check_y(y)
            if y.dtype == object and len(y) and not isinstance(y[0], str):
                y = np.array(y.tolist())  # scorers refuse numbers that are held as objects
            training = Training(self, matrix, y, sample_weight)
            self._check_columns(X, matrix.shape[1], reset=True)
            name = self._strength_name
            grid = make_grid(training, f"{name}s", getattr(self, f"{name}s"))
            weight = check_weights(sample_weight, len(y))
            sample = Sample(matrix, y, weight, self._scorer_metadata(weight, routed))
            splitting = {"groups": groups} if routed is None else routed.splitter.split
            folds = self._score_folds(
                sample, self._split(sample, training, splitting), grid, training
            )
            self.scores_ = np.array([fold.scores for fold in folds])
            means = self.scores_.mean(axis=0)
            if np.isnan(means).all():
                raise ValueError("Every value scored NaN on some fold; check scoring and cv.")
            best = int(np.nanargmax(means))
            self.__dict__.update({f"{name}s_": grid, f"{name}_": float(grid[best])})
            if self.refit:
                self._fit_at(training, grid[best], started, hooks)
            else:
                self._average(training, folds, best)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """The score that `scoring` names. If that is None, the plain estimator's score."""
        routed = self._route("score", sample_weight, params)
        if self.scoring is None:
            return self._score(X, y, sample_weight)
        if is_dask(X):
            raise TypeError("With a `scoring`, score does not take Dask collections.")
        y = check_y(y)
        weight = check_weights(sample_weight, len(y))
        metadata = self._scorer_metadata(weight, routed)
        return float(check_scoring(self, self.scoring)(self._for_a_scorer(), X, y, **metadata))

    def _for_a_scorer(self) -> Self:
        """A scorer that calls `score` must get the plain estimator's, and not itself again."""
        model = copy.copy(self)
        model.scoring = None
        return model

    def get_metadata_routing(self) -> MetadataRouter:
        router = super().get_metadata_routing()
        router.add(
            splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split")
        )
        if self.scoring is None:
            return router
        mapping = (
            MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
        )
        return router.add(scorer=check_scoring(self, self.scoring), method_mapping=mapping)

    def _scorer_metadata(self, weight: Any, routed: Any) -> dict[str, Any]:
        if self.scoring is None or (routed is None and weight is None):
            return {}
        if routed is not None:
            return dict(routed.scorer.score)
        if _takes_weights(check_scoring(self, self.scoring)):
            return {"sample_weight": weight}
        warnings.warn(
            f"The scoring {self.scoring!r} does not support sample_weight, and ignores it.",
            UserWarning,
            stacklevel=3,
        )
        return {}

    def _split(
        self, sample: Sample, training: Training, metadata: dict[str, Any]
    ) -> list[tuple[Array, Array]]:
        """Rows of weight 0 are not scored, and a fold of nothing else is left out."""
        labels, numbers = training.encoding.labels, np.arange(len(sample.y))
        strata = sample.y if labels is None else encode(sample.y, labels)
        splitter = check_cv(self.cv, strata, classifier=is_classifier(self))
        splits = []
        for train, test in splitter.split(sample.X, strata, **metadata):
            test = (
                numbers[test] if sample.weight is None else numbers[test][sample.weight[test] > 0]
            )
            splits += [(train, test)] if len(test) else []
        if not splits:
            raise ValueError("cv gave no splits with rows to score.")
        return splits

    def _score_folds(
        self, sample: Sample, splits: list[tuple[Array, Array]], grid: Floats, whole: Training
    ) -> list[Fold]:
        if self.scoring is None:
            quick = self._fold_scorer(sample.y, sample.weight, [test for _, test in splits])

            def scorer(model: ShuffleModel, held: Sample) -> float:
                return quick(held.y, model._predictor()(held.X), held.weight)
        else:
            given = check_scoring(self, self.scoring)

            def scorer(model: ShuffleModel, held: Sample) -> float:
                return given(model, held.X, held.y, **held.metadata)

        jobs = [partial(self._score_fold, sample, grid, whole, scorer, *split) for split in splits]
        n_threads = min(effective_n_jobs(self.n_jobs), len(jobs))
        return run_all(jobs, n_threads if n_threads > 1 else 0, whole.cancelled)

    def _score_fold(
        self,
        sample: Sample,
        grid: Floats,
        whole: Training,
        scorer: Callable[[ShuffleModel, Sample], float],
        train: Array,
        test: Array,
    ) -> Fold:
        model = self._for_a_scorer()
        model.n_jobs, model.random_state = None, whole.settings.seed
        model.__dict__.pop("feature_names_in_", None)
        try:
            training = Training(model, *sample.take(train)[:3], whole.cancelled)
        except ValueError as error:
            raise ValueError(f"In the training rows of one fold of cv: {error}") from error
        layout, held = training.layout, sample.take(test)
        points = training.solve(grid.tolist())
        model.__dict__.update(layout.results(points[0]))
        scores = []
        for solutions in points:  # one `coef_` serves them all, as it may be mostly empty columns
            lines = layout.lines(np.array([solution.model for solution in solutions]))
            model.coef_[..., layout.columns.where] = layout.shaped(lines[:, :-1])
            model.intercept_ = layout.shaped(lines[:, -1])
            scores.append(scorer(model, held))
        return Fold(scores, None if self.refit else lambda at: layout.results(points[at]))

    def _average(self, training: Training, folds: list[Fold], best: int) -> None:
        self._forget_certificate()
        self.coef_, self.intercept_, self.n_iter_ = 0.0, 0.0, 0
        for fold in folds:
            assert fold.attributes is not None
            attributes = fold.attributes(best)
            if training.classes is not None:
                if len(attributes["classes_"]) < len(training.classes):
                    raise ValueError("refit=False needs every class in every fold's training rows.")
                self.classes_ = training.classes
            self.coef_ += attributes["coef_"] / len(folds)
            self.intercept_ += attributes["intercept_"] / len(folds)
            self.n_iter_ = max(self.n_iter_, attributes["n_iter_"])
