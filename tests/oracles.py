"""Answers that share no code with the package: a plain loop, and Clarabel's LP and QP solver."""

import math
import tracemalloc
import warnings
from dataclasses import dataclass, replace
from itertools import permutations

import clarabel
import joblib
import numpy as np
import scipy.sparse as sp
from scipy.optimize import LinearConstraint

from shuffleprox import ShuffleL1Regressor, ShuffleQuantileRegressor, ShuffleSVC

_OPTIMA = {}
HINGES = ("hinge", "squared_hinge", "crammer_singer")


@dataclass
class Case:
    """The mean weighted loss plus alpha factor (l1_ratio |w| + (1 - l1_ratio) w^2 / 2).

    For "crammer_singer", y counts the classes from 0, and each has weight.
    """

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
    delta: float = 0.0
    factor: np.ndarray | None = None
    constraints: tuple | None = None  # a matrix, and its lower and upper limits

    def but(self, **changes):
        return replace(self, **changes)

    @property
    def weights(self):
        return np.ones(len(self.y)) if self.weight is None else self.weight

    @property
    def factors(self):
        return np.ones(self.X.shape[1]) if self.factor is None else self.factor

    @property
    def n_outputs(self):
        return int(self.y.max()) + 1 if self.loss == "crammer_singer" else 1

    def estimator(self, **options):
        options = {
            "l1_ratio": self.l1_ratio,
            "bounds": self.bounds,
            "penalty_factor": self.factor,
            "constraints": self.constraints and LinearConstraint(*self.constraints),
            "fit_intercept": self.fit_intercept,
            "random_state": 0,
        } | options
        if self.loss in HINGES:
            loss = "squared_hinge" if self.loss == "squared_hinge" else "hinge"
            return ShuffleSVC(1 / (self.alpha * self.weights.sum()), loss=loss, **options)
        if self.loss == "pinball":
            return ShuffleQuantileRegressor(self.quantile, alpha=self.alpha, **options)
        return ShuffleL1Regressor(self.alpha, epsilon=self.epsilon, delta=self.delta, **options)

    def fit(self, X=None, **options):
        X = self.X if X is None else X
        return self.estimator(**options).fit(X, self.y, sample_weight=self.weight)

    def lines(self, y):
        """Each row's loss is the largest of 0 and slope * prediction + offset over these."""
        if self.loss in HINGES:
            return [(-y, np.ones_like(y))]
        up, down = (1 - self.quantile, self.quantile) if self.loss == "pinball" else (1.0, 1.0)
        ones = np.ones_like(y)
        return [(up * ones, -up * y - self.epsilon), (-down * ones, down * y - self.epsilon)]

    def objective(self, coef, intercept, exactly=False):
        """With `exactly`, no digit is lost however much a row's terms cancel."""
        w, b, used = np.ravel(coef), np.ravel(intercept)[0], self.weights > 0
        X, y = self.X[used], self.y[used]
        if self.loss == "crammer_singer":
            losses = joint_terms(X, y, np.asarray(coef), np.asarray(intercept), exactly)
        elif exactly:  # the lines are then taken about each row's target
            residual, lines = exact_residuals(X, y, w, b), self.lines(y)
            at_target = 0.0 if self.loss in HINGES else -self.epsilon
            losses = [slope * residual + at_target for slope, _ in lines]
        else:
            losses = [slope * (X @ w + b) + offset for slope, offset in self.lines(y)]
        losses = np.maximum(np.max(losses, axis=0), 0) ** (1 + (self.loss == "squared_hinge"))
        if self.delta:
            curved = np.minimum(losses, self.delta)
            losses = curved * (curved / (2 * self.delta)) + (losses - curved)
        penalty = self.l1_ratio * np.abs(w) + (1 - self.l1_ratio) / 2 * w * w
        penalty = penalty @ np.tile(self.factors, self.n_outputs)
        return np.average(losses, weights=self.weights[used]) + self.alpha * penalty

    def limits(self):
        low, high = self.bounds or (-np.inf, np.inf)
        return (np.broadcast_to(limit, self.X.shape[1]) for limit in (low, high))

    def violations(self, coef):
        """Of the lower limits and the upper ones, and the size of each line's terms."""
        A, low, high = self.constraints
        A, w = dense(A).astype(np.longdouble), np.atleast_2d(coef).astype(np.longdouble)
        values = w @ A.T
        violations = np.maximum([low - values, values - high], 0).astype(float)
        return violations, ((abs(w) + 1e-14 * abs(w).max()) @ abs(A).T + abs(values)).astype(float)

    def optimum(self, whiten=False):
        """The objective at Clarabel's solution, so never less than the true optimum."""
        key = joblib.hash((self, whiten))  # many tests repeat a case in each layout
        if key not in _OPTIMA:
            _OPTIMA[key] = self.score(*self.solve(whiten), exactly=whiten)
        return _OPTIMA[key]

    def score(self, coef, intercept, prices, exactly=False):
        """A solver's objective, plus what it may have gained by slightly breaking a constraint."""
        objective = self.objective(coef, intercept, exactly)
        if self.constraints is None:
            return objective
        violations, sizes = self.violations(coef)
        if (
            not (violations <= 1e-7 * (sizes + sizes.mean()) + 1e-11).all()
            or np.isnan(prices).any()
        ):
            return np.inf
        return objective + 4 * np.sum(prices * violations)

    def solution(self, whiten=False, hint=None):
        return self.solve(whiten, hint)[:2]

    def solve(self, whiten=False, hint=None):
        """Clarabel's weights, intercept and multipliers. Nearly collinear columns need `whiten`.

        A `hint` of the residuals makes it quick: see `merge_far_rows`.
        """
        used = self.weights > 0
        X, y, weight = dense(self.X[used]), self.y[used], self.weights[used]
        n, d = X.shape
        mean = (X[0] + (X - X[0]).mean(axis=0)) * self.fit_intercept  # exact for a constant
        if not whiten:  # centring a column of mostly zeros would only fill the solver's matrix
            mean *= np.count_nonzero(X, axis=0) > n / 10
        scale = np.sqrt(((X - mean) ** 2).mean(axis=0))
        scale[scale <= 1e-14 * np.abs(mean)] = 1.0
        rows, basis = np.c_[X, np.full(n, float(self.fit_intercept))], sp.eye_array(d + 1).tocsr()
        if whiten:
            rows = rows.astype(np.longdouble)
        rows[:, :-1] = (rows[:, :-1] - mean) / scale
        if whiten:
            ridge = self.alpha * self.factors
            if self.constraints is not None:  # which may need a direction that no row sees
                ridge = ridge + 1e-6 * scale
            basis = whitening(rows, np.r_[ridge / scale, 0], np.r_[mean / scale, 0])
            rows = (rows @ basis).astype(float)
        if hint is not None and self.loss not in HINGES[1:] and not self.delta:
            rows, y, weight = merge_far_rows(rows, y, weight, hint[used], self.loss == "hinge")
            n = len(y)
        # The variables are the move in the basis, the sizes of the scaled weights, and the losses.
        rows, n_outputs, width = sp.csr_array(rows), self.n_outputs, rows.shape[1]
        picks = sp.block_diag([sp.csr_array(basis[:-1])] * n_outputs, format="csr")
        eye, scales = sp.eye_array(d * n_outputs), np.tile(scale, n_outputs)
        alpha = self.alpha * np.tile(self.factors, n_outputs)
        l1, l2 = alpha * self.l1_ratio, alpha * (1 - self.l1_ratio)
        sized = sp.diags_array(1.0 * (l1 > 0)) @ picks
        blocks = [[sized, -eye, None], [-sized, -eye, None], [None, None, -sp.eye_array(n)]]
        limits = [np.zeros(2 * len(scales) + n)]
        for slopes, offset in self.terms(y):
            terms = sp.hstack([sp.diags_array(slope) @ rows for slope in slopes.T])
            blocks.append([terms, None, -sp.eye_array(n)])
            limits.append(-offset)
        low, high = self.limits()
        for sign, bound in ((-1, np.tile(low, n_outputs)), (1, np.tile(high, n_outputs))):
            held = np.flatnonzero(np.isfinite(bound))
            blocks.append([sign * picks[held], None, None])
            limits.append(sign * (bound * scales)[held])
        prices, lines = np.zeros((2, n_outputs, 0)), []
        if self.constraints is not None:
            matrix = sp.csr_array(self.constraints[0]) @ sp.diags_array(1 / scale)
            norm = np.maximum(abs(matrix).sum(axis=1), 1e-300)
            prices = np.array([np.tile(end / norm, (n_outputs, 1)) for end in self.constraints[1:]])
            matrix = sp.block_diag([sp.diags_array(1 / norm) @ matrix] * n_outputs, "csr") @ picks
            lines = np.flatnonzero(np.isfinite(prices))
            blocks.append([sp.vstack([-matrix, matrix], "csr")[lines], None, None])
            limits.append(np.r_[-prices[0], prices[1]].ravel()[lines])
        A, size = sp.block_array(blocks, format="csc"), width * n_outputs
        curvature = sp.triu(picks.T @ sp.diags_array(l2 / scales**2) @ picks)
        shares, is_squared = weight / weight.sum(), self.loss == "squared_hinge"
        P = sp.block_diag([curvature, 0 * eye, sp.diags_array(2 * shares * is_squared)], "csc")
        cost = np.r_[np.zeros(size), l1 / scales, shares * (not is_squared)]
        if self.delta:  # the curved part of each loss is one more variable
            first, curved = 2 * len(scales) + n, sp.vstack([-sp.eye_array(n)] * 2)
            above, below = (
                sp.csr_array((count, n)) for count in (first, A.shape[0] - first - 2 * n)
            )
            root = min(self.delta, 1.0) ** 0.5
            A = sp.hstack([A, sp.vstack([above, root * curved, below])], "csc")
            P = sp.block_diag([P, sp.diags_array(shares * root**2 / self.delta)], "csc")
            cost = np.r_[cost, np.zeros(n)]
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-12
        cones = [clarabel.NonnegativeConeT(A.shape[0])]
        solver = clarabel.DefaultSolver(P, cost, A, np.concatenate(limits), cones, settings)
        found = solver.solve()
        moves = np.array(found.x[:size], np.longdouble).reshape(n_outputs, width)
        model = (basis @ moves.T).T
        w = np.clip((model[:, :d] / scale).astype(float), low, high)
        b = (model[:, d] - w.astype(np.longdouble) @ mean).astype(float) * self.fit_intercept
        if self.constraints is not None:
            prices[:] = 0.0
            prices.ravel()[lines] = found.z[len(found.z) - len(lines) :]
            prices /= norm
        return (w, b, prices) if n_outputs > 1 else (w[0], float(b[0]), prices)

    def terms(self, y):
        """As `lines`, with a column of slopes for each output."""
        if self.loss != "crammer_singer":
            return [(slope[:, None], offset) for slope, offset in self.lines(y)]
        eye = np.eye(self.n_outputs)
        return [(eye[k] - eye[y], 1.0 * (y != k)) for k in range(self.n_outputs)]

    def algorithm1(self, orders, step, iterate="last", balances=False):
        """The weights and the intercept after the paper's loop. Each item of an order lists the
        rows whose mean subgradient makes one step. If it `balances`, only the first counts."""
        n, d = self.X.shape
        low, high = self.limits()
        factors = n * self.weights / self.weights.sum()
        terms, rows_with_ones = self.terms(self.y), np.c_[self.X, np.ones(n)]
        w, b = np.clip(np.zeros((self.n_outputs, d)), low, high), np.zeros(self.n_outputs)
        iterates, t, mean, order = [], 0, 0.0, orders[0]
        for given in orders:
            order, gradients = order if balances else given, []
            for rows in order:
                t += 1
                gradient = np.zeros((self.n_outputs, d + 1))
                for i in np.atleast_1d(rows):
                    values = [slope[i] @ (w @ self.X[i] + b) + offset[i] for slope, offset in terms]
                    if (loss := max(values)) > 0:
                        slope = terms[np.argmax(values)][0][i] * factors[i] / np.size(rows)
                        slope = slope * 2 * loss if self.loss == "squared_hinge" else slope
                        slope = slope * min(loss / self.delta, 1) if self.delta else slope
                        gradient += np.outer(slope, rows_with_ones[i])
                eta = step(t)
                gradients.append(gradient[:, : d + self.fit_intercept])
                w, b = w - eta * gradient[:, :-1], b - eta * gradient[:, -1] * self.fit_intercept
                rate = eta * self.alpha * self.factors
                w = np.sign(w) * np.maximum(np.abs(w) - rate * self.l1_ratio, 0)
                w = np.clip(w / (1 + rate * (1 - self.l1_ratio)), low, high)
                iterates.append(np.c_[w, b])
            if balances:
                order, mean = balanced(order, np.array(gradients) - mean), np.mean(gradients, 0)
        kept = {"last": 1, "suffix": len(orders[-1]), "average": t}[iterate]
        return np.mean(iterates[-kept:], axis=0).squeeze()


