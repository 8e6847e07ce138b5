"""Class labels and weights: counted block by block, then turned into codes and mean-1 weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from shuffleprox._data.blocks import Block
from shuffleprox._data.checks import check_numbers
from shuffleprox._data.rows import Rows
from shuffleprox._typing import Array, Floats

ClassWeight = Mapping[Any, float] | str | None


def find_labels(y: Array) -> Array:
    """The distinct labels, sorted."""
    if y.dtype.kind == "O":
        try:
            labels = np.array(sorted(set(y)), dtype=object)
        except TypeError as error:
            raise ValueError(
                f"Unknown label type: y needs labels of one kind, with none missing: {error}"
            ) from error
        if any(label != label and not isinstance(label, float) for label in labels):
            raise ValueError("Input y contains NaT. Drop the rows whose label is missing.")
        numbers = np.array([label for label in labels if isinstance(label, float | None)], float)
    else:
        if y.dtype.kind in "iu" and len(y):  # two neighbouring integers need no sort
            ends = np.array([y.min(), y.max()], y.dtype)
            if int(ends[1]) - int(ends[0]) == 1:
                return ends
        labels = np.sort(y) if y.dtype.kind in "iuf" else np.unique(y)
        is_new = np.ones(len(labels), bool)
        is_new[1:] = labels[1:] != labels[:-1]
        numbers = labels = labels[is_new]
    if numbers.dtype.kind in "fc" and (check_numbers(numbers, "y") % 1).any():
        raise ValueError(
            "Unknown label type: continuous. A classifier needs classes, but y has fractions."
        )
    return labels


def factorise(groups: Array) -> tuple[Array, Array]:
    """The distinct clusters, and each row's place among them."""
    try:
        labels, codes = np.unique(groups, return_inverse=True)
        if (labels == labels).all():
            return labels, codes
    except TypeError:
        pass
    raise ValueError("groups needs labels of one kind, with none missing.")


def encode(y: Array, labels: Array) -> Array:
    """Each label's position in `labels`, which must hold them all."""
    if len(labels) == 2:
        return (y == labels[1]).view(np.uint8)
    dtype = np.min_scalar_type(len(labels))
    if y.dtype.kind == "O":
        codes = {label: code for code, label in enumerate(labels)}
        return np.fromiter(map(codes.__getitem__, y), dtype, len(y))
    return np.searchsorted(labels, y).astype(dtype)


def as_targets(y: Array, labels: Array | None, weight: Floats | None) -> Array:
    """Class codes, or if there are no labels, numbers. A row of weight 0 may hold any number."""
    if labels is not None:
        return encode(y, labels)
    if weight is not None and y.dtype.kind == "f" and not weight.all():
        y = np.where(weight > 0, y, 0.0)
    return check_numbers(y, "y")


@dataclass
class Tally:
    """Each label's weight and number of weighted rows. A regression has one label, None."""

    labels: Array | None
    weight: Array
    count: Array

    @classmethod
    def of(cls, labels: Array | None, codes: Array, weight: Floats | None) -> Tally:
        if labels is None:
            count = np.array([len(codes) if weight is None else np.count_nonzero(weight)], float)
            return cls(None, count if weight is None else weight.sum(keepdims=True), count)
        if weight is None and len(labels) == 2:
            n_second = np.count_nonzero(codes)
            count = np.array([len(codes) - n_second, n_second], float)
        else:
            is_used = None if weight is None else weight > 0
            count = np.bincount(codes, is_used, len(labels)).astype(np.float64)
        return cls(
            labels, count if weight is None else np.bincount(codes, weight, len(labels)), count
        )

    def __add__(self, other: Tally) -> Tally:
        if self.labels is None or other.labels is None:
            return Tally(None, self.weight + other.weight, self.count + other.count)
        both = np.concatenate([self.labels, other.labels])
        labels = find_labels(both)
        codes = encode(both, labels)
        weight = np.bincount(codes, np.concatenate([self.weight, other.weight]))
        return Tally(labels, weight, np.bincount(codes, np.concatenate([self.count, other.count])))

    def class_factors(self, class_weight: ClassWeight) -> Floats | None:
        """What `class_weight` multiplies each label's rows by."""
        if class_weight is None or self.labels is None:
            return None
        if isinstance(class_weight, str):
            present = self.weight > 0
            share = self.weight.sum() / max(np.count_nonzero(present), 1)
            return np.divide(share, self.weight, out=np.zeros(len(present)), where=present)
        labels = self.labels.tolist()
        # As in scikit-learn, spare keys pass if every class has one: a fold may lack a class.
        unknown = [key for key in class_weight if key not in labels]
        if unknown and not all(label in class_weight for label in labels):
            raise ValueError(f"class_weight has keys {unknown} that are not classes: {labels}.")
        return np.array([class_weight.get(label, 1.0) for label in labels], float)


class Encoding(NamedTuple):
    """How raw labels and weights become a block's."""

    labels: Array | None
    factors: Floats | None
    weight: Array  # of each label
    total_weight: float
    n_weighted: int
    n_rows: int

    @classmethod
    def of(cls, tally: Tally, class_weight: ClassWeight, n_rows: int) -> Encoding:
        factors = tally.class_factors(class_weight)
        weight = tally.weight if factors is None else tally.weight * factors
        n_weighted = int(tally.count[weight > 0].sum())
        return cls(tally.labels, factors, weight, float(weight.sum()), n_weighted, n_rows)

    def block(self, rows: Rows, y: Array, weight: Floats | None, start: int = 0) -> Block:
        """`y` holds codes already, or a regression's targets."""
        mean_weight = self.total_weight / self.n_rows or 1.0
        if self.factors is not None:
            weight = self.factors[y] if weight is None else weight * self.factors[y]
            weight /= mean_weight
        elif weight is not None:
            weight = weight / mean_weight
        return Block(rows, y, weight, start)
