"""Dask collections reach the same certified optimum."""

import os
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from oracles import Case, assert_certified, extended, make_case

from shuffleprox import ShuffleL1Regressor, ShuffleQuantileRegressor, ShuffleSVC
from shuffleprox._data.distributed import DaskDataset
from shuffleprox._solver.working_set import Duals

CHUNKS = (700, 0, 1, 2299, 1000)


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def sorted_case(loss, n=4000, **fields):
    case = make_case(loss, n, **fields)
    order = np.argsort(case.y, kind="stable")
    return case.but(X=case.X[order] * np.logspace(0, 4, case.X.shape[1]) + 5, y=case.y[order])


@pytest.mark.parametrize(
    "kinds", [["delta"], ["factor"], ["delta", "factor", "constraints"]], ids=str
)
@pytest.mark.parametrize("loss", ["hinge", "absolute"])
def test_factors_constraints_and_huber(loss, kinds):
    case = extended(sorted_case(loss), 4, kinds)
    model = case.estimator().fit(da.from_array(case.X, (CHUNKS, -1)), da.from_array(case.y, 1500))
    assert_certified(case, model, slack=1e-9)


def test_the_other_orders():
    case = sorted_case("absolute")
    X, y = da.from_array(case.X, (CHUNKS, -1)), da.from_array(case.y, 1500)
    assert_certified(case, case.estimator(shuffle="grab").fit(X, y), slack=1e-9)
    model = case.estimator(shuffle="iid", tol=None, max_iter=5).fit(X, y)
    assert model.objective_ < 1.01 * case.optimum()
    with pytest.raises(ValueError, match="needs rows in memory"):
        model.set_params(shuffle="grab").fit(X, y)


@pytest.mark.parametrize("form", ["dense", "csr", "unknown sizes", "split columns", "frame"])
@pytest.mark.parametrize("loss", ["hinge", "absolute", "pinball"])
def test_sorted_uneven_and_empty_blocks(loss, form):
    case = sorted_case(
        loss, weight=np.arange(4000.0) % 3, alpha=1e-3 * (loss != "absolute"), l1_ratio=0.5
    )
    X = da.from_array(case.X, (CHUNKS, -1))
    X = {
        "dense": X,
        "csr": X.map_blocks(sp.csr_array),
        "unknown sizes": X[X[:, 0] < np.inf],
        "split columns": X.rechunk((900, 2)),
        "frame": dd.from_pandas(pd.DataFrame(case.X), npartitions=3),
    }[form]
    model = case.estimator().fit(X, da.from_array(case.y, 1500), da.from_array(case.weight, 333))
    assert_certified(case, model, slack=1e-9)
    predictions = model.predict(X)
    assert isinstance(predictions, da.Array)
    assert_allclose(predictions.compute(), model.predict(case.X), atol=1e-9)


def test_frames_with_names_text_labels_and_class_weights():
    case = make_case("absolute", 900)
    frame = pd.DataFrame(case.X, columns=list("abcde"))
    labels = pd.Series(np.array(["01", "b", "c"])[np.digitize(case.y, [0, 1])]).sort_values()
    frame = frame.iloc[labels.index].reset_index(drop=True)
    labels = labels.reset_index(drop=True)
    options = {"class_weight": "balanced", "tol": 1e-9}
    expected = ShuffleSVC(**options).fit(frame, labels)
    X = dd.from_pandas(frame, npartitions=4)
    model = ShuffleSVC(n_jobs=2, **options).fit(X, dd.from_pandas(labels, npartitions=3))
    assert model.classes_.tolist() == ["01", "b", "c"]
    assert model.feature_names_in_.tolist() == list("abcde")
    assert_allclose(model.coef_, expected.coef_, atol=1e-4)
    assert_array_equal(model.predict(X).compute(), model.predict(frame))
    assert_allclose(model.decision_function(X).compute(), model.decision_function(frame))


def test_wide_sparse_blocks_and_local_targets():
    case = make_case("hinge", 1500, 3000, density=0.005)
    X = da.from_array(case.X, (400, -1)).map_blocks(sp.csr_array)
    assert_certified(case, case.fit(X), case.fit(tol=1e-8).objective_[0])


@pytest.mark.parametrize("shuffle", ["rr", "ss", "ig", "gd"])
def test_algorithm_1_across_blocks(shuffle):
    case = make_case("absolute", 4000)
    options = {"tol": None, "max_iter": 8, "shuffle": shuffle, "iterate": "suffix"}
    if shuffle in ("ig", "gd"):
        options |= {"precondition": False, "eta0": 0.01}
    model, local = case.fit(da.from_array(case.X, (CHUNKS, -1)), **options), case.fit(**options)
    assert model.objective_ == pytest.approx(
        local.objective_, rel=1e-9 if shuffle in ("ig", "gd") else 1e-3
    )


@pytest.mark.parametrize("problem", ["smooth", "tied classes", "tied targets", "tied l1"])
def test_the_driver_holds_a_bounded_number_of_rows(problem, monkeypatch):
    n, sizes, draw = 300_000, [], Duals.draw
    monkeypatch.setattr(DaskDataset, "copy_budget", 2e6)

    def counted(*arguments):
        working = draw(*arguments)
        sizes.append(len(working.chosen))
        return working

    monkeypatch.setattr(Duals, "draw", counted)
    case = sorted_case("hinge" if problem in ("tied classes", "tied l1") else "absolute", n)
    if problem == "tied targets":
        case.y = case.y * (np.arange(n) % 5 == 0)
    elif problem != "smooth":
        case = case.but(
            y=np.where(np.arange(n) % 7, -1.0, 1.0), l1_ratio=float(problem == "tied l1")
        )
    model = case.fit(da.from_array(case.X, (50_000, -1)))
    assert max(sizes) < 12_000
    assert len(sizes) <= 8
    assert_certified(case, model, case.fit().objective_, slack=1e-9)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("loss", ["crammer_singer", "squared_hinge"])
