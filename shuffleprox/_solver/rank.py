"""Finds the columns that nearly or wholly depend on others, and what they add to them.

A Gram matrix cannot resolve such a column. It is replaced by its residual on the others, computed
in compensated arithmetic, and the Gram matrix is measured again, as in Gram-Schmidt with
reorthogonalisation. A residual within rounding of 0 in every row is a null vector.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, lapack, qr

from shuffleprox._data.blocks import Block
from shuffleprox._solver import tuning
from shuffleprox._solver.certificate import COLLINEAR, ROUNDOFF
from shuffleprox._solver.design import Design
from shuffleprox._typing import Array, Floats, Indices

_CHUNK_ENTRIES = 2**18


class Basis(NamedTuple):
    """One line for each column of [X, 1]."""

    vectors: Floats  # the weights that give each replaced line's values
    null: Floats  # vectors, one for each varying column that is redundant
    is_replaced: Array
    is_redundant: Array
    variance: Floats  # of the replaced lines
    reach: Floats | None  # see Leeway; None if it could not be proved
    whitener: Floats  # vectors whose values are orthonormal, over the sample if `is_sampled`
    is_sampled: bool


def row_weights(weight: Floats | None) -> Floats | None:
    """The sum of s |r| is at least the root of the sum of these times r^2."""
    return None if weight is None else np.minimum(weight, 1.0) ** 2


def _gram(block: Block, shift: Floats | None) -> Floats:
    with np.errstate(all="ignore"):
        return block.rows.shifted(shift).gram(row_weights(block.weight))


def _measure(
    block: Block, shift: Floats | None, vectors: Floats, typical: Floats
) -> tuple[Floats, Floats, Array]:
    """The products of the vectors' values with the columns and with each other, and the number of
    rows in which each fails to cancel."""
    rows, weight, count = block.rows, row_weights(block.weight), len(vectors)
    with_columns, with_own = np.zeros_like(vectors), np.zeros((count, count))
    n_distinct = np.zeros(count, np.int64)
    used = np.arange(rows.n_rows) if block.weight is None else np.flatnonzero(block.weight)
    size = max(_CHUNK_ENTRIES // max(count, rows.n_entries // rows.n_rows), 1)
    for start in range(0, len(used), size):
        chosen = used[start : start + size]
        values, sizes = rows.multiply_precisely(vectors, chosen)
        n_distinct += (np.abs(values) > COLLINEAR * np.maximum(sizes, typical[:, None])).sum(axis=1)
        weighted = values if weight is None else values * weight[chosen]
        with_own += weighted @ values.T
        with_columns += [rows.shifted(shift).combine(line, chosen) for line in weighted]
    return with_columns, with_own, n_distinct


def _pivot(metric: Floats, scale: Floats, live: Indices, least: float) -> tuple[Indices, Indices, Floats]:
    """The well-conditioned lines, the others, and the Cholesky factor of the first, scaled."""
    scaled = metric[live][:, live] / scale[live] / scale[live, None]
    factor, order, rank, _ = lapack.dpstrf(scaled, least, lower=True)
    rank *= bool(len(live) and scaled.diagonal().max() > least)
    order = live[order - 1]
    return order[:rank], order[rank:], np.tril(factor[:rank, :rank])


def _whiten(factor: Floats, vectors: Floats, n_rows: int) -> tuple[Floats | None, Floats]:
    """The reach and the whitener.

    The reach is the root of the diagonal of the inverse Gram matrix, doubled to cover its rounding
    errors, provided that the matrix is well enough conditioned for that to cover them.
    """
    inverse = lapack.dtrtri(factor, lower=True)[0] if len(factor) else factor
    whitener, error = inverse @ vectors, (n_rows + len(factor)) * ROUNDOFF * len(factor)
    is_sure = error * np.vdot(inverse, inverse) <= 0.5
    return 2 * np.linalg.norm(whitener[:, :-1], axis=0) if is_sure else None, whitener


def _without_dust(vectors: Floats, size: Floats, level: float) -> Floats:
    """Drop the terms that are below that share of their vector's largest."""
    terms = np.abs(vectors) * size
    return vectors * (terms >= level * terms.max(axis=1, keepdims=True))


