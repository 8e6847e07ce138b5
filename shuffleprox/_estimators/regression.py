"""What the regressors share: their losses, predictions and scores."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from shuffleprox._data.checks import check_length, check_numbers
from shuffleprox._data.labels import Encoding, as_targets
from shuffleprox._estimators.base import FoldScorer, ShuffleModel
from shuffleprox._estimators.streaming import StreamingModel
from shuffleprox._problem import Task, absolute, pinball
from shuffleprox._solver.scale import weighted_quantile
from shuffleprox._typing import Array, Floats, Indices

_LEAST_FOLD_BASELINE = 0.25  # of all the rows'; a fold with less would outweigh the others


def _only_column(scores: Floats) -> Floats:
    return scores[:, 0]


def _rearrange(ranks: Indices, scores: Floats) -> Floats:
    scores.sort(axis=1)
    return scores[:, ranks]


def _negative_mean_error(y: Array, predictions: Array, weight: Floats | None) -> float:
    return -float(np.average(np.abs(predictions - check_numbers(y, "y")), weights=weight))


class AbsoluteModel(RegressorMixin, ShuffleModel):
    """The absolute loss or Huber's, less a tube."""

    epsilon: float
    delta: float

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"delta": 0.0} | state)  # which 0.1.0 did not have

    def _tasks(self, encoding: Encoding) -> tuple[list[Task], None]:
        return [Task(absolute(float(self.epsilon), float(self.delta)))], None

    def _is_flat(self) -> bool:
        return True

    def _plain_score(self, y: Array, predictions: Array, weight: Floats | None) -> float:
        return r2_score(y, predictions, sample_weight=weight)

    def _fold_scorer(self, y: Array, weight: Floats | None, tests: Sequence[Array]) -> FoldScorer:
        return _negative_mean_error

    def _finish(self) -> Callable[[Floats], Array]:
        return _only_column

    def predict(self, X: Any) -> Any:
        """Each row's prediction. A Dask collection gives a lazy Dask array."""
        return self._predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R^2."""
        return self._score(X, y, sample_weight)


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
        return self._predict(X)

    def _finish(self) -> Callable[[Floats], Array]:
        if np.ndim(self.intercept_) == 0:
            return _only_column
        return partial(_rearrange, np.argsort(np.argsort(self._levels(), kind="stable")))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The pinball D^2: the share of the best constant's loss that the model removes.

        For a list of quantiles it is the mean over them.
        """
        return self._score(X, y, sample_weight)

    def _losses(self, y: Floats, predictions: Any, weight: Floats | None) -> Floats:
        """The mean loss at each quantile."""
        levels, errors = np.array(self._levels()), y[:, None] - predictions
        return np.average(np.maximum(levels * errors, (levels - 1) * errors), 0, weight)

    def _constant_losses(self, y: Floats, weight: Floats | None) -> Floats:
        constants = [weighted_quantile(y, weight, level) for level in self._levels()]
        return self._losses(y, np.array(constants), weight)

    def _plain_score(
        self, y: Array, predictions: Array, weight: Floats | None, baselines: Floats | None = None
    ) -> float:
        y = check_numbers(y, "y")
        check_length("y", len(y), len(predictions))
        losses = self._losses(y, predictions.reshape(len(y), -1), weight)
        baselines = self._constant_losses(y, weight) if baselines is None else baselines
        shares = np.divide(losses, baselines, out=1.0 * (losses > 0), where=baselines > 0)
        return 1 - float(shares.mean())

    def _fold_scorer(self, y: Array, weight: Floats | None, tests: Sequence[Array]) -> FoldScorer:
        """A fold of one row, or of ties, has no loss to remove, so all the rows' stands in."""
        y = as_targets(y, None, weight)
        overall = self._constant_losses(y, weight)
        for test in tests:
            own = self._constant_losses(y[test], None if weight is None else weight[test])
            if (own < _LEAST_FOLD_BASELINE * overall).any():
                return partial(self._plain_score, baselines=overall)
        return self._plain_score


class StreamingRegressor(StreamingModel):
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Continue Algorithm 1 with one pass over a batch.

        The arguments are as in `fit`, but held in memory. A batch that is refused leaves the
        model as it was.
        """
        return self._partial_fit(X, y, sample_weight, None)
