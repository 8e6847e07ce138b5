"""Default fits against the fastest peer at equal accuracy."""

from collections.abc import Iterable, Sequence
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from data import Data, Library
from peers import PEERS, SNAP_ML, Problem, trials, tune
from sklearn import datasets
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from timing import header, ms, race, row, summarise, times

from shuffleprox import ShuffleSVC

SVM_PEERS = ["LinearSVC", "ReHLine", *SNAP_ML, "SGDClassifier"]
LAD_PEERS = ["quantreg fn", "quantreg pfn", "statsmodels", "QuantileRegressor"]


def svm(data: Data, C: float = 1.0, l1_ratio: float = 0.0) -> Problem:
    return Problem(data.X, data.y, 1 / (C * len(data.y)), l1_ratio)


def median(data: Data) -> Problem:
    return Problem(data.X, data.y, 0.0, quantile=0.5)


def compare(problems: Iterable[tuple[str, Problem]], names: Sequence[str]) -> None:
    header("Problem (ms)", "Ours", *names, "Speed-up")
    ratios = []
    for label, problem in problems:
        calls = tune(names, problem)
        ours, *theirs = race(
            partial(problem.estimator().fit, problem.X, problem.y), *calls.values()
        )
        found = dict(zip(calls, theirs, strict=True))
        ratios += [min(theirs) / ours] if theirs else []
        row(
            label,
            ms(ours),
            *(ms(found.get(n)) for n in names),
            times(ratios[-1] if theirs else None),
        )
    summarise(ratios)


def dense_svm(library: Library) -> None:
    real = ["a9a, raw", "credit_default, std", "htru2, std", "shuttle, std", "covtype15k, std"]
    real += ["fashion30k, unit", "fashion30k, unit, 5000 rows"]
    generated = ["generated 50,000 x 20", "generated 20,000 x 100"]
    compare(((data.name, svm(data)) for data in library.each(real, generated)), SVM_PEERS)


def sparse_svm(library: Library) -> None:
    real = ["news20, tfidf", "reuters, tfidf", "sentence_polarity, tfidf"]
    real += ["reuters, raw", "sentence_polarity, raw", "a9a, csr"]
    generated = ["generated tf-idf", "generated counts"]
    compare(((data.name, svm(data)) for data in library.each(real, generated)), SVM_PEERS)


def lad(library: Library) -> None:
    names = ["flights", "diamonds", "casp", "kc_house", "california", "flights_onehot"]
    real, generated = (
        [f"{n}, raw" for n in names],
        ["generated 200,000 x 10", "generated 20,000 x 50"],
    )
    compare(((data.name, median(data)) for data in library.each(real, generated)), LAD_PEERS)


def epochs(library: Library) -> None:
    real = ["htru2, std", "covtype15k, std", "a9a, raw", "fashion30k, unit"]
    real += ["a9a, csr", "reuters, tfidf", "news20, tfidf"]
    header("20 epochs (ms)", "Penalty", "Ours", "SGDClassifier", "Speed-up")
    ratios = []
    for name, X, y in library.each(real, ["generated 50,000 x 20", "generated tf-idf"]):
        for penalty, l1_ratio in (("l2", 0.0), ("l1", 1.0)):
            ours = ShuffleSVC(l1_ratio=l1_ratio, tol=None, max_iter=20, precondition=False)
            theirs = SGDClassifier(penalty=penalty, alpha=1 / len(y), tol=None, max_iter=20)
            seconds = race(partial(ours.fit, X, y), partial(theirs.fit, X, y), budget=1.0)
            ratios.append(seconds[1] / seconds[0])
            row(name, penalty.upper(), *map(ms, seconds), times(ratios[-1]))
    summarise(ratios)


def small_fits(library: Library) -> None:
    header("Standardised (ms)", "Ours", "LinearSVC, hinge", "Speed-up")
    ratios = []
    for name in ("iris", "wine", "breast_cancer", "digits"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        X = StandardScaler().fit_transform(X)
        seconds = race(partial(ShuffleSVC().fit, X, y), partial(LinearSVC(loss="hinge").fit, X, y))
        ratios.append(seconds[1] / seconds[0])
        row(name, *map(ms, seconds), times(ratios[-1]))
    summarise(ratios)


def curves(library: Library) -> None:
    """Draw the distance from the optimum against time: a point for each tolerance."""
    real = ["covtype15k, std", "reuters, tfidf", "diamonds, raw"]
    generated = ["generated 50,000 x 20", "generated tf-idf", "generated 20,000 x 50"]
    figure, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained", sharey=True)
    kinds = [(svm, SVM_PEERS), (svm, SVM_PEERS), (median, LAD_PEERS)]
    for ax, data, (make, names) in zip(axes, library.each(real, generated), kinds, strict=True):
        problem, points = make(data), []
        exact = {
            kind: float(
                np.ravel(
                    problem.estimator(tol=1e-9, fit_intercept=not kind).fit(X, data.y).objective_
                )[0]
            )
            for kind, X in ((False, data.X), (True, problem.with_ones()))
        }
        for tol in np.logspace(-1, -7, 7):
            fit = partial(problem.estimator(tol=tol, random_state=0).fit, data.X, data.y)
            points.append(
                (*race(fit, budget=0.2), np.ravel(fit().objective_)[0] / exact[False] - 1)
            )
        lines = {"shuffleprox": points}
        for name in names:
            optimum = exact[PEERS[name].penalises_intercept]
            lines[name] = [trial[1:] for trial in trials(name, problem, optimum)]
        for name, line in lines.items():
            seconds, excess = np.reshape(line, (-1, 2)).T
            label = name if line else f"{name} (no result)"
            style = {"color": "black", "linewidth": 2} if name == "shuffleprox" else {}
            ax.loglog(seconds, np.maximum(excess, 1e-9), ".-", label=label, **style)
        ax.set(title=data.name, xlabel="Seconds for a whole fit", ylim=(5e-10, 10))
        ax.tick_params(which="minor", labelbottom=False)
        ax.legend(fontsize="small")
    axes[0].set_ylabel("Objective / own optimum - 1 (floored at 1e-9)")
    figure.savefig("speed.png", dpi=90)
    print("Saved speed.png.")
