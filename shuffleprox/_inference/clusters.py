"""Sums over the rows of each cluster, which merge across blocks."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from shuffleprox._data.labels import factorise
from shuffleprox._typing import Array, Floats


@dataclass
class ClusterSums:
    labels: Array
    sums: Floats  # a line for each label

    @classmethod
    def of(cls, groups: Array, values: Floats) -> ClusterSums:
        labels, codes = factorise(groups)
        members = (np.ones(len(codes)), codes, np.arange(len(codes) + 1))
        return cls(labels, sp.csc_array(members, (len(labels), len(codes))) @ values)

    def __add__(self, other: ClusterSums) -> ClusterSums:
        return self.of(
            np.concatenate([self.labels, other.labels]), np.vstack([self.sums, other.sums])
        )
