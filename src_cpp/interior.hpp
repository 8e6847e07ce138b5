// Mehrotra's (1992) predictor-corrector interior-point method: slower than the method of
// multipliers, but its number of iterations hardly depends on the problem.
// At the optimum r - softness (a - centre) = high_slack - low_slack, and each slack times the
// distance from a to its end of the interval is 0. The method drives those products down together.
#pragma once

#include "piecewise.hpp"

namespace shuffleprox {
namespace {

class InteriorPoint : NewtonMethod {
  public:
    InteriorPoint(const Matrix& matrix, const Piecewise& problem, const InteriorJob& job,
                  const Lapack& lapack, const Host& host, Iterate& iterate)
        : NewtonMethod(matrix, problem, lapack, host, iterate), job_(job), barrier_(job.barrier) {}

    Status run() {
        const Status status = start() ? iterate() : singular;
        // A piece on its kink keeps its room and loses its slack, and any other does the reverse
        // (El-Bakry, Tapia and Zhang 1994). That holds in any units.
        set_scaling();
        for (Index k = 0; k < count_; ++k)
            job_.is_active[k] = scaling_[k] > active_growth * earlier_scaling_[k];
        return status;
    }

  private:
    Status iterate() {
        double least_bound = infinity;
        for (Index n_idle = 0;;) {
            if (iterate_.n_iterations == 0 || complementarity_ > indicator_depth * target_gap())
                std::memcpy(earlier_scaling_, scaling_, bytes(count_));
            if (!take_step()) return singular;
            ++iterate_.n_iterations;
            measure();
            if (!std::isfinite(complementarity_ + objective_)) return stalled;
            if (is_unbounded()) return unbounded;
            const double error = infeasibility_ > most_infeasibility
                                     ? infinity
                                     : gap_ + std::fabs(residual_along(step_));
            // An exact fit needs no dual values to prove it, and may have none in the interior.
            const double bound = lesser(error, std::fabs(objective_) + objective_error_);
            if (greater(bound, complementarity_) <= target_gap()) return solved;
            if (complementarity_ <= stall_depth * target_gap() && error < infinity) return stalled;
            // On the way back inside the constraints, the objective rises.
            const bool is_early =
                problem_.most_variance && complementarity_ > early_gap * problem_.objective;
            n_idle = bound < least_bound || error == infinity || is_early ? 0 : n_idle + 1;
            least_bound = lesser(least_bound, bound);
            if (n_idle > max_idle_steps) return stalled;
            if (iterate_.n_iterations >= iterate_.max_iterations) return iteration_limit;
            if (host_.should_stop(host_.context)) return interrupted;
            if (!factor()) return singular;
        }
    }

    struct Lengths {
        double dual, primal;
    };

    template <class Visit>
    ALWAYS_INLINE void each_piece(Visit visit) const {
        vectorised(count_, [&](Index k, auto like) {
            visit(k, [k, like](const double* from) { return load(from + k, like); });
        });
    }

    // A start that is too near the boundary for the distance to go would crawl. The Newton
    // decrement measures that distance.
    bool start() {
        for (int attempt = 1;; ++attempt) {
            centre();
            measure();
            if (!factor() || !solve()) return false;
            const double excess = residual_along(step_) / complementarity_;
            if (!(excess > most_first_decrement) || attempt >= max_starts) return true;
            barrier_ *= lesser(excess, most_barrier_growth);
        }
    }

    // Puts each piece on the central path for its guessed residual.
    void centre() {
        for (Index k = 0; k < count_; ++k) {
            const double range = high_[k] - low_[k];
            const double at_low = barrier_ * job_.low_weight[k];
            const double at_high = barrier_ * job_.high_weight[k];
            const bool is_soft = softness_ && softness_[k] * range * range > at_low + at_high;
            const double best = is_soft ? centre_[k] + job_.guess[k] / softness_[k] : 0;
            const bool rising = is_soft ? 2 * best > low_[k] + high_[k] : job_.guess[k] > 0;
            const double near = rising ? at_high : at_low, far = (rising ? at_low : at_high) / near;
            double least;  // from the nearer end
            if (is_soft) {
                const double inside = rising ? high_[k] - best : best - low_[k];
                const double push = near / softness_[k];
                const double root = std::hypot(inside, 2 * std::sqrt(push));
                least = inside > 0 ? (inside + root) / 2 : 2 * push / (root - inside);
                least = lesser(least, range / 2);
            } else {
                const double work = lesser(std::fabs(job_.guess[k]) * range / near, 1e150);
                const double root = std::sqrt((work + far - 1) * (work + far - 1) + 4 * far);
                least = 2 * range / (work + far + 1 + root);
            }
            dual_[k] = rising ? high_[k] - least : low_[k] + least;
            above_[k] = rising ? range - least : least;
            below_[k] = rising ? least : range - least;
            low_slack_[k] = at_low / above_[k];
            high_slack_[k] = at_high / below_[k];
        }
    }

