"""The linear systems of a joint subproblem; see ../systems.py.

A move holds each class's coordinates and intercept, and then the rows' thresholds. One class's
intercept stays still, as raising all of them and the thresholds alike would change nothing.
So do that class's weights on any columns that nothing else holds.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from shuffleprox import _core
from shuffleprox._solver import tuning
from shuffleprox._solver.cholesky import Triangle, check_factor_size, invert
from shuffleprox._solver.joint.members import Members
from shuffleprox._solver.piecewise import Piecewise
from shuffleprox._solver.progress import Progress
from shuffleprox._solver.systems import RowSystem, WalledSystem
from shuffleprox._typing import Array, Floats, Indices


def spans_of(lengths: Sequence[int], first: int = 0) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(lengths, initial=first))]


def _triangle(lines: Floats) -> Floats:
    """With the same Gram matrix."""
    return np.asarray(np.linalg.qr(lines, "r"))


class JointSystem:
    """The products with the matrix. `parts` has one piecewise problem for each class."""

    n_walls = 0  # whose pushes `solve` takes

    def __init__(self, members: Members, parts: list[Piecewise], progress: Progress) -> None:
        self.members, self.parts, self.progress = members, parts, progress
        self.row, self.n_rows = members.row, int(members.row.max()) + 1
        self.blocks = spans_of([len(part.gradient) for part in parts])
        self.kinks = spans_of([len(part.offset) - part.n_own for part in parts], len(self.row))
        self.size = self.blocks[-1].stop
        self.intercepts = np.array([block.stop - 1 for block in self.blocks])
        self.largest = int(np.argmax([part.n_own for part in parts]))
        self.held = self.intercepts[[self.largest]] if parts[0].has_intercept else self.intercepts
        loose = self.blocks[self.largest].start + parts[self.largest].subproblem.coordinates.loose
        self.held = np.append(self.held, loose)
        self._each = list(zip(parts, self.blocks, members.spans, strict=True))

    def pieces(self, values: Sequence[Floats]) -> Floats:
        """From each class's: all the members' values, and then all the kinks'."""
        pairs = list(zip(values, self.parts, strict=True))
        own = [each[: part.n_own] for each, part in pairs]
        return np.concatenate(own + [each[part.n_own :] for each, part in pairs])

    def _by_row(self, values: Floats) -> Array:
        return np.bincount(self.row, values, self.n_rows)

    def _scores(self, move: Floats) -> Floats:
        scores = np.empty(len(self.row))
        for part, block, span in self._each:
            _core.multiply(part.rows, part.row, move[block], scores[span])
        return scores

    def _add_rows(self, factors: Floats, total: Floats) -> None:
        for part, block, span in self._each:
            _core.accumulate(part.rows, part.row, factors[span], total[block])

    def multiply(self, move: Any, out: Any) -> None:
        move = np.asarray(move)
        np.subtract(self._scores(move), move[self.size :][self.row], out=np.asarray(out))

    def accumulate(self, factors: Any, total: Any) -> None:
        factors, total = np.asarray(factors), np.asarray(total)
        self._add_rows(factors, total)
        total[self.size :] -= self._by_row(factors)
        total[self.held] = 0.0

    def factor(self, scaling: Any, diagonal: Any) -> bool:
        """`scaling` has the members' and then the kinks'."""
        scaling, self.diagonal = np.array(scaling), np.array(diagonal)[: self.size]
        self.scaling, self.roots, self.wall_scalings = scaling[: len(self.row)], [], []
        for part, block, kinks in zip(self.parts, self.blocks, self.kinks, strict=True):
            own, n_walls = scaling[kinks], part.n_held - part.n_own
            self.wall_scalings.append(own[:n_walls].copy())
            own[:n_walls] = 0.0
            if part.subproblem.coordinates.is_oblique:
                self.roots.append(part.penalty_root(own, 1.0))
            elif part.lines is not None:
                self.diagonal[block] += part.kink_diagonal(own)
        self.inverse: Any = self._invert()
        return self.inverse is not None

    def _invert(self) -> Any:
        raise NotImplementedError

    def solve(self, right: Any, push: Any) -> tuple[Floats, Floats]:
        raise NotImplementedError

    def penalty_product(self, move: Floats) -> Floats:
        """With all of the matrix that comes from neither the members nor the walls."""
        product = self.diagonal * move[: self.size]
        for root, block in zip(self.roots, self.blocks, strict=False):
            product[block] += root @ move[block] @ root
        return product


