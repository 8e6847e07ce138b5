"""Real data with known optima, from the folder that SHUFFLEPROX_DATA names."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest
from oracles import Case

FOLDER = os.environ.get("SHUFFLEPROX_DATA")
PROBLEMS = runpy.run_path(str(Path(FOLDER, "problems.py")))["problems"]() if FOLDER else []
TABLES = ("flights", "flights_onehot", "diamonds", "casp", "kc_house", "california")
TALL_LAD = [f"lad-{name}-raw" for name in TABLES]
TALL_SVM = ["svm-credit_default-raw", "svm-shuttle-raw", "svm-a9a-raw"]


def each(names=None):
    chosen = [problem for problem in PROBLEMS if names is None or problem.name in names]
    return pytest.mark.parametrize("problem", chosen, ids=[problem.name for problem in chosen])


def as_case(problem):
    X, y = problem.arrays()
    return Case(X, y, problem.loss, problem.alpha(len(y)), problem.l1_ratio, problem.quantile)


def excess(problem, case, model):
    return problem.objective(case.X, case.y, model.coef_, model.intercept_) / problem.optimum - 1


@each()
def test_default_fit_is_certified(problem):
    case = as_case(problem)
    model = case.fit()
    assert model.dual_gap_ <= model.tol * model.objective_
    # The listed optima are good to about 1e-9.
    assert -2e-9 <= excess(problem, case, model) <= model.dual_gap_ / problem.optimum + 2e-9


@each(TALL_SVM + [name for name in TALL_LAD if "onehot" not in name])
def test_twenty_epochs_of_rr_come_near(problem):
    case = as_case(problem)
    assert excess(problem, case, case.fit(tol=None, max_iter=20)) < 3e-3


@each(TALL_LAD)
def test_ten_passes_of_a_stream(problem):
    case, rng = as_case(problem), np.random.default_rng(0)
    model, n = case.estimator(), len(case.y)
    for _ in range(10):
        for rows in np.split(rng.permutation(n), range(500, n, 500)):
            model.partial_fit(case.X[rows], case.y[rows])
    assert excess(problem, case, model) < 0.01
