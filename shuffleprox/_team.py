"""The threads among which one problem divides its passes.

The parts never depend on the number of threads, and their results are merged in order, so any
number gives the same bits.
"""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

# Stands in for `map`, or is None where this thread works alone.
team_map: ContextVar[Callable[..., Iterator[Any]] | None] = ContextVar("team_map", default=None)


def in_order[Result](function: Callable[[int], Result], count: int) -> Iterator[Result]:
    """The function's results for 0, 1 and so on."""
    share = team_map.get() if count > 1 else None
    return (share or map)(function, range(count))
