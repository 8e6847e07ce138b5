"""Pickle models of the installed release, with what they predict. Run it once for each release."""

import pickle
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import shuffleprox
from shuffleprox import (
    ShuffleL1Regressor,
    ShuffleL1RegressorCV,
    ShuffleQuantileRegressor,
    ShuffleQuantileRegressorCV,
    ShuffleSVC,
    ShuffleSVCCV,
)

rng = np.random.default_rng(0)
X = rng.normal(size=(240, 3)) * [1, 10, 100] + 5
y = X @ [1, 0.1, -0.01] + 0.3 * rng.laplace(size=240)
labels = np.array(["low", "middle", "high"])[np.digitize(y, [4.5, 6.5])]
text = sp.hstack([sp.csr_array(X), sp.random_array((240, 300), density=0.005, rng=rng)], "csr")
models = []


def keep(model, rows, targets):
    models.append((model, rows, targets, model.predict(rows), sorted(vars(model))))


for rows in (X, text):
    for make, targets, options in (
        (lambda: ShuffleSVC(random_state=0), labels, {"classes": np.unique(labels)}),
        (lambda: ShuffleL1Regressor(1e-3, random_state=0), y, {}),
        (lambda: ShuffleQuantileRegressor([0.3, 0.7], alpha=1e-3, random_state=0), y, {}),
    ):
        keep(make().fit(rows, targets), rows, targets)
        streamed = make()
        for _ in range(10):
            streamed.partial_fit(rows, targets, **options)
        keep(streamed, rows, targets)
keep(ShuffleSVCCV(3, record_history=True).fit(X, labels), X, labels)
keep(ShuffleL1RegressorCV(alphas=3).fit(X, y), X, y)
keep(ShuffleQuantileRegressorCV([0.3, 0.7], alphas=3).fit(X, y), X, y)
Path(__file__).with_name(f"{shuffleprox.__version__}.pickle").write_bytes(pickle.dumps(models))
