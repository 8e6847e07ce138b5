"""Turns arrays as users hold them into what the kernels read, and never changes the originals."""

from typing import Any, Final

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array, column_or_1d

from shuffleprox import _core
from shuffleprox._data.moments import MAX_MAGNITUDE
from shuffleprox._data.rows import Rows
from shuffleprox._typing import Array, Floats

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_READABLE: Final = ("C_CONTIGUOUS", "ALIGNED")
_CSR_MAY_REPEAT = 1
_CSR_FAULTS = {
    2: "its indptr must not decrease, and must stay within its data and indices",
    3: "it has an index that is negative or beyond its shape",
}
_TRANSPOSED_ENTRIES = 2**15
_TIME_TYPES = ("date", "time", "duration", "period")  # as NumPy and the data frames name them


def is_dask(X: Any) -> bool:
    """Whether X is a Dask array, frame or series. An xarray array has only the first method."""
    return hasattr(type(X), "__dask_graph__") and hasattr(type(X), "to_delayed")


def check_rows(X: Any) -> Rows:
    """X without a copy where possible. NaN and infinity are left to the first pass over it."""
    _refuse_masked(X, "X")
    if not sp.issparse(X) and not (
        isinstance(X, np.ndarray) and X.ndim == 2 and X.size and X.dtype in _FLOATS
    ):
        X = _as_numbers(X)
    return _check_sparse(X) if sp.issparse(X) else Rows.of(_c_ordered(np.asarray(X)))


def _as_numbers(X: Any) -> Any:
    names = getattr(X, "column_names", getattr(X, "columns", None))
    _refuse_dates(X, names)
    try:
        return check_array(
            X, accept_sparse=True, dtype=_FLOATS, ensure_all_finite=False, input_name="X"
        )
    except (TypeError, ValueError) as error:
        if sp.issparse(X) or (cells := np.asarray(X, dtype=object)).ndim != 2:
            raise
        for number, column in enumerate(cells.T):
            try:
                column.astype(np.float64)
            except (TypeError, ValueError) as cause:
                if "complex" not in str(cause):
                    raise type(cause)(_not_numeric(names, number, str(cause))) from error
        raise


def _refuse_dates(X: Any, names: Any) -> None:
    """They would pass as counts of some unit of time, and a missing one as -9e18."""
    if names is None:
        types = [np.asarray(X[:1]).dtype if isinstance(X, list) else getattr(X, "dtype", None)]
    else:
        types = list(getattr(X, "dtypes", getattr(getattr(X, "schema", None), "types", ())))
    for dtype in dict.fromkeys(types):
        if str(dtype).lower().startswith(_TIME_TYPES):
            raise ValueError(_not_numeric(names, types.index(dtype), f"its type is {dtype}"))


def _not_numeric(names: Any, number: int, cause: str) -> str:
    name = number if names is None else list(names)[number]
    return f"Column {name!r} of X is not numeric: {cause}. Encode it as numbers, or drop it."


def _refuse_masked(values: Any, name: str) -> None:
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"Input {name} has masked values. Drop or impute them first.")


def _in_memory(values: Any, name: str) -> Any:
    if is_dask(values):
        from shuffleprox._data.partitions import fetch

        values = fetch(values, name)
    _refuse_masked(values, name)
    return values


