"""Other solvers, each at the loosest tolerance that makes it accurate enough."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import pinball
import rehline
import scipy.sparse as sp
from scipy.optimize import LinearConstraint, linprog, minimize
from sklearn.linear_model import QuantileRegressor, SGDClassifier
from sklearn.svm import LinearSVC
from statsmodels.api import QuantReg
from timing import attempt

from shuffleprox import ShuffleL1Regressor, ShuffleQuantileRegressor, ShuffleSVC

Model = tuple[np.ndarray, float]
MANY = 10**6
SNAP_ML = ["Snap ML"] if find_spec("snapml") else []  # it has no build past Python 3.12


class Problem(NamedTuple):
    """A pinball problem if it has a `quantile`, a Huber one if a `delta`, or else a hinge one."""

    X: Any
    y: np.ndarray
    alpha: float
    l1_ratio: float = 0.0
    quantile: float | None = None
    delta: float = 0.0
    constraints: LinearConstraint | None = None

    @property
    def C(self) -> float:
        return 1 / (self.alpha * len(self.y))

    @property
    def accuracy(self) -> float:
        return 1e-4 if self.quantile is None and not self.delta else 1e-6

    def estimator(self, **options: Any) -> Any:
        options = {"constraints": self.constraints} | options
        if self.delta:
            return ShuffleL1Regressor(
                self.alpha, l1_ratio=self.l1_ratio, delta=self.delta, **options
            )
        if self.quantile is None:
            return ShuffleSVC(self.C, l1_ratio=self.l1_ratio, **options)
        options |= {"alpha": self.alpha, "l1_ratio": self.l1_ratio}
        return ShuffleQuantileRegressor(self.quantile, **options)

    def with_ones(self) -> Any:
        ones = np.ones((len(self.y), 1))
        return sp.hstack([self.X, ones], "csr") if sp.issparse(self.X) else np.c_[self.X, ones]

    def inequalities(self) -> tuple[Any, np.ndarray]:
        """The constraints as A w + b >= 0."""
        A, low, high = sp.csr_array(self.constraints.A), self.constraints.lb, self.constraints.ub
        b = np.r_[-low, high]
        return sp.vstack([A, -A], "csr")[np.flatnonzero(b < np.inf)], b[b < np.inf]

    def violation(self, w: np.ndarray) -> float:
        """The worst, beside the largest terms."""
        if self.constraints is None:
            return 0.0
        A, b = self.inequalities()
        return float(-(A @ w + b).min() / (abs(A) @ abs(w)).max())

    def objective(self, model: Model, penalised_intercept: bool) -> float:
        w, b = model
        residual = self.y - self.X @ w - b
        if self.delta:
            curved = np.minimum(abs(residual), self.delta)
            loss = abs(residual) - curved + curved**2 / (2 * self.delta)
        elif self.quantile is None:
            loss = np.maximum(self.y * residual, 0)
        else:
            loss = np.maximum(self.quantile * residual, (self.quantile - 1) * residual)
        w = np.append(w, b * penalised_intercept)
        penalty = self.l1_ratio * np.abs(w).sum() + (1 - self.l1_ratio) / 2 * w @ w
        return float(loss.mean() + self.alpha * penalty)

    def optimum(self, penalised_intercept: bool) -> float:
        X = self.with_ones() if penalised_intercept else self.X
        estimator = self.estimator(tol=1e-2 * self.accuracy, fit_intercept=not penalised_intercept)
        if penalised_intercept and (given := self.constraints) is not None:
            A = sp.hstack([sp.csr_array(given.A), sp.csr_array((len(given.lb), 1))])
            estimator.constraints = LinearConstraint(A, given.lb, given.ub)
        return float(np.ravel(estimator.fit(X, self.y).objective_)[0])


class Peer(NamedTuple):
    fit: Callable[[Problem, float], Model]
    tolerances: Sequence[float] = (0.0,)
    penalises_intercept: bool = False


def _fitted(estimator: Any, problem: Problem) -> Model:
    estimator.fit(problem.X, problem.y)
    return np.ravel(estimator.coef_).astype(float), float(np.ravel(estimator.intercept_)[0])


def _linear_svc(problem: Problem, tol: float) -> Model:
    estimator = LinearSVC(loss="hinge", C=problem.C, tol=tol, max_iter=MANY, random_state=0)
    return _fitted(estimator, problem)


def _rehline(problem: Problem, tol: float) -> Model:
    options = {"C": problem.C, "tol": tol, "max_iter": MANY}
    if problem.constraints is not None:
        A, b = problem.inequalities()
        A = A if sp.issparse(problem.X) else A.toarray()
        options["constraint"] = [{"name": "custom", "A": A, "b": b}]
    if problem.delta:
        if not problem.alpha:
            raise ValueError("ReHLine needs an L2 term.")
        options["C"] /= problem.delta
        estimator = rehline.plq_Ridge_Regressor({"name": "huber", "tau": problem.delta}, **options)
    elif problem.quantile is not None and not problem.l1_ratio:
        estimator = rehline.plq_Ridge_Regressor({"name": "QR", "qt": problem.quantile}, **options)
    elif problem.quantile is not None:
        loss = {"name": "QR", "qt": problem.quantile}
        estimator = rehline.plq_ElasticNet_Regressor(loss, l1_ratio=problem.l1_ratio, **options)
    elif problem.l1_ratio:
        options["l1_ratio"] = problem.l1_ratio
        estimator = rehline.plq_ElasticNet_Classifier({"name": "svm"}, **options)
    else:
        estimator = rehline.plq_Ridge_Classifier({"name": "svm"}, **options)
    return _fitted(estimator, problem)


def _snap(problem: Problem, tol: float) -> Model:
    import snapml

    X = sp.csr_matrix(problem.X) if sp.issparse(problem.X) else problem.X
    estimator = snapml.SupportVectorMachine(
        regularizer=1 / problem.C, fit_intercept=True, tol=tol, max_iter=MANY
    )
    return _fitted(estimator, problem._replace(X=X))


def _sgd(problem: Problem, tol: float) -> Model:
    estimator = SGDClassifier(alpha=problem.alpha, tol=tol, max_iter=MANY, random_state=0)
    return _fitted(estimator.set_params(learning_rate="adaptive", eta0=0.1), problem)


def _quantreg(method: str, problem: Problem, tol: float) -> Model:
    return _fitted(pinball.QuantileRegressor(problem.quantile, method), problem)


def _statsmodels(problem: Problem, tol: float) -> Model:
    found = QuantReg(problem.y, problem.with_ones()).fit(problem.quantile, p_tol=tol).params
    return found[:-1], found[-1]


def _highs(solver: str, problem: Problem, tol: float) -> Model:
    estimator = QuantileRegressor(quantile=problem.quantile, alpha=problem.alpha, solver=solver)
    return _fitted(estimator, problem)


def _highs_dual(problem: Problem, tol: float) -> Model:
    """The dual linear programme of an L1 problem, on which HiGHS is quickest."""
    y, limit = problem.y, problem.alpha * len(problem.y)
    if problem.quantile is None:
        bounds = np.c_[np.minimum(y, 0), np.maximum(y, 0)]
    else:
        bounds = np.tile([problem.quantile - 1, problem.quantile], (len(y), 1))
    columns = sp.csr_array(problem.X.T)
    A, d = sp.vstack([columns, -columns]), columns.shape[0]
    found = linprog(-y, A, np.full(2 * d, limit), np.ones((1, len(y))), [0], bounds, "highs-ipm")
    prices = -found.ineqlin.marginals
    return prices[:d] - prices[d:], -found.eqlin.marginals[0]


def _highs_constrained(method: str, problem: Problem, tol: float) -> Model:
    """The same for a quantile with constraints and no penalty."""
    y, (lines, limits) = problem.y, problem.inequalities()
    columns, ones = sp.csr_array(problem.X.T), sp.csr_array(np.ones((1, len(y))))
    A = sp.block_array([[columns, lines.T], [ones, None]], format="csr")
    ends = [[problem.quantile - 1, problem.quantile], [0, np.inf]]
    bounds = np.repeat(ends, [len(y), len(limits)], axis=0)
    found = linprog(np.r_[-y, limits], None, None, A, np.zeros(A.shape[0]), bounds, method)
    return -found.eqlin.marginals[:-1], -found.eqlin.marginals[-1]


def _l_bfgs(whitens: bool, problem: Problem, tol: float) -> Model:
    """On Huber's loss, with scaled columns, or with whitened ones and a least-squares start."""
    X, y, delta, alpha = problem.X - problem.X.mean(axis=0), problem.y, problem.delta, problem.alpha
    basis, start = np.diag(1 / np.sqrt(np.einsum("ij,ij->j", X, X) / len(y))), np.zeros(X.shape[1])
    if whitens:
        values, vectors = np.linalg.eigh(basis @ (X.T @ X) @ basis / len(y))
        basis = basis @ vectors[:, values > 1e-12] / np.sqrt(values[values > 1e-12])
        start = y @ X @ basis / len(y)
    unit = y.std()

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        w = unit * basis @ point[:-1]
        residual = X @ w + unit * point[-1] - y
        slope = np.clip(residual, -delta, delta) / delta
        value = (slope @ residual - delta / 2 * (slope @ slope)) / len(y) + alpha / 2 * w @ w
        return value / unit, np.append((slope @ X / len(y) + alpha * w) @ basis, slope.mean())

    options = {"gtol": tol, "ftol": 0, "maxiter": MANY, "maxfun": MANY, "maxcor": 30}
    start = np.append(start, y.mean()) / unit
    point = unit * minimize(evaluate, start, jac=True, method="L-BFGS-B", options=options).x
    w = basis @ point[:-1]
    return w, point[-1] - problem.X.mean(axis=0) @ w


