"""Standard errors, against quantreg's, the plain formulas and simulations."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import peak_of
from panels import balanced, highs, make_panel
from scipy import stats
from statsmodels.datasets import engel

from shuffleprox import ShuffleL1Regressor, ShuffleQuantileRegressor, summary
from shuffleprox._data import blocks
from shuffleprox._inference.bootstrap import Bootstrap
from shuffleprox._inference.fit import Fit
from shuffleprox._inference.terms import Terms

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
METHODS = ["nid", "ker", "iid", "boot"]


def summarise(X, y, quantile=0.5, sample_weight=None, fit_intercept=True, **options):
    model = ShuffleQuantileRegressor(quantile, fit_intercept=fit_intercept).fit(X, y, sample_weight)
    return summary(model, X, y, sample_weight=sample_weight, **{"n_boot": 20} | options)


def make_data(n=600, seed=0):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.uniform(0, 2, n), rng.normal(size=n), rng.random(n) < 0.3]
    return X, X.sum(axis=1) + (0.5 + X[:, 0]) * rng.standard_t(3, n)


def engel_data():
    frame = engel.load_pandas().data
    return frame[["income"]], frame.foodexp


def plain_covariance(X, y, quantile, se, weight=None, groups=None):
    """The sandwich as it is written down, with the intercept first."""
    n, z = len(y), stats.norm.ppf(quantile)
    h = n ** (-1 / 3) * (
        stats.norm.ppf(0.975) ** 2 * 1.5 * stats.norm.pdf(z) ** 2 / (2 * z**2 + 1)
    ) ** (1 / 3)
    fits = [ShuffleQuantileRegressor(quantile + step).fit(X, y, weight) for step in (0, -h, h)]
    scale = np.ones(n) if weight is None else weight
    A = np.c_[np.ones(n), sp.csr_array(X).toarray()] * scale[:, None]
    fitted, low, high = (scale * fit.predict(X) for fit in fits)
    u = scale * y - fitted
    c = (stats.norm.ppf(quantile + h) - stats.norm.ppf(quantile - h)) * min(
        u.std(ddof=1), stats.iqr(u) / 1.34
    )
    density = (
        stats.norm.pdf(u / c) / c if se == "ker" else np.maximum(2 * h / (high - low - 1e-8), 0)
    )
    middle = quantile * (1 - quantile) * A.T @ A
    if groups is not None:
        scores = A * (quantile - (u < 1e-7))[:, None]
        sums = np.array([scores[groups == each].sum(axis=0) for each in np.unique(groups)])
        middle = sums.T @ sums
    bread = np.linalg.inv((A.T * density) @ A)
    return bread @ middle @ bread


@pytest.mark.parametrize("unit", [1, 1e-12, 1e12])
def test_quantregs_errors_on_engel(unit):
    """The figures are those of R's quantreg 6.1."""
    X, y = engel_data()
    assert_allclose(summarise(X, y * unit, 0.1).stderr / unit, [29.39767880, 0.04024016767], 1e-6)
    for se, expected in (("iid", 17.86383091), ("ker", 29.29654340)):
        assert summarise(X, y * unit, 0.1, se=se).stderr[0] / unit == pytest.approx(expected, 1e-6)
    test = summarise(X, y * unit, [0.25, 0.5, 0.75]).test_equal_slopes()
    assert (test.statistic, test.df) == (pytest.approx(15.55670079, 1e-6), (2, 703))
    assert test.pvalue == pytest.approx(stats.f.sf(test.statistic, 2, 703))


@pytest.mark.skipif("SHUFFLEPROX_DATA" not in os.environ, reason="needs the folder of data")
def test_all_of_quantregs_errors():
    with Path(os.environ["SHUFFLEPROX_DATA"], "quantreg_errors.csv").open() as file:
        lines = list(csv.DictReader(file))
    assert len(lines) > 30
    for line in lines:
        weight = 1 + np.arange(235) % 3 if line["weighted"] == "TRUE" else None
        found = summarise(*engel_data(), float(line["quantile"]), weight, se=line["se"])
        term = int(line["term"])
        assert found.stderr[term] == pytest.approx(float(line["stderr"]), 1e-6)
        assert found.pvalues[term] == pytest.approx(float(line["pvalue"]), 1e-4, 1e-14)


