# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Turns arrays into the kernels' plain structs and releases the GIL."""

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_WRITABLE,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.stdint cimport int32_t, uint8_t, uint64_t
from scipy.linalg.cython_blas cimport dsyrk
from scipy.linalg.cython_lapack cimport dpotrf, dpotrs

from shuffleprox cimport _kernels as cpp
from shuffleprox._kernels cimport Index

N_PULL_BINS = cpp.n_pull_bins
N_PIECE_FIELDS = cpp.n_piece_fields

cdef cpp.Lapack lapack = cpp.Lapack(dsyrk, dpotrf, dpotrs)
cdef const cpp.Kernels* kernels


def instruction_sets():
    """Names of the instruction sets that this processor can run, slowest first."""
    names = []
    while cpp.supported_kernels(len(names)) != NULL:
        names.append(cpp.supported_kernels(len(names)).name.decode())
    return names


def use_instruction_set(name):
    global kernels
    kernels = cpp.supported_kernels(instruction_sets().index(name))


use_instruction_set(instruction_sets().pop())


cdef void* address(array, Index count, Index itemsize, int flags=0) except? NULL:
    """The start of a contiguous array of at least `count` items, or NULL for None.

    The caller keeps the array alive. This is several times quicker than a typed memoryview,
    which matters in small fits.
    """
    if array is None:
        return NULL
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | flags)
    cdef void* start = view.buf
    cdef bint fits = view.itemsize == itemsize and view.len >= count * itemsize
    PyBuffer_Release(&view)
    if not fits:
        raise ValueError("An array has the wrong type or length for its kernel.")
    return start


cdef const double* reading(array, Index count) except? NULL:
    return <const double*>address(array, count, 8)


cdef double* writing(array, Index count) except? NULL:
    return <double*>address(array, count, 8, PyBUF_WRITABLE)


cdef const Index* as_index(array) except? NULL:
    return <const Index*>address(array, 0, 8)


cdef int32_t* writing_int32(array, Index count) except? NULL:
    return <int32_t*>address(array, count, 4, PyBUF_WRITABLE)


cdef cpp.Matrix as_matrix(rows) except *:
    cdef cpp.Matrix matrix
    cdef Index value_size = rows.values.itemsize
    cdef Index index_size = 0 if rows.indptr is None else rows.indptr.itemsize
    matrix.n_rows = rows.n_rows
    matrix.n_columns = rows.n_columns
    matrix.is_float32 = value_size == 4
    matrix.has_int64_indices = index_size == 8
    matrix.values = address(
        rows.values, 0 if index_size else matrix.n_rows * matrix.n_columns, value_size
    )
    matrix.indices = address(rows.indices, 0, index_size)
    matrix.indptr = address(rows.indptr, matrix.n_rows + 1, index_size)
    matrix.shift = reading(rows.shift, matrix.n_columns)
    return matrix


cdef cpp.Targets as_targets(targets, Index n_rows) except *:
    loss = targets.loss
    return cpp.Targets(
        reading(targets.y, n_rows),
        reading(targets.weight, n_rows),
        loss.low,
        loss.high,
        loss.epsilon,
        loss.one_sided,
    )


cdef cpp.Penalty as_penalty(penalty, Index n_columns) except *:
    return cpp.Penalty(
        penalty.l1,
        penalty.l2,
        reading(penalty.l2_scale, n_columns),
        reading(penalty.low, n_columns),
        reading(penalty.high, n_columns),
    )


cdef cpp.PullJob as_pulls(pulls, residual, dual, norm) except *:
    cdef Index n_rows = len(residual)
    return cpp.PullJob(
        reading(residual, n_rows),
        writing(dual, n_rows),
        <const float*>address(norm, n_rows, 4),
        pulls.unit,
        pulls.blur,
        pulls.width,
        pulls.keep_dual,
    )


def check_csr(rows):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef Index n_stored = min(len(rows.values), len(rows.indices))
    cdef int status
    with nogil:
        status = kernels.check_csr(matrix, n_stored)
    return status


def compress(rows, values, indices, indptr):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef Index capacity = len(values), n_done
    cdef void* to_values = address(values, capacity, rows.values.itemsize, PyBUF_WRITABLE)
    cdef int32_t* to_indices = writing_int32(indices, capacity)
    cdef int32_t* to_indptr = writing_int32(indptr, matrix.n_rows + 1)
    with nogil:
        n_done = kernels.compress(matrix, capacity, to_values, to_indices, to_indptr)
    return n_done


