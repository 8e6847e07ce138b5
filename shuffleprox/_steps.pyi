from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from shuffleprox._typing import Floats

class Run:
    x: Floats
    t: int
    def __init__(
        self,
        x: Floats,
        subgradient: Callable[[Floats, int], Any],
        n_averaged: int,
        prox: Callable[[Floats, float], Any] | None,
        step: Callable[[int], float],
        convert: Callable[[str, Any, int], Any],
        fail: Callable[[str, Any, int], NoReturn],
    ) -> None: ...
    def take_steps(
        self, indices: Iterable[int], total: Floats, observe: Callable[[Floats], None] | None = ...
    ) -> None: ...
