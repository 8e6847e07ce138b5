"""The multi-class hinge and the squared hinge, against LIBLINEAR and logistic regression."""

import resource
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import psutil
import scipy.sparse as sp
from data import Data, Library, embeddings, short_texts
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.svm import LinearSVC
from timing import attempt, header, ms, race, row, summarise, times

from shuffleprox import ShuffleSVC

MANY_CLASSES = [
    "shuttle, std, all classes",
    "covtype15k, std, all classes",
    "fashion30k, unit, all classes",
    "fashion30k, unit, all classes, 5000 rows",
    "news20, tfidf, all classes",
]
TWO_CLASSES = ["a9a, raw", "credit_default, std", "htru2, std"]
TWO_CLASSES += ["reuters, tfidf", "sentence_polarity, tfidf"]
ACCURACY = 1e-4
TOLERANCES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
PATIENCE = 30  # LIBLINEAR is stopped after this many seconds, or times our own time if that is more
QUICK_SECONDS = 2.0  # a call that is quicker is raced, and a slower one is timed once


def short(name: str) -> str:
    return name.replace(", all classes", "")


def objective(model: Any, X: Any, y: np.ndarray, is_joint: bool) -> float:
    """LIBLINEAR's, which penalises the intercept, as a mean over the rows."""
    scores = np.reshape(X @ model.coef_.T + model.intercept_, (len(y), -1))
    is_own = y[:, None] == model.classes_[-scores.shape[1] :]
    if is_joint:
        loss = ((scores + ~is_own).max(axis=1) - scores[is_own]).sum()
    else:
        loss = (np.maximum(1 - np.where(is_own, scores, -scores), 0) ** 2).sum()
    return float(loss + (np.sum(model.coef_**2) + np.sum(model.intercept_**2)) / 2) / len(y)


def against_liblinear(data: Data, loss: str, variants: list[dict]) -> tuple[float, float | None]:
    """Our seconds, and those of its quickest variant at the loosest tolerance that is accurate."""
    _, X, y = data
    ours = partial(ShuffleSVC(loss=loss).fit, X, y)
    (seconds,) = race(ours)
    ones = np.ones((len(y), 1))
    wide = sp.hstack([X, ones], "csr") if sp.issparse(X) else np.c_[X, ones]
    twin = ShuffleSVC(loss=loss, fit_intercept=False).fit(wide, y)
    enough = (1 + ACCURACY) * twin.objective_.sum()  # which favours the peer by the twin's gap
    best, limit = None, PATIENCE * max(seconds, 1)
    for options in variants:
        for tol in TOLERANCES:
            peer = partial(LinearSVC(tol=tol, max_iter=10**6, random_state=0, **options).fit, X, y)
            if (found := attempt(peer, limit)) is None:
                break
            if objective(found[0], X, y, loss == "hinge") <= enough:
                best, limit = peer, found[1]
                break
    if best is None or limit > QUICK_SECONDS:
        return seconds, best and limit
    return tuple(race(ours, best))


def equal_accuracy(problems: Iterator[Data], loss: str, variants: list[dict]) -> None:
    header("Problem (ms)", "Ours", "LIBLINEAR", "Speed-up")
    ratios = []
    for data in problems:
        ours, theirs = against_liblinear(data, loss, variants)
        ratios.append((theirs or PATIENCE * max(ours, 1)) / ours)
        row(short(data.name), ms(ours), ms(theirs), "over " * (not theirs) + times(ratios[-1]))
    summarise(ratios)


def joint(library: Library) -> None:
    problems = library.each(MANY_CLASSES, ["generated 10 classes"])
    equal_accuracy(problems, "hinge", [{"multi_class": "crammer_singer"}])


def squared(library: Library) -> None:
    generated = ["generated 10 classes", "generated 50,000 x 20", "generated tf-idf"]
    problems = library.each(MANY_CLASSES + TWO_CLASSES, generated)
    equal_accuracy(problems, "squared_hinge", [{"dual": False}, {"dual": True}])


def defaults(library: Library) -> None:
    """The calls that people type, on four fifths of the rows, and their accuracy on the rest."""
    names = ["Ours", "Ours, squared hinge", "LinearSVC()", "LogisticRegression()"]
    header("ms, and held-out accuracy", *names, "Ours against LinearSVC()")
    ratios = []
    for name, X, y in library.each(MANY_CLASSES, ["generated 10 classes"]):
        X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
        models = [ShuffleSVC(), ShuffleSVC(loss="squared_hinge"), LinearSVC(), LogisticRegression()]
        seconds = race(*(partial(model.fit, X, y) for model in models))
        scores = [model.score(X_test, y_test) for model in models]
        ratios.append(seconds[2] / seconds[0])
        cells = (f"{ms(each)}; {score:.3f}" for each, score in zip(seconds, scores, strict=True))
        row(short(name), *cells, times(ratios[-1]))
    summarise(ratios)


def _added_megabytes(loss: str, X: Any, y: np.ndarray) -> float:
    before = psutil.Process().memory_info().rss
    ShuffleSVC(loss=loss).fit(X, y)
    return (1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e6


def growth(library: Library) -> None:
    header("Generated", "Classes", "Joint hinge, ms", "Peak MB", "Squared hinge, ms", "Peak MB")
    for name, make, counts in (
        ("20,000 x 768, dense", embeddings, (10, 100, 1000)),
        ("40,000 texts of 10 words", short_texts, (20, 200)),
    ):
        for n_classes in counts:
            cells, (X, y) = [], make(n_classes)
            for loss in ("hinge", "squared_hinge"):
                megabytes, seconds = attempt(partial(_added_megabytes, loss, X, y), 600)
                cells += [ms(seconds), f"{megabytes:.0f}"]
            row(name, f"{n_classes:,}", *cells)
