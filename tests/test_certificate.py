"""The certificate is true whatever model and dual values it is given."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from internals import cold_start, make_rounds
from oracles import extended, make_case, random_case, relabelled

from shuffleprox import _core
from shuffleprox._data.rows import Rows
from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import (
    DRIFT,
    HIGH,
    LOW,
    ROUNDOFF,
    certify,
    new_sums,
    with_multipliers,
)
from shuffleprox._solver.driver import refine
from shuffleprox._solver.implied import implied_bounds
from shuffleprox._solver.interior import InteriorPoint
from shuffleprox._solver.plans import Plan
from shuffleprox._solver.repair import repair
from shuffleprox._solver.working_set import Scan

LAYOUTS = [np.asarray, sp.csr_array]


def solve(case, layout=np.asarray):
    """An optimal model and its dual values."""
    rounds = make_rounds(case, layout, tol=1e-9)
    return refine(rounds, cold_start(rounds))[0].model, rounds.duals.states[0].dual.copy()


def certificates(rounds, model, dual, multipliers=None):
    for is_precise in (False, True):
        update = (np.arange(len(dual)), dual)
        evidence, _ = rounds.duals.scan(Scan(model, np.inf), is_precise, update)
        evidence = with_multipliers(rounds.problem, model, evidence, multipliers)
        yield certify(rounds.problem, model, evidence, rounds.coordinates.leeway)


def lower_bound(case, result):
    """What the certificate claims of the optimum, with its model scored exactly."""
    if result.bound >= result.objective:
        return 0.0
    return case.objective(result.model[:-1].T, result.model[-1], exactly=True) - result.bound


def hostile_duals(dual, rng):
    noise = rng.normal(size=len(dual))
    yield from (dual, 0 * dual, -dual, 3 * dual, (1 + 1e-6) * dual, dual + 1e-7, 1e300 * noise)
    yield from (dual + size * noise for size in (1e-14, 1e-9, 1e-4, 1))
    yield from (np.where(noise > 1, junk, dual) for junk in (np.nan, np.inf))
    yield rng.permutation(dual)


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_hostile_models_and_dual_values(first, instruction_set):
    n_tight = 0
    for seed in range(first, first + 20):
        case, rng, layout = random_case(seed), np.random.default_rng(seed), LAYOUTS[seed % 2]
        (best, dual), rounds = solve(case, layout), make_rounds(case, layout)
        optimum = min(case.optimum(), case.objective(best[:-1], best[-1], exactly=True))
        noise = rng.normal(size=len(best))
        for model in (best, best * (1 + 1e-6 * noise), best + noise, 0 * best, 1e12 * noise):
            for values in hostile_duals(dual, rng):
                for result in certificates(rounds, model, values):
                    claim = lower_bound(case, result)
                    assert claim <= optimum * (1 + 1e-14), seed
                    n_tight += claim > 0.999 * optimum
    assert n_tight > 100  # or it could pass by never claiming anything


@pytest.mark.parametrize("loss", ["squared_hinge", "crammer_singer"])
def test_hostile_values_for_the_other_hinges(loss, instruction_set):
    n_tight = 0
    for seed in range(14):
        case, rng = random_case(seed, 40, 6), np.random.default_rng(seed)
        if len(case.y) < 8:
            continue
        case = relabelled(case, loss, seed)
        rounds = make_rounds(case, LAYOUTS[seed % 2], tol=1e-9)
        best, state = refine(rounds, cold_start(rounds))[0].model, rounds.duals.states[0]
        optimum = min(case.optimum(), case.objective(best[:-1].T, best[-1], exactly=True))
        candidates = list(hostile_duals(state.dual.copy(), rng))
        if flows := getattr(state, "flows", None):
            candidates = [replace(flows, mass=each) for each in hostile_duals(flows.mass, rng)]
            candidates.append(replace(flows, rival=rng.permutation(flows.rival)))
        noise = rng.normal(size=best.shape)
        for model in (best, best * (1 + 1e-6 * noise), best + noise, 1e12 * noise):
            for values in candidates:
                for result in certificates(rounds, model, values):
                    claim = lower_bound(case, result)
                    assert claim <= optimum * (1 + 1e-14), seed
                    n_tight += claim > 0.999 * optimum
    assert n_tight > 50


def test_hostile_values_with_factors_constraints_and_huber():
    n_tight = 0
    for seed in range(30):
        case, rng = extended(random_case(seed, 60, 10), seed), np.random.default_rng(seed)
        rounds = make_rounds(case, LAYOUTS[seed % 2], tol=1e-9)
        best, dual = refine(rounds, cold_start(rounds))[0], rounds.duals.states[0].dual.copy()
        optimum = case.objective(best.model[:-1], best.model[-1], exactly=True)
        pairs = [(values, best.multipliers) for values in hostile_duals(dual, rng)]
        if best.multipliers is not None:
            pairs += [(dual, values) for values in hostile_duals(best.multipliers, rng)]
        allowed = cold_start(rounds)
        for share in (0, 1e-5, 1, -1):
            for pair in pairs:
                model = best.model + share * (allowed - best.model)
                with np.errstate(all="ignore"):
                    results = list(certificates(rounds, model, *pair))
                for claim in (lower_bound(case, result) for result in results):
                    assert claim <= optimum * (1 + 1e-12), seed
                    n_tight += claim > 0.999 * optimum
    assert n_tight > 100


def test_flows_that_need_a_negative_scale_prove_nothing():
    rounds = make_rounds(make_case("crammer_singer"))
    model = np.full((6, 4), 1e6)
    evidence, _ = rounds.duals.scan(Scan(model, np.inf, True), True, None)
    result = certify(rounds.problem, model, evidence, None, -0.1)
    assert result.objective - result.bound <= 1


def hidden_direction(kind, loss, seed, **fields):
    """A problem whose signal lies in a direction that is easy to take for noise, the model that
    uses it, and the same problem without it."""
    rng = np.random.default_rng(seed)
    plain, signal = rng.normal(size=(300, 3)), rng.integers(-50, 50, 300) / 16
    y = signal + 0.3 * rng.normal(size=300)
    case = make_case(loss, **fields).but(y=np.sign(y) if loss == "hinge" else y)
    if kind == "twins":
        X, weights = np.c_[plain, plain[:, 0] + 2.0**-40 * signal], [-(2.0**40), 0, 0, 2.0**40]
    elif kind == "timestamps":
        plain[:, 0] = (1.7e15 + 1e13 * plain[:, 0]).round()
        X, weights = np.c_[plain, plain[:, 0] + 16 * signal], [-1 / 16, 0, 0, 1 / 16]
    elif kind == "tiny":
        X, weights = np.c_[plain, 1e-30 * signal], [0, 0, 0, 1e30]
    else:  # one huge cell, on its own side of the margin
        X, weights = np.c_[plain, signal], [0, 0, 0, 1]
        X[0, -1] = 1e20 * case.y[0]
    return case.but(X=X), np.array(weights, float), case.but(X=plain)


HIDDEN = [
    ("twins", "absolute", {}),
    ("twins", "pinball", {"alpha": 1e-15, "l1_ratio": 1.0}),
    ("twins", "pinball", {"bounds": (-1e13, 1e13)}),
    ("timestamps", "pinball", {}),
    ("timestamps", "absolute", {"alpha": 1e-3}),
    ("timestamps", "hinge", {}),
    ("timestamps", "hinge", {"l1_ratio": 1.0}),
    ("tiny", "absolute", {}),
    ("cell", "hinge", {}),
    ("cell", "hinge", {"l1_ratio": 1.0}),
]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("kind", "loss", "fields"), HIDDEN)
def test_an_optimum_that_ignores_a_direction_proves_nothing(
    kind, loss, fields, layout, instruction_set
):
    for seed in range(3):
        case, weights, without = hidden_direction(kind, loss, seed, **fields)
        model, dual = solve(without)
        model, rival = np.insert(model, 3, 0.0), case.objective(weights, 0, exactly=True)
        assert case.objective(model[:-1], model[-1], exactly=True) > 2 * rival
        rounds = make_rounds(case, layout)
        centre, _ = rounds.start(model)
        sub = rounds.draw(Plan(InteriorPoint(), len(dual), 4), centre)
        piecewise = InteriorPoint().solve(sub, rounds.progress).repair.args[0]
        piecewise.dual[: len(dual)] = dual
        for result in certificates(rounds, model, dual):
            assert lower_bound(case, result) <= rival
            assert lower_bound(case, repair(piecewise, dual, result, rounds.progress)) <= rival


def test_a_model_that_breaks_a_constraint_has_no_objective():
    case = make_case("absolute", bounds=(-1, 1), fit_intercept=False)
    (best, dual), rounds = solve(case), make_rounds(case)
    for position, value in ((0, 1 + 1e-15), (-1, 1e-300)):
        model = best.copy()
        model[position] = value
        assert all(each.objective == np.inf for each in certificates(rounds, model, dual))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_compensated_sums_keep_their_error_bounds(layout, dtype, instruction_set):
    rng, exact = np.random.default_rng(0), np.vectorize(lambda x: Fraction(float(x)))
    X = (rng.normal(size=(150, 11)) * 10 ** rng.uniform(-9, 9, (150, 11))).astype(dtype)
    X, factors, model = np.r_[X, X], rng.normal(size=150), rng.normal(size=12)
    factors = np.r_[factors, -np.nextafter(factors, 0)]  # so that all but the last bits cancel
    rows, A, sums = Rows.of(layout(X)), exact(np.c_[X, np.ones(300)]), new_sums(12, True)
    _core.accumulate_precisely(rows, None, factors, sums)
    error = abs(exact(sums[HIGH]) + exact(sums[LOW]) - exact(factors) @ A).astype(float)
    assert (error <= 3 * ROUNDOFF * sums[DRIFT]).all()
    assert (sums[DRIFT] <= 1e-12 * np.abs(factors) @ abs(A).astype(float)).all()

    model[-1] = -float(A[0, :-1] @ exact(model[:-1]))
    (values,), (sizes,) = rows.multiply_precisely(model[None])
    error = abs(exact(values) - A @ exact(model)).astype(float)
    assert (error <= ROUNDOFF * np.abs(values) + (28 * ROUNDOFF) ** 2 * sizes).all()


@pytest.mark.parametrize("seed", range(20))
def test_implied_bounds_hold_the_optimum(seed, monkeypatch):
    monkeypatch.setattr(tuning, "HUGE_COLUMN", 100)
    rng = np.random.default_rng(seed)
    case = make_case("hinge", 40, 3, seed, l1_ratio=seed % 3 / 2, weight=rng.lognormal(size=40))
    case.X[rng.random(40) < 0.4, 0] = 1e5 * rng.choice([-1, 1])
    (low, high), weights = implied_bounds(make_rounds(case).problem), case.solution()[0]
    assert (low <= weights).all()
    assert (weights <= high).all()
    assert min(-low[0], high[0]) < 0.1


@pytest.mark.parametrize("seed", range(20))
def test_the_gap_of_an_exact_fit_covers_the_rounding_of_its_objective(seed):
    case = make_case("pinball", 300, 4, seed, quantile=0.99)
    case.X = (10 * case.X).round()
    case.y = case.X @ [1.0, -1.0, 3.0, 0.0] + 6  # so the optimum is 0
    model = case.fit()
    assert case.objective(model.coef_, model.intercept_, exactly=True) <= model.dual_gap_
