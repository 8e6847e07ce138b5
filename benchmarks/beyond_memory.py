"""Memory maps under a memory limit (Linux only), and a Dask cluster."""

import resource
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import dask.array as da
import numpy as np
import psutil
from dask.distributed import Client, LocalCluster, wait
from dask_ml.wrappers import Incremental
from data import Library
from peers import Problem
from scaling import peak_bytes
from sklearn.linear_model import SGDClassifier
from timing import attempt, header, race, row

from shuffleprox import ShuffleL1Regressor, ShuffleSVC
from shuffleprox._data.distributed import DaskDataset


def mapped(library: Library) -> None:
    header(
        "float32 file",
        "Entries",
        "GB",
        "Limit, GB",
        "Peak, GB",
        "Seconds",
        "Passes",
        "Gap / objective",
    )
    for n, d, model in ((10_000_000, 100, ShuffleSVC()), (22_000_000, 100, ShuffleL1Regressor())):
        with tempfile.TemporaryDirectory() as folder:
            path, rng = Path(folder, "X.npy"), np.random.default_rng(0)
            X = np.lib.format.open_memmap(path, "w+", np.float32, (n, d))
            w, y = rng.normal(size=d), np.empty(n)
            for start in range(0, n, 100_000):
                X[start : start + 100_000] = part = rng.random((100_000, d), np.float32)
                y[start : start + 100_000] = (part - 0.5) @ w + rng.laplace(size=100_000)
            X.flush()
            del X
            y, limit = y > 0 if isinstance(model, ShuffleSVC) else y, n * d
            result = attempt(partial(_fit_within, limit, model, path, y), 600)
            if result is None:
                raise MemoryError(f"The fit did not finish within {limit} bytes.")
            (peak, model), seconds = result
        name = f"{type(model).__name__}, {n:,} x {d}"
        sizes = (f"{size / 1e9:.2f}" for size in (4 * n * d, limit, peak))
        gap = np.ravel(model.dual_gap_ / model.objective_)[0]
        row(name, f"{n * d:.2g}", *sizes, f"{seconds:.1f}", model.n_iter_, f"{gap:.0e}")


def _fit_within(limit: int, model: Any, path: Path, y: np.ndarray) -> tuple[int, Any]:
    """RLIMIT_DATA counts everything that the process allocates, but not a read-only map."""
    total = psutil.Process().memory_info().data + limit
    resource.setrlimit(resource.RLIMIT_DATA, (total, total))
    return peak_bytes(partial(model.fit, np.load(path, mmap_mode="r"), y)), model


def _count_traffic(counts: Counter[str]) -> None:
    """Count the rounds, and the bytes of the results that reach the driver."""

    def counted(method: Any, *arguments: Any, **options: Any) -> Any:
        result = method(*arguments, **options)
        counts["data" if options.get("reads_rows", True) else "light"] += 1
        counts["bytes"] += len(cloudpickle.dumps(result))
        return result

    for name in ("fold", "fold_states"):
        method = getattr(DaskDataset, name)
        setattr(DaskDataset, name, lambda *a, method=method, **k: counted(method, *a, **k))


def cluster(library: Library) -> None:
    n, d, counts = 20_000_000, 20, Counter[str]()
    _count_traffic(counts)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    y = np.where(X @ rng.normal(size=d) + 2 * rng.laplace(size=n) > 1, 1.0, -1.0)
    header(
        f"SVM, {n:,} x {d}",
        "Seconds",
        "Distance from the optimum",
        "Rounds over X",
        "Other rounds",
        "MB to the driver",
    )
    for order in ("shuffled", "sorted by label", "most rows tied"):
        if order == "sorted by label":
            X, y = X[np.argsort(y, kind="stable")], np.sort(y)
        elif order == "most rows tied":
            y = np.where(np.arange(n) % 7, -1.0, 1.0)
        _compare(order, Problem(X, y, 1 / n), counts)


def _compare(order: str, problem: Problem, counts: Counter[str]) -> None:
    X, y, optimum = problem.X, problem.y, problem.optimum(False)

    def report(label: str, seconds: float, model: Any, *traffic: Any) -> None:
        excess = (
            problem.objective((np.ravel(model.coef_), model.intercept_[0]), False) / optimum - 1
        )
        row(f"{order}: {label}", f"{seconds:.1f}", f"{max(excess, 0):.0e}", *traffic or 3 * [""])

    model = ShuffleSVC(random_state=0)
    report("in memory", *race(partial(model.fit, X, y)), model)
    for n_workers in (1, 2):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=n_workers, **options) as workers, Client(workers) as client:
            blocks = [_scatter(client, values, 20) for values in (X, y)]
            model.fit(*blocks)  # the workers import the package
            counts.clear()
            model.fit(*blocks)
            traffic = counts["data"], counts["light"] + 1, f"{counts['bytes'] / 1e6:.0f}"
            report(f"{n_workers} worker(s)", *race(partial(model.fit, *blocks)), model, *traffic)
            if n_workers == 2:
                steps = {"learning_rate": "constant", "eta0": 1e-3, "average": True}
                peer = Incremental(SGDClassifier(alpha=problem.alpha, **steps))
                seconds = race(partial(peer.fit, *blocks, classes=[-1.0, 1.0]))
                report("Incremental, one pass", *seconds, peer)


def _scatter(client: Client, values: np.ndarray, n_blocks: int) -> da.Array:
    addresses = list(client.nthreads())
    pieces = []
    for number, part in enumerate(np.split(values, n_blocks)):
        future = client.scatter(part, workers=[addresses[number % len(addresses)]], hash=False)
        pieces.append(da.from_delayed(future, part.shape, part.dtype))
    array = da.concatenate(pieces).persist()
    wait(array)
    return array
