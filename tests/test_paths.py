"""Regularisation paths and cross-validation."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import make_case
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.metrics import get_scorer, make_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut
from sklearn.pipeline import make_pipeline

from shuffleprox import (
    ShuffleL1Regressor,
    ShuffleL1RegressorCV,
    ShuffleQuantileRegressor,
    ShuffleQuantileRegressorCV,
    ShuffleSVC,
    ShuffleSVCCV,
    regularization_path,
)


def alpha_of(case, value):
    return 1 / (value * len(case.y)) if case.loss == "hinge" else value


@pytest.mark.parametrize("shape", [(100, 5), (1500, 8), (200, 600)])
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("loss", ["hinge", "pinball"])
def test_every_point_is_certified(loss, l1_ratio, shape):
    case = make_case(loss, *shape, density=min(1, 10 / shape[1]), l1_ratio=l1_ratio)
    estimator = case.estimator()
    path = regularization_path(estimator, sp.csr_array(case.X), case.y, 4)
    assert not hasattr(estimator, "coef_")
    for value, coef, intercept, gap in zip(
        path.grid, path.coefs, path.intercepts, path.dual_gaps, strict=True
    ):
        point = case.but(alpha=alpha_of(case, value))
        objective = point.objective(coef, intercept)
        assert objective - point.optimum() <= gap + 1e-12
        assert gap <= estimator.tol * max(objective, 1e-2)


@pytest.mark.parametrize(
    "fields", [{}, {"l1_ratio": 0.4}, {"bounds": (0, np.inf)}, {"fit_intercept": False}]
)
@pytest.mark.parametrize("loss", ["hinge", "absolute", "pinball"])
def test_the_grid_starts_at_the_smallest_penalty_that_zeroes_every_weight(loss, fields):
    case = make_case(loss, n=400, **{"l1_ratio": 1.0} | fields)
    case.y = case.y.round()  # ties at the constant model's kink
    path = regularization_path(case.estimator(), case.X, case.y, 3)
    assert not path.coefs[0].any()
    weaker = case.but(alpha=0.97 * alpha_of(case, path.grid[0]))
    assert weaker.fit(tol=1e-9).coef_.any()


@pytest.mark.parametrize(
    ("search", "plain", "name", "loss", "scoring"),
    [
        (ShuffleSVCCV, ShuffleSVC, "C", "hinge", "roc_auc"),
        (ShuffleL1RegressorCV, ShuffleL1Regressor, "alpha", "absolute", "r2"),
        (ShuffleSVCCV, ShuffleSVC, "C", "hinge", None),
        (ShuffleQuantileRegressorCV, ShuffleQuantileRegressor, "alpha", "pinball", None),
    ],
)
def test_search_agrees_with_grid_search(search, plain, name, loss, scoring):
    case, values = make_case(loss, n=201), [0.003, 0.2, 0.03]
    groups, cv = np.arange(201) % 3, GroupKFold(3)
    ours = search(**{f"{name}s": values}, cv=cv, scoring=scoring, tol=1e-10).fit(
        case.X, case.y, groups=groups
    )
    grid = {name: getattr(ours, f"{name}s_")}
    theirs = GridSearchCV(plain(tol=1e-10), grid, cv=cv, scoring=scoring).fit(
        case.X, case.y, groups=groups
    )
    assert_allclose(ours.scores_.mean(axis=0), theirs.cv_results_["mean_test_score"], atol=1e-6)
    assert getattr(ours, f"{name}_") == theirs.best_params_[name]
    assert_allclose(ours.coef_, theirs.best_estimator_.coef_, atol=1e-6)


def test_weights_reach_the_fit_and_the_score():
    case = make_case("absolute", weight=np.random.default_rng(0).lognormal(size=200), alpha=0.01)
    train, test = np.arange(120), np.arange(120, 200)
    search = ShuffleL1RegressorCV([0.01], cv=[(train, test)], refit=False, tol=1e-10)
    search.fit(case.X, case.y, case.weight)
    plain = ShuffleL1Regressor(0.01, tol=1e-10).fit(
        case.X[train], case.y[train], case.weight[train]
    )
    scorer = get_scorer("neg_mean_absolute_error")
    assert_allclose(
        search.scores_, scorer(plain, case.X[test], case.y[test], sample_weight=case.weight[test])
    )
    assert_allclose(search.coef_, plain.coef_, atol=1e-7)


def test_threads_names_and_text_labels():
    X, y = load_wine(return_X_y=True, as_frame=True)
    y = pd.Series(np.array(["a", "b", "c"])[y])
    one = ShuffleSVCCV(4, class_weight="balanced", random_state=0).fit(X, y)
    two = clone(one).set_params(n_jobs=2).fit(X, y)
    assert_array_equal(one.scores_, two.scores_)
    assert one.score(X, y) > 0.95
    assert one.feature_names_in_.tolist() == X.columns.tolist()


@pytest.mark.parametrize("values", [0, [], [-1.0], "many"])
def test_bad_grids(values):
    case = make_case("hinge")
    with pytest.raises(ValueError, match="'Cs' parameter"):
        ShuffleSVCCV(values).fit(case.X, case.y)
    with pytest.raises(ValueError, match="'values' parameter"):
        regularization_path(ShuffleSVC(), case.X, case.y, values)


def mixed_units(loss, seed):
    """The columns that matter are a billion times smaller than the largest."""
    case = make_case(loss, 900, 6, seed)
    noise = np.random.default_rng(seed).normal(size=(900, 2))
    return np.c_[case.X * np.logspace(-3, 0, 6), 1e6 * noise], case.y


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize(
    ("search", "free", "loss"),
    [
        (ShuffleSVCCV(cv=3), ShuffleSVC(1e9), "hinge"),
        (ShuffleL1RegressorCV(cv=3), ShuffleL1Regressor(), "absolute"),
        (ShuffleQuantileRegressorCV(0.9, cv=3), ShuffleQuantileRegressor(0.9), "pinball"),
    ],
)
def test_the_grid_runs_from_the_constant_to_no_penalty(search, free, loss, l1_ratio, seed):
    X, y = mixed_units(loss, seed)
    search = clone(search).set_params(l1_ratio=l1_ratio).fit(X[:600], y[:600])
    free.fit(X[:600], y[:600])
    assert search.score(X[600:], y[600:]) > free.score(X[600:], y[600:]) - 0.02
    grid = search.Cs_ if loss == "hinge" else search.alphas_
    assert np.abs(np.diff(np.log10(grid))).max() <= 0.5
    plain = clone(free).set_params(l1_ratio=l1_ratio)
    first, last = regularization_path(plain, X[:600], y[:600], grid[[0, -1]]).coefs * X.std(axis=0)
    assert np.abs(first).max() < 0.1 * y.std()
    assert_allclose(last, free.coef_ * X.std(axis=0), rtol=0.05, atol=0.05)


def test_the_grid_sees_a_difference_of_columns_and_past_a_fill_value():
    case = make_case("absolute", 400, 1)
    start = np.random.default_rng(1).uniform(0, 1e7, (400, 1))
    X = np.c_[start, start + case.X]
    assert ShuffleL1RegressorCV(cv=2).fit(X, case.y + 9 * case.X[:, 0]).coef_[1] > 8
    X, y = case.X.copy(), case.X[:, 0] > 0
    X[0], y[0] = 1e12, True
    assert ShuffleSVCCV(cv=2).fit(X, y).score(X, y) > 0.97


@pytest.mark.parametrize("weight", [None, np.arange(30) % 3])
@pytest.mark.parametrize("search", [ShuffleQuantileRegressorCV, ShuffleL1RegressorCV])
def test_leaving_one_out(search, weight):
    X = np.random.default_rng(0).normal(size=(30, 3))
    model = search(alphas=4, cv=LeaveOneOut()).fit(
        X, X[:, :2] @ [2, -1] + X[:, 2] ** 3 / 50, weight
    )
    assert_allclose(model.coef_[:2], [2, -1], atol=0.2)


def test_a_scorer_that_takes_no_weights():
    case = make_case("absolute")
    for scoring in ("neg_max_error", lambda model, X, y: model.score(X, y)):
        with pytest.warns(UserWarning, match="does not support sample_weight"):
            model = ShuffleL1RegressorCV(2, scoring=scoring).fit(case.X, case.y, np.arange(200))
        assert model.alpha_ == model.alphas_[1]


def test_score_follows_scoring():
    case, weight = make_case("hinge"), np.arange(200)
    model = ShuffleSVCCV(2, scoring="roc_auc").fit(case.X, case.y)
    expected = roc_auc_score(case.y, model.decision_function(case.X), sample_weight=weight)
    assert model.score(case.X, case.y, weight) == expected
    model = ShuffleSVCCV(2, scoring=lambda model, X, y: -model.score(X, y)).fit(case.X, case.y)
    assert model.score(case.X, case.y) == -np.mean(model.predict(case.X) == case.y)


def test_metadata_reaches_the_splitter_and_the_scorer():
    case, groups, weight = make_case("absolute"), np.arange(200) % 7, np.arange(1.0, 201)
    options = {"alphas": 2, "cv": GroupKFold(3), "scoring": "r2"}
    expected = ShuffleL1RegressorCV(**options).fit(case.X, case.y, weight, groups)
    with config_context(enable_metadata_routing=True):
        options["scoring"] = get_scorer("r2").set_score_request(sample_weight="held_weight")
        model = ShuffleL1RegressorCV(**options).set_fit_request(sample_weight=True)
        metadata = {"groups": groups, "sample_weight": weight, "held_weight": weight}
        make_pipeline(model).fit(case.X, case.y, **metadata)
        score = model.score(case.X, case.y, held_weight=weight)
    assert_array_equal(model.scores_, expected.scores_)
    assert score == expected.score(case.X, case.y, weight)
    with pytest.raises(TypeError, match="held_weight"):
        expected.fit(case.X, case.y, held_weight=weight)


def test_metadata_keeps_its_kind():
    case, seen = make_case("absolute", 20), []
    metadata = {"table": pd.DataFrame({"c": range(20)}), "ragged": [[0] * k for k in range(20)]}

    def metric(y, predictions, table=None, ragged=None):
        seen.append((table.c.tolist(), list(map(len, ragged))))
        return 0.0

    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(metric).set_score_request(table=True, ragged=True)
        ShuffleL1RegressorCV(1, cv=2, scoring=scorer).fit(case.X, case.y, **metadata)
    assert seen == [(list(rows), list(rows)) for rows in (range(10), range(10, 20))]


def test_errors_name_the_fold_and_the_scoring():
    case = make_case("hinge")
    with pytest.raises(ValueError, match=r"one fold.*one class"):
        ShuffleSVCCV(2, cv=KFold(2)).fit(case.X, np.arange(200) > 150)
    with pytest.raises(ValueError, match="'scoring' parameter"):
        ShuffleSVCCV(2, scoring=["accuracy", "f1"]).fit(case.X, case.y)


def test_threads_see_the_callers_configuration():
    case = make_case("hinge")
    with config_context(working_memory=77):
        model = ShuffleSVCCV(2, n_jobs=2, scoring=lambda *_: get_config()["working_memory"])
        assert (model.fit(case.X, case.y).scores_ == 77).all()
