# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Turns arrays into the kernels' plain structs and releases the GIL."""

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_WRITABLE,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libcpp cimport bool
from scipy.linalg.cython_blas cimport dgemm, dsyrk
from scipy.linalg.cython_lapack cimport dpotrf, dpotrs, dpstrf

from shuffleprox cimport _kernels as cpp
from shuffleprox._kernels cimport Index

from shuffleprox._team import in_order, team_map

N_IMPORTANCE_BINS = cpp.n_importance_bins
N_TALLIES = cpp.n_tallies
N_SUM_LINES = cpp.n_sum_lines

cdef extern from "<chrono>" nogil:
    """
    static double seconds_now() {
        const auto now = std::chrono::steady_clock::now().time_since_epoch();
        return std::chrono::duration<double>(now).count();
    }
    """
    double seconds_now()

# A method takes the GIL this often to look for Ctrl-C, which changes nothing that it computes.
cdef double POLL_SECONDS = 0.05

# The functions are passed as they are, so that C++ deduces their integer type.
cdef extern from "lapack.hpp" namespace "shuffleprox" nogil:
    void call_syrk(...)
    void call_gemm(...)
    bool call_potrf(...)
    void call_potrs(...)
    Index call_pstrf(...) except +


cdef void syrk(Index size, Index count, double sign, double* rows, Index stride,
               double* out) noexcept nogil:
    call_syrk(dsyrk, size, count, sign, rows, stride, out)


cdef void gemm(Index n_rows, Index n_lines, Index size, double* rows, double* lines, Index stride,
               double* out) noexcept nogil:
    call_gemm(dgemm, n_rows, n_lines, size, rows, lines, stride, out)


cdef bool potrf(Index size, double* matrix, Index stride) noexcept nogil:
    return call_potrf(dpotrf, size, matrix, stride)


cdef void potrs(Index size, double* factor, Index stride, double* vector) noexcept nogil:
    call_potrs(dpotrs, size, factor, stride, vector)


cdef cpp.Lapack lapack = cpp.Lapack(syrk, gemm, potrf, potrs)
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
        loss.softness,
        loss.one_sided,
    )


cdef cpp.Labels as_labels(targets, Index n_rows) except *:
    return cpp.Labels(
        <const int32_t*>address(targets.y, n_rows, 4),
        reading(targets.weight, n_rows),
        targets.loss.n_outputs,
    )


cdef cpp.Flows as_flows(flows, Index n_rows) except *:
    if flows is None:
        return cpp.Flows(NULL, NULL, NULL)
    return cpp.Flows(
        <const Index*>address(flows.start, n_rows + 1, 8),
        <const int32_t*>address(flows.rival, flows.start[n_rows], 4),
        writing(flows.mass, flows.start[n_rows]),
    )


cdef cpp.Penalty as_penalty(penalty, Index n_columns) except *:
    return cpp.Penalty(
        penalty.l1,
        penalty.l2,
        reading(penalty.factor, n_columns),
        reading(penalty.low, n_columns),
        reading(penalty.high, n_columns),
    )


