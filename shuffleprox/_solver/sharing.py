"""Lets the problems on one X share their passes over it, where each pass must read it anew.

Each problem has a thread, and waits at each pass until the others have asked for one or ended.
So which problems share a pass depends on nothing but the problems.
"""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from copy import copy
from typing import Any, NamedTuple

from shuffleprox._data.blocks import Block, Dataset
from shuffleprox._data.columns import UsedColumns
from shuffleprox._data.memory import total_memory
from shuffleprox._solver import tuning
from shuffleprox._solver.design import Design
from shuffleprox._solver.progress import Cancelled
from shuffleprox._solver.working_set import RowState

_POLL_SECONDS = 0.1


def n_sharing(design: Design) -> int:
    """How many problems should share their passes, which keeps them all in memory at once."""
    data = design.data
    if data.in_memory:
        return 1
    n_bytes = min(data.copy_budget, 12 * design.row_size * data.n_rows)
    n_bytes += tuning.STATE_BYTES * (data.n_rows * (data.whole is not None) + data.n_columns)
    most = tuning.SPARE_MEMORY * total_memory() / n_bytes
    return max(math.floor(min(most, tuning.MOST_SHARING)), 1)


class Call(NamedTuple):
    seat: int
    function: Callable[..., Any]
    args: tuple[Any, ...]
    has_state: bool = False
    reads_rows: bool = True


class Request(NamedTuple):
    call: Call
    kind: tuple[Any, ...]  # requests of one kind can share a pass
    given: Any  # a chain's first value, or the items of `own`
    result: Future


class States(dict[int, RowState]):
    """One block's, by seat."""

    def __copy__(self) -> States:
        return States({seat: copy(state) for seat, state in self.items()})


def _call_each(block: Block, states: States, calls: Sequence[Call], own: Sequence[Any]) -> tuple:
    results = []
    for call, items in zip(calls, own, strict=True):
        first: list[Any] = [block][: call.reads_rows]
        first += [states.setdefault(call.seat, RowState())] if call.has_state else []
        results.append(call.function(*first, *call.args, *items))
    return tuple(results)


def _call_each_without_rows(states: States, calls: Sequence[Call], own: Sequence[Any]) -> tuple:
    return tuple(call.function(states[call.seat], *call.args) for call in calls)


def _chain_each(block: Block, values: tuple, calls: Sequence[Call]) -> tuple:
    pairs = zip(calls, values, strict=True)
    return tuple(call.function(block, value, *call.args) for call, value in pairs)


class SharedPasses:
    """At most `n_jobs` of the problems work at a time."""

    def __init__(self, data: Dataset, n_seats: int, n_jobs: int, cancelled: threading.Event):
        self.data, self._n_running, self._cancelled = data, n_seats, cancelled
        self._states: list[Any] = [States() for _ in data.starts]
        self._requests: list[Request] = []
        self._lock, self._turns = threading.Lock(), threading.Semaphore(n_jobs)

    def run[Result](self, seat: int, job: Callable[[Dataset], Result]) -> Result:
        with self._turns:
            if self._cancelled.is_set():
                raise Cancelled
            result = job(_Seat(self, seat))
        self._step_back(None)
        return result

    def ask(self, call: Call, kind: tuple[Any, ...], given: Any) -> Any:
        request = Request(call, kind, given, Future())
        self._turns.release()
        try:
            self._step_back(request)
            while not wait([request.result], _POLL_SECONDS).done:
                if self._cancelled.is_set():
                    raise Cancelled
        finally:
            self._turns.acquire()
        return request.result.result()

    def _step_back(self, request: Request | None) -> None:
        """The last problem to wait or to end makes the passes for all."""
        with self._lock:
            self._n_running -= 1
            self._requests += [request] if request else []
            if self._n_running:
                return
            requests = sorted(self._requests, key=lambda each: each.call.seat)
            self._requests, self._n_running = [], len(requests)
        kinds = dict.fromkeys(request.kind for request in requests)
        groups = [[request for request in requests if request.kind == kind] for kind in kinds]
        for group, results in zip(groups, list(map(self._serve, groups)), strict=True):
            for request, result in zip(group, results, strict=True):
                request.result.set_result(result)

    def _serve(self, requests: list[Request]) -> tuple:
        calls, given = [each.call for each in requests], [each.given for each in requests]
        if (kind := requests[0].kind)[0] == "chain":
            return self.data.chain(_chain_each, kind[1], tuple(given), calls)
        own = [[each[k : k + 1] for each in given] for k in range(len(self._states))]
        reads_rows = any(call.reads_rows for call in calls)
        function = _call_each if reads_rows else _call_each_without_rows
        return self.data.fold_states(function, self._states, calls, own=own, reads_rows=reads_rows)


class _Seat(Dataset):
    """The data, as one of the problems sees them. Its rows' states stay with the others'."""

    def __init__(self, passes: SharedPasses, seat: int) -> None:
        self._passes, self._seat, data = passes, seat, passes.data
        for name in Dataset.__annotations__:
            setattr(self, name, getattr(data, name))

    def fold(self, function: Callable[..., Any], *args: Any) -> Any:
        return self._passes.ask(Call(self._seat, function, args), ("fold",), ())

    def fold_states(
        self,
        function: Callable[..., Any],
        states: list[Any],
        *args: Any,
        own: Sequence[Any] | None = None,
        reads_rows: bool = True,
    ) -> Any:
        call = Call(self._seat, function, args, True, reads_rows)
        return self._passes.ask(call, ("fold",), own or ())

    def chain[Result](
        self, function: Callable[..., Result], seed: int | None, value: Result, *args: Any
    ) -> Result:
        return self._passes.ask(Call(self._seat, function, args), ("chain", seed), value)

    def narrow(self, columns: UsedColumns) -> None:
        raise NotImplementedError("The columns are settled before any problem starts.")
