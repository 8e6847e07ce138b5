"""Each release's own pickles, from pickles/make.py, must open whole."""

import pickle
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import shuffleprox

RELEASES = {path.stem: path for path in (Path(__file__).parent / "pickles").glob("*.pickle")}


@pytest.fixture(params=sorted(RELEASES))
def stored(request):
    return pickle.loads(RELEASES[request.param].read_bytes())


def test_this_release_has_its_pickles():
    assert {"0.1.0", shuffleprox.__version__} <= set(RELEASES)


def test_all_six_estimators_predict_as_they_did(stored):
    assert len({type(model) for model, *_ in stored}) == 6
    for model, X, _, predictions, names in stored:
        assert all(hasattr(model, name) for name in names if not name.startswith("_"))
        if is_classifier(model):
            assert_array_equal(model.predict(X), predictions)
        else:
            assert_allclose(model.predict(X), predictions, rtol=1e-12)


def test_streams_go_on_from_where_they_were(stored):
    streams = [each for each in stored if hasattr(each[0], "partial_fit")]
    assert len(streams) == 12
    for model, X, y, *_ in streams:
        before = deepcopy(model)
        model.partial_fit(X[:24], y[:24])
        assert not np.array_equal(model.coef_, before.coef_)
        assert model.score(X, y) > before.score(X, y) - 0.05


def test_they_fit_again(stored):
    for model, X, y, *_ in stored:
        assert clone(model).fit(X, y).score(X, y) == model.fit(X, y).score(X, y) > 0.6