@pytest.mark.parametrize("budget", [1e6, 64e6])
def test_the_other_hinges(loss, l1_ratio, budget, monkeypatch):
    monkeypatch.setattr(DaskDataset, "copy_budget", budget)
    case = sorted_case(loss, 30_000, l1_ratio=l1_ratio, weight=np.arange(30_000.0) % 3)
    model = case.fit(da.from_array(case.X, ((7000, 0, 1, 22_999), -1)))
    assert_certified(case, model, case.fit().objective_[0], slack=1e-9)


@pytest.mark.parametrize("signal", [0.0, 0.3, 0.45])
def test_more_rows_tie_between_classes_than_can_be_drawn(signal, monkeypatch):
    monkeypatch.setattr(DaskDataset, "copy_budget", 2e6)
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(30_000, 4)), np.arange(30_000.0) % 3
    scores = signal * X @ rng.normal(size=(4, 5)) + np.linspace(0, 4 * signal, 5)
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    case = Case(X, y, "crammer_singer", 1 / len(y), weight=weight)
    model = case.fit(da.from_array(X, (10_000, -1)))
    assert_certified(case, model, case.fit().objective_[0], slack=1e-9)
    assert model.n_iter_ < 40


@pytest.mark.parametrize("seed", [5, 16, 24])
def test_a_sample_that_lacks_a_rare_dummy_s_curvature(seed, monkeypatch):
    monkeypatch.setattr(DaskDataset, "copy_budget", 1e6)
    rng = np.random.default_rng(seed)
    shares = np.geomspace(1, 1e-3, 12)
    X = np.c_[
        np.eye(12)[rng.choice(12, 30_000, p=shares / shares.sum())], rng.normal(size=(30_000, 5))
    ]
    y = np.where((X @ rng.normal(size=(17, 10))).argmax(axis=1) == 0, 1.0, -1.0)
    case = Case(X, y, "squared_hinge", 1e-3 / len(y), 1.0, fit_intercept=False)
    model = case.fit(da.from_array(X, (10_000, -1)))
    assert_certified(case, model, case.fit().objective_[0], slack=1e-9)


@pytest.mark.parametrize("options", [{}, {"tol": None, "max_iter": 3}], ids=["certified", "alone"])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_classes_against_the_rest_share_their_reads(loss, options):
    case, reads = make_case("crammer_singer", 3000, n_classes=12), []
    X = da.from_array(case.X, (1500, -1)).map_blocks(lambda x: reads.append(1) or x, meta=case.X)
    model = ShuffleSVC(loss=loss, multi_class="ovr", random_state=0, **options)
    alone = model.fit(X, case.y == 3).coef_[0]
    n_alone, reads[:] = len(reads), []
    together = model.fit(X, case.y).coef_
    assert len(reads) < 4 * n_alone
    assert_array_equal(together[3], alone)
    assert_array_equal(model.set_params(n_jobs=3).fit(X, case.y).coef_, together)


def test_a_failure_in_a_shared_pass_ends_the_fit():
    case, reads = make_case("crammer_singer", 3000), []

    def read(block):
        reads.append(1)
        if len(reads) > 5:
            raise OSError("gone")
        return block

    with pytest.raises(OSError, match="gone"):
        ShuffleSVC(multi_class="ovr").fit(
            da.from_array(case.X).map_blocks(read, meta=case.X), case.y
        )


def test_bad_blocks_give_the_usual_errors():
    case = make_case("absolute")
    X, y = da.from_array(case.X, (50, -1)), da.from_array(case.y, 70)
    with pytest.raises(ValueError, match="X contains NaN"):
        ShuffleL1Regressor().fit(da.where(case.X[170, 2] == X, np.nan, X), y)
    with pytest.raises(ValueError, match="y contains NaN"):
        ShuffleL1Regressor().fit(X, da.where(y == case.y[170], np.nan, y))
    with pytest.raises(ValueError, match="200 rows and y has 199"):
        ShuffleL1Regressor().fit(X, y[1:])
    with pytest.raises(ValueError, match="one class"):
        ShuffleSVC().fit(X, y > 1e9)
    with pytest.raises(ValueError, match="3 features"):
        ShuffleL1Regressor().fit(X, y).predict(X[:, :3])


@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_other_schedulers(scheduler):
    case = make_case("pinball", 250)
    with dask.config.set(
        {
            "scheduler": scheduler,
            "multiprocessing.context": "fork" if sys.platform == "linux" else "spawn",
            "num_workers": 2,
        }
    ):
        model = ShuffleQuantileRegressor(0.3).fit(da.from_array(case.X, (125, -1)), case.y)
    assert_certified(case, model)


def test_a_worker_killed_in_mid_fit_costs_only_time(monkeypatch):
    case, draw, killed = sorted_case("absolute", 20_000), Duals.draw, []
    with Client(
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    ) as client:

        def draw_after_a_death(*arguments):
            if not killed:
                killed.append(max(client.has_what().items(), key=lambda item: len(item[1]))[0])
                with pytest.raises(OSError, match=r"(?i)closed|reset"):
                    client.run(os._exit, 1, workers=killed)
            return draw(*arguments)

        X, y = client.persist([da.from_array(case.X, (2500, -1)), da.from_array(case.y, 3000)])
        monkeypatch.setattr(Duals, "draw", draw_after_a_death)
        with dask.config.set(scheduler=client):
            model = case.estimator().fit(X, y)
        client.cluster.close()
    assert killed
    assert_certified(case, model, case.fit(tol=1e-9).objective_, slack=1e-9)
