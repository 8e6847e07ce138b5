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

// Row i's loss is the maximum over a in weight_i [low, high] of
//     a (z - y_i) - epsilon |a| - softness a^2 / (2 weight_i).
// A one-sided loss keeps only the half of the interval whose sign is opposite to y_i's.
struct Targets {
    const double* y;
    const double* weight;  // null means all ones
    double low, high, epsilon, softness;
    bool one_sided;
};

// Row i's multi-class hinge is weight_i times the maximum over k of z_k - z_code + [k != code].
struct Labels {
    const std::int32_t* code;
    const double* weight;  // null means all ones
    Index n_classes;
};

// Its dual values: each row sends mass to rival classes, at most its weight in all. A CSR matrix.
struct Flows {
    const Index* start;
    const std::int32_t* rival;
    double* mass;
};

// The sum over j of factor_j (l1 |w_j| + l2 w_j^2 / 2), with low <= w <= high.
struct Penalty {
    double l1, l2;
    const double* factor;  // null means all ones
    const double* low;     // both bounds are null, or neither
    const double* high;
};

// Models, dual sums and gradients hold n_columns + 1 values: the intercept's comes last.
// In a joint model each of those is n_classes values in a row.

struct ShuffleJob {
    const Index* order;
    const double* steps;
    Index n_steps;
    const double* metric;     // null, or multiplies each column's step; see lazy_weights.hpp
    double intercept_metric;  // 0 holds the intercept still
    bool is_guarded;          // cuts short a step that would carry its row past its loss's least
    double* model;
    double* iterate_sum;   // null, or every iterate is added to it
    double* slopes;        // null, or gets the slope of each step's loss
    std::int32_t* rivals;  // and then, in a joint model, the class that has that slope
};

// The steps that a ShuffleJob took, and the state of their epoch; see balance.hpp.
struct BalanceJob {
    const Index* order;
    const double* slopes;
    const std::int32_t *rivals, *labels;  // null unless the model is joint
    Index n_steps, n_outputs;
    const double* metric;
    double intercept_metric;
    const double* mean;
    double *signed_sum, *total;
    double net, sum_with_mean, mean_with_mean;
    std::uint8_t* is_early;  // gets whether each step's row belongs early in the next epoch
};

// A compensated sum is four lines of n_columns + 1 values. It equals high + low to within
// 3 u drift, where u is the unit roundoff. `magnitude` sums the sizes of its terms.
enum SumLine : int { sum_high, sum_low, sum_magnitude, sum_drift, n_sum_lines };

// Sums over the rows, of which the certificate is made.
struct RowTotals {
    double loss;
    double gap;       // of loss_i less its term at a_i
    double mass;      // of |a_i|
    double exposure;  // compensated only: of |x_i| . |w| + |b|, times the slope that an error meets
    Index n_violators;
    Index depth;                     // the most roundings that any term of a plain dual sum meets
    double least_shift, most_shift;  // of the intercept, between which no row changes sides
};

struct ScanJob {
    const double* model;
    double* dual;  // is moved into its interval; null or NaN stands for the subgradient
    bool takes_subgradients;
    bool is_compensated;
    double* residual;        // may be null
    double resolution;       // a row is a violator if its gap exceeds this times its weight
    std::uint8_t* violated;  // null, or is set for each violator
    double* dual_sum;        // the sum of a_i [x_i, 1] is added to it
    RowTotals totals;
};

struct JointScanJob {
    const double* model;
    Flows flows;          // are moved within their limits; null stands for the subgradients
    bool is_compensated;  // `dual_sum` is then one compensated sum for each class
    const double* doubt;  // of each class's scores
    // Each row gets the class of its largest term, and the least by which that leads another, over
    // the larger of the two classes' doubts.
    std::int32_t* top;
    double* lead;
    double resolution;  // as in ScanJob, like the rest
    std::uint8_t* violated;
    double* dual_sum;
    double* outflow;  // each class's rows' mass is added to it
    RowTotals totals;
};

// The rows that have two given classes among their terms make a group.
struct ClassPairs {
    Index n_classes, count;
    const Index *first, *second, *start;  // of each group
    const Index* row;
    const double* weight;
};

struct ColumnGapJob {
    Index n_columns;
    const double *model, *dual_sum;
    const double* size;  // dual_sum_j is known to within noise * size_j
    double noise;
    double loss;
    double dual_scale;  // multiplies the dual values, and is lowered if they are infeasible
    double penalty, gap;
};

// A row's importance is weight * norm / distance^2, by the distance to its kink in `unit`s.
struct Ranking {
    const double* residual;
    const float* norm;
    const std::uint8_t* pinned;  // null, or non-zero for rows that are always drawn
    double unit;
    double resolution;  // rows this near their kink are tied, and are drawn apart from the rest
};

