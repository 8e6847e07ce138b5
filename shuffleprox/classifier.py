"""The linear support vector classifier."""

from typing import Any, Self

import numpy as np

from shuffleprox._data.checks import check_y
from shuffleprox._data.labels import find_labels
from shuffleprox._estimators.docstrings import with_shared_docs
from shuffleprox._estimators.hinge import HingeModel
from shuffleprox._estimators.streaming import StreamingModel


@with_shared_docs
class ShuffleSVC(HingeModel, StreamingModel):
    """A linear support vector classifier that ends at a certified optimum.

    It minimises the weighted mean loss plus
    `(l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2) / (C S)`, where S is the sum of the weights.
    For two classes and the defaults, that is the problem of `SVC(kernel="linear")`. More classes
    make one joint problem, whose penalty sums over them.

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the penalty's strength, from 1e-100. With a numeric `tol` it is at most
        1e30, or 1e15 if `l1_ratio` is positive.
    loss : {"hinge", "squared_hinge"}, default="hinge"
        `max(0, 1 - y z)`, or its square, which is `LinearSVC`'s default. Prefer the square if the
        features say little about the classes, as the hinge's optimum may then be a constant.
    multi_class : {"auto", "crammer_singer", "ovr"}, default="auto"
        For three classes or more. "crammer_singer" is the multi-class hinge, the largest of
        `z_k - z_y + [k != y]`. "ovr" fits each class against the rest. "auto" is the first for the
        hinge and the second for the squared hinge. A class counts only if it has weight.
    l1_ratio : float, default=0.0
        The share of L1 in the penalty.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weights of each class's rows. "balanced" gives each class the same total.
    tol : float or None, default=1e-4
    <tol>
    <solver>
    <single>

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The weights, in the data's own units.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts. A joint model's sum to 0.
    classes_ : ndarray
        The labels, sorted. One whose rows all have weight 0 is never predicted.
    <fitted>

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from shuffleprox import ShuffleSVC
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = ShuffleSVC(shuffle="rr").fit(X, y)
    >>> print(f"{model.objective_[0]:.4f}", model.dual_gap_[0] <= 1e-4 * model.objective_[0])
    0.0859 True
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        loss: str = "hinge",
        multi_class: str = "auto",
        l1_ratio: float = 0.0,
        class_weight: Any = None,
        tol: float | None = 1e-4,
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
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Continue Algorithm 1 with one pass over a batch.

        The penalty is that of `fit` on all the rows seen so far, repeats included. A batch that
        is refused leaves the model as it was.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`, but held in memory.
        classes : array-like, default=None
            Every label that the stream will hold. Needed at the first call.

        Returns
        -------
        self
        """
        known = getattr(self, "classes_", None)
        is_known = classes is None or (known is not None and np.array_equal(classes, known))
        labels = known if is_known else find_labels(check_y(classes))
        if labels is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if not is_known and known is not None and not np.array_equal(labels, known):
            raise ValueError(f"classes={labels} is not the same as on the last call: {known}.")
        if isinstance(self.class_weight, str):
            raise ValueError(
                f"class_weight={self.class_weight!r} needs all the rows at once. "
                "Give partial_fit a dict of weights or None."
            )
        y = check_y(y)
        if unknown := set(find_labels(y).tolist()) - set(labels.tolist()):
            raise ValueError(f"y has labels that are not in classes: {sorted(unknown)}.")
        return self._partial_fit(X, y, sample_weight, labels)