def find_basis(design: Design, ridge: float) -> Basis:
    """A well-conditioned basis for the columns, stacked on the root of `ridge` times the identity."""
    data, plain = design.data, design.columns.plain
    n_lines, shift = data.n_columns + 1, plain.shift
    size = np.append(design.columns.size, 1.0)
    is_redundant = np.append(~design.columns.varies, not design.fit_intercept)
    is_replaced, variance = np.zeros(n_lines, bool), np.zeros(n_lines)
    ridges = np.append(np.full(n_lines - 1, ridge), 0.0)
    least = tuning.LEAST_PIVOT
    # A column's variance counts only as far as it exceeds its rounding errors.
    noise = (4 * COLLINEAR * size) ** 2 / least
    vectors, null, live = np.eye(n_lines), np.empty((0, n_lines)), np.flatnonzero(~is_redundant)
    if shift is not None:
        vectors[:-1, -1] = -shift

    # The sample settles most cases. A huge cell that it lacks shows in the column's variance.
    sample = design.sample
    gram = design.shared("sample gram", lambda: _gram(sample, shift))
    share = gram[-1, -1] / data.n_rows
    scale = np.sqrt(gram[-1, -1] * (np.append(plain.variance, 1.0) + noise) + share * ridges)
    strong, weak, factor = _pivot(gram + np.diag(share * ridges), scale, live, least)
    if len(weak) == 0:
        found = _whiten(factor, vectors[strong] / scale[strong, None], sample.rows.n_rows)
        return Basis(null, null, is_replaced, is_redundant, np.empty(0), *found, True)

    if sample.rows.n_rows < data.n_weighted:
        gram = design.shared("gram", lambda: data.fold(_gram, shift))
    plain_gram, plain_vectors, gram, total = gram, vectors.copy(), gram.copy(), gram[-1, -1]
    for attempt in range(tuning.MAX_REORTHOGONALISATIONS + 1):
        live = np.flatnonzero(~is_redundant)
        metric = gram + (vectors * ridges) @ vectors.T if ridge else gram
        scale = np.sqrt(metric.diagonal() + total * noise * ~is_replaced) + np.finfo(float).tiny
        scale[-1] /= 2  # so that the intercept is the first pivot, and is never replaced
        strong, weak, factor = _pivot(metric, scale, live, least)
        if len(weak) == 0 or attempt == tuning.MAX_REORTHOGONALISATIONS:
            break
        if len(strong):
            fit = cho_solve((factor, True), metric[strong][:, weak] / scale[strong, None])
            vectors[weak] -= (fit.T / scale[strong]) @ vectors[strong]
        vectors[weak] = _without_dust(vectors[weak], size, COLLINEAR / 4)
        if attempt == 0:  # dummies cancel at once if their weights are exactly 1
            mantissa, exponent = np.frexp(_without_dust(vectors[weak], size, 2.0**-30))
            vectors[weak] = np.ldexp(np.rint(mantissa * 2**30), exponent - 30)
        vectors[weak, weak] += vectors[weak, weak] == 0
        is_replaced[weak] = True
        lines = np.flatnonzero(is_replaced)
        typical = np.median(design.few_rows.multiply_precisely(vectors[lines])[1], axis=1)
        gram[lines], own, n_distinct = data.fold(_measure, shift, vectors[lines], typical)
        gram[:, lines] = gram[lines].T
        gram[np.ix_(lines, lines)] = own
        variance[lines] = (own.diagonal() + (vectors[lines] ** 2) @ ridges) / total
        if ridge == 0 and len(found := lines[n_distinct == 0]):
            null = np.vstack([null, vectors[found]])
            terms = (vectors[found] * size)[:, :-1]
            terms[:, found] *= tuning.OWN_PIVOT_PREFERENCE
            dropped = qr(terms / abs(terms).max(axis=1, keepdims=True), mode="r", pivoting=True)[1][: len(found)]
            is_redundant[dropped], is_replaced[found] = True, False
            if vectors[is_replaced][:, dropped].any() or not is_redundant[found].all():
                gram, vectors, is_replaced[:] = plain_gram.copy(), plain_vectors.copy(), False
    reach, whitener = _whiten(factor, vectors[strong] / scale[strong, None], data.n_rows)
    reach = np.full(n_lines - 1, np.inf) if len(weak) else reach
    return Basis(vectors[is_replaced], null, is_replaced, is_redundant, variance[is_replaced], reach, whitener, False)


def find_probes(design: Design, basis: Basis | None) -> Floats:
    """Weak directions that rest on a few rows, such as those of a rare level that has no dummy of
    its own. Their values have a mean square of 1."""
    if basis is None or not tuning.MAX_PROBES:
        return np.empty((0, 0))
    sample = design.sample
    weakest = basis.whitener[-tuning.MAX_PROBES :]
    weakest = weakest * np.sqrt(sample.rows.n_rows if basis.is_sampled else design.data.n_weighted)
    is_weak = weakest[:, :-1] ** 2 @ design.columns.plain.variance > tuning.PROBE_WEAKNESS
    weakest = weakest[is_weak]
    usual = [np.median(abs(design.few_rows.multiply(vector))) for vector in weakest]
    return weakest[np.less(usual, tuning.PROBE_RARITY)]
