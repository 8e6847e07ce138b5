// The exact prox of every step on sparse rows, at the cost of the row's non-zeros.
// After Lipton and Elkan (2015), with bounds, a diagonal metric and sums of iterates.
//
// With growth P_t = prod (1 + step l2) and threshold B_t = l1 sum step P, a weight last written
// at time s as u = P_s w_s is, at time t,  clip(soft(u, B_t - B_s) / P_t).
// A column's rate is its metric times its penalty factor. Those with one rate form a level and
// share P and B, so a step costs as many operations as there are levels. With no L2 term, P is 1
// and the factor can multiply B instead.
#pragma once

#include <bit>

#include "loss.hpp"
#include "random.hpp"
#include "rows.hpp"

namespace shuffleprox {
namespace {

// Stored weights are rescaled before their growth can overflow.
constexpr double max_growth = 1e100;

class LazyWeights {
  public:
    template <class Rows>
    LazyWeights(const Rows& rows, const Penalty& penalty, const ShuffleJob& job)
        : penalty_(penalty),
          job_(job),
          n_columns_(rows.n_columns),
          columns_(n_columns_),
          rate_factor_(penalty.l2 > 0 ? penalty.factor : nullptr),
          threshold_factor_(penalty.l2 > 0 ? nullptr : penalty.factor),
          has_levels_(job.metric || rate_factor_),
          level_of_(has_levels_ ? n_columns_ : 0),
          written_at_(job.iterate_sum ? n_columns_ : 0),
          rates_(most_levels()),
          n_levels_(find_levels()),
          window_(lesser(job.n_steps, find_window(rows.typical_size()))),
          clocks_((window_ + 1) * n_levels_),
          tails_(job.iterate_sum ? (window_ + 1) * n_levels_ : 0) {
        open_window();
    }
    ~LazyWeights() { close_window(); }

    template <class Row>
    ALWAYS_INLINE double predict(const Row& row) const {
        const Clock* now = clocks_ + time_ * n_levels_;
        if (has_levels_ || penalty_.low)
            return row.sum([&](Index j, double x) { return x * weight(j, now[level(j)]); });
        return now->shrink * row.sum([&](Index j, double x) { return x * stored(j, *now); });
    }

    template <class Row>
    ALWAYS_INLINE void advance(const Row& row, double slope, double step) {
        if (slope != 0) {
            const Clock* clocks = clocks_ + time_ * n_levels_;
            const bool settle = penalty_.low || job_.iterate_sum;
            row.each([&](Index j, double x) {
                const Clock& now = clocks[level(j)];
                const double move = step * slope * metric(j) * x;
                if (settle) return step_and_settle(j, move, now, (&now)[n_levels_]);
                columns_[j] = {stored(j, now) - move * now.growth, now.threshold};
            });
        }
        if (++time_ == length_) {
            close_window();
            open_window();
        }
    }

  private:
    static constexpr Index n_exponents = 2048;     // of a double
    static constexpr Index most_clocks = 1 << 22;  // unless the columns take as much memory

    struct Column {
        double stored, threshold;
    };
    struct Clock {
        double growth, shrink, threshold;
    };
    // Sums over the window's later times. Summing backwards keeps the small terms.
    struct Tail {
        double shrink, threshold;
    };

    ALWAYS_INLINE Index level(Index j) const { return has_levels_ ? level_of_[j] : 0; }

    ALWAYS_INLINE double metric(Index j) const {
        return rate_factor_ ? weight_of(job_.metric, j) : rates_[level(j)];
    }

    ALWAYS_INLINE double scaled(Index j, double threshold) const {
        return threshold_factor_ ? threshold_factor_[j] * threshold : threshold;
    }

    ALWAYS_INLINE double stored(Index j, const Clock& now) const {
        return soft_threshold(columns_[j].stored, scaled(j, now.threshold - columns_[j].threshold));
    }

    ALWAYS_INLINE double bounded(Index j, double w) const {
        return penalty_.low ? clip(w, penalty_.low[j], penalty_.high[j]) : w;
    }

    ALWAYS_INLINE double weight(Index j, const Clock& now) const {
        return bounded(j, stored(j, now) * now.shrink);
    }

    // A step can leave the bounds, so its prox and clip cannot wait.
    void step_and_settle(Index j, double move, const Clock& now, const Clock& next) {
        if (job_.iterate_sum) add_idle_iterates(j);
        columns_[j] = {(weight(j, now) - move) * now.growth, now.threshold};
        const double w = weight(j, next);
        columns_[j] = {w * next.growth, next.threshold};
        if (job_.iterate_sum) {
            job_.iterate_sum[j] += w;
            written_at_[j] = time_ + 1;
        }
    }

