"""Takes a model to a certified optimum, in rounds of: draw, solve, certify, accept or reject."""

from shuffleprox._solver.canonical import canonical
from shuffleprox._solver.certificate import Certificate
from shuffleprox._solver.goal import Goal
from shuffleprox._solver.plans import Plan
from shuffleprox._solver.policy import is_accepted, is_finished, next_plan
from shuffleprox._solver.rounds import Rounds
from shuffleprox._typing import Floats


def refine(rounds: Rounds, start: Floats) -> tuple[Certificate, bool]:
    """The result, and whether it meets the goal.

    At the top of the loop the rows' stored residuals and dual values are those of `current`, and
    `best` is a true certificate. Nothing that a method returns is believed until it is scanned.
    """
    goal, shape, progress = rounds.goal, rounds.shape, rounds.progress
    plan: Plan | None
    current, plan = rounds.start(start)
    best = current
    while plan is not None and progress.passes_left > 1:
        subproblem = rounds.draw(plan, current)
        trial, report = rounds.certify(plan, subproblem, rounds.solve(plan, subproblem), best)
        best = _better(goal, best, trial)
        if is_finished(plan, report, shape):
            break
        current = trial if is_accepted(plan, report, shape) else rounds.undo(subproblem)
        if rounds.is_off_scale(current):
            break
        plan = next_plan(plan, report, shape)
    if not (goal.is_met(best) or goal.is_excused(best)):
        return best, False
    if not goal.is_canonical:
        return best, True
    return canonical(rounds.problem, rounds.coordinates, goal, best, progress), True


def _better(goal: Goal, best: Certificate, trial: Certificate) -> Certificate:
    """The latest to meet the goal. Until one does, the lower objective with the tighter proof."""
    if goal.is_met(trial) or goal.is_met(best):
        return trial if goal.is_met(trial) else best
    lower, other = (trial, best) if trial.objective <= best.objective else (best, trial)
    return min(lower, other.carried_to(lower), key=goal.shortfall)
