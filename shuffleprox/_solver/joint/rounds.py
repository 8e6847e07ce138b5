"""The steps of a round, where those of a joint problem differ."""

from shuffleprox._solver import tuning
from shuffleprox._solver.ascent import DualAscent
from shuffleprox._solver.certificate import Certificate
from shuffleprox._solver.coordinates import Coordinates
from shuffleprox._solver.interior import InteriorPoint
from shuffleprox._solver.joint import ascent, interior
from shuffleprox._solver.joint.models import centred
from shuffleprox._solver.plans import Plan
from shuffleprox._solver.rounds import Rounds
from shuffleprox._solver.subproblem import Outcome, Status, Subproblem
from shuffleprox._solver.working_set import Ranking
from shuffleprox._typing import Floats


class JointRounds(Rounds):
    _shown: Floats | None = None  # the last model of dual ascent, which made it from the next
    _reached: Floats

    def start(self, model: Floats) -> tuple[Certificate, Plan | None]:
        return super().start(centred(model.copy(), self.problem.penalty))

    def _ranking(self, plan: Plan, centre: Certificate, tied: float) -> Ranking:
        """Where classes score alike, most rows tie to within the model's error, and a few of them
        can stand for the rest."""
        evidence = centre.evidence
        if isinstance(plan.method, InteriorPoint):
            error = evidence.gap / max(evidence.mass, evidence.gap, tuning.LEAST_SIZE)
            tied = max(tied, tuning.TIED_VIOLATIONS * error)
        tied = max(tied, 2 * plan.softness * plan.is_sampled)
        return Ranking(
            1.0, tied, plan.pins, max(plan.size, self.shape.max_rows) / self.shape.n_rows
        )

    def _screen(self, plan: Plan, centre: Certificate, n_drawn: int) -> Coordinates:
        if isinstance(plan.method, DualAscent) and self.coordinates.combinations is not None:
            plain = self.problem.design.columns.plain
            leeway = self.coordinates.leeway
            return Coordinates(self.problem.penalty, plain.variance, plain.shift, leeway=leeway)
        narrow = super()._screen(plan, centre, n_drawn)
        by_rows = self.shape.with_columns(len(narrow.variance)).prefers_rows(n_drawn)
        # Each class then keeps its own columns.
        return self.coordinates if by_rows and isinstance(plan.method, InteriorPoint) else narrow

    def solve(self, plan: Plan, sub: Subproblem) -> Outcome:
        if isinstance(plan.method, DualAscent):
            if sub.centre.model is self._shown:
                sub = sub._replace(centre=sub.centre._replace(model=self._reached))
            outcome, self._reached = ascent.ascend(plan.method, sub, self.progress)
            self._shown = outcome.model
            # Sweeps that have nothing left to do are waiting for the sums' errors to shrink.
            self._is_precise |= outcome.status is Status.SOLVED and plan.n_idle > 0
            return outcome
        assert isinstance(plan.method, InteriorPoint)
        return interior.solve(plan.method, sub, self.shape, self.progress)
