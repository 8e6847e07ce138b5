"""BFGS on all the rows, which takes Huber's loss to its optimum in a few passes.

A sample's Hessian sets it off. It proves nothing, so a round must follow.
"""

import math

import numpy as np

from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import scan_afresh
from shuffleprox._solver.cholesky import add_gram, invert
from shuffleprox._solver.goal import Goal
from shuffleprox._solver.newton import Proof
from shuffleprox._solver.problem import Problem
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.shape import Shape
from shuffleprox._typing import Floats, Indices


def suits(shape: Shape) -> bool:
    is_tame = shape.is_plain and not (shape.is_wild or shape.has_effects)
    is_tall = shape.n_rows > max(tuning.SMALL_ROWS, tuning.QUASI_NEWTON_ROWS * shape.n_columns)
    is_narrow = shape.n_columns <= tuning.NARROW_COLUMNS
    return Proof().supports(shape) and is_tame and is_tall and is_narrow


class _Objective:
    """The mean loss and the penalty, over moves that are centred and keep to the live columns."""

    def __init__(self, problem: Problem, columns: Indices | None) -> None:
        self.problem, self.shift = problem, problem.design.columns.plain.shift
        size = problem.n_columns
        live = np.arange(size) if columns is None else columns
        self.live = np.append(live, size) if problem.design.fit_intercept else live
        self.l2 = np.append(np.broadcast_to(problem.penalty.l2s, size), 0.0)

    def __call__(self, model: Floats) -> tuple[float, Floats]:
        problem = self.problem
        evidence = problem.design.data.fold(scan_afresh, problem.task, model)
        gradient, pull = evidence.sums / problem.n_rows, self.l2 * model
        if self.shift is not None:
            gradient[:-1] -= gradient[-1] * self.shift
        return evidence.loss / problem.n_rows + pull @ model / 2, (gradient + pull)[self.live]

    def moved(self, model: Floats, move: Floats) -> Floats:
        change = np.zeros(len(model))
        change[self.live] = move
        if self.shift is not None:
            change[-1] -= self.shift @ change[:-1]
        return model + change

    def inverse_hessian(self, model: Floats) -> Floats | None:
        """None if too few rows lie on the curve for the loss to act as a smooth one."""
        sample, loss = self.problem.design.sample, self.problem.task.loss
        weights = self.problem.task.targets(sample.y, sample.weight).weights
        beyond = abs(sample.rows.multiply(model) - sample.y) - loss.epsilon
        is_curved = (beyond >= 0) & (beyond <= loss.softness * loss.lipschitz)
        if not weights @ is_curved > tuning.LEAST_CURVED_SHARE * weights.sum():
            return None
        weights = weights * (is_curved + tuning.LEAST_DENSITY) / (loss.softness * weights.sum())
        hessian = np.diag(self.l2)
        add_gram(sample.rows.shifted(self.shift), weights, hessian)
        np.fill_diagonal(hessian, (1 + tuning.FLAT_CURVATURE) * hessian.diagonal())
        inverse = invert(hessian[np.ix_(self.live, self.live)])
        return None if inverse is None else inverse(np.eye(len(self.live)))


def approach(
    problem: Problem, columns: Indices | None, model: Floats, goal: Goal, progress: Progress
) -> tuple[Floats, bool]:
    """The best model found, and whether it seems to be near enough to the optimum."""
    tol = tuning.EXACT_GAIN if goal.is_exact else tuning.QUASI_NEWTON_FACTOR * goal.tol
    objective = _Objective(problem, columns)
    n_steps = int(min(tuning.MAX_QUASI_NEWTON_STEPS, progress.passes_left / 4))
    if not n_steps or (inverse := objective.inverse_hessian(model)) is None:
        return model, False
    (value, gradient), length, n_failed = objective(model), 1.0, 0
    progress.spend(1)
    for _ in range(n_steps):
        move = -inverse @ gradient
        gain, least = -float(move @ gradient) / 2, tol * goal.scale(value)
        if not least < gain < math.inf:
            return model, 0 <= gain <= least
        move *= length
        trial = objective.moved(model, move)
        trial_value, trial_gradient = objective(trial)
        progress.spend(1)
        bend = trial_gradient - gradient
        if (curvature := bend @ move) > 0:
            image = inverse @ bend / curvature
            half = np.outer(move, (1 + image @ bend) / (2 * curvature) * move - image)
            inverse += half + half.T
        if trial_value < value or gain < tuning.SHARP_TOLERANCE * value:  # which rounding may hide
            is_stale = value - trial_value > tuning.STALE_GAIN * value
            if is_stale and (inverse := objective.inverse_hessian(trial)) is None:
                return trial, False
            model, value, gradient, length = trial, trial_value, trial_gradient, 1.0
        elif (n_failed := n_failed + 1) > tuning.MAX_FAILED_STEPS:
            break
        else:
            length /= 2
    return model, False
