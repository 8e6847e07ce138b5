"""The multi-class hinge and the squared hinge, against Clarabel and a plain loop."""

import itertools
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hard_problems import generate
from numpy.testing import assert_allclose, assert_array_equal
from oracles import Case, assert_certified, make_case, peak_of, random_case, relabelled
from sklearn import datasets
from sklearn.utils.estimator_checks import check_estimator

from shuffleprox import ShuffleSVC, ShuffleSVCCV, regularization_path, theory
from shuffleprox._solver import policy, tuning
from shuffleprox._solver.joint import systems
from shuffleprox._solver.shape import Shape

LOSSES = ["crammer_singer", "squared_hinge"]
LAYOUTS = [np.asarray, sp.csr_array]
OPTIONS = [
    {},
    {"l1_ratio": 1.0},
    {"l1_ratio": 0.5, "bounds": (-0.2, 0.4)},
    {"bounds": (0.01, np.inf), "fit_intercept": False},
]


@pytest.mark.parametrize("first", range(0, 90, 30))
@pytest.mark.parametrize("loss", LOSSES)
def test_random_problems(loss, first):
    for seed in range(first, first + 30):
        if len((case := random_case(seed, max_columns=20)).y) >= 8:
            case = relabelled(case, loss, seed)
            model = case.fit(LAYOUTS[seed % 2](case.X), tol=[1e-4, 1e-7][seed % 3 == 0])
            assert_certified(case, model)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("loss", LOSSES)
def test_hard_columns(loss, seed):
    case = relabelled(generate(seed, 300, 600)[1].but(alpha=0), loss, seed)
    model = case.fit()
    objective = case.objective(model.coef_, model.intercept_, exactly=True)
    assert objective - case.optimum(whiten=True) <= model.dual_gap_[0] <= 1e-4 * objective


@pytest.mark.parametrize("fill", [-999_999_999, 1e11])
@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine])
def test_fill_values_in_every_class(load, fill):
    """Clarabel fails past 1e5, but from there on a larger fill value hardly moves the optimum."""
    X, y = load(return_X_y=True)
    is_missing = np.random.default_rng(1).random(X.shape) < 0.03
    milder = Case(np.where(is_missing, np.sign(fill) * 1e5, X), y, "crammer_singer", 1 / len(y))
    case = milder.but(X=np.where(is_missing, fill, X))
    model = case.fit()
    objective = case.objective(model.coef_, model.intercept_, exactly=True)
    assert objective == pytest.approx(milder.optimum(), rel=5e-3)
    assert model.dual_gap_[0] <= 1e-4 * objective


@pytest.mark.parametrize("seed", range(3))
def test_a_few_fill_values_do_not_leave_a_constant(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000, 12))
    y, is_missing = (X @ rng.normal(size=(12, 3))).argmax(axis=1), rng.random(X.shape) < 0.001
    model = ShuffleSVC().fit(np.where(is_missing, 999_999_999, X), y)
    milder = Case(np.where(is_missing, 1e4, X), y, "crammer_singer", 1 / len(y))
    assert model.objective_[0] == pytest.approx(milder.optimum(), rel=5e-3)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("C", [1e6, 1e11])
def test_l1_with_one_separable_class_and_a_huge_C(C, fit_intercept):
    X, y = datasets.load_iris(return_X_y=True)
    case = Case(X, y, "crammer_singer", 1 / (C * len(y)), 1.0, fit_intercept=fit_intercept)
    assert_certified(case, case.fit())


@pytest.mark.parametrize("fields", OPTIONS)
@pytest.mark.parametrize("loss", LOSSES)
def test_working_sets(loss, fields):
    case = make_case(loss, 1500 if loss == LOSSES[0] else 6000, 3, n_classes=3, **fields)
    assert_certified(case, case.fit())


