"""Rounds of the second-order methods.

The method of multipliers comes first, on all the rows or a weighted draw of them. If it stops
short of a certificate, the interior-point method finishes on the few rows near their kink.
"""

import math

from shuffleprox._solver.canonical import project
from shuffleprox._solver.certificate import EPS, Certificate
from shuffleprox._solver.exact import ExactSolver, Outcome
from shuffleprox._solver.frame import Frame
from shuffleprox._solver.linear import FLOP_COST, iteration_cost
from shuffleprox._solver.rounds import ROW_OVERHEAD_BYTES, Rounds
from shuffleprox._solver.working_set import WorkingSet

# Past this, normal equations in the plain frame lose too many digits.
_MAX_CONDITION = 1e6
# Sparse rows have cheaper interior-point iterations, and so hand over to them sooner.
_MAX_MULTIPLIER_COLUMNS = 4096
_MAX_SPARSE_MULTIPLIER_COLUMNS = 2048
_MAX_IDLE_ROUNDS = 12
# Rather than stall short of the optimum, working sets may outgrow their memory budget this much.
_MAX_OVERDRAFT = 64


class NewtonRounds:
    def __init__(self, rounds: Rounds, is_near: bool) -> None:
        self.rounds, self.problem = rounds, rounds.problem
        n_rows, n_columns = rounds.n_rows, self.problem.design.data.n_columns
        self.max_rows = max(rounds.max_rows, 4 * rounds.dimension)
        self.few = rounds.few_rows()
        self.many = self._affordable(10 * math.sqrt(n_rows * rounds.dimension))
        is_sparse = self.problem.design.data.is_sparse
        limit = _MAX_SPARSE_MULTIPLIER_COLUMNS if is_sparse else _MAX_MULTIPLIER_COLUMNS
        self.is_too_wide = n_columns > limit
        if not is_near and (n_rows <= self.few or (self.is_too_wide and self.many >= n_rows)):
            is_near, self.few = True, n_rows
        self.is_near = is_near
        self.rotation = self._needed_rotation()
        self.rotate = self.rotation is not None and self.rotation.condition > _MAX_CONDITION
        self.margin, self.drag, self.blur = 0.01, 0.0, 0.0
        self.n_failures = self.n_retreats = 0
        self.ceiling = self.max_rows * _MAX_OVERDRAFT

    def _affordable(self, size: float) -> float:
        """That many rows, or the most that fit, or all if a draw would save little."""
        n_rows, data = self.rounds.n_rows, self.problem.design.data
        in_place = data.in_memory and n_rows == data.n_rows and not self.problem.task.loss.epsilon
        in_place &= not data.is_sparse and ROW_OVERHEAD_BYTES * n_rows <= data.copy_budget
        if 4 * size > n_rows and (in_place or n_rows <= self.max_rows):
            return n_rows
        return min(size, self.max_rows)

    def _needed_rotation(self) -> Frame | None:
        """The whitened frame, if the sample hints at collinear columns and they would matter."""
        problem = self.problem
        is_penalised = problem.penalty.l2 > 0
        if not (problem.whitens_sample if is_penalised else problem.can_rotate):
            return None
        frame = problem.rotated(sampled=True)
        lacks_rank = len(frame.variance) < problem.design.columns.plain.n_varying
        if frame.condition > _MAX_CONDITION or (lacks_rank and not is_penalised):
            return problem.rotated()
        return None

    def run(self) -> None:
        rounds, goal = self.rounds, self.rounds.goal
        least_gap, n_idle, n_rounds = math.inf, 0, 0
        while rounds.progress.passes_left > 1 and n_idle <= _MAX_IDLE_ROUNDS:
            n_rounds += 1
            current, was_near = rounds.current, self.is_near
            working, outcome = self._solve()
            model = outcome.model
            if self.rotation is not None and self.problem.penalty.is_absent:
                model = project(model, self.rotation)
            trial = rounds.scan(model, working, outcome.dual)
            if goal.is_met(trial) and (was_near or self.problem.penalty.is_smooth):
                rounds.current = trial
                return
            slack = 0.5 * goal.gap(current) + 8 * EPS * current.objective
            gain = current.objective - trial.objective
            if was_near:
                is_kept = gain >= -slack or trial.gap < 100 * goal.gap(current)
            else:
                is_kept = gain >= -3 * slack or working.is_all
            if is_kept:
                rounds.current = trial
                self.drag = self.drag / 10 if self.drag > 1e-3 else 0.0
            else:
                self._retreat(working, trial)
            self._plan_next(working, outcome, trial, is_kept, n_rounds)

            is_full = working.is_all or len(working.index) >= 0.5 * self.max_rows
            if gain > slack or trial.gap < 0.5 * least_gap:
                n_idle = 0
            elif is_full or trial.n_violators == 0:
                n_idle += 1
            if n_idle > 2 or n_rounds > 10:
                self.max_rows = min(2 * self.max_rows, self.ceiling)
            if was_near and gain <= slack and not trial.gap < 0.5 * least_gap:
                if outcome.is_solved and (is_full or trial.n_violators == 0):
                    self.margin = max(self.margin / 10, 1e-9)
                self.rotate |= self.problem.can_rotate and is_full
            least_gap = min(least_gap, trial.gap)

    def _solve(self) -> tuple[WorkingSet, Outcome]:
        rounds, problem = self.rounds, self.problem
        current, goal = rounds.current, rounds.goal
        frame = problem.rotated() if self.rotate else rounds.live_frame()
        if self.is_near:
            size = min(1.5 * self.few, self.max_rows)
            working = rounds.draw(size if size >= rounds.n_rows else min(self.few, size))
            solver = ExactSolver(problem, frame, working, current, goal, self.margin, self.drag)
            return working, solver.by_interior_points(self.n_failures, rounds.progress)
        softness, has_duals = goal.gap(current), rounds.duals.are_refined
        working = rounds.draw(self.many, softness, self.blur)
        solver = ExactSolver(problem, frame, working, current, goal, 0.5, self.drag)
        # After two retreats the method may be at fault, and not the draw.
        if self.is_too_wide or self.n_retreats % 3 == 2:
            return working, solver.by_interior_points(0, rounds.progress)
        patience = self._patience()
        return working, solver.by_multipliers(softness, has_duals, patience, rounds.progress)

    def _patience(self) -> int:
        """How many steps of the method of multipliers cost as much as finishing the other way."""
        rounds, design = self.rounds, self.problem.design
        n_columns = design.data.n_columns
        step = 0.4 * rounds.pass_cost * self.many / rounds.n_rows + FLOP_COST * n_columns**3 / 2
        finish = 12 * iteration_cost(min(self.few, rounds.n_rows), n_columns, design.row_size)
        return min(int((finish + rounds.pass_cost + 1e5) / (step + 1e4)), 20)

    def _retreat(self, working: WorkingSet, trial: Certificate) -> None:
        """Go back to the current model, with whatever will hold the next round back better."""
        rounds, size = self.rounds, len(working.index)
        self.n_retreats += not self.is_near
        if not working.is_all:
            if max(trial.n_violators, rounds.duals.n_pinned) <= min(size, self.max_rows / 4):
                rounds.duals.pin_violators()
            elif size >= 0.5 * self.max_rows:
                self.drag = max(10 * self.drag, 0.01)
        rounds.current = rounds.scan(rounds.current.model, working, working.dual)

    def _plan_next(
        self,
        working: WorkingSet,
        outcome: Outcome,
        trial: Certificate,
        is_kept: bool,
        n_rounds: int,
    ) -> None:
        # The rows that crossed their kink show how far the model moved; it will move less next.
        moved = trial.row_gap * self.rounds.n_rows / max(trial.n_violators, 1)
        self.blur = min(0.2 * moved, 0.1 * self.problem.scale.unit)
        if self.is_near:
            if not outcome.is_solved and (working.is_all or n_rounds > 3):
                self.n_failures += 1
            self.few *= 1.5 if trial.n_violators <= len(working.index) else 4
            # So many rows are in doubt that only a draw which stands for the rest can settle them.
            if self.few > 4 * self.max_rows < 4 * self.rounds.n_rows:
                self.is_near, self.few = False, self.rounds.few_rows()
        elif working.is_all or (
            is_kept
            and trial.row_gap < 3 * outcome.own_gap + self.rounds.goal.gap(trial)
            and outcome.overshoot < 0.1 * len(working.index)
        ):
            self.is_near = True
            self.few += max(min(trial.n_violators, 3 * self.few), 8 * outcome.overshoot)
        elif n_rounds > 1 or not is_kept or trial.n_violators > 0.5 * self.many:
            self.many = self._affordable(max(2 * self.many, 4 * trial.n_violators))
