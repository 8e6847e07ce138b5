"""One problem as the stages see it, and the choices that steer them."""

import math
from typing import NamedTuple

from shuffleprox._problem import Penalty, Task
from shuffleprox._solver import tuning
from shuffleprox._solver.design import Design
from shuffleprox._solver.frame import Frame
from shuffleprox._solver.scale import Scale, measure_scale, own_error
from shuffleprox._typing import Floats


class Settings(NamedTuple):
    shuffle: str
    tol: float | None
    max_iter: int
    learning_rate: str
    eta0: float | None  # None sets it from the data
    precondition: bool
    iterate: str
    seed: int

    @property
    def suits_sparse_rows(self) -> bool:
        """Whether to copy mostly zero rows to CSR, which could change a run's preconditioner."""
        is_long = not self.precondition and self.max_iter >= tuning.LEAST_COMPRESSED_EPOCHS
        return self.tol is not None or is_long

    @property
    def refinement_seed(self) -> int:
        """An order with no randomness gives the same model for any seed."""
        return 0 if self.shuffle in ("ig", "gd") else self.seed


def usual_scale(design: Design, task: Task) -> Scale:
    def measure() -> Scale:
        return measure_scale(
            task.targets(design.sample.y, design.sample.weight), design.fit_intercept
        )

    return design.shared(("scale", task.loss), measure)


class Problem(NamedTuple):
    """Minimise the mean loss plus the penalty. A model is the weights, then the intercept.

    A joint model has a second axis, for the classes.
    """

    design: Design
    task: Task
    penalty: Penalty
    scale: Scale

    @property
    def n_rows(self) -> int:
        return self.design.data.n_rows

    @property
    def n_columns(self) -> int:
        return self.design.data.n_columns

    @property
    def unit(self) -> float:
        return self.scale.unit

    @property
    def width(self) -> float:
        """The range of residuals over which the loss's slope changes by about 1."""
        return max(self.unit, self.task.loss.softness)

    @property
    def is_curved(self) -> bool:
        """Whether so many rows lie on the loss's curve that only a sample can stand for them."""
        return self.task.loss.is_curved_at(tuning.NARROW_CURVE * self.unit)

    @property
    def can_rotate(self) -> bool:
        return self.penalty.is_smooth and self.design.can_rotate

    @property
    def whitens_sample(self) -> bool:
        """Whether whitening the sample costs little beside the rest of the fit."""
        is_small = self.n_columns <= tuning.MAX_SAMPLE_WHITENED_COLUMNS
        return self.can_rotate and is_small and not self.design.is_mostly_zero

    def scale_for(self, model: Floats, objective: float) -> Scale:
        """The scale of y, unless the model follows a few targets that are far beyond it."""
        loss = self.task.loss
        is_ordinary = objective < tuning.RESCALING * self.unit * loss.usual(self.unit).least_slope
        if loss.one_sided or (is_ordinary and not self.scale.is_widened):
            return self.scale
        usual = usual_scale(self.design, self.task)
        error = self.design.data.fold(own_error, model, usual.median) / self.n_rows
        if not error > tuning.RESCALING * usual.unit:
            return usual
        if 1 / tuning.RESCALING < error / self.unit < tuning.RESCALING:
            return self.scale
        return usual._replace(spread=error, unit=error, is_widened=True)

    def rotated(self, sampled: bool = False) -> Frame:
        return self.design.rotated(self.penalty.l2 * self.width, self.penalty.factor, sampled)

    def least_model(self, intercept: float = 0.0) -> Floats:
        return self.penalty.least_model(self.n_columns, intercept, self.task.outputs)

    @property
    def constant_objective(self) -> float:
        """A classifier's objective with no weights; infinite if that is no option."""
        share = self.task.positive_share
        if not self.task.loss.one_sided or self.penalty.excludes_zero:
            return math.inf
        if not self.design.fit_intercept:
            return 1.0
        if self.task.loss.softness:
            return 4 * share * (1 - share)
        return 2 * min(0.5 if self.task.loss.is_joint else share, 1 - share)
