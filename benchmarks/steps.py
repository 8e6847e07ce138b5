"""How near each order's automatic step comes to its best one, and which order then wins."""

import warnings
from collections.abc import Iterator
from functools import cache

import numpy as np
from data import Library
from headline import median, svm
from peers import Problem
from timing import header, row

ORDERS = ("rr", "ss", "ig", "gd", "iid", "grab")
EPOCHS, SEEDS = 20, (0, 1)
LEAST_GAP = 1e-9  # of the objective, below which the optimum itself is in doubt
SVMS = [
    *("a9a, raw", "credit_default, raw", "htru2, raw", "shuttle, raw", "covtype15k, raw"),
    *("fashion30k, unit, 5000 rows", "news20, tfidf", "reuters, tfidf", "sentence_polarity, tfidf"),
]
TABLES = ["flights, raw", "diamonds, raw", "casp, raw", "kc_house, raw", "california, raw"]


def problems(library: Library) -> Iterator[tuple[str, Problem]]:
    for data in library.each(SVMS, ["generated 50,000 x 20", "generated tf-idf"]):
        yield f"{data.name}: SVM", svm(data)
    for data in library.each(SVMS[:1] + SVMS[-2:-1], []):
        yield f"{data.name}: L1 SVM", svm(data, l1_ratio=1.0)
    for data in library.each(TABLES, ["generated 20,000 x 50"]):
        yield f"{data.name}: median", median(data)
    for data in library.each(TABLES[1:4:2], []):
        yield f"{data.name}: 0.9, L1", median(data)._replace(quantile=0.9, alpha=1e-3, l1_ratio=1.0)


def automatic_and_best(problem: Problem, optimum: float, **options: object) -> tuple[float, float]:
    """Relative gaps. The best step is sought among the automatic one times powers of 2."""
    model = problem.estimator(**{"tol": None, "max_iter": EPOCHS} | options)
    eta = np.ravel(model.fit(problem.X, problem.y).eta_)[0]

    @cache
    def gap(power: int) -> float:
        seeds = SEEDS[:1] if model.shuffle in ("ig", "gd") else SEEDS
        models = (model.set_params(eta0=eta * 2.0**power, random_state=seed) for seed in seeds)
        objectives = [each.fit(problem.X, problem.y).objective_ for each in models]
        return max(float(np.mean(objectives)) / optimum - 1, LEAST_GAP)

    best = 0
    while (better := min(range(best - 2, best + 3), key=gap)) != best and gap(better) < gap(best):
        best = better
    return gap(0), gap(best)


def steps(library: Library) -> None:
    header(f"Relative gap after {EPOCHS} epochs", *ORDERS)
    found = []
    for name, problem in problems(library):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            optimum = np.ravel(problem.estimator(tol=1e-9).fit(problem.X, problem.y).objective_)[0]
        found.append([automatic_and_best(problem, optimum, shuffle=order) for order in ORDERS])
        row(name, *(f"{automatic:.0e}" for automatic, _ in found[-1]))
    automatic, best = np.log(found).T
    row("**Geometric mean**", *(f"{gap:.1e}" for gap in np.exp(automatic.mean(axis=1))))
    row("The same at the best steps", *(f"{gap:.1e}" for gap in np.exp(best.mean(axis=1))))
    row("Automatic over best", *(f"{gap:.1f}" for gap in np.exp((automatic - best).mean(axis=1))))
    row("The worst of those", *(f"{gap:.0f}" for gap in np.exp((automatic - best).max(axis=1))))
