"""What `summary` shows, and what it refuses or warns of."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from panels import balanced, make_panel
from sklearn.exceptions import NotFittedError
from test_summary import METHODS, make_data, summarise

from shuffleprox import (
    ShuffleL1Regressor,
    ShuffleQuantileRegressor,
    ShuffleQuantileRegressorCV,
    ShuffleSVC,
    summary,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
NAMES = ["<b>size</b>", "$a_$ & b", "two\nlines"]
X, y = make_data()


def test_the_table_the_frame_and_the_plot():
    found = pickle.loads(
        pickle.dumps(summarise(pd.DataFrame(X, columns=NAMES), y, [0.75, 0.25], level=0.9))
    )
    assert found.names == ["intercept", *NAMES]
    assert str(found).count(f"{found.stderr[1, 2]:.4g}") == 1
    assert all(
        text in str(found) for text in ("Quantile 0.25", "95%", "<b>size</b>", r"two\nlines")
    )
    html = found._repr_html_()
    assert "&lt;b&gt;size" in html
    assert "<b>" not in html
    line = found.to_frame().loc[0.25, NAMES[1]]
    assert line[["coef", "pvalue", "high"]].tolist() == [
        found.coef[1, 2],
        found.pvalues[1, 2],
        found.conf_int[1, 2, 1],
    ]
    axes = found.plot()
    axes[0].figure.canvas.draw()
    assert [ax.get_title() for ax in axes] == found.names
    assert_array_equal(axes[1].lines[0].get_xydata(), np.c_[[0.25, 0.75], found.coef[::-1, 1]])
    assert axes[1].collections[0].get_paths()[0].vertices[:, 1].max() == found.conf_int[:, 1].max()
    plt.close("all")


def test_one_quantile_with_no_intercept():
    found = summarise(X, y, fit_intercept=False)
    assert found.names == ["x0", "x1", "x2"] == found.to_frame().index.tolist()
    assert (found.conf_int.shape, found.cov.shape) == ((3, 2), (3, 3))
    assert_allclose(found.cov.diagonal(), found.stderr**2)
    assert found.plot("x1", plt.subplots()[1])[0].get_title() == "x1"
    plt.close("all")
    with pytest.raises(ValueError, match="two quantiles"):
        found.test_equal_slopes()
    with pytest.raises(ValueError, match="'x7'"):
        found.plot("x7")


def test_the_bootstrap_shows_its_progress(capsys):
    summary(ShuffleQuantileRegressor().fit(X, y).set_params(verbose=1), X, y, se="boot", n_boot=30)
    lines = capsys.readouterr().out.splitlines()
    assert (len(lines), lines[-1]) == (10, "bootstrap  30 of 30 fits")


@pytest.mark.parametrize("se", METHODS)
def test_collinear_columns_are_named_and_spoil_no_others(se):
    with pytest.warns(UserWarning, match=r"NaN: 'intercept', 'x2', 'x3', 'x4'\."):
        found = summarise(np.c_[X, 1 - X[:, 2], np.zeros(600)], y, se=se)
    assert np.isnan([found.stderr[[0, 3, 4, 5]], found.pvalues[[0, 3, 4, 5]]]).all()
    assert_allclose(found.stderr[1:3], summarise(X, y, se=se).stderr[1:3], 1e-6)
    assert "collinear" in str(found)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ShuffleQuantileRegressor(alpha=0.01), "alpha=0"),
        (ShuffleQuantileRegressorCV(alphas=[0.1, 0.01]), "alpha=0"),
        (ShuffleL1Regressor(epsilon=0.1), "epsilon=0"),
        (ShuffleL1Regressor(positive=True), "constraints"),
        (ShuffleL1Regressor(bounds=(None, 9)), "constraints"),
        (ShuffleL1Regressor(tol=None, max_iter=5), "not converged"),
    ],
)
def test_models_without_errors(model, message):
    with pytest.raises(ValueError, match=message):
        summary(model.fit(X, y), X, y)


def test_a_huge_target_does_not_hide_other_data():
    spoilt = np.r_[1e12, y[1:]]
    model = ShuffleQuantileRegressor().fit(X, spoilt)
    assert_allclose(summary(model, X, spoilt).stderr, summarise(X, y).stderr, 0.05)
    with pytest.raises(ValueError, match="not the data"):
        summary(model, X[:, ::-1], spoilt)


def test_other_models():
    with pytest.raises(TypeError, match="ShuffleSVC"):
        summary(ShuffleSVC().fit(X, y > 2), X, y)
    with pytest.raises(NotFittedError):
        summary(ShuffleL1Regressor(), X, y)
    with pytest.raises(ValueError, match="Use fit"):
        summary(ShuffleL1Regressor().fit(X, y).partial_fit(X, y), X, y)
    with pytest.raises(ValueError, match="not the data"):
        summary(ShuffleQuantileRegressor().fit(X, y).set_params(quantile=0.2), X, y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": y[::-1]}, "not the data"),
        ({"X": X[:-1], "y": y[:-1]}, "not the data"),
        ({"sample_weight": 1 + np.arange(600) % 2}, "not the data"),
        ({"X": X[:, :2]}, "features"),
        ({"se": "hc3"}, "'se' parameter"),
        ({"level": 95}, "'level' parameter"),
        ({"n_boot": 1}, "'n_boot' parameter"),
        ({"se": "iid", "groups": np.arange(600)}, "With groups, use"),
        ({"groups": np.zeros(600)}, "only one cluster"),
        ({"groups": np.zeros(5)}, "groups has 5"),
        ({"groups": np.zeros((600, 2))}, "one label for each row"),
        ({"groups": [None, *["a"] * 599]}, "none missing"),
        ({"groups": np.r_[np.nan, 1:600]}, "none missing"),
        ({"sample_weight": 1.5, "weight_type": "frequency"}, "whole numbers"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        summary(ShuffleQuantileRegressor().fit(X, y), **{"X": X, "y": y} | arguments)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((X, y), {"groups": np.arange(600) % 6}, "only 6 clusters"),
        ((X, y), {"quantile": 0.003, "se": "ker"}, "beyond quantile 0.003"),
        ((np.c_[X, np.r_[1e4, 1:600]], y), {"se": "boot"}, "'x3' rest on fewer than 3 rows"),
        (
            (np.c_[X, np.arange(600) < 20], y),
            {"groups": np.arange(600) // 20},
            "'x3' .* 3 clusters",
        ),
        ((X.round(), y.round()), {"se": "ker"}, "Many rows tie"),
        (make_panel(balanced(210, 5)[:1]), {}, "Use se='ker'"),
        ((np.c_[X, np.arange(600) < 20], y), {"quantile": 0.9, "se": "ker"}, "'x3': too few rows"),
        ((X[:, 1:2], y - y.mean()), {"fit_intercept": False}, "differ between se='nid' and 'ker'"),
    ],
)
def test_warnings_also_stand_under_the_table(data, options, message):
    with pytest.warns(UserWarning, match=message) as caught:
        found = summarise(*data, **options)
    assert str(caught[0].message) in str(found)


@pytest.mark.parametrize("se", METHODS)
def test_data_that_hold_no_error(se):
    with pytest.raises(ValueError, match="tie at quantile"):
        summarise(X, np.where(np.arange(600) % 10, 0, y), se=se)
    with pytest.raises(ValueError, match="exactly"):
        summarise(X, X.sum(axis=1), se=se)
    with pytest.raises(ValueError, match="more than 3 rows"):
        summarise(X[:3, :2], y[:3], se=se)


def test_too_many_differences_to_test():
    with pytest.raises(ValueError, match="fewer names"):
        summarise(X, y, [0.5, 0.5]).test_equal_slopes()
