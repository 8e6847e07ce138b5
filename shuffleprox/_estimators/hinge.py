"""What the classifiers share: their problems, and classes from scores."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from shuffleprox._data.labels import Encoding
from shuffleprox._estimators.base import ShuffleModel
from shuffleprox._problem import HINGE, Task
from shuffleprox._typing import Array, Floats


def _squeeze(scores: Floats) -> Floats:
    return scores[:, 0] if scores.shape[1] == 1 else scores


def _choose(classes: Array, scores: Floats) -> Array:
    if scores.shape[1] == 1:
        return classes.take((scores[:, 0] > 0).view(np.uint8))
    return classes.take(scores.argmax(axis=1))


class HingeModel(ClassifierMixin, ShuffleModel):
    """The hinge loss, one class against the rest."""

    _has_labels = True
    _strength_name = "C"

    def _tasks(self, encoding: Encoding) -> tuple[list[Task], Array]:
        assert encoding.labels is not None
        codes = np.flatnonzero(encoding.weight)
        if len(codes) < 2:
            raise ValueError(
                "A classifier needs at least 2 classes with positive weight, but y has only one "
                f"class: {encoding.labels[codes].tolist()}."
            )
        positives = codes[1:] if len(codes) == 2 else codes
        shares = (encoding.weight / encoding.weight.sum()).tolist()
        tasks = [Task(HINGE, code, shares[code]) for code in positives.tolist()]
        return tasks, encoding.labels[codes]

    def _alpha(self, strength: float, total_weight: float) -> float:
        return 1 / strength / total_weight

    def _quick_score(self, X: Any, y: Array, sample_weight: Floats | None = None) -> float:
        return float(np.average(self.predict(X) == y, weights=sample_weight))

    def decision_function(self, X: Any) -> Any:
        """Each row's score: one for two classes, positive for `classes_[1]`; else one a class."""
        return self._predict(X, _squeeze)

    def predict(self, X: Any) -> Any:
        """Each row's class. A Dask collection gives a lazy Dask array."""
        return self._predict(X, partial(_choose, getattr(self, "classes_", np.empty(0))))