    void measure() {
        apply(iterate_.move, shift_);
        Total complementarity, gap, gap_at_start;
        each_piece([&](Index k, auto at) {
            const auto above = at(above_), below = at(below_), low = at(low_), high = at(high_);
            // Near an end of its interval, a dual value's distance from that end is the more
            // precise.
            const auto is_low = above < near_end * below, is_high = below < near_end * above;
            const auto dual = only_if(is_low, low + above) + only_if(is_high, high - below) +
                              only_if(!(is_low || is_high), at(dual_));
            store(dual_ + k, dual);
            complementarity.add(above * at(low_slack_) + below * at(high_slack_));
            const auto residual = at(offset_) + at(shift_);
            store(residual_ + k,
                  softness_ ? residual - at(softness_) * (dual - at(centre_)) : residual);
            gap.add(gap_at(k, dual, residual));
            gap_at_start.add(gap_at(k, dual, at(offset_)));
        });
        find_dual_residual();
        complementarity_ = complementarity.sum();
        barrier_ = complementarity_ / static_cast<double>(2 * count_);
        gap_ = gap.sum();
        set_objective(gap_at_start.sum(), gap_);
        for (Index k = n_rows_; k < count_; ++k)
            if (is_constraint(k)) discount_wall(k);
    }

    void set_scaling() {
        each_piece([&](Index k, auto at) {
            auto inverse = at(low_slack_) / at(above_) + at(high_slack_) / at(below_);
            if (softness_) inverse += at(softness_);
            store(scaling_ + k, 1.0 / inverse);
        });
    }

    // An equality is all kink, and its scaling would have no limit. It gets about that of an
    // inequality with its multiplier, and enough to outweigh the rows in its weakest column.
    void limit_constraints() {
        Total total;
        vectorised(n_rows_, [&](Index k, auto like) { total.add(load(&scaling_[k], like)); });
        if (iterate_.n_iterations == 0) first_scaling_ = rows_scaling_ = total.sum();
        rows_scaling_ = greater(rows_scaling_, total.sum());
        const double least =
            greater(first_contrast * first_scaling_, least_contrast * rows_scaling_);
        for (Index k = n_rows_; k < count_; ++k) {
            if (!is_constraint(k)) continue;
            const double most =
                clip(least_contrast * dual_[k] * dual_[k] / barrier_,
                     least * problem_.least_variance[k - n_rows_],
                     most_contrast * rows_scaling_ * problem_.most_variance[k - n_rows_]);
            scaling_[k] = lesser(scaling_[k], most);
        }
    }

    bool factor() {
        set_scaling();
        // Where the rows can be fitted exactly, their dual values use a sliver of their intervals.
        // A scaling that went by the intervals would drown the penalty in rounding error.
        const double most = job_.ample_scaling + job_.dual_room * job_.dual_room / barrier_;
        for (Index k = 0; k < n_rows_; ++k) scaling_[k] = lesser(scaling_[k], most);
        if (problem_.most_variance) limit_constraints();
        // The barrier alone would push the model without end along a flat direction.
        const double fall = barrier_ / job_.barrier;
        for (Index j = 0; j < size_; ++j)
            diagonal_[j] = problem_.curvature[j] + fall * job_.proximal_weight[j];
        if (host_.factor) {
            for (Index k = host_.n_scalings; k < count_; ++k) add_kink(k, scaling_[k], diagonal_);
            return !host_.factor(host_.context, scaling_, diagonal_);
        }
        std::memset(scratch_, 0, bytes(size_ * size_));
        products_.gram(problem_.row, n_rows_, scaling_, 1, scratch_);
        return factor_normal_matrix([&](Index at) { return scratch_[at]; },
                                    [&](Index k) { return scaling_[k]; });
    }

