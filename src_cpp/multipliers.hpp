// The method of multipliers with semismooth Newton steps (as in Li, Sun and Toh 2018).
// Each stage smooths every kink over a zone of residuals about `width` wide,
//     a_k = clip(point_k),   point_k = (a_k of the stage before) + stiffness_k r_k / width,
// and minimises by Newton's method with a line search. Only the pieces inside their zone have
// curvature, so an iteration costs one product with A and a small Cholesky factorisation.
#pragma once

#include <bit>

#include "pieces.hpp"

namespace shuffleprox {
namespace {

class Multipliers : Pieces {
  public:
    Multipliers(const Matrix& matrix, const Lapack& lapack, NewtonJob& job)
        : Pieces(matrix, lapack, job),
          gram_(size_ * size_),
          prior_(size_ * size_),
          listed_(count_),
          values_(count_),
          in_gram_(count_ + lanes) {}

    NewtonStatus run() {
        if (job_.n_iterations == 0) apply(job_.move, shift_);
        advance(0, job_.n_iterations == 0);
        find_force();
        while (job_.n_iterations < job_.max_iterations) {
            ++job_.n_iterations;
            if (!find_direction()) return solver_failed;
            const double decrement = work_of_move();
            const double step = decrement > 0 ? search_line(decrement) : 0;
            advance(step, false);
            if (!std::isfinite(job_.gap + job_.decrease)) return stalled;
            if (is_unbounded()) return unbounded;
            adapt_drag(step);

            const bool is_last = job_.is_single_stage || job_.gap <= target_gap();
            if (!is_last && is_first_stage_ && step < 0.1 && job_.n_iterations <= 4) {
                widen_zone();
                continue;
            }
            // Only the interior-point method is precise enough to leave weights on their kinks.
            const bool can_finish = count_ == n_rows_;
            if (is_last && can_finish && is_balanced()) {
                find_force();  // afresh: a certificate would see the running sum's rounding errors
                if (is_balanced()) return solved;
            }
            const bool is_settled = decrement * greater(step, 0.3) < 0.1 * job_.gap;
            // With few rows left in the zone, Newton's method finds the last ones one at a time.
            const bool is_scarce = n_in_zone_ < 3 * size_ && kink_gap_ < 0.7 * job_.gap;
            job_.is_ending |= is_last || (is_settled && is_scarce);
            if (job_.is_ending && --job_.patience < 0) {
                const bool can_go_on =
                    is_scarce ? !is_settled && job_.patience >= -5 : job_.patience >= -20;
                if (!can_go_on || (!can_finish && decrement < 1e-4 * job_.gap)) return near_optimum;
            }
            if (is_settled && !is_last) {
                is_first_stage_ = false;
                job_.width /= 1.6;
                advance(0, true);
            }
        }
        return paused;
    }

  private:
    // Short steps mean that the zone misses curvature which lies just outside it.
    void adapt_drag(double step) {
        if (step < 0.3)
            job_.drag *= 1 / greater(step, 0.1);
        else if (step >= 0.9)
            job_.drag *= std::fabs(step - 1) < 0.05 ? 0.003 : 0.1;
        job_.drag = clip(job_.drag, job_.is_ending ? 1e-14 : 0.01, 1.0);
    }

    ALWAYS_INLINE bool in_zone(Index k) const {
        return low_[k] < point_[k] && point_[k] < high_[k];
    }