LADDER = [10 ** (-power / 2) for power in range(0, 17)]
PEERS = {
    "LinearSVC": Peer(_linear_svc, LADDER, True),
    "ReHLine": Peer(_rehline, LADDER, True),
    "Snap ML": Peer(_snap, LADDER, True),
    "SGDClassifier": Peer(_sgd, (1e-3, 1e-5, 1e-7)),
    "quantreg fn": Peer(partial(_quantreg, "fn")),
    "quantreg pfn": Peer(partial(_quantreg, "pfn")),
    "statsmodels": Peer(_statsmodels, (1.0, 1e-2, 1e-4, 1e-6)),
    "QuantileRegressor": Peer(partial(_highs, "highs-ipm")),
    "HiGHS, dual LP": Peer(_highs_dual),
    "HiGHS, simplex": Peer(partial(_highs_constrained, "highs-ds")),
    "HiGHS, interior": Peer(partial(_highs_constrained, "highs-ipm")),
    "L-BFGS-B": Peer(partial(_l_bfgs, False), LADDER),
    "L-BFGS-B, whitened": Peer(partial(_l_bfgs, True), LADDER),
}


def trials(name: str, problem: Problem, optimum: float) -> Iterator[tuple[float, float, float]]:
    """Tolerance, seconds and relative distance from the optimum, until a run fails or is slow."""
    peer = PEERS[name]
    for tol in peer.tolerances:
        if (result := attempt(partial(peer.fit, problem, tol))) is None:
            return
        excess = problem.objective(result[0], peer.penalises_intercept) / optimum - 1
        yield tol, result[1], max(excess, problem.violation(result[0][0]))


def tune(names: Sequence[str], problem: Problem) -> dict[str, Callable[[], Model]]:
    """A call for each peer that gets near enough to its own optimum within the time limit."""
    optima = {kind: problem.optimum(kind) for kind in {PEERS[n].penalises_intercept for n in names}}
    calls = {}
    for name in names:
        for tol, _, excess in trials(name, problem, optima[PEERS[name].penalises_intercept]):
            if excess <= problem.accuracy:
                calls[name] = partial(PEERS[name].fit, problem, tol)
                break
    return calls
