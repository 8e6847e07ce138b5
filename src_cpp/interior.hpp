// Mehrotra's (1992) predictor-corrector interior-point method: slower than the method of
// multipliers, but its number of iterations hardly depends on the problem.
// At the optimum r = high_slack - low_slack, and each slack times the distance from the dual value
// to its end of the interval is 0. The method drives those products down together.
#pragma once

#include "pieces.hpp"

namespace shuffleprox {
namespace {

class InteriorPoint : Pieces {
  public:
    InteriorPoint(const Matrix& matrix, const Lapack& lapack, NewtonJob& job)
        : Pieces(matrix, lapack, job),
          shift_(count_),
          conductance_(count_),
          push_(count_),
          change_(count_),
          low_change_(count_),
          high_change_(count_),
          scratch_(job.external ? size_ : size_ * size_) {}

    NewtonStatus run() {
        if (job_.n_iterations == 0) centre();
        for (int n_restarts = 0; job_.n_iterations < job_.max_iterations;) {
            const double mismatch = measure();
            if (!std::isfinite(job_.gap + job_.decrease)) return stalled;
            if (is_unbounded()) return unbounded;
            job_.width = job_.gap / static_cast<double>(2 * count_);
            if (job_.n_iterations > 0) {
                if (fits_exactly() || (job_.gap + mismatch <= target_gap() && make_feasible()))
                    return count_ == n_rows_ || land_on_kinks() ? solved : solver_failed;
                if (job_.gap <= 1e-8 * target_gap()) return stalled;
            }
            set_conductance();
            if (!factor()) return solver_failed;
            if (job_.n_iterations == 0 && n_restarts++ < 4 && widen_start()) continue;
            if (!iterate()) return solver_failed;
            ++job_.n_iterations;
        }
        return paused;
    }

  private:
    struct Steps {
        double dual, primal;
    };

    // An exact fit needs no dual values to prove it, and may have none in the interior.
    bool fits_exactly() const {
        const double left = job_.objective - job_.decrease + 1e-15 * job_.objective;
        return greater(job_.gap, left) <= job_.least_gap;
    }

    // Puts each piece on the central path for its residual.
    void centre() {
        apply(job_.move, shift_);
        for (Index k = 0; k < count_; ++k) {
            const double range = high_[k] - low_[k], residual = offset_[k] + shift_[k];
            const double ratio = lesser(std::fabs(residual) * range / (2 * job_.width), 1e150);
            const double least = range / (1 + ratio + std::sqrt(1 + ratio * ratio));
            const bool rising = residual > 0;
            dual_[k] = rising ? high_[k] - least : low_[k] + least;
            above_[k] = rising ? range - least : least;
            below_[k] = rising ? least : range - least;
            low_slack_[k] = job_.width / above_[k];
            high_slack_[k] = job_.width / below_[k];
        }
    }

    // A start that is too near the boundary for the distance to go would crawl. The Newton
    // decrement measures that distance.
    bool widen_start() {
        std::memset(push_, 0, bytes(count_));
        if (!solve()) return false;
        const double excess = work_of_move() / job_.gap;
        if (!(excess > 4)) return false;
        job_.width *= lesser(excess, 1e4);
        centre();
        return true;
    }

    // Sets the gap, and returns an estimate of what the equations' errors add to it.
    double measure() {
        apply(job_.move, shift_);
        // Near an end of its interval, a dual value's distance from that end is the more precise.
        vectorised(count_, [&](Index k, auto like) {
            const auto at = [&](const double* from) { return load(from + k, like); };
            const auto is_low = at(above_) < 1e-3 * at(below_),
                       is_high = at(below_) < 1e-3 * at(above_);
            store(dual_ + k, only_if(is_low, at(low_) + at(above_)) +
                                 only_if(is_high, at(high_) - at(below_)) +
                                 only_if(!(is_low || is_high), at(dual_)));
        });
        find_force();
        Total gap, risen, mismatch;
        vectorised(count_, [&](Index k, auto like) {
            const auto at = [&](const double* from) { return load(from + k, like); };
            gap.add(at(above_) * at(low_slack_) + at(below_) * at(high_slack_));
            risen.add(rise(at(offset_), at(shift_), at(low_), at(high_)));
            const auto error = at(offset_) + at(shift_) - at(high_slack_) + at(low_slack_);
            mismatch.add(magnitude(error) * lesser(at(above_), at(below_)));
        });
        job_.gap = gap.sum();
        set_decrease(risen.sum());
        return mismatch.sum() + std::fabs(work_of_move());
    }

