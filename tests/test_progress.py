"""Callbacks, verbose output, history and its display."""

import io
import signal

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from oracles import make_case
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.datasets import load_wine
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV

from shuffleprox import ConvergenceDisplay, ShuffleSVC, ShuffleSVCCV

X, y = load_wine(return_X_y=True)


class StopAfter(FitCallback):
    def __init__(self, n_tasks):
        self.n_tasks, self.models, self.is_torn_down = n_tasks, [], False

    def setup(self, estimator, context):
        pass

    def on_fit_task_begin(self, estimator, context):
        pass

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        if context.parent is not None:
            self.models.append(fitted_estimator)
        return len(self.models) >= self.n_tasks

    def teardown(self, estimator, context):
        self.is_torn_down = True


@pytest.mark.parametrize(("tol", "n_tasks"), [(None, 3), (1e-9, 1)])
def test_a_callback_can_stop_the_fit(tol, n_tasks):
    case, callback = make_case("absolute", 2000), StopAfter(n_tasks)
    model = case.estimator(tol=tol).set_callbacks(callback).fit(case.X, case.y)
    assert len(callback.models) == n_tasks
    assert callback.is_torn_down
    assert model.n_iter_ <= 3
    assert_allclose(callback.models[-1].predict(case.X), model.predict(case.X))
    assert model.dual_gap_ >= model.objective_ - case.optimum() > 1e-6


@pytest.mark.parametrize("options", [{}, {"tol": None}])
def test_stopping_reaches_every_class(options):
    model = ShuffleSVC(**options).set_callbacks(StopAfter(1)).fit(X, y)
    assert model.n_iter_ <= 4
    assert np.isfinite(model.objective_).all()


@pytest.mark.parametrize(
    "model",
    [
        ShuffleSVC(n_jobs=2),
        ShuffleSVC(tol=None, max_iter=3),
        ShuffleSVCCV(2),
        GridSearchCV(ShuffleSVC(), {"C": [1, 2]}),
    ],
)
def test_progress_bar(model, capsys):
    model.set_callbacks(ProgressBar()).fit(X, y)
    assert "100%" in capsys.readouterr().out


@pytest.mark.parametrize("model", [ShuffleSVC(), ShuffleSVC(n_jobs=2), ShuffleSVCCV(2)])
def test_scores_on_validation_data(model):
    monitor = ScoringMonitor(scoring_val="accuracy")
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_params(multi_class="ovr")
        model.set_callbacks(monitor).fit(X[::2], y[::2], X_val=X[1::2], y_val=y[1::2])
    scores = [entry["accuracy"] for entry in monitor.get_logs(select="most_recent").val_scores]
    assert len(scores) > 3
    assert model.score(X[1::2], y[1::2]) in scores


def test_callbacks_get_the_weights():
    seen, weight = [], np.arange(len(y))

    def metric(y, predictions, sample_weight=None):
        seen.append(sample_weight)
        return 0.0

    monitor = ScoringMonitor(scoring_train={"a": make_scorer(metric)})
    ShuffleSVC(multi_class="ovr").set_callbacks(monitor).fit(X, y, weight)
    assert (n_apart := len(seen)) > 3
    ShuffleSVC().set_callbacks(monitor).fit(X, y, weight)
    assert len(seen) - n_apart >= 3
    assert all(each is weight for each in seen)


def test_verbose(capsys):
    ShuffleSVC().fit(X, y == 0)
    assert capsys.readouterr().out == ""
    model = ShuffleSVC(verbose=1).fit(X, y == 0)
    words = capsys.readouterr().out.splitlines()[-1].split()
    assert words[1::2] == ["passes", "objective", "gap"]
    assert float(words[4]) == pytest.approx(model.objective_[0])


@pytest.mark.parametrize("iterate", [None, "last", "suffix", "average"])
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("shape", [(3000, 5), (300, 1500)])
def test_history_ends_at_the_model_and_changes_no_bit_of_it(shape, l1_ratio, iterate):
    case = make_case("hinge", *shape, density=0.3, l1_ratio=l1_ratio)
    case.X = sp.csr_array(case.X) if l1_ratio else case.X
    options = {} if iterate is None else {"tol": None, "max_iter": 6, "iterate": iterate}
    plain, watched = case.fit(**options), case.fit(record_history=True, **options)
    assert not hasattr(plain, "history_")
    assert_array_equal(watched.coef_, plain.coef_)
    assert (watched.intercept_, watched.n_iter_) == (plain.intercept_, plain.n_iter_)
    history = watched.history_
    assert history["stage"][0] == "shuffle"
    assert (history["objective"][-1], history["gap"][-1]) == (
        *watched.objective_,
        *watched.dual_gap_,
    )
    assert (np.diff(history["passes"]) > 0).all()
    assert (np.diff(history["seconds"]) > 0).all()


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_pausing_for_signals_changes_no_bit():
    case = make_case("pinball", 3000, 150)
    plain, handled = case.fit(), []
    before = signal.signal(signal.SIGALRM, lambda *_: handled.append(True))
    signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-3)
    try:
        paused = case.fit()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert handled
    assert_array_equal(paused.coef_, plain.coef_)


def test_display():
    labels = np.array(["$\\bad$", "_b", "c"])[y]
    model = ShuffleSVC(multi_class="ovr", record_history=True).fit(X, labels)
    display = ConvergenceDisplay.from_estimator(model, x_axis="seconds")
    assert [text.get_text() for text in display.ax_.get_legend().get_texts()] == [
        "rr: $\\bad$",
        "rr: _b",
        "rr: c",
    ]
    assert display.lines_[2].get_ydata()[-1] == model.dual_gap_[2]
    display.figure_.savefig(io.BytesIO())
    with pytest.raises(ValueError, match="record_history=True"):
        ConvergenceDisplay.from_estimator(ShuffleSVC().fit(X, y))