    // Moves along the direction, or starts a stage, and lists the rows that may have curvature.
    void advance(double step, bool new_stage) {
        const double per_width = 1 / job_.width;
        Total gap, risen;
        Index n_listed = 0;
        Index* const listed = listed_;
        double *const values = values_, *const shifts = shift_, *const points = point_;
        double* const duals = dual_;
        const double *offsets = offset_, *lows = low_, *highs = high_, *stiffness = stiffness_;
        const double* direction = direction_;
        vectorised(count_, [&](Index k, auto like) {
            const auto at = [&](const double* from) { return load(from + k, like); };
            const auto low = at(lows), high = at(highs), offset = at(offsets), before = at(duals);
            const auto moved = step * at(direction), shift = at(shifts) + moved;
            const auto residual = offset + shift, rate = at(stiffness) * per_width;
            const auto point = new_stage ? before + rate * residual : at(points) + rate * moved;
            const auto dual = clip(point, low, high);
            store(shifts + k, shift);
            store(points + k, point);
            store(duals + k, dual);
            gap.add(greater((high - dual) * residual, (low - dual) * residual));
            risen.add(rise(offset, shift, low, high));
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
        for (Index j = 0; j < size_; ++j) {
            job_.move[j] += step * move_[j];
            force_[j] -= job_.curvature[j] * step * move_[j];
        }
        set_decrease(risen.sum());
        job_.gap = gap.sum();
        kink_gap_ = 0;
        for (Index k = n_rows_; k < count_; ++k) {
            const double residual = offset_[k] + shift_[k], dual = dual_[k];
            const double own = greater((high_[k] - dual) * residual, (low_[k] - dual) * residual);
            // Crossing a bound costs about the force that holds the weight, not the wall's slope.
            const double cost = low_[k] * high_[k] == 0 ? std::fabs(dual * residual) : own;
            job_.gap += cost - own;
            kink_gap_ += cost;
        }

        n_listed_ = n_listed;
        while (n_listed_ > 0 && listed[n_listed_ - 1] >= n_rows_) --n_listed_;
        for (Index at = n_listed_; at < n_listed; ++at) force_[column(listed[at])] += values[at];
        accumulate(matrix_, listed, values, n_listed_, force_);
        if (!job_.has_intercept) force_[size_ - 1] = 0;
    }

    // Many kinks just outside a narrow zone, such as tied rows, cut every step short.
    void widen_zone() {
        const double wider = 4 * job_.width, change = 1 / wider - 1 / job_.width;
        for (Index k = 0; k < count_; ++k)
            point_[k] += change * stiffness_[k] * (offset_[k] + shift_[k]);
        job_.width = wider;
        advance(0, false);
    }

    // Brings the Gram matrix of the rows in their zone up to date, by their changes if that is less
    // work and the rows that leave do not dwarf those that stay.
    void update_gram() {
        Index n_entering = 0, n_zone = 0, n_leaving = 0;
        double staying = 0;
        for (Index at = 0; at < n_listed_; ++at) {
            const Index k = listed_[at];
            const bool inside = in_zone(k);
            listed_[n_zone] = k;
            n_zone += inside;
            n_entering += inside & !in_gram_[k];
            staying += only_if(inside, stiffness_[k]);
        }
        for (Index at = 0; at < n_in_zone_; ++at) {
            const Index k = zone_[at];
            const bool left = !in_zone(k);
            zone_[n_leaving] = k;
            n_leaving += left;
            in_gram_[k] = !left;
            removed_ += only_if(left, stiffness_[k]);
        }
        const bool afresh = n_entering + n_leaving >= n_zone || removed_ > 100 * staying;
        if (afresh) {
            std::memset(gram_, 0, bytes(size_ * size_));
            removed_ = 0;
        } else {
            gram(matrix_, zone_, n_leaving, stiffness_, -1, lapack_, gram_);
        }
        n_entering = 0;
        for (Index at = 0; at < n_zone; ++at) {
            const Index k = zone_[at] = listed_[at];
            listed_[n_entering] = k;
            n_entering += afresh | !in_gram_[k];
            in_gram_[k] = true;
        }
        gram(matrix_, listed_, n_entering, stiffness_, 1, lapack_, gram_);
        n_in_zone_ = n_zone;
    }

    bool find_direction() {
        update_gram();
        // The first stage's wide zone shows the curvature that later, narrower ones may miss.
        if (is_first_stage_)
            for (Index at = 0; at < size_ * size_; ++at) prior_[at] = gram_[at] / job_.width;
        for (Index j = 0; j < size_; ++j) {
            // A rare column may have no row in the zone, though its rows have kinks nearby.
            const bool is_missed = gram_[j * size_ + j] < 1e-3 * job_.width * job_.damping[j];
            const double share = is_missed ? lesser(100 * job_.drag, 1.0) : 3e-3 * job_.drag;
            diagonal_[j] = job_.curvature[j] + share * job_.damping[j];
            move_[j] = force_[j];
        }
        for (Index k = n_rows_; k < count_; ++k)
            if (in_zone(k)) diagonal_[column(k)] += stiffness_[k] / job_.width;
        const auto entry = [&](Index at) {
            return gram_[at] / job_.width + job_.drag * prior_[at];
        };
        if (!factor_normal_matrix(entry)) return false;
        solve_normal_equations();
        apply(move_, direction_);
        return true;
    }

    // The slope along the direction is piecewise linear and rising. This finds where it is about 0.
    double search_line(double decrement) const {
        double bending = 0;
        for (Index j = 0; j < size_; ++j) bending += job_.curvature[j] * move_[j] * move_[j];
        double short_of = 0, past = infinity, slope_short = -decrement, slope_past = 0, step = 1;
        for (int trial = 0; trial < 40; ++trial) {
            const double scale = step / job_.width;
            Total gained, steepness;
            vectorised(count_, [&](Index k, auto like) {
                const auto at = [&](const double* from) { return load(from + k, like); };
                const auto direction = at(direction_), pull = at(stiffness_) * direction;
                const auto point = at(point_), low = at(low_), high = at(high_);
                const auto moved = point + scale * pull, dual = clip(moved, low, high);
                gained.add((dual - clip(point, low, high)) * direction);
                steepness.add(only_if(dual == moved, pull * direction));
            });
            const double slope = gained.sum() + step * bending - decrement;
            if (std::fabs(slope) <= 0.02 * decrement) return step;
            (slope < 0 ? short_of : past) = step;
            (slope < 0 ? slope_short : slope_past) = slope;
            double next = step - slope / (steepness.sum() / job_.width + bending);
            if (std::isinf(past)) {
                if (step > 1e9) break;
                next = lesser(next, 10 * step);
            } else if (!(next > short_of && next < past)) {
                const double share = slope_short / (slope_short - slope_past);
                next =
                    short_of + (past - short_of) * (short_of > 0 ? clip(share, 0.2, 0.8) : share);
            }
            step = next;
        }
        return step;
    }

    // Whether what is left of the force is rounding error, or costs little given the curvature.
    bool is_balanced() const {
        Total mass;
        vectorised(n_rows_,
                   [&](Index k, auto like) { mass.add(magnitude(load(&dual_[k], like))); });
        const double noise = 1e-14 * (mass.sum() + job_.outside_mass);
        double cost = 0;
        for (Index j = 0; j < size_; ++j) {
            const double excess = std::fabs(force_[j]) - noise * job_.size[j];
            if (excess > 0) cost += excess * excess / job_.curvature[j];
        }
        return cost <= target_gap();
    }

    const double* const stiffness_ = field(piece_stiffness);
    double *const point_ = field(piece_scratch), *const shift_ = field(piece_scratch + 1);
    double* const direction_ = field(piece_scratch + 2);
    Index* const zone_ = reinterpret_cast<Index*>(field(piece_scratch + 3));
    Buffer<double> gram_, prior_;
    Buffer<Index> listed_;
    Buffer<double> values_;
    Buffer<bool> in_gram_;
    Index n_listed_ = 0, n_in_zone_ = 0;
    double removed_ = 0, kink_gap_ = 0;
    bool is_first_stage_ = true;
};

NewtonStatus multipliers(const Matrix& matrix, const Lapack& lapack, NewtonJob& job) {
    return Multipliers(matrix, lapack, job).run();
}

}  // namespace
}  // namespace shuffleprox
