"""Plots of F - F*."""

import time

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import make_case

from shuffleprox import ConvergenceDisplay, ShuffleQuantileRegressorCV, ShuffleSVC
from shuffleprox._solver import solve

CASE = make_case("pinball")
MODEL = CASE.estimator(tol=None, max_iter=6, learning_rate="invsqrt")


@pytest.fixture(autouse=True)
def _close():
    yield
    plt.close("all")


def test_curves_are_medians_of_the_distance_from_the_optimum():
    display = ConvergenceDisplay.from_orders(MODEL, CASE.X, CASE.y, ["rr", "gd", "grab"], seeds=3)
    assert (display.ax_.get_xscale(), display.ax_.get_yscale()) == ("log", "log")
    assert [line.get_label() for line in display.lines_] == ["rr", "gd", "grab"]
    assert len(display.bands_) == 2
    for line in display.lines_:
        options = MODEL.get_params() | {"shuffle": line.get_label()}
        models = [type(MODEL)(**options | {"random_state": seed}) for seed in range(3)]
        objectives = [model.fit(CASE.X, CASE.y).objective_ for model in models]
        assert_allclose(line.get_xdata(), np.arange(1, 7))
        assert line.get_ydata()[-1] == pytest.approx(np.median(objectives) - CASE.optimum())
    seconds = display.plot(x_axis="seconds").lines_[0].get_xdata()
    assert (np.diff(seconds) > 0).all()
    assert not hasattr(MODEL, "coef_")


@pytest.mark.parametrize(
    ("kind", "expected"), [("convex", [-0.5, -0.25]), ("strongly convex", [-1, -0.5])]
)
def test_the_papers_slopes(kind, expected):
    orders = ["rr", "ss", "iid", "gd"]
    display = ConvergenceDisplay.from_orders(MODEL, CASE.X, CASE.y, orders, seeds=1, slopes=kind)
    assert_allclose(
        [np.polyfit(*np.log(line.get_data()), 1)[0] for line in display.slopes_], expected
    )
    assert display.slopes_[0].get_label().endswith("for rr, gd")


def test_a_given_optimum_and_a_found_one():
    given = ConvergenceDisplay.from_estimator(MODEL, CASE.X, CASE.y, optimum=0.25)
    assert_allclose(given.lines_[0].get_ydata(), given.history["objective"] - 0.25)
    assert_allclose(
        ConvergenceDisplay.from_estimator(MODEL, CASE.X, CASE.y).optimum, CASE.optimum()
    )
    search = ShuffleQuantileRegressorCV(
        0.3, alphas=[0.01, 0.1], tol=None, max_iter=5, random_state=0
    )
    optimum = CASE.but(alpha=search.fit(CASE.X, CASE.y).alpha_, l1_ratio=search.l1_ratio).optimum()
    assert_allclose(ConvergenceDisplay.from_estimator(search, CASE.X, CASE.y).optimum, optimum)


def test_bands_stay_above_zero():
    history = ConvergenceDisplay.from_orders(MODEL, CASE.X, CASE.y, "iid").history
    display = ConvergenceDisplay(history, optimum=np.quantile(history["objective"], 0.2)).plot()
    assert min(path.vertices[:, 1].min() for path in display.bands_[0].get_paths()) > 0


def test_a_class_without_weight_has_no_curve():
    case, model = make_case("crammer_singer"), ShuffleSVC(multi_class="ovr", max_iter=30)
    weight = 1.0 * (case.y != 1)
    display = ConvergenceDisplay.from_orders(model, case.X, case.y, "rr", sample_weight=weight)
    assert [line.get_label() for line in display.lines_] == ["rr: 0", "rr: 2", "rr: 3"]
    assert all(0 < line.get_ydata()[-1] < 0.02 for line in display.lines_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"orders": ["sorted"]}, "'shuffle'"),
        ({"orders": []}, "at least one"),
        ({"seeds": 0}, "'seeds'"),
        ({"optimum": [1, 2]}, "optimum must be"),
        ({"slopes": True}, "slopes must be"),
        ({"slopes": "convex", "y_axis": "objective"}, "need y_axis"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        ConvergenceDisplay.from_orders(MODEL, CASE.X, CASE.y, **options)


def test_seconds_leave_out_the_scoring(monkeypatch):
    clock, evaluate = [0.0], solve.evaluate

    def slow(*arguments):
        clock[0] += 1.0
        return evaluate(*arguments)

    monkeypatch.setattr(solve, "evaluate", slow)
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    assert not CASE.fit(tol=None, max_iter=4, record_history=True).history_["seconds"].any()
    assert clock[0] == 4
