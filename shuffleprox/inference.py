"""Standard errors, intervals and tests for quantile regression."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import fdtrc, stdtr, stdtrit
from sklearn.pipeline import Pipeline

from shuffleprox._estimators.parameters import check_parameter, draw_seed
from shuffleprox._inference import display
from shuffleprox._inference.errors import Errors, find_errors
from shuffleprox._inference.fit import Fit
from shuffleprox._solver.rank import pivot, solve_lower
from shuffleprox._typing import Floats, Indices

_LEAST_CONTRAST = 1e-10  # of its variance, must be new to each difference in a test


class WaldTest(NamedTuple):
    statistic: float
    df: tuple[int, int]
    pvalue: float


@dataclass(repr=False, eq=False)
class Summary:
    """What `summary` returns. It prints as a table, and shows as one in a notebook.

    For a model with a list of quantiles, each array has a leading axis for them.

    Attributes
    ----------
    names : list of str
        The intercept's, if there is one, and then the columns'.
    coef, stderr, pvalues : ndarray of shape (n_names,)
        A coefficient that the data do not identify, or a fixed effect, has NaN for the last two.
    conf_int : ndarray of shape (n_names, 2)
        The low and the high end.
    cov : ndarray of shape (n_names, n_names)
        With fixed effects it is a sparse array of the other columns' entries, or a list of them.
    quantile, se, level
        As they were given.
    n_obs, n_clusters, df : int
        The rows, the clusters or None, and the degrees of freedom of Student's t.
    notes : list of str
        What is printed under the table, every warning included.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from shuffleprox import ShuffleQuantileRegressor, summary
    >>> X, y = load_diabetes(return_X_y=True)
    >>> table = summary(ShuffleQuantileRegressor([0.25, 0.5, 0.75]).fit(X, y), X, y)
    >>> table.conf_int.shape, table.test_equal_slopes().df
    ((3, 11, 2), (20, 1306))
    """

    names: list[str]
    coef: Floats
    quantile: Any
    se: str
    level: float
    n_obs: int
    _errors: Errors

    def __post_init__(self) -> None:
        errors = self._errors
        self.df, self.n_clusters, self.notes = errors.df, errors.n_clusters, errors.warnings.copy()
        if n_absorbed := len(self.names) - len(errors.shown):
            self.notes.append(f"{n_absorbed:,} terms are fixed effects, and are not shown.")
        stderr = np.full((np.size(self.quantile), len(self.names)), np.nan)
        stderr[:, errors.identified] = errors.spread.stderr()
        self.stderr = stderr.reshape(self.coef.shape)
        self.pvalues = 2 * stdtr(self.df, -np.abs(self.coef / self.stderr))
        margin = -stdtrit(self.df, (1 - self.level) / 2) * self.stderr
        self.conf_int = np.stack([self.coef - margin, self.coef + margin], axis=-1)

    @cached_property
    def cov(self) -> Any:
        size, own, spread = len(self.names), self._errors.identified, self._errors.spread
        blocks = [spread.between(number, number) for number in range(np.size(self.quantile))]
        if len(self._errors.shown) < size:
            places = own.repeat(len(own)), np.tile(own, len(own))
            cov: Any = [sp.csr_array((block.ravel(), places), (size, size)) for block in blocks]
        else:
            cov = np.full((len(blocks), size, size), np.nan)
            cov[:, own[:, None], own] = blocks
        return cov if np.ndim(self.quantile) else cov[0]

    def _values(self) -> Floats:
        """The table's numbers, by quantile and name."""
        columns = [self.coef, self.stderr, self.coef / self.stderr, self.pvalues]
        values = np.concatenate([np.stack(columns, axis=-1), self.conf_int], axis=-1)
        return values.reshape(np.size(self.quantile), len(self.names), -1)

    def _find(self, names: str | Sequence[str] | None, default: Indices) -> Indices:
        """As places among the coefficients that have errors."""
        known = [self.names[term] for term in self._errors.identified]
        if names is None:
            return default
        names = [names] if isinstance(names, str) else list(names)
        if not names or (unknown := [name for name in names if name not in known]):
            raise ValueError(
                f"names must be coefficients that have errors. Got {names and unknown}."
            )
        return np.array([known.index(name) for name in names])

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)

    def to_frame(self) -> Any:
        """A pandas frame of coef, stderr, t, pvalue, low and high, indexed by name.

        For a list of quantiles, the index has the quantile first.
        """
        import pandas as pd

        index = pd.Index(self.names, name="name")
        if np.ndim(self.quantile):
            index = pd.MultiIndex.from_product([self.quantile, index], names=["quantile", "name"])
        columns = ["coef", "stderr", "t", "pvalue", "low", "high"]
        return pd.DataFrame(self._values().reshape(len(index), -1), index, columns)

    def plot(self, names: str | Sequence[str] | None = None, axes: Any = None) -> Any:
        """Draw each coefficient against the quantile, with its pointwise band.

        Parameters
        ----------
        names : str or list of str, default=None
            None is all that have errors, up to 36.
        axes : matplotlib Axes or an array of them, default=None
            One for each name. None makes a new figure.

        Returns
        -------
        axes : ndarray of Axes
        """
        own = self._errors.identified
        return display.plot(self, own[self._find(names, np.arange(len(own)))], axes)

    def test_equal_slopes(self, names: str | Sequence[str] | None = None) -> WaldTest:
        """Wald's joint test that coefficients are the same at all the quantiles.

        Parameters
        ----------
        names : str or list of str, default=None
            None is all that have errors, but for the intercept.

        Returns
        -------
        result : named tuple
            `statistic`, which has an F distribution with `df` degrees of freedom, and `pvalue`.
        """
        errors, count = self._errors, np.size(self.quantile)
        places = self._find(names, np.flatnonzero(errors.identified >= errors.has_intercept))
        if count < 2 or len(places) == 0:
            raise ValueError("The test needs a model with two quantiles or more, and a slope.")
        spread = errors.spread._replace(roots=errors.spread.roots[..., places])
        size, n_draws = (count - 1) * len(places), errors.n_draws
        cov = np.array([[spread.between(a, b) for b in range(count)] for a in range(count)])
        cov = np.diff(np.diff(cov, axis=0), axis=1).transpose(0, 2, 1, 3).reshape(size, size)
        order, factor = pivot(cov, np.sqrt(abs(cov.diagonal())), _LEAST_CONTRAST)
        if factor.shape[1] < size or (n_draws or np.inf) <= size:
            raise ValueError(
                f"The data cannot tell these {size:,} differences apart. Use fewer names, fewer "
                "and distinct quantiles, or more replicates or clusters."
            )
        differences = np.diff(self.coef[:, errors.identified[places]], axis=0).ravel()
        statistic = float((solve_lower(factor, differences[order, None]) ** 2).mean())
        df = count * self.n_obs - size
        if n_draws is not None:  # Hotelling's, as the covariance comes from so many draws
            df = n_draws - size
            statistic *= df / (n_draws - 1)
        return WaldTest(statistic, (size, df), float(fdtrc(size, df, statistic)))


