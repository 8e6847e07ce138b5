"""Answers that share no code with the package: a plain loop, and Clarabel's LP and QP solver."""

from dataclasses import dataclass, replace

import clarabel
import numpy as np
import scipy.sparse as sp

from shuffleprox import ShuffleL1Regressor, ShuffleQuantileRegressor, ShuffleSVC


@dataclass
class Case:
    """The mean weighted loss plus alpha (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2)."""

    X: np.ndarray
    y: np.ndarray
    loss: str = "absolute"
    alpha: float = 0.0
    l1_ratio: float = 0.0
    quantile: float = 0.3
    epsilon: float = 0.0
    weight: np.ndarray | None = None
    bounds: tuple | None = None
    fit_intercept: bool = True

    def but(self, **changes):
        return replace(self, **changes)

    @property
    def weights(self):
        return np.ones(len(self.y)) if self.weight is None else self.weight

    def estimator(self, **options):
        options = {
            "l1_ratio": self.l1_ratio,
            "bounds": self.bounds,
            "fit_intercept": self.fit_intercept,
            "random_state": 0,
        } | options
        if self.loss == "hinge":
            return ShuffleSVC(1 / (self.alpha * self.weights.sum()), **options)
        if self.loss == "pinball":
            return ShuffleQuantileRegressor(self.quantile, alpha=self.alpha, **options)
        return ShuffleL1Regressor(self.alpha, epsilon=self.epsilon, **options)

    def fit(self, X=None, **options):
        X = self.X if X is None else X
        return self.estimator(**options).fit(X, self.y, sample_weight=self.weight)

    def lines(self, y):
        """Each row's loss is the largest of 0 and slope * prediction + offset over these."""
        if self.loss == "hinge":
            return [(-y, np.ones_like(y))]
        up, down = (1 - self.quantile, self.quantile) if self.loss == "pinball" else (1.0, 1.0)
        ones = np.ones_like(y)
        return [(up * ones, -up * y - self.epsilon), (-down * ones, down * y - self.epsilon)]

    def objective(self, coef, intercept):
        w, used = np.ravel(coef), self.weights > 0
        prediction = self.X[used] @ w + np.ravel(intercept)[0]
        losses = [slope * prediction + offset for slope, offset in self.lines(self.y[used])]
        loss = np.average(np.maximum(np.max(losses, axis=0), 0), weights=self.weights[used])
        penalty = self.l1_ratio * np.abs(w).sum() + (1 - self.l1_ratio) / 2 * w @ w
        return loss + self.alpha * penalty

    def limits(self):
        low, high = self.bounds or (-np.inf, np.inf)
        return (np.broadcast_to(limit, self.X.shape[1]) for limit in (low, high))

    def optimum(self):
        """The objective at Clarabel's solution, so never less than the true optimum."""
        used = self.weights > 0
        X, y, weight = self.X[used], self.y[used], self.weights[used]
        X = X.toarray() if sp.issparse(X) else X
        n, d = X.shape
        mean = X.mean(axis=0) * self.fit_intercept
        scale = np.sqrt(((X - mean) ** 2).mean(axis=0))
        scale[scale <= 1e-14 * np.abs(mean)] = 1.0
        rows = sp.csr_array(np.c_[(X - mean) / scale, np.full(n, float(self.fit_intercept))])
        # The variables are the scaled weights, the intercept, |w| and the losses.
        picks, eye = sp.eye_array(d, d + 1).tocsr(), sp.eye_array(d)
        blocks = [[picks, -eye, None], [-picks, -eye, None], [None, None, -sp.eye_array(n)]]
        limits = [np.zeros(2 * d + n)]
        for slope, offset in self.lines(y):
            blocks.append([sp.diags_array(slope) @ rows, None, -sp.eye_array(n)])
            limits.append(-offset)
        low, high = self.limits()
        for sign, bound in ((-1, low), (1, high)):
            held = np.flatnonzero(np.isfinite(bound))
            blocks.append([sign * picks[held], None, None])
            limits.append(sign * (bound * scale)[held])
        A = sp.block_array(blocks, format="csc")
        curvature = np.r_[self.alpha * (1 - self.l1_ratio) / scale**2, np.zeros(1 + d + n)]
        cost = np.r_[np.zeros(d + 1), self.alpha * self.l1_ratio / scale, weight / weight.sum()]
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-12
        cones = [clarabel.NonnegativeConeT(A.shape[0])]
        P = sp.diags_array(curvature, format="csc")
        x = np.array(
            clarabel.DefaultSolver(P, cost, A, np.concatenate(limits), cones, settings).solve().x
        )
        w = np.clip(x[:d] / scale, low, high)
        return self.objective(w, (x[d] - mean @ w) * self.fit_intercept)

    def algorithm1(self, orders, step, iterate="last"):
        """The weights and the intercept after the paper's loop. Each item of an order lists the
        rows whose mean subgradient makes one step."""
        n, d = self.X.shape
        low, high = self.limits()
        factors = n * self.weights / self.weights.sum()
        lines = self.lines(self.y)
        w, b = np.clip(np.zeros(d), low, high), 0.0
        iterates, t = [], 0
        for order in orders:
            for rows in order:
                t += 1
                gradient = np.zeros(d + 1)
                for i in np.atleast_1d(rows):
                    for slope, offset in lines:
                        if slope[i] * (self.X[i] @ w + b) + offset[i] > 0:
                            gradient += factors[i] * slope[i] * np.r_[self.X[i], 1] / np.size(rows)
                eta = step(t)
                w, b = w - eta * gradient[:-1], b - eta * gradient[-1] * self.fit_intercept
                w = np.sign(w) * np.maximum(np.abs(w) - eta * self.alpha * self.l1_ratio, 0)
                w = np.clip(w / (1 + eta * self.alpha * (1 - self.l1_ratio)), low, high)
                iterates.append(np.r_[w, b])
        kept = {"last": 1, "suffix": len(orders[-1]), "average": t}[iterate]
        return np.mean(iterates[-kept:], axis=0)


