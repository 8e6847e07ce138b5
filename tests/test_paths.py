"""Regularisation paths and cross-validation."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import make_case
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold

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