def balanced(order, vectors):
    """GraB's next order: each vector takes the sign that keeps the sum shorter."""
    total, front, back = 0 * vectors[0], [], []
    for i, vector in zip(order, vectors, strict=True):
        if np.sum((total + vector) ** 2) < np.sum((total - vector) ** 2):
            total, front = total + vector, [*front, i]
        else:
            total, back = total - vector, [i, *back]
    return front + back


def peak_of(function):
    """Its result, and the most bytes that it held."""
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, float)


def exact_residuals(X, y, w, b):
    """X w + b - y, correctly rounded: products of half-floats are exact, and so is fsum."""

    def halves(values):
        mantissa, exponent = np.frexp(values)
        upper = np.ldexp(np.rint(mantissa * 2.0**26), exponent - 26)
        return upper, values - upper

    residuals = []
    for start in range(0, len(y), 4096):
        rows, targets = dense(X[start : start + 4096]), y[start : start + 4096]
        products = [half * other for half in halves(rows) for other in halves(w)]
        terms = np.column_stack([*products, np.full(len(targets), b), -targets])
        residuals += map(math.fsum, terms.tolist())
    return np.array(residuals)


def joint_terms(X, y, coef, intercept, exactly):
    """For each class k and each row, z_k - z_y + [k != y]."""
    if not exactly:
        scores = (X @ coef.T + intercept).T
        return scores - scores[y, np.arange(len(y))] + (np.arange(len(coef))[:, None] != y)
    terms = np.zeros((len(coef), len(y)))
    for own, k in permutations(range(len(coef)), 2):
        rows = np.c_[dense(X[y == own]), np.ones(np.count_nonzero(y == own))]
        both = np.r_[coef[k], intercept[k], coef[own], intercept[own]]
        terms[k, y == own] = exact_residuals(np.c_[rows, -rows], np.zeros(len(rows)), both, 1.0)
    return terms


