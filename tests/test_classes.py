"""Classes whose rows all have weight 0."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, load_iris
from sklearn.ensemble import BaggingClassifier

from shuffleprox import ShuffleSVC, ShuffleSVCCV, regularization_path

X, y = load_iris(return_X_y=True)
FAR = np.random.default_rng(0).normal(size=(2000, 64)) * np.logspace(-2, 6, 2000)[:, None]
OPTIONS = [{}, {"l1_ratio": 1}, {"fit_intercept": False}, {"tol": None, "max_iter": 5}]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("weighted", [[0], [2], [1, 2], [0, 2]])
def test_they_stay_in_classes_and_are_never_predicted(weighted, options):
    model = ShuffleSVC(**options).fit(X, y, np.isin(y, weighted))
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.objective_.shape == model.dual_gap_.shape == model.intercept_.shape == (3,)
    assert set(model.predict(np.r_[X, FAR[:, :4]])) == set(weighted)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("label", [False, True])
def test_one_of_two_classes(label, options):
    model = ShuffleSVC(class_weight={not label: 0}, **options).fit(X, y == 1)
    assert model.classes_.tolist() == [False, True]
    assert (model.predict(FAR[:, :4]) == label).all()
    assert model.objective_ == 0
    model = ShuffleSVC(**options).partial_fit(X, y == 1, [False, True], (y == 1) == label)
    assert (model.predict(FAR[:, :4]) == label).all()


@pytest.mark.parametrize("weighted", [[1, 8], [0, 3, 5, 9]])
def test_the_others_get_the_model_that_they_would_alone(weighted):
    X, y = load_digits(return_X_y=True)
    kept = np.isin(y, weighted)
    model, alone = ShuffleSVC(tol=1e-9).fit(X, y, kept), ShuffleSVC(tol=1e-9).fit(X[kept], y[kept])
    assert_allclose(model.coef_[weighted][-len(alone.coef_) :], alone.coef_, atol=1e-6)
    assert_array_equal(model.predict(np.r_[X, FAR]), alone.predict(np.r_[X, FAR]))


def test_calibration_and_bagging():
    model = CalibratedClassifierCV(ShuffleSVC(class_weight={0: 0, 1: 1, 2: 1})).fit(X, y)
    assert model.score(X[50:], y[50:]) > 0.8
    rows = [[0], [1], [2], [3], [4], [9]]
    assert (
        BaggingClassifier(ShuffleSVC(), random_state=0).fit(rows, [0] * 5 + [1]).predict([[0]]) == 0
    )
    few = slice(47, 150, 3)
    bag = BaggingClassifier(ShuffleSVC(), 20, random_state=0).fit(X[few], y[few])
    assert bag.decision_function(X).shape == (150, 3)


@pytest.mark.parametrize("refit", [True, False])
def test_searches_and_paths(refit):
    model = ShuffleSVCCV(4, refit=refit).fit(X, y, y > 0)
    assert set(model.predict(X)) == {1, 2}
    assert regularization_path(ShuffleSVC(), X, y, 2, sample_weight=y > 0).coefs.shape == (2, 3, 4)


def test_a_stream_takes_a_class_up_once_it_has_weight():
    model = ShuffleSVC(random_state=0, warm_start=True)
    for _ in range(5):
        model.partial_fit(X, y, [0, 1, 2], y > 0)
    assert set(model.predict(np.r_[X, FAR[:, :4]])) == {1, 2}
    assert set(model.fit(X, y, y > 0).partial_fit(X[50:], y[50:]).predict(X)) == {1, 2}
    for _ in range(30):
        model.partial_fit(X, y)
    assert model.score(X[:50], y[:50]) > 0.95