    // An idle weight decays until it rests at the point of its bounds nearest 0.
    void add_idle_iterates(Index j) {
        const Index start = written_at_[j], own = level(j);
        const double rest = bounded(j, 0);
        const auto resting = [&](Index t) {
            return weight(j, clocks_[t * n_levels_ + own]) == rest;
        };
        Index last_moving = time_;
        if (resting(time_)) {
            last_moving = start;
            for (Index limit = resting(start) ? start : time_; limit - last_moving > 1;) {
                const Index middle = (last_moving + limit) / 2;
                (resting(middle) ? limit : last_moving) = middle;
            }
        }
        const Tail from = tails_[start * n_levels_ + own];
        const Tail to = tails_[last_moving * n_levels_ + own];
        const Column column = columns_[j];
        const double shrinks = from.shrink - to.shrink;
        const double lost = scaled(j, from.threshold - to.threshold - column.threshold * shrinks);
        job_.iterate_sum[j] += column.stored * shrinks - std::copysign(lost, column.stored) +
                               rest * static_cast<double>(time_ - last_moving);
    }

    // A metric alone holds powers of two.
    Index most_levels() const {
        return 1 + (rate_factor_ ? n_columns_ : lesser(n_columns_, n_exponents));
    }

    Index find_levels() {
        rates_[0] = 1;
        if (!has_levels_) return 1;
        const int n_bits = 1 + std::bit_width(static_cast<std::uint64_t>(most_levels()));
        const Index n_slots = Index{1} << n_bits;
        const Buffer<std::uint32_t> level_after(n_slots);  // a hash table
        std::uint32_t count = 0;
        for (Index j = 0; j < n_columns_; ++j) {
            const double rate = weight_of(job_.metric, j) * weight_of(rate_factor_, j);
            Index slot = std::bit_cast<std::uint64_t>(rate) * golden_gamma >> (64 - n_bits);
            while (level_after[slot] && rates_[level_after[slot] - 1] != rate)
                slot = (slot + 1) % n_slots;
            if (!level_after[slot]) {
                rates_[count] = rate;
                level_after[slot] = ++count;
            }
            level_of_[j] = level_after[slot] - 1;
        }
        return greater(Index{count}, Index{1});
    }

    // A window ends with a pass over the columns, which its steps must outweigh.
    Index find_window(Index row_size) const {
        const Index wanted = greater(Index{1024}, 8 * n_columns_ / row_size);
        return lesser(wanted, greater(most_clocks, 8 * n_columns_) / n_levels_);
    }

    void open_window() {
        const Index limit = lesser(window_, job_.n_steps - done_);
        if (limit == 0) return;
        for (Index j = 0; j < n_columns_; ++j) columns_[j] = {job_.model[j], 0};
        for (Index own = 0; own < n_levels_; ++own) clocks_[own] = {1, 1, 0};
        for (double largest = 1; length_ < limit && largest < max_growth; ++length_)
            for (Index own = 0; own < n_levels_; ++own) {
                const double step = job_.steps[done_ + length_] * rates_[own];
                const Clock now = clocks_[length_ * n_levels_ + own];
                const double growth = now.growth * (1 + step * penalty_.l2);
                clocks_[(length_ + 1) * n_levels_ + own] = {
                    growth, 1 / growth, now.threshold + penalty_.l1 * step * now.growth};
                largest = greater(largest, growth);
            }
        if (!job_.iterate_sum) return;
        std::memset(written_at_, 0, n_columns_ * sizeof(Index));
        for (Index own = 0; own < n_levels_; ++own) tails_[length_ * n_levels_ + own] = {0, 0};
        for (Index k = length_ * n_levels_; k-- > 0;) {
            const Clock next = clocks_[k + n_levels_];
            const Tail later = tails_[k + n_levels_];
            tails_[k] = {later.shrink + next.shrink,
                         later.threshold + next.threshold * next.shrink};
        }
    }

    void close_window() {
        if (length_ == 0) return;
        for (Index j = 0; j < n_columns_; ++j) {
            if (job_.iterate_sum) add_idle_iterates(j);
            job_.model[j] = weight(j, clocks_[time_ * n_levels_ + level(j)]);
        }
        done_ += time_;
        time_ = length_ = 0;
    }

    const Penalty penalty_;
    const ShuffleJob job_;
    const Index n_columns_;
    Buffer<Column> columns_;
    const double *const rate_factor_, *const threshold_factor_;
    const bool has_levels_;
    Buffer<std::uint32_t> level_of_;
    Buffer<Index> written_at_;
    Buffer<double> rates_;
    const Index n_levels_, window_;
    Buffer<Clock> clocks_;
    Buffer<Tail> tails_;
    Index done_ = 0, time_ = 0, length_ = 0;
};

}  // namespace
}  // namespace shuffleprox
