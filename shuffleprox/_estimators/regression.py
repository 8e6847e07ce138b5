"""What the regressors share: their losses, predictions and scores."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from shuffleprox._data.checks import check_length, check_numbers, check_weights, check_y
from shuffleprox._data.labels import Encoding
from shuffleprox._estimators.base import ShuffleModel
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
