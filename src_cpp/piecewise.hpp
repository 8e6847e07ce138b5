// The problem that both second-order methods solve, for a move m from the current model:
//     minimise  gradient . m + m' H m / 2 + sum over k of the maximum of a r_k, for a in its
//     interval
// where r = offset + A m and H = diag(curvature) + squares' squares. Rows, L1 terms, bounds and
// constraints are all pieces of that one kind: A stacks [X, 1] on the lines of the others' kinks.
#pragma once

#include "parts.hpp"

namespace shuffleprox {
namespace {

double dot(const Lines& lines, Index k, const double* with) {
    double sum = 0;
    for (Index at = lines.start[k]; at < lines.start[k + 1]; ++at)
        sum += lines.value[at] * with[lines.index[at]];
    return sum;
}

void add_line(const Lines& lines, Index k, double factor, double* to) {
    for (Index at = lines.start[k]; at < lines.start[k + 1]; ++at)
        to[lines.index[at]] += factor * lines.value[at];
}

class NewtonMethod {
  protected:
    NewtonMethod(const Matrix& matrix, const Piecewise& problem, const Lapack& lapack,
                 const Host& host, Iterate& iterate)
        : products_(matrix, lapack, host),
          problem_(problem),
          lapack_(lapack),
          host_(host),
          iterate_(iterate),
          n_rows_(problem.n_rows),
          count_(problem.n_rows + problem.kinks.count),
          size_(matrix.n_columns + 1),
          shift_(count_),
          dual_residual_(size_),
          step_(size_),
          diagonal_(size_),
          factor_(host.factor ? 0 : size_ * size_) {}

    static Index bytes(Index count) { return count * sizeof(double); }

    void add_kink(Index piece, double factor, double* to) const {
        add_line(problem_.kinks, piece - n_rows_, factor, to);
    }

    void add_curvature(const double* direction, double factor, double* to) const {
        for (Index j = 0; j < size_; ++j) to[j] += factor * problem_.curvature[j] * direction[j];
        for (Index k = 0; k < problem_.squares.count; ++k)
            add_line(problem_.squares, k, factor * dot(problem_.squares, k, direction), to);
    }

    void apply(const double* move, double* out) const {
        if (host_.multiply)
            host_.multiply(host_.context, move, out);
        else
            products_.multiply(problem_.row, n_rows_, move, out);
        for (Index k = n_rows_; k < count_; ++k) out[k] = dot(problem_.kinks, k - n_rows_, move);
    }

    void add_transposed(const double* factors, double* sum) const {
        if (host_.accumulate)
            host_.accumulate(host_.context, factors, sum);
        else
            products_.accumulate(problem_.row, n_rows_, factors, sum);
        for (Index k = n_rows_; k < count_; ++k) add_kink(k, factors[k], sum);
        if (!problem_.has_intercept) sum[size_ - 1] = 0;
    }

    // Minus the gradient that the dual values give. It is 0 when they are feasible.
    void find_dual_residual() {
        std::memcpy(dual_residual_, problem_.gradient, bytes(size_));
        add_curvature(iterate_.move, 1, dual_residual_);
        add_transposed(dual_, dual_residual_);
        for (Index j = 0; j < size_; ++j) dual_residual_[j] = -dual_residual_[j];
    }

    double residual_along(const double* direction) const {
        double sum = 0;
        for (Index j = 0; j < size_; ++j) sum += dual_residual_[j] * direction[j];
        return sum;
    }

    double curvature_along(const double* direction) const {
        double sum = 0;
        for (Index j = 0; j < size_; ++j)
            sum += problem_.curvature[j] * direction[j] * direction[j];
        for (Index k = 0; k < problem_.squares.count; ++k)
            sum += std::pow(dot(problem_.squares, k, direction), 2);
        return sum;
    }

    // Of piece k, or of a vector of pieces from k on.
    template <class V>
    ALWAYS_INLINE V gap_at(Index k, V dual, V residual) const {
        const V low = load(low_ + k, dual), high = load(high_ + k, dual);
        if (!softness_) return piece_gap(dual, residual, low, high);
        const V softness = load(softness_ + k, dual);
        residual -= softness * (dual - load(centre_ + k, dual));
        return piece_gap(dual, residual, low, high, softness);
    }

    // The pieces' gaps give the objective's change without their values, which may be huge.
    // `gap_at_start` is what the present dual values would leave at a move of 0.
    void set_objective(double gap_at_start, double gap) {
        objective_ = problem_.objective + (gap - gap_at_start) - residual_along(iterate_.move) -
                     0.5 * curvature_along(iterate_.move);
        objective_error_ = sum_error * (problem_.objective + gap_at_start);
    }

    bool is_constraint(Index piece) const {
        return problem_.most_variance && problem_.most_variance[piece - n_rows_] > 0;
    }

    // Crossing a wall costs about its multiplier, not the wall's own slope.
    void discount_wall(Index piece) {
        const double residual = offset_[piece] + shift_[piece], term = dual_[piece] * residual;
        const double gap = piece_gap(dual_[piece], residual, low_[piece], high_[piece]);
        gap_ += std::fabs(term) - gap;
        if (is_constraint(piece)) objective_ -= gap + term;
    }

