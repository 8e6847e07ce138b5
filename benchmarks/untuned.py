"""The calls that people type, dense problems near n = d, and a second thread inside one fit."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from data import Library, classes, regression, square
from headline import compare, svm
from sklearn.svm import LinearSVC
from timing import header, ms, race, row, summarise, times

from shuffleprox import ShuffleL1Regressor, ShuffleSVC

TEXTS = [
    f"{name}, {form}"
    for name, form in product(("reuters", "sentence_polarity", "news20"), ("tfidf", "raw"))
]
SEEDS = range(3)


def _race_typed(ours: Any, peer: Any, X: Any, y: np.ndarray) -> list[Any]:
    mine, theirs = race(partial(ours.fit, X, y), partial(peer.fit, X, y), budget=1.0)
    return [ms(mine), ms(theirs) + "*" * (peer.n_iter_ >= peer.max_iter), theirs / mine]


def typed(library: Library) -> None:
    """A star marks a peer that stopped at its limit of iterations."""
    tables = ["a9a, raw", "credit_default, raw", "htru2, raw", "shuttle, raw", "covtype15k, raw"]
    header("Two classes (ms)", "`ShuffleSVC()`", "`LinearSVC()`", "Speed-up")
    ratios = []
    real, generated = [*tables, "fashion30k, unit", *TEXTS], ["generated 50,000 x 20"]
    for name, X, y in library.each(real, generated):
        *cells, ratio = _race_typed(ShuffleSVC(), LinearSVC(), X, y)
        ratios.append(ratio)
        row(name, *cells, times(ratio))
    summarise(ratios)

    print()
    header("Pure L1 (ms)", "Ours", '`LinearSVC(penalty="l1")`', "Speed-up", "Slowest seed")
    ratios, generated = [], ["generated tf-idf", "generated counts"]
    for name, X, y in [*library.each(TEXTS, []), *Library(None).each([], generated)]:
        *cells, ratio = _race_typed(ShuffleSVC(l1_ratio=1), LinearSVC(penalty="l1"), X, y)
        fits = (partial(ShuffleSVC(l1_ratio=1, random_state=seed).fit, X, y) for seed in SEEDS)
        seconds = race(*fits, budget=0.3)
        ratios.append(ratio)
        row(name, *cells, times(ratio), times(max(seconds) / min(seconds)))
    summarise(ratios)


def near_square(library: Library) -> None:
    shapes = [(1800, 2000), (2200, 2000), (4000, 2000), (4000, 4000), (4200, 4200), (6000, 6000)]
    compare(((f"{n:,} x {d:,}", svm(square(n, d))) for n, d in shapes), ["LinearSVC"])


def team(library: Library) -> None:
    header("One fit (ms)", "1 thread", "2 threads", "Gain")
    cases: list[tuple[str, Callable[..., Any], Callable[[], Any]]] = [
        ("SVM, 2,000,000 x 50", ShuffleSVC, partial(classes, 2_000_000, 50)),
        ("LAD, 5,000,000 x 20", ShuffleL1Regressor, partial(regression, 5_000_000, 20)),
        ("LAD, 300,000 x 200", ShuffleL1Regressor, partial(regression, 300_000, 200)),
    ]
    for make, name in ((ShuffleL1Regressor, "flights, raw"), (ShuffleSVC, "fashion30k, unit")):
        cases += [(name, make, lambda data=data: data[1:]) for data in library.each([name], [])]
    for name, make, load in cases:
        X, y = load()
        one, two = race(*(partial(make(n_jobs=n).fit, X, y) for n in (1, 2)), budget=4.0)
        row(name, ms(one), ms(two), times(one / two))