def assert_certified(case, model, optimum=None, slack=1e-11):
    """The model keeps the promise of its `tol`, and reports its objective and gap truly."""
    optimum = case.optimum() if optimum is None else optimum
    objective, gap = np.ravel(model.objective_)[0], np.ravel(model.dual_gap_)[0]
    spread = 0.0 if case.loss == "hinge" else np.ptp(case.y[case.weights > 0])
    rounding = slack * (objective + 1e-3 * spread) + 1e-14
    assert abs(case.objective(model.coef_, model.intercept_) - objective) <= rounding
    assert objective - optimum <= gap + rounding
    assert gap <= model.tol * max(objective, 1e-3 * spread) + rounding
    low, high = case.limits()
    assert (low <= model.coef_).all()
    assert (model.coef_ <= high).all()


def make_case(loss, n=200, d=5, seed=0, density=1.0, **fields):
    """A well-behaved problem, with a light L2 penalty if it is a classification."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < density)
    y = X @ rng.normal(size=d) + 0.5 + rng.laplace(size=n)
    if loss == "hinge":
        return Case(X, np.where(y > 0.7, 1.0, -1.0), loss, **{"alpha": 1 / n} | fields)
    return Case(X, y, loss, **fields)


def random_case(seed, max_rows=60, max_columns=40):
    """A problem with a random mix of the things that trouble solvers."""
    rng = np.random.default_rng(seed)

    def sometimes(chance=0.25):
        return rng.random() < chance

    n = int(np.exp(rng.uniform(np.log(max(max_rows // 20, 2)), np.log(max_rows))))
    d = int(np.exp(rng.uniform(0, np.log(max_columns))))
    X = rng.integers(0, 3, (n, d)).astype(float) if sometimes() else rng.normal(size=(n, d))
    if sometimes():
        X *= rng.random((n, d)) < rng.uniform(0.03, 0.5)
    if sometimes():
        X[:, -1] = X[:, 0] + sometimes(0.5) * X[:, d // 2]
    if sometimes():
        X[rng.integers(n, size=n // 3)] = 0 if sometimes(0.5) else X[0]
    y = X @ (rng.normal(size=d) * (rng.random(d) < 0.5))
    y += rng.choice([0, 0.1, 1, 10]) * rng.standard_t(2, n)
    if sometimes():
        y = y.round()
    if sometimes():
        X = (X + sometimes(0.5) * rng.normal(size=d) * 30) * 10 ** rng.uniform(-3, 3, d)
    weight = None
    if sometimes(0.4):
        weight = rng.integers(0, 4, n).astype(float) if sometimes(0.5) else rng.lognormal(0, 3, n)
        weight[:2] += 1
    loss = rng.choice(["hinge", "absolute", "pinball"])
    alpha = 10 ** rng.uniform(-5, 0)
    if loss == "hinge":
        y = np.where(y > np.quantile(y, rng.uniform(0.1, 0.9)), 1.0, -1.0)
        y[:2] = 1, -1
    elif sometimes(0.45):
        alpha = 0.0
    bounds = None
    if sometimes():
        low = rng.choice([-np.inf, -0.3, 0, 0.1], d) / np.maximum(X.std(axis=0), 1e-3)
        bounds = (
            (0, np.inf)
            if sometimes(0.4)
            else (low, np.maximum(low, 0) + rng.choice([0, 0.5, np.inf], d))
        )
    return Case(
        X,
        y,
        loss,
        alpha,
        l1_ratio=rng.choice([0, 0.5, 1]),
        quantile=rng.choice([0.02, 0.3, 0.5, 0.9]),
        epsilon=0.4 if loss == "absolute" and sometimes() else 0.0,
        weight=weight,
        bounds=bounds,
        fit_intercept=not sometimes(0.2),
    )
