"""Passes the solver's reports on: to `verbose`, to `history_` and to scikit-learn's callbacks."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shuffleprox._solver.progress import Report
from shuffleprox._typing import Array, Floats

_HISTORY_FIELDS = ("problem", "stage", "passes", "seconds", "objective", "gap")


class Hooks(NamedTuple):
    """The arguments of the callbacks' two hooks."""

    begin: dict[str, Any]
    end: dict[str, Any]

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any, sample_weight: Any, routed: Any) -> Hooks:
        """scikit-learn routes metadata to callbacks only if routing is enabled."""
        shared = {"estimator": estimator, "X": X, "y": y}
        if routed is not None and "callback" in routed:
            metadata = routed.callback.on_fit_task_begin, routed.callback.on_fit_task_end
        else:
            metadata = (None if sample_weight is None else {"sample_weight": sample_weight},) * 2
        return cls(*(shared | {"metadata": each} for each in metadata))


class Monitor:
    """`attributes(models)` gives the fitted attributes of an estimator with those models."""

    def __init__(
        self,
        estimator: Any,
        context: Any,
        hooks: Hooks,
        started: float,
        shape: tuple[int, ...],
        attributes: Callable[[Floats], dict[str, Any]],
    ) -> None:
        self.estimator, self.context, self.hooks = estimator, context, hooks
        self.started, self.attributes = started, attributes
        self.models = np.zeros(shape)
        self.records: list[tuple[Any, ...]] = []
        self.is_stopped = False
        self._aside: defaultdict[int, float] = defaultdict(float)  # seconds, by thread
        self._lock = threading.Lock()

    @staticmethod
    def has_callbacks(estimator: Any) -> bool:
        return bool(getattr(estimator, "_skl_callbacks", None))

    @classmethod
    def is_wanted(cls, estimator: Any) -> bool:
        return bool(estimator.verbose or estimator.record_history or cls.has_callbacks(estimator))

    def watcher(self, problem: int) -> Callable[[Report], bool]:
        return partial(self._receive, problem)

    def _receive(self, problem: int, report: Report) -> bool:
        stage, passes, model, objective, gap, aside = report
        self._aside[threading.get_ident()] += aside
        seconds = time.perf_counter() - self.started - self._aside[threading.get_ident()]
        with self._lock:
            self.records.append((problem, stage, passes, seconds, objective, gap))
            if self.estimator.verbose:
                name = f"problem {problem}  " if len(self.models) > 1 else ""
                print(
                    f"{name}{stage:<7}  passes {passes:7.1f}  objective {objective:.9g}  "
                    f"gap {gap:.2e}",
                    flush=True,
                )
            if self.has_callbacks(self.estimator) and not self.is_stopped:
                self.models[problem] = model
                self.is_stopped = self._call_back(stage)
        return self.is_stopped

    def _call_back(self, stage: str) -> bool:
        task = self.context.subcontext(task_name=stage)
        attributes = {"reconstruction_attributes": lambda: self.attributes(self.models)}
        task.call_on_fit_task_begin(**self.hooks.begin, **attributes)
        return bool(task.call_on_fit_task_end(**self.hooks.end, **attributes))

    def history(self) -> dict[str, Array]:
        records = sorted(self.records, key=lambda record: record[0])
        columns = map(np.array, zip(*records, strict=True))
        return dict(zip(_HISTORY_FIELDS, columns, strict=True))
