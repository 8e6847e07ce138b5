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
