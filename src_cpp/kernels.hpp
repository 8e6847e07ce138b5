// The boundary between Python and the kernels: plain structs and one table of functions.
#pragma once

#include <cstdint>

namespace shuffleprox {

using Index = std::int64_t;

// A C-ordered dense matrix (indptr is null) or a CSR matrix, read as X - shift.
struct Matrix {
    const void* values;
    const void* indices;
    const void* indptr;
    Index n_rows, n_columns;
    bool is_float32, has_int64_indices;
    const double* shift;  // null, or one value a column
};

// Row i's loss is the maximum over a in weight_i [low, high] of a (z - y_i) - epsilon |a|.
// A one-sided loss keeps only the half of the interval whose sign is opposite to y_i's.
struct Targets {
    const double* y;
    const double* weight;  // null means all ones
    double low, high, epsilon;
    bool one_sided;
};

// The sum over j of l1 |w_j| + l2 l2_scale_j w_j^2 / 2, with low <= w <= high.
struct Penalty {
    double l1, l2;
    const double* l2_scale;  // null means all ones
    const double* low;       // both bounds are null, or neither
    const double* high;
};

// Models, dual sums and gradients hold n_columns + 1 values: the intercept's comes last.

struct ShuffleJob {
    const Index* order;
    const double* steps;
    Index n_steps;
    const double* metric;     // multiplies each column's step; null, or powers of two on CSR
    double intercept_metric;  // 0 holds the intercept still
    double* model;
    double* iterate_sum;  // null, or every iterate is added to it
};

struct ScanJob {
    const double* model;
    double* dual;       // may be null when reset_dual is set
    bool reset_dual;    // take each row's subgradient as its dual value
    double* residual;   // may be null
    double* dual_sum;   // the sum of a_i x_i is added to it
    double loss;        // the sum of the rows' losses
    double row_gap;     // the sum of loss_i - (a_i r_i - epsilon |a_i|)
    double mass;        // the sum of |a_i| and of the subgradients' sizes
    Index n_violators;  // rows whose dual value is at the wrong end of its interval
};

// A row's pull is weight * norm / (distance to its kink + blur)^2, distances in `unit`s.
struct PullJob {
    const double* residual;
    double* dual;
    const float* norm;
    double unit, blur;
    double width;    // over which kinks are smoothed, unless the dual values are kept
    bool keep_dual;  // rows whose dual value is no subgradient count as at their kink
};

constexpr Index n_pull_bins = 256;

struct SelectJob {
    double threshold;  // a row's chance is at least threshold * pull,
    double by_weight;  // and at least norm * (by_weight * weight + by_dual * |a|)
    double by_dual;
    const std::uint8_t* pinned;  // null, or non-zero for rows that are always taken
    std::uint64_t seed;
    double* dual_sum;  // follows the changes to the dual values
    Index* chosen;
    double* chance;
};

// Hinge pieces: the maximum over a in [low_k, high_k] of a (x_{row_k} . model - y_k).
struct SweepJob {
    Index n_pieces;
    const Index* row;
    const double *y, *low, *high;
    double* dual;
    double* model;           // the first centre going in, the result coming out
    const double* dual_sum;  // over all rows, with or without a piece
    const double* variance;
    double strength;
    bool has_intercept;
    bool average;  // return the mean over the sweeps; every varying column must be damped
    double momentum, target_gap, max_visits;
    std::uint64_t seed;
    double visits;
};

// BLAS and LAPACK come from SciPy at run time.
struct Lapack {
    void (*syrk)(char*, char*, int*, int*, double*, double*, int*, double*, double*, int*);
    void (*potrf)(char*, int*, double*, int*, int*);
    void (*potrs)(char*, int*, int*, double*, int*, double*, int*, int*);
};

// Solves  curvature * move + X' change = force,  change = conductance * (X move + push).
// Both functions return non-zero on failure.
struct ExternalSolver {
    void* context;
    int (*factor)(void* context, const double* conductance, const double* curvature);
    int (*solve)(void* context, const double* force, const double* push, double* move,
                 double* change);
};

// Lines of NewtonJob::pieces. The caller fills those up to `dual`. Once the interior-point method
// has solved, a column piece's stiffness is 1 if its weight belongs on its kink, and otherwise 0.
enum PieceField : int {
    piece_offset,
    piece_low,
    piece_high,
    piece_stiffness,
    piece_dual,
    piece_scratch,
    n_piece_fields = piece_scratch + 4
};

enum NewtonStatus : int { paused, solved, near_optimum, unbounded, stalled, solver_failed };

// The problem of pieces.hpp, and an iterate that can be resumed.
// The matrix's rows are the first pieces; piece n_rows + k acts on the single value column[k].
struct NewtonJob {
    double* pieces;
    Index n_pieces;
    const Index* column;
    const double *gradient, *curvature;
    const double* damping;  // times `drag`, it steadies the steps in flat directions
    const double* size;     // each column's root mean square
    bool has_intercept, has_penalty;
    bool is_single_stage;  // the method of multipliers keeps its first width
    bool is_ending;        // once it is, the method of multipliers gives up after `patience` steps
    Index patience;
    double* move;
    double width;  // of the smoothed kinks; the interior-point method's barrier weight
    double drag;
    double most_contrast;  // between the rows' conductances and the least curvature
    double unit;           // the size of the residuals
    double objective;      // at move = 0
    double outside_mass;   // the sum of |a_i| that went into `gradient`
    // Solved at a gap of tolerance * objective, kept between least_gap and most_gap.
    double tolerance, least_gap, most_gap;
    Index n_iterations, max_iterations;
    const ExternalSolver* external;  // null: Cholesky on the columns' normal equations
    double decrease, gap;
};

struct ColumnGapJob {
    Index n_columns;
    const double *model, *dual_sum;
    const double* size;  // each column's root mean square
    double noise;        // dual_sum_j is known to within noise * size_j
    double penalty, gap, dual_scale, magnitude;
};

enum CsrStatus : int { csr_valid, csr_duplicates, csr_bad_indptr, csr_bad_index };

struct Kernels {
    const char* name;
    CsrStatus (*check_csr)(const Matrix&, Index n_stored);
    Index (*compress)(const Matrix&, Index capacity, void* values, std::int32_t* indices,
                      std::int32_t* indptr);
    void (*take_dense)(const Matrix&, const Index* rows, Index count, double* out);
    void (*take_sparse)(const Matrix&, const Index* rows, Index count, const std::int32_t* renumber,
                        double* values, std::int32_t* indices, std::int32_t* indptr);
    void (*multiply)(const Matrix&, const Index* rows, Index count, const double* model,
                     double* out);
    void (*accumulate)(const Matrix&, const Index* rows, const double* factors, Index count,
                       double* sum);
    void (*column_sums)(const Matrix&, const double* weight, double* sums, double* squares);
    void (*row_norms)(const Matrix&, const double* metric, float* out);
    void (*gram)(const Matrix&, const Index* rows, Index count, const double* weight, double sign,
                 const Lapack&, double* out);
    void (*permute)(Index* order, Index count, std::uint64_t seed);
    void (*shuffle)(const Matrix&, const Targets&, const Penalty&, const ShuffleJob&);
    void (*scan)(const Matrix&, const Targets&, ScanJob&);
    void (*column_gap)(const Penalty&, ColumnGapJob&);
    void (*count_pulls)(const Targets&, Index n_rows, const PullJob&, double* histogram);
    Index (*select)(const Matrix&, const Targets&, const PullJob&, const SelectJob&);
    void (*sweep)(const Matrix&, const Penalty&, SweepJob&);
    NewtonStatus (*multipliers)(const Matrix&, const Lapack&, NewtonJob&);
    NewtonStatus (*interior)(const Matrix&, const Lapack&, NewtonJob&);
};

// The kernel tables that this processor can run, slowest first; null past the last.
const Kernels* supported_kernels(int position);

}  // namespace shuffleprox
