from typing import Any

from shuffleprox._data.rows import Rows
from shuffleprox._problem import Penalty, Targets
from shuffleprox._solver.exact import State
from shuffleprox._solver.sweeps import Tuning
from shuffleprox._solver.working_set import Odds, Pieces, Pulls
from shuffleprox._typing import Array, Floats, Indices

N_PULL_BINS: int
N_PIECE_FIELDS: int

def instruction_sets() -> list[str]: ...
def use_instruction_set(name: str) -> None: ...
def check_csr(rows: Rows) -> int: ...
def compress(rows: Rows, values: Array, indices: Array, indptr: Array) -> int: ...
def take_dense(rows: Rows, chosen: Indices, out: Floats) -> None: ...
def take_sparse(
    rows: Rows,
    chosen: Indices,
    renumber: Array | None,
    values: Floats,
    indices: Array,
    indptr: Array,
) -> None: ...
def multiply(rows: Rows, chosen: Indices | None, model: Floats, out: Floats) -> None: ...
def accumulate(rows: Rows, chosen: Indices | None, factors: Floats, out: Floats) -> None: ...
def column_sums(rows: Rows, weight: Floats | None, sums: Floats, squares: Floats) -> None: ...
def row_norms(rows: Rows, metric: Floats, out: Array) -> None: ...
def gram(rows: Rows, weight: Floats | None, out: Floats) -> None: ...
def permute(order: Indices, seed: int) -> None: ...
def shuffle(
    rows: Rows,
    targets: Targets,
    penalty: Penalty,
    order: Indices,
    steps: Floats,
    metric: Floats | None,
    intercept_metric: float,
    model: Floats,
    iterate_sum: Floats | None,
) -> None: ...
def scan(
    rows: Rows,
    targets: Targets,
    model: Floats,
    dual: Floats | None,
    reset_dual: bool,
    residual: Floats | None,
    dual_sum: Floats,
) -> tuple[float, float, float, int]: ...
def column_gap(
    penalty: Penalty, model: Floats, dual_sum: Floats, size: Floats, noise: float
) -> tuple[float, float, float, float]: ...
def count_pulls(
    targets: Targets,
    pulls: Pulls,
    residual: Floats,
    dual: Floats,
    norm: Array | None,
    histogram: Floats,
) -> None: ...
def select(
    rows: Rows,
    targets: Targets,
    pulls: Pulls,
    residual: Floats,
    dual: Floats,
    norm: Array | None,
    odds: Odds,
    pinned: Array | None,
    seed: int,
    dual_sum: Floats,
    chosen: Indices,
    chance: Floats,
) -> int: ...
def sweep(
    rows: Rows,
    penalty: Penalty,
    pieces: Pieces,
    model: Floats,
    dual_sum: Floats,
    variance: Floats,
    has_intercept: bool,
    tuning: Tuning,
    max_visits: float,
    seed: int,
) -> float: ...
def newton(
    rows: Rows, state: State, max_iterations: int, is_interior: bool, solver: Any
) -> int: ...