    // Solves  diagonal * step + A' change = dual residual,  change = scaling * (A step + push).
    bool solve() {
        const Index first = host_.n_pushes;
        for (Index k = first; k < count_; ++k) change_[k] = -scaling_[k] * push_[k];
        if (host_.solve) {
            std::memcpy(scratch_, dual_residual_, bytes(size_));
            for (Index k = first; k < count_; ++k) add_kink(k, change_[k], scratch_);
            if (host_.solve(host_.context, scratch_, push_, step_, change_)) return false;
            for (Index k = first; k < count_; ++k)
                change_[k] = dot(problem_.kinks, k - n_rows_, step_);
        } else {
            std::memcpy(step_, dual_residual_, bytes(size_));
            add_transposed(change_, step_);
            solve_normal_equations();
            apply(step_, change_);
        }
        for (Index k = first; k < count_; ++k) change_[k] = scaling_[k] * (change_[k] + push_[k]);
        return true;
    }

    // The Newton direction towards slacks of low_change_ and high_change_ where the dual values
    // stand now. Afterwards those arrays hold the slacks' changes.
    bool find_direction(Lengths& longest) {
        for (Index k = 0; k < count_; ++k)
            push_[k] = residual_[k] + low_change_[k] - high_change_[k];
        if (!solve()) return false;
        Total dual_rate, primal_rate;
        each_piece([&](Index k, auto at) {
            const auto up = at(change_) / at(above_), down = at(change_) / at(below_);
            const auto low = at(low_change_) - at(low_slack_) * (1.0 + up);
            const auto high = at(high_change_) - at(high_slack_) * (1.0 - down);
            store(low_change_ + k, low);
            store(high_change_ + k, high);
            dual_rate.raise(greater(down, -up));
            primal_rate.raise(-lesser(low / at(low_slack_), high / at(high_slack_)));
        });
        longest = {1 / std::fabs(dual_rate.largest()), 1 / std::fabs(primal_rate.largest())};
        return true;
    }

    bool take_step() {
        std::memset(low_change_, 0, bytes(count_));
        std::memset(high_change_, 0, bytes(count_));
        Lengths length;
        if (!find_direction(length)) return false;
        length = {lesser(length.dual, 1.0), lesser(length.primal, 1.0)};
        Total predicted;
        each_piece([&](Index, auto at) {
            const auto change = length.dual * at(change_);
            predicted.add(
                (at(above_) + change) * (at(low_slack_) + length.primal * at(low_change_)) +
                (at(below_) - change) * (at(high_slack_) + length.primal * at(high_change_)));
        });
        const double ratio = clip(predicted.sum() / complementarity_, 0.0, 1.0);
        const double barrier = barrier_ * ratio * ratio * ratio;
        const double trust = lesser(lesser(length.dual, length.primal) / trusted_predictor, 1.0);
        each_piece([&](Index k, auto at) {
            const auto change = trust * at(change_);
            store(low_change_ + k,
                  (barrier * at(job_.low_weight) - change * at(low_change_)) / at(above_));
            store(high_change_ + k,
                  (barrier * at(job_.high_weight) + change * at(high_change_)) / at(below_));
        });
        if (!find_direction(length)) return false;
        const double reach = 1 - greater(most_margin * ratio, least_margin);
        length = {lesser(reach * length.dual, 1.0), lesser(reach * length.primal, 1.0)};
        each_piece([&](Index k, auto at) {
            const auto change = length.dual * at(change_);
            add_to(dual_ + k, change);
            add_to(above_ + k, change);
            add_to(below_ + k, -change);
            add_to(low_slack_ + k, length.primal * at(low_change_));
            add_to(high_slack_ + k, length.primal * at(high_change_));
        });
        infeasibility_ *= 1 - length.dual;
        for (Index j = 0; j < size_; ++j) iterate_.move[j] += length.primal * step_[j];
        return true;
    }

    const InteriorJob job_;
    double barrier_, complementarity_ = 0;
    double first_scaling_ = 0, rows_scaling_ = 0;  // their sum at the start, and its most so far
    double infeasibility_ = 1;  // the share of the first dual residual that is left
    Buffer<double> above_{count_}, below_{count_};  // a - low and high - a
    Buffer<double> low_slack_{count_}, high_slack_{count_}, residual_{count_}, scaling_{count_};
    Buffer<double> push_{count_}, change_{count_}, low_change_{count_}, high_change_{count_};
    Buffer<double> earlier_scaling_{count_};
    Buffer<double> scratch_{host_.factor ? size_ : size_ * size_};
};

Status interior(const Matrix& matrix, const Piecewise& problem, const InteriorJob& job,
                const Lapack& lapack, const Host& host, Iterate& iterate) {
    return InteriorPoint(matrix, problem, job, lapack, host, iterate).run();
}

}  // namespace
}  // namespace shuffleprox
