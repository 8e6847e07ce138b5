"""The benchmarks' problems: real ones from a folder, or generated stand-ins."""

import runpy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler


class Data(NamedTuple):
    name: str
    X: Any
    y: np.ndarray


def classes(n: int, d: int, n_classes: int = 2) -> tuple[np.ndarray, np.ndarray]:
    X, y = make_classification(
        n, d, n_informative=d // 2, n_classes=n_classes, flip_y=0.05, random_state=0
    )
    return StandardScaler().fit_transform(X), y if n_classes > 2 else 2.0 * y - 1


def regression(n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    """Skewed columns of many scales, with heavy-tailed noise."""
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 0.5, (n, d))
    y = X @ rng.normal(size=d) + X[:, 0] * rng.standard_t(3, n)
    X *= np.logspace(0, 4, d)
    return X, y


def square(n: int, d: int) -> Data:
    """Correlated columns, whose variances along their axes fall off as a power."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) / np.sqrt(np.arange(1, d + 1)) @ rng.normal(size=(d, d))
    X /= X.std(axis=0)
    scores = X @ rng.normal(size=d)
    return Data("square", X, np.sign(scores / scores.std() + 0.5 * rng.normal(size=n)))


def counts(n: int, d: int, n_classes: int = 2) -> tuple[sp.csr_array, np.ndarray]:
    """Documents of 80 words, whose frequencies fall as in Zipf's law."""
    rng = np.random.default_rng(0)
    words = (d ** rng.random(80 * n)).astype(np.int32) - 1
    X = sp.csr_array((np.ones(80 * n), words, 80 * np.arange(n + 1, dtype=np.int32)), (n, d))
    X.sum_duplicates()
    scores = X.sign() @ rng.normal(size=(d, n_classes)) + 2 * rng.normal(size=(n, n_classes))
    y = (scores - scores.mean(axis=0)).argmax(axis=1)
    return X, y if n_classes > 2 else 2.0 * y - 1


def tfidf(X: Any, y: np.ndarray) -> tuple[sp.csr_array, np.ndarray]:
    return sp.csr_array(TfidfTransformer().fit_transform(X)), y


def embeddings(n_classes: int, n: int = 20_000, d: int = 768) -> tuple[np.ndarray, np.ndarray]:
    """Rows of length 1, about class centres, with variances that fall off as a power."""
    rng = np.random.default_rng(0)
    y, axes = rng.integers(n_classes, size=n), np.linalg.qr(rng.normal(size=(d, d)))[0]
    X = 0.35 * rng.normal(size=(n_classes, d))[y] + rng.normal(size=(n, d))
    X = X / np.sqrt(np.arange(1, d + 1)) @ axes + 0.05 * rng.normal(size=d)
    return X / np.linalg.norm(X, axis=1)[:, None], y


def short_texts(n_classes: int, n: int = 40_000, d: int = 30_000) -> tuple[Any, np.ndarray]:
    """The tf-idf of ten words, a fifth of which come from 60 that belong to the class."""
    rng = np.random.default_rng(0)
    y, topics = rng.integers(n_classes, size=n), rng.integers(100, d, (n_classes, 60))
    common, own = ((size ** rng.random((n, 10))).astype(int) - 1 for size in (d, 60))
    words = np.where(rng.random((n, 10)) < 0.2, topics[y[:, None], own], common).astype(np.int32)
    X = sp.csr_array(
        (np.ones(10 * n), words.ravel(), 10 * np.arange(n + 1, dtype=np.int32)), (n, d)
    )
    X.sum_duplicates()
    return tfidf(X, y)


def panel(*codes: np.ndarray) -> tuple[sp.csr_array, np.ndarray]:
    """Three columns, and then each category's dummies but for its first."""
    rng, n = np.random.default_rng(0), len(codes[0])
    codes = tuple(np.unique(each, return_inverse=True)[1] for each in codes)
    X, effect = rng.normal(size=(n, 3)), sum(rng.normal(size=n)[each] for each in codes)
    X[:, 0] += effect / 2
    dummies = [sp.csr_array((np.ones(n), each, np.arange(n + 1)))[:, 1:] for each in codes]
    return sp.hstack([sp.csr_array(X), *dummies], "csr"), X.sum(1) + effect + rng.standard_t(4, n)


