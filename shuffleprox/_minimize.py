"""Algorithm 1 for any problem, from Python callables."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import cycle, islice
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from shuffleprox._estimators.parameters import check_parameter, draw_seed, is_number
from shuffleprox._orders import ORDERS, SCHEDULES, balanced_order, epoch_orders
from shuffleprox._steps import Run
from shuffleprox._typing import Floats, Indices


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
        `subgradient(x, i)` gives a subgradient of f_i at x, and must not change x.
    x0 : array-like
        The first iterate, of any shape. It is taken as given, with no prox.
    n : int
        The number of components.
    prox : callable, default=None
        `prox(v, eta)` gives the prox of `eta * psi` at v; see `shuffleprox.prox`. None is psi = 0.
    shuffle : {"rr", "ss", "ig", "gd", "iid", "grab"} or iterable of int, default="rr"
        The estimators' orders, which a seed makes the same as theirs, or your own indices. Those
        must number at least `n_steps`, or exactly n, which are then repeated. Under "gd" a step
        uses the mean of all n subgradients and is an epoch.
    n_steps : int
        The number of steps, a multiple of n or not.
    step : callable
        `step(t)` gives the size of step t; see `shuffleprox.schedule`.
    objective : callable, default=None
        `objective(x)` is recorded after each epoch, and after a last partial one.
    callback : callable, default=None
        Gets the result so far at the same times. It stops the run by returning a true value or by
        raising StopIteration.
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
    check_parameter("n", n, "minimize", "count")
    check_parameter("n_steps", n_steps, "minimize", "count")
    check_parameter("random_state", random_state, "minimize")
    if not callable(step):
        raise TypeError(f"step must be a callable, such as lambda t: 0.1 / t. Got {step!r}.")
    x = np.array(x0, dtype=float, order="C")
    if not np.isfinite(x).all():
        raise ValueError("x0 contains NaN or infinity.")
    kind, shape = shuffle if isinstance(shuffle, str) else None, x.shape
    orders, length = _orders(shuffle, n, n_steps, random_state), 1 if kind == "gd" else n
    balancer = _Balancer(next(orders), x.size) if kind == "grab" else None
    run = Run(x, subgradient, n if kind == "gd" else 0, prox, step, partial(_convert, shape), _fail)
    total, last_total, history = np.zeros(shape), np.zeros(shape), []
    is_watched = objective is not None or callback is not None
    while run.t < n_steps:
        whole = next(orders) if balancer is None else balancer.next_order()
        order = whole[: n_steps - run.t].tolist()
        # The suffix may start in one epoch and end in the next.
        cut, epoch_total = max(n_steps - length - run.t, 0), np.zeros(shape)
        if 0 < cut < len(order):
            run.take_steps(order[:cut], epoch_total, balancer)
            run.take_steps(order[cut:], last_total, balancer)
            epoch_total += last_total
        else:
            run.take_steps(order, epoch_total, balancer)
            last_total += epoch_total if cut == 0 else 0.0
        total += epoch_total
        if not is_watched and run.t < n_steps:
            continue
        result = OptimizeResult(
            x=run.x.copy(),
            x_suffix=(last_total if run.t == n_steps else epoch_total) / min(run.t, length),
            x_average=total / run.t,
            nit=run.t,
            n_epochs=-(-run.t // length),
            success=True,
            message="Took every step." if run.t == n_steps else "Running.",
        )
        if objective is not None:
            history.append(float(_convert((), "objective", objective(run.x), run.t)))
            if math.isnan(history[-1]):
                _fail("objective", history[-1], run.t)
            result.fun = history[-1]
        if callback is not None and _wants_to_stop(callback, result) and run.t < n_steps:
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
    if np.size(eta) != 1 or np.asarray(eta).dtype.kind not in "iuf":
        raise ValueError(f"eta must be one number. Got {eta!r} instead.")
    size = float(np.ravel(eta)[0])
    factor = SCHEDULES[learning_rate].factor
    return lambda t: size * factor(float(t), n_steps)


def _orders(shuffle: Any, n: int, n_steps: int, random_state: Any) -> Iterator[Indices]:
    """Of each epoch."""
    if isinstance(shuffle, str) and shuffle in ORDERS:
        return epoch_orders(shuffle, 1 if shuffle == "gd" else n, draw_seed(random_state))
    if isinstance(shuffle, str) or not isinstance(shuffle, Iterable):
        raise ValueError(
            f"shuffle must be one of {', '.join(map(repr, ORDERS))}, or a sequence of indices. "
            f"Got {shuffle!r} instead."
        )
    given = np.array(list(islice(shuffle, max(n_steps, n + 1))))
    if len(given) < n_steps and len(given) != n:
        raise ValueError(
            f"shuffle holds {len(given)} indices; it needs n_steps={n_steps}, or n={n} to repeat."
        )
    if given.ndim != 1 or given.dtype.kind not in "iu" or given.min() < 0 or given.max() >= n:
        raise ValueError(f"The indices in shuffle must be integers from 0 to {n - 1}.")
    return cycle(given[start : start + n] for start in range(0, len(given), n))


class _Balancer:
    """The order "grab", from the subgradients that it is called with."""

    def __init__(self, order: Indices, size: int) -> None:
        self.order = order
        self.is_early: list[bool] = []
        self.mean, self.total, self.signed_sum = np.zeros((3, size))

    def __call__(self, slope: Floats) -> None:
        self.total += slope.ravel()
        centred = slope.ravel() - self.mean
        self.is_early.append(is_early := bool(self.signed_sum.dot(centred) < 0))
        (np.add if is_early else np.subtract)(self.signed_sum, centred, self.signed_sum)

    def next_order(self) -> Indices:
        if self.is_early:
            self.order = balanced_order(self.order, np.array(self.is_early))
            self.mean, self.is_early = self.total / len(self.order), []
            self.total[:] = self.signed_sum[:] = 0.0
        return self.order


def _convert(shape: tuple[int, ...], name: str, value: Any, t: int) -> Any:
    if name == "step":
        is_real = np.ndim(value) == 0 and np.asarray(value).dtype.kind in "iuf"
        return float(value) if is_number(value) or is_real else _fail(name, value, t)
    if value is None:
        raise ValueError(f"{name} returned None at step {t}.")
    try:
        array = np.array(value, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} returned no array of numbers at step {t}: {error}") from error
    if array.shape != shape:
        raise ValueError(f"{name} returned shape {array.shape} at step {t}, not {shape}.")
    return array


def _fail(name: str, value: Any, t: int) -> NoReturn:
    if name == "step":
        raise ValueError(f"step returned {value!r} at step {t}; it must be finite and 0 or more.")
    if np.isfinite(value).all():
        raise ValueError(f"The iterate overflowed at step {t}; use a smaller step.")
    raise ValueError(
        f"{name} returned NaN or infinity at step {t}. If x has diverged, use a smaller step."
    )


def _wants_to_stop(callback: Callable[[OptimizeResult], Any], result: OptimizeResult) -> bool:
    try:
        return bool(callback(OptimizeResult(result)))
    except StopIteration:
        return True
