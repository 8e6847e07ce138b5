"""minimize, prox and theory."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from oracles import make_case

from shuffleprox import minimize, prox, schedule, theory


def visits(**options):
    seen = []

    def subgradient(x, i):
        seen.append(i)
        return -np.ones_like(x)

    return seen, minimize(subgradient, [0.0], 4, **{"n_steps": 10, "step": lambda t: 1.0} | options)


@pytest.mark.parametrize("shuffle", ["rr", "ss", "ig", "gd", "iid", "grab"])
@pytest.mark.parametrize("learning_rate", ["linear", "invsqrt"])
def test_same_iterates_as_the_compiled_path(shuffle, learning_rate):
    case = make_case("absolute", n=40, alpha=0.05, l1_ratio=0.5, fit_intercept=False)
    n_steps = 3 if shuffle == "gd" else 120
    result = minimize(
        lambda w, i: np.sign(case.X[i] @ w - case.y[i]) * case.X[i],
        np.zeros(5),
        40,
        prox=prox.elastic_net(0.05, 0.5),
        shuffle=shuffle,
        n_steps=n_steps,
        step=schedule(learning_rate, 0.1, n_steps),
        random_state=7,
    )
    options = {"tol": None, "max_iter": 3, "precondition": False, "eta0": 0.1, "random_state": 7}
    for iterate, x in (
        ("last", result.x),
        ("suffix", result.x_suffix),
        ("average", result.x_average),
    ):
        model = case.fit(shuffle=shuffle, learning_rate=learning_rate, iterate=iterate, **options)
        assert_allclose(model.coef_, x, atol=1e-12)


def test_a_partial_last_epoch():
    seen, result = visits(shuffle="ig", objective=lambda x: x[0])
    assert seen == [0, 1, 2, 3, 0, 1, 2, 3, 0, 1]
    assert (result.x, result.x_suffix, result.x_average) == (10, 8.5, 5.5)
    assert result.history.tolist() == [4, 8, 10]
    assert (result.nit, result.n_epochs, result.fun, result.success) == (10, 3, 10, True)
    assert visits(n_steps=3)[1].x_suffix == 2


def test_own_and_iid_orders():
    assert visits(shuffle=[3, 3, 0, 1])[0] == [3, 3, 0, 1] * 2 + [3, 3]
    assert visits(shuffle=iter([2] * 99))[0] == [2] * 10
    seen = np.reshape(visits(shuffle="iid", n_steps=400, random_state=0)[0], (100, 4))
    assert set(seen.ravel()) == {0, 1, 2, 3}
    assert any(len(set(epoch)) < 4 for epoch in seen)


def test_each_callable_is_called_once_a_step_and_x0_is_taken_as_given():
    steps, etas = [], []
    _, result = visits(
        n_steps=3,
        step=lambda t: steps.append(t) or 1 / t,
        prox=lambda v, eta: etas.append(eta) or v + 10,
    )
    assert (steps, etas) == ([1, 2, 3], [1, 1 / 2, 1 / 3])
    assert result.x == pytest.approx(30 + 11 / 6)


def test_a_callback_can_stop_the_run():
    _, result = visits(n_steps=100, callback=lambda so_far: so_far.n_epochs == 2)
    assert (result.nit, result.x, result.x_suffix, result.success) == (8, 8, 6.5, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prox": lambda v, eta: np.zeros(2)}, r"prox returned shape \(2,\) at step 1"),
        ({"prox": lambda v, eta: v if v < 3 else v * np.nan}, "prox returned NaN .* step 3"),
        ({"step": lambda t: np.nan}, "step returned nan at step 1"),
        ({"step": lambda t: np.ones(2)}, "step returned .* at step 1"),
        ({"objective": lambda x: np.nan}, "objective returned NaN .* step 4"),
        ({"shuffle": [0, 1]}, "holds 2 indices"),
        ({"shuffle": [0, 1, 2, 4]}, "from 0 to 3"),
        ({"shuffle": True}, "'iid'"),
        ({"n_steps": 0}, "'n_steps'"),
    ],
)
def test_faults_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        visits(**options)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda v: v.astype(np.float32),
        lambda v: v.astype(">f8"),
        lambda v: np.repeat(v, 2, axis=1)[:, ::2],
    ],
)
def test_callables_may_return_any_array(form):
    x0 = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    options = {"n_steps": 3, "step": lambda t: np.float32(0.5), "prox": lambda v, eta: form(v + 1)}
    result = minimize(lambda x, i: form(x), x0, 2, **options)
    assert_allclose(result.x, x0 / 8 + 1.75)
    assert_allclose(x0.ravel(), np.arange(6))


def test_a_scalar_iterate_and_integer_steps():
    assert minimize(lambda x, i: -1, 0, 2, n_steps=5, step=lambda t: t).x == 15


def test_a_callable_that_reshapes_x():
    def subgradient(x, i):
        x.resize((2, 2), refcheck=False)
        return np.ones(4)

    assert_allclose(minimize(subgradient, np.zeros(4), 2, n_steps=6, step=lambda t: 1.0).x, -6)


def test_operators_on_matrices_and_huge_values():
    assert_allclose(prox.l2_ball()([1e200, 1e200], 1.0), 0.5**0.5)
    assert_allclose(
        prox.group_lasso([[0, 1]])(np.array([[3, 1], [4, 1]]).T, 2.5), [[1.5, 2], [1, 1]]
    )


def test_overflow_is_named():
    with pytest.raises(ValueError, match="overflowed at step 2"):
        minimize(lambda x, i: [1e308], [0.0], 2, n_steps=5, step=lambda t: 1.0)
    for shuffle in ("rr", "gd"):
        with pytest.raises(ValueError, match="subgradient returned NaN or infinity at step 1"):
            minimize(lambda x, i: x + np.inf, [0.0], 2, shuffle=shuffle, n_steps=5, step=float)


def test_a_bad_subgradient_is_named():
    with pytest.raises(ValueError, match=r"subgradient returned shape \(\) at step 1"):
        minimize(lambda x, i: 1.0, np.zeros(2), 3, n_steps=1, step=lambda t: 1)


def inside(is_inside):
    return lambda x: 0.0 if is_inside(x) else np.inf


OPERATORS = [
    (prox.l1(0.7), lambda x: 0.7 * np.abs(x).sum()),
    (prox.squared_l2(0.7), lambda x: 0.35 * x @ x),
    (prox.elastic_net(2, 0.25), lambda x: 0.5 * np.abs(x).sum() + 0.75 * x @ x),
    (
        prox.group_lasso([[0, 3], [1, 2, 5]], 1.5),
        lambda x: 1.5 * (np.hypot(x[0], x[3]) + np.linalg.norm(x[[1, 2, 5]])),
    ),
    (prox.box(-0.5, np.arange(6)), inside(lambda x: ((x >= -0.5) & (x <= np.arange(6))).all())),
    (prox.l2_ball(1.5), inside(lambda x: np.linalg.norm(x) <= 1.5 + 1e-12)),
    (prox.l1_ball(1.5), inside(lambda x: np.abs(x).sum() <= 1.5 + 1e-12)),
    (prox.simplex(2), inside(lambda x: x.min() >= 0 and abs(x.sum() - 2) < 1e-12)),
]


@pytest.mark.parametrize(("operator", "psi"), OPERATORS)
def test_prox_meets_its_optimality_condition(operator, psi):
    """x is the prox of v exactly when (v - x) / eta is a subgradient of psi at x."""
    rng = np.random.default_rng(0)
    for _ in range(60):
        v, eta = rng.normal(size=6).round(1) * rng.choice([0, 0.1, 1, 5]), rng.lognormal()
        given = v.copy()
        x = operator(v, eta)
        assert (v == given).all()
        assert psi(x) < np.inf
        for distance in np.repeat([1e-3, 0.1, 3], 10):
            near = x + distance * rng.normal(size=6)
            for z in (near, operator(near, 1e-9)):
                assert psi(z) >= psi(x) + (v - x) @ (z - x) / eta - 1e-10


def test_rates():
    n, K, G, D, mu = 16, 81, 2, 3, 0.5
    assert theory.rate("ig", n, K, G, D) == theory.rate("gd", n, K, G, D) == pytest.approx(6 / 9)
    assert theory.rate("rr", n, K, G, D) == pytest.approx(6 / 18)
    assert theory.rate("ss", n, K, G, D) == pytest.approx(6 / 4)
    assert theory.rate("ss", n, K, G, D, constrained=True) == pytest.approx(6 / 9)
    assert theory.rate("gd", n, K, G, D, mu) == pytest.approx(4.5 / 81**2 + 8 / 81)
    assert theory.rate("rr", n, K, G, D, mu) == pytest.approx(4.5 / 1296**2 + 8 / 324)
    assert theory.rate("ss", n, K, G, D, mu) == pytest.approx(4.5 / 1296**2 + 8 / 36 + 8 / 16)
    assert theory.lower_bound(n, K) == pytest.approx(1 / 18)
    assert theory.lower_bound(n, K, strongly_convex=True) == pytest.approx(1 / 1296)
    assert theory.rate("gd", [1, 2], K).shape == (2,)
    orders = ("rr", "ss", "ig", "gd")
    assert [theory.exponent(order) for order in orders] == [-0.5, -0.25, -0.5, -0.5]
    assert [theory.exponent(order, True) for order in orders] == [-1, -0.5, -1, -1]
    for order in ("iid", "grab"):
        with pytest.raises(ValueError, match="do not cover"):
            theory.rate(order, n, K)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_lipschitz_constant(layout):
    X, weight = make_case("pinball", density=0.5).X, np.arange(200.0)
    each = 0.8 * weight / weight.mean() * np.linalg.norm(np.c_[X, np.ones(200)], axis=1)
    found = theory.lipschitz_constant(layout(X), "pinball", quantile=0.2, sample_weight=weight)
    assert found == pytest.approx(np.sqrt(np.mean(each**2)))
