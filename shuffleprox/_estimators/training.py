"""One training set, checked and preconditioned once, for any number of problems and penalties."""

import itertools
import math
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.exceptions import ConvergenceWarning

from shuffleprox._data.blocks import Dataset
from shuffleprox._data.columns import weighted_columns
from shuffleprox._data.prepare import drop_empty_columns, prepare
from shuffleprox._estimators.layout import Layout, check_model_size, count_lines
from shuffleprox._estimators.monitor import Monitor
from shuffleprox._estimators.parameters import make_settings, read_steps
from shuffleprox._estimators.terms import Terms, check_factor_order, infeasible, refuse_constraints
from shuffleprox._estimators.threads import run_all
from shuffleprox._problem import Penalty
from shuffleprox._solver.cholesky import check_factor_size
from shuffleprox._solver.design import Design
from shuffleprox._solver.feasible import with_point
from shuffleprox._solver.head_start import find_head_starts
from shuffleprox._solver.neighbours import make_chains, solve_chain
from shuffleprox._solver.problem import Settings
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.sharing import SharedPasses, n_sharing
from shuffleprox._solver.solve import Solution, make_design, solve_path
from shuffleprox._typing import Floats

if TYPE_CHECKING:
    from shuffleprox._estimators.base import ShuffleModel

# With more rows * columns^2 than this, one call to BLAS may outlast a Ctrl-C.
_LONG_CALL_FLOPS = 1e10
_LEAST_SHARED_ENTRIES = 2**20  # a pass over fewer is too short for threads to divide


