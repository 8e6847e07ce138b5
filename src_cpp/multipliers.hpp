// The method of multipliers with semismooth Newton steps (as in Li, Sun and Toh 2018).
// Each stage smooths every kink over residuals about `width` wide,
//     a_k = clip(point_k),   point_k = (a_k of the stage before) + penalty_k r_k / width,
// which a curved loss averages with its own slope, as `width` is to its softness,
// and minimises by Newton's method with a line search. Only the active set, the pieces that are not
// clipped, has curvature, so a step costs one product with A and a small Cholesky factorisation.
#pragma once

#include <bit>

#include "piecewise.hpp"

namespace shuffleprox {
namespace {

class Multipliers : NewtonMethod {
  public:
    Multipliers(const Matrix& matrix, const Piecewise& problem, const MultipliersJob& job,
                const Lapack& lapack, const Host& host, Iterate& iterate)
        : NewtonMethod(matrix, problem, lapack, host, iterate), job_(job), width_(job.width) {}

    Status run() {
        find_dual_residual();
        advance(0, true);
        for (Index n_late_steps = 0; iterate_.n_iterations < iterate_.max_iterations;) {
            if (static_cast<double>(n_gram_rows_) > most_grams * static_cast<double>(n_rows_))
                break;
            if (host_.should_stop(host_.context)) return interrupted;
            ++iterate_.n_iterations;
            if (!find_direction()) return singular;
            const double decrement = residual_along(step_);
            const double length = decrement > 0 ? search_line(decrement) : 0;
            advance(length, false);
            if (!std::isfinite(gap_ + objective_)) return stalled;
            if (is_unbounded()) return unbounded;
            adapt_proximal_weight(length);

            const bool is_last = job_.is_single_stage || gap_ <= target_gap();
            if (is_last && is_stationary(decrement)) return solved;
            const bool is_settled =
                decrement * greater(length, short_length) < settled_share * gap_;
            // With few rows left in the active set, Newton's method finds the last ones singly.
            const bool is_scarce =
                static_cast<double>(n_active_) < least_active_rows * static_cast<double>(size_);
            n_late_steps += n_late_steps > 0 || is_last || (is_settled && is_scarce);
            const double grace = is_scarce ? 0 : rich_grace;
            if (static_cast<double>(n_late_steps - job_.patience) > grace) return near_optimum;
            if (is_settled && !is_last) {
                is_first_stage_ = false;
                width_ /= narrowing;
                advance(0, true);
            }
        }
        return iteration_limit;
    }

  private:
    // Short steps mean that the active set misses curvature which lies just outside it.
    void adapt_proximal_weight(double length) {
        if (length < short_length)
            proximal_weight_ /= greater(length, jammed_length);
        else if (length >= full_length)
            proximal_weight_ *= full_step_relief;
        proximal_weight_ = clip(proximal_weight_, least_proximal_weight, 1.0);
    }

    ALWAYS_INLINE bool is_active(Index k) const {
        return low_[k] < point_[k] && point_[k] < high_[k];
    }

    double row_width() const { return width_ + job_.softness; }

    void set_rates() {
        const double per_row = 1 / row_width(), per_kink = 1 / width_;
        for (Index k = 0; k < n_rows_; ++k) rate_[k] = job_.penalty[k] * per_row;
        for (Index k = n_rows_; k < count_; ++k) rate_[k] = job_.penalty[k] * per_kink;
    }

    // Moves along the direction, or starts a stage, and lists the rows that may have curvature.
    void advance(double length, bool new_stage) {
        if (new_stage) set_rates();
        const double pull = job_.softness / row_width();
        Total gap, gap_at_start;
        Index n_listed = 0;
        Index* const listed = listed_;
        double *const values = values_, *const shifts = shift_, *const points = point_;
        double* const duals = dual_;
        const double *offsets = offset_, *lows = low_, *highs = high_, *rates = rate_;
        const double* direction = direction_;
        vectorised(count_, [&](Index k, auto like) {
            const auto at = [&](const double* from) { return load(from + k, like); };
            const auto low = at(lows), high = at(highs), offset = at(offsets), before = at(duals);
            const auto moved = length * at(direction), shift = at(shifts) + moved;
            const auto residual = offset + shift, rate = at(rates);
            auto point = new_stage ? before + rate * residual : at(points) + rate * moved;
            if (new_stage && softness_)
                point += only_if(at(softness_) > 0.0, pull * (at(centre_) - before));
            const auto dual = clip(point, low, high);
            store(shifts + k, shift);
            store(points + k, point);
            store(duals + k, dual);
            gap.add(gap_at(k, dual, residual));
            gap_at_start.add(gap_at(k, dual, offset));
            auto active = bits(dual != before) | bits(dual == point);
            if (!active) return;
            double changes[lanes];
            store(changes, before - dual);
            for (; active; active &= active - 1) {
                const int lane = std::countr_zero(active);
                listed[n_listed] = k + lane;
                values[n_listed++] = changes[lane];
            }
        });
        for (Index j = 0; j < size_; ++j) iterate_.move[j] += length * step_[j];
        add_curvature(step_, -length, dual_residual_);
        for (; n_listed > 0 && listed[n_listed - 1] >= n_rows_; --n_listed)
            add_kink(listed[n_listed - 1], values[n_listed - 1], dual_residual_);
        n_listed_ = n_listed;
        products_.accumulate(rows_of(listed, n_listed), n_listed, values, dual_residual_);
        if (!problem_.has_intercept) dual_residual_[size_ - 1] = 0;

        gap_ = gap.sum();
        set_objective(gap_at_start.sum(), gap_);
        for (Index k = n_rows_; k < count_; ++k)
            if (low_[k] * high_[k] == 0 || is_constraint(k)) discount_wall(k);
    }

