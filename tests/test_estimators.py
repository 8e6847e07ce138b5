"""The estimators as scikit-learn's tools and their users meet them."""

import inspect
import pickle
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from oracles import make_case
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import d2_pinball_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import parametrize_with_checks

import shuffleprox
from shuffleprox import (
    ShuffleL1Regressor,
    ShuffleL1RegressorCV,
    ShuffleQuantileRegressor,
    ShuffleQuantileRegressorCV,
    ShuffleSVC,
    ShuffleSVCCV,
)

X, y = load_iris(return_X_y=True)


@parametrize_with_checks(
    [
        ShuffleSVC(),
        ShuffleL1Regressor(),
        ShuffleQuantileRegressor(),
        ShuffleSVCCV(Cs=3, cv=2),
        ShuffleL1RegressorCV(alphas=3, cv=2),
        ShuffleQuantileRegressorCV(alphas=3, cv=2),
    ]
)
def test_scikit_learn_checks(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:
        estimator = clone(estimator).set_params(tol=1e-12)
    check(estimator)


def unaligned(values):
    out = np.empty(values.nbytes + 1, np.uint8)[1:].view(float).reshape(values.shape)
    out[:] = values
    return out


FORMS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda values: np.repeat(values, 2, axis=1)[:, ::2],
    "unaligned": unaligned,
    "big-endian": lambda values: values.astype(">f8"),
    "object": lambda values: values.astype(object),
    "pandas": lambda values: pd.DataFrame(values, columns=list("abcd")),
    "nullable": lambda values: pd.DataFrame(values).convert_dtypes(),
    "polars": pl.DataFrame,
    "xarray": xarray.DataArray,
    **{name: lambda values, name=name: values.astype(name) for name in ("f2", "f4", "u1", "i8")},
    **{name: getattr(sp, f"{name}_array") for name in ("csr", "csc", "coo", "lil", "dok", "bsr")},
    "integer csr_matrix": lambda values: sp.csr_matrix(values.astype(int)),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_x_gives_the_same_model(form):
    clean = (10 * X).round()
    expected = ShuffleSVC(random_state=0).fit(clean, y)
    model = ShuffleSVC(random_state=0).fit(FORMS[form](clean), y.tolist())
    assert_allclose(model.coef_, expected.coef_, atol=1e-7)
    assert_array_equal(model.predict(FORMS[form](clean)), expected.predict(clean))


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["007", "1e3", "nan"]),
        np.array(["a", "b", "c"], dtype=object),
        np.array([-5.0, 0.0, 2.0]),
        np.array([-128, 0, 127], np.int8),
        np.array(["2020", "2021", "2022"], "datetime64[Y]"),
    ],
)
def test_any_labels(labels):
    expected = ShuffleSVC(random_state=0).fit(X, y)
    model = ShuffleSVC(random_state=0).fit(X, labels[y])
    assert_array_equal(model.classes_, labels, strict=True)
    assert_array_equal(model.predict(X), labels[expected.predict(X)], strict=True)


def test_labels_in_a_series():
    for labels in (
        pd.Series(y == 0),
        pd.Series(y.astype(str), dtype="category"),
        pl.Series(y.astype(str)),
    ):
        assert ShuffleSVC().fit(X, labels).score(X, labels) > 0.9


def test_column_names_are_checked():
    frame = pd.DataFrame(X, columns=["1", "b", "c", "d"])
    model = ShuffleSVC().fit(frame, y)
    assert model.feature_names_in_.tolist() == ["1", "b", "c", "d"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@pytest.mark.parametrize("options", [{}, {"tol": None, "max_iter": 3}, {"l1_ratio": 1.0}])
def test_one_vs_rest_has_the_same_bits_on_any_threads(options):
    X, y = load_digits(return_X_y=True)
    options = {"multi_class": "ovr"} | options
    one, three = (ShuffleSVC(random_state=1, n_jobs=n, **options).fit(X, y) for n in (1, 3))
    assert_array_equal(one.coef_, three.coef_)
    assert_array_equal(one.coef_[4], ShuffleSVC(random_state=1, **options).fit(X, y == 4).coef_[0])


@pytest.mark.parametrize("tol", [None, 1e-4])
@pytest.mark.parametrize("shuffle", ["rr", "ss", "ig", "gd"])
def test_only_random_orders_depend_on_the_seed(shuffle, tol):
    case = make_case("hinge", n=5000)
    first, again, other = (
        case.fit(
            shuffle=shuffle, tol=tol, max_iter=5 if tol is None else 500, random_state=seed
        ).coef_
        for seed in (0, 0, 1)
    )
    assert_array_equal(first, again)
    assert np.array_equal(first, other) == (shuffle in ("ig", "gd"))


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5.0, 2: 0.1}])
def test_class_weight_equals_sample_weight(class_weight):
    rows = slice(30, 140)
    given = compute_sample_weight(class_weight, y[rows])
    expected = ShuffleSVC(random_state=0).fit(X[rows], y[rows], given)
    model = ShuffleSVC(random_state=0, class_weight=class_weight).fit(X[rows], y[rows])
    assert_allclose(model.coef_, expected.coef_, atol=1e-9)


