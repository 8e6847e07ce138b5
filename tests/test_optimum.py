"""A numeric tol is a promise."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from oracles import Case, assert_certified, make_case, random_case
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from statsmodels.datasets import engel, stackloss

from shuffleprox import ShuffleL1Regressor, ShuffleQuantileRegressor, ShuffleSVC

# Each of these once stopped short of tol, in a different way.
ONCE_HARD = [12, 411, 1700, 2123, 4945, 6031, 7166, 8746, 14470, 15084, 16281, 19388, 23077]


def check_random(seed, *shape):
    case = random_case(seed, *shape)
    X = sp.csr_array(case.X) if seed % 2 else case.X
    model = case.fit(X, shuffle=["rr", "ss", "ig", "gd"][seed // 2 % 4])
    assert_certified(case, model, slack=1e-8)


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_random_small_problems(first, instruction_set):
    for seed in range(first, first + 50):
        check_random(seed)


@pytest.mark.parametrize("seed", ONCE_HARD)
def test_problems_that_were_once_hard(seed):
    check_random(seed)


@pytest.mark.parametrize("seed", range(30))
def test_random_tall_problems(seed):
    check_random(seed, 3000, 20)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "fields",
    [
        {"loss": "hinge"},
        {"loss": "hinge", "alpha": 1e-6},
        {"loss": "hinge", "alpha": 5e-3, "l1_ratio": 1.0},
        {"loss": "pinball", "alpha": 1e-2, "l1_ratio": 0.5, "bounds": (0, 1)},
        {"loss": "absolute", "alpha": 1e-2, "epsilon": 0.2, "fit_intercept": False},
        {"loss": "absolute"},
    ],
)
def test_wide_problems(fields, layout):
    case = make_case(n=350, d=900, density=0.02, **fields)
    case.X[1] = case.X[0]
    case.X[:, 0] = 100 + case.y % 1
    assert_certified(case, case.fit(layout(case.X)), slack=1e-8)


def test_a_category_with_thousands_of_levels():
    case = make_case("pinball", n=9000, d=2)
    levels = np.arange(9000) % 2100
    case.X = sp.hstack([sp.eye_array(2100, format="csr")[levels], sp.csr_array(case.X)], "csr")
    case.y = case.y + levels % 7
    model = case.fit()
    assert model.dual_gap_ <= 1e-6 * model.objective_
    # At the optimum, each level's rows lie around its fit as the quantile says.
    residual = case.y - model.predict(case.X)
    below, above = (np.bincount(levels, sign * residual > 1e-4) for sign in (-1, 1))
    assert (below <= 0.3 * np.bincount(levels)).all()
    assert (above <= 0.7 * np.bincount(levels)).all()


@pytest.mark.parametrize("C", [0.01, 1, 100])
@pytest.mark.parametrize("name", ["iris", "wine", "digits", "breast_cancer"])
def test_raw_classification_data(name, C):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    model = ShuffleSVC(C, multi_class="ovr", random_state=0).fit(X, y)
    assert (model.dual_gap_ <= 1e-4 * model.objective_).all()
    case = Case(X, np.where(y == model.classes_[-1], 1.0, -1.0), "hinge", 1 / (C * len(y)))
    objective = case.objective(model.coef_[-1], model.intercept_[-1])
    assert objective == pytest.approx(model.objective_[-1], rel=1e-9)
    assert objective - case.optimum() <= model.dual_gap_[-1] + 1e-9 * objective


@pytest.mark.parametrize("alpha", [0, 0.01, 1, 100])
@pytest.mark.parametrize("loss", ["absolute", "pinball"])
def test_raw_diabetes(loss, alpha):
    case = Case(*datasets.load_diabetes(return_X_y=True, scaled=False), loss, alpha, l1_ratio=1.0)
    assert_certified(case, case.fit())


def test_published_coefficients():
    """The figures are those of R's quantreg."""
    data = stackloss.load()
    model = ShuffleL1Regressor().fit(data.exog, data.endog)
    expected = [-39.68985507, 0.83188406, 0.57391304, -0.06086957]
    assert_allclose([model.intercept_, *model.coef_], expected, rtol=1e-7)
    data = engel.load().data
    model = ShuffleQuantileRegressor([0.25, 0.5]).fit(data[["income"]], data["foodexp"])
    assert_allclose(model.intercept_, [95.4835396346, 81.4822474169], rtol=1e-7)
    assert_allclose(model.coef_.ravel(), [0.4741032082, 0.5601805512], rtol=1e-7)


@pytest.mark.parametrize("n", [150, 4000])
def test_l1_gives_exact_zeros_and_bounds_are_met_exactly(n):
    case = make_case("absolute", n=n, d=3, alpha=0.15, l1_ratio=1.0, bounds=(-0.1, np.inf))
    case.y = case.X @ [3, -3, 0] + np.random.default_rng(1).laplace(size=n)
    coef = case.fit().coef_
    assert coef[0] > 2
    assert coef[1:].tolist() == [-0.1, 0]


@pytest.mark.parametrize("d", [30, 300])
def test_many_optima_give_the_one_of_least_norm(d):
    case = make_case("absolute", n=12, d=d)
    case.X = (case.X + 3) * np.logspace(-2, 2, d)
    scale = case.X.std(axis=0)
    standard = (case.X - case.X.mean(axis=0)) / scale
    expected = np.linalg.lstsq(standard, case.y - case.y.mean())[0]
    for X in (case.X, sp.csr_array(case.X)):
        assert_allclose(case.fit(X, tol=1e-10).coef_ * scale, expected, atol=1e-8)


@pytest.mark.parametrize("max_iter", [1, 2, 5, 7])
@pytest.mark.parametrize("shape", [(100, 5), (3000, 20), (300, 2000)])
def test_running_out_of_passes_warns_and_keeps_the_bound(shape, max_iter):
    case = make_case("hinge", *shape, density=0.1, l1_ratio=0.5)
    with pytest.warns(
        ConvergenceWarning, match=r"max_iter=\d+ with a duality gap of .*Raise max_iter"
    ):
        model = case.fit(max_iter=max_iter, tol=1e-9)
    assert model.n_iter_ <= max_iter
    assert model.objective_ == pytest.approx(case.objective(model.coef_, model.intercept_))
    assert model.objective_ - case.fit(tol=1e-7).objective_ <= model.dual_gap_


def test_the_warning_recommends_a_penalty():
    with pytest.warns(ConvergenceWarning, match="alpha > 0"):
        make_case("absolute").fit(max_iter=2)


def test_tol_of_zero_ends_at_rounding_level():
    case = make_case("hinge", n=1000)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = case.fit(tol=0)
    assert model.dual_gap_ < 1e-12
    assert model.n_iter_ < 1000


@pytest.mark.parametrize(
    "options",
    [{"precondition": False}, {"eta0": 1e6}, {"learning_rate": "inverse"}, {"iterate": "average"}],
)
def test_the_path_does_not_change_the_answer(options):
    case = make_case("absolute", n=2000)
    case.X = case.X * np.logspace(0, 8, 5) + 1e4
    assert_certified(case, case.fit(**options), slack=1e-9)