    // When the rows can be fitted exactly, their dual values use a sliver of their intervals.
    // Conductances that went by the intervals would then drown the penalty in rounding error.
    double dual_scale() const {
        if (!job_.has_penalty) return infinity;
        Total largest;
        vectorised(n_rows_,
                   [&](Index k, auto like) { largest.raise(magnitude(load(dual_ + k, like))); });
        return 10 * greater(largest.largest(), job_.gap / job_.unit);
    }

    double least_curvature() const {
        double least = infinity;
        for (Index j = 0; j + 1 < size_; ++j)
            least = lesser(least, job_.curvature[j] / (job_.size[j] * job_.size[j]));
        return greater(least, job_.width / (job_.unit * job_.unit));
    }

    void set_conductance() {
        vectorised(count_, [&](Index k, auto like) {
            const auto at = [&](const double* from) { return load(from + k, like); };
            store(conductance_ + k,
                  1.0 / (at(low_slack_) / at(above_) + at(high_slack_) / at(below_)));
        });
        const double scale = dual_scale();
        const double most =
            lesser(scale * scale / job_.width, job_.most_contrast * least_curvature());
        for (Index k = 0; k < n_rows_; ++k) conductance_[k] = lesser(conductance_[k], most);
    }

    bool factor() {
        for (Index j = 0; j < size_; ++j)
            diagonal_[j] = job_.curvature[j] + job_.width * job_.drag * job_.damping[j];
        for (Index k = n_rows_; k < count_; ++k) diagonal_[column(k)] += conductance_[k];
        if (job_.external)
            return !job_.external->factor(job_.external->context, conductance_, diagonal_);
        std::memset(scratch_, 0, bytes(size_ * size_));
        gram(matrix_, nullptr, n_rows_, conductance_, 1, lapack_, scratch_);
        return factor_normal_matrix([&](Index at) { return scratch_[at]; });
    }

    // Solves  diagonal * move + A' change = force,  change = conductance * (A move + push).
    bool solve() {
        const Index first = job_.external ? n_rows_ : 0;
        for (Index k = first; k < count_; ++k) change_[k] = -conductance_[k] * push_[k];
        if (job_.external) {
            std::memcpy(scratch_, force_, bytes(size_));
            for (Index k = first; k < count_; ++k) scratch_[column(k)] += change_[k];
            if (job_.external->solve(job_.external->context, scratch_, push_, move_, change_))
                return false;
            for (Index k = first; k < count_; ++k) change_[k] = move_[column(k)];
        } else {
            std::memcpy(move_, force_, bytes(size_));
            add_transposed(change_, move_);
            solve_normal_equations();
            apply(move_, change_);
        }
        for (Index k = first; k < count_; ++k)
            change_[k] = conductance_[k] * (change_[k] + push_[k]);
        return true;
    }