def test_warm_start():
    case = make_case("absolute", n=2000)
    model = case.estimator(tol=None, max_iter=1, eta0=1e-4, warm_start=True)
    first = model.fit(case.X, case.y).objective_
    assert model.fit(case.X, case.y).objective_ < 0.99 * first
    assert model.set_params(tol=1e-6, max_iter=99).fit(case.X, case.y).dual_gap_ < 1e-6
    with pytest.raises(ValueError, match="same features"):
        model.fit(case.X[:, :2], case.y)
    assert model.n_features_in_ == 5


def test_meta_estimators():
    search = GridSearchCV(
        make_pipeline(StandardScaler(), ShuffleSVC()),
        {"shufflesvc__shuffle": ["rr", "ss", "ig", "gd"]},
    )
    assert np.ptp(search.fit(X, y).cv_results_["mean_test_score"]) < 0.01
    assert cross_val_score(ShuffleSVC(), X, y, n_jobs=2).mean() > 0.9
    assert CalibratedClassifierCV(ShuffleSVC()).fit(X, y).predict_proba(X)[0].argmax() == 0
    selector = SelectFromModel(ShuffleL1Regressor(0.05)).fit(np.c_[X, X[::-1, :1] * 1e-3], X[:, 2])
    assert selector.get_support().tolist() == [False, False, True, False, False]


@pytest.mark.parametrize(
    "model", [ShuffleSVC(l1_ratio=1), ShuffleSVCCV([1.0], l1_ratio=1), ShuffleL1Regressor(1e-3)]
)
def test_selection_keeps_every_weight_that_l1_does(model):
    selector = SelectFromModel(model).fit(*load_breast_cancer(return_X_y=True))
    sizes = np.abs(np.ravel(selector.estimator_.coef_))
    assert_array_equal(selector.get_support(), sizes > 1e-5)
    assert (sizes > sizes.mean()).sum() < (sizes > 1e-5).sum() < 30


def test_the_kind_of_penalty():
    models = ShuffleL1Regressor(), ShuffleSVC(), ShuffleSVC(l1_ratio=0.5), ShuffleL1RegressorCV()
    assert [model.penalty for model in models] == [None, "l2", "elasticnet", "l1"]


def test_metadata_routing():
    weight = 1.0 + 9 * (y == 1)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(ShuffleSVC(random_state=0).set_fit_request(sample_weight=True))
        pipeline.fit(X, y, sample_weight=weight)
    assert_array_equal(pipeline[-1].coef_, ShuffleSVC(random_state=0).fit(X, y, weight).coef_)


def test_several_quantiles():
    case, levels = make_case("pinball", n=60), [0.9, 0.1, 0.5, 0.56]
    model = ShuffleQuantileRegressor(levels, random_state=0).fit(case.X, case.y)
    for number, level in enumerate(levels):
        alone = ShuffleQuantileRegressor(level, random_state=0).fit(case.X, case.y)
        assert_array_equal(model.coef_[number], alone.coef_)
        assert model.objective_[number] == alone.objective_
    far = 30 * case.X
    lines = (far @ model.coef_.T + model.intercept_)[:, [1, 2, 3, 0]]
    assert (np.diff(lines) < 0).any()
    assert_allclose(model.predict(far)[:, [1, 2, 3, 0]], np.sort(lines))
    for weight in (None, np.arange(60.0)):
        expected = d2_pinball_score(case.y, alone.predict(case.X), sample_weight=weight, alpha=0.56)
        assert alone.score(case.X, case.y, weight) == pytest.approx(expected)
    assert 0 < model.score(case.X, case.y) < 1
    assert ShuffleQuantileRegressor([0.5]).fit(case.X, case.y).predict(far).shape == (60, 1)


@pytest.mark.parametrize("name", [name for name in shuffleprox.__all__ if name[0].isupper()])
def test_the_source_of_each_class_can_be_found(name):
    assert f"class {name}" in inspect.getsource(getattr(shuffleprox, name))


def is_plain(value):
    if isinstance(value, dict | list | tuple):
        return all(map(is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, np.ndarray | np.generic | int | float | str)


@pytest.mark.parametrize(
    "name", [name for name in shuffleprox.__all__ if name.startswith("Shuffle")]
)
def test_pickles_hold_only_plain_state_and_public_names(name):
    model = getattr(shuffleprox, name)(record_history=True).fit(X, y)
    if hasattr(model, "partial_fit"):
        model.partial_fit(X, y)
    assert is_plain(model.__getstate__())
    assert b"shuffleprox._" not in pickle.dumps(model)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


ENDLESS_FIT = """
import numpy as np, shuffleprox, sys
X = np.random.default_rng(0).normal(size=(3000, 20))
model = shuffleprox.ShuffleSVC(tol=None, max_iter=10**9, n_jobs=int(sys.argv[1]))
model.partial_fit(X, np.arange(3000) % 3, classes=[0, 1, 2])
before = model.coef_
try:
    __import__("threading").Timer(0.3, print, ["fitting"], {"flush": True}).start()
    model.fit(X, np.arange(3000) % 3)
except KeyboardInterrupt:
    sys.exit(7 if model.coef_ is before else 1)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("n_jobs", ["1", "2"])
def test_ctrl_c_ends_a_fit_and_its_threads(n_jobs, tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS_FIT, n_jobs],
        stdout=subprocess.PIPE,
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        try:
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert child.wait(60) == 7
        finally:
            child.kill()
