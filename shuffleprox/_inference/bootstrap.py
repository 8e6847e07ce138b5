"""The weighted bootstrap: each replicate is a certified fit with random weights on the rows.

The weights take two positive values with mean 1 and variance 1. No replicate then loses a rare
level, and what is known of the columns holds for all of them to within a known factor.
"""

import itertools
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from shuffleprox._data.labels import factorise
from shuffleprox._inference.fit import Fit
from shuffleprox._inference.sandwich import Sandwich, Spread
from shuffleprox._inference.terms import Terms
from shuffleprox._problem import Penalty
from shuffleprox._solver.problem import Problem, usual_scale
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.settling import settle_coordinates
from shuffleprox._solver.solve import solve_path
from shuffleprox._solver.start import Neighbour
from shuffleprox._typing import Floats

_HIGH_SHARE = 0.25  # which gives about the skewness of resampling
_LOW, _HIGH = 1 - math.sqrt(1 / 3), 1 + math.sqrt(3)
_BY_BYTE = np.where(np.arange(256) < 256 * _HIGH_SHARE, _HIGH, _LOW)
_BATCH = 10  # replicates for a thread to take at a time
_N_REPORTS = 10


class Bootstrap:
    """`sandwich` gives Newton steps, which put a replicate's start near its solution."""

    def __init__(self, fit: Fit, terms: Terms, sandwich: Sandwich | None, seed: int) -> None:
        whole = fit.design.data.whole
        assert whole is not None
        self.fit, self.terms, self.sandwich, self.seed = fit, terms, sandwich, seed
        self.whole = whole
        self.clusters = None if whole.groups is None else factorise(whole.groups)
        self.count = None
        if fit.weighting.is_frequency and whole.weight is not None:
            self.count = np.maximum(np.rint(whole.weight * fit.weighting.mean), 1).astype(np.int64)
        task = fit.training.tasks[0]
        problem = Problem(fit.design, task, Penalty(), usual_scale(fit.design, task))
        self.coordinates = settle_coordinates(problem)

    def factors(self, replicate: int) -> Floats:
        """Of each row's weight. They are the same at every quantile."""
        rng = np.random.default_rng([self.seed, replicate])
        if self.clusters is None and self.count is not None:
            return _LOW + (_HIGH - _LOW) * rng.binomial(self.count, _HIGH_SHARE) / self.count
        size = len(self.whole.y if self.clusters is None else self.clusters[0])
        drawn = _BY_BYTE.take(np.frombuffer(rng.bytes(size), np.uint8), mode="clip")
        return drawn if self.clusters is None else drawn[self.clusters[1]]

    def _neighbour(self, number: int) -> Neighbour:
        neighbour = Neighbour(self.coordinates, is_canonical=False)
        neighbour.measure_leverage(self.fit.design, self.fit.models[number])
        return neighbour

    def _starts(self, number: int) -> Callable[[Floats], Floats]:
        """What takes a replicate's factors to its start."""
        whole, model, weighting = self.whole, self.fit.models[number], self.fit.weighting
        if self.sandwich is None:
            return lambda _: model
        low, high = self.fit.training.tasks[number].targets(whole.y, whole.weight).intervals()
        residual, zero = whole.rows.multiply(model) - whole.y, self.sandwich.densities[number].zero
        slope = high * (residual > zero) + low * (residual < -zero)
        vectors, step = self.sandwich.vectors[0], self.sandwich.bread(number, slice(None)).T
        step *= weighting.mean if weighting.is_frequency else 1.0  # as the sandwich counts those
        before = whole.rows.combine(slope)
        return lambda factors: (
            model - step @ (vectors @ (whole.rows.combine(factors * slope) - before))
        )

    def _solve(self, number: int, replicates: range) -> list[tuple[Floats, bool]]:
        training, leeway, found = self.fit.training, self.coordinates.leeway, []
        assert leeway is not None
        neighbour = self.fit.design.shared(("neighbour", number), partial(self._neighbour, number))
        start_for, settings = self._starts(number), training.settings
        for factors in map(self.factors, replicates):
            design, shrinkage = self.fit.design.reweighted(factors, _LOW, _HIGH)
            wider = leeway._replace(reach=leeway.reach / shrinkage)
            near = replace(neighbour, coordinates=replace(self.coordinates, leeway=wider))
            progress = Progress(settings.max_iter, training.cancelled)
            arguments = (design, training.tasks[number], [Penalty()], settings, progress)
            (solution,) = solve_path(*arguments, start_for(factors), neighbour=near)
            found.append((solution.model[self.terms.is_identified], solution.converged))
            self._report()
        return found

    def _report(self) -> None:
        done, total = next(self._n_done), self._n_fits
        if self.fit.model.verbose and done * _N_REPORTS % total < _N_REPORTS:
            print(f"bootstrap  {done:,} of {total:,} fits\n", end="", flush=True)

    def spread(self, n_boot: int) -> Spread:
        count = len(self.fit.quantiles)
        self._n_done, self._n_fits = itertools.count(1), count * n_boot
        batches = [range(at, min(at + _BATCH, n_boot)) for at in range(0, n_boot, _BATCH)]
        jobs = [partial(self._solve, number, batch) for number in range(count) for batch in batches]
        models, converged = zip(*itertools.chain(*self.fit.training.run(jobs)), strict=True)
        if not all(converged):
            warnings.warn(
                f"{converged.count(False)} of the bootstrap's fits were not proved optimal. "
                "Replace any huge fill values, or use se='nid'.",
                ConvergenceWarning,
                stacklevel=2,
            )
        draws = np.reshape(models, (count, n_boot, -1))
        roots = (draws - draws.mean(axis=1, keepdims=True)) / math.sqrt(n_boot - 1)
        return Spread(roots, np.ones((count, count)))
