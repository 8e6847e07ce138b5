"""Where the solver's models go in `coef_` and `intercept_`."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shuffleprox._data.columns import UsedColumns
from shuffleprox._data.memory import check_memory
from shuffleprox._problem import Task
from shuffleprox._solver.solve import Solution
from shuffleprox._typing import Array, Floats

_MARGINS = 2.0  # from one side of the hinge's margin to the other


def check_model_size(n_lines: int, n_columns: int, n_used: int = 0) -> None:
    """While it is fitted, the weights of the used columns have two more copies."""
    what = f"A model of {n_lines:,} by {n_columns:,} weights"
    check_memory(n_lines * (n_columns + 2 * n_used), what, "Use fewer features, classes or values")


def count_lines(tasks: Sequence[Task]) -> int:
    return len(tasks) * tasks[0].loss.n_outputs


class Layout(NamedTuple):
    """The solver has a model for each task, with the weights of the used columns only."""

    columns: UsedColumns
    solved: Array  # for each line of `coef_`, whether it has a task; a weightless class has none
    classes: Array | None
    is_flat: bool  # whether the attributes leave out the axis of the lines
    is_joint: bool  # whether one task has all the lines

    @classmethod
    def of(
        cls, columns: UsedColumns, tasks: Sequence[Task], classes: Array | None, is_flat: bool
    ) -> Layout:
        solved = np.ones(len(tasks), bool)
        if classes is not None and len(classes) > 2:
            solved = np.zeros(len(classes), bool)
            solved[np.array([code for task in tasks for code in task.codes])] = True
        return cls(columns, solved, classes, is_flat, tasks[0].loss.is_joint)

    def models(self, coef: Floats, intercept: Any) -> Floats:
        """One for each task: the weights, then the intercept."""
        models = np.empty((len(coef), self.columns.size + 1))
        models[:, :-1], models[:, -1] = coef[:, self.columns.where], intercept
        models = models if self.solved.all() else models[self.solved]
        return np.ascontiguousarray(models.T)[None] if self.is_joint else models

    def lines(self, models: Floats) -> Floats:
        """A class without weight scores below the others' mean, and so is never predicted."""
        models = models[0].T if self.is_joint else models
        if len(models) == len(self.solved):
            return models
        mean = models.mean(axis=0).clip(models.min(axis=0), models.max(axis=0))  # within any bounds
        lines = np.tile(mean, (len(self.solved), 1))
        lines[:, -1] -= _MARGINS
        lines[self.solved] = models
        if self.is_joint and models[:, -1].any():
            lines[:, -1] -= lines[:, -1].mean()
        return lines

    def shaped(self, lines: Array) -> Any:
        return lines[0] if self.is_flat else lines

    def _each_line(self, values: Sequence[float]) -> Any:
        """The tasks' values, with 0 for a line that has none."""
        if self.is_joint:
            return np.array(values)
        lines = np.zeros(len(self.solved))
        lines[self.solved] = values
        return self.shaped(lines)

    def attributes(self, models: Floats) -> dict[str, Any]:
        lines = self.lines(models)
        attributes = {
            "coef_": self.columns.widen(self.shaped(lines[:, :-1])),
            "intercept_": self.shaped(lines[:, -1].copy()),
        }
        return attributes if self.classes is None else attributes | {"classes_": self.classes}

    def results(self, solutions: Sequence[Solution]) -> dict[str, Any]:
        """The attributes, with the certificate's."""
        models, objectives, gaps, passes, *_ = zip(*solutions, strict=True)
        return self.attributes(np.array(models)) | {
            "objective_": self._each_line(objectives),
            "dual_gap_": self._each_line(gaps),
            "eta_": self._each_line([solution.eta for solution in solutions]),
            "n_iter_": math.ceil(max(passes) - 1e-6),
        }