class ClassPairs(NamedTuple):
    """See kernels.hpp."""

    n_classes: int
    first: Indices
    second: Indices
    start: Indices
    row: Indices


class WeightSystem(JointSystem):
    """The thresholds are eliminated, which leaves a line for each weight of each class.

    The classes must share one matrix of rows. No row feels a move that all the classes share, and
    its faint curvature would drown in their rounding errors. So the largest class's lines stand
    for that move, and the others' for what they add to it.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        check_factor_size(self.size)
        sub = self.parts[0].subproblem
        self.is_centred = sub.problem.penalty.is_smooth
        # A large shared move would cost the scores their digits.
        self.common_ridge = tuning.COMMON_RIDGE * (not self.is_centred) * self.parts[0].damping
        free = self.parts[0].subproblem.coordinates.flat(sub.problem.task.loss)
        self.common_ridge[free] = tuning.FREE_COMMON_RIDGE * self.parts[0].damping[free]
        # Each member pairs with those that follow it in its row.
        order, n_classes = np.argsort(self.row, kind="stable"), len(self.parts)
        n_later = np.cumsum(np.bincount(self.row))[self.row[order]] - np.arange(len(order)) - 1
        first = np.repeat(np.arange(len(order)), n_later)
        second = first + 1 + np.arange(len(first)) - (np.cumsum(n_later) - n_later)[first]
        key = self.members.output[order[first]] * n_classes + self.members.output[order[second]]
        by_key = np.argsort(key.astype(np.min_scalar_type(n_classes**2)), kind="stable")
        self.first, self.second, key = order[first[by_key]], order[second[by_key]], key[by_key]
        start = np.flatnonzero(np.diff(key, prepend=-1, append=-1))
        self.position = np.empty(self.n_rows, np.int64)
        self.position[self.row] = np.concatenate([part.own.row for part in self.parts])
        position = self.position[self.row[self.first]]
        one, other = np.divmod(key[start[:-1]], n_classes)
        self.pairs = ClassPairs(n_classes, one, other, start, position)
        n_lines = np.minimum(np.diff(start), self.size // n_classes).sum() + 2 * self.size
        is_precise = not sub.centre.evidence.depth or sub.problem.penalty.constraints is not None
        self.affords_qr = is_precise and n_lines * self.size**2 <= tuning.MOST_QR

    def _invert(self) -> Any:
        self.share = self.scaling / self._by_row(self.scaling)[self.row]
        weight = self.scaling[self.first] * self.share[self.second]
        factor = self._by_cholesky(weight)
        if self.affords_qr and (factor is None or factor.least_pivot() < 1 / tuning.MOST_CONTRAST):
            return self._by_qr(weight)
        return factor

    def _dense_root(self, k: int) -> Floats:
        """Of what one class's penalty and constraints add to the matrix, besides a diagonal."""
        part = self.parts[k]
        root = self.roots[k] if self.roots else np.empty((0, len(part.gradient)))
        if part.walls is None:
            return root
        lines = part.wall_lines().matrix(len(part.gradient))
        return np.vstack([root, np.sqrt(self.wall_scalings[k])[:, None] * lines])

    def _by_cholesky(self, weight: Floats) -> Triangle | None:
        matrix = np.zeros((self.size, self.size))
        _core.pair_gram(self.parts[0].rows, self.pairs, weight, matrix)
        common = self.blocks[self.largest]
        matrix[common] = matrix[:, common] = 0.0
        matrix[common, common] = np.diag(self.common_ridge)
        for k, block in enumerate(self.blocks):
            penalty = np.diag(self.diagonal[block])
            penalty += root.T @ root if len(root := self._dense_root(k)) else 0.0
            matrix[common, common] += penalty
            if block is not common:
                matrix[block, block] += penalty
                matrix[block, common] = matrix[common, block] = penalty
        matrix[self.held] = matrix[:, self.held] = 0.0
        matrix[self.held, self.held] = 1.0
        return invert(matrix)

    def _by_qr(self, weight: Floats) -> Triangle:
        """The same from the matrix's square root, which keeps twice the digits.

        Classes that are tied to each other far more tightly than to the rest need them.
        """
        lines = np.vstack([*self._pair_roots(weight), self._penalty_roots()])
        lines[:, self.held] = 0.0
        return Triangle(_triangle(np.vstack([lines, np.eye(self.size)[self.held]])))

    def _penalty_roots(self) -> Floats:
        common, roots = self.blocks[self.largest], []
        for k, block in enumerate(self.blocks):
            diagonal = self.diagonal[block] + self.common_ridge * (block is common)
            root = np.vstack([np.diag(np.sqrt(diagonal)), self._dense_root(k)])
            roots.append(np.zeros((len(root), self.size)))
            roots[-1][:, block] = roots[-1][:, common] = root
        return np.vstack(roots)

    def _pair_roots(self, weight: Floats) -> Iterator[Floats]:
        pairs, source = self.pairs, self.parts[0].rows
        for first, second, ends in zip(
            pairs.first, pairs.second, pairwise(pairs.start), strict=True
        ):
            span = slice(*ends)
            rows = np.c_[source.take(pairs.row[span]).dense(), np.ones(ends[1] - ends[0])]
            root = _triangle(rows * np.sqrt(weight[span, None]))
            lines = np.zeros((len(root), self.size))
            lines[:, self.blocks[first]], lines[:, self.blocks[second]] = root, -root
            lines[:, self.blocks[self.largest]] = 0.0
            yield lines

    def solve(self, right: Any, push: Any) -> tuple[Floats, Floats]:
        move, push = np.array(right), np.asarray(push)
        weights, thresholds = move[: self.size], move[self.size :]
        # Each row's changes must add up to minus its threshold's part of `right`.
        level = self._by_row(self.share * push)
        base = self.scaling * (push - level[self.row]) - self.share * thresholds[self.row]
        lines = weights.reshape(len(self.parts), -1)
        self._add_rows(-base, weights)
        # Under plain L2 the classes' weights sum to 0 throughout, so this sum is rounding error.
        lines[self.largest] = 0.0 if self.is_centred else lines.sum(axis=0)
        weights[self.held] = 0.0
        weights[:] = self.inverse(weights)
        weights[self.held] = 0.0  # QR leaves rounding errors there
        common, lines[self.largest] = lines[self.largest].copy(), 0.0
        scores = self._scores(weights)
        lines += common
        mean = self._by_row(self.share * scores)
        change = base + self.scaling * (scores - mean[self.row])
        # Large scalings magnify the rounding errors in each row's sum, which is known.
        change -= self.share * (self._by_row(change) + thresholds)[self.row]
        thresholds /= self._by_row(self.scaling)
        thresholds += mean + level + self.parts[0].rows.multiply(common, self.position)
        return move, change


