# Declarations of src_cpp/kernels.hpp, where each field is explained.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t


cdef extern from "kernels.hpp" namespace "shuffleprox" nogil:
    ctypedef int64_t Index

    const Index n_pull_bins
    const int n_piece_fields

    struct Matrix:
        const void* values
        const void* indices
        const void* indptr
        Index n_rows, n_columns
        bint is_float32, has_int64_indices
        const double* shift

    struct Targets:
        const double* y
        const double* weight
        double low, high, epsilon
        bint one_sided

    struct Penalty:
        double l1, l2
        const double* l2_scale
        const double* low
        const double* high

    struct ShuffleJob:
        const Index* order
        const double* steps
        Index n_steps
        const double* metric
        double intercept_metric
        double* model
        double* iterate_sum

    struct ScanJob:
        const double* model
        double* dual
        bint reset_dual
        double* residual
        double* dual_sum
        double loss, row_gap, mass
        Index n_violators

    struct PullJob:
        const double* residual
        double* dual
        const float* norm
        double unit, blur, width
        bint keep_dual

    struct SelectJob:
        double threshold, by_weight, by_dual
        const uint8_t* pinned
        uint64_t seed
        double* dual_sum
        Index* chosen
        double* chance

    struct SweepJob:
        Index n_pieces
        const Index* row
        const double* y
        const double* low
        const double* high
        double* dual
        double* model
        const double* dual_sum
        const double* variance
        double strength
        bint has_intercept, average
        double momentum, target_gap, max_visits
        uint64_t seed
        double visits

    struct Lapack:
        void (*syrk)(char*, char*, int*, int*, double*, double*, int*, double*, double*,
                     int*) noexcept
        void (*potrf)(char*, int*, double*, int*, int*) noexcept
        void (*potrs)(char*, int*, int*, double*, int*, double*, int*, int*) noexcept

    struct ExternalSolver:
        void* context
        int (*factor)(void*, const double*, const double*) noexcept
        int (*solve)(void*, const double*, const double*, double*, double*) noexcept

    struct NewtonJob:
        double* pieces
        Index n_pieces
        const Index* column
        const double* gradient
        const double* curvature
        const double* damping
        const double* size
        bint has_intercept, has_penalty, is_single_stage, is_ending
        Index patience
        double* move
        double width, drag, most_contrast, unit
        double objective, outside_mass, tolerance, least_gap, most_gap
        Index n_iterations, max_iterations
        const ExternalSolver* external
        double decrease, gap

    struct ColumnGapJob:
        Index n_columns
        const double* model
        const double* dual_sum
        const double* size
        double noise, penalty, gap, dual_scale, magnitude

    cppclass Kernels:
        const char* name
        int check_csr(const Matrix&, Index) except +
        Index compress(const Matrix&, Index, void*, int32_t*, int32_t*) except +
        void take_dense(const Matrix&, const Index*, Index, double*) except +
        void take_sparse(const Matrix&, const Index*, Index, const int32_t*, double*, int32_t*,
                         int32_t*) except +
        void multiply(const Matrix&, const Index*, Index, const double*, double*) except +
        void accumulate(const Matrix&, const Index*, const double*, Index, double*) except +
        void column_sums(const Matrix&, const double*, double*, double*) except +
        void row_norms(const Matrix&, const double*, float*) except +
        void gram(const Matrix&, const Index*, Index, const double*, double, const Lapack&,
                  double*) except +
        void permute(Index*, Index, uint64_t)
        void shuffle(const Matrix&, const Targets&, const Penalty&, const ShuffleJob&) except +
        void scan(const Matrix&, const Targets&, ScanJob&) except +
        void column_gap(const Penalty&, ColumnGapJob&)
        void count_pulls(const Targets&, Index, const PullJob&, double*)
        Index select(const Matrix&, const Targets&, const PullJob&, const SelectJob&) except +
        void sweep(const Matrix&, const Penalty&, SweepJob&) except +
        int multipliers(const Matrix&, const Lapack&, NewtonJob&) except +
        int interior(const Matrix&, const Lapack&, NewtonJob&) except +

    const Kernels* supported_kernels(int)
