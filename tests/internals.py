"""The solver's own objects for a test's problem."""

import numpy as np

from shuffleprox._estimators.training import Training
from shuffleprox._solver.joint.duals import JointDuals
from shuffleprox._solver.joint.rounds import JointRounds
from shuffleprox._solver.problem import Problem
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.rounds import Rounds
from shuffleprox._solver.scale import measure_scale
from shuffleprox._solver.working_set import Duals


def make_rounds(case, layout=np.asarray, tol=1e-6, max_passes=10_000):
    estimator = case.estimator(tol=tol)
    training = Training(estimator, layout(case.X), case.y, case.weight)
    penalty = training.penalty(getattr(estimator, estimator._strength_name))
    design, task = training.design(penalty), training.tasks[0]
    scale = measure_scale(task.targets(design.sample.y, design.sample.weight), case.fit_intercept)
    problem = Problem(design, task, penalty, scale)
    rounds, duals = (JointRounds, JointDuals) if task.loss.is_joint else (Rounds, Duals)
    return rounds(problem, duals(design, task), tol, 0, Progress(max_passes))


def cold_start(rounds):
    return rounds.problem.least_model()
