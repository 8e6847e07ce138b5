"""A large X is never copied, in memory or mapped."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from oracles import peak_of

from shuffleprox import ShuffleL1Regressor, ShuffleSVC
from shuffleprox._data import blocks

N_ROWS = 280_000


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 50)) + 3
    y = X[:, :5].sum(axis=1) - 15 + rng.laplace(size=N_ROWS)
    order = np.argsort(y)
    X, y = X[order], y[order]
    path = tmp_path_factory.mktemp("mapped") / "X.npy"
    np.save(path, X)
    wide = np.c_[X, X**2].astype(np.float32)
    return y, {
        "array": X,
        "mapped": np.load(path, mmap_mode="r"),
        "float32": wide,
        "csr": sp.csr_array(X),
    }


@pytest.mark.parametrize("form", ["array", "mapped", "float32", "csr"])
@pytest.mark.parametrize("problem", ["regression", "classes", "ties", "l1", "epochs"])
def test_fit_and_predict_stay_within_their_memory(data, form, problem):
    y, X = data[0], data[1][form]
    model, y = {
        "regression": (ShuffleL1Regressor(), y),
        "classes": (ShuffleSVC(), y > 0),
        "ties": (ShuffleSVC(), np.arange(N_ROWS) % 7 == 0),
        "l1": (ShuffleSVC(1e-3, l1_ratio=1.0), y > 0),
        "epochs": (ShuffleL1Regressor(tol=None, max_iter=1), y),
    }[problem]
    nbytes = X.data.nbytes + X.indices.nbytes if form == "csr" else X.nbytes
    _, peak = peak_of(lambda: model.set_params(random_state=0).fit(X, y))
    assert peak <= 0.2 * nbytes + 40 * N_ROWS
    assert model.tol is None or model.dual_gap_ <= model.tol * model.objective_
    predictions, peak = peak_of(lambda: model.predict(X))
    assert peak <= predictions.nbytes + 1e6


@pytest.mark.parametrize("shape", [(130, 100_000), (500, 26_000)])
@pytest.mark.parametrize(
    "model", [ShuffleL1Regressor(), ShuffleL1Regressor(0.1), ShuffleSVC(), ShuffleSVC(l1_ratio=1)]
)
def test_wide_data_are_not_copied(model, shape):
    X = np.random.default_rng(0).normal(size=shape)
    _, peak = peak_of(lambda: model.fit(X, np.sign(X[:, :3].sum(axis=1))))
    assert peak <= 0.2 * X.nbytes + 300 * shape[1] + 32 * shape[0] ** 2


@pytest.mark.parametrize("model", [ShuffleL1Regressor(), ShuffleSVC(1e-2, l1_ratio=1)])
def test_wide_sparse_data_are_not_copied(model):
    rng, (n, d), row_size = np.random.default_rng(0), (150, 120_000), 60_000
    columns = 2 * np.arange(row_size, dtype=np.int32) + rng.integers(0, 2, (n, row_size), np.int32)
    starts = row_size * np.arange(n + 1, dtype=np.int32)
    X = sp.csr_array((rng.normal(size=n * row_size), columns.ravel(), starts), (n, d))
    _, peak = peak_of(lambda: model.fit(X, np.sign(X[:, :9].sum(axis=1))))
    assert peak <= 0.2 * 12 * X.nnz + 400 * d + 32 * n**2


@pytest.mark.parametrize("options", [{}, {"tol": None, "max_iter": 2}])
def test_a_memory_map_gives_the_same_model(data, options):
    y, forms = data
    mapped, array = (
        ShuffleSVC(random_state=0, **options).fit(forms[form], y > 0)
        for form in ("mapped", "array")
    )
    assert_array_equal(mapped.coef_, array.coef_)


@pytest.mark.parametrize("options", [{}, {"tol": None, "max_iter": 2}])
def test_a_sorted_file_beyond_memory_gives_as_good_a_model(data, options, monkeypatch):
    y, forms = data
    model = ShuffleSVC(random_state=0, **options)
    expected = model.fit(forms["array"], y > 0).objective_
    monkeypatch.setattr(blocks, "total_memory", lambda: 1e8)
    monkeypatch.setattr(blocks, "_BLOCK_ENTRIES", 2**18)
    _, peak = peak_of(lambda: model.fit(forms["mapped"], y > 0))
    assert peak <= 0.2 * forms["array"].nbytes + 40 * N_ROWS
    assert model.objective_ == pytest.approx(expected, rel=2e-3)
