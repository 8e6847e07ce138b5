"""What every round of refinement does: draw some rows, and later scan them all."""

import math

import numpy as np

from shuffleprox._data.rows import SPARSE_DENSITY
from shuffleprox._orders import derive_seed
from shuffleprox._solver.certificate import Certificate, Goal
from shuffleprox._solver.design import NARROW_COLUMNS
from shuffleprox._solver.frame import Frame
from shuffleprox._solver.linear import DENSE_ENTRY_COST, SPARSE_ENTRY_COST
from shuffleprox._solver.problem import Problem
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.working_set import Duals, Pulls, WorkingSet
from shuffleprox._typing import Floats

# Fewer rows than this are always taken whole.
_LEAST_DRAWN = 300
# What the solvers keep for each row of a working set, besides the row itself.
ROW_OVERHEAD_BYTES = 250


class Rounds:
    """The state of one problem's refinement. `current` is the model that rounds start from."""

    current: Certificate
    best: Certificate

    def __init__(
        self, problem: Problem, duals: Duals, goal: Goal, seed: int, progress: Progress
    ) -> None:
        self.problem, self.duals, self.goal, self.progress = problem, duals, goal, progress
        self.seed, self.n_seeds = seed, 0
        self.lower_bound = 0.0
        data, row_size = problem.design.data, problem.design.row_size
        self.n_rows = data.n_weighted
        row_bytes = ROW_OVERHEAD_BYTES + 8.0 * data.n_columns
        if data.is_sparse:  # centring adds entries, and well-filled rows get a dense copy too
            shift = problem.design.columns.plain.shift
            copied = row_size + (0 if shift is None else np.count_nonzero(shift))
            is_filled = copied > SPARSE_DENSITY * data.n_columns
            row_bytes = 12 * copied + (row_bytes if is_filled else ROW_OVERHEAD_BYTES)
        self.max_rows = data.copy_budget / row_bytes
        entry_cost = SPARSE_ENTRY_COST if data.is_sparse else DENSE_ENTRY_COST
        self.pass_cost = data.n_rows * (10 + entry_cost * row_size)
        # About how many rows lie exactly on their kink at the optimum, ties aside.
        self.dimension = data.n_columns + 1
        self.need_norms = self.n_rows > _LEAST_DRAWN

    def few_rows(self) -> float:
        """Enough rows to hold those on their kink, when the model is near the optimum."""
        return 6 * self.dimension + 150

    def next_seed(self) -> int:
        self.n_seeds += 1
        return derive_seed(self.seed, self.n_seeds, 0)

    def is_over(self, certificate: Certificate) -> bool:
        return self.goal.is_met(certificate) or self.progress.passes_left <= 1

    def draw(self, size: float, softness: float | None = None, blur: float = 0.0) -> WorkingSet:
        """Rows near their kink at `current`.

        With a `softness`, every row's dual value is first set from its kink smoothed over that
        width, and the rows drawn stand for the others too. Rows within `blur` of their kink
        count as equally near.
        """
        unit = self.problem.scale.unit
        size = size if self.need_norms else self.n_rows
        pulls = Pulls(unit, max(blur, softness or 1e-9 * unit), softness or 0.0, softness is None)
        return self.duals.draw(size, pulls, self.current.dual_sum, self.next_seed())

    def scan(
        self,
        model: Floats,
        working: WorkingSet | None = None,
        dual: Floats | None = None,
        stage: str = "refine",
    ) -> Certificate:
        """Certify the model, once the working set's dual values are set to `dual`."""
        update = None if working is None or dual is None else (working.index, dual)
        result = self.duals.scan(self.problem, model, update, self.need_norms)
        self.progress.spend(1)
        if not hasattr(self, "best") or result.objective < self.best.objective:
            self.best = result
        self.lower_bound = max(self.lower_bound, result.objective - result.bound)
        if self.progress.watcher is not None:
            self.progress.report(stage, self.problem.to_user(model), result.objective, result.bound)
        return result

    def live_frame(self) -> Frame:
        """The plain frame; under L1 on wide data, only the columns in the model or nearly so."""
        design, penalty, model = self.problem.design, self.problem.penalty, self.current.model
        plain = design.columns.plain
        if penalty.l1 == 0 or len(plain.variance) <= NARROW_COLUMNS:
            return plain
        force = -plain.gradient_in(self.current.dual_sum)[:-1]
        if penalty.low is not None and penalty.high is not None:
            force[np.where(force > 0, penalty.high <= 0, penalty.low >= 0)] = 0.0
        force = np.abs(force)
        force[model[:-1] != 0] = math.inf
        live = np.flatnonzero(force > 0.7 * penalty.l1 * design.data.n_rows)
        limit = 2 * np.count_nonzero(model) + 100
        if len(live) > limit:
            live = np.sort(live[np.argpartition(force[live], -limit)[-limit:]])
        if len(live) == 0:
            live = np.array([force.argmax()])
        return plain.only(live) if len(live) < 0.7 * len(force) else plain
