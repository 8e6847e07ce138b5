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
          factor_(rows, penalty.factor),
          low_(rows, penalty.low),
          high_(rows, penalty.high) {}

    template <class Row>
    ALWAYS_INLINE double predict(const Row& row) const {
        return dot(row, weights_);
    }

    template <class Row>
    ALWAYS_INLINE void advance(const Row& row, double slope, double step) {
        double *weights = weights_, *sums = sums_;
        const double *metric = metric_, *factor = factor_, *low = low_, *high = high_;
        const double l1 = l1_, l2 = l2_;
        const auto update = [=](Index j, Batch gradient) {
            const Batch steps = metric ? step * widen(metric + j) : Batch(step);
            Batch w = widen(weights + j) - steps * gradient;
            const Batch rates = factor ? steps * widen(factor + j) : steps;
            if (l1 != 0) w = soft_threshold(w, rates * l1);
            if (l2 != 0) w /= 1.0 + rates * l2;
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
    Columns<const double> metric_, factor_, low_, high_;
};

template <class Weights, class Rows>
void take_steps(const Rows& rows, const Targets targets, const Penalty& penalty,
                const ShuffleJob job) {
    Weights weights(rows, penalty, job);
    const Columns<const double> metric(rows, job.is_guarded ? job.metric : nullptr);
    double intercept = job.model[rows.n_columns], intercept_sum = 0;
    for (Index t = 0; t < job.n_steps; ++t) {
        const Index i = job.order[t], later = job.order[lesser(t + max_lookahead, job.n_steps - 1)];
        prefetch(targets.y + later);
        if (targets.weight) prefetch(targets.weight + later);
        const auto row =
            row_of_visit(rows, t, job.n_steps, [&](Index at) { return job.order[at]; });
        const RowLoss loss(targets, i, 0.0);
        const double residual = weights.predict(row) + (intercept - targets.y[i]);
        double slope = loss.subgradient(residual);
        // As a branch, this lets the processor start on the next row before this one's is known.
        if (slope != 0) {
            if (job.is_guarded) {
                const double norm = job.metric ? squared_norm(row, metric)
                                               : row.sum([](Index, auto x) { return x * x; });
                const double most = (std::fabs(residual) - loss.epsilon) /
                                    (job.steps[t] * (norm + job.intercept_metric));
                slope = clip(slope, -most, most);
            }
            weights.advance(row, slope, job.steps[t]);
            intercept -= job.steps[t] * job.intercept_metric * slope;
        } else {
            weights.advance(row, 0, job.steps[t]);
        }
        intercept_sum += intercept;
        if (job.slopes) job.slopes[t] = slope;
    }
    job.model[rows.n_columns] = intercept;
    if (job.iterate_sum) job.iterate_sum[rows.n_columns] += intercept_sum;
}

// The subgradient moves two classes: the row's own, and the first rival that most exceeds it.
// Here the model and the sum of the iterates hold one whole class after another.
template <class Weights, class Rows>
void take_joint_steps(const Rows& rows, const Labels labels, const Penalty& penalty,
                      const ShuffleJob job) {
    const Index size = rows.n_columns + 1;
    const Several<Weights> weights(labels.n_classes, [&](Index k) {
        ShuffleJob own = job;
        own.model += k * size;
        if (own.iterate_sum) own.iterate_sum += k * size;
        return Weights(rows, penalty, own);
    });
    double* const intercepts = job.model + rows.n_columns;
    for (Index t = 0; t < job.n_steps; ++t) {
        look_ahead(rows, t, job.n_steps, [&](Index at) { return job.order[at]; });
        const Index i = job.order[t], own = labels.code[i];
        const auto row = rows[i];
        const double weight = weight_of(labels.weight, i);
        Index top = own;
        double highest = weights[own].predict(row) + intercepts[own * size] - 1;
        for (Index k = 0; k < labels.n_classes && weight > 0; ++k) {
            if (k == own) continue;
            const double score = weights[k].predict(row) + intercepts[k * size];
            top = score > highest ? k : top;
            highest = greater(score, highest);
        }
        if (job.slopes) {
            job.slopes[t] = top == own ? 0 : weight;
            job.rivals[t] = static_cast<std::int32_t>(top);
        }
        for (Index k = 0; k < labels.n_classes; ++k) {
            const double slope = weight * ((k == top) - (k == own));
            weights[k].advance(row, slope, job.steps[t]);
            intercepts[k * size] -= job.steps[t] * job.intercept_metric * slope;
            if (job.iterate_sum) job.iterate_sum[k * size + size - 1] += intercepts[k * size];
        }
    }
}

// Calls visit(rows, tag), where the tag's type is the Weights class for the job.
template <class Visit>
void with_weights(const Matrix& matrix, const Penalty& penalty, const ShuffleJob& job,
                  Visit visit) {
    const bool shrinks_alike =
        penalty.l1 == 0 && !penalty.low && !penalty.factor && !job.metric && !job.iterate_sum;
    with_rows(matrix, [&]<class Rows>(const Rows& rows) {
        if (shrinks_alike) return visit(rows, std::type_identity<ScaledWeights>{});
        visit(rows, std::conditional<Rows::is_dense, EagerWeights, LazyWeights>{});
    });
}

void shuffle(const Matrix& matrix, const Targets& targets, const Penalty& penalty,
             const ShuffleJob& job) {
    with_weights(matrix, penalty, job, [&]<class Tag>(const auto& rows, Tag) {
        take_steps<typename Tag::type>(rows, targets, penalty, job);
    });
}

void shuffle_jointly(const Matrix& matrix, const Labels& labels, const Penalty& penalty,
                     const ShuffleJob& job) {
    with_weights(matrix, penalty, job, [&]<class Tag>(const auto& rows, Tag) {
        take_joint_steps<typename Tag::type>(rows, labels, penalty, job);
    });
}

}  // namespace
}  // namespace shuffleprox
