"""Checks the estimators' parameters, and turns them into what the solver takes."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from shuffleprox._orders import ORDERS, SCHEDULES
from shuffleprox._solver.problem import Settings

# Past these, float64 cannot hold the penalty beside the loss, or one of the loss's two slopes.
MAX_ALPHA, MIN_C, MIN_QUANTILE = 1e100, 1e-100, 1e-9
MAX_DELTA = 1e100
DEFAULT_PASSES, DEFAULT_EPOCHS = 10_000, 100  # with a numeric tol, and without
MAX_C, MAX_L1_C = 1e30, 1e15  # these limit the proof, so they do not apply with tol=None

Rule = tuple[Callable[[Any], bool], str]


def is_number(value: Any) -> bool:
    is_real = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    return is_real and math.isfinite(value)


def is_integer(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def _is_positive(value: Any) -> bool:
    return is_number(value) and value > 0


def _is_non_negative(value: Any) -> bool:
    return is_number(value) and value >= 0


def _is_level(value: Any) -> bool:
    return is_number(value) and MIN_QUANTILE <= value <= 1 - MIN_QUANTILE


def _is_alpha(value: Any) -> bool:
    return is_number(value) and 0 <= value <= MAX_ALPHA


def _is_c(value: Any) -> bool:
    return is_number(value) and value >= MIN_C


def _is_count(value: Any) -> bool:
    return value == "auto" if isinstance(value, str) else is_integer(value) and value > 0


def _is_list_of(value: Any, test: Callable[[Any], bool]) -> bool:
    is_flat = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1
    return is_flat and len(value) > 0 and all(map(test, value))


def _is_step(value: Any) -> bool:
    if isinstance(value, str):
        return value == "auto"
    return _is_positive(value) or _is_list_of(value, _is_non_negative)


def _one_of(*options: str) -> Rule:
    return (
        lambda value: isinstance(value, str) and value in options,
        "one of " + ", ".join(map(repr, options)),
    )


def _is_class_weight(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_non_negative, value.values()))
    return value is None or (isinstance(value, str) and value == "balanced")


_FLAG: Rule = (lambda value: isinstance(value, bool | np.bool_), "True or False")
_NON_NEGATIVE: Rule = (_is_non_negative, "a finite number of 0 or more")

RULES: dict[str, Rule] = {
    "C": (_is_c, f"a finite number above 0, and at least {MIN_C:g}"),
    "Cs": (
        lambda value: _is_count(value) or _is_list_of(value, _is_c),
        f"'auto', a count of 1 or more, or a list of finite numbers of at least {MIN_C:g}",
    ),
    "alpha": (_is_alpha, f"a number from 0 to {MAX_ALPHA:g}"),
    "alphas": (
        lambda value: _is_count(value) or _is_list_of(value, _is_alpha),
        f"'auto', a count of 1 or more, or a list of numbers from 0 to {MAX_ALPHA:g}",
    ),
    "epsilon": _NON_NEGATIVE,
    "delta": (
        lambda value: is_number(value) and 0 <= value <= MAX_DELTA,
        f"a number from 0 to {MAX_DELTA:g}",
    ),
    "quantile": (
        lambda value: _is_level(value) or _is_list_of(value, _is_level),
        f"a number between 0 and 1, and at least {MIN_QUANTILE:g} from both, or a list of them",
    ),
    "l1_ratio": (lambda value: is_number(value) and 0 <= value <= 1, "a number from 0 to 1"),
    "class_weight": (_is_class_weight, "None, 'balanced' or a dict of weights of 0 or more"),
    "loss": _one_of("hinge", "squared_hinge"),
    "multi_class": _one_of("auto", "crammer_singer", "ovr"),
    "shuffle": _one_of(*ORDERS),
    "tol": (
        lambda value: value is None or _is_non_negative(value),
        "None or a number of 0 or more",
    ),
    "count": (lambda value: is_integer(value) and value >= 1, "an integer of 1 or more"),
    "max_iter": (
        lambda value: value is None or (is_integer(value) and value >= 1),
        "None or an integer of 1 or more",
    ),
    "learning_rate": _one_of(*SCHEDULES),
    "eta0": (_is_step, "'auto', a finite number above 0, or a list of them"),
    "iterate": _one_of("last", "suffix", "average"),
    "n_jobs": (
        lambda value: value is None or (is_integer(value) and value != 0),
        "None or an integer other than 0",
    ),
    "random_state": (
        lambda value: (
            value is None
            or (is_integer(value) and 0 <= value < 2**32)
            or isinstance(value, np.random.RandomState | np.random.Generator)
        ),
        "None, an integer from 0 to 2**32 - 1, a RandomState or a Generator",
    ),
    "verbose": (
        lambda value: isinstance(value, bool) or (is_integer(value) and value >= 0),
        "an integer of 0 or more",
    ),
    "scoring": (
        lambda value: value is None or isinstance(value, str) or callable(value),
        "None, the name of one scorer, or a callable",
    ),
    "precondition": _FLAG,
    "positive": _FLAG,
    "fit_intercept": _FLAG,
    "warm_start": _FLAG,
    "record_history": _FLAG,
    "refit": _FLAG,
    "se": _one_of("nid", "ker", "iid", "boot"),
    "weight_type": _one_of("sampling", "frequency"),
    "level": (lambda value: is_number(value) and 0 < value < 1, "a number between 0 and 1"),
    "n_boot": (lambda value: is_integer(value) and value >= 20, "an integer of 20 or more"),
}


def check_parameter(name: str, value: Any, owner: str, rule: str | None = None) -> None:
    test, allowed = RULES[rule or name]
    if not test(value):
        raise ValueError(
            f"The {name!r} parameter of {owner} must be {allowed}. Got {value!r} instead."
        )


def check_parameters(estimator: Any) -> None:
    for name, value in vars(estimator).items():
        if name in RULES and not RULES[name][0](value):
            check_parameter(name, value, type(estimator).__name__)


def check_provable(estimator: Any, name: str, strengths: Any) -> None:
    """Refuse values of C at which no optimum could be certified."""
    most = MAX_L1_C if estimator.l1_ratio > 0 else MAX_C
    if estimator._strength_name == "C" and estimator.tol is not None and max(strengths) > most:
        raise ValueError(
            f"The {name!r} parameter must be at most {MAX_C:g}, or {MAX_L1_C:g} with "
            f"l1_ratio > 0, which already gives a hard margin. Got {max(strengths)!r} instead."
        )


def alpha_limits(estimator: Any, total_weight: float) -> tuple[float, float]:
    """The least and the most alpha that an automatic grid may hold."""
    if estimator._strength_name == "alpha":
        return 1 / MAX_ALPHA**2, MAX_ALPHA
    most = MAX_L1_C if estimator.l1_ratio > 0 else MAX_C
    return 1.001 / most / total_weight, 0.999 / MIN_C / total_weight  # inside them when inverted


def draw_seed(random_state: Any) -> int:
    if is_integer(random_state):
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31 - 1))


def read_steps(estimator: Any, count: int) -> list[float | None]:
    """`eta0` for each of so many problems. None is automatic, as for a 0 from `eta_`."""
    steps = [0.0] if isinstance(estimator.eta0, str) else np.ravel(estimator.eta0).tolist()
    if len(steps) not in (1, count):
        raise ValueError(
            f"The 'eta0' parameter has {len(steps)} steps for {count} problem(s). Give one "
            "number, or in `fit` one for each class or quantile that is solved apart."
        )
    return [float(step) or None for step in steps] * (count // len(steps))


def make_settings(estimator: Any, default_seed: int | None = None) -> Settings:
    return Settings(
        estimator.shuffle,
        None if estimator.tol is None else float(estimator.tol),
        int(estimator.max_iter or (DEFAULT_EPOCHS if estimator.tol is None else DEFAULT_PASSES)),
        estimator.learning_rate,
        read_steps(estimator, np.size(estimator.eta0))[0],
        bool(estimator.precondition),
        estimator.iterate,
        draw_seed(default_seed if estimator.random_state is None else estimator.random_state),
    )