// Follows the count and the sum of the importances in each bin of a histogram.
constexpr Index n_importance_bins = 256;
enum Tally : int { tally_tied, tally_tied_size, tally_size, tally_pull, n_tallies };

// A row's inclusion probability is its importance times `per_importance` or, if it is tied,
// weight * norm * `per_tied`. It is at least norm * (weight * per_weight + |a| * per_dual).
struct DrawJob {
    double per_importance, per_tied, per_weight, per_dual;
    double least_importance;  // any less counts as 0
    const double* dual;
    std::uint64_t seed;
    Index* chosen;
    double* probability;
};

enum Status : int {
    solved,
    near_optimum,  // another method would finish sooner
    iteration_limit,
    unbounded,
    stalled,
    singular,
    interrupted
};

// BLAS and LAPACK come from SciPy at run time, through lapack.hpp.
struct Lapack {
    // Adds sign * rows' rows to the lower triangle of the C-ordered `out`.
    void (*syrk)(Index size, Index count, double sign, double* rows, Index stride, double* out);
    // Sets out[i][k] to the dot product of line i of `rows` and line k of `lines`.
    void (*gemm)(Index n_rows, Index n_lines, Index size, double* rows, double* lines, Index stride,
                 double* out);
    // Cholesky on the upper triangle of a C-ordered matrix. False if that is not definite.
    bool (*potrf)(Index size, double* matrix, Index stride);
    void (*potrs)(Index size, double* factor, Index stride, double* vector);
};

// What a method may ask of its caller. Each function returns true to end the method.
struct Host {
    void* context;
    bool (*should_stop)(void* context);
    // Null, or these solve the system of systems.py. `factor` takes the scalings of the first
    // n_scalings pieces, and each later one must have one entry. `solve` takes n_pushes pushes.
    Index n_scalings, n_pushes;
    bool (*factor)(void* context, const double* scaling, const double* diagonal);
    bool (*solve)(void* context, const double* right, const double* push, double* move,
                  double* change);
    // Null, or these stand in for the matrix: out = A move, and sum += A' factors.
    bool (*multiply)(void* context, const double* move, double* out);
    bool (*accumulate)(void* context, const double* factors, double* sum);
    // Null, or this calls part(work, k) for each k below `count`, on several threads. A failure
    // ends the method at its next `should_stop`.
    void (*share)(void* context, Index count, void (*part)(void* work, Index k), void* work);
};

// A small CSR matrix over the coordinates, the intercept's included.
struct Lines {
    Index count;
    const Index *start, *index;
    const double* value;
};

// low <= lines w <= high, for each output's weights. A line's multipliers lie side by side.
struct Constraints {
    Lines lines;
    const double *low, *high;
    double* multipliers;
};

// What both kinds of dual ascent take; see proximal.hpp.
struct AscentJob {
    double* model;           // the first centre going in, the result coming out
    const double* dual_sum;  // over all rows, swept or not, and the constraints
    Constraints constraints;
    const double* variance;
    const double* proximal_weight;  // one for each output
    bool has_intercept;
    bool average;  // return the mean over the sweeps; every varying column must be damped
    double target_gap, max_visits;
    std::uint64_t seed;
    double visits;
};

// Each is the maximum over a in [low_k, high_k] of
//     a (x_{row_k} . model - y_k) - softness_k a^2 / 2.
struct Pieces {
    Index count;
    const Index* row;
    const double *y, *low, *high;
    const double* softness;  // null means zeros
    double* dual;
};

// Rows of a joint problem. Their new flows are written to the arrays that `allocate` gives.
struct JointPieces {
    Index count;
    const Index* row;
    Labels labels;
    Flows flows;
    // If `steepest` is positive, each class has its own loss against the rest, with those slopes
    // and that softness. The flows are then the sizes of the dual values, the own class's included.
    double steepest, softness;
    Index* new_start;
    void* context;
    bool (*allocate)(void* context, Index count, std::int32_t** rival, double** mass);
};

// For each column, the lines that hold it and where its entry is among all of theirs.
struct Holders {
    const Index *start, *line, *position;
};

// Columns are numbered in the order of elimination, and increase along each line.
struct EliminationJob {
    Index size;
    Lines rows, factor;                 // each line of the factor starts with its own column
    Holders row_holders, line_holders;  // the second leaves out that line
    const double *weight, *diagonal;
    double ridge;    // times its entry in the matrix is added to each pivot
    double* values;  // the factor's
};

