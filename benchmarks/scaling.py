"""Other forms of input, prediction, and growth with the size of the data."""

import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from data import Library, classes, counts, regression, tfidf
from sklearn.feature_extraction import FeatureHasher
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC
from timing import header, ms, race, row, times

from shuffleprox import ShuffleL1Regressor, ShuffleSVC


def peak_bytes(call: Callable[[], Any]) -> int:
    """The most that Python and NumPy hold during the call. The kernels' scratch is not seen."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def interfaces(library: Library) -> None:
    header("Default fit (ms)", "float64", "float32", "Gain", "Fortran order", "pandas")
    for name, X, y in library.each(
        ["covtype15k, std", "fashion30k, unit"], ["generated 20,000 x 100"]
    ):
        forms = [X, X.astype(np.float32), np.asfortranarray(X), pd.DataFrame(X)]
        seconds = race(*(partial(ShuffleSVC().fit, form, y) for form in forms), budget=10.0)
        row(name, *map(ms, seconds[:2]), times(seconds[0] / seconds[1]), *map(ms, seconds[2:]))

    print()
    header("Call (ms)", "Ours", "LinearSVC")
    X, y = classes(1_000_000, 20)
    models = [make().fit(X[:5000], y[:5000]) for make in (ShuffleSVC, LinearSVC)]
    for label, rows in (("1 row", X[:1]), ("1,000,000 rows", X)):
        seconds = race(*(partial(model.predict, rows) for model in models))
        row(f"`predict`, {label} of 20 columns", *map(ms, seconds))
    commands = [[sys.executable, "-c", f"import {name}"] for name in ("shuffleprox", "sklearn.svm")]
    run = partial(subprocess.run, check=True, cwd=tempfile.gettempdir())
    row(
        "Start Python and import",
        *map(ms, race(*(partial(run, each) for each in commands), budget=10.0)),
    )


def hashed(library: Library) -> None:
    header(
        "2,000 rows of 30 words (ms)",
        "Fit",
        "Without empty columns",
        "LinearSVC",
        "One-row predict",
        "LinearSVC",
    )
    rng = np.random.default_rng(0)
    for bits, n_classes in ((20, 20), (24, 2)):
        y = np.arange(2000) % n_classes
        words = rng.zipf(1.2, (2000, 30)) % 50_000 + 1000 * y[:, None] * (np.arange(30) < 3)
        X = FeatureHasher(2**bits, input_type="string").transform(words.astype(str))
        X, models = normalize(X), (ShuffleSVC(), LinearSVC())
        narrow = partial(ShuffleSVC().fit, X[:, np.unique(X.indices)], y)
        fits = race(partial(models[0].fit, X, y), narrow, partial(models[1].fit, X, y))
        calls = race(*(partial(model.predict, X[:1]) for model in models))
        row(f"2^{bits} columns, {n_classes} classes", *map(ms, [*fits, *calls]))


def growth(library: Library) -> None:
    header("Problem", "Size", "ms", "Peak MB", "X, MB")
    cases = [("Dense SVM", ShuffleSVC(), partial(classes, n, 50)) for n in (200_000, 2_000_000)]
    cases += [
        ("LAD", ShuffleL1Regressor(), partial(regression, n, 20)) for n in (700_000, 7_000_000)
    ]
    for shape in ((20_000, 100_000), (200_000, 100_000), (20_000, 1_000_000)):
        cases.append(("Sparse SVM", ShuffleSVC(), lambda shape=shape: tfidf(*counts(*shape))))
    for name, model, make in cases:
        X, y = make()
        fit, size = partial(model.fit, X, y), "{:,} x {:,}".format(*X.shape)
        nbytes = X.nbytes if isinstance(X, np.ndarray) else X.data.nbytes + X.indices.nbytes
        row(name, size, ms(*race(fit)), f"{peak_bytes(fit) / 1e6:.0f}", f"{nbytes / 1e6:.0f}")

    print()
    header("Dense data of 800 MB", "`X @ w`, GB/s", "rr epoch", "ig epoch")
    for d in (20, 100, 1000):
        X = np.random.default_rng(0).normal(size=(10**8 // d, d))
        y, options = X[:, :5].sum(axis=1) > 0, {"tol": None, "precondition": False}
        fits = [
            partial(ShuffleSVC(shuffle=order, max_iter=count, **options).fit, X, y)
            for order in ("rr", "ig")
            for count in (1, 6)
        ]
        read, *seconds = race(partial(np.matmul, X, X[0]), *fits)
        shares = [5 * read / (long - short) for short, long in np.reshape(seconds, (2, 2))]
        row(f"{d} columns", f"{0.8 / read:.0f}", *(f"{share:.0%}" for share in shares))
