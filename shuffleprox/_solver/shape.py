"""The sizes from which methods are chosen, and what work on them costs in rough nanoseconds."""

import math
from typing import NamedTuple

import numpy as np

from shuffleprox._data.memory import total_memory
from shuffleprox._solver import tuning
from shuffleprox._solver.cholesky import cholesky_cost
from shuffleprox._solver.constraints import Constraints
from shuffleprox._solver.coordinates import Coordinates
from shuffleprox._solver.problem import Problem


class Shape(NamedTuple):
    n_rows: int  # of positive weight
    n_columns: int  # that the subproblems have
    row_size: float  # their entries in a row
    is_sparse: bool
    budget: float  # of bytes, for copies of rows
    max_rows: float  # that a working set may copy
    max_rows_in_place: float  # that it may hold if it reads them where they lie
    in_memory: bool
    is_penalised: bool
    is_smooth: bool
    has_l2: bool
    has_bounds: bool
    is_plain: bool  # whether the coordinates are the columns themselves
    is_wild: bool  # whether some rows have huge cells
    is_classifier: bool
    is_exact: bool  # see Goal
    unit: float
    full_pass_cost: float = 0.0  # over all the rows and columns
    memory: float = math.inf  # the machine's, in bytes
    n_outputs: int = 1
    is_curved: bool = False  # see Problem
    has_effects: bool = False
    n_free: int = 0  # columns that the penalty does not hold

    @classmethod
    def of(cls, problem: Problem, coordinates: Coordinates, is_exact: bool) -> Shape:
        data, row_size, penalty = problem.design.data, problem.design.row_size, coordinates.penalty
        row_bytes = 8.0 * data.n_columns
        if data.is_sparse:  # centring adds entries, and well-filled rows get a dense copy too
            row_size += 0 if coordinates.shift is None else np.count_nonzero(coordinates.shift)
            is_filled = row_size > tuning.DENSE_PRODUCTS * data.n_columns
            row_bytes = 12 * row_size + row_bytes * is_filled
        n_pieces = tuning.USUAL_MEMBERS if problem.task.loss.is_joint else 1
        overhead = tuning.ROW_OVERHEAD_BYTES * (2 if problem.task.loss.epsilon else n_pieces)
        budget = data.copy_budget
        max_rows = max(budget / (row_bytes + overhead), tuning.LEAST_ROWS * data.n_columns)
        if problem.task.loss.is_joint or coordinates.has_effects:
            each = tuning.EFFECT_ROWS if coordinates.has_effects else tuning.JOINT_ROWS
            wanted = each * data.n_columns * problem.task.loss.n_outputs
            allowed = tuning.SPARE_MEMORY * total_memory() / (row_bytes + overhead)
            max_rows = max(max_rows, min(wanted, allowed))
        is_in_place = data.in_memory and not coordinates.needs_copy
        shape = cls(
            n_rows=data.n_weighted,
            n_columns=len(coordinates.variance),
            row_size=row_size,
            is_sparse=data.is_sparse,
            budget=budget,
            max_rows=max_rows,
            max_rows_in_place=max(max_rows, budget / overhead) if is_in_place else max_rows,
            in_memory=data.in_memory,
            is_penalised=penalty.l1 + penalty.l2 > 0,
            is_smooth=penalty.is_smooth and not coordinates.may_recede(problem.task.loss),
            has_l2=penalty.l2 > 0,
            has_bounds=not penalty.is_unlimited,
            is_plain=coordinates.combinations is None,
            is_wild=coordinates.wild is not None,
            is_classifier=problem.task.loss.one_sided,
            is_exact=is_exact,
            unit=problem.unit,
            memory=total_memory(),
            n_outputs=problem.task.loss.n_outputs,
            is_curved=problem.is_curved,
            has_effects=coordinates.has_effects,
            n_free=len(coordinates.free),
        )
        upkeep = shape.upkeep_cost(penalty.constraints)
        return shape._replace(full_pass_cost=shape.pass_cost(data.n_rows) + upkeep)

    def upkeep_cost(self, constraints: Constraints | None) -> float:
        """For each pass, of holding any constraints and of repairing any unpenalised columns."""
        cost = cholesky_cost(self.n_outputs * self.n_free) * self.is_penalised / tuning.LATER_SWEEPS
        cost *= tuning.JOINT_REPAIR_COST if self.is_joint else 1
        if constraints is None:
            return cost
        n_entries = len(constraints.lines.value)
        return cost + self.n_outputs * (tuning.HOLDING_COST + tuning.HELD_ENTRY_COST * n_entries)

    @property
    def is_joint(self) -> bool:
        return self.n_outputs > 1

    @property
    def n_weights(self) -> int:
        return self.n_outputs * (self.n_columns + 1)

    @property
    def max_swept_rows(self) -> float:
        """Dual ascent reads rows in memory where they lie, and keeps little for each."""
        return self.n_rows if self.in_memory else self.max_rows

    @property
    def max_factor_size(self) -> float:
        """For which dual ascent gives way."""
        if self.has_effects:
            return math.inf
        most = math.sqrt(self.memory / (8 * tuning.FACTOR_COPIES))
        return min(most, tuning.DEAR_FACTOR_SIZE) if self.is_sparse else most

    def with_columns(self, n_columns: int) -> Shape:
        """The columns that L1 keeps are the fuller ones."""
        row_size = min(self.row_size * (n_columns / max(self.n_columns, 1)) ** 0.5, n_columns)
        return self._replace(n_columns=n_columns, row_size=row_size)

    def can_copy(self, n_rows: int, n_columns: int) -> bool:
        """Whether those columns of a working set fit. One that is a copy already can shrink."""
        entry_bytes = 12 if self.is_sparse else 8
        size = n_rows * entry_bytes * self.with_columns(n_columns).row_size
        return size <= self.budget or not self.in_memory

    def pass_cost(self, n_rows: float) -> float:
        entry_cost = tuning.SPARSE_ENTRY_COST if self.is_sparse else tuning.DENSE_ENTRY_COST
        n_pieces = tuning.USUAL_MEMBERS if self.is_joint else 1
        return n_pieces * n_rows * (n_pieces * tuning.ROW_COST + entry_cost * self.row_size)

    def round_cost(self) -> float:
        """Of drawing and scanning."""
        return tuning.ROUND_PASSES * self.full_pass_cost + tuning.ROUND_COST

    def factor_cost(self, n_rows: float) -> float:
        """Of forming the smaller Gram matrix of that many rows, and factoring it."""
        if self.is_joint:
            return min(self._joint_factor_costs(n_rows))
        if self.has_effects:
            return tuning.SPARSE_FACTOR_PASSES * self.pass_cost(n_rows)
        return self.dense_factor_cost(n_rows)

    def dense_factor_cost(self, n_rows: float) -> float:
        size = min(n_rows, self.n_columns)
        return self._gram_cost(n_rows, size) + cholesky_cost(size)

    def prefers_rows(self, n_rows: float) -> bool:
        """Whether a joint system should have a line for each row, and not for each weight."""
        by_weights, by_rows = self._joint_factor_costs(n_rows)
        return self.is_plain and by_rows < by_weights

    def _gram_cost(self, n_rows: float, size: float) -> float:
        return n_rows * min(tuning.FLOP_COST * self.n_columns * size, self.row_size**2 / 2)

    def _joint_factor_costs(self, n_rows: float) -> tuple[float, float]:
        n_members = tuning.USUAL_MEMBERS * n_rows
        by_weights = self._gram_cost(n_members, self.n_columns) + cholesky_cost(self.n_weights)
        by_weights += tuning.JOINT_STEP_COST + self.n_outputs * tuning.CLASS_STEP_COST
        size = min(n_members / self.n_outputs, n_rows)
        inverse_cost = 7 * cholesky_cost(size)  # a factorisation, and a solve for each line
        each = self._gram_cost(size, size) + inverse_cost + tuning.CLASS_COST
        return by_weights, self.n_outputs * each + cholesky_cost(n_rows)