// The problem of piecewise.hpp. Its pieces are n_rows rows of the matrix, and then `kinks`.
struct Piecewise {
    Index n_rows;
    const Index* row;  // null means the first n_rows
    Lines kinks, squares;
    const double *offset, *low, *high;
    // Null, or each piece's maximum is less softness (a - centre)^2 / 2.
    const double *softness, *centre;
    const double *gradient, *curvature;
    const double* damping;  // a typical curvature, of which the proximal terms are multiples
    // Null, or for each kink that is a constraint, the least and the most variance of the
    // predictions when one of its weights moves it by 1. They are 0 for the other kinks.
    const double *least_variance, *most_variance;
    bool has_intercept;
    double objective;  // at a move of 0
    // Solved at a gap of tolerance * objective, kept between least_gap and most_gap.
    double tolerance, least_gap, most_gap;
};

struct Iterate {
    double *move, *dual;
    Index n_iterations, max_iterations;
};

struct MultipliersJob {
    const double* penalty;  // each piece's penalty parameter, times `width`
    double width;           // of the first stage's smoothed kinks
    double softness;        // each row's softness times its penalty
    bool is_single_stage;
    Index patience;  // the steps to spend on finishing, which the interior-point method does surely
};

struct InteriorJob {
    const double* guess;  // residuals whose central path is the start
    // Each piece's barrier terms at its two ends are weighted by these, which add up to 2 on
    // average.
    const double *low_weight, *high_weight;
    double barrier;                 // the first barrier parameter
    const double* proximal_weight;  // of each coordinate at first; it follows the barrier
    // A row's scaling is at most ample_scaling + dual_room^2 / barrier.
    double ample_scaling, dual_room;
    std::uint8_t* is_active;  // is set for the pieces that end on their kink
};

enum CsrStatus : int { csr_valid, csr_may_repeat, csr_bad_indptr, csr_bad_index };

struct Kernels {
    const char* name;
    CsrStatus (*check_csr)(const Matrix&, Index n_stored);
    void (*mark_columns)(const Matrix&, std::uint8_t* is_used);
    Index (*compress)(const Matrix&, Index capacity, void* values, std::int32_t* indices,
                      std::int32_t* indptr);
    void (*take_dense)(const Matrix&, const Index* rows, Index count, const Index* columns,
                       Index n_kept, double* out);
    void (*take_sparse)(const Matrix&, const Index* rows, Index count, const std::int32_t* renumber,
                        double* values, std::int32_t* indices, std::int32_t* indptr);
    void (*hash_rows)(const Matrix&, std::uint64_t* out);
    void (*multiply)(const Matrix&, const Index* rows, Index count, const double* model,
                     double* out);
    void (*accumulate)(const Matrix&, const Index* rows, const double* factors, Index count,
                       double* sum);
    void (*column_sums)(const Matrix&, const double* weight, double* sums, double* squares);
    void (*row_norms)(const Matrix&, const double* metric, double* out);  // squared
    void (*gram)(const Matrix&, const Index* rows, Index count, const double* weight, double sign,
                 const Lapack&, double* out);
    void (*permute)(Index* order, Index count, std::uint64_t seed);
    void (*balance)(const Matrix&, BalanceJob&);
    void (*shuffle)(const Matrix&, const Targets&, const Penalty&, const ShuffleJob&);
    void (*scan)(const Matrix&, const Targets&, ScanJob&);
    void (*column_gap)(const Penalty&, ColumnGapJob&);
    void (*multiply_precisely)(const Matrix&, const Index* rows, Index count, const double* model,
                               double* out, double* sizes);
    void (*accumulate_precisely)(const Matrix&, const Index* rows, const double* factors,
                                 Index count, double* sum);
    void (*smooth_duals)(const Targets&, Index n_rows, const double* residual, double width,
                         double* dual, double* changes);
    void (*count_importance)(const Targets&, Index n_rows, const Ranking&, double* histogram);
    Index (*draw)(const Targets&, Index n_rows, const Ranking&, const DrawJob&);
    Status (*ascend)(const Matrix&, const Pieces&, const Penalty&, const Host&, AscentJob&);
    Status (*multipliers)(const Matrix&, const Piecewise&, const MultipliersJob&, const Lapack&,
                          const Host&, Iterate&);
    Status (*interior)(const Matrix&, const Piecewise&, const InteriorJob&, const Lapack&,
                       const Host&, Iterate&);
    void (*shuffle_jointly)(const Matrix&, const Labels&, const Penalty&, const ShuffleJob&);
    void (*scan_jointly)(const Matrix&, const Labels&, const Lapack&, JointScanJob&);
    void (*pair_gram)(const Matrix&, const ClassPairs&, const Lapack&, double* out);
    Status (*ascend_jointly)(const Matrix&, const JointPieces&, const Penalty&, const Lapack&,
                             const Host&, AscentJob&);
    void (*eliminate)(const EliminationJob&);
    void (*substitute)(const Lines& factor, bool is_backward, double* x);
};

// The kernel tables that this processor can run, slowest first; null past the last.
const Kernels* supported_kernels(int position);

}  // namespace shuffleprox
