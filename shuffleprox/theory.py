"""The rates in Liu and Zhou (2025), which hold up to constants and logarithms.

Each is a worst-case bound on the expected F - F* after K epochs over n components, where G is
the root mean square of the components' Lipschitz constants, D the distance from the first iterate
to the optimum, and mu the strong convexity of psi. Compare how they scale, not their values.
They are about Algorithm 1 alone; refinement is not the paper's.

>>> from shuffleprox import theory
>>> print(theory.rate("gd", n=10_000, K=100), theory.rate("rr", n=10_000, K=100))
0.1 0.01
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shuffleprox import _core
from shuffleprox._data.checks import check_rows, check_weights
from shuffleprox._data.moments import check_finite
from shuffleprox._estimators.parameters import check_parameter
from shuffleprox._orders import PAPERS_ORDERS
from shuffleprox._problem import HINGE, absolute, pinball
from shuffleprox._typing import Floats

__all__ = ["exponent", "lipschitz_constant", "lower_bound", "rate"]


def _positive(**values: ArrayLike) -> list[Floats]:
    arrays = [np.asarray(value, dtype=float) for value in values.values()]
    for name, array in zip(values, arrays, strict=True):
        if not (array > 0).all():
            raise ValueError(f"{name} must be above 0.")
    return arrays


def rate(
    shuffle: str,
    n: ArrayLike,
    K: ArrayLike,
    G: ArrayLike = 1.0,
    D: ArrayLike = 1.0,
    mu: float = 0.0,
    *,
    constrained: bool = False,
) -> Any:
    """The bound on the last iterate, up to constants and logarithms.

    | Order | Convex | Strongly convex (mu > 0) |
    |---|---|---|
    | gd, ig | GD / K^(1/2) | mu D^2 / K^2 + G^2 / (mu K) |
    | rr | GD / (n^(1/4) K^(1/2)) | R + G^2 / (mu n^(1/2) K) |
    | ss | max(GD / (nK)^(1/4), GD / n^(1/2)) | R + G^2 / (mu (nK)^(1/2)) + G^2 / (mu n) |
    | ss, constrained | min(GD / (nK)^(1/4), GD / K^(1/2)) | as for ss |

    Here R is mu D^2 / (nK)^2.

    The first line is earlier work, and holds for any order; the paper proves no gain for ig. The rr
    line is its Theorems 4.2 and 4.4, and its Corollary 4.3 gives the convex rate for the mean of
    the last n iterates too. The ss lines are its Theorems 4.5, 4.7 and 4.6.

    Parameters
    ----------
    shuffle : {"rr", "ss", "ig", "gd"}
        The order. The rr and ss theorems cover neither "iid" nor "grab".
    n, K, G, D : float or array-like
        They broadcast against each other.
    mu : float, default=0.0
        The strong convexity. A free intercept makes it 0.
    constrained : bool, default=False
        Whether psi is the indicator of a set.
    """
    check_parameter("shuffle", shuffle, "rate")
    if shuffle not in PAPERS_ORDERS:
        raise ValueError(f"The paper's theorems on orders do not cover shuffle={shuffle!r}.")
    check_parameter("mu", mu, "rate", "alpha")
    n, K, G, D = np.broadcast_arrays(*_positive(n=n, K=K, G=G, D=D))
    if mu > 0:
        if shuffle == "rr":
            return mu * D**2 / (n * K) ** 2 + G**2 / (mu * np.sqrt(n) * K)
        if shuffle == "ss":
            return mu * D**2 / (n * K) ** 2 + G**2 / (mu * np.sqrt(n * K)) + G**2 / (mu * n)
        return mu * D**2 / K**2 + G**2 / (mu * K)
    if shuffle == "rr":
        return G * D / (n**0.25 * np.sqrt(K))
    if shuffle == "ss" and constrained:
        return G * D * np.minimum((n * K) ** -0.25, K**-0.5)
    if shuffle == "ss":
        return G * D * np.maximum((n * K) ** -0.25, n**-0.5)
    return G * D / np.sqrt(K)


def exponent(shuffle: str, strongly_convex: bool = False) -> float:
    """The power of K in `rate`'s leading term, while K is well below n.

    >>> from shuffleprox import theory
    >>> theory.exponent("rr"), theory.exponent("ss", strongly_convex=True)
    (-0.5, -0.5)
    """
    early, late = rate(shuffle, 1e30, [1e10, 1e11], mu=float(strongly_convex))
    return round(float(np.log10(late / early)), 2)


def lower_bound(n: ArrayLike, K: ArrayLike, *, strongly_convex: bool = False) -> Any:
    """The lower bound that the paper compares with, up to constants and logarithms.

    It is 1 / (n^(1/4) K^(1/2)) for the suffix average of rr and ss (Koren et al. 2022), and
    1 / (nK) if the problem is strongly convex.
    """
    n, K = _positive(n=n, K=K)
    return 1 / (n * K) if strongly_convex else 1 / (n**0.25 * np.sqrt(K))


def lipschitz_constant(
    X: Any,
    loss: str = "hinge",
    *,
    quantile: float = 0.5,
    sample_weight: Any = None,
    fit_intercept: bool = True,
) -> float:
    """G for a linear model in the data's own coordinates, as with `precondition=False`.

    Row i's constant is (n s_i / S) times the loss's steepest slope times |x_i|, where x_i ends
    with a 1 if there is an intercept. G is their root mean square.

    Parameters
    ----------
    X : array-like or sparse matrix
        The rows.
    loss : str, default="hinge"
        "hinge", "crammer_singer", "absolute", "epsilon_insensitive" or "pinball". The squared
        hinge has no such constant.
    quantile : float, default=0.5
        The pinball loss's quantile.
    sample_weight : array-like, default=None
        The weights s_i, which sum to S.
    fit_intercept : bool, default=True
        Whether the model has an intercept.

    Examples
    --------
    >>> from shuffleprox import theory
    >>> theory.lipschitz_constant([[3, 4], [0, 5]], fit_intercept=False)
    5.0
    """
    check_parameter("quantile", [quantile], "lipschitz_constant")
    slopes = {
        "hinge": HINGE.lipschitz,
        "crammer_singer": 2**0.5 * HINGE.lipschitz,  # a row moves two classes
        "absolute": absolute().lipschitz,
        "epsilon_insensitive": absolute().lipschitz,
        "pinball": pinball(quantile).lipschitz,
    }
    if loss not in slopes:
        raise ValueError(f"loss must be one of {', '.join(map(repr, slopes))}. Got {loss!r}.")
    rows = check_rows(X)
    weight = check_weights(sample_weight, rows.n_rows)
    if weight is not None:
        if not weight.any():
            raise ValueError("Every row has weight zero: at least one weight must be positive.")
        weight = (weight / weight.mean()) ** 2
    sums, squares = np.zeros((2, rows.n_columns))
    _core.column_sums(rows, weight, sums, squares)
    if not np.isfinite(squares).all():
        check_finite(rows)
    ones = fit_intercept * (1.0 if weight is None else weight.mean())
    return slopes[loss] * float(np.sqrt(squares.sum() / rows.n_rows + ones))