def merge_far_rows(rows, y, weight, residual, by_label, n_kept=1500, n_groups=50):
    """Rows far from their kink, merged into means on each side. That can only lower the optimum,
    so a solution that is as good on all the rows is optimal, whatever the residuals were."""
    rank = np.argsort(np.argsort(np.abs(residual) / np.linalg.norm(rows, axis=1)))
    side = (residual > 0) + 2 * (by_label & (y > 0))
    group = np.where(rank < n_kept, -1 - rank, 4 * (rank % n_groups) + side)
    group = np.unique(group, return_inverse=True)[1]
    totals = np.bincount(group, weight)
    means = sp.csr_array((weight / totals[group], (group, np.arange(len(y)))))
    return means @ rows, np.sign(means @ y) if by_label else means @ y, totals


def whitening(rows, ridge, offset):
    """A basis in which the columns, each with its ridge, are orthonormal. Directions in which they
    cancel to their last few bits are left out; `offset` is what centring took from each."""
    stacked, basis = np.r_[rows / np.sqrt(len(rows)), np.diag(ridge)], np.eye(len(ridge))
    for _ in range(2):  # one decomposition resolves only so many digits
        _, values, vectors = np.linalg.svd((stacked @ basis).astype(float), full_matrices=False)
        basis = basis @ vectors.T / np.maximum(values, 1e-9 * values[0])
    noise = 8 * np.finfo(float).eps * (1 + np.abs(offset)) @ np.abs(basis)
    return basis[:, np.linalg.norm(stacked @ basis, axis=0) > noise]