@pytest.mark.parametrize("fields", OPTIONS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("loss", LOSSES)
def test_dual_ascent_alone(loss, layout, fields, instruction_set, monkeypatch):
    monkeypatch.setattr(policy, "_ascent_is_cheaper", lambda *_: True)
    monkeypatch.setattr(policy, "_starts_by_ascent", lambda *_: True)
    weight = np.arange(90) % 4 + (np.arange(90) < 11) / 2
    case = make_case(loss, 90, 60, density=0.1, n_classes=11, weight=weight, **fields)
    assert_certified(case, case.fit(layout(case.X)))


@pytest.mark.parametrize("fields", OPTIONS)
@pytest.mark.parametrize("by_rows", [False, True])
def test_both_joint_systems(by_rows, fields, instruction_set, monkeypatch):
    unused = systems.WeightSystem if by_rows else systems.ThresholdSystem
    monkeypatch.setattr(unused, "_invert", lambda _: pytest.fail("the other system was chosen"))
    monkeypatch.setattr(Shape, "prefers_rows", lambda *_: by_rows)
    monkeypatch.setattr(tuning, "MAX_UNSCREENED_COLUMNS", 5)
    monkeypatch.setattr(tuning, "NEW_COLUMNS", 2)
    monkeypatch.setattr(policy, "_starts_by_ascent", lambda *_: False)
    case = make_case("crammer_singer", 40, 30, alpha=0.05, **fields)
    assert_certified(case, case.fit())


@pytest.mark.parametrize("iterate", ["last", "average"])
@pytest.mark.parametrize("fields", OPTIONS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("loss", LOSSES)
def test_algorithm1_is_the_plain_loop(loss, layout, fields, iterate, instruction_set):
    weight = np.random.default_rng(0).lognormal(0, 0.3, 30)
    case = make_case(loss, 30, 9, density=0.5, weight=weight, **fields)
    options = {"tol": None, "precondition": False, "learning_rate": "invsqrt", "eta0": 0.05}
    for shuffle, order in (("ig", range(30)), ("gd", [np.arange(30)])):
        model = case.fit(layout(case.X), shuffle=shuffle, max_iter=3, iterate=iterate, **options)
        expected = case.algorithm1([order] * 3, lambda t: 0.05 / t**0.5, iterate)
        assert_allclose(np.c_[model.coef_, model.intercept_].squeeze(), expected, atol=1e-12)
        assert model.objective_[0] == pytest.approx(case.objective(model.coef_, model.intercept_))


@pytest.mark.parametrize("shuffle", ["rr", "ss", "ig", "gd"])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_automatic_step_survives_long_and_heavy_rows(loss, shuffle):
    case = make_case(loss, 2000, 6, l1_ratio=0.1, weight=1 + 99.0 * (np.arange(2000) == 7))
    case.X[:3] *= 20
    model = case.fit(tol=None, shuffle=shuffle, max_iter=400 if shuffle == "gd" else 30)
    assert model.objective_[0] < 1.15 * case.fit().objective_[0]


@pytest.mark.parametrize("shuffle", ["rr", "gd"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("loss", LOSSES)
def test_a_stream_nears_the_fit_and_survives_a_pickle(loss, layout, shuffle):
    case = make_case(loss, 8000, 6)
    case.X = case.X * np.logspace(0, 3, 6) + 50
    model = case.estimator(shuffle=shuffle)
    for rows in np.array_split(np.arange(8000), 160 if shuffle == "gd" else 20):
        model.partial_fit(layout(case.X[rows]), case.y[rows], classes=np.unique(case.y))
        model = pickle.loads(pickle.dumps(model))
    assert case.objective(model.coef_, model.intercept_) < 1.2 * case.fit().objective_[0]


def test_a_class_between_two_others_is_found():
    y = np.arange(600) % 5
    X = y[:, None] + 0.2 * np.random.default_rng(0).normal(size=(600, 1))
    joint, apart = (ShuffleSVC(multi_class=kind).fit(X, y) for kind in ("auto", "ovr"))
    assert joint.score(X, y) > 0.97 > 0.8 > apart.score(X, y)
    assert joint.objective_.shape == joint.dual_gap_.shape == (1,)
    assert (joint.coef_.shape, apart.objective_.shape) == ((5, 1), (5,))
    assert abs(joint.intercept_.sum()) < 1e-12


def test_the_lipschitz_constant_is_the_length_of_a_step():
    X, options = np.array([[3.0, 4.0]]), {"tol": None, "precondition": False, "eta0": 1.0}
    model = ShuffleSVC(1e99, **options).partial_fit(X, [0], classes=[0, 1, 2])
    length = np.linalg.norm(np.c_[model.coef_, model.intercept_])
    assert theory.lipschitz_constant(X, "crammer_singer") == pytest.approx(length)


def test_two_classes_give_the_binary_problem():
    case = make_case("hinge")
    assert_array_equal(case.fit(multi_class="crammer_singer").coef_, case.fit().coef_)


def test_the_squared_hinge_has_no_joint_form():
    model = ShuffleSVC(loss="squared_hinge", multi_class="crammer_singer")
    with pytest.raises(ValueError, match="needs loss='hinge'"):
        model.fit(*datasets.load_iris(return_X_y=True))


@pytest.mark.parametrize("shares", [[0.3, 0.3, 0.4], [0.1, 0.7, 0.2]])
def test_noise_gives_a_constant_and_a_warning_whose_remedy_works(shares):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 4000, p=shares)
    X = rng.normal(size=(4000, 3)) + 0.03 * y[:, None]
    with pytest.warns(UserWarning, match="Most rows tie.*squared_hinge"):
        model = ShuffleSVC().fit(X, y)
    assert not model.coef_.any()
    assert model.objective_[0] == pytest.approx(min(1, 2 * np.mean(y != 1)))
    assert (model.predict(X) == np.argmax(shares)).all()
    with pytest.warns(UserWarning, match="Use loss='squared_hinge', a larger C"):
        ShuffleSVC(class_weight="balanced").fit(X, y)
    with warnings.catch_warnings(action="error"):
        assert ShuffleSVC(loss="squared_hinge").fit(X, y).coef_.all()


def test_a_class_without_weight_is_left_out():
    case = make_case("crammer_singer", n_classes=5)
    kept = case.y != 2
    model = ShuffleSVC(tol=1e-9).fit(case.X, case.y, sample_weight=1.0 * kept)
    expected = ShuffleSVC(tol=1e-9).fit(case.X[kept], case.y[kept])
    assert_allclose(np.delete(model.coef_, 2, axis=0), expected.coef_, atol=1e-5)
    assert_array_equal(model.predict(case.X), expected.predict(case.X))
    assert abs(model.intercept_.sum()) < 1e-12


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("loss", LOSSES)
def test_paths_and_searches(loss, l1_ratio):
    case = make_case(loss, 150, 4, l1_ratio=l1_ratio)
    path = regularization_path(case.estimator(), case.X, case.y, 4)
    assert path.coefs[0].any() == (l1_ratio == 0)
    assert path.coefs[1].any()
    for C, coef, intercept, gap in zip(
        path.grid, path.coefs, path.intercepts, path.dual_gaps, strict=True
    ):
        point = case.but(alpha=1 / (150 * C))
        assert point.objective(coef, intercept) - point.optimum() <= gap[0] + 1e-11 <= 1e-4
    search = ShuffleSVCCV(4, loss=case.estimator().loss, l1_ratio=l1_ratio, cv=2)
    assert_certified(case.but(alpha=1 / (150 * search.fit(case.X, case.y).C_)), search)


@pytest.mark.parametrize("fields", [{}, *OPTIONS[2:]])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_classes_against_the_rest_share_their_sweeps(loss, layout, fields, monkeypatch):
    monkeypatch.setattr(policy, "_starts_by_ascent", lambda *_: True)
    monkeypatch.setattr(tuning, "LEAST_SHARED_HINGES", 3)
    case = make_case("crammer_singer", 80, 40, density=0.2, n_classes=5, **fields)
    weight = (case.y != 1) * (1.0 + np.arange(80) % 3)
    model = ShuffleSVC(loss=loss, multi_class="ovr", record_history=True, **fields)
    model.fit(layout(case.X), case.y, weight)
    for k in (0, 4):
        y, alpha = np.where(case.y == k, 1.0, -1.0), 1 / weight.sum()
        own = Case(case.X, y, loss, alpha, weight=weight, **fields)
        objective = own.objective(model.coef_[k], model.intercept_[k])
        assert objective - own.optimum() - 1e-11 <= model.dual_gap_[k] <= 1e-4 * objective
    assert model.history_["gap"][0] < 0.2 * model.history_["objective"][0]  # before its own round


def test_memory_follows_the_active_classes():
    rng, y = np.random.default_rng(0), np.arange(40_000) % 250
    X = rng.normal(size=(250, 32))[y] + 0.7 * rng.normal(size=(40_000, 32))
    model, peak = peak_of(lambda: ShuffleSVC(tol=1e-2).fit(X, y))
    assert model.dual_gap_[0] <= 1e-2 * model.objective_[0]
    assert peak < 8 * 40_000 * 250 / 2  # half of a table with every row and class


def test_memory_is_a_few_tables_if_the_rivals_are_all_alike():
    rng = np.random.default_rng(0)
    y = np.arange(20_000) % 500
    columns = np.c_[y, rng.integers(500, 520, 20_000)].ravel()
    X = sp.csr_array((np.ones(40_000), columns, np.arange(0, 40_001, 2)))
    model, peak = peak_of(lambda: ShuffleSVC(tol=1e-2).fit(X[::2] + X[1::2], y[::2]))
    assert model.dual_gap_[0] <= 1e-2 * model.objective_[0]
    assert peak < 8 * 10_000 * 250 * 4


@pytest.mark.parametrize(("dtype", "order"), list(itertools.product(["float32", "int16"], "CF")))
def test_any_array_gives_the_same_joint_model(dtype, order):
    X, y = datasets.load_digits(n_class=4, return_X_y=True)
    expected, model = (ShuffleSVC().fit(each, y) for each in (X, X.astype(dtype, order=order)))
    assert model.objective_ == pytest.approx(expected.objective_, rel=2e-4)


@pytest.mark.parametrize("column", ["price", "timestamp"])
def test_words_beside_one_raw_column_take_few_passes(column):
    rng = np.random.default_rng(0)
    y = np.arange(600) % 10
    words = (rng.zipf(1.3, (600, 20)) + (rng.random((600, 20)) < 0.2) * y[:, None] * 50) % 5000
    X = sp.csr_array((np.ones(words.size), (np.arange(words.size) // 20, words.ravel())))
    raw = rng.lognormal(10, 1, 600) if column == "price" else 1.7e9 + 3e7 * rng.random(600)
    model = ShuffleSVC().fit(sp.hstack([X, raw[:, None]]), y)
    assert model.n_iter_ < 400
    assert model.objective_ <= ShuffleSVC().fit(X, y).objective_ * (1 + 1e-4)


def test_dual_ascent_may_finish_a_tight_fit():
    X, y = datasets.load_digits(return_X_y=True)
    with pytest.warns(UserWarning, match="Most rows tie"):
        assert ShuffleSVC(1e-3, l1_ratio=1, tol=1e-7).fit(X[:400], y[:400]).n_iter_ < 200


@pytest.mark.parametrize("options", [{"positive": True}, {"l1_ratio": 1.0}])
def test_intercepts_sum_to_0_after_algorithm1(options):
    X, y = datasets.load_wine(return_X_y=True)
    alone = ShuffleSVC(tol=None, max_iter=5, **options).fit(X, y)
    streamed = ShuffleSVC(**options).partial_fit(X, y, classes=[0, 1, 2])
    assert_allclose([alone.intercept_.sum(), streamed.intercept_.sum()], 0, atol=1e-10)


def test_a_class_without_weight_keeps_to_the_constraints():
    options = {"fit_intercept": False, "class_weight": {1: 0}, "bounds": (0.1, None)}
    model = ShuffleSVC(**options).fit(*datasets.load_digits(n_class=4, return_X_y=True))
    assert_array_equal(model.intercept_, [0, -2, 0, 0])
    assert model.coef_.min() == 0.1


def test_small_scores_that_rank_well_get_no_warning():
    X, y = datasets.make_blobs(300, centers=4, random_state=0)
    with warnings.catch_warnings(action="error"):
        assert ShuffleSVC(1e-6).fit(X, y).score(X, y) > 0.6


def test_the_squared_hinge_passes_the_estimator_checks():
    check_estimator(ShuffleSVC(loss="squared_hinge"), on_skip=None)
