"""Linear scores, in pieces, so that a prediction allocates little more than its output."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shuffleprox._data.checks import check_rows, is_dask
from shuffleprox._data.moments import check_finite
from shuffleprox._data.rows import Rows
from shuffleprox._typing import Array, Floats

_PIECE_ENTRIES = 2**18


def predict(X: Any, models: Floats, finish: Callable[[Floats], Array]) -> Any:
    """`finish(scores)`, where the scores have a column for each row of `models`.

    A Dask collection gives a lazy Dask array.
    """
    if is_dask(X):
        from shuffleprox._data.distributed import map_rows

        example = finish(np.empty((0, len(models))))
        return map_rows(lambda block: predict(block, models, finish), X, example)
    rows = X if isinstance(X, Rows) else check_rows(X)
    weights = np.ascontiguousarray(models[:, :-1].T) if len(models) > 1 else None
    max_entries = max(_PIECE_ENTRIES, 4 * rows.n_columns)
    out = None
    for start, stop in rows.spans(max_entries, _PIECE_ENTRIES // (4 * len(models)) + 1):
        part = rows if stop - start == rows.n_rows else rows.between(start, stop)
        if weights is None:
            scores = part.multiply(models[0])[:, None]
        else:
            with np.errstate(all="ignore"):
                scores = part.matrix() @ weights + models[:, -1]
        # Any NaN or infinity in a row reaches its scores, which are far fewer to check.
        if not np.isfinite(scores).all():
            check_finite(part)
        result = finish(scores)
        if part is rows:
            return result
        if out is None:
            out = np.empty((rows.n_rows, *result.shape[1:]), result.dtype)
        out[start:stop] = result
    return out
