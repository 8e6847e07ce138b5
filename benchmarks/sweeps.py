"""Fit many problems with default settings, and let outside solvers judge the results.

python benchmarks/sweeps.py tables FILE [--timing]   # FILE's tables() yields a name, X and y
python benchmarks/sweeps.py seeded [FIRST LAST]

With --loss before either, the same rows get labels for the squared or the multi-class hinge.
With --extended, each problem gets some of: penalty factors, constraints and Huber's loss.

A bound is false if any solver's model, scored without rounding error, is below it.
"""

import single_thread  # noqa: F401, I001

import argparse
import runpy
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pinball
from scipy.linalg import qr
from sklearn.exceptions import ConvergenceWarning
from timing import attempt, header, ms, race, row, summarise

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from hard_problems import generate
from oracles import Case, dense, extended, relabelled

Named = tuple[str, Case]
OTHER_HINGES = ("squared_hinge", "crammer_singer")
JUDGE_SECONDS = 30
SCORING_ERROR = 1e-14
COLLINEAR, COLLINEAR_LINES = 2.0**-50, 2.0**-33  # see docs/certificate.md
LEAST_TIMED_SECONDS = 0.02
LARGE_TABLE_ROWS = 2000


class Verdict(NamedTuple):
    seconds: float
    has_warned: bool
    is_false: bool
    is_confirmed: bool  # whether a judge came near enough to have shown a bound false
    is_refused: bool = False


def table_problems(file: Path) -> Iterator[Named]:
    for name, X, y in runpy.run_path(str(file))["tables"]():
        for quantile in (0.05, 0.5, 0.99):
            yield f"{name}, {quantile}", Case(X, y, "pinball", quantile=quantile)
        yield f"{name}, LAD-lasso", Case(X, y, "absolute", 1e-3, 1.0)
        median = np.median(y)
        labels = np.where(y > median if y.max() > median else y >= median, 1.0, -1.0)
        yield f"{name}, L2 SVM", Case(X, labels, "hinge", 1 / len(y), 0.0)
        yield f"{name}, L1 SVM", Case(X, labels, "hinge", 1 / len(y), 1.0)


