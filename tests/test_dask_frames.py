"""Dask collections whose rows come in another order each time, or change."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import accuracy_score

from shuffleprox import (
    ShuffleL1Regressor,
    ShuffleL1RegressorCV,
    ShuffleQuantileRegressor,
    ShuffleSVC,
)

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.normal(size=(900, 9)), columns=list("abcdefghi"))
FRAME = FRAME.assign(
    y=2 * FRAME.a - FRAME.b + 0.1 * rng.normal(size=900),
    k=rng.integers(30, size=900),
    w=rng.integers(3, size=900),
)
COLUMNS = ["a", "b"]
OTHER = dd.from_pandas(pd.DataFrame({"k": range(30), "z": 1}), npartitions=3)
REORDERINGS = {
    "set_index": lambda frame: frame.set_index("k"),
    "sort_values": lambda frame: frame.sort_values("k"),
    "merge": lambda frame: frame.merge(OTHER, on="k"),
    "random": lambda frame: frame.map_partitions(lambda part: part.sample(frac=1)),
}


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def lazy(frame=FRAME):
    return dd.from_pandas(frame, npartitions=3)


@pytest.mark.parametrize("scheduler", ["synchronous", "threads"])
@pytest.mark.parametrize("name", REORDERINGS)
def test_reordered_frames_give_the_model_and_the_score_of_the_rows(name, scheduler):
    frame, expected = REORDERINGS[name](lazy()), ShuffleL1Regressor()
    expected.fit(FRAME[COLUMNS], FRAME.y, FRAME.w)
    with dask.config.set(scheduler=scheduler):
        model = ShuffleL1Regressor().fit(frame[COLUMNS], frame.y, frame.w)
        score = model.score(frame[COLUMNS], frame.y, frame.w)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-7)
    assert score == pytest.approx(expected.score(FRAME[COLUMNS], FRAME.y, FRAME.w))


def test_repeated_rows_and_text_labels_in_a_random_order():
    coarse = FRAME[COLUMNS].round().assign(y=np.where(FRAME.y > 0, "up", "down"))
    frame = REORDERINGS["random"](lazy(coarse))
    model = ShuffleSVC(tol=1e-8).fit(frame[COLUMNS], frame.y)
    expected = ShuffleSVC(tol=1e-8).fit(coarse[COLUMNS], coarse.y)
    assert model.objective_ == pytest.approx(expected.objective_, rel=1e-7)
    accuracy = accuracy_score(coarse.y, model.predict(coarse[COLUMNS]))
    assert model.score(frame[COLUMNS], frame.y) == accuracy


@pytest.mark.parametrize("name", REORDERINGS)
def test_targets_computed_apart_are_refused(name):
    frame = REORDERINGS[name](lazy())
    model = ShuffleL1Regressor().fit(FRAME[COLUMNS], FRAME.y)
    for call in (model.score, model.fit):
        with pytest.raises(ValueError, match="cannot be aligned"):
            call(frame[COLUMNS], frame.y.compute().to_numpy())
        with pytest.raises(ValueError, match="cannot be aligned"):
            call(frame[COLUMNS].compute(), frame.y)


@pytest.mark.parametrize("name", ["set_index", "sort_values", "merge"])
def test_arrays_made_from_a_shuffled_frame(name):
    frame = REORDERINGS[name](lazy())
    model = ShuffleL1Regressor().fit(frame[COLUMNS].values, frame.y.values)
    assert_allclose(model.coef_, [2, -1], atol=0.02)


def test_an_order_that_unique_keys_fix_suits_local_targets():
    frame = lazy().sort_values("c")
    model = ShuffleL1Regressor().fit(frame[COLUMNS], FRAME.sort_values("c").y)
    assert_allclose(model.coef_, [2, -1], atol=0.02)


@pytest.mark.parametrize("form", [lambda y: y, lambda y: dd.from_pandas(y, 2, sort=False)])
def test_the_same_index_in_another_order_is_refused(form):
    shuffled = FRAME.sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="same index in different orders"):
        ShuffleL1Regressor().fit(lazy(shuffled[COLUMNS]), form(shuffled.y))  # which sorts X


@pytest.mark.parametrize("change", ["one cell", "one target", "length"])
@pytest.mark.parametrize("options", [{}, {"tol": None, "max_iter": 1}])
def test_data_that_change_are_refused(change, options):
    calls = iter(range(10**9))  # Dask must be able to pickle it

    def drift(part):
        if change == "length":
            return part[next(calls) // 3 :]
        part = part.copy()
        part.iloc[-1, -1 if change == "one target" else 0] += 1e-9 * next(calls)
        return part

    frame = lazy(FRAME[[*COLUMNS, "y"]]).map_partitions(drift, meta=FRAME[[*COLUMNS, "y"]][:0])
    with pytest.raises(ValueError, match="differ from one computation to the next"):
        ShuffleL1Regressor(**options).fit(frame[COLUMNS], frame.y)


@pytest.mark.parametrize("model", [ShuffleL1Regressor(), ShuffleQuantileRegressor([0.2, 0.7])])
def test_fused_partitions_and_unknown_sizes(model, tmp_path):
    dd.from_pandas(FRAME, npartitions=8).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    X = frame[COLUMNS].fillna(0)
    assert X.optimize().npartitions < X.npartitions
    model.fit(X, frame.y)
    assert_allclose(model.predict(X).compute(), model.predict(FRAME[COLUMNS]))
    assert model.score(X, frame.y) == pytest.approx(model.score(FRAME[COLUMNS], FRAME.y))
    X, y = da.from_array(FRAME[COLUMNS].to_numpy(), 200), da.from_array(FRAME.y.to_numpy(), 200)
    X, y = X[y > 0], y[y > 0]
    assert model.fit(X, y).score(X, y) == pytest.approx(model.score(*dask.compute(X, y)))


@pytest.mark.parametrize(("n_blocks", "shuffle"), [(6, "rr"), (6, "ss"), (20, "rr")])
def test_algorithm_1_is_as_good_on_sorted_blocks(n_blocks, shuffle):
    X = np.random.default_rng(0).normal(size=(24_000, 5))
    X = X[np.argsort(X[:, 0] + X[::-1, 1] / 2)]
    model, y = ShuffleSVC(tol=None, max_iter=2, shuffle=shuffle, random_state=0), np.arange(24_000)
    expected = model.fit(X, y > 12_000).objective_
    model.fit(da.from_array(X, (24_000 // n_blocks, -1)), y > 12_000)
    assert model.objective_ == pytest.approx(expected, rel=3e-3)


def test_slices_of_a_frame_and_a_lazy_y_in_a_fixed_order():
    frame, rows = lazy().loc[100:700], FRAME.loc[100:700]
    model = ShuffleL1Regressor().fit(rows[COLUMNS], frame.y, frame.w)
    assert_allclose(model.coef_, [2, -1], atol=0.03)
    assert_allclose(model.predict(frame[COLUMNS]).compute(), model.predict(rows[COLUMNS]))


def test_what_needs_rows_in_memory_says_so():
    search = ShuffleL1RegressorCV(2, scoring="r2").fit(FRAME[COLUMNS], FRAME.y)
    with pytest.raises(TypeError, match="does not take Dask"):
        search.score(lazy()[COLUMNS], lazy().y)
    with pytest.raises(TypeError, match="in memory"):
        ShuffleL1Regressor().partial_fit(lazy()[COLUMNS], lazy().y)
