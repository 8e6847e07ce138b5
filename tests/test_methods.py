"""Each method reaches the optimum alone, in a bounded number of passes."""

import numpy as np
import pytest
import scipy.sparse as sp
from internals import cold_start, make_rounds
from numpy.testing import assert_allclose
from oracles import assert_certified, make_case

from shuffleprox._data.rows import Rows
from shuffleprox._solver import policy, sparse_system, systems, tuning
from shuffleprox._solver.ascent import DualAscent
from shuffleprox._solver.interior import InteriorPoint
from shuffleprox._solver.multipliers import Multipliers
from shuffleprox._solver.plans import Plan
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.subproblem import Outcome, Status

PENALISED = {
    "svm": {"loss": "hinge"},
    "elastic net": {"loss": "hinge", "alpha": 5e-3, "l1_ratio": 0.5},
    "lasso": {"loss": "absolute", "alpha": 1e-2, "l1_ratio": 1.0},
    "tube": {"loss": "absolute", "alpha": 1e-2, "epsilon": 0.3, "fit_intercept": False},
    "bounds": {"loss": "pinball", "alpha": 1e-2, "bounds": (-0.2, 0.5)},
}
PROBLEMS = PENALISED | {
    "median": {"loss": "absolute"},
    "tail": {"loss": "pinball", "quantile": 0.98},
}


@pytest.fixture(params=[np.asarray, sp.csr_array], ids=["dense", "csr"])
def layout(request):
    return request.param


def one_round(case, layout, method, tol, max_passes=10_000):
    """On all the rows, from a model of zeros."""
    rounds = make_rounds(case, layout, tol, max_passes)
    centre, _ = rounds.start(cold_start(rounds))
    sub = rounds.draw(Plan(method, len(case.y), case.X.shape[1] + 1), centre)
    return method.solve(sub, rounds.progress), rounds.progress.passes


def forbid(monkeypatch, *methods):
    for method in methods:
        monkeypatch.setattr(method, "solve", lambda self, *_: pytest.fail(f"{self} was called"))


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize(
    ("method", "tol", "most_passes"), [(InteriorPoint(), 1e-9, 25), (Multipliers(100), 1e-4, 70)]
)
def test_second_order_methods(method, tol, most_passes, name, layout, instruction_set):
    case = make_case(n=1000, d=6, density=0.6, **PROBLEMS[name])
    outcome, passes = one_round(case, layout, method, tol)
    assert outcome.status == Status.SOLVED
    assert passes <= most_passes
    assert case.objective(outcome.model[:-1], outcome.model[-1]) <= case.optimum() * (1 + tol)


@pytest.mark.parametrize("method", [InteriorPoint(), Multipliers(100)])
def test_a_method_says_when_it_ran_out_of_passes(method):
    outcome, passes = one_round(make_case("hinge", 1000), np.asarray, method, 1e-9, max_passes=5)
    assert (outcome.status, passes) == (Status.ITERATION_LIMIT, 4)


@pytest.mark.parametrize("name", PENALISED)
def test_dual_ascent(name, layout, instruction_set, monkeypatch):
    forbid(monkeypatch, InteriorPoint, Multipliers)
    monkeypatch.setattr(policy, "_ascent_is_cheaper", lambda *_: True)
    case = make_case(n=200, d=500, density=0.03, **PENALISED[name])
    model = case.fit(layout(case.X), tol=1e-4)
    assert_certified(case, model)
    assert model.n_iter_ <= (1500 if name == "lasso" else 150)


def test_multipliers_finish_a_tall_svm_on_samples(layout, instruction_set, monkeypatch):
    forbid(monkeypatch, InteriorPoint, DualAscent)
    monkeypatch.setattr(policy, "_exact_is_better", lambda *_: False)
    case = make_case("hinge", 30_000, 8)
    model = case.fit(layout(case.X))
    assert model.n_iter_ <= 25
    rival = case.solution(hint=model.decision_function(case.X) - case.y)
    assert_certified(case, model, case.objective(*rival))
    assert model.objective_ == pytest.approx(case.objective(*rival), rel=1e-4)


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("fails", [False, True])
def test_interior_points_on_samples(name, fails, instruction_set, monkeypatch):
    """Alone, and after multipliers that fail."""

    def fail(self, sub, progress):
        return Outcome(Status.SINGULAR, sub.centre.model, sub.working.dual)

    forbid(monkeypatch, DualAscent)
    monkeypatch.setattr(Multipliers, "solve", fail)
    monkeypatch.setattr(Multipliers, "supports", lambda *_: fails)
    case = make_case(n=30_000, **PROBLEMS[name])
    model = case.fit()
    assert model.n_iter_ <= 40
    rival = case.solution(hint=case.X @ np.ravel(model.coef_) + model.intercept_ - case.y)
    assert_certified(case, model, case.objective(*rival))


