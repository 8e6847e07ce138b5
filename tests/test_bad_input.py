"""Bad input gets an error that names the cause, and loses nothing."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_iris

from shuffleprox import ShuffleL1Regressor, ShuffleQuantileRegressor, ShuffleSVC, ShuffleSVCCV

X, y = load_iris(return_X_y=True)


def with_value(array, value, dtype=float):
    array = array.astype(dtype)
    array.flat[75] = value
    return array


def broken(layout=sp.csr_array, **changes):
    matrix = layout(X)
    for name, change in changes.items():
        setattr(matrix, name, change(getattr(matrix, name)))
    return matrix


BAD_X = {
    "contains NaN": [
        with_value(X, np.nan),
        sp.csr_array(with_value(X, np.nan)),
        with_value(X, np.nan, "f4"),
    ],
    "contains infinity": [with_value(X, -np.inf), sp.coo_array(with_value(X, np.inf))],
    "0 sample|rows and columns": [X[:0], sp.csr_array((0, 4))],
    "2D array|two dimensions": [X[:, 0], sp.coo_array(X[:, 0])],
    "convert string": [with_value(X, "a", object)],
    "masked": [np.ma.masked_greater(X, 7)],
    "Complex": [X * 1j, sp.csr_array(X * 1j)],
    "malformed CS": [
        broken(indices=lambda indices: with_value(indices, 4, np.int32)),
        broken(indices=lambda indices: with_value(indices, -1, np.int64)),
        broken(indptr=lambda indptr: with_value(indptr, 10**6, np.int32)),
        broken(indptr=lambda indptr: indptr[:-1]),
        broken(indptr=lambda indptr: indptr + 1),
        broken(data=lambda data: data[:-5]),
        broken(sp.csc_array, indices=lambda indices: with_value(indices, 10**8, np.int32)),
    ],
    "index": [broken(sp.coo_array, row=lambda row: with_value(row, 10**8, np.int32))],
}


@pytest.mark.parametrize(
    ("cause", "bad"), [(cause, bad) for cause in BAD_X for bad in BAD_X[cause]]
)
@pytest.mark.parametrize("estimator", [ShuffleSVC, ShuffleL1Regressor])
def test_bad_x(estimator, cause, bad):
    model = estimator().fit(X, y)
    before = vars(model).copy()
    for call in (
        lambda: model.fit(bad, y),
        lambda: model.partial_fit(bad, y),
        lambda: model.predict(bad),
    ):
        with pytest.raises(ValueError, match=cause):
            call()
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


@pytest.mark.parametrize(
    ("estimator", "arguments", "cause"),
    [
        (ShuffleSVC, (X, np.zeros(150)), "one class"),
        (ShuffleSVC, (X, y + 0.5), "continuous"),
        (ShuffleSVC, (X, with_value(y, np.nan)), "y contains NaN"),
        (ShuffleSVC, (X, with_value(y.astype(str), None, object)), "none missing"),
        (
            ShuffleSVC,
            (X, pd.Series(with_value(y.astype(str), None, object), dtype="string")),
            "missing|NaN",
        ),
        (ShuffleSVC, (X, y[:-1]), "150 rows and y has 149"),
        (ShuffleSVC, (X, np.c_[y, y]), "1d array"),
        (ShuffleSVC, (X, y, -np.ones(150)), "Negative"),
        (ShuffleSVC, (X, y, np.zeros(150)), "weight zero"),
        (ShuffleSVC, (X, y, np.ones(3)), "sample_weight has 3"),
        (ShuffleSVC, (X, y, with_value(y, np.nan)), "sample_weight contains NaN"),
        (ShuffleSVC, (X * 1e200, y), "beyond the limit"),
        (ShuffleSVC, (sp.csr_array(X * 1e200), y), "beyond the limit"),
        (ShuffleL1Regressor, (X, with_value(y, np.inf)), "y contains infinity"),
        (ShuffleL1Regressor, (X, np.full(150, "a")), "y must hold numbers"),
        (ShuffleL1Regressor, (X, None), "y is None"),
    ],
)
def test_bad_data(estimator, arguments, cause):
    model = estimator()
    with pytest.raises(ValueError, match=cause):
        model.fit(*arguments)
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ShuffleSVC(shuffle=True), "'shuffle' .* 'rr', 'ss', 'ig', 'gd', 'iid', 'grab'. Got True"),
        (ShuffleSVC(0), "'C' .* above 0"),
        (ShuffleSVC(np.inf), "'C' .* finite"),
        (ShuffleSVC(l1_ratio=1.5), "'l1_ratio' .* 0 to 1"),
        (ShuffleSVC(tol=-1), "'tol'"),
        (ShuffleSVC(max_iter=2.5), "'max_iter' .* integer"),
        (ShuffleSVC(learning_rate="optimal"), "'learning_rate' .* 'linear'"),
        (ShuffleSVC(eta0=0), "'eta0'"),
        (ShuffleSVC(iterate=None), "'iterate' .* 'suffix'"),
        (ShuffleSVC(n_jobs=0), "'n_jobs'"),
        (ShuffleSVC(random_state="a"), "'random_state'"),
        (ShuffleSVC(fit_intercept="no"), "'fit_intercept' .* True or False"),
        (ShuffleSVC(class_weight="auto"), "'class_weight' .* 'balanced'"),
        (ShuffleSVC(class_weight={0: -1}), "'class_weight'"),
        (ShuffleSVC(class_weight={"0": 2}), "not classes"),
        (ShuffleSVC(bounds=(1, 0)), "low <= high"),
        (ShuffleSVC(bounds=(np.nan, 0)), "no NaN"),
        (ShuffleSVC(bounds=(-2, -1), positive=True), "high >= 0"),
        (ShuffleSVC(bounds=([0, 0], 1)), "each of the 4 features"),
        (ShuffleSVC(bounds=3), "pair"),
        (ShuffleL1Regressor(-1), "'alpha'"),
        (ShuffleL1Regressor(epsilon=np.nan), "'epsilon'"),
        (ShuffleQuantileRegressor(1), "'quantile' .* between 0 and 1"),
        (ShuffleQuantileRegressor(1e-10), "'quantile' .* at least 1e-09 from both"),
        (ShuffleL1Regressor(1e101), r"'alpha' .* 0 to 1e\+100"),
        (ShuffleSVC(1e-101), "'C' .* at least 1e-100"),
        (ShuffleSVC(1e31), r"'C' .* at most 1e\+30"),
        (ShuffleSVC(1e16, l1_ratio=0.5), r"'C' .* 1e\+15 with l1_ratio > 0"),
        (ShuffleSVCCV([1, 1e31]), r"'Cs' .* at most 1e\+30"),
        (ShuffleQuantileRegressor([]), "'quantile'"),
    ],
)
def test_bad_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


DATES = pd.to_datetime(["2020-01-01", None, "2020-01-03"])


@pytest.mark.parametrize("model", [ShuffleSVC(), ShuffleL1Regressor()])
@pytest.mark.parametrize(
    "targets", [DATES.to_numpy(), pd.Series(DATES), DATES - DATES[0], pl.Series(DATES.to_numpy())]
)
def test_a_missing_date_in_y(model, targets):
    with pytest.raises(ValueError, match="y contains NaT"):
        model.fit([[0], [1], [2]], targets)
    with pytest.raises(ValueError, match="y contains NaT"):
        model.fit([[0], [1], [2]], [0, 1, 1]).score([[0], [1], [2]], targets)


def test_a_missing_date_among_objects():
    with pytest.raises(ValueError, match="y contains NaT"):
        ShuffleSVC().fit([[0], [1], [2]], pd.Series(DATES.tz_localize("UTC")))
    with pytest.raises(ValueError, match="NaT"):
        ShuffleL1Regressor().fit([[0], [1]], np.array([1, np.datetime64("NaT", "D")], object))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("column", [list("abc"), DATES.to_numpy(), (DATES - DATES[0]).to_numpy()])
def test_a_column_that_is_not_numeric_is_named(frame, column):
    model = ShuffleL1Regressor().fit(frame({"age": [1, 2, 4], "region": [0, 1, 0]}), [1, 2, 3])
    bad = frame({"age": [1, 2, 4], "region": column})
    for call in (model.predict, lambda X: model.fit(X, [1, 2, 3])):
        with pytest.raises(ValueError, match="Column 'region' of X is not numeric"):
            call(bad)


def test_a_column_without_a_name_is_numbered():
    with pytest.raises(ValueError, match="Column 1 of X is not numeric"):
        ShuffleL1Regressor().fit([[1, "a"], [2, "b"]], [1, 2])
