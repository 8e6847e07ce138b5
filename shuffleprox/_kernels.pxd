# Declarations of src_cpp/kernels.hpp, where each field is explained.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libcpp cimport bool

ctypedef void (*Part)(void*, int64_t) except + nogil


cdef extern from "kernels.hpp" namespace "shuffleprox" nogil:
    ctypedef int64_t Index

    const Index n_importance_bins
    const int n_tallies, n_sum_lines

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
        double low, high, epsilon, softness
        bint one_sided

    struct Labels:
        const int32_t* code
        const double* weight
        Index n_classes

    struct Flows:
        const Index* start
        const int32_t* rival
        double* mass

    struct Penalty:
        double l1, l2
        const double* factor
        const double* low
        const double* high

    struct ShuffleJob:
        const Index* order
        const double* steps
        Index n_steps
        const double* metric
        double intercept_metric
        bint is_guarded
        double* model
        double* iterate_sum
        double* slopes
        int32_t* rivals

    struct BalanceJob:
        const Index* order
        const double* slopes
        const int32_t* rivals
        const int32_t* labels
        Index n_steps
        Index n_outputs
        const double* metric
        double intercept_metric
        const double* mean
        double* signed_sum
        double* total
        double net
        double sum_with_mean
        double mean_with_mean
        uint8_t* is_early

    struct RowTotals:
        double loss, gap, mass, exposure
        Index n_violators, depth
        double least_shift, most_shift

    struct ScanJob:
        const double* model
        double* dual
        bint takes_subgradients, is_compensated
        double* residual
        double resolution
        uint8_t* violated
        double* dual_sum
        RowTotals totals

    struct JointScanJob:
        const double* model
        Flows flows
        bint is_compensated
        const double* doubt
        double* lead
        int32_t* top
        double resolution
        uint8_t* violated
        double* dual_sum
        double* outflow
        RowTotals totals

    struct ClassPairs:
        Index n_classes, count
        const Index* first
        const Index* second
        const Index* start
        const Index* row
        const double* weight

    struct ColumnGapJob:
        Index n_columns
        const double* model
        const double* dual_sum
        const double* size
        double noise, loss, dual_scale, penalty, gap

    struct Ranking:
        const double* residual
        const float* norm
        const uint8_t* pinned
        double unit, resolution

    struct DrawJob:
        double per_importance, per_tied, per_weight, per_dual, least_importance
        const double* dual
        uint64_t seed
        Index* chosen
        double* probability

    struct Lapack:
        void (*syrk)(Index, Index, double, double*, Index, double*) noexcept
        void (*gemm)(Index, Index, Index, double*, double*, Index, double*) noexcept
        bool (*potrf)(Index, double*, Index) noexcept
        void (*potrs)(Index, double*, Index, double*) noexcept

    struct Host:
        void* context
        bool (*should_stop)(void*) noexcept
        Index n_scalings, n_pushes
        bool (*factor)(void*, const double*, const double*) noexcept
        bool (*solve)(void*, const double*, const double*, double*, double*) noexcept
        bool (*multiply)(void*, const double*, double*) noexcept
        bool (*accumulate)(void*, const double*, double*) noexcept
        void (*share)(void*, Index, Part, void*) noexcept

    struct Lines:
        Index count
        const Index* start
        const Index* index
        const double* value

    struct Constraints:
        Lines lines
        const double* low
        const double* high
        double* multipliers

    struct AscentJob:
        double* model
        const double* dual_sum
        Constraints constraints
        const double* variance
        const double* proximal_weight
        bint has_intercept, average
        double target_gap, max_visits
        uint64_t seed
        double visits

    struct Pieces:
        Index count
        const Index* row
        const double* y
        const double* low
        const double* high
        const double* softness
        double* dual

    struct JointPieces:
        Index count
        const Index* row
        Labels labels
        Flows flows
        double steepest, softness
        Index* new_start
        void* context
        bool (*allocate)(void*, Index, int32_t**, double**) noexcept

    struct Holders:
        const Index* start
        const Index* line
        const Index* position

    struct EliminationJob:
        Index size
        Lines rows, factor
        Holders row_holders, line_holders
        const double* weight
        const double* diagonal
        double ridge
        double* values

    struct Piecewise:
        Index n_rows
        const Index* row
        Lines kinks, squares
        const double* offset
        const double* low
        const double* high
        const double* softness
        const double* centre
        const double* gradient
        const double* curvature
        const double* damping
        const double* least_variance
        const double* most_variance
        bint has_intercept
        double objective, tolerance, least_gap, most_gap

    struct Iterate:
        double* move
        double* dual
        Index n_iterations, max_iterations

    struct MultipliersJob:
        const double* penalty
        double width, softness
        bint is_single_stage
        Index patience

    struct InteriorJob:
        const double* guess
        const double* low_weight
        const double* high_weight
        double barrier
        const double* proximal_weight
        double ample_scaling, dual_room
        uint8_t* is_active

    cppclass Kernels:
        const char* name
        int check_csr(const Matrix&, Index) except +
        Index compress(const Matrix&, Index, void*, int32_t*, int32_t*) except +
        void take_dense(const Matrix&, const Index*, Index, const Index*, Index, double*) except +
        void take_sparse(const Matrix&, const Index*, Index, const int32_t*, double*, int32_t*,
                         int32_t*) except +
        void hash_rows(const Matrix&, uint64_t*)
        void multiply(const Matrix&, const Index*, Index, const double*, double*) except +
        void accumulate(const Matrix&, const Index*, const double*, Index, double*) except +
        void column_sums(const Matrix&, const double*, double*, double*) except +
        void row_norms(const Matrix&, const double*, double*) except +
        void gram(const Matrix&, const Index*, Index, const double*, double, const Lapack&,
                  double*) except +
        void permute(Index*, Index, uint64_t)
        void mark_columns(const Matrix&, uint8_t*)
        void balance(const Matrix&, BalanceJob&) except +
        void shuffle(const Matrix&, const Targets&, const Penalty&, const ShuffleJob&) except +
        void scan(const Matrix&, const Targets&, ScanJob&) except +
        void column_gap(const Penalty&, ColumnGapJob&)
        void multiply_precisely(const Matrix&, const Index*, Index, const double*, double*,
                                double*) except +
        void accumulate_precisely(const Matrix&, const Index*, const double*, Index,
                                  double*) except +
        void smooth_duals(const Targets&, Index, const double*, double, double*, double*)
        void count_importance(const Targets&, Index, const Ranking&, double*)
        Index draw(const Targets&, Index, const Ranking&, const DrawJob&)
        int ascend(const Matrix&, const Pieces&, const Penalty&, const Host&, AscentJob&) except +
        int multipliers(const Matrix&, const Piecewise&, const MultipliersJob&, const Lapack&,
                        const Host&, Iterate&) except +
        int interior(const Matrix&, const Piecewise&, const InteriorJob&, const Lapack&,
                     const Host&, Iterate&) except +
        void shuffle_jointly(const Matrix&, const Labels&, const Penalty&,
                             const ShuffleJob&) except +
        void scan_jointly(const Matrix&, const Labels&, const Lapack&, JointScanJob&) except +
        void pair_gram(const Matrix&, const ClassPairs&, const Lapack&, double*) except +
        int ascend_jointly(const Matrix&, const JointPieces&, const Penalty&, const Lapack&,
                           const Host&, AscentJob&) except +
        void eliminate(const EliminationJob&) except +
        void substitute(const Lines&, bool, double*)

    const Kernels* supported_kernels(int)
