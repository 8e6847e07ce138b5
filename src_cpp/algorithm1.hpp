// Algorithm 1 of Liu and Zhou (ICML 2025): for each row of the given order,
//     w <- prox(w - step * subgradient).
// A `Weights` class holds w and decides when the prox's work is done.
#pragma once

#include "lazy_weights.hpp"
#include "loss.hpp"
#include "rows.hpp"

namespace shuffleprox {
namespace {

// A plain L2 penalty shrinks all weights alike, so w = stored / growth and the prox costs O(1).
class ScaledWeights {
  public:
    template <class Rows>
    ScaledWeights(const Rows& rows, const Penalty& penalty, const ShuffleJob& job)
        : stored_(rows, job.model), n_columns_(rows.n_columns), l2_(penalty.l2) {}
    ~ScaledWeights() { flush(); }

    template <class Row>
    ALWAYS_INLINE double predict(const Row& row) const {
        return dot(row, stored_) * (1 / growth_);
    }

    template <class Row>
    ALWAYS_INLINE void advance(const Row& row, double slope, double step) {
        if (slope != 0) add_row(row, -step * growth_ * slope, stored_);
        growth_ *= 1 + step * l2_;
        if (growth_ > max_growth) flush();
    }

  private:
    void flush() {
        if (growth_ == 1) return;
        for (Index j = 0; j < n_columns_; ++j) stored_[j] /= growth_;
        growth_ = 1;
    }

    Columns<double> stored_;
    Index n_columns_;
    double l2_, growth_ = 1;
};

// Dense rows touch every weight anyway, so each step applies the whole prox.
class EagerWeights {
  public:
    template <class Rows>
    EagerWeights(const Rows& rows, const Penalty& penalty, const ShuffleJob& job)
        : l1_(penalty.l1),
          l2_(penalty.l2),
          weights_(rows, job.model),
          sums_(rows, job.iterate_sum),
          metric_(rows, job.metric),
          l2_scale_(rows, penalty.l2_scale),
          low_(rows, penalty.low),
          high_(rows, penalty.high) {}

    template <class Row>
    ALWAYS_INLINE double predict(const Row& row) const {
        return dot(row, weights_);
    }

    template <class Row>
    ALWAYS_INLINE void advance(const Row& row, double slope, double step) {
        double *weights = weights_, *sums = sums_;
        const double *metric = metric_, *l2_scale = l2_scale_, *low = low_, *high = high_;
        const double l1 = l1_, l2 = l2_;
        const auto update = [=](Index j, Batch gradient) {
            const Batch steps = metric ? step * widen(metric + j) : Batch(step);
            Batch w = widen(weights + j) - steps * gradient;
            if (l1 != 0) w = soft_threshold(w, steps * l1);
            if (l2 != 0) w /= 1.0 + steps * (l2_scale ? l2 * widen(l2_scale + j) : Batch(l2));
            if (low) w = clip(w, widen(low + j), widen(high + j));
            store(weights + j, w);
            if (sums) add_to(sums + j, w);
        };
        if (slope != 0)
            row.each([=](Index j, Batch x) { update(j, slope * x); });
        else
            for (Index j = 0; j < row.size; j += lanes) update(j, Batch(0.0));
    }

  private:
    double l1_, l2_;
    Columns<double> weights_, sums_;
    Columns<const double> metric_, l2_scale_, low_, high_;
};

template <class Weights, class Rows>
void take_steps(const Rows& rows, const Targets targets, const Penalty& penalty,
                const ShuffleJob job) {
    Weights weights(rows, penalty, job);
    double intercept = job.model[rows.n_columns], intercept_sum = 0;
    for (Index t = 0; t < job.n_steps; ++t) {
        look_ahead(rows, t, job.n_steps, [&](Index at) {
            const Index later = job.order[at];
            prefetch(targets.y + later);
            if (targets.weight) prefetch(targets.weight + later);
            return later;
        });
        const Index i = job.order[t];
        const auto row = rows[i];
        const RowLoss loss(targets, i, 0.0);
        const double slope = loss.subgradient(weights.predict(row) + (intercept - targets.y[i]));
        // As a branch, this lets the processor start on the next row before this one's is known.
        if (slope != 0) {
            weights.advance(row, slope, job.steps[t]);
            intercept -= job.steps[t] * job.intercept_metric * slope;
        } else {
            weights.advance(row, 0, job.steps[t]);
        }
        intercept_sum += intercept;
    }
    job.model[rows.n_columns] = intercept;
    if (job.iterate_sum) job.iterate_sum[rows.n_columns] += intercept_sum;
}

void shuffle(const Matrix& matrix, const Targets& targets, const Penalty& penalty,
             const ShuffleJob& job) {
    const bool shrinks_alike =
        penalty.l1 == 0 && !penalty.low && !penalty.l2_scale && !job.metric && !job.iterate_sum;
    with_rows(matrix, [&]<class Rows>(const Rows& rows) {
        using General = std::conditional_t<Rows::is_dense, EagerWeights, LazyWeights>;
        if (shrinks_alike) return take_steps<ScaledWeights>(rows, targets, penalty, job);
        take_steps<General>(rows, targets, penalty, job);
    });
}

}  // namespace
}  // namespace shuffleprox
