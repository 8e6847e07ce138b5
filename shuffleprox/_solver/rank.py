"""Finds the columns that nearly or wholly depend on others, and what they add to them.

A Gram matrix cannot resolve such a column. It is replaced by its residual on the others, computed
in compensated arithmetic and measured again, as in Gram-Schmidt with reorthogonalisation. A
residual that is within rounding of 0 in every row gives a null vector.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsm

from shuffleprox import _core
from shuffleprox._data.blocks import Block
from shuffleprox._data.rows import Rows
from shuffleprox._solver import tuning
from shuffleprox._solver.absorbed import Absorbed
from shuffleprox._solver.certificate import COLLINEAR, HIGH, LOW, MAGNITUDE, ROUNDOFF
from shuffleprox._solver.design import Design
from shuffleprox._typing import Array, Floats, Indices


class Basis(NamedTuple):
    """A vector is a model: its values are those of X w + b."""

    kept: Indices  # the columns that stay as they are
    combinations: Floats  # vectors in place of the columns that nearly depend on others
    variance: Floats  # of their values
    null: Floats  # vectors in place of the columns that wholly do
    redundant: Indices  # those columns, and the constant ones
    whitener: Floats  # vectors whose values are orthonormal, over the sample if `is_sampled`
    is_sampled: bool
    reach: Floats | None  # see Leeway; None if the Gram matrix's rounding errors leave it in doubt
    rank: int | None
    absorbed: Absorbed | None = None  # fixed effects, which are kept; `whitener` leaves them out


def row_weights(block: Block) -> Floats | None:
    """The sum of s |r| is at least the root of the sum of these times r^2."""
    return None if block.weight is None else np.minimum(block.weight, 1.0) ** 2


def _used_weights(block: Block) -> list[Floats]:
    weight = row_weights(block)
    return [np.ones(len(block.y)) if weight is None else weight[block.weighted_rows()]]


def _gram(block: Block, shift: Floats | None, columns: Indices | None = None) -> Floats:
    rows = block.rows.shifted(shift)
    with np.errstate(all="ignore"):
        rows = rows if columns is None else rows.take(np.arange(rows.n_rows), columns)
        return rows.gram(row_weights(block))


def _key(values: Array | float | None) -> bytes | None:
    return None if values is None else np.asarray(values).tobytes()


def full_gram(design: Design, columns: Indices | None = None) -> Floats:
    measure = partial(design.data.fold, _gram, design.columns.plain.shift, columns)
    return design.shared(("gram", _key(columns)), measure)


def _values(rows: Rows, chosen: Indices, vectors: Floats) -> tuple[Floats, Floats]:
    """As `multiply_precisely`, but column by column, as most vectors use few of them."""
    used = np.flatnonzero(vectors[:, :-1].any(axis=0))
    transposed = rows.take(chosen, used).matrix().T
    columns = Rows.of(transposed.tocsr() if rows.is_sparse else np.ascontiguousarray(transposed))
    sums = np.zeros((len(vectors), _core.N_SUM_LINES, len(chosen) + 1))
    sums[:, HIGH], sums[:, MAGNITUDE] = vectors[:, -1:], abs(vectors[:, -1:])
    for vector, lines in zip(vectors, sums, strict=True):
        _core.accumulate_precisely(columns, None, vector[used], lines)
    return sums[:, HIGH, :-1] + sums[:, LOW, :-1], sums[:, MAGNITUDE, :-1]


def _measure(
    block: Block, shift: Floats | None, vectors: Floats, count: int, typical: Floats
) -> tuple[Floats, Floats, Array]:
    """For the last `count` vectors: their values' products with the columns and with all the
    vectors' values, and the number of rows in which they fail to cancel."""
    rows, weight = block.rows, row_weights(block)
    with_columns, with_vectors = np.zeros_like(vectors[-count:]), np.zeros((count, len(vectors)))
    n_distinct = np.zeros(count, np.int64)
    used = block.weighted_rows()
    size = max(tuning.CHUNK_ENTRIES // max(4 * len(vectors), rows.n_entries // rows.n_rows), 1)
    for start in range(0, len(used), size):
        chosen = used[start : start + size]
        values, sizes = _values(rows, chosen, vectors)
        noise = np.maximum(sizes[-count:], typical[:, None])
        noise *= COLLINEAR
        n_distinct += (np.abs(values[-count:]) > noise).sum(axis=1)
        weighted = values[-count:] if weight is None else values[-count:] * weight[chosen]
        with_vectors += weighted @ values.T
        with_columns += [rows.shifted(shift).combine(line, chosen) for line in weighted]
    return with_columns, with_vectors, n_distinct


def pivot(matrix: Floats, scale: Floats, least: float) -> tuple[Indices, Floats]:
    """An order, and the first columns of the Cholesky factor in it: those whose pivot is at least
    `least` once the matrix is scaled."""
    scale = np.where(scale > 0, scale, np.inf)
    scaled = np.divide(matrix, scale, order="C")
    scaled /= scale[:, None]
    if not (scaled.diagonal() > least).any():
        return np.arange(len(matrix)), np.empty((len(matrix), 0))
    order = np.empty(len(matrix), np.int64)
    rank = _core.factor_with_pivots(scaled, least, order)
    scaled *= np.where(scale < np.inf, scale, 0.0)[order, None]
    return order, np.tril(scaled[:, :rank])


def solve_lower(factor: Floats, right: Floats, trans: str = "N") -> Floats:
    """By panels of columns, as SciPy holds the GIL during each."""
    solution, width = np.empty(right.shape), tuning.PANEL_FLOPS // max(factor.size, 1) + 1
    for start in range(0, right.shape[1] * (len(factor) > 0), width):
        panel = np.s_[:, start : start + width]
        solution[panel] = dtrsm(1.0, factor.T, right[panel], trans_a=trans == "N")
    return solution


def _tidy(vectors: Floats, size: Floats, bits: int, span: int) -> Floats:
    """Round to that many bits, and drop the terms more than `span` bits below the largest."""
    terms = np.abs(vectors) * size
    mantissa, exponent = np.frexp(vectors * (terms >= 2.0**-span * terms.max(axis=1)[:, None]))
    return np.ldexp(np.rint(mantissa * 2.0**bits), exponent - bits)


class _Start(NamedTuple):
    """The columns as vectors, and a pivoted factor of their Gram matrix."""

    live: Indices  # the columns, with the intercept as the last
    vectors: Floats
    order: Indices
    factor: Floats
    total_weight: float
    is_sampled: bool = False


def centred_columns(design: Design, live: Indices) -> Floats:
    vectors, shift = np.zeros((len(live), design.data.n_columns + 1)), design.columns.plain.shift
    if shift is not None:
        vectors[:, -1] = -np.append(shift, 0.0)[live]
    vectors[np.arange(len(live)), live] = 1.0
    return vectors


def _noise(design: Design) -> Floats:
    """A column's variance counts only as far as it exceeds its rounding errors."""
    return (4 * COLLINEAR * np.append(design.columns.size, 1.0)) ** 2 / tuning.LEAST_PIVOT


def find_basis(design: Design, ridge: Floats | float, among: Indices | None = None) -> Basis:
    """Well conditioned for the columns stacked on the root of a diagonal `ridge`.

    If it is only `among` some columns, the others are kept as they are.
    """
    key = ("basis", _key(ridge if among is None else np.asarray(ridge)[among]), _key(among))
    return design.shared(key, lambda: _find_basis(design, ridge, among))


def _find_basis(design: Design, ridge: Floats | float, among: Indices | None) -> Basis:
    data, sample, plain = design.data, design.sample, design.columns.plain
    everyone = np.arange(data.n_columns + 1)
    own = everyone if among is None else np.append(among, data.n_columns)
    live = np.flatnonzero(np.append(design.columns.varies, design.fit_intercept)[own])
    ridges, noise = np.append(np.full(data.n_columns, ridge), 0.0), _noise(design)[own]

    def first_pivots(gram: Floats, variance: Floats, share: float) -> tuple[Indices, Floats]:
        scale = np.sqrt(gram[-1, -1] * (variance + noise) + share * ridges[own])
        scale[-1] /= 2  # so that the intercept is the first pivot, and is never replaced
        ridged = share * ridges[own]
        metric = gram + np.diag(ridged)
        return pivot(metric[live][:, live], scale[live], tuning.LEAST_PIVOT)

    # The sample settles most cases. A huge cell that it lacks shows in the column's variance.
    gram = design.shared(("sample gram", _key(among)), lambda: _gram(sample, plain.shift, among))
    variance = np.append(plain.variance, 1.0)[own]
    order, factor = first_pivots(gram, variance, gram[-1, -1] / data.n_rows)
    is_sampled = factor.shape[1] == len(live)
    if not is_sampled:
        if sample.rows.n_rows < data.n_weighted:
            gram = full_gram(design, among)
        order, factor = first_pivots(gram, gram.diagonal() / gram[-1, -1], 1.0)
    vectors = centred_columns(design, own[live])
    start = _Start(own[live], vectors, order, factor, gram[-1, -1], is_sampled)
    basis = _resolve(design, start, ridges, None)
    if among is None:
        return basis
    return basis._replace(kept=np.union1d(basis.kept, np.delete(everyone, own)))


def find_absorbed_basis(design: Design, is_level: Array) -> Basis:
    """For the other columns, as far as the fixed effects do not explain them."""
    return design.shared("absorbed basis", lambda: _find_absorbed_basis(design, is_level))


def _find_absorbed_basis(design: Design, is_level: Array) -> Basis:
    absorbed = Absorbed(design, is_level, np.concatenate(design.data.fold(_used_weights)))
    live, products, total = absorbed.others, absorbed.products, absorbed.total_weight
    explained, gram = absorbed.fit(products), products[:, live]
    scale = np.sqrt(gram.diagonal() + total * _noise(design)[live])
    order, factor = pivot(gram - explained @ products.T, scale, tuning.LEAST_PIVOT)
    start = _Start(live, centred_columns(design, live) - explained, order, factor, total)
    basis = _resolve(design, start, np.zeros(len(is_level) + 1), absorbed)
    n_redundant = absorbed.count_redundant()
    rank = None if n_redundant is None else len(is_level) - len(basis.redundant) - n_redundant
    return basis._replace(
        kept=np.union1d(basis.kept, np.flatnonzero(is_level)), reach=None, rank=rank
    )


def _resolve(design: Design, start: _Start, ridges: Floats, absorbed: Absorbed | None) -> Basis:
    """Replace each column that had no pivot by its residual, until it has one or is null."""
    data, size = design.data, np.append(design.columns.size, 1.0)
    live, vectors, order, factor, total_weight, is_sampled = start
    kept, pending = np.split(order, [factor.shape[1]])
    factor, fit = factor[: len(kept)], factor[len(kept) :].T
    replaced, null, variance = pending[:0], pending[:0], np.empty(0)

    for attempt in range(tuning.MAX_REORTHOGONALISATIONS):
        if len(pending) == 0:
            break
        accepted = np.concatenate([kept, replaced])
        residuals = vectors[pending] - solve_lower(factor, fit, "T").T @ vectors[accepted]
        bits, span, least = tuning.RESIDUAL_STAGES[min(attempt, len(tuning.RESIDUAL_STAGES) - 1)]
        vectors[pending] = _tidy(residuals, size, bits, span)
        vectors[pending, live[pending]] = 1.0
        measured = vectors[np.concatenate([replaced, pending])]
        typical = np.abs(vectors[pending]) @ np.append(design.typical_size, 1.0)
        with_columns, with_own, n_distinct = data.fold(
            _measure, design.columns.plain.shift, measured, len(pending), typical
        )
        products = np.hstack([with_columns[:, live[kept]], with_own])
        products += (vectors[pending] * ridges) @ vectors[np.concatenate([accepted, pending])].T
        terms = np.abs(vectors[pending]) * size
        is_ridged = terms @ (ridges > 0) > tuning.FAINT_TERM * terms.max(axis=1)
        is_real = (n_distinct > 0) | is_ridged
        vectors[pending[~is_real]] *= ridges == 0
        null, pending = np.concatenate([null, pending[~is_real]]), pending[is_real]
        if len(pending) == 0:
            break
        own = products[is_real, len(accepted) :][:, is_real]
        products, scale = products[is_real, : len(accepted)], np.sqrt(own.diagonal())
        if absorbed is not None:
            explained = absorbed.fit(with_columns[is_real])
            vectors[pending] -= explained
            products[:, : len(kept)] -= explained @ absorbed.products[kept].T
            own = own - explained @ with_columns[is_real].T
            least = max(least, tuning.LEAST_ABSORBED_PIVOT)
        fit = solve_lower(factor, products.T)
        # A residual is accepted once enough of it is more than its own error.
        order, corner = pivot(own - fit.T @ fit, scale, least)
        count, lower = corner.shape[1], np.hstack([fit.T[order], corner])
        if count:
            factor = np.block([[factor, np.zeros((len(factor), count))], [lower[:count]]])
        squares = own.diagonal()[order[:count]]
        variance = np.append(variance, squares / total_weight)
        replaced = np.concatenate([replaced, pending[order[:count]]])
        fit, pending = lower[count:].T, pending[order[count:]]

    inverse = solve_lower(factor, np.eye(len(factor)))
    whitener = inverse @ vectors[np.concatenate([kept, replaced])]
    # The root of the diagonal of the inverse Gram matrix, doubled to cover that matrix's errors.
    reach = 2 * np.linalg.norm(whitener[:, :-1], axis=0)
    error = ((design.sample.rows.n_rows if is_sampled else data.n_rows) + len(factor)) * ROUNDOFF
    is_sure = error * len(factor) * (inverse**2 @ (factor**2).sum(axis=1)).sum() <= 0.5
    if len(pending):  # neither resolved nor null
        kept, reach, is_sure = np.concatenate([kept, pending]), reach + np.inf, True
    redundant = np.concatenate([live[null], np.flatnonzero(~design.columns.varies)])
    return Basis(
        np.sort(live[kept][live[kept] < data.n_columns]),
        vectors[replaced],
        variance,
        vectors[null],
        redundant,
        whitener,
        is_sampled,
        reach if is_sure else None,
        data.n_columns - len(redundant),
        absorbed,
    )


def find_probes(design: Design, basis: Basis | None) -> Floats:
    """Weak directions that rest on a few rows, such as those of a rare level that has no dummy of
    its own. Their values have a mean square of 1."""
    if basis is None:
        return np.empty((0, 0))
    n_rows = design.sample.rows.n_rows if basis.is_sampled else design.data.n_weighted
    weakest = basis.whitener[-tuning.MAX_PROBES :] * np.sqrt(n_rows)
    weakest = weakest[weakest[:, :-1] ** 2 @ design.columns.plain.variance > tuning.PROBE_WEAKNESS]
    if len(weakest) == 0:
        return weakest
    sizes = np.sort(abs(design.few_rows.multiply(weakest.T)), axis=0)
    return weakest[sizes[len(sizes) // 2] < tuning.PROBE_RARITY]