def _c_ordered(X: Array) -> Array:
    if X.flags.c_contiguous and X.flags.aligned:
        return X
    # In pieces that stay in the cache, which NumPy does not arrange by itself.
    out = np.empty(X.shape, X.dtype)
    size = max(_TRANSPOSED_ENTRIES // X.shape[1], 64)
    for start in range(0, len(X), size):
        out[start : start + size] = X[start : start + size]
    return out


def _check_sparse(X: Any) -> Rows:
    # SciPy's conversions trust the indices, and some of them sort the arrays in place.
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(f"X must have two dimensions, with rows and columns; got {X.shape}.")
    if X.dtype.kind not in "biuf":
        raise ValueError(f"Complex data not supported: X has dtype {X.dtype}.")
    if X.format == "csc":
        X = _check_compressed(X, X.shape[::-1]).matrix().T.tocsr()
    elif X.format == "bsr":
        X = X.copy()
        X.check_format()
        X = X.tocsr()
    elif X.format != "csr":
        X = X.tocoo(copy=False)
        X = sp.coo_array((_as_float(X.data), X.coords), shape=X.shape).tocsr()
    return _check_compressed(X, X.shape)


def _as_float(values: Array) -> Array:
    return np.require(values, values.dtype if values.dtype in _FLOATS else np.float64, _READABLE)


def _check_compressed(X: Any, shape: tuple[int, int]) -> Rows:
    parts = (X.data, X.indices, X.indptr)
    fault = None
    if any(part.ndim != 1 for part in parts) or len(X.indptr) != shape[0] + 1:
        fault = f"it needs flat arrays and an indptr of length {shape[0] + 1}"
    elif X.indices.dtype.kind not in "iu" or X.indptr.dtype.kind not in "iu":
        fault = "its indices and indptr must be integers"
    elif X.indptr[0] != 0 or len(X.data) != len(X.indices):
        fault = "its indptr must start at 0, and its data and indices must have one length"
    else:
        index_type = np.int32 if X.indices.dtype == X.indptr.dtype == np.int32 else np.int64
        indices, indptr = (np.require(part, index_type, _READABLE) for part in parts[1:])
        rows = Rows(_as_float(X.data), indices, indptr, *shape)
        status = _core.check_csr(rows)
        fault = _CSR_FAULTS.get(status)
    if fault is not None:
        raise ValueError(f"X is a malformed {X.format.upper()} matrix: {fault}.")
    if status != _CSR_MAY_REPEAT:
        return rows
    summed = rows.matrix().copy()
    summed.sum_duplicates()
    return Rows.of(summed)


def check_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: "
            f"X has {n_rows} rows and {name} has {length}."
        )


def check_y(y: Any) -> Array:
    """y as a flat array of any dtype."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = _in_memory(y, "y")
    y = np.asarray(y) if isinstance(y, list | tuple) else y
    y = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y, warn=True)
    if y.dtype.kind in "mM" and np.isnat(y).any():
        raise ValueError("Input y contains NaT. Drop the rows whose target is missing.")
    return y


def check_groups(groups: Any, n_rows: int) -> Array:
    labels = np.asarray(_in_memory(groups, "groups"), object if isinstance(groups, list) else None)
    if labels.shape[1:] not in ((), (1,)) or labels.ndim == 0:
        raise ValueError(f"groups must hold one label for each row; got shape {labels.shape}.")
    check_length("groups", len(labels), n_rows)
    return labels.ravel()


def _is_time(kind: type) -> bool:
    return issubclass(kind, np.datetime64 | np.timedelta64)


def check_numbers(values: Array, name: str) -> Floats:
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {values.dtype}.")
    if values.dtype.kind == "O" and any(map(_is_time, set(map(type, values)))):
        raise ValueError(f"{name} mixes dates or NaT with other objects. Give it one dtype.")
    try:
        numbers = np.require(values, np.float64, _READABLE)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with none missing: {error}") from error
    if len(numbers) and not max(-numbers.min(), numbers.max()) <= MAX_MAGNITUDE:
        if np.isnan(numbers).any():
            raise ValueError(f"Input {name} contains NaN.")
        raise ValueError(
            f"Input {name} contains infinity or a value beyond the limit of {MAX_MAGNITUDE:g}."
        )
    return numbers


def check_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weight = np.asarray(_in_memory(sample_weight, "sample_weight"))
    if weight.ndim == 0:
        weight = np.full(n_rows, weight)
    if weight.ndim != 1:
        raise ValueError(f"sample_weight must be a number or 1-D; got shape {weight.shape}.")
    check_length("sample_weight", len(weight), n_rows)
    weight = check_numbers(weight, "sample_weight")
    if weight.min() < 0:
        raise ValueError("Negative values in sample_weight: weights must be 0 or more.")
    return weight
