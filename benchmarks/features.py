"""Penalties, classes, paths and streams against their peers."""

from functools import partial
from typing import Any

import numpy as np
import pinball
from data import Library
from headline import compare, svm
from peers import SNAP_ML, Problem
from sklearn.linear_model import QuantileRegressor, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC
from timing import attempt, header, ms, race, row, times

from shuffleprox import (
    ShuffleQuantileRegressor,
    ShuffleQuantileRegressorCV,
    ShuffleSVC,
    ShuffleSVCCV,
)


def penalties(library: Library) -> None:
    svms = library.each(
        ["a9a, csr", "credit_default, std", "reuters, tfidf"], ["generated 50,000 x 20"]
    )
    tables = library.each(["diamonds, raw", "kc_house, raw"], ["generated 20,000 x 50"])
    linear, quadratic = [], []
    for data in svms:
        linear.append((f"{data.name}: SVM, L1", svm(data, l1_ratio=1.0)))
        quadratic.append((f"{data.name}: SVM, elastic net", svm(data, l1_ratio=0.5)))
    for name, X, y in tables:
        linear.append((f"{name}: median, L1", Problem(X, y, 0.001, 1.0, 0.5)))
        linear.append((f"{name}: quantile 0.99", Problem(X, y, 0.0, 1.0, 0.99)))
        problem = Problem(scale(X), scale(y), 0.001, 0.5, 0.99)
        quadratic.append((f"{name}, standardised: quantile 0.99, elastic net", problem))
    compare(linear, ["HiGHS, dual LP", "QuantileRegressor"])
    print()
    compare(quadratic, ["ReHLine"])


def strengths(library: Library) -> None:
    data = library.each(
        ["a9a, raw", "reuters, tfidf"], ["generated 50,000 x 20", "generated tf-idf"]
    )
    problems = [(f"{each.name}, C = {C:g}", svm(each, C)) for each in data for C in (0.01, 100)]
    problems += [(each.name, svm(each)) for each in library.each(["news20, raw"], [])]
    compare(problems, ["LinearSVC", "ReHLine", *SNAP_ML])


def threads(library: Library) -> None:
    real = ["news20, tfidf, all classes", "fashion30k, unit, all classes"]
    header("One against the rest (ms)", "1 thread", "2 threads", "Gain", "Default hinge LinearSVC")
    for name, X, y in library.each(real, ["generated 10 classes"]):
        models = (ShuffleSVC(multi_class="ovr", n_jobs=n, random_state=0) for n in (1, 2))
        one, two = race(*(partial(model.fit, X, y) for model in models))
        peer = attempt(partial(LinearSVC(loss="hinge").fit, X, y), 60)
        row(name, ms(one), ms(two), times(one / two), ms(peer and peer[1]))


def paths(library: Library) -> None:
    header(
        "10 values, 5 folds (ms)",
        "Ours",
        "GridSearchCV, ours",
        "Gain",
        "GridSearchCV, peer",
        "Gain",
    )
    Cs, alphas = np.logspace(-3, 1.5, 10), np.logspace(-4, 0.5, 10)
    cases = [
        (data, ShuffleSVCCV(Cs), ShuffleSVC(), LinearSVC(loss="hinge"), {"C": Cs})
        for data in library.each(
            ["htru2, std", "a9a, csr", "reuters, tfidf"], ["generated 50,000 x 20"]
        )
    ]
    for name, X, y in library.each(["california, raw", "diamonds, raw"], ["generated 20,000 x 50"]):
        step = len(y) // 4000  # few enough rows for the peer to finish
        data = (f"{name}, 1 row in {step}", X[::step].copy(), y[::step].copy())
        ours, peer = (
            ShuffleQuantileRegressorCV(alphas=alphas),
            QuantileRegressor(solver="highs-ipm"),
        )
        cases.append((data, ours, ShuffleQuantileRegressor(), peer, {"alpha": alphas}))
    for (name, X, y), *estimators, grid in cases:
        searches = [estimators[0], *(GridSearchCV(each, grid) for each in estimators[1:])]
        ours, plain, peer = race(*(partial(search.fit, X, y) for search in searches))
        row(name, ms(ours), ms(plain), times(plain / ours), ms(peer), times(peer / ours))

    print()
    header(
        "Nine quantiles (ms)", "One fit", "One fit, 2 threads", "Nine fits", "Nine of quantreg pfn"
    )
    levels = np.linspace(0.1, 0.9, 9)
    for name, X, y in library.each(["casp, raw"], ["generated 200,000 x 10"]):
        calls = [partial(ShuffleQuantileRegressor(levels, n_jobs=n).fit, X, y) for n in (1, 2)]
        for make in (ShuffleQuantileRegressor, partial(pinball.QuantileRegressor, method="pfn")):
            calls.append(lambda make=make, X=X, y=y: [make(level).fit(X, y) for level in levels])
        row(name, *map(ms, race(*calls)))


def streams(library: Library) -> None:
    def feed(make: Any, batches: list[Any]) -> None:
        model = make()
        for X, y in batches:
            model.partial_fit(X, y, classes=[-1.0, 1.0])

    real = ["htru2, raw", "credit_default, raw", "a9a, raw", "fashion30k, unit", "reuters, tfidf"]
    header("Batches of 500 (million rows a second)", "Ours", "SGDClassifier", "Speed-up")
    for name, X, y in library.each(real, ["generated 50,000 x 20", "generated tf-idf"]):
        batches = 5 * [(X[i : i + 500], y[i : i + 500]) for i in range(0, len(y), 500)]
        seconds = race(*(partial(feed, make, batches) for make in (ShuffleSVC, SGDClassifier)))
        row(
            name,
            *(f"{5e-6 * len(y) / each:.2f}" for each in seconds),
            times(seconds[1] / seconds[0]),
        )
