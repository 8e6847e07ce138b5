"""A plot of how a fit converged."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from shuffleprox._typing import Array

_X_LABELS = {"passes": "Passes over the data", "seconds": "Seconds"}
_Y_LABELS = {"gap": "Duality gap", "objective": "Objective"}


class ConvergenceDisplay:
    """The objective or the duality gap along a fit. It needs matplotlib, the `plot` extra.

    Parameters
    ----------
    history : dict of ndarray
        An estimator's `history_`.
    name : str, default=None
        The curve's label.
    problem_names : list, default=None
        The classes or quantiles, if there is a curve for each.

    Attributes
    ----------
    lines_ : list of Line2D
        One curve for each problem.
    ax_, figure_
        Where they are drawn.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from shuffleprox import ConvergenceDisplay, ShuffleSVC
    >>> display = ConvergenceDisplay.from_estimator(ShuffleSVC(), *load_wine(return_X_y=True))
    >>> len(display.lines_)
    1
    """

    def __init__(
        self,
        history: Mapping[str, Array],
        *,
        name: str | None = None,
        problem_names: Sequence[Any] | None = None,
    ) -> None:
        self.history, self.name, self.problem_names = history, name, problem_names

    def plot(
        self,
        ax: Any = None,
        *,
        x_axis: str = "passes",
        y_axis: str | None = None,
        name: str | None = None,
        **line_options: Any,
    ) -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        x_axis : {"passes", "seconds"}, default="passes"
            The measure of work.
        y_axis : {"gap", "objective"} or None, default=None
            None is the gap if the fit refined, and the objective if it was Algorithm 1 alone.
        name : str, default=None
            Replaces the display's name.
        **line_options
            Passed to matplotlib's `plot`.
        """
        try:
            import matplotlib.pyplot as plt
        except ImportError as error:
            raise ImportError("ConvergenceDisplay needs matplotlib, the `plot` extra.") from error
        history = self.history
        y_axis = y_axis or ("gap" if (history["stage"] == "refine").any() else "objective")
        for parameter, value, allowed in (
            ("x_axis", x_axis, _X_LABELS),
            ("y_axis", y_axis, _Y_LABELS),
        ):
            if value not in allowed:
                raise ValueError(f"{parameter} must be one of {list(allowed)}. Got {value!r}.")
        self.ax_ = plt.subplots()[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        self.lines_: list[Any] = []
        problems = np.unique(history["problem"])
        for problem in problems:
            label = name or self.name or "fit"
            if len(problems) > 1:
                label += (
                    f": {problem if self.problem_names is None else self.problem_names[problem]}"
                )
            own = history["problem"] == problem
            options: dict[str, Any] = {"marker": ".", "label": label} | line_options
            self.lines_ += self.ax_.plot(history[x_axis][own], history[y_axis][own], **options)
        self.ax_.set(xlabel=_X_LABELS[x_axis], ylabel=_Y_LABELS[y_axis])
        if (history[y_axis] > 0).any():
            self.ax_.set_yscale("log")
        # Labels are the user's text: a dollar sign in one is not mathematics.
        for text in self.ax_.legend().get_texts():
            text.set_parse_math(False)
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: Any = None,
        *,
        sample_weight: Any = None,
        name: str | None = None,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Plot a fitted estimator's `history_`, or fit a clone on X and y and plot that.

        Parameters
        ----------
        estimator : one of shuffleprox's estimators
            Without X and y, it must have been fitted with `record_history=True`.
        X, y, sample_weight : default=None
            As in `fit`.
        name, ax, **options
            As in `plot`. The name defaults to the estimator's order.
        """
        if X is not None:
            estimator = clone(estimator).set_params(record_history=True)
            estimator.fit(X, y, sample_weight=sample_weight)
        check_is_fitted(estimator)
        if not hasattr(estimator, "history_"):
            raise ValueError("The estimator has no history_. Fit it with record_history=True.")
        names = getattr(estimator, "classes_", getattr(estimator, "quantile", None))
        names = None if names is None else np.atleast_1d(names).tolist()
        display = cls(estimator.history_, name=name or estimator.shuffle, problem_names=names)
        return display.plot(ax, **options)
