"""Linear constraints and Huber's loss against their peers, and what penalty factors cost."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.sparse as sp
from data import Library
from headline import compare, svm
from peers import Problem
from scipy.interpolate import BSpline
from scipy.optimize import LinearConstraint
from sklearn.preprocessing import scale
from timing import header, ms, race, row

Named = tuple[str, Problem]
TABLES = ["california, raw", "casp, raw", "diamonds, raw", "kc_house, raw"]
GENERATED_TABLES = ["generated 200,000 x 10", "generated 20,000 x 50"]


def rising(n_columns: int) -> LinearConstraint:
    return LinearConstraint(np.diff(np.eye(n_columns), axis=0), 0, np.inf)


def fair(problem: Problem) -> Problem:
    """The scores' covariance with a group is a fifth of what it would be. The group is the side
    of its mean of the column that says most about the labels."""
    X, y = problem.X, problem.y
    spread = np.sqrt(np.ravel((X * X).mean(axis=0))) + 1e-12
    column = X @ (np.arange(X.shape[1]) == np.argmax(abs((y - y.mean()) @ X) / spread))
    group = column > column.mean()
    line = (group - group.mean()) @ X / len(y)
    limit = abs(line @ np.ravel(problem.estimator().fit(X, y).coef_)) / 5
    return problem._replace(constraints=LinearConstraint(line, -limit, limit))


def growth_curve(n_rows: int, n_knots: int) -> Problem:
    rng, knots = np.random.default_rng(0), np.linspace(0, 1, n_knots)
    age = rng.beta(1.2, 2, n_rows)
    y = np.minimum(3 * age, 1.5) + (0.1 + 0.3 * age) * rng.standard_t(4, n_rows)
    X = BSpline.design_matrix(age, np.r_[0, 0, 0, knots, 1, 1, 1], 3).toarray()
    return Problem(X, y, 0.0, 0.0, 0.9, constraints=rising(X.shape[1]))


def index_tracking(n_days: int, n_stocks: int) -> Problem:
    """Half of an index's stocks, with weights that are positive and sum to 1."""
    rng = np.random.default_rng(0)
    returns = rng.standard_t(4, (n_days, 5)) @ rng.normal(0.3, 0.4, (5, 2 * n_stocks))
    returns += rng.standard_t(4, returns.shape)
    y = returns @ rng.dirichlet(np.full(2 * n_stocks, 0.3))
    A, low = sp.vstack([np.ones((1, n_stocks)), sp.eye_array(n_stocks)]), np.eye(n_stocks + 1)[0]
    constraints = LinearConstraint(A.tocsr(), low, np.where(low, 1, np.inf))
    return Problem(returns[:, :n_stocks].copy(), y, 0.0, 0.0, 0.5, constraints=constraints)


def with_l2(library: Library) -> Iterator[Named]:
    real = ["a9a, raw", "credit_default, std", "htru2, std", "covtype15k, std", "reuters, tfidf"]
    for data in library.each(real, ["generated 50,000 x 20", "generated 20,000 x 100"]):
        yield f"{data.name}: fair SVM", fair(svm(data))
    for name, X, y in library.each(TABLES[:2], GENERATED_TABLES[1:]):
        problem = Problem(scale(X), scale(y), 1 / len(y), 0.0, 0.5, constraints=rising(X.shape[1]))
        yield f"{name}, standardised: median, rising weights", problem
    yield "Growth curve, 20,000 x 22", growth_curve(20_000, 20)._replace(alpha=1e-4)


def constraints(library: Library) -> None:
    compare(with_l2(library), ["ReHLine"])
    print()
    sizes = ((500, 8), (5000, 20), (100_000, 20))
    linear = [(f"Growth curve, {n:,} x {k + 2}", growth_curve(n, k)) for n, k in sizes]
    sizes = ((250, 30), (1000, 100), (750, 400))
    linear += [(f"Index tracking, {n:,} x {d}", index_tracking(n, d)) for n, d in sizes]
    compare(linear, ["HiGHS, simplex", "HiGHS, interior"])


def huber(library: Library) -> None:
    """`delta` is 1.345 times the residuals' robust standard deviation, or a twentieth of that."""

    def problems() -> Iterator[Named]:
        for name, X, y in library.each(TABLES, GENERATED_TABLES):
            for label, problem in (
                (name, Problem(X, y, 0.0)),
                (f"{name}, standardised, L2", Problem(scale(X), scale(y), 1 / len(y))),
            ):
                model = problem._replace(quantile=0.5).estimator().fit(problem.X, problem.y)
                delta = 2 * np.median(abs(problem.y - model.predict(problem.X)))
                yield label, problem._replace(delta=delta)
                if not problem.alpha:
                    yield f"{label}, narrow", problem._replace(delta=delta / 20)

    compare(problems(), ["ReHLine", "L-BFGS-B", "L-BFGS-B, whitened"])


def factors(library: Library) -> None:
    header("Ours (ms)", "No factors", "Uneven factors", "Three columns unpenalised")
    real = ["credit_default, std", "a9a, csr", "reuters, tfidf", "covtype15k, std, all classes"]
    problems = [
        (f"{data.name}: SVM", svm(data)) for data in library.each(real, ["generated 50,000 x 20"])
    ]
    for name, X, y in library.each(TABLES[2:], GENERATED_TABLES[:1]):
        problems.append((f"{name}: median, L1", Problem(X, y, 1e-3, 1.0, 0.5)))
    for label, problem in problems:
        uneven = np.random.default_rng(0).lognormal(size=problem.X.shape[1])
        free = np.ones(len(uneven))
        free[np.argsort(-np.ravel((problem.X != 0).sum(axis=0)), kind="stable")[:3]] = 0
        models = (problem.estimator(penalty_factor=each) for each in (None, uneven, free))
        row(label, *map(ms, race(*(partial(each.fit, problem.X, problem.y) for each in models))))
