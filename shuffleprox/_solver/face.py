"""As polish.py, for fixed effects with no penalty, whose ties leave very many directions free."""

from typing import TYPE_CHECKING

import numpy as np

from shuffleprox import _core
from shuffleprox._solver import tuning
from shuffleprox._solver.goal import Target
from shuffleprox._solver.piecewise import Piecewise
from shuffleprox._solver.polish import first_as_good, sides
from shuffleprox._solver.systems import ColumnSystem
from shuffleprox._typing import Array, Floats

if TYPE_CHECKING:
    from shuffleprox._solver.interior import InteriorJob


class _Face:
    """The optimal face, about the model after some move."""

    def __init__(self, piecewise: Piecewise, system: ColumnSystem, move: Floats) -> None:
        self.piecewise, self.system, sub = piecewise, system, piecewise.subproblem
        self.unit, columns = sub.problem.unit, sub.coordinates.columns
        columns = np.arange(len(move) - 1) if columns is None else columns
        self.norm, self.weights = tuning.INTERCEPT_NORM**2 * piecewise.scale() ** 2, move.copy()
        self.norm[: len(columns)] += sub.problem.design.columns.norm[columns]
        self.norm *= sub.problem.n_rows
        self.weights[: len(columns)] += sub.centre.model[columns]

    def project(self, residual: Floats, is_held: Array) -> tuple[Floats, Floats]:
        """By multipliers, the step of least norm that makes those residuals 0, and all of them."""
        norm, total, push = tuning.NORM_SCALING * self.norm, 0 * self.weights, residual
        for _ in range(tuning.PROJECTION_STEPS * self.system.factor(1.0 * is_held, norm)):
            total += (step := self.system.solve(-norm * (self.weights + total), push)[0])
            residual = residual + (shift := self.piecewise.apply(step))
            push = push + shift + residual
        return total, residual

    def find_walls(self, residual: Floats, job: InteriorJob, is_held: Array) -> Array:
        """The other pieces that the least norm presses on, by interior points."""
        side, wall = sides(self.piecewise), tuning.FACE_WALL * self.unit
        gradient, zeros = self.norm * self.weights, np.zeros(len(residual))
        face = self.piecewise._replace(
            offset=residual * ~is_held,
            low=np.where(is_held | (side > 0), -wall, 0.0),
            high=np.where(is_held | (side < 0), wall, 0.0),
            softness=tuning.FACE_SOFTNESS * is_held,
            centre=zeros,
            gradient=gradient,
            curvature=self.norm,
            objective=float(gradient @ self.weights) / 2,
        )
        job = job._replace(
            guess=face.offset,
            low_weight=zeros + 1,
            high_weight=zeros + 1,
            barrier=face.objective / len(residual),
            proximal_weight=0 * gradient,
            is_active=is_held.copy(),
        )
        target = Target(tuning.SHARP_TOLERANCE, 0.0, np.inf)
        arrays, poll = (0 * gradient, zeros.copy()), self.system.progress.poll
        _core.interior(face, target, job, *arrays, tuning.MAX_PARTIAL_STEPS, poll)
        return job.is_active


def least_on_face(
    piecewise: Piecewise, system: ColumnSystem, move: Floats, job: InteriorJob
) -> Floats:
    """With very many columns, the norm settles only the directions that no row sees."""
    sub, is_narrow = piecewise.subproblem, len(move) <= tuning.MAX_EXACT_COLUMNS + 1
    if system.is_iterative or (not is_narrow and sub.coordinates.rank == sub.problem.n_columns):
        return move
    face, residual = _Face(piecewise, system, move), piecewise.offset + piecewise.apply(move)
    is_held = job.is_active & (np.abs(residual) < tuning.FARTHEST_ACTIVE * face.unit)
    step, after = face.project(residual * is_narrow, is_held | (not is_narrow))
    if is_narrow and (sides(piecewise) * after * ~is_held).min() < -tuning.SNAP * face.unit:
        step = face.project(residual, is_held | face.find_walls(residual, job, is_held))[0]
    return first_as_good(piecewise, residual, move, [move + step])