def take_dense(rows, chosen, out):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef const Index* index = as_index(chosen)
    cdef Index count = len(chosen)
    cdef double* to = writing(out, count * matrix.n_columns)
    with nogil:
        kernels.take_dense(matrix, index, count, to)


def take_sparse(rows, chosen, renumber, values, indices, indptr):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef const Index* index = as_index(chosen)
    cdef Index count = len(chosen)
    cdef const int32_t* numbers = <const int32_t*>address(renumber, matrix.n_columns, 4)
    cdef double* to_values = writing(values, 1)
    cdef int32_t* to_indices = writing_int32(indices, len(values))
    cdef int32_t* to_indptr = writing_int32(indptr, count + 1)
    with nogil:
        kernels.take_sparse(matrix, index, count, numbers, to_values, to_indices, to_indptr)


def multiply(rows, chosen, model, out):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef const Index* index = as_index(chosen)
    cdef Index count = matrix.n_rows if chosen is None else len(chosen)
    cdef const double* weights = reading(model, matrix.n_columns + 1)
    cdef double* to = writing(out, count)
    with nogil:
        kernels.multiply(matrix, index, count, weights, to)


def accumulate(rows, chosen, factors, out):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef const Index* index = as_index(chosen)
    cdef Index count = matrix.n_rows if chosen is None else len(chosen)
    cdef const double* by = reading(factors, count)
    cdef double* to = writing(out, matrix.n_columns + 1)
    with nogil:
        kernels.accumulate(matrix, index, by, count, to)


def column_sums(rows, weight, sums, squares):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef const double* weights = reading(weight, matrix.n_rows)
    cdef double* first = writing(sums, matrix.n_columns)
    cdef double* second = writing(squares, matrix.n_columns)
    with nogil:
        kernels.column_sums(matrix, weights, first, second)


def row_norms(rows, metric, out):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef const double* weights = reading(metric, matrix.n_columns)
    cdef float* to = <float*>address(out, matrix.n_rows, 4, PyBUF_WRITABLE)
    with nogil:
        kernels.row_norms(matrix, weights, to)


def gram(rows, weight, out):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef const double* weights = reading(weight, matrix.n_rows)
    cdef double* to = writing(out, (matrix.n_columns + 1) * (matrix.n_columns + 1))
    with nogil:
        kernels.gram(matrix, NULL, matrix.n_rows, weights, 1, lapack, to)


def permute(order, uint64_t seed):
    cdef Index count = len(order)
    cdef Index* items = <Index*>address(order, count, 8, PyBUF_WRITABLE)
    with nogil:
        kernels.permute(items, count, seed)


def shuffle(rows, targets, penalty, order, steps, metric, intercept_metric, model, iterate_sum):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef cpp.Targets losses = as_targets(targets, matrix.n_rows)
    cdef cpp.Penalty terms = as_penalty(penalty, matrix.n_columns)
    cdef cpp.ShuffleJob job = cpp.ShuffleJob(
        as_index(order),
        reading(steps, len(order)),
        len(order),
        reading(metric, matrix.n_columns),
        intercept_metric,
        writing(model, matrix.n_columns + 1),
        writing(iterate_sum, matrix.n_columns + 1),
    )
    with nogil:
        kernels.shuffle(matrix, losses, terms, job)


def scan(rows, targets, model, dual, reset_dual, residual, dual_sum):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef cpp.Targets losses = as_targets(targets, matrix.n_rows)
    cdef cpp.ScanJob job = cpp.ScanJob(
        reading(model, matrix.n_columns + 1),
        writing(dual, matrix.n_rows),
        reset_dual or dual is None,
        writing(residual, matrix.n_rows),
        writing(dual_sum, matrix.n_columns + 1),
        0,
        0,
        0,
        0,
    )
    with nogil:
        kernels.scan(matrix, losses, job)
    return job.loss, job.row_gap, job.mass, job.n_violators


def column_gap(penalty, model, dual_sum, size, noise):
    cdef Index count = len(size)
    cdef cpp.Penalty terms = as_penalty(penalty, count)
    cdef cpp.ColumnGapJob job = cpp.ColumnGapJob(
        count, reading(model, count), reading(dual_sum, count), reading(size, count), noise,
        0, 0, 0, 0,
    )
    with nogil:
        kernels.column_gap(terms, job)
    return job.penalty, job.gap, job.dual_scale, job.magnitude


def count_pulls(targets, pulls, residual, dual, norm, histogram):
    cdef Index n_rows = len(residual)
    cdef cpp.Targets losses = as_targets(targets, n_rows)
    cdef cpp.PullJob job = as_pulls(pulls, residual, dual, norm)
    cdef double* to = writing(histogram, 2 * cpp.n_pull_bins + 2)
    with nogil:
        kernels.count_pulls(losses, n_rows, job, to)