def seeded_problems(first: int, last: int, most_rows: int) -> Iterator[Named]:
    for seed in range(first, last + 1):
        name, case = generate(seed, min(2000, most_rows // 10), most_rows)
        yield f"{seed}: {name}", case


def svms_with_targets(problems: Iterable[Named]) -> Iterator[Named]:
    """Each table's SVMs, with the y of its regressions, which has more to make labels from."""
    for name, case in problems:
        if case.loss != "hinge":
            y = case.y
        else:
            yield name, case.but(y=y)


def with_loss(problems: Iterable[Named], loss: str) -> Iterator[Named]:
    for seed, (name, case) in enumerate(problems):
        case = relabelled(case.but(alpha=case.alpha * (case.loss == "hinge")), loss, seed)
        yield f"{name.split(', ')[0]}, alpha={case.alpha:.0e} l1_ratio={case.l1_ratio:g}", case


def with_terms(problems: Iterable[Named]) -> Iterator[Named]:
    for seed, (name, case) in enumerate(problems):
        case = extended(case, seed)
        terms = {
            "factors": case.factor,
            "constraints": case.constraints,
            "Huber": case.delta or None,
        }
        yield ", ".join([name, *(key for key, term in terms.items() if term is not None)]), case


def rival_objectives(case: Case, residual: np.ndarray | None) -> Iterator[float]:
    """Of Clarabel's models. Rows with huge cells defeat it, so it also gets the others alone."""
    sizes = np.abs(dense(case.X))
    usual = np.quantile(sizes, 0.99, axis=0, method="lower")
    is_huge = ((sizes > 1e4 * usual) & (usual > 0)).any(axis=1)
    tame = [case.but(weight=case.weights * ~is_huge)] if is_huge.any() else []
    hints = [None] if residual is None else [residual, None]
    for hint, whiten, version in product(hints, (True, False), [case, *tame]):
        if found := attempt(partial(version.solve, whiten, hint), JUDGE_SECONDS):
            if version is not case and not is_feasible(case, found[0][0]):
                continue  # its multipliers do not price what it breaks
            yield case.score(*found[0], exactly=True) + collinear_gain(case, *found[0][::2])


def is_feasible(case: Case, coef: np.ndarray) -> bool:
    if case.constraints is None:
        return True
    violations, sizes = case.violations(coef)
    return bool((violations <= SCORING_ERROR * sizes).all())


def collinear_gain(case: Case, coef: np.ndarray, prices: np.ndarray) -> float:
    """The judge leaves out null directions, unless constraints or factors may need them. It can
    then gain this much from the rounding errors of the columns and the constraints."""
    if case.constraints is None and case.factor is None:
        return 0.0
    gain = COLLINEAR * np.average(abs(case.X) @ abs(coef.T), 0, case.weights).sum()
    if case.constraints is not None:
        gain += COLLINEAR_LINES * np.sum(prices * case.violations(coef)[1])
    return float(gain)


def judge(name: str, case: Case) -> Verdict:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        start = time.perf_counter()
        try:
            model = case.fit()
        except ValueError as error:  # all the constraints here can be met
            row(name, "refused", str(error).split(":")[0], "", "")
            return Verdict(time.perf_counter() - start, False, False, False, is_refused=True)
        seconds = time.perf_counter() - start
    has_warned = any(each.category is ConvergenceWarning for each in caught)
    objective = case.objective(model.coef_, model.intercept_, exactly=True)
    gap, least = float(np.ravel(model.dual_gap_)[0]), np.inf
    residual = None
    if case.loss not in OTHER_HINGES:
        residual = case.X @ np.ravel(model.coef_) + model.intercept_ - case.y
    for rival in rival_objectives(case, residual):
        least = np.fmin(least, rival)
        if is_confirmed := least <= objective + model.tol * max(objective, 1e-3 * case.y.std()):
            break
    is_false = objective - gap > least + SCORING_ERROR * objective
    if has_warned or is_false:
        finding = "FALSE BOUND" if is_false else "warning"
        row(name, finding, f"{objective:.12g}", f"{gap:.1e}", f"{least:.12g}")
    return Verdict(seconds, has_warned, is_false, least < np.inf and is_confirmed)


def sweep(problems: Iterable[Named]) -> bool:
    """Whether every bound held."""
    header("Problem", "Finding", "Objective", "Gap", "Judge's objective")
    seconds, warned, false, confirmed, refused = np.array([judge(*each) for each in problems]).T
    print(
        f"\n{len(seconds)} fits in {seconds.sum():.1f} s, the slowest in {seconds.max():.2f} s. "
        f"{false.sum():.0f} false bounds, {warned.sum():.0f} warnings and {refused.sum():.0f} "
        "refusals. "
        f"A judge came within tol of {confirmed.sum():.0f}."
    )
    return not false.any()


def independent_columns(X: np.ndarray) -> np.ndarray:
    centred = X - X.mean(axis=0)
    norm = np.linalg.norm(centred, axis=0)
    triangle, order = qr(centred / np.where(norm > 0, norm, np.inf), mode="r", pivoting=True)
    return np.ascontiguousarray(X[:, np.sort(order[: (abs(triangle.diagonal()) > 1e-7).sum()])])


def race_quantreg(problems: Iterable[Named]) -> None:
    """We get the table as it is, and quantreg's fn its independent columns."""
    header("Slower than fn, and over 20 ms", "Ours, ms", "fn, ms")
    ratios = []
    for name, case in problems:
        if case.loss != "pinball" or len(case.y) < LARGE_TABLE_ROWS:
            continue
        X, peer = independent_columns(case.X), pinball.QuantileRegressor(case.quantile, "fn")
        if attempt(call := lambda X=X, y=case.y, peer=peer: peer.fit(X, y) and None):
            ours, theirs = race(case.fit, call, budget=0.2)
            ratios.append(theirs / ours)
            if ours > max(theirs, LEAST_TIMED_SECONDS):
                row(name, ms(ours), ms(theirs))
    summarise(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loss", choices=OTHER_HINGES)
    parser.add_argument("--extended", action="store_true")
    parser.add_argument("--most-rows", type=int, default=200_000, help="to spare the judge")
    commands = parser.add_subparsers(dest="command", required=True)
    tables, seeded = commands.add_parser("tables"), commands.add_parser("seeded")
    tables.add_argument("file", type=Path)
    tables.add_argument("--timing", action="store_true", help="race quantreg instead")
    seeded.add_argument("first", type=int, nargs="?", default=0)
    seeded.add_argument("last", type=int, nargs="?", default=999)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.command == "seeded":
        problems = seeded_problems(arguments.first, arguments.last, arguments.most_rows)
    else:
        problems = table_problems(arguments.file)
        problems = (each for each in problems if len(each[1].y) <= arguments.most_rows)
        if arguments.timing:
            return race_quantreg(problems)
        if arguments.loss:
            problems = svms_with_targets(problems)
    if arguments.loss:
        problems = with_loss(problems, arguments.loss)
    sys.exit(not sweep(with_terms(problems) if arguments.extended else problems))


if __name__ == "__main__":
    main()
