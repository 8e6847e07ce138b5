"""Counts one problem's work, and tells whoever is watching."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from shuffleprox._typing import Floats


class Report(NamedTuple):
    stage: str
    passes: float
    model: Floats  # in the user's units
    objective: float
    gap: float


class Cancelled(Exception):
    """Ends a worker thread once the fit has failed or been interrupted elsewhere."""


@dataclass
class Progress:
    max_passes: float
    cancelled: threading.Event | None = None
    watcher: Callable[[Report], bool] | None = None  # returns True to stop the fit
    passes: float = 0.0
    stopped: bool = False
    gain: float = 1.0  # by which the solver has multiplied the objective

    @property
    def passes_left(self) -> float:
        return 0.0 if self.stopped else self.max_passes - self.passes

    def spend(self, passes: float) -> None:
        self.passes += passes
        self.poll()

    def poll(self) -> None:
        if self.cancelled is not None and self.cancelled.is_set():
            raise Cancelled

    def report(self, stage: str, model: Floats, objective: float, gap: float) -> None:
        if self.watcher is not None:
            passes = min(self.passes, self.max_passes)
            self.stopped |= self.watcher(
                Report(stage, passes, model, objective / self.gain, gap / self.gain)
            )