@pytest.mark.parametrize("se", ["nid", "ker"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("is_clustered", [False, True])
def test_the_plain_formulas(se, is_weighted, is_clustered):
    X, y = make_data()
    weight = np.linspace(0.5, 3, 600) if is_weighted else None
    groups = np.array([f"g{k % 40}" for k in range(600)]) if is_clustered else None
    found = summarise(X, y, [0.7, 0.3], weight, se=se, groups=groups)
    expected = [plain_covariance(X, y, each, se, weight, groups) for each in (0.7, 0.3)]
    assert_allclose(found.cov, expected, rtol=1e-5)
    assert found.df == (39 if is_clustered else 596)
    ends = stats.t.interval(0.95, found.df, found.coef, found.stderr)
    assert_allclose(found.conf_int, np.stack(ends, axis=-1))


@pytest.mark.parametrize("se", METHODS)
def test_frequency_weights_are_repeated_rows(se):
    (X, y), count = make_data(), np.arange(600) % 4
    options = {"se": se, "groups": np.arange(600) % 50 if se in ("ker", "boot") else None}
    weighted = summarise(X, y, 0.4, count, weight_type="frequency", **options)
    if options["groups"] is not None:
        options["groups"] = options["groups"].repeat(count)
    repeated = summarise(X.repeat(count, axis=0), y.repeat(count), 0.4, **options)
    assert_allclose(weighted.stderr, repeated.stderr, 1e-6)
    assert weighted.n_obs == repeated.n_obs == 900


def test_the_bootstrap_of_frequency_weights():
    X, y = make_data(3000)
    plain, fourfold = (
        summarise(X, y, 0.5, np.full(3000, k), se="boot", weight_type="frequency", n_boot=100)
        for k in (1, 4)
    )
    assert_allclose(fourfold.stderr / plain.stderr, 0.5, atol=0.15)


@pytest.mark.parametrize("se", METHODS)
def test_any_form_of_the_data_gives_the_same_errors(se, tmp_path, monkeypatch):
    X, y = make_data()
    expected = summarise(X, y, se=se).stderr
    np.save(tmp_path / "X.npy", X)
    for form in (
        sp.csc_matrix(X),
        X.tolist(),
        np.asfortranarray(X),
        np.load(tmp_path / "X.npy", "r"),
    ):
        assert_allclose(summarise(form, y, se=se).stderr, expected, 1e-6)
    assert_allclose(
        summary(ShuffleL1Regressor().fit(X, y), X, y, se=se, n_boot=20).stderr, expected, 1e-6
    )
    assert_allclose(summarise(X, y, 0.5, np.full(600, 1e-7), se=se).stderr, expected, 1e-6)
    raw = summarise(X * [1e-9, 1e9, 1] + [0, 0, 1e6], y + 1e4, se=se)
    assert_allclose(raw.stderr[1:] * [1e-9, 1e9, 1], expected[1:], 1e-4)
    monkeypatch.setattr(blocks, "_BLOCK_ROWS", 100)
    junk = np.r_[X, np.full((150, 3), np.nan)], np.r_[y, np.zeros(150)]
    assert_allclose(
        summarise(*junk, 0.5, 1.0 * (np.arange(750) < 600), se=se).stderr, expected, 1e-6
    )


@pytest.mark.parametrize("se", ["nid", "ker", "iid"])
def test_dask(se):
    import dask.array as da

    X, y = make_data()
    groups = None if se == "iid" else np.arange(600) % 40
    model, lazy = ShuffleQuantileRegressor([0.3, 0.6]).fit(X, y), da.from_array(X, (250, 3))
    expected = summary(model, X, y, se=se, groups=groups)
    groups = da.from_array(groups, 400) if se == "ker" else groups
    found = summary(model, lazy, da.from_array(y, 170), se=se, groups=groups)
    assert_allclose(found.cov, expected.cov, 1e-6)
    with pytest.raises(ValueError, match="needs X in memory"):
        summary(model, lazy, y, se="boot")


def test_raw_powers_give_the_errors_of_centred_ones():
    X, y = make_data(2000)
    years = (2000 + 10 * X[:, 0]).round(1)
    raw, centred = (
        summarise(np.vander(each, 4)[:, :3], y, se="ker") for each in (years, years - 2010)
    )
    assert raw.stderr[1] == pytest.approx(centred.stderr[1], 1e-4)


@pytest.mark.parametrize("is_clustered", [False, True])
def test_each_replicate_is_the_optimum_for_its_weights(is_clustered):
    (X, y), weight = make_data(3000), np.linspace(0.2, 2, 3000)
    groups = np.arange(3000) // 30 if is_clustered else None
    model = ShuffleQuantileRegressor(0.3).fit(X, y, weight)
    options = {"se": "boot", "sample_weight": weight, "groups": groups, "n_boot": 20}
    found, threaded = (summary(model, X, y, n_jobs=n, **options) for n in (1, 2))
    assert_array_equal(found.stderr, threaded.stderr)
    fit = Fit(model, X, y, weight, groups, False, None)
    factors = [Bootstrap(fit, Terms.of(fit.design), None, 0).factors(k) for k in range(20)]
    assert_allclose([np.mean(factors), np.var(factors)], 1, atol=0.06)
    draws = [highs(X, y, 0.3, weight * each)[0] for each in factors]
    assert_allclose(found.stderr[1:], np.std(draws, axis=0, ddof=1), 1e-6)
    assert (summary(model, X, y, random_state=1, **options).stderr != found.stderr).all()


def clustered_data(n, seed):
    rng, groups = np.random.default_rng(seed), np.arange(n) // 10
    x, noise = rng.normal(size=(2, n)) + rng.normal(size=(2, n))[:, groups]
    return x[:, None], x + noise


def cauchy_data(n, seed):
    rng = np.random.default_rng(seed)
    return (x := rng.normal(size=(n, 1))), x[:, 0] + rng.standard_cauchy(n)


@pytest.mark.parametrize(
    ("make", "se", "n_runs"),
    [
        (make_data, "nid", 200),
        (make_data, "boot", 80),
        (cauchy_data, "iid", 200),
        (cauchy_data, "nid", 200),
        (clustered_data, "nid", 200),
        (clustered_data, "ker", 200),
        (clustered_data, "boot", 80),
    ],
)
def test_coverage(make, se, n_runs):
    """Of 80% intervals, at which too wide a one shows as clearly as too narrow a one."""
    groups = np.arange(800) // 10 if make is clustered_data else None
    ends = [
        summarise(*make(800, seed), se=se, groups=groups, level=0.8).conf_int[1]
        for seed in range(n_runs)
    ]
    coverage = np.mean([low < 1 < high for low, high in ends])
    assert coverage == pytest.approx(0.8, abs=3 * 0.4 / n_runs**0.5)


def test_the_kernel_errs_on_the_wide_side_at_a_sharp_peak():
    found = summarise(*cauchy_data(2000, 0), se="ker")
    assert 1 < found.stderr[1] / (np.pi / 2 / 2000**0.5) < 1.4


@pytest.mark.parametrize("se", ["ker", "boot"])
def test_equal_slopes_by_cluster(se):
    options = {"se": se, "groups": np.arange(800) // 10}
    tests = [summarise(*clustered_data(800, seed), [0.3, 0.7], **options) for seed in range(30)]
    assert 0.35 < np.mean([each.test_equal_slopes().pvalue for each in tests]) < 0.75
    unequal = summarise(*make_data(800), [0.2, 0.8], **options)
    assert unequal.test_equal_slopes("x0").pvalue < 0.001 < unequal.test_equal_slopes("x1").pvalue


@pytest.mark.parametrize("is_clustered", [False, True])
def test_fixed_effects_give_the_dense_formulas_errors(is_clustered, monkeypatch):
    unit, period = balanced(230, 7)
    (X, y), groups = make_panel((unit, period)), unit if is_clustered else None
    found, own = summarise(X, y, [0.3, 0.6], se="ker", groups=groups), np.r_[1, 2, 232:238]
    expected = plain_covariance(X, y, 0.6, "ker", None, groups)
    assert_allclose(
        found.cov[1].toarray()[np.ix_(own, own)], expected[np.ix_(own, own)], 1e-5, 1e-10
    )
    assert_array_equal(np.flatnonzero(np.isfinite(found.stderr[0])), own)
    assert "230 terms are fixed effects" in str(found)
    monkeypatch.setattr("shuffleprox._inference.terms.find_levels", lambda _: None)
    monkeypatch.setattr("shuffleprox._inference.cautions._LEAST_SUPPORT", 0)
    dense = summarise(X, y, [0.3, 0.6], se="ker", groups=groups)
    assert found.test_equal_slopes("x0").statistic == pytest.approx(
        dense.test_equal_slopes("x0").statistic, 1e-5
    )


def test_many_fixed_effects_need_no_dense_matrix():
    unit, period = balanced(5000, 5)
    treated = (unit < 300) & (period > 2)
    X, y = make_panel((unit,), extra=np.c_[unit % 2, treated])
    model = ShuffleQuantileRegressor().fit(X, y)
    with pytest.warns(UserWarning, match=r"collinear.*: 'x2'\."):
        found, peak = peak_of(lambda: summary(model, X, y, se="ker", groups=unit))
    assert peak < 1000 * len(y)
    assert np.isfinite(found.stderr[:6]).tolist() == [False, True, True, False, True, False]


def test_the_bootstrap_with_fixed_effects():
    unit, _ = balanced(210, 9)
    boot, ker = (
        summarise(*make_panel((unit,)), se=se, groups=unit, n_boot=40) for se in ("boot", "ker")
    )
    assert_allclose(boot.stderr[1:3], ker.stderr[1:3], 0.35)
