"""Algorithm 1 for any problem, in plain Python."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from shuffleprox._estimators.parameters import check_parameter, draw_seed, is_number
from shuffleprox._orders import ORDERS, SCHEDULES, epoch_orders
from shuffleprox._typing import Floats


def minimize(
    subgradient: Callable[[Floats, int], ArrayLike],
    x0: ArrayLike,
    n: int,
    *,
    prox: Callable[[Floats, float], ArrayLike] | None = None,
    shuffle: str | Iterable[int] = "rr",
    n_steps: int,
    step: Callable[[int], float],
    objective: Callable[[Floats], float] | None = None,
    callback: Callable[[OptimizeResult], Any] | None = None,
    random_state: Any = None,
) -> OptimizeResult:
    """Minimise `(f_0 + ... + f_{n-1}) / n + psi` by Algorithm 1 of Liu and Zhou (2025).

    For t from 1 to `n_steps`, it sets `x = prox(x - step(t) * subgradient(x, i), step(t))`, where
    the order gives i. Each callable is called once a step, so it may keep state.

    Parameters
    ----------
    subgradient : callable
        `subgradient(x, i)` gives a subgradient of f_i at x.
    x0 : array-like
        The first iterate, of any shape. It is taken as given, with no prox.
    n : int
        The number of components.
    prox : callable, default=None
        `prox(v, eta)` gives the prox of `eta * psi` at v; see `shuffleprox.prox`. None is psi = 0.
    shuffle : {"rr", "ss", "ig", "gd", "iid"} or iterable of int, default="rr"
        The estimators' orders, which a seed makes the same as theirs; "iid", which draws with
        replacement; or your own indices. Those must number at least `n_steps`, or exactly n, which
        are then repeated. Under "gd" a step uses the mean of all n subgradients and is an epoch.
    n_steps : int
        The number of steps, a multiple of n or not.
    step : callable
        `step(t)` gives the size of step t; see `shuffleprox.schedule`.
    objective : callable, default=None
        `objective(x)` is recorded after each epoch, and after a last partial one.
    callback : callable, default=None
        Gets the result so far at the same times. It stops the run by returning True or by raising
        StopIteration.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the order.

    Returns
    -------
    OptimizeResult
        `x` is the last iterate, `x_suffix` the mean of the last n (under "gd", where an epoch is
        one step, the last one), and `x_average` the mean of all after x0. `nit` counts the steps
        and `n_epochs` the epochs begun. With an objective, `fun` is its last value and `history`
        holds them all. `success` is False if the callback stopped the run early.

    Examples
    --------
    The median minimises the mean distance to some points.

    >>> import numpy as np
    >>> from shuffleprox import minimize
    >>> points = np.array([1.0, 2.0, 3.0, 4.0, 100.0])
    >>> result = minimize(
    ...     lambda x, i: np.sign(x - points[i]), [0.0], 5, n_steps=5000, step=lambda t: 5 / t
    ... )
    >>> print(result.x.round(1))
    [3.]
    """
    check_parameter("n", n, "minimize", "max_iter")
    check_parameter("n_steps", n_steps, "minimize", "max_iter")
    check_parameter("random_state", random_state, "minimize")
    if not callable(step):
        raise TypeError(f"step must be a callable, such as lambda t: 0.1 / t. Got {step!r}.")
    x = np.array(x0, dtype=float)
    if not np.isfinite(x).all():
        raise ValueError("x0 contains NaN or infinity.")
    is_gd = isinstance(shuffle, str) and shuffle == "gd"
    indices = _indices(shuffle, n, n_steps, random_state)
    epoch_length = 1 if is_gd else n

    # A suffix may start in one epoch and end in the next, at step `n_steps` alone.
    total, epoch_total, last_total = np.zeros_like(x), np.zeros_like(x), np.zeros_like(x)
    history: list[float] = []
    for t in range(1, n_steps + 1):
        eta = step(t)
        if not (is_number(eta) or (np.ndim(eta) == 0 and np.isfinite(eta))) or eta < 0:
            raise ValueError(f"step returned {eta!r} at step {t}; it must be finite and 0 or more.")
        components = range(n) if is_gd else [next(indices)]
        slopes = (_checked("subgradient", subgradient(x, i), x, t) for i in components)
        with np.errstate(over="ignore", invalid="ignore"):
            point = x - eta * (sum(slopes) / len(components))
        if not np.isfinite(point).all():
            raise ValueError(f"The iterate overflowed at step {t}; use a smaller step.")
        x = point if prox is None else _checked("prox", prox(point, eta), x, t)

        total += x
        epoch_total += x
        if t > n_steps - epoch_length:
            last_total += x
        if t % epoch_length and t < n_steps:
            continue
        result = OptimizeResult(
            x=x.copy(),
            x_suffix=(last_total if t == n_steps else epoch_total) / min(t, epoch_length),
            x_average=total / t,
            nit=t,
            n_epochs=-(-t // epoch_length),
            success=True,
            message="Took every step." if t == n_steps else "Running.",
        )
        epoch_total = np.zeros_like(x)
        if objective is not None:
            history.append(float(_checked("objective", objective(x), np.empty(()), t, True)))
            result.fun = history[-1]
        if callback is not None and _wants_to_stop(callback, result) and t < n_steps:
            result.update(success=False, message="Stopped by the callback.")
            break
    if objective is not None:
        result.history = np.array(history)
    return result


def schedule(learning_rate: str, eta: float, n_steps: int) -> Callable[[int], float]:
    """One of the estimators' schedules, as a `step` for `minimize`.

    Step t of T = `n_steps` is eta times (T - t + 1) / T for "linear", 1 / sqrt(t) for "invsqrt",
    1 / t for "inverse", and 1 for "constant".

    Examples
    --------
    >>> from shuffleprox import schedule
    >>> [schedule("linear", 2.0, 4)(t) for t in (1, 4)]
    [2.0, 0.5]
    """
    check_parameter("learning_rate", learning_rate, "schedule")
    factor = SCHEDULES[learning_rate].factor
    return lambda t: eta * float(factor(np.array(float(t)), n_steps))


def _indices(shuffle: Any, n: int, n_steps: int, random_state: Any) -> Iterator[int]:
    if isinstance(shuffle, str) and shuffle in (*ORDERS, "iid"):
        epochs = epoch_orders(shuffle, n, draw_seed(random_state))
        return chain.from_iterable(order.tolist() for order in epochs)
    if isinstance(shuffle, str) or not isinstance(shuffle, Iterable):
        raise ValueError(
            f"shuffle must be one of {', '.join(map(repr, (*ORDERS, 'iid')))}, or a sequence of "
            f"indices. Got {shuffle!r} instead."
        )
    given = np.array(list(islice(shuffle, max(n_steps, n + 1))))
    if len(given) < n_steps and len(given) != n:
        raise ValueError(
            f"shuffle holds {len(given)} indices; it needs n_steps={n_steps}, or n={n} to repeat."
        )
    if given.ndim != 1 or given.dtype.kind not in "iu" or given.min() < 0 or given.max() >= n:
        raise ValueError(f"The indices in shuffle must be integers from 0 to {n - 1}.")
    return iter(np.resize(given, n_steps).tolist())


def _checked(name: str, value: Any, like: Floats, t: int, may_be_infinite: bool = False) -> Floats:
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} returned no array of numbers at step {t}: {error}") from error
    if array.shape != like.shape:
        raise ValueError(f"{name} returned shape {array.shape} at step {t}, not {like.shape}.")
    if np.isnan(array).any() if may_be_infinite else not np.isfinite(array).all():
        raise ValueError(f"{name} returned NaN or infinity at step {t}.")
    return array


def _wants_to_stop(callback: Callable[[OptimizeResult], Any], result: OptimizeResult) -> bool:
    try:
        return bool(callback(OptimizeResult(result)))
    except StopIteration:
        return True
