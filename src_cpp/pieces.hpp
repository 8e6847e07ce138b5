// The problem that both second-order methods solve, for a move m from the current model:
//     minimise  gradient . m + sum_j curvature_j m_j^2 / 2 + sum_k max over a in [low_k, high_k] of
//     a r_k
// where r = offset + A m. Rows, L1 terms and bounds are all pieces of that one kind:
// A stacks [X, 1] on one unit row for each piece that acts on a single column.
#pragma once

#include "products.hpp"

namespace shuffleprox {
namespace {

class Pieces {
  protected:
    Pieces(const Matrix& matrix, const Lapack& lapack, NewtonJob& job)
        : matrix_(matrix),
          lapack_(lapack),
          job_(job),
          n_rows_(matrix.n_rows),
          count_(job.n_pieces),
          size_(matrix.n_columns + 1),
          force_(size_),
          move_(size_),
          diagonal_(size_),
          factor_(job.external ? 0 : size_ * size_) {}

    static Index bytes(Index count) { return count * sizeof(double); }
    double* field(int which) const { return job_.pieces + which * count_; }
    Index column(Index piece) const { return job_.column[piece - n_rows_]; }

    void apply(const double* move, double* out) const {
        multiply(matrix_, nullptr, n_rows_, move, out);
        for (Index k = n_rows_; k < count_; ++k) out[k] = move[column(k)];
    }

    void add_transposed(const double* factors, double* sum) const {
        accumulate(matrix_, nullptr, factors, n_rows_, sum);
        for (Index k = n_rows_; k < count_; ++k) sum[column(k)] += factors[k];
        if (!job_.has_intercept) sum[size_ - 1] = 0;
    }

    // Minus the gradient that the dual values give. It is 0 when they are feasible.
    void find_force() {
        for (Index j = 0; j < size_; ++j)
            force_[j] = job_.gradient[j] + job_.curvature[j] * job_.move[j];
        add_transposed(dual_, force_);
        for (Index j = 0; j < size_; ++j) force_[j] = -force_[j];
    }

    double work_of_move() const {
        double work = 0;
        for (Index j = 0; j < size_; ++j) work += force_[j] * move_[j];
        return work;
    }

    // How much a piece has risen, found without forming its residual, which may be huge.
    template <class V>
    static ALWAYS_INLINE V rise(V offset, V shift, V low, V high) {
        const V rising = greater(shift + lesser(offset, V(0.0)), -greater(offset, V(0.0)));
        return low * (shift - rising) + high * rising;
    }

    void set_decrease(double rise_of_pieces) {
        job_.decrease = -rise_of_pieces;
        for (Index j = 0; j < size_; ++j)
            job_.decrease -=
                job_.move[j] * (job_.gradient[j] + 0.5 * job_.curvature[j] * job_.move[j]);
    }

    // No true objective is negative.
    bool is_unbounded() const { return job_.decrease > 1.001 * job_.objective + job_.least_gap; }

    double target_gap() const {
        const double objective = greater(job_.objective - job_.decrease, 1e-13 * job_.objective);
        return clip(job_.tolerance * objective, job_.least_gap, job_.most_gap);
    }

    // Factors diag(diagonal_) plus the matrix whose lower triangle entry(j * size + k) gives.
    // Collinear columns leave it singular to rounding, which a small ridge mends.
    template <class Entry>
    bool factor_normal_matrix(Entry entry) {
        const Index used = job_.has_intercept ? size_ : size_ - 1;
        for (; ridge_ < 1; ridge_ *= 100) {
            // LAPACK is quicker on the triangle that Fortran calls lower.
            for (Index tile = 0; tile < used; tile += 16)
                for (Index k = 0; k < lesser(tile + 16, used); ++k)
                    for (Index j = greater(tile, k); j < lesser(tile + 16, used); ++j)
                        factor_[k * size_ + j] = entry(j * size_ + k);
            for (Index j = 0; j < used; ++j)
                factor_[j * size_ + j] = factor_[j * size_ + j] * (1 + ridge_) + diagonal_[j];
            int order = static_cast<int>(used), stride = static_cast<int>(size_), failed = 0;
            lapack_.potrf(&triangle_, &order, factor_, &stride, &failed);
            if (!failed) return true;
        }
        return false;
    }

    // Solves in place for move_.
    void solve_normal_equations() {
        int stride = static_cast<int>(size_), order = stride - !job_.has_intercept;
        int one = 1, failed = 0;
        lapack_.potrs(&triangle_, &order, &one, factor_, &stride, move_, &stride, &failed);
    }

    const Matrix& matrix_;
    const Lapack& lapack_;
    NewtonJob& job_;
    const Index n_rows_, count_, size_;
    const double *const offset_ = field(piece_offset), *const low_ = field(piece_low);
    const double* const high_ = field(piece_high);
    double* const dual_ = field(piece_dual);
    Buffer<double> force_, move_, diagonal_;

  private:
    Buffer<double> factor_;
    double ridge_ = 1e-14;
    char triangle_ = 'L';
};

}  // namespace
}  // namespace shuffleprox