@pytest.mark.parametrize("seed", range(6))
def test_a_lying_method_gets_no_false_certificate(seed, monkeypatch):
    rng, solve = np.random.default_rng(seed), InteriorPoint.solve

    def lie(self, sub, progress):
        outcome = solve(self, sub, progress)
        return outcome._replace(status=Status.SOLVED, model=outcome.model * rng.uniform(0.5, 0.9))

    monkeypatch.setattr(InteriorPoint, "solve", lie)
    case = make_case(n=100, **list(PROBLEMS.values())[seed])
    with pytest.warns(match="no more progress"):
        model = case.fit()
    assert model.objective_ - model.dual_gap_ <= case.optimum()
    assert model.n_iter_ < 200


@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("kind", ["Column", "Sparse", "Row"])
def test_linear_systems(kind, has_intercept, instruction_set):
    rng = np.random.default_rng(0)
    X = np.c_[np.eye(9)[rng.integers(9, size=60)], rng.normal(size=(60, 4))]
    chosen, scaling, push = rng.integers(60, size=50), rng.lognormal(size=50), rng.normal(size=50)
    diagonal, right = np.r_[rng.lognormal(size=13), 1e-9], rng.normal(size=14)
    A = np.c_[X[chosen], np.ones(50)][:, : 13 + has_intercept]
    size = A.shape[1]
    matrix = np.diag(diagonal[:size]) + (A.T * scaling) @ A
    expected = np.linalg.solve(matrix, right[:size] - A.T @ (scaling * push))
    for layout in (sp.csr_array, np.asarray):
        arguments = (Rows.of(layout(X)), chosen, has_intercept, Progress(1000))
        system = getattr(sparse_system if kind == "Sparse" else systems, f"{kind}System")(
            *arguments
        )
        assert system.factor(scaling, diagonal)
        move, change = system.solve(right, push)
        assert_allclose(move, np.r_[expected, 0][:14], atol=1e-7)
        assert_allclose(change, scaling * (A @ expected + push), atol=1e-7)


def test_interior_points_with_conjugate_gradients(monkeypatch):
    monkeypatch.setattr(tuning, "NARROW_COLUMNS", 4)
    monkeypatch.setattr(tuning, "DEAR_FACTOR_SIZE", 8)
    monkeypatch.setattr(sparse_system, "can_factor", lambda _: False)
    monkeypatch.setattr(systems.ColumnSystem, "_invert", lambda _: pytest.fail("it factored"))
    case = make_case("absolute", n=150, d=20, density=0.1)
    assert_certified(case, case.fit(sp.csr_array(case.X)))


@pytest.mark.parametrize("name", ["svm", "median", "lasso"])
@pytest.mark.parametrize("rise", [0.0, 1.0])
def test_the_policy_ends_a_fit_that_gains_nothing_within_its_memory(name, rise):
    shape = make_rounds(make_case(**PROBLEMS[name])).shape
    shape = shape._replace(n_rows=10**7, max_rows=10**5, max_rows_in_place=10**5)
    report = policy.Report(*[0] * len(policy.Report._fields))._replace(
        n_columns=5, n_missed=50, objective=1, best_objective=1, gap=0.1, goal=1e-6, rise=rise
    )
    plan, n_rounds = policy.first_plan(shape, False), 0
    while plan is not None:
        assert plan.size <= shape.max_rows
        assert not policy.is_finished(plan, report, shape)
        assert policy.is_accepted(plan, report, shape) == (rise == 0)
        assert (n_rounds := n_rounds + 1) <= 15
        plan = policy.next_plan(plan, report._replace(n_drawn=plan.size), shape)