def assert_certified(case, model, optimum=None, slack=1e-11):
    """The model keeps the promise of its `tol`, and reports its objective and gap truly."""
    optimum = case.optimum() if optimum is None else optimum
    objective, gap = np.ravel(model.objective_)[0], np.ravel(model.dual_gap_)[0]
    spread = 0.0 if case.loss in HINGES else np.ptp(case.y[case.weights > 0])
    rounding = slack * (objective + 1e-3 * spread) + 1e-14
    assert abs(case.objective(model.coef_, model.intercept_) - objective) <= rounding
    assert objective - optimum <= gap + rounding
    floor = 1e-3 * spread * min(spread / (case.delta or spread or 1.0), 1.0)
    if case.loss in HINGES and not case.factors.all():  # which may separate the classes at no cost
        floor = 1e-3 / len(case.y)
    assert gap <= model.tol * max(objective, floor) + rounding
    if case.constraints is not None:
        violations, sizes = case.violations(model.coef_)
        assert (violations <= 2e-14 * sizes).all()
    low, high = case.limits()
    assert (low <= model.coef_).all()
    assert (model.coef_ <= high).all()


def make_case(loss, n=200, d=5, seed=0, density=1.0, n_classes=4, **fields):
    """A well-behaved problem, with a light L2 penalty if it is a classification."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < density)
    y = X @ rng.normal(size=d) + 0.5 + rng.laplace(size=n)
    if loss == "crammer_singer":
        y = (X @ rng.normal(size=(d, n_classes)) + rng.gumbel(size=(n, n_classes))).argmax(axis=1)
        y[:n_classes] = np.arange(n_classes)
        return Case(X, y, loss, **{"alpha": 1 / n} | fields)
    if loss in HINGES:
        return Case(X, np.where(y > 0.7, 1.0, -1.0), loss, **{"alpha": 1 / n} | fields)
    return Case(X, y, loss, **fields)


def relabelled(case, loss, seed):
    """A classification on the same rows, with that loss. Its classes follow y, or some columns."""
    rng = np.random.default_rng(seed)
    n, d = case.X.shape
    score = np.argsort(np.argsort(case.y + 1e-9 * rng.random(n))) / n
    alpha = case.alpha or 10 ** rng.uniform(-2, 2) / case.weights.sum()
    if loss != "crammer_singer":
        y = np.where(score > rng.choice([0.5, 0.8, 0.97]), 1.0, -1.0)
        y[np.flatnonzero(case.weights)[:2]] = 1, -1
        return case.but(y=y, loss=loss, alpha=alpha, epsilon=0.0)
    n_classes = int(rng.choice([3, 3, 4, 7]))
    y = np.searchsorted(np.sort(rng.random(n_classes - 1)), score)
    if rng.random() < 0.5:
        ranks = np.argsort(np.argsort(dense(case.X[:, rng.integers(d, size=2)]), axis=0), axis=0)
        scores = (np.c_[ranks / n, score] - 0.5) @ rng.normal(size=(3, n_classes))
        y = (scores + rng.choice([0, 0.1, 1]) * rng.gumbel(size=scores.shape)).argmax(axis=1)
    weight = None if case.weight is None else case.weight + (np.arange(n) < n_classes)
    y[:n_classes] = np.arange(n_classes)[:n]
    return case.but(y=y, loss=loss, alpha=alpha, epsilon=0.0, weight=weight)


def random_constraints(case, rng):
    """Constraints and bounds that some weights of the usual sizes satisfy."""
    X, (low, high) = dense(case.X), case.limits()
    size = np.median(abs(X - np.median(X, axis=0)), axis=0) + 1e-3 * X.std(axis=0)
    size, d = np.where(size > 1e-12 * abs(X).max(axis=0), size, 1.0), len(size)
    spread = 1.0 if case.loss in HINGES else np.median(abs(case.y - np.median(case.y))) or 1.0
    point = np.clip(rng.normal(size=d) * spread / size * (rng.random() < 0.6), low, high)
    kinds = {
        "sum": lambda: np.ones((1, d)),
        "chain": lambda: np.diff(np.eye(d)[np.argsort(point, kind="stable")], axis=0),
        "fair": lambda: X[rng.random(len(X)) < 0.5].mean(axis=0, keepdims=True) - X.mean(axis=0),
        "dense": lambda: rng.normal(size=(rng.integers(1, 2 * d + 1), d)) * size,
        "sparse": lambda: rng.integers(-1, 2, (3, d)) * (rng.random((3, d)) < 2 / d) * size,
    }
    parts = []
    for kind in rng.choice(list(kinds), rng.integers(1, 3), replace=False):
        with warnings.catch_warnings(action="ignore"):  # of an empty group
            A = np.nan_to_num(kinds[kind]())
        value, room = A @ point, np.abs(A) @ (spread / size) / d
        below, above = room * rng.choice([0.01, 0.3, np.inf], (2, len(A)))
        if kind == "chain":
            below, above = value, np.inf
        elif kind != "dense" and rng.random() < 0.5:
            below, above = 0, 0
        parts.append(
            (A, *np.nan_to_num([value - below, value + above], posinf=np.inf, neginf=-np.inf))
        )
    parts += parts[: rng.random() < 0.3]
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def extended(case, seed, kinds=None):
    """With some of: penalty factors, constraints and Huber's loss."""
    rng, d = np.random.default_rng([seed, 1]), case.X.shape[1]
    if kinds is None:
        kinds = rng.choice(["factor", "constraints", "delta"], rng.integers(1, 4))
    if "delta" in kinds and case.loss not in HINGES:
        spread = np.median(abs(case.y - np.median(case.y))) or 1.0
        delta = spread * 10 ** rng.choice([-9, -5, -3, -2, -1, -0.5, 0, 0.5, 3])
        case = case.but(loss="absolute", delta=delta)
    if "factor" in kinds:
        factor = rng.lognormal(0, rng.choice([0, 1, 3]), d) * (
            rng.random(d) > rng.choice([0, 0.2, 0.6])
        )
        case = case.but(factor=factor, alpha=case.alpha or 10 ** rng.uniform(-5, -1))
    if "constraints" in kinds or not (case.delta or "factor" in kinds):
        with np.errstate(invalid="ignore"):
            case = case.but(constraints=random_constraints(case, rng))
    return case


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
