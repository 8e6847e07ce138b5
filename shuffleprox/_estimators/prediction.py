"""Linear scores, at a cost that follows the input's entries and not the model's width."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from shuffleprox._data.checks import check_rows
from shuffleprox._data.moments import check_finite
from shuffleprox._data.rows import Rows
from shuffleprox._typing import Array, Floats

# Of input, and of scores times 4, at a time: a prediction allocates little more than its output.
_PIECE_ENTRIES = 2**18


@dataclass
class Predictor:
    """Gives `finish(scores)`, where the scores have a column for each row of `coef`."""

    coef: Any  # dense or CSR
    intercept: Floats
    finish: Callable[[Floats], Array]

    def __call__(self, X: Any) -> Array:
        rows = X if isinstance(X, Rows) else check_rows(X)
        n_outputs = len(self.intercept)
        multiply: Callable[[Rows], Floats]
        if rows.n_entries < rows.n_columns:
            multiply, max_entries = self._look_up, _PIECE_ENTRIES // n_outputs + 1
        else:
            multiply, max_entries = self._whole(rows), max(_PIECE_ENTRIES, 4 * rows.n_columns)
        out = np.empty(0)
        for start, stop in rows.spans(max_entries, _PIECE_ENTRIES // (4 * n_outputs) + 1):
            part = rows if stop - start == rows.n_rows else rows.between(start, stop)
            with np.errstate(all="ignore"):
                scores = multiply(part)
            # Any NaN or infinity in a row reaches its scores, which are far fewer to check.
            if sp.issparse(self.coef) or not np.isfinite(scores).all():
                check_finite(part)
            result = self.finish(scores)
            if part is rows:
                return result
            if start == 0:
                out = np.empty((rows.n_rows, *result.shape[1:]), result.dtype)
            out[start:stop] = result
        return out

    def _whole(self, rows: Rows) -> Callable[[Rows], Floats]:
        """For an input with enough entries to pay for a copy of the model."""
        coef = self.coef
        if len(self.intercept) == 1:
            model = np.append(coef.toarray() if sp.issparse(coef) else coef, self.intercept)
            return lambda part: part.multiply(model.astype(np.float64, copy=False))[:, None]
        if sp.issparse(coef) and rows.is_sparse:
            table = coef.T.tocsr()
            return lambda part: (part.matrix() @ table).toarray() + self.intercept
        table = np.ascontiguousarray(coef.T) if rows.is_sparse else coef.T
        return lambda part: part.matrix() @ table + self.intercept

    def _look_up(self, rows: Rows) -> Floats:
        """Reads only the weights that the rows' entries meet."""
        (values, columns, indptr), coef = rows.stored(), self.coef
        terms = _sparse_columns(coef, columns) if sp.issparse(coef) else coef.T[columns]
        filled = np.flatnonzero(np.diff(indptr))
        scores = np.zeros((rows.n_rows, len(self.intercept)))
        scores[filled] = np.add.reduceat(terms * values[:, None], indptr[filled])
        return scores + self.intercept


def _sparse_columns(coef: Any, columns: Array) -> Floats:
    """By bisection, where SciPy's own indexing would allocate a place for every column."""
    out = np.zeros((coef.shape[0], len(columns)))
    columns = columns.astype(coef.indices.dtype, copy=False)
    for line, start, stop in zip(out, coef.indptr, coef.indptr[1:], strict=False):
        if stop > start:
            at = start + np.searchsorted(coef.indices[start : stop - 1], columns)
            np.copyto(line, coef.data[at], where=coef.indices[at] == columns)
    return out.T
