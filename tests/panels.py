"""Regressions with fixed effects, and HiGHS's optimum."""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog


def dummies(codes, drops_first=False):
    codes = np.unique(codes, return_inverse=True)[1]
    columns = sp.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
    return columns[:, int(drops_first) :]


def make_panel(codes, seed=0, n_others=2, drops_first=True, extra=None):
    """The other columns come first, and their slopes are 1."""
    rng, n = np.random.default_rng(seed), len(codes[0])
    effect = sum(rng.normal(size=each.max() + 1)[each] for each in codes)
    others = rng.normal(size=(n, n_others)) + effect[:, None] / 2
    y = others.sum(axis=1) + effect + rng.normal(size=n)
    others = others if extra is None else np.c_[others, extra]
    parts = [sp.csr_array(others), *(dummies(each, drops_first) for each in codes)]
    return sp.hstack(parts, format="csr"), y


def balanced(n_units, n_periods):
    return np.divmod(np.arange(n_units * n_periods), n_periods)


def pinball(X, y, quantile, coef, intercept, weight=None):
    residual = y - X @ coef - intercept
    return np.average(np.maximum(quantile * residual, (quantile - 1) * residual), weights=weight)


def highs(X, y, quantile, weight=None, fit_intercept=True):
    """The weights and the objective, from the dual linear programme."""
    weight = np.ones(len(y)) if weight is None else weight
    A = sp.hstack([sp.csr_array(X), np.full((len(y), 1), float(fit_intercept))]).T
    limits = np.outer(weight, [quantile - 1, quantile])
    model = -linprog(-y, None, None, A, np.zeros(A.shape[0]), limits, "highs-ipm").eqlin.marginals
    return model[:-1], pinball(X, y, quantile, model[:-1], model[-1] * fit_intercept, weight)
