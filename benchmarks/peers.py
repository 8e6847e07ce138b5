"""Other solvers, each at the loosest tolerance that makes it accurate enough."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pinball
import rehline
import scipy.sparse as sp
import snapml
from scipy.optimize import linprog
from sklearn.linear_model import QuantileRegressor, SGDClassifier
from sklearn.svm import LinearSVC
from statsmodels.api import QuantReg
from timing import attempt

from shuffleprox import ShuffleQuantileRegressor, ShuffleSVC

Model = tuple[np.ndarray, float]
MANY = 10**6


class Problem(NamedTuple):
    """A hinge problem if `quantile` is None, and otherwise a pinball one."""

    X: Any
    y: np.ndarray
    alpha: float
    l1_ratio: float = 0.0
    quantile: float | None = None

    @property
    def C(self) -> float:
        return 1 / (self.alpha * len(self.y))

    @property
    def accuracy(self) -> float:
        return 1e-4 if self.quantile is None else 1e-6

    def estimator(self, **options: Any) -> Any:
        if self.quantile is None:
            return ShuffleSVC(self.C, l1_ratio=self.l1_ratio, **options)
        options |= {"alpha": self.alpha, "l1_ratio": self.l1_ratio}
        return ShuffleQuantileRegressor(self.quantile, **options)

    def with_ones(self) -> Any:
        ones = np.ones((len(self.y), 1))
        return sp.hstack([self.X, ones], "csr") if sp.issparse(self.X) else np.c_[self.X, ones]

    def objective(self, model: Model, penalised_intercept: bool) -> float:
        w, b = model
        residual = self.y - self.X @ w - b
        if self.quantile is None:
            loss = np.maximum(self.y * residual, 0)
        else:
            loss = np.maximum(self.quantile * residual, (self.quantile - 1) * residual)
        w = np.append(w, b * penalised_intercept)
        penalty = self.l1_ratio * np.abs(w).sum() + (1 - self.l1_ratio) / 2 * w @ w
        return float(loss.mean() + self.alpha * penalty)

    def optimum(self, penalised_intercept: bool) -> float:
        X = self.with_ones() if penalised_intercept else self.X
        estimator = self.estimator(tol=1e-2 * self.accuracy, fit_intercept=not penalised_intercept)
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
    if problem.quantile is not None:
        loss = {"name": "QR", "qt": problem.quantile}
        estimator = rehline.plq_ElasticNet_Regressor(loss, l1_ratio=problem.l1_ratio, **options)
    elif problem.l1_ratio:
        options["l1_ratio"] = problem.l1_ratio
        estimator = rehline.plq_ElasticNet_Classifier({"name": "svm"}, **options)
    else:
        estimator = rehline.plq_Ridge_Classifier({"name": "svm"}, **options)
    return _fitted(estimator, problem)


def _snap(problem: Problem, tol: float) -> Model:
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
}


def trials(name: str, problem: Problem, optimum: float) -> Iterator[tuple[float, float, float]]:
    """Tolerance, seconds and relative distance from the optimum, until a run fails or is slow."""
    peer = PEERS[name]
    for tol in peer.tolerances:
        if (result := attempt(partial(peer.fit, problem, tol))) is None:
            return
        yield tol, result[1], problem.objective(result[0], peer.penalises_intercept) / optimum - 1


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
