from collections.abc import Callable
from typing import Any

from shuffleprox._data.rows import Rows
from shuffleprox._problem import Loss, Penalty, Targets
from shuffleprox._solver.ascent import AscentJob
from shuffleprox._solver.balancing import BalancedEpoch
from shuffleprox._solver.elimination import Holders, Lines
from shuffleprox._solver.epochs import ShuffleJob
from shuffleprox._solver.feasible import Projection
from shuffleprox._solver.goal import Target
from shuffleprox._solver.interior import InteriorJob
from shuffleprox._solver.joint.flows import Flows
from shuffleprox._solver.joint.systems import ClassPairs
from shuffleprox._solver.multipliers import MultipliersJob
from shuffleprox._solver.piecewise import Piecewise
from shuffleprox._solver.subproblem import Pieces
from shuffleprox._solver.working_set import Odds, Ranking, RowState
from shuffleprox._typing import Array, Floats, Indices

N_IMPORTANCE_BINS: int
N_TALLIES: int
N_SUM_LINES: int

def instruction_sets() -> list[str]: ...
def use_instruction_set(name: str) -> None: ...
def check_csr(rows: Rows) -> int: ...
def compress(rows: Rows, values: Array, indices: Array, indptr: Array) -> int: ...
def take_dense(rows: Rows, chosen: Indices, columns: Indices | None, out: Floats) -> None: ...
def take_sparse(
    rows: Rows,
    chosen: Indices,
    renumber: Array | None,
    values: Floats | None,
    indices: Array | None,
    indptr: Array,
) -> None: ...
def factor_with_pivots(matrix: Floats, least: float, order: Indices) -> int: ...
def hash_rows(rows: Rows, out: Array) -> None: ...
def multiply(rows: Rows, chosen: Indices | None, model: Floats, out: Floats) -> None: ...
def accumulate(rows: Rows, chosen: Indices | None, factors: Floats, out: Floats) -> None: ...
def multiply_precisely(
    rows: Rows, chosen: Indices | None, model: Floats, out: Floats, sizes: Floats
) -> None: ...
def accumulate_precisely(
    rows: Rows, chosen: Indices | None, factors: Floats, out: Floats
) -> None: ...
def column_sums(rows: Rows, weight: Floats | None, sums: Floats, squares: Floats) -> None: ...
def row_norms(rows: Rows, metric: Floats, out: Floats) -> None: ...
def gram(
    rows: Rows, chosen: Indices | None, weight: Floats | None, out: Floats, sign: float = ...
) -> None: ...
def eliminate(
    rows: Lines,
    factor: Lines,
    row_holders: Holders,
    line_holders: Holders,
    weight: Floats,
    diagonal: Floats,
    ridge: float,
) -> None: ...
def substitute(factor: Lines, is_backward: bool, x: Floats) -> None: ...
def permute(order: Indices, seed: int) -> None: ...
def mark_columns(rows: Rows, is_used: Array) -> None: ...
def shuffle(rows: Rows, targets: Targets, penalty: Penalty, job: ShuffleJob) -> None: ...
def shuffle_jointly(rows: Rows, targets: Targets, penalty: Penalty, job: ShuffleJob) -> None: ...
def balance(
    rows: Rows, job: ShuffleJob, labels: Array | None, epoch: BalancedEpoch, is_early: Array
) -> None: ...
def scan(
    rows: Rows,
    targets: Targets,
    model: Floats,
    dual_sum: Floats,
    dual: Floats | None = ...,
    takes_subgradients: bool = ...,
    residual: Floats | None = ...,
    resolution: float = ...,
    violated: Array | None = ...,
) -> dict[str, Any]: ...
def scan_jointly(
    rows: Rows,
    targets: Targets,
    model: Floats,
    doubt: Floats,
    dual_sum: Floats,
    outflow: Floats,
    flows: Flows | None,
    lead: Floats,
    top: Array,
    resolution: float,
    violated: Array,
) -> dict[str, Any]: ...
def pair_gram(rows: Rows, pairs: ClassPairs, weight: Floats, out: Floats) -> None: ...
def column_gap(
    penalty: Penalty,
    model: Floats,
    dual_sum: Floats,
    size: Floats,
    noise: float,
    loss: float,
    dual_scale: float,
) -> tuple[float, float, float]: ...
def smooth_duals(state: RowState, width: float, changes: Floats) -> None: ...
def count_importance(state: RowState, ranking: Ranking, histogram: Floats) -> None: ...
def draw(
    state: RowState, ranking: Ranking, odds: Odds, seed: int, chosen: Indices, probability: Floats
) -> int: ...
def ascend(
    rows: Rows,
    penalty: Penalty,
    pieces: Pieces,
    softness: Floats | None,
    job: AscentJob,
    poll: Callable[[], None],
) -> tuple[int, float]: ...
def ascend_jointly(
    rows: Rows,
    penalty: Penalty,
    row: Indices,
    targets: Targets,
    flows: Flows,
    each: Loss | None,
    job: AscentJob,
    poll: Callable[[], None],
    new_start: Indices,
    allocate: Callable[[int], tuple[Array, Floats]],
) -> tuple[int, float]: ...
def multipliers(
    problem: Piecewise,
    target: Target,
    job: MultipliersJob,
    move: Floats,
    dual: Floats,
    max_iterations: int,
    poll: Callable[[], None],
) -> tuple[int, int]: ...
def interior(
    problem: Piecewise | Projection,
    target: Target,
    job: InteriorJob,
    move: Floats,
    dual: Floats,
    max_iterations: int,
    poll: Callable[[], None],
) -> tuple[int, int]: ...