def select(rows, targets, pulls, residual, dual, norm, odds, pinned, seed, dual_sum, chosen,
           chance):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef cpp.Targets losses = as_targets(targets, matrix.n_rows)
    cdef cpp.PullJob pull_job = as_pulls(pulls, residual, dual, norm)
    cdef cpp.SelectJob job = cpp.SelectJob(
        odds.threshold,
        odds.by_weight,
        odds.by_dual,
        <const uint8_t*>address(pinned, matrix.n_rows, 1),
        seed,
        writing(dual_sum, matrix.n_columns + 1),
        <Index*>address(chosen, matrix.n_rows, 8, PyBUF_WRITABLE),
        writing(chance, matrix.n_rows),
    )
    cdef Index count
    with nogil:
        count = kernels.select(matrix, losses, pull_job, job)
    return count


def sweep(rows, penalty, pieces, model, dual_sum, variance, has_intercept, tuning, max_visits,
          seed):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef cpp.Penalty terms = as_penalty(penalty, matrix.n_columns)
    cdef Index count = len(pieces.row), size = matrix.n_columns + 1
    cdef cpp.SweepJob job = cpp.SweepJob(
        count,
        as_index(pieces.row),
        reading(pieces.y, count),
        reading(pieces.low, count),
        reading(pieces.high, count),
        writing(pieces.dual, count),
        writing(model, size),
        reading(dual_sum, size),
        reading(variance, size - 1),
        tuning.strength,
        has_intercept,
        tuning.average,
        tuning.momentum,
        tuning.target_gap,
        max_visits,
        seed,
        0,
    )
    with nogil:
        kernels.sweep(matrix, terms, job)
    return job.visits


cdef class Callbacks:
    """Lets the kernel call a Python linear solver, and keeps any exception for afterwards."""

    cdef object solver, error
    cdef Index n_rows, size


cdef int call_factor(void* context, const double* conductance,
                     const double* curvature) noexcept with gil:
    cdef Callbacks self = <Callbacks>context
    if self.error is None:
        try:
            return not self.solver.factor(
                <double[:self.n_rows]><double*>conductance, <double[:self.size]><double*>curvature
            )
        except BaseException as error:
            self.error = error
    return 1


cdef int call_solve(void* context, const double* force, const double* push, double* move,
                    double* change) noexcept with gil:
    cdef Callbacks self = <Callbacks>context
    if self.error is None:
        try:
            self.solver.solve(
                <double[:self.size]><double*>force,
                <double[:self.n_rows]><double*>push,
                <double[:self.size]>move,
                <double[:self.n_rows]>change,
            )
            return 0
        except BaseException as error:
            self.error = error
    return 1


def newton(rows, state, max_iterations, bint is_interior, solver):
    """Advance `state` by the method of multipliers or of interior points; return its status."""
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef Index size = matrix.n_columns + 1, count = matrix.n_rows + len(state.column)
    cdef Callbacks callbacks = Callbacks()
    callbacks.solver, callbacks.n_rows, callbacks.size = solver, matrix.n_rows, size
    cdef cpp.ExternalSolver external = cpp.ExternalSolver(<void*>callbacks, call_factor, call_solve)
    cdef cpp.NewtonJob job = cpp.NewtonJob(
        writing(state.pieces, count * cpp.n_piece_fields),
        count,
        as_index(state.column),
        reading(state.gradient, size),
        reading(state.curvature, size),
        reading(state.damping, size),
        reading(state.size, size),
        state.has_intercept,
        state.has_penalty,
        state.is_single_stage,
        state.is_ending,
        state.patience,
        writing(state.move, size),
        state.width,
        state.drag,
        state.most_contrast,
        state.unit,
        state.objective,
        state.outside_mass,
        state.tolerance,
        state.least_gap,
        state.most_gap,
        state.n_iterations,
        max_iterations,
        NULL,
        0,
        0,
    )
    if solver is not None:
        job.external = &external
    cdef int status
    with nogil:
        if is_interior:
            status = kernels.interior(matrix, lapack, job)
        else:
            status = kernels.multipliers(matrix, lapack, job)
    if callbacks.error is not None:
        raise callbacks.error
    state.width, state.drag, state.n_iterations = job.width, job.drag, job.n_iterations
    state.is_ending, state.patience, state.gap = job.is_ending, job.patience, job.gap
    return status
