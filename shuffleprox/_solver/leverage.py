"""How far an error in the model moves each row, which says how near its kink it counts as."""

from typing import NamedTuple, Protocol

import numpy as np

from shuffleprox._data.blocks import Block
from shuffleprox._solver import tuning
from shuffleprox._solver.coordinates import anchored
from shuffleprox._solver.design import Design
from shuffleprox._solver.frame import Frame
from shuffleprox._solver.rank import Basis, full_gram
from shuffleprox._solver.scale import weighted_quantile
from shuffleprox._typing import Array, Floats

_LARGEST = 1e30  # a few still fit a float32


class Leverage(Protocol):
    def of(self, block: Block) -> Array:
        """The square of each row's move, as float32."""


class ScaledLeverage(NamedTuple):
    """A row's squared norm with each column scaled, plus its squares along any `probes`, which are
    directions that only a few rows pin down."""

    frame: Frame
    probes: Floats

    def of(self, block: Block) -> Array:
        if (key := f"norm {len(self.probes)}") not in block.cache:
            variance = self.frame.variance
            metric = 1 / np.where(variance > tuning.LEAST_VARIANCE, variance, np.inf)
            squares = block.rows.shifted(self.frame.shift).squared_norms(metric)
            norm = np.fmin(1 + squares, _LARGEST).astype(np.float32)  # NaN too
            for probe in self.probes:
                norm += np.fmin(abs(block.rows.multiply(probe)), _LARGEST**0.5) ** 2
            block.cache[key] = norm
        return block.cache[key]


class SandwichLeverage:
    """The variance of each row's prediction, if the dual sum is off by noise about some model.

    It costs a product with a square matrix, which only many problems can repay. Unlike the scaled
    norm, it sees collinear columns, and noise whose size varies from row to row.
    """

    def __init__(self, design: Design, basis: Basis, model: Floats) -> None:
        sample, whitener = design.sample, basis.whitener
        residual = sample.y - sample.rows.multiply(model)
        width = weighted_quantile(abs(residual), None, tuning.DENSITY_SHARE) or 1.0
        density = 1 / (1 + np.fmin(abs(residual / width), _LARGEST) ** 2)
        density *= 1.0 if sample.weight is None else sample.weight
        white = sample.rows.multiply(whitener.T)
        hessian = (white.T * density) @ white
        hessian += tuning.LEAST_DENSITY * hessian.trace() / len(hessian) * np.eye(len(hessian))
        vectors = np.linalg.solve(hessian, whitener)
        if basis.is_sampled:  # the noise may come from a few rows that the sample lacks
            centred = anchored(whitener, design.columns.plain.shift)
            sizes, axes = np.linalg.eigh(centred @ full_gram(design) @ centred.T)
            vectors = (axes * np.sqrt(abs(sizes))).T @ vectors
        self.vectors = vectors.T / np.sqrt(np.median(_squares(sample, vectors.T)) or 1.0)
        self._norms: dict[int, Array] = {}

    def of(self, block: Block) -> Array:
        if block.start not in self._norms:
            squares = _squares(block, self.vectors)
            self._norms[block.start] = np.fmin(squares, _LARGEST).astype(np.float32)
        return self._norms[block.start]


def _squares(block: Block, vectors: Floats) -> Floats:
    spans = block.rows.spans(tuning.CHUNK_ENTRIES, tuning.CHUNK_ENTRIES // vectors.shape[1] + 1)
    with np.errstate(all="ignore"):  # a row of weight 0 may hold anything
        parts = (block.rows.between(*span).multiply(vectors) for span in spans)
        return np.concatenate([np.einsum("ij,ij->i", part, part) for part in parts])