def balanced(n_units: int, n_periods: int, n_effects: int = 1) -> tuple[sp.csr_array, np.ndarray]:
    return panel(*np.divmod(np.arange(n_units * n_periods), n_periods)[:n_effects])


def crossed(n: int, *levels: int, skew: float = 1) -> tuple[sp.csr_array, np.ndarray]:
    rng = np.random.default_rng(1)
    return panel(*((size * rng.random(n) ** skew).astype(int) for size in levels))


def workers(n_workers: int, n_firms: int, n_years: int) -> tuple[sp.csr_array, np.ndarray]:
    """Each year a tenth of them move."""
    rng, rows = np.random.default_rng(1), np.arange(n_workers * n_years)
    worker, year = np.divmod(rows, n_years)
    hired = np.maximum.accumulate(rows * ((year == 0) | (rng.random(len(rows)) < 0.1)))
    return panel(worker, (n_firms * rng.random(len(rows)) ** 2).astype(int)[hired], year)


PANELS: dict[str, Callable[[], tuple[Any, np.ndarray]]] = {
    "100 units x 10": lambda: balanced(100, 10),
    "400 units x 9": lambda: balanced(400, 9),
    "2,000 units x 10": lambda: balanced(2000, 10),
    "100,000 units x 5": lambda: balanced(100_000, 5),
    "400 units x 10, and periods": lambda: balanced(400, 10, 2),
    "500 units x 200, and periods": lambda: balanced(500, 200, 2),
    "2,000 and 2,000 levels, 50,000 rows": lambda: crossed(50_000, 2000, 2000),
    "9,000 and 9,000 levels, 100,000 rows": lambda: crossed(100_000, 9000, 9000),
    "1,000 levels three times, 30,000 rows": lambda: crossed(30_000, 1000, 1000, 1000),
    "5,000, 500 and 50 uneven levels, 50,000 rows": lambda: crossed(50_000, 5000, 500, 50, skew=3),
    "10,000 workers, 1,000 firms, 10 years": lambda: workers(10_000, 1000, 10),
}

GENERATED: dict[str, Callable[[], tuple[Any, np.ndarray]]] = {
    "generated 50,000 x 20": lambda: classes(50_000, 20),
    "generated 20,000 x 100": lambda: classes(20_000, 100),
    "generated tf-idf": lambda: tfidf(*counts(20_000, 100_000)),
    "generated counts": lambda: counts(10_000, 50_000),
    "generated 200,000 x 10": lambda: regression(200_000, 10),
    "generated 20,000 x 50": lambda: regression(20_000, 50),
    "generated 10 classes": lambda: classes(20_000, 100, 10),
}


class Library:
    def __init__(self, folder: Path | None) -> None:
        self.real = None if folder is None else runpy.run_path(str(folder / "problems.py"))

    def each(self, real: list[str], generated: list[str]) -> Iterator[Data]:
        """The real problems if there is a folder of them, and otherwise the generated ones.

        A real one is named "data set, preparation[, all classes][, first rows]".
        """
        if self.real is None:
            yield from (Data(name, *GENERATED[name]()) for name in generated)
            return
        is_regression = {each.data: each.loss != "hinge" for each in self.real["problems"]()}
        for name in real:
            source, preparation, *option = name.split(", ")
            X, y = self.real["load"](source)
            if is_regression.get(source):
                y = y.astype(float)
            elif "all classes" not in option:
                y = np.where((y > 0) & (y % 2 == 1), 1.0, -1.0)
            if option and option[-1].endswith("rows"):
                X, y = (part[: int(option[-1].split()[0])].copy() for part in (X, y))
            yield Data(name, self.real["PREPARE"][preparation](X), y)
