"""Counts one problem's work, and tells whoever is watching."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from shuffleprox._typing import Floats


class Report(NamedTuple):
    stage: str
    passes: float
    model: Floats  # in the user's units
    objective: float
    gap: float
    seconds_aside: float  # since the last report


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
    seconds_aside: float = 0.0

    @property
    def passes_left(self) -> float:
        return 0.0 if self.stopped else self.max_passes - self.passes

    def spend(self, passes: float) -> None:
        self.passes += passes
        self.poll()

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For work that only a report needs, and that should not count as the fit's time."""
        started = time.perf_counter()
        yield
        self.seconds_aside += time.perf_counter() - started

    def poll(self) -> None:
        if self.cancelled is not None and self.cancelled.is_set():
            raise Cancelled

    def report(self, stage: str, model: Floats, objective: float, gap: float) -> None:
        if self.watcher is not None:
            passes = min(self.passes, self.max_passes)
            seconds, self.seconds_aside = self.seconds_aside, 0.0
            report = Report(stage, passes, model, objective / self.gain, gap / self.gain, seconds)
            with self.aside():
                self.stopped |= self.watcher(report)