    // The Newton direction towards slacks of low_change_ and high_change_ where the dual values
    // stand now. Afterwards those arrays hold the slacks' changes.
    bool find_direction(Steps& longest) {
        for (Index k = 0; k < count_; ++k)
            push_[k] = offset_[k] + shift_[k] + low_change_[k] - high_change_[k];
        if (!solve()) return false;
        Total dual_rate, primal_rate;
        vectorised(count_, [&](Index k, auto like) {
            const auto at = [&](const double* from) { return load(from + k, like); };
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

    bool iterate() {
        std::memset(low_change_, 0, bytes(count_));
        std::memset(high_change_, 0, bytes(count_));
        Steps steps;
        if (!find_direction(steps)) return false;
        steps = {lesser(steps.dual, 1.0), lesser(steps.primal, 1.0)};
        Total predicted;
        vectorised(count_, [&](Index k, auto like) {
            const auto at = [&](const double* from) { return load(from + k, like); };
            const auto change = steps.dual * at(change_);
            predicted.add(
                (at(above_) + change) * (at(low_slack_) + steps.primal * at(low_change_)) +
                (at(below_) - change) * (at(high_slack_) + steps.primal * at(high_change_)));
        });
        const double ratio = clip(predicted.sum() / job_.gap, 0.0, 1.0);
        const double barrier = job_.width * greater(ratio * ratio * ratio, 1e-4);
        // After a short predictor step the second-order term is mostly extrapolation.
        const double trust = lesser(4 * lesser(steps.dual, steps.primal), 1.0);
        vectorised(count_, [&](Index k, auto like) {
            const auto at = [&](const double* from) { return load(from + k, like); };
            const auto change = trust * at(change_);
            store(low_change_ + k, (barrier - change * at(low_change_)) / at(above_));
            store(high_change_ + k, (barrier + change * at(high_change_)) / at(below_));
        });
        if (!find_direction(steps)) return false;
        const double reach = 1 - clip(0.1 * ratio, 1e-3, 0.02);
        steps = {lesser(reach * steps.dual, 1.0), lesser(reach * steps.primal, 1.0)};
        // Curvature ties the two sides together, so unequal steps would leave them unbalanced.
        double bending = 0;
        for (Index j = 0; j < size_; ++j) bending += job_.curvature[j] * move_[j] * move_[j];
        if (bending > 0.01 * job_.gap) steps.dual = steps.primal = lesser(steps.dual, steps.primal);
        move_dual(steps.dual);
        for (Index k = 0; k < count_; ++k) low_slack_[k] += steps.primal * low_change_[k];
        for (Index k = 0; k < count_; ++k) high_slack_[k] += steps.primal * high_change_[k];
        for (Index j = 0; j < size_; ++j) job_.move[j] += steps.primal * move_[j];
        return true;
    }

    void move_dual(double step) {
        vectorised(count_, [&](Index k, auto like) {
            const auto change = step * load(&change_[k], like);
            add_to(dual_ + k, change);
            add_to(above_ + k, change);
            add_to(below_ + k, -change);
        });
    }

    // A certificate needs the forces balanced to rounding. Each piece absorbs what is left in
    // proportion to its room, which is a far better conditioned system than Newton's.
    bool make_feasible() {
        const double scale = dual_scale();
        for (Index k = 0; k < count_; ++k) {
            const double room = lesser(above_[k], below_[k]);
            conductance_[k] =
                (k < n_rows_ ? lesser(room, scale) : room * job_.size[column(k)]) / job_.unit;
            push_[k] = 0;
        }
        if (!factor()) return false;
        for (int round = 0; round < 2; ++round) {
            if (!solve()) return false;
            for (Index k = 0; k < count_; ++k)
                if (!(change_[k] > -0.9 * above_[k] && change_[k] < 0.9 * below_[k])) return false;
            move_dual(1);
            find_force();
        }
        return true;
    }

    // Weights that belong on a kink are still a barrier's width from it, and moving them there
    // would move the rows. One full step with no barrier moves both together, if it gains.
    bool land_on_kinks() {
        set_conductance();
        for (Index k = 0; k < count_; ++k) push_[k] = offset_[k] + shift_[k];
        if (!factor() || !solve()) return false;
        const double before = job_.decrease;
        // Such a weight shows itself by losing most of its distance (El-Bakry, Tapia and Zhang
        // 1994).
        for (Index k = n_rows_; k < count_; ++k)
            field(piece_stiffness)[k] =
                std::fabs(push_[k] + move_[column(k)]) <= 0.25 * std::fabs(push_[k]);
        for (Index j = 0; j < size_; ++j) job_.move[j] += move_[j];
        apply(job_.move, shift_);
        double risen = 0;
        for (Index k = 0; k < count_; ++k) risen += rise(offset_[k], shift_[k], low_[k], high_[k]);
        set_decrease(risen);
        if (!(job_.decrease >= before))
            for (Index j = 0; j < size_; ++j) job_.move[j] -= move_[j];
        return true;
    }

    double *const above_ = field(piece_scratch), *const below_ = field(piece_scratch + 1);
    double* const low_slack_ = field(piece_scratch + 2);
    double* const high_slack_ = field(piece_scratch + 3);
    Buffer<double> shift_, conductance_, push_, change_, low_change_, high_change_, scratch_;
};

NewtonStatus interior(const Matrix& matrix, const Lapack& lapack, NewtonJob& job) {
    return InteriorPoint(matrix, lapack, job).run();
}

}  // namespace
}  // namespace shuffleprox