cdef cpp.Ranking as_ranking(ranking, state) except *:
    cdef Index n_rows = len(state.residual)
    return cpp.Ranking(
        reading(state.residual, n_rows),
        <const float*>address(state.norm, n_rows, 4),
        <const uint8_t*>address(state.violated if ranking.pins else None, n_rows, 1),
        ranking.unit,
        ranking.resolution,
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


def take_dense(rows, chosen, columns, out):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef const Index* index = as_index(chosen)
    cdef Index count = len(chosen)
    cdef const Index* kept = as_index(columns)
    cdef Index width = matrix.n_columns if columns is None else len(columns)
    cdef double* to = writing(out, count * width)
    with nogil:
        kernels.take_dense(matrix, index, count, kept, width, to)


def take_sparse(rows, chosen, renumber, values, indices, indptr):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef const Index* index = as_index(chosen)
    cdef Index count = len(chosen)
    cdef const int32_t* numbers = <const int32_t*>address(renumber, matrix.n_columns, 4)
    cdef double* to_values = writing(values, 1)
    cdef int32_t* to_indices = writing_int32(indices, 0 if values is None else len(values))
    cdef int32_t* to_indptr = writing_int32(indptr, count + 1)
    with nogil:
        kernels.take_sparse(matrix, index, count, numbers, to_values, to_indices, to_indptr)


def factor_with_pivots(matrix, double least, order):
    """LAPACK's dpstrf into the lower triangle. SciPy's own would hold the GIL, and so Ctrl-C."""
    cdef Index size = len(matrix), rank
    cdef double* entries = writing(matrix, size * size)
    cdef Index* pivots = <Index*>address(order, size, 8, PyBUF_WRITABLE)
    with nogil:
        rank = call_pstrf(dpstrf, size, entries, least, pivots)
    return rank


def hash_rows(rows, out):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef uint64_t* to = <uint64_t*>address(out, matrix.n_rows, 8, PyBUF_WRITABLE)
    with nogil:
        kernels.hash_rows(matrix, to)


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


def multiply_precisely(rows, chosen, model, out, sizes):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef const Index* index = as_index(chosen)
    cdef Index count = matrix.n_rows if chosen is None else len(chosen)
    cdef const double* weights = reading(model, matrix.n_columns + 1)
    cdef double* to = writing(out, count)
    cdef double* to_sizes = writing(sizes, count)
    with nogil:
        kernels.multiply_precisely(matrix, index, count, weights, to, to_sizes)


def accumulate_precisely(rows, chosen, factors, out):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef const Index* index = as_index(chosen)
    cdef Index count = matrix.n_rows if chosen is None else len(chosen)
    cdef const double* by = reading(factors, count)
    cdef double* to = writing(out, cpp.n_sum_lines * (matrix.n_columns + 1))
    with nogil:
        kernels.accumulate_precisely(matrix, index, by, count, to)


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
    cdef double* to = writing(out, matrix.n_rows)
    with nogil:
        kernels.row_norms(matrix, weights, to)


def gram(rows, chosen, weight, out, double sign=1):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef const Index* index = as_index(chosen)
    cdef Index count = matrix.n_rows if chosen is None else len(chosen)
    cdef const double* weights = reading(weight, count)
    cdef double* to = writing(out, (matrix.n_columns + 1) * (matrix.n_columns + 1))
    with nogil:
        kernels.gram(matrix, index, count, weights, sign, lapack, to)


def permute(order, uint64_t seed):
    cdef Index count = len(order)
    cdef Index* items = <Index*>address(order, count, 8, PyBUF_WRITABLE)
    with nogil:
        kernels.permute(items, count, seed)


cdef cpp.ShuffleJob as_shuffle_job(job, Index n_columns, Index n_outputs) except *:
    return cpp.ShuffleJob(
        as_index(job.order),
        reading(job.steps, len(job.order)),
        len(job.order),
        reading(job.metric, n_columns),
        job.has_intercept,
        job.is_guarded,
        writing(job.model, (n_columns + 1) * n_outputs),
        writing(job.total, (n_columns + 1) * n_outputs),
        writing(job.slopes, len(job.order)),
        writing_int32(job.rivals, len(job.order)),
    )


def mark_columns(rows, is_used):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef uint8_t* flags = <uint8_t*>address(is_used, matrix.n_columns, 1, PyBUF_WRITABLE)
    with nogil:
        kernels.mark_columns(matrix, flags)


def shuffle(rows, targets, penalty, job):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef cpp.Targets losses = as_targets(targets, matrix.n_rows)
    cdef cpp.Penalty terms = as_penalty(penalty, matrix.n_columns)
    cdef cpp.ShuffleJob work = as_shuffle_job(job, matrix.n_columns, 1)
    with nogil:
        kernels.shuffle(matrix, losses, terms, work)


def shuffle_jointly(rows, targets, penalty, job):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef cpp.Labels labels = as_labels(targets, matrix.n_rows)
    cdef cpp.Penalty terms = as_penalty(penalty, matrix.n_columns)
    cdef cpp.ShuffleJob work = as_shuffle_job(job, matrix.n_columns, labels.n_classes)
    with nogil:
        kernels.shuffle_jointly(matrix, labels, terms, work)


def balance(rows, job, labels, epoch, is_early):
    """On the steps that `job` has taken. It updates `epoch`."""
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef Index count = len(job.order), n_outputs = len(epoch.mean)
    cdef Index size = (matrix.n_columns + 1) * n_outputs
    cdef cpp.BalanceJob work = cpp.BalanceJob(
        as_index(job.order),
        reading(job.slopes, count),
        <const int32_t*>address(job.rivals, count, 4),
        <const int32_t*>address(labels, matrix.n_rows, 4),
        count,
        n_outputs,
        reading(epoch.metric, matrix.n_columns),
        job.has_intercept,
        reading(epoch.mean, size),
        writing(epoch.signed_sum, size),
        writing(epoch.total, size),
        epoch.net,
        epoch.sum_with_mean,
        epoch.mean_with_mean,
        <uint8_t*>address(is_early, count, 1, PyBUF_WRITABLE),
    )
    with nogil:
        kernels.balance(matrix, work)
    epoch.net, epoch.sum_with_mean = work.net, work.sum_with_mean


def scan(rows, targets, model, dual_sum, dual=None, takes_subgradients=True, residual=None,
         resolution=float("inf"), violated=None):
    """The fields of RowTotals. The sums are compensated if `dual_sum` has a second axis."""
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef cpp.Targets losses = as_targets(targets, matrix.n_rows)
    cdef Index size = matrix.n_columns + 1
    cdef cpp.ScanJob job
    job.model, job.dual = reading(model, size), writing(dual, matrix.n_rows)
    job.takes_subgradients, job.is_compensated = takes_subgradients, dual_sum.ndim == 2
    job.residual, job.resolution = writing(residual, matrix.n_rows), resolution
    job.violated = <uint8_t*>address(violated, matrix.n_rows, 1, PyBUF_WRITABLE)
    job.dual_sum = writing(dual_sum, size * (cpp.n_sum_lines if job.is_compensated else 1))
    with nogil:
        kernels.scan(matrix, losses, job)
    return job.totals


def scan_jointly(rows, targets, model, doubt, dual_sum, outflow, flows, lead, top, resolution,
                 violated):
    """As `scan`, but the sums are compensated if `dual_sum` has three axes."""
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef cpp.Labels labels = as_labels(targets, matrix.n_rows)
    cdef Index size = (matrix.n_columns + 1) * labels.n_classes
    cdef cpp.JointScanJob job
    job.model, job.flows = reading(model, size), as_flows(flows, matrix.n_rows)
    job.is_compensated, job.resolution = dual_sum.ndim == 3, resolution
    job.lead, job.top = writing(lead, matrix.n_rows), writing_int32(top, matrix.n_rows)
    job.violated = <uint8_t*>address(violated, matrix.n_rows, 1, PyBUF_WRITABLE)
    job.dual_sum = writing(dual_sum, size * (cpp.n_sum_lines if job.is_compensated else 1))
    job.outflow, job.doubt = writing(outflow, labels.n_classes), reading(doubt, labels.n_classes)
    with nogil:
        kernels.scan_jointly(matrix, labels, lapack, job)
    return job.totals


def pair_gram(rows, pairs, weight, out):
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef Index size = (matrix.n_columns + 1) * pairs.n_classes
    cdef double* to = writing(out, size * size)
    cdef cpp.ClassPairs groups = cpp.ClassPairs(
        pairs.n_classes,
        len(pairs.first),
        as_index(pairs.first),
        as_index(pairs.second),
        as_index(pairs.start),
        as_index(pairs.row),
        reading(weight, len(pairs.row)),
    )
    with nogil:
        kernels.pair_gram(matrix, groups, lapack, to)


def column_gap(penalty, model, dual_sum, size, noise, loss, dual_scale):
    cdef Index count = len(size)
    cdef cpp.Penalty terms = as_penalty(penalty, count)
    cdef cpp.ColumnGapJob job = cpp.ColumnGapJob(
        count, reading(model, count), reading(dual_sum, count), reading(size, count), noise,
        loss, dual_scale, 0, 0,
    )
    with nogil:
        kernels.column_gap(terms, job)
    return job.penalty, job.gap, job.dual_scale


def smooth_duals(state, double width, changes):
    cdef Index n_rows = len(state.residual)
    cdef cpp.Targets losses = as_targets(state.targets, n_rows)
    cdef const double* residual = reading(state.residual, n_rows)
    cdef double* dual = writing(state.dual, n_rows)
    cdef double* to = writing(changes, n_rows)
    with nogil:
        kernels.smooth_duals(losses, n_rows, residual, width, dual, to)


def count_importance(state, ranking, histogram):
    cdef Index n_rows = len(state.residual)
    cdef cpp.Targets losses = as_targets(state.targets, n_rows)
    cdef cpp.Ranking ranks = as_ranking(ranking, state)
    cdef double* to = writing(histogram, 2 * cpp.n_importance_bins + cpp.n_tallies)
    with nogil:
        kernels.count_importance(losses, n_rows, ranks, to)


def draw(state, ranking, odds, seed, chosen, probability):
    cdef Index n_rows = len(state.residual), count
    cdef cpp.Targets losses = as_targets(state.targets, n_rows)
    cdef cpp.Ranking ranks = as_ranking(ranking, state)
    cdef cpp.DrawJob job = cpp.DrawJob(
        odds.per_importance,
        odds.per_tied,
        odds.per_weight,
        odds.per_dual,
        odds.least_importance,
        reading(state.dual, n_rows),
        seed,
        <Index*>address(chosen, n_rows, 8, PyBUF_WRITABLE),
        writing(probability, n_rows),
    )
    with nogil:
        count = kernels.draw(losses, n_rows, ranks, job)
    return count


cdef class Caller:
    """Lets a method call back into Python, and keeps any exception for afterwards."""

    cdef object poll, system, allocate, error
    cdef Index n_rows, size
    cdef double last_poll
    cdef cpp.Host host
    cdef cpp.Part part
    cdef void* work

    def __init__(self, poll, system=None, n_rows=0, n_pieces=0, size=0):
        self.poll, self.system, self.size, self.last_poll = poll, system, size, seconds_now()
        self.host = cpp.Host(<void*>self, should_stop, 0, 0, NULL, NULL, NULL, NULL, NULL)
        if team_map.get() is not None:
            self.host.share = call_share
        if system is not None:
            self.host.factor, self.host.solve = call_factor, call_solve
            self.n_rows = self.host.n_scalings = self.host.n_pushes = n_rows + system.n_walls
        if hasattr(system, "multiply"):
            self.host.multiply, self.host.accumulate = call_multiply, call_accumulate
            self.host.n_scalings = n_pieces

    def run_part(self, Index k):
        try:
            with nogil:
                self.part(self.work, k)
        except MemoryError as error:  # the other parts must end before their arrays are freed
            self.error = error

    cdef finish(self):
        if self.error is not None:
            raise self.error


cdef bool should_stop(void* context) noexcept nogil:
    if seconds_now() < (<Caller>context).last_poll + POLL_SECONDS:
        return False
    with gil:
        return call_poll(<Caller>context)


cdef bool call_poll(Caller self) noexcept:
    try:
        PyErr_CheckSignals()
        self.poll()
    except BaseException as error:
        self.error = error
    self.last_poll = seconds_now()
    return self.error is not None


cdef void call_share(void* context, Index count, cpp.Part part, void* work) noexcept with gil:
    cdef Caller self = <Caller>context
    self.part, self.work = part, work
    try:
        list(in_order(self.run_part, count))
    except BaseException as error:
        self.error = error


cdef bool call_factor(void* context, const double* scaling,
                      const double* diagonal) noexcept with gil:
    cdef Caller self = <Caller>context
    try:
        return not self.system.factor(
            <double[:self.host.n_scalings]><double*>scaling, <double[:self.size]><double*>diagonal
        )
    except BaseException as error:
        self.error = error
    return True


cdef bool call_solve(void* context, const double* right, const double* push, double* move,
                     double* change) noexcept with gil:
    cdef Caller self = <Caller>context
    cdef double[:] found_move, found_change
    cdef double[:] to_move = <double[:self.size]>move, to_change = <double[:self.n_rows]>change
    try:
        found_move, found_change = self.system.solve(
            <double[:self.size]><double*>right, <double[:self.n_rows]><double*>push
        )
        to_move[:], to_change[:] = found_move, found_change
        return False
    except BaseException as error:
        self.error = error
    return True


cdef bool call_multiply(void* context, const double* move, double* out) noexcept with gil:
    cdef Caller self = <Caller>context
    try:
        self.system.multiply(<double[:self.size]><double*>move, <double[:self.n_rows]>out)
    except BaseException as error:
        self.error = error
    return self.error is not None


cdef bool call_accumulate(void* context, const double* factors, double* out) noexcept with gil:
    cdef Caller self = <Caller>context
    try:
        self.system.accumulate(<double[:self.n_rows]><double*>factors, <double[:self.size]>out)
    except BaseException as error:
        self.error = error
    return self.error is not None


cdef bool call_allocate(void* context, Index count, int32_t** rival,
                        double** mass) noexcept with gil:
    cdef Caller self = <Caller>context
    try:
        rivals, masses = self.allocate(count)
        rival[0], mass[0] = writing_int32(rivals, count), writing(masses, count)
    except BaseException as error:
        self.error = error
    return self.error is not None


cdef cpp.Lines as_lines(lines) except *:
    if lines is None:
        return cpp.Lines(0, NULL, NULL, NULL)
    return cpp.Lines(
        len(lines.start) - 1,
        as_index(lines.start),
        as_index(lines.column),
        reading(lines.value, len(lines.column)),
    )


cdef cpp.Constraints as_constraints(constraints, Index n_outputs) except *:
    if constraints is None:
        return cpp.Constraints(as_lines(None), NULL, NULL, NULL)
    cdef cpp.Lines lines = as_lines(constraints.lines)
    return cpp.Constraints(
        lines,
        reading(constraints.low, lines.count),
        reading(constraints.high, lines.count),
        writing(constraints.multipliers, lines.count * n_outputs),
    )


cdef cpp.AscentJob as_ascent_job(job, Index n_columns, Index n_outputs) except *:
    return cpp.AscentJob(
        writing(job.model, (n_columns + 1) * n_outputs),
        reading(job.dual_sum, (n_columns + 1) * n_outputs),
        as_constraints(job.constraints, n_outputs),
        reading(job.variance, n_columns),
        reading(job.proximal_weight, n_outputs),
        job.has_intercept,
        job.average,
        job.target_gap,
        job.max_visits,
        job.seed,
        0,
    )


def ascend(rows, penalty, pieces, softness, job, poll):
    """The status, and the number of visits to rows."""
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef cpp.Penalty terms = as_penalty(penalty, matrix.n_columns)
    cdef Index count = len(pieces.y)
    cdef Caller caller = Caller(poll)
    cdef cpp.AscentJob work = as_ascent_job(job, matrix.n_columns, 1)
    cdef cpp.Pieces given = cpp.Pieces(
        count,
        as_index(pieces.row),
        reading(pieces.y, count),
        reading(pieces.low, count),
        reading(pieces.high, count),
        reading(softness, count),
        writing(pieces.dual, count),
    )
    cdef int status
    with nogil:
        status = kernels.ascend(matrix, given, terms, caller.host, work)
    caller.finish()
    return status, work.visits


def ascend_jointly(rows, penalty, row, targets, flows, each, job, poll, new_start, allocate):
    """As `ascend`. The caller keeps the two arrays that `allocate(count)` gives.

    `each` is None, or the loss of each class against the rest.
    """
    cdef cpp.Matrix matrix = as_matrix(rows)
    cdef cpp.Penalty terms = as_penalty(penalty, matrix.n_columns)
    cdef Index count = len(row)
    cdef Caller caller = Caller(poll)
    caller.allocate = allocate
    cdef cpp.JointPieces given = cpp.JointPieces(
        count,
        as_index(row),
        as_labels(targets, count),
        as_flows(flows, count),
        0 if each is None else each.high,
        0 if each is None else each.softness,
        <Index*>address(new_start, count + 1, 8, PyBUF_WRITABLE),
        <void*>caller,
        call_allocate,
    )
    cdef cpp.AscentJob work = as_ascent_job(job, matrix.n_columns, given.labels.n_classes)
    cdef int status
    with nogil:
        status = kernels.ascend_jointly(matrix, given, terms, lapack, caller.host, work)
    caller.finish()
    return status, work.visits


cdef cpp.Holders as_holders(holders) except *:
    return cpp.Holders(as_index(holders.start), as_index(holders.line), as_index(holders.position))


def eliminate(rows, factor, row_holders, line_holders, weight, diagonal, ridge):
    cdef cpp.EliminationJob job = cpp.EliminationJob(
        len(diagonal),
        as_lines(rows),
        as_lines(factor),
        as_holders(row_holders),
        as_holders(line_holders),
        reading(weight, len(rows.start) - 1),
        reading(diagonal, len(factor.start) - 1),
        ridge,
        writing(factor.value, len(factor.column)),
    )
    with nogil:
        kernels.eliminate(job)


def substitute(factor, bint is_backward, x):
    cdef cpp.Lines lines = as_lines(factor)
    cdef double* values = writing(x, lines.count)
    with nogil:
        kernels.substitute(lines, is_backward, values)


cdef cpp.Piecewise as_piecewise(problem, target) except *:
    cdef Index count = len(problem.offset), size = problem.rows.n_columns + 1
    return cpp.Piecewise(
        problem.n_own,
        as_index(problem.row),
        as_lines(problem.lines),
        as_lines(problem.squares),
        reading(problem.offset, count),
        reading(problem.low, count),
        reading(problem.high, count),
        reading(problem.softness, count),
        reading(problem.centre, count),
        reading(problem.gradient, size),
        reading(problem.curvature, size),
        reading(problem.damping, size),
        reading(problem.least_variance, count - problem.n_own),
        reading(problem.most_variance, count - problem.n_own),
        problem.has_intercept,
        problem.objective,
        target.tolerance,
        target.least_gap,
        target.most_gap,
    )


cdef cpp.Iterate as_iterate(problem, move, dual, max_iterations) except *:
    cdef Index size = problem.rows.n_columns + 1
    return cpp.Iterate(writing(move, size), writing(dual, len(problem.offset)), 0, max_iterations)


def multipliers(problem, target, job, move, dual, max_iterations, poll):
    """The status, and the number of iterations. `move` starts at 0."""
    cdef cpp.Matrix matrix = as_matrix(problem.rows)
    cdef cpp.Piecewise pieces = as_piecewise(problem, target)
    cdef cpp.Iterate iterate = as_iterate(problem, move, dual, max_iterations)
    cdef Caller caller = Caller(poll)
    cdef cpp.MultipliersJob work = cpp.MultipliersJob(
        reading(job.penalty, len(dual)), job.width, job.softness, job.is_single_stage, job.patience
    )
    cdef int status
    with nogil:
        status = kernels.multipliers(matrix, pieces, work, lapack, caller.host, iterate)
    caller.finish()
    return status, iterate.n_iterations


def interior(problem, target, job, move, dual, max_iterations, poll):
    """As `multipliers`."""
    cdef cpp.Matrix matrix = as_matrix(problem.rows)
    cdef cpp.Piecewise pieces = as_piecewise(problem, target)
    cdef cpp.Iterate iterate = as_iterate(problem, move, dual, max_iterations)
    cdef Caller caller = Caller(poll, job.system, pieces.n_rows, len(dual), len(move))
    cdef cpp.InteriorJob work = cpp.InteriorJob(
        reading(job.guess, len(dual)),
        reading(job.low_weight, len(dual)),
        reading(job.high_weight, len(dual)),
        job.barrier,
        reading(job.proximal_weight, len(move)),
        job.ample_scaling,
        job.dual_room,
        <uint8_t*>address(job.is_active, len(dual), 1, PyBUF_WRITABLE),
    )
    cdef int status
    with nogil:
        status = kernels.interior(matrix, pieces, work, lapack, caller.host, iterate)
    caller.finish()
    return status, iterate.n_iterations
