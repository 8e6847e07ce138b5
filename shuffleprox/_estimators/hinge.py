"""What the classifiers share: their problems, and classes from scores."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from shuffleprox._data.labels import Encoding
from shuffleprox._estimators.base import FoldScorer, ShuffleModel
from shuffleprox._problem import HINGE, SQUARED_HINGE, Task
from shuffleprox._typing import Array, Floats


def _squeeze(scores: Floats) -> Floats:
    return scores[:, 0] if scores.shape[1] == 1 else scores


def _choose(classes: Array, scores: Floats) -> Array:
    if scores.shape[1] == 1:
        return classes.take((scores[:, 0] > 0).view(np.uint8))
    return classes.take(scores.argmax(axis=1))


class HingeModel(ClassifierMixin, ShuffleModel):
    """The hinge loss or its square. The hinge can take all the classes at once."""

    _has_labels = True
    _strength_name = "C"
    _least_values = 10
    classes_: Array
    loss: str
    multi_class: str

    def __setstate__(self, state: dict[str, Any]) -> None:
        # 0.1.0 had neither parameter.
        super().__setstate__({"loss": "hinge", "multi_class": "ovr"} | state)

    def _tasks(self, encoding: Encoding) -> tuple[list[Task], Array]:
        assert encoding.labels is not None
        labels = encoding.labels
        if len(labels) < 2:
            raise ValueError(
                f"A classifier needs 2 classes or more, but y has one class: {labels.tolist()}."
            )
        loss = HINGE if self.loss == "hinge" else SQUARED_HINGE
        if loss.softness and self.multi_class == "crammer_singer" and len(labels) > 2:
            raise ValueError(
                "multi_class='crammer_singer' needs loss='hinge'. The squared hinge is fitted one "
                "class against the rest: use multi_class='auto' or 'ovr'."
            )
        if (
            not loss.softness
            and self.multi_class != "ovr"
            and np.count_nonzero(encoding.weight) > 2
        ):
            return [Task.joint(encoding.weight / encoding.weight.sum())], labels
        positives = [1] if len(labels) == 2 else np.flatnonzero(encoding.weight).tolist()
        shares = (encoding.weight / encoding.weight.sum()).tolist()
        is_alone = np.count_nonzero(encoding.weight) == 1
        return [Task(loss, code, shares[code], is_alone) for code in positives], labels

    def _alpha(self, strength: float, total_weight: float) -> float:
        return 1 / strength / total_weight

    def _plain_score(self, y: Array, predictions: Array, weight: Floats | None) -> float:
        return accuracy_score(y, predictions, sample_weight=weight)

    def _fold_scorer(self, y: Array, weight: Floats | None, tests: Sequence[Array]) -> FoldScorer:
        return lambda y, predictions, weight: float(np.average(predictions == y, weights=weight))

    def _finish(self) -> Callable[[Floats], Array]:
        return partial(_choose, self.classes_)

    def decision_function(self, X: Any) -> Any:
        """Each row's score: one for two classes, positive for `classes_[1]`; else one a class."""
        return self._predict(X, _squeeze)

    def predict(self, X: Any) -> Any:
        """Each row's class. A Dask collection gives a lazy Dask array."""
        return self._predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        return self._score(X, y, sample_weight)