class ThresholdSystem(JointSystem):
    """The weights are eliminated class by class, which leaves a line for each row."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        check_factor_size(self.n_rows)
        self.systems = list(map(self._class_system, self.parts, self.intercepts, strict=True))

    def _class_system(self, part: Piecewise, intercept: int) -> RowSystem | WalledSystem:
        has_intercept = intercept not in self.held
        if part.walls is None:
            return RowSystem(part.rows, part.row, has_intercept, self.progress)
        arguments = (part.rows, part.row, has_intercept, part.wall_lines())
        return WalledSystem(*arguments, lambda rows: RowSystem(rows, None, False, self.progress))

    def _invert(self) -> Any:
        matrix, diagonal = np.zeros((self.n_rows, self.n_rows)), self.diagonal.copy()
        diagonal[np.setdiff1d(self.held, self.intercepts)] = 1 / tuning.LEAST_VARIANCE
        for system, walls, (part, block, span) in zip(
            self.systems, self.wall_scalings, self._each, strict=True
        ):
            if not system.factor(np.append(self.scaling[span], walls), diagonal[block]):
                return None
            response = cast(RowSystem, system.inner).response_to_pushes()
            pairs = np.ix_(self.row[span], self.row[span])
            matrix[pairs] += response[: part.n_own, : part.n_own]
        return invert(matrix)

    def _solve_classes(self, right: Floats, push: Floats) -> tuple[Floats, Floats]:
        move, change = np.empty(len(right)), np.empty(len(push))
        for system, (part, block, span) in zip(self.systems, self._each, strict=True):
            move[block], found = system.solve(
                right[block], np.append(push[span], np.zeros(system.n_walls))
            )
            change[span] = found[: part.n_own]
        return move, change

    def solve(self, right: Any, push: Any) -> tuple[Floats, Floats]:
        right, push = np.asarray(right), np.asarray(push)
        change = self._solve_classes(right, push)[1]
        thresholds = self.inverse(self._by_row(change) + right[self.size :])
        move, change = self._solve_classes(right, push - thresholds[self.row])
        move[self.size :] = thresholds
        return move, change
