"""The steps of a round that touch the data: drawing rows, and scanning them all."""

import math
from functools import partial

import numpy as np

from shuffleprox._orders import derive_seed
from shuffleprox._solver import quasi_newton, tuning
from shuffleprox._solver.ascent import DualAscent
from shuffleprox._solver.certificate import (
    ROUNDOFF,
    Certificate,
    certify,
    plain_share,
    with_multipliers,
)
from shuffleprox._solver.coordinates import Coordinates
from shuffleprox._solver.feasible import make_feasible
from shuffleprox._solver.goal import Goal
from shuffleprox._solver.interior import InteriorPoint
from shuffleprox._solver.plans import Plan, Report
from shuffleprox._solver.policy import closing_plan, first_plan, near_plan
from shuffleprox._solver.problem import Problem
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.settling import on_support, settle_coordinates, with_twins_apart
from shuffleprox._solver.shape import Shape
from shuffleprox._solver.start import Neighbour, least_squares_if_better
from shuffleprox._solver.subproblem import Outcome, Status, Subproblem, screen
from shuffleprox._solver.working_set import Duals, Ranking, Scan
from shuffleprox._typing import Floats, Indices


class Rounds:
    def __init__(
        self,
        problem: Problem,
        duals: Duals,
        tol: float,
        seed: int,
        progress: Progress,
        neighbour: Neighbour | None = None,
    ) -> None:
        self.problem, self.duals, self.seed, self.progress = problem, duals, seed, progress
        self.neighbour = neighbour = neighbour or Neighbour()
        self.coordinates = neighbour.coordinates or settle_coordinates(problem)
        self.goal = Goal.of(problem, tol, self.coordinates.is_absorbed, neighbour.is_canonical)
        self.shape = Shape.of(problem, self.coordinates, self.goal.is_exact)
        self._is_precise = self.coordinates.needs_precision
        duals.rank_by(self.coordinates.basis, neighbour.leverage)
        self._may_hide_twins = self.goal.is_exact and self.coordinates.penalty.l1 > 0
        self._smoothing = 0.0  # the width over which sampled rounds smooth the kinks
        self._resolution = math.inf  # of the last scan

    def _scan(
        self, scan: Scan, update: tuple[Indices, Floats] | None = None
    ) -> tuple[Certificate, int]:
        """Compensated arithmetic takes over for good, once rounding errors come near the goal."""
        evidence, n_missed = self.duals.scan(scan, self._is_precise, update)
        self.progress.spend(1)
        self._resolution = scan.resolution
        whole = with_multipliers(self.problem, scan.model, evidence, scan.multipliers)
        result = certify(self.problem, scan.model, whole, self.coordinates.leeway)
        if scan.multipliers is not None:
            result = result._replace(evidence=evidence, multipliers=scan.multipliers)
        sought = max(self.goal.gap(result.objective), evidence.gap / self.shape.n_rows)
        if result.rounding > tuning.ROUNDING_SHARE * sought and not self._is_precise:
            self._is_precise = True
            return self._scan(scan, update)
        return result, n_missed

    def start(self, model: Floats) -> tuple[Certificate, Plan | None]:
        """The first certificate, and a plan unless a constant or a head start will do."""
        problem, goal, is_ahead = self.problem, self.goal, self.duals.pending is not None
        is_warm = is_ahead or self.duals.are_refined
        unit, key = problem.unit, (self.shape, is_warm)
        plan = problem.design.shared(key, partial(first_plan, *key))
        # Dual ascent starts better from dual values of 0 than from subgradients.
        from_zero = isinstance(plan.method, DualAscent) and plan.size >= self.shape.n_rows
        is_near = self.neighbour.coordinates is not None
        if not (is_warm or is_near):
            model = least_squares_if_better(problem, self.coordinates, model)
        model = self.coordinates.admit(model).copy()
        make_feasible(problem, model)
        is_close = False
        if quasi_newton.suits(self.shape):
            columns = self.coordinates.columns
            model, is_close = quasi_newton.approach(problem, columns, model, goal, self.progress)
        scan = Scan(model, math.inf, is_close or not (is_warm or from_zero))
        result = self._scan(scan)[0]
        if not result.objective < (1.0 if self.shape.is_joint else tuning.BAD_START * unit):
            constant = problem.least_model(problem.scale.centre)
            other = self._scan(scan._replace(model=constant))[0]
            result = self._scan(scan)[0] if result.objective < other.objective else other
        self.progress.report("shuffle", result.model, result.objective, result.bound)
        scale = min(goal.scale(result.objective), unit)
        noise = min(tuning.SMOOTHED_GRANULES * result.granularity, tuning.MOST_SMOOTHING * scale)
        self._smoothing = max(goal.tol, tuning.EXACT_TOL) * scale + noise
        self._resolution = tuning.TIED_WIDTH * self._smoothing
        if is_near:
            n_crossing = self.neighbour.count_crossings(problem, result.evidence.dual_sum)
            plan = near_plan(plan, self.shape, n_crossing)
        plan = closing_plan(plan) if is_close and result.model is model else plan
        is_done = goal.is_met(result) and (is_ahead or not result.model[:-1].any())
        return result, None if is_done or self._fits_every_row(result) else plan

    def _fits_every_row(self, result: Certificate) -> bool:
        """Then no other model is as good, but for moves that no row sees."""
        loss, coordinates = self.problem.task.loss, self.coordinates
        if loss.epsilon or loss.softness or coordinates.rank is None or coordinates.has_effects:
            return False
        most = tuning.SHARP_TOLERANCE * loss.least_slope * self.problem.unit
        is_exact = coordinates.penalty.is_absent and result.objective <= most
        return is_exact and self.goal.is_met(result)

    def draw(self, plan: Plan, centre: Certificate) -> Subproblem:
        problem = self.problem
        self.seed, smoothing = derive_seed(self.seed, 0), self._smoothing * plan.is_sampled
        tied = tuning.TIED_WIDTH * smoothing or self._resolution
        ranking = self._ranking(plan, centre, tied)
        is_precise = centre.evidence.sums.ndim == 2
        working = self.duals.draw(plan.size, ranking, smoothing, is_precise, self.seed)
        if plan.resettles:
            self.coordinates = on_support(problem, working, self.coordinates.leeway)
        coordinates = self._screen(plan, centre, len(working.chosen))
        options = (smoothing, plan.proximal_weight, self._resolution, self.seed)
        widths = (tuning.BREADTH**plan.n_idle, ranking.resolution, plan.softness)
        return Subproblem(problem, coordinates, self.goal, centre, working, *options, *widths)

    def _ranking(self, plan: Plan, centre: Certificate, tied: float) -> Ranking:
        return Ranking(self.problem.unit, tied, plan.pins, is_band=plan.is_band)

    def solve(self, plan: Plan, sub: Subproblem) -> Outcome:
        return plan.method.solve(sub, self.progress)

    def _screen(self, plan: Plan, centre: Certificate, n_drawn: int) -> Coordinates:
        """The columns that L1 may keep, if a copy of them fits."""
        if self.goal.is_exact:
            return self.coordinates
        n_idle = max(plan.n_idle - plan.n_short, 0)
        widenings = [0] if isinstance(plan.method, DualAscent) else [n_idle]
        if n_drawn <= 2 * np.count_nonzero(centre.model) and isinstance(plan.method, InteriorPoint):
            widenings.insert(0, n_idle + 1)  # the rows set the size of its matrix
        for count in widenings:
            narrow = screen(self.problem, self.coordinates, centre, tuning.BREADTH**count)
            if self.shape.can_copy(n_drawn, len(narrow.variance)):
                return narrow
        return self.coordinates

    def _resolution_after(self, plan: Plan, centre: Certificate) -> float:
        if plan.is_sampled:
            return tuning.TIED_WIDTH * self._smoothing
        resolution = self.goal.gap(centre.objective)
        if self.goal.is_exact:
            resolution = min(resolution, tuning.EXACT_RESOLUTION * self.problem.unit)
        return resolution + tuning.GRANULES * centre.granularity

    def certify(
        self, plan: Plan, sub: Subproblem, outcome: Outcome, best: Certificate
    ) -> tuple[Certificate, Report]:
        goal, centre, n_all = self.goal, sub.centre, self.problem.n_rows
        can_finish, is_swept = plan.can_finish(self.shape), isinstance(plan.method, DualAscent)
        keeps_pins = plan.pins and bool(outcome.repair) and not is_swept
        make_feasible(self.problem, outcome.model)
        if (leeway := self.coordinates.leeway) is not None and can_finish:
            self._is_precise |= plain_share(self.problem, centre.evidence, leeway) > goal.tol
        # A curved loss's dual values all move with the model, and so do a sample's soft flows.
        resets = sub.is_sampled and (self.shape.is_joint or self.shape.is_curved)
        resolution = self._resolution_after(plan, centre)
        pin_share = self.shape.max_rows / n_all if keeps_pins else 0.0
        scan = Scan(
            outcome.model,
            resolution,
            resets,
            keeps_pins,
            pin_share,
            plan.softness,
            outcome.multipliers,
        )
        trial, n_missed = self._scan(scan, (sub.working.chosen, outcome.dual))
        most = goal.gap(trial.objective) + tuning.GRANULES * trial.granularity
        is_promising = trial.evidence.gap <= n_all * most and outcome.overshoot < 1
        is_promising &= not plan.is_sampled or outcome.status is Status.SOLVED
        is_promising |= is_swept  # whose next round goes by the gap
        is_screened = sub.coordinates is not self.coordinates or outcome.is_screened
        is_screened |= outcome.lacks_classes and trial.evidence.gap > n_all * most / 2
        if outcome.repair and can_finish and is_promising and not goal.is_met(trial):
            trial = outcome.repair(trial, self.progress)
            is_rough = plan.is_sampled and not (self.shape.is_curved and plan.n_idle)
            if not (goal.is_met(trial) or self._is_precise or is_rough or is_screened):
                self._is_precise = True
                return self.certify(plan, sub, outcome, best)
        self.progress.report("refine", trial.model, trial.objective, trial.bound)
        is_final = not (outcome.is_flat and n_missed == 0 and self._finds_twins())
        noise = tuning.GRANULES * ROUNDOFF * centre.objective + max(sub.smoothing, plan.softness)
        return trial, Report(
            status=outcome.status,
            n_drawn=len(sub.working.chosen),
            n_columns=len(sub.coordinates.variance),
            is_screened=is_screened,
            n_free=outcome.n_free,
            n_violators=trial.evidence.n_violators,
            n_missed=n_missed,
            overshoot=outcome.overshoot,
            mass=outcome.mass if self.shape.in_memory else trial.evidence.mass / n_all,
            objective=trial.objective,
            rise=trial.objective - centre.objective - noise,
            best_objective=best.objective,
            gap=goal.shortfall(trial),
            row_gap=trial.evidence.gap / n_all,
            goal=goal.gap(min(trial.objective, centre.objective)),
            is_met=is_final and goal.is_met(trial),
            is_excused=is_final and goal.is_excused(trial),
            passes=self.progress.passes,
            passes_left=self.progress.passes_left,
        )

    def _finds_twins(self) -> bool:
        """Whether new coordinates may show a flat direction to have a slope. It looks only once."""
        twins = with_twins_apart(self.problem) if self._may_hide_twins else None
        self.coordinates, self._may_hide_twins = twins or self.coordinates, False
        return twins is not None

    def is_off_scale(self, current: Certificate) -> bool:
        return self.problem.scale_for(current.model, current.objective) != self.problem.scale

    def undo(self, sub: Subproblem) -> Certificate:
        """Go back to the model and the dual values at which the rows were drawn."""
        scan = Scan(
            sub.centre.model, sub.resolution, False, True, multipliers=sub.centre.multipliers
        )
        return self._scan(scan, (sub.working.chosen, sub.working.dual))[0]