class Training:
    def __init__(
        self,
        estimator: ShuffleModel,
        X: Any,
        y: Any,
        sample_weight: Any,
        cancelled: threading.Event | None = None,
        start: Floats | None = None,
        groups: Any = None,
    ) -> None:
        """`start` is the `coef_` of a warm start, whose weights count even on empty columns."""
        self.estimator = estimator
        check_factor_order(estimator, X)
        if estimator.tol is None:
            refuse_constraints(estimator, "with tol=None", "a numeric tol")
        # A certified fit needs no fresh randomness, and without it gives the same model each time.
        self.settings = make_settings(estimator, default_seed=None if estimator.tol is None else 0)
        self.data, self.encoding = prepare(
            X,
            y,
            sample_weight,
            estimator._has_labels,
            getattr(estimator, "class_weight", None),
            compress=self.settings.suits_sparse_rows,
            groups=groups,
        )
        self.tasks, self.classes = estimator._tasks(self.encoding)
        n_features = self.data.n_columns
        check_model_size(count_lines(self.tasks), n_features)
        terms = Terms.of(estimator, n_features)
        needed = [terms.needed]
        if start is not None and start.shape[1] == n_features:
            needed.append(weighted_columns(start))
        columns = drop_empty_columns(self.data, needed)
        self.terms = terms.penalty(columns)
        self.layout = Layout.of(columns, self.tasks, self.classes, estimator._is_flat())
        self.check_models(1)
        solved = np.ones(1, bool) if self.layout.is_joint else self.layout.solved
        self.steps = list(itertools.compress(read_steps(estimator, len(solved)), solved))
        self.cancelled = cancelled or threading.Event()
        self._design: Design | None = None
        if self.terms.constraints is not None:
            (found,) = self.run([partial(with_point, self.terms, self.design(self.terms))])
            if found is None:
                raise infeasible()
            self.terms = found

    def settings_of(self, number: int) -> Settings:
        return self.settings._replace(eta0=self.steps[number])

    def check_models(self, count: int) -> None:
        columns = self.layout.columns
        check_model_size(count * count_lines(self.tasks), columns.n_all, columns.size)

    def penalty(self, strength: float) -> Penalty:
        """The penalty for one value of the estimator's C or alpha."""
        return self.estimator._penalty(strength, self.encoding.total_weight, self.terms)

    @property
    def n_jobs(self) -> int:
        return 1 if self.estimator.n_jobs is None else effective_n_jobs(self.estimator.n_jobs)

    def run(self, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        n_threads, data = min(self.n_jobs, len(jobs)), self.data
        team_size = self._team_size() // n_threads or 1
        if n_threads == team_size == 1:
            width = data.n_columns
            n_threads = int(data.n_rows * width * min(width, data.n_rows) > _LONG_CALL_FLOPS)
        return run_all(jobs, n_threads, self.cancelled, team_size)

    def _team_size(self) -> int:
        whole = self.data.whole
        return self.n_jobs if whole and whole.rows.n_entries >= _LEAST_SHARED_ENTRIES else 1

    def _run_together(self, design: Design, job: Callable[[int, Dataset], Any]) -> list[Any]:
        """The result of `job` for each task's number, with the passes shared where that pays."""
        numbers, size = range(len(self.tasks)), n_sharing(design)
        if min(size, len(numbers)) == 1:
            return self.run([partial(job, number, self.data) for number in numbers])
        results = []
        for group in np.array_split(numbers, math.ceil(len(numbers) / size)):
            passes = SharedPasses(self.data, len(group), self.n_jobs, self.cancelled)
            jobs = [partial(passes.run, seat, partial(job, int(k))) for seat, k in enumerate(group)]
            results += run_all(jobs, len(jobs), self.cancelled, self._team_size())
        return results

    def design(self, penalty: Penalty) -> Design:
        if self._design is None:
            has_intercept = bool(self.estimator.fit_intercept or self.tasks[0].has_one_class)
            arguments = (self.data, has_intercept, penalty, self.settings)
            (self._design,) = self.run([partial(make_design, *arguments)])
        return self._design

    def solve(
        self,
        strengths: Sequence[float],
        starts: Floats | None = None,
        monitor: Monitor | None = None,
    ) -> list[list[Solution]]:
        """For each strength in turn, each problem's solution."""
        penalties = [self.penalty(strength) for strength in strengths]
        is_unpenalised = penalties[-1].l1 == penalties[-1].l2 == 0
        if is_unpenalised and self.settings.tol is not None and not self.data.is_sparse:
            check_factor_size(min(self.data.n_weighted, self.data.n_columns))
        design = self.design(penalties[0])
        heads = None
        if starts is None and len(self.tasks) > 1:
            progress = Progress(self.settings.max_iter, self.cancelled)
            arguments = (design, self.tasks, penalties[0], self.settings, progress)
            (heads,) = self.run([partial(find_head_starts, *arguments)])

        def watch(number: int) -> Progress:
            watcher = None if monitor is None else monitor.watcher(number)
            is_stopped = monitor is not None and monitor.is_stopped
            return Progress(self.settings.max_iter, self.cancelled, watcher, stopped=is_stopped)

        def solve_task(number: int, data: Dataset) -> list[Solution]:
            start = None if starts is None else starts[number]
            task, head = self.tasks[number], heads and heads(number)
            settings, progress = self.settings_of(number), watch(number)
            return list(solve_path(design, task, penalties, settings, progress, start, data, head))

        is_grid = self.classes is None and len(self.tasks) > len(penalties) == 1
        if is_grid and starts is None and self.settings.tol is not None and self.data.in_memory:
            paths = [[each] for each in self._solve_grid(design, penalties[0], watch)]
        else:
            paths = self._run_together(design, solve_task)
        points = [list(solutions) for solutions in zip(*paths, strict=True)]
        self._warn_if_short(penalties[-1], [solution for path in paths for solution in path])
        return points

    def _solve_grid(
        self, design: Design, penalty: Penalty, watch: Callable[[int], Progress]
    ) -> list[Solution]:
        def solve(chain: list[int]) -> list[Solution]:
            tasks = [self.tasks[number] for number in chain]
            return solve_chain(
                design, tasks, penalty, self.settings_of(chain[0]), map(watch, chain)
            )

        chains = make_chains(self.tasks)
        solutions = list(itertools.chain(*self.run([partial(solve, each) for each in chains])))
        return [solutions[at] for at in np.argsort(np.concatenate(chains))]

    def warn_if_tied(self, solutions: list[Solution]) -> None:
        if not any(solution.is_tied for solution in solutions):
            return
        which = ""
        if self.classes is not None and len(solutions) > 1:
            tied = self.classes[self.layout.solved][[each.is_tied for each in solutions]].tolist()
            which = f" for {tied} against the rest"
        settings, given = (
            {"loss": "squared_hinge", "class_weight": "balanced"},
            vars(self.estimator),
        )
        remedies = [
            f"{name}={value!r}, " for name, value in settings.items() if given[name] != value
        ]
        warnings.warn(
            f"Most rows tie at the margin{which}, so their scores rank nothing. "
            f"Use {''.join(remedies)}a larger C, or better features.",
            UserWarning,
            stacklevel=2,
        )

    def _warn_if_short(self, penalty: Penalty, solutions: list[Solution]) -> None:
        short = [solution for solution in solutions if not solution.converged]
        if not short:
            return
        worst = max(short, key=lambda solution: solution.gap)
        if worst.passes > self.settings.max_iter - 3:
            cause, advice = f"reached max_iter={self.settings.max_iter}", "Raise max_iter or tol"
        else:
            cause = "could make no more progress in float64"
            advice = (
                "Replace any huge fill values, rescale columns that are tiny or far from 0, drop "
                "those that nearly repeat others (raw powers do), or raise tol"
            )
        if penalty.l1 == penalty.l2 == 0:
            advice += ", or set alpha > 0, which matters most with about as many columns as rows"
        warnings.warn(
            f"{type(self.estimator).__name__} {cause} with a duality gap of {worst.gap:.3g} on an "
            f"objective of {worst.objective:.6g}, short of tol={self.settings.tol:g}. "
            f"The best model found is returned. {advice}.",
            ConvergenceWarning,
            stacklevel=2,
        )
