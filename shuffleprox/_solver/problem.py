"""One problem as the stages see it, and the choices that steer them."""

from typing import NamedTuple

import numpy as np

from shuffleprox._problem import Penalty, Task
from shuffleprox._solver.design import Design
from shuffleprox._solver.frame import Frame
from shuffleprox._solver.scale import Scale
from shuffleprox._typing import Floats

_MAX_SAMPLE_WHITENED_COLUMNS = 100


class Settings(NamedTuple):
    shuffle: str
    tol: float | None
    max_iter: int
    learning_rate: str
    eta0: float | None  # None sets it from the data
    precondition: bool
    iterate: str
    seed: int


class Problem(NamedTuple):
    """Minimise the mean loss plus the penalty.

    A model is the weights followed by the intercept for the rows x - design.columns.origin.
    """

    design: Design
    task: Task
    penalty: Penalty
    scale: Scale

    @property
    def can_rotate(self) -> bool:
        return self.penalty.is_smooth and self.design.can_rotate

    @property
    def whitens_sample(self) -> bool:
        """Whether whitening the sample costs little beside the rest of the fit."""
        is_small = self.design.data.n_columns <= _MAX_SAMPLE_WHITENED_COLUMNS
        return self.can_rotate and is_small and not self.design.is_mostly_zero

    def rotated(self, sampled: bool = False) -> Frame:
        return self.design.rotated(self.penalty.l2 * self.scale.unit, sampled)

    def from_user(self, model: Floats) -> Floats:
        return self._move_origin(model, 1.0)

    def to_user(self, model: Floats) -> Floats:
        return self._move_origin(model, -1.0)

    def _move_origin(self, model: Floats, sign: float) -> Floats:
        origin = self.design.columns.origin
        if origin is None:
            return model
        return np.append(model[:-1], model[-1] + sign * (origin @ model[:-1]))