def summary(
    model: Any,
    X: Any,
    y: Any,
    *,
    se: str = "nid",
    groups: Any = None,
    sample_weight: Any = None,
    weight_type: str = "sampling",
    level: float = 0.95,
    n_boot: int = 200,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> Summary:
    """Standard errors, intervals and p-values for a quantile or LAD regression.

    The errors do not allow for a penalty or for bounds, so such a model is refused.

    Parameters
    ----------
    model : ShuffleQuantileRegressor, ShuffleL1Regressor or a Pipeline that ends in one
        Fitted with `alpha=0`. If it is `verbose`, the bootstrap prints its progress.
    X, y
        The data of the fit, in any form that `fit` takes. The bootstrap needs them in memory.
    se : {"nid", "ker", "iid", "boot"}, default="nid"
        The sandwich with each row's density from two nearby fits, or from a kernel; one density
        for all the rows; or a weighted bootstrap.
    groups : array-like of shape (n_rows,), default=None
        Each row's cluster, within which errors may be correlated. Not for "iid".
    sample_weight : array-like of shape (n_rows,), default=None
        The weights of the fit.
    weight_type : {"sampling", "frequency"}, default="sampling"
        A frequency weight of k counts as k rows. Sampling weights have no scale.
    level : float, default=0.95
        Of the intervals.
    n_boot : int, default=200
        The bootstrap's replicates, at least 20.
    random_state : int, RandomState, Generator or None, default=None
        For the bootstrap. None is one fixed seed, so that a table repeats.
    n_jobs : int, default=None
        Threads for the replicates or the nearby fits. The result does not depend on it.

    Returns
    -------
    summary : Summary

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from shuffleprox import ShuffleQuantileRegressor, summary
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> model = ShuffleQuantileRegressor(0.5).fit(X, y)
    >>> print(summary(model, X, y).to_frame().loc["bmi", "pvalue"] < 0.001)
    True
    """
    options = {"se": se, "weight_type": weight_type, "level": level, "n_boot": n_boot}
    for name, value in (options | {"random_state": random_state, "n_jobs": n_jobs}).items():
        check_parameter(name, value, "summary")
    if se == "iid" and groups is not None:
        raise ValueError(
            "se='iid' takes the rows as independent. With groups, use 'nid', 'ker' or 'boot'."
        )
    model, X, columns = _unwrap(model, X)
    fit = Fit(model, X, y, sample_weight, groups, weight_type == "frequency", n_jobs)
    if columns is None:
        columns = getattr(
            model, "feature_names_in_", map("x{}".format, range(model.n_features_in_))
        )
    first = 0 if model.fit_intercept else 1
    names = ["intercept", *map(str, columns)][first:]
    errors = find_errors(
        fit, names, se, n_boot, draw_seed(0 if random_state is None else random_state)
    )
    for text in errors.warnings:
        warnings.warn(text, UserWarning, stacklevel=2)
    coef = np.c_[np.ravel(model.intercept_), model._dense_coef()][:, first:]
    quantile = fit.quantiles
    if model._is_flat():
        coef, quantile = coef[0], quantile.item()
    return Summary(names, coef, quantile, se, float(level), fit.n_obs, errors)


def _unwrap(model: Any, X: Any) -> tuple[Any, Any, Any]:
    """A pipeline's last step, its input, and the names of its columns if the steps have them."""
    if not isinstance(model, Pipeline):
        return model, X, None
    steps = [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
    if not steps:
        return _unwrap(model[-1], X)
    last, rows, names = _unwrap(model[-1], model[:-1].transform(X))
    if names is None and all(hasattr(step, "get_feature_names_out") for step in steps):
        names = model[:-1].get_feature_names_out()
    return last, rows, names