    // Brings the Gram matrix of the active rows up to date, by their changes if that is less work.
    void update_gram() {
        Index n_entering = 0, n_active = 0, n_leaving = 0;
        for (Index at = 0; at < n_listed_; ++at) {
            const Index k = listed_[at];
            const bool inside = is_active(k);
            listed_[n_active] = k;
            n_active += inside;
            n_entering += inside & !in_gram_[k];
        }
        for (Index at = 0; at < n_active_; ++at) {
            const Index k = active_[at];
            const bool left = !is_active(k);
            active_[n_leaving] = k;
            n_leaving += left;
            in_gram_[k] = !left;
        }
        const bool afresh = n_entering + n_leaving >= n_active;
        if (afresh) {
            std::memset(gram_, 0, bytes(size_ * size_));
        } else {
            add_to_gram(active_, n_leaving, -1);
        }
        n_entering = 0;
        for (Index at = 0; at < n_active; ++at) {
            const Index k = active_[at] = listed_[at];
            listed_[n_entering] = k;
            n_entering += afresh | !in_gram_[k];
            in_gram_[k] = true;
        }
        add_to_gram(listed_, n_entering, 1);
        n_active_ = n_active;
    }

    void add_to_gram(const Index* pieces, Index count, double sign) {
        n_gram_rows_ += count;
        for (Index at = 0; at < count; ++at) values_[at] = job_.penalty[pieces[at]];
        products_.gram(rows_of(pieces, count), count, values_, sign, gram_);
    }

    const Index* rows_of(const Index* pieces, Index count) {
        if (!problem_.row) return pieces;
        for (Index at = 0; at < count; ++at) rows_[at] = problem_.row[pieces[at]];
        return rows_;
    }

    bool find_direction() {
        update_gram();
        // The first stage's wide active set shows the curvature that narrower ones may miss.
        if (is_first_stage_)
            for (Index at = 0; at < size_ * size_; ++at) prior_[at] = gram_[at] / row_width();
        for (Index j = 0; j < size_; ++j) {
            diagonal_[j] =
                problem_.curvature[j] + damping_share * proximal_weight_ * problem_.damping[j];
            step_[j] = dual_residual_[j];
        }
        const auto scaling = [&](Index k) { return is_active(k) ? rate_[k] : 0; };
        const auto entry = [&, per_width = 1 / row_width()](Index at) {
            return gram_[at] * per_width + proximal_weight_ * prior_[at];
        };
        if (!factor_normal_matrix(entry, scaling)) return false;
        solve_normal_equations();
        apply(step_, direction_);
        return true;
    }

    // The slope along the direction is piecewise linear and rising. This finds where it is about 0.
    double search_line(double decrement) const {
        const double bending = curvature_along(step_);
        double short_of = 0, past = infinity, slope_short = -decrement, slope_past = 0, length = 1;
        for (int trial = 0; trial < max_line_trials; ++trial) {
            Total gained, steepness;
            vectorised(count_, [&](Index k, auto like) {
                const auto at = [&](const double* from) { return load(from + k, like); };
                const auto direction = at(direction_), rate = at(rate_) * direction;
                const auto point = at(point_), low = at(low_), high = at(high_);
                const auto moved = point + length * rate, dual = clip(moved, low, high);
                gained.add((dual - clip(point, low, high)) * direction);
                steepness.add(only_if(dual == moved, rate * direction));
            });
            const double slope = gained.sum() + length * bending - decrement;
            if (std::fabs(slope) <= line_tolerance * decrement) break;
            (slope < 0 ? short_of : past) = length;
            (slope < 0 ? slope_short : slope_past) = slope;
            double next = length - slope / (steepness.sum() + bending);
            if (std::isinf(past)) {
                next = lesser(next, most_line_growth * length);
            } else if (!(next > short_of && next < past)) {
                double share = slope_short / (slope_short - slope_past);
                if (short_of > 0) share = clip(share, secant_margin, 1 - secant_margin);
                next = short_of + (past - short_of) * share;
            }
            length = next;
        }
        return length;
    }

    // A certificate charges the dual residual through the penalty's curvature. Where there is none,
    // it must be next to 0.
    bool is_stationary(double decrement) const {
        double cost = 0;
        for (Index j = 0; j < size_; ++j) {
            const double least = stationary_share * problem_.damping[j];
            const double curvature = problem_.curvature[j] > 0 ? problem_.curvature[j] : least;
            cost += dual_residual_[j] * dual_residual_[j] / curvature;
        }
        return cost <= target_gap() || decrement <= stall_depth * stall_depth * target_gap();
    }

    const MultipliersJob job_;
    double width_, proximal_weight_ = first_proximal_weight;
    Buffer<double> point_{count_}, rate_{count_}, direction_{count_}, values_{count_};
    Buffer<double> gram_{size_ * size_}, prior_{size_ * size_};
    Buffer<Index> active_{count_}, listed_{count_}, rows_{problem_.row ? count_ : 0};
    Buffer<bool> in_gram_{count_};
    Index n_listed_ = 0, n_active_ = 0, n_gram_rows_ = 0;
    bool is_first_stage_ = true;
};

Status multipliers(const Matrix& matrix, const Piecewise& problem, const MultipliersJob& job,
                   const Lapack& lapack, const Host& host, Iterate& iterate) {
    return Multipliers(matrix, problem, job, lapack, host, iterate).run();
}

}  // namespace
}  // namespace shuffleprox
