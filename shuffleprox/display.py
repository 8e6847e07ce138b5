"""Plots of how fits converged."""

from collections.abc import Mapping, Sequence
from itertools import product
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from shuffleprox import theory
from shuffleprox._estimators.parameters import check_parameter
from shuffleprox._estimators.search import SearchModel
from shuffleprox._estimators.streaming import StreamingModel
from shuffleprox._orders import PAPERS_ORDERS
from shuffleprox._typing import Array, Floats

History = Mapping[str, Array]

_X_LABELS = {"passes": "Passes over the data", "epochs": "Epochs", "seconds": "Seconds"}
_Y_LABELS = {"gap": "Duality gap", "objective": "Objective", "excess": "F - F*"}
_OPTIMUM_TOL = 1e-9  # below the gaps that Algorithm 1 reaches
_DASHES = ("-", "--", "-.", ":")
_BAND = (0.1, 0.9)
_MOST_MARKED = 30  # points; more markers would hide their line


class ConvergenceDisplay:
    """The distance from the optimum, the duality gap or the objective, along one fit or many.

    It needs matplotlib, the `plot` extra.

    Parameters
    ----------
    history : dict of ndarray
        An estimator's `history_`. That of several fits has two more columns: "shuffle", with a
        curve for each value, and "seed", over which the curve is a median.
    name : str, default=None
        The curve's label.
    problem_names : list, default=None
        The classes or quantiles, if there is a curve for each.
    optimum : float or array-like, default=None
        The optimal objective F*, or one for each problem.

    Attributes
    ----------
    lines_ : list of Line2D
        One curve for each order and problem.
    bands_, slopes_ : list
        The bands from the 10th to the 90th percentile of the seeds, and the paper's slopes.
    ax_, figure_
        Where they are drawn.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from shuffleprox import ConvergenceDisplay, ShuffleSVC
    >>> X, y = load_wine(return_X_y=True)
    >>> len(ConvergenceDisplay.from_estimator(ShuffleSVC(), X, y).lines_)
    1
    >>> len(ConvergenceDisplay.from_orders(ShuffleSVC(), X, y, ["rr", "iid"]).lines_)
    2
    """

    def __init__(
        self,
        history: History,
        *,
        name: str | None = None,
        problem_names: Sequence[Any] | None = None,
        optimum: Any = None,
    ) -> None:
        self.history, self.name, self.problem_names = history, name, problem_names
        self.optimum = optimum

    def plot(
        self,
        ax: Any = None,
        *,
        x_axis: str | None = None,
        y_axis: str | None = None,
        slopes: str | None = None,
        name: str | None = None,
        **line_options: Any,
    ) -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        x_axis : {"epochs", "passes", "seconds"} or None, default=None
            The measure of work. None is passes over the data if the fit refined, and otherwise
            epochs, which are the same.
        y_axis : {"excess", "gap", "objective"} or None, default=None
            "excess" is F - F*, with both axes logarithmic; what is not above F* is left out.
            None is that if there is an `optimum`, else the gap if the fit refined, else the
            objective.
        slopes : {"convex", "strongly convex"} or None, default=None
            With "excess", add the slopes in the epochs of the bounds in `theory.rate`, each from
            a curve's first point. Their heights mean nothing.
        name : str, default=None
            Replaces the display's name.
        **line_options
            Passed to matplotlib's `plot`.
        """
        try:
            import matplotlib.pyplot as plt
        except ImportError as error:
            raise ImportError("ConvergenceDisplay needs matplotlib, the `plot` extra.") from error
        x_axis, y_axis = self._axes(x_axis, y_axis, slopes)
        history, values = self.history, self._values(y_axis)
        x = history["seconds" if x_axis == "seconds" else "passes"]
        self.ax_: Any = plt.subplots()[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        self.lines_: list[Any] = []
        self.bands_: list[Any] = []
        self.slopes_: list[Any] = []
        bounded: dict[float, dict[str, tuple[Any, Floats]]] = {}  # curves, by their bound's slope
        orders = history.get("shuffle", np.full(len(x), self.name or ""))
        seeds, problems = history.get("seed", np.zeros(len(x))), np.unique(history["problem"])
        distinct = list(dict.fromkeys(orders.tolist()))
        for order, problem in product(distinct, problems):
            own = np.flatnonzero((orders == order) & (history["problem"] == problem))
            runs = [own[seeds[own] == seed] for seed in np.unique(seeds[own])]
            at = np.array([run[: min(map(len, runs))] for run in runs])
            label = self._label(name or self.name, order, problem if len(problems) > 1 else None)
            options = {"marker": "." * (at.shape[1] <= _MOST_MARKED), "label": label}
            if len(problems) > 1 and len(distinct) > 1:
                options |= {
                    "color": f"C{distinct.index(order)}",
                    "linestyle": _DASHES[problem % len(_DASHES)],
                }
            self._draw(np.median(x[at], axis=0), values[at], options | line_options)
            if slopes is not None and order in PAPERS_ORDERS:
                exponent = theory.exponent(order, slopes != "convex")
                bounded.setdefault(exponent, {})[order] = self.lines_[-1], history["passes"][at[0]]
        for (exponent, curves), dashes in zip(bounded.items(), (":", "--"), strict=False):
            line, epochs = next(iter(curves.values()))
            label = f"Slope {exponent:g}: the bound for {', '.join(curves)}"
            heights = line.get_ydata()[0] * (epochs / epochs[0]) ** exponent
            style: dict[str, Any] = {"color": "grey", "ls": dashes, "linewidth": 1, "label": label}
            self.slopes_ += self.ax_.plot(line.get_xdata(), heights, **style)
        self.ax_.set(xlabel=_X_LABELS[x_axis], ylabel=_Y_LABELS[y_axis])
        if (values > 0).any():
            self.ax_.set_yscale("log", nonpositive="mask" if y_axis == "excess" else "clip")
        if y_axis == "excess":
            self.ax_.set_xscale("log")
            self.ax_.tick_params("x", which="minor", labelrotation=45, labelsize="small")
        # Labels are the user's text: a dollar sign in one is not mathematics.
        for text in self.ax_.legend(fontsize="small").get_texts():
            text.set_parse_math(False)
        return self

    def _axes(self, x_axis: str | None, y_axis: str | None, slopes: str | None) -> tuple[str, str]:
        has_refined = (self.history["stage"] == "refine").any()
        x_axis = x_axis or ("passes" if has_refined else "epochs")
        if y_axis is None and self.optimum is not None:
            y_axis = "excess"
        y_axis = y_axis or ("gap" if has_refined else "objective")
        for parameter, value, allowed in (
            ("x_axis", x_axis, list(_X_LABELS)),
            ("y_axis", y_axis, list(_Y_LABELS)),
            ("slopes", slopes, [None, "convex", "strongly convex"]),
        ):
            if value not in allowed:
                raise ValueError(f"{parameter} must be one of {allowed}. Got {value!r}.")
        if slopes is not None and y_axis != "excess":
            raise ValueError(
                "The paper's slopes are those of F - F*, so they need y_axis='excess'."
            )
        return x_axis, y_axis

    def _values(self, y_axis: str) -> Floats:
        if y_axis != "excess":
            return self.history[y_axis]
        if self.optimum is None:
            raise ValueError("y_axis='excess' needs an `optimum`, or X and y to find it from.")
        problem, optimum = self.history["problem"], np.ravel(np.asarray(self.optimum, float))
        if len(optimum) not in (1, count := problem.max() + 1) or not np.isfinite(optimum).all():
            raise ValueError(
                f"optimum must be a finite number, or one for each of the {count} problem(s). "
                f"Got {self.optimum!r}."
            )
        return self.history["objective"] - np.broadcast_to(optimum, count)[problem]

    def _label(self, name: str | None, order: str, problem: int | None) -> str:
        label = name or "fit"
        if "shuffle" in self.history:
            label = f"{name}, {order}" if name else order
        if problem is None:
            return label
        return f"{label}: {problem if self.problem_names is None else self.problem_names[problem]}"

    def _draw(self, x: Floats, values: Floats, options: dict[str, Any]) -> None:
        """`values` has a line for each seed."""
        self.lines_ += self.ax_.plot(x, np.median(values, axis=0), **options)
        if len(values) > 1:
            style: dict[str, Any] = {
                "color": self.lines_[-1].get_color(),
                "alpha": 0.2,
                "linewidth": 0,
            }
            # A logarithmic axis would drop a corner that is not above 0, and so skew the band.
            (low, high), least = (
                np.quantile(values, _BAND, 0),
                values[values > 0].min(initial=np.inf),
            )
            band = np.maximum(low, least), np.maximum(high, least)
            self.bands_.append(self.ax_.fill_between(x, *band, where=high > 0, **style))

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: Any = None,
        *,
        sample_weight: Any = None,
        optimum: Any = None,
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
        optimum : float or array-like, default=None
            F*. Given X and y, a certified fit finds it for `tol=None` or `y_axis="excess"`.
        name, ax, **options
            As in `plot`. The name defaults to the estimator's order.
        """
        if X is not None:
            estimator = clone(estimator).set_params(record_history=True)
            estimator.fit(X, y, sample_weight=sample_weight)
            default = "excess" if estimator.tol is None else "gap"
            if optimum is None and (options.get("y_axis") or default) == "excess":
                optimum = _find_optimum(estimator, X, y, sample_weight)
        check_is_fitted(estimator)
        if not hasattr(estimator, "history_"):
            raise ValueError("The estimator has no history_. Fit it with record_history=True.")
        display = cls(
            estimator.history_,
            name=estimator.shuffle,
            problem_names=_problem_names(estimator),
            optimum=_of_solved(estimator, optimum),
        )
        display.plot(ax, name=name, **options)
        display.name = name or display.name
        return display

    @classmethod
    def from_orders(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        orders: Sequence[str] = PAPERS_ORDERS,
        *,
        seeds: Any = 5,
        sample_weight: Any = None,
        optimum: Any = None,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Run Algorithm 1 alone under each order and seed, and plot F - F* along the runs.

        Parameters
        ----------
        estimator : ShuffleSVC, ShuffleL1Regressor or ShuffleQuantileRegressor
            Gives every parameter but `shuffle`, `random_state` and `tol`, which is None.
        X, y, sample_weight
            As in `fit`.
        orders : list of str, default=("rr", "ss", "ig", "gd")
            Values of `shuffle`.
        seeds : int or list of int, default=5
            Values of `random_state`, or how many. "ig" and "gd" take only the first.
        optimum : float or array-like, default=None
            F*. None finds it by a certified fit.
        ax, **options
            As in `plot`.
        """
        if not isinstance(estimator, StreamingModel):
            raise TypeError(
                "from_orders takes a ShuffleSVC, ShuffleL1Regressor or ShuffleQuantileRegressor. "
                f"Got a {type(estimator).__name__}."
            )
        if np.ndim(seeds) == 0:
            check_parameter("seeds", seeds, "from_orders", "count")
        given = list(dict.fromkeys(range(seeds) if isinstance(seeds, Integral) else seeds))
        orders = [orders] if isinstance(orders, str) else list(orders)
        if not (orders and given):
            raise ValueError("from_orders needs at least one order and one seed.")
        for order in orders:
            check_parameter("shuffle", order, "from_orders")
        histories = []
        for order in dict.fromkeys(orders):
            for seed in given[:1] if order in ("ig", "gd") else given:
                run = {"tol": None, "record_history": True, "shuffle": order, "random_state": seed}
                model = clone(estimator).set_params(**run).fit(X, y, sample_weight=sample_weight)
                count = len(model.history_["passes"])
                labels = {"shuffle": np.full(count, order), "seed": np.full(count, seed)}
                histories.append(model.history_ | labels)
        history = {key: np.concatenate([each[key] for each in histories]) for key in histories[0]}
        if optimum is None:
            optimum = _find_optimum(model, X, y, sample_weight)
        display = cls(
            history, problem_names=_problem_names(model), optimum=_of_solved(model, optimum)
        )
        return display.plot(ax, **options)


def _find_optimum(fitted: Any, X: Any, y: Any, sample_weight: Any) -> Floats:
    exact = {"tol": _OPTIMUM_TOL, "max_iter": None, "eta0": "auto", "precondition": True}
    quiet = {"record_history": False, "verbose": 0, "shuffle": "rr", "random_state": None}
    model = clone(fitted).set_params(**exact, **quiet)
    if isinstance(fitted, SearchModel):
        name = fitted._strength_name
        model.set_params(**{f"{name}s": [getattr(fitted, f"{name}_")]})
    return np.ravel(model.fit(X, y, sample_weight=sample_weight).objective_)


def _is_solved(fitted: Any) -> Array:
    """For each entry of `objective_`, whether it is a problem. A class without weight is none."""
    is_solved = np.ravel(fitted.objective_) != 0
    count = fitted.history_["problem"].max() + 1
    return is_solved if is_solved.sum() == count else np.ones(len(is_solved), bool)


def _of_solved(fitted: Any, values: Any) -> Any:
    is_solved = _is_solved(fitted)
    return np.asarray(values)[is_solved] if np.shape(values) == is_solved.shape else values


def _problem_names(fitted: Any) -> list[Any] | None:
    names = getattr(fitted, "classes_", getattr(fitted, "quantile", None))
    return None if names is None else np.atleast_1d(_of_solved(fitted, names)).tolist()