    // No true objective is negative.
    bool is_unbounded() const {
        return objective_ <
               -(unbounded_margin * problem_.objective + objective_error_ + problem_.least_gap);
    }

    double target_gap() const {
        const double wanted = problem_.tolerance * greater(objective_, objective_error_);
        return clip(wanted, problem_.least_gap, problem_.most_gap);
    }

    // Factors the sum of diag(diagonal_), the matrix whose lower triangle entry(j * size + k)
    // gives, and the products of the squares' lines and of the kinks', each times scaling(piece).
    // Collinear columns leave it singular to rounding, which a small ridge mends.
    template <class Entry, class Scaling>
    bool factor_normal_matrix(Entry entry, Scaling scaling) {
        constexpr Index tile_size = 16;
        const Index used = problem_.has_intercept ? size_ : size_ - 1;
        for (; ridge_ < 1; ridge_ *= ridge_growth) {
            // LAPACK is quicker on the triangle that Fortran calls lower.
            for (Index tile = 0; tile < used; tile += tile_size)
                for (Index k = 0; k < lesser(tile + tile_size, used); ++k)
                    for (Index j = greater(tile, k); j < lesser(tile + tile_size, used); ++j)
                        factor_[k * size_ + j] = entry(j * size_ + k);
            for (Index k = n_rows_; k < count_; ++k)
                if (!is_constraint(k)) add_outer_product(problem_.kinks, k - n_rows_, scaling(k));
            for (Index k = 0; k < problem_.squares.count; ++k)
                add_outer_product(problem_.squares, k, 1);
            const Index n_stiff = problem_.most_variance ? add_soft_constraints(scaling) : 0;
            for (Index j = 0; j < used; ++j)
                factor_[j * size_ + j] = (factor_[j * size_ + j] + diagonal_[j]) * (1 + ridge_);
            if (!lapack_.potrf(used, factor_, size_)) continue;
            for (Index at = 0; at < n_stiff; ++at) rotate_in(stiff_[at], scaling(stiff_[at]), used);
            return true;
        }
        return false;
    }

    // Solves in place for step_.
    void solve_normal_equations() {
        lapack_.potrs(size_ - !problem_.has_intercept, factor_, size_, step_);
    }

    const PartedProducts products_;
    const Piecewise problem_;
    const Lapack& lapack_;
    const Host& host_;
    Iterate& iterate_;
    const Index n_rows_, count_, size_;
    const double *const offset_ = problem_.offset, *const low_ = problem_.low;
    const double* const high_ = problem_.high;
    const double *const softness_ = problem_.softness, *const centre_ = problem_.centre;
    double* const dual_ = iterate_.dual;
    Buffer<double> shift_;  // A m
    Buffer<double> dual_residual_, step_, diagonal_;
    double gap_ = 0, objective_ = 0, objective_error_ = 0;

  private:
    void add_outer_product(const Lines& lines, Index k, double factor) {
        for (Index at = lines.start[k]; at < lines.start[k + 1]; ++at)
            add_line(lines, k, factor * lines.value[at], factor_ + lines.index[at] * size_);
    }

    // Lists the others, whose products would drown the rest of the matrix in rounding error.
    template <class Scaling>
    Index add_soft_constraints(Scaling scaling) {
        const Lines& lines = problem_.kinks;
        for (Index j = 0; j < size_; ++j) line_[j] = factor_[j * size_ + j] + diagonal_[j];
        Index n_stiff = 0;
        for (Index k = 0; k < lines.count; ++k) {
            const double factor = is_constraint(n_rows_ + k) ? scaling(n_rows_ + k) : 0;
            bool is_stiff = false;
            for (Index at = lines.start[k]; at < lines.start[k + 1]; ++at)
                is_stiff |= factor * lines.value[at] * lines.value[at] >
                            stiff_contrast * line_[lines.index[at]];
            if (is_stiff)
                stiff_[n_stiff++] = n_rows_ + k;
            else if (factor > 0)
                add_outer_product(lines, k, factor);
        }
        return n_stiff;
    }

    // Adds a kink's product to the factor itself by Givens rotations, which lose no digits.
    void rotate_in(Index piece, double scaling, Index used) {
        std::memset(line_, 0, bytes(size_));
        add_kink(piece, std::sqrt(scaling), line_);
        for (Index k = 0; k < used; ++k) {
            if (line_[k] == 0) continue;
            double *const upper = factor_ + k * size_ + k, *const rest = line_ + k;
            const double length = std::hypot(*upper, *rest);
            const double cosine = *upper / length, sine = *rest / length;
            vectorised(used - k, [=](Index j, auto like) {
                const auto own = load(upper + j, like), added = load(rest + j, like);
                store(upper + j, cosine * own + sine * added);
                store(rest + j, cosine * added - sine * own);
            });
        }
    }

    Buffer<double> line_{problem_.most_variance ? size_ : 0};
    Buffer<Index> stiff_{problem_.most_variance ? problem_.kinks.count : 0};
    Buffer<double> factor_;
    double ridge_ = least_ridge;
};

}  // namespace
}  // namespace shuffleprox
