// The model that dual ascent moves, inside a proximal-point loop. With dual sum v and centre c,
//     w_j = clip(soft(damping_j c_j - v_j, l1) / (l2 + damping_j)),
// where damping_j = max(proximal_weight variance_j - l2, 0). The centre follows w after each sweep.
#pragma once

#include "table.hpp"
#include "tuning.hpp"

namespace shuffleprox {
namespace {

template <class Rows, bool is_joint>
class ProximalModel {
  public:
    Table<Rows, is_joint> weights;
    double* const intercepts;

    ProximalModel(const Rows& rows, const Penalty& penalty, const AscentJob& job, Index n_outputs)
        : weights(rows, job.model, n_outputs),
          intercepts(job.model + rows.n_columns * n_outputs),
          penalty_(penalty),
          job_(job),
          width_(rows.n_columns),
          is_linear_(penalty.l1 == 0 && !penalty.low),
          freedom_(n_outputs),
          longest_(1 / greater(penalty.l2, least_curvature)),
          low_(rows, penalty.low),
          high_(rows, penalty.high),
          step_size_(width_),
          before_prox_(is_linear_ ? 0 : weights.pitch * n_outputs),
          points_(is_linear_ ? weights.data() : before_prox_),
          damped_(count_damped() * n_outputs, false),
          damped_intercepts_(n_outputs) {
        for (Index k = 0; k < n_outputs; ++k) freedom_[k] = 1 / job.proximal_weight[k];
        for (Index j = 0; j < width_; ++j) set_up_column(j);
        for (Index k = 0; k < n_outputs; ++k) {
            damped_intercepts_[k] = {width_, k, 1, intercepts[k]};
            intercepts[k] -= job.dual_sum[width_ * n_outputs + k] * intercept_step(k);
        }
    }

    template <class Row>
    ALWAYS_INLINE double predict(const Row& row, Index k) const {
        return weights.dot(row, k) + intercepts[k];
    }

    // The most that a unit of the row's dual value for output k moves its own prediction.
    template <class Row>
    ALWAYS_INLINE double curvature(const Row& row, Index k) const {
        const double norm =
            row.sum([step = steps(k)](Index j, auto x) { return x * step(j, x) * x; });
        return greater(norm + intercept_step(k), least_curvature);
    }

    // Follows a fall in that dual value.
    template <class Row>
    ALWAYS_INLINE void move(const Row& row, Index k, double fall) {
        intercepts[k] += fall * intercept_step(k);
        const auto step = steps(k);
        const Index first = weights.offset(0, k), by = weights.stride();
        double* point = points_ + first;
        if (is_linear_)
            return row.each(
                [=](Index j, auto x) { add_to(point + j * by, fall * x * step(j, x)); });
        row.each([&](Index j, auto x) {
            const auto size = step(j, x), moved = load(point + j * by, x) + fall * x * size;
            store(point + j * by, moved);
            apply_prox(j, first + j * by, moved, size);
        });
    }

    // Records the weights, and estimates what the centre's pull adds to the gap.
    double end_sweep() {
        double gap = 0, worst = 0, norm = 0;
        for (Index k = 0; k < weights.n_outputs && job_.has_intercept; ++k) {
            const double move = record(damped_intercepts_[k], intercepts[k]);
            gap += move * move * job_.proximal_weight[k];
        }
        for (Index k = 0; k < n_damped_; ++k) {
            Damped& damped = damped_[k];
            const double residual =
                damped.share / damped.step * record(damped, weights.data()[damped.at]);
            if (penalty_.l2 > 0) gap += 0.5 * residual * residual / penalty_.l2;
            worst = greater(worst, std::fabs(residual));
            norm += std::fabs(damped.weight);
        }
        return penalty_.l2 > 0 ? gap : gap + worst * norm;
    }

    void move_centre() {
        for (Index k = 0; k < n_damped_; ++k) {
            Damped& damped = damped_[k];
            points_[damped.at] += recentre(damped);
            if (!is_linear_) apply_prox(damped.column, damped.at, points_[damped.at], damped.step);
        }
        for (Index k = 0; k < weights.n_outputs && job_.has_intercept; ++k)
            intercepts[k] += recentre(damped_intercepts_[k]);
    }

    // Without curvature the iterates circle the optimum, and their mean lies much nearer to it
    // (as in the restarts of Applegate et al. 2021).
    void take_averages(double n_sweeps) {
        for (Index k = 0; k < n_damped_; ++k) {
            const Index j = damped_[k].column;
            const double mean = damped_[k].sum / n_sweeps;
            weights.data()[damped_[k].at] = low_ ? clip(mean, low_[j], high_[j]) : mean;
        }
        for (Index k = 0; k < weights.n_outputs; ++k)
            intercepts[k] = damped_intercepts_[k].sum / n_sweeps;
    }

  private:
    struct Damped {
        Index column, at;
        double share;  // damping / (l2 + damping)
        double centre, step, weight, sum;
    };

    ALWAYS_INLINE double intercept_step(Index k) const { return job_.has_intercept * freedom_[k]; }

    // Gives 1 / (l2 + damping_j) for output k. A single output has them all at hand.
    ALWAYS_INLINE auto steps(Index k) const {
        return [sizes = static_cast<const double*>(step_size_), freedom = freedom_[k],
                longest = longest_]<class V>(Index j, V like) {
            if constexpr (!is_joint) return load(sizes + j, like);
            return lesser(freedom * load(sizes + j, like), V(longest));
        };
    }

    template <class V>
    ALWAYS_INLINE void apply_prox(Index j, Index at, V point, V step) {
        V w = soft_threshold(point, penalty_.l1 * step);
        if (low_) w = clip(w, load(&low_[j], point), load(&high_[j], point));
        store(weights.data() + at, w);
    }

    Index count_damped() const {
        double most = 0;
        for (Index k = 0; k < weights.n_outputs; ++k) most = greater(most, job_.proximal_weight[k]);
        Index count = 0;
        for (Index j = 0; j < width_; ++j) count += most * job_.variance[j] > penalty_.l2;
        return count;
    }

    ALWAYS_INLINE void set_up_column(Index j) {
        const Index n_outputs = is_joint ? weights.n_outputs : 1;
        const double variance = job_.variance[j];
        const double curvature =
            is_joint ? variance : greater(job_.proximal_weight[0] * variance, penalty_.l2);
        const bool is_held = greater(variance, penalty_.l2) <= least_curvature;
        step_size_[j] = is_held ? 0 : 1 / greater(curvature, least_curvature);
        for (Index k = 0; k < n_outputs; ++k) {
            const Index at = weights.offset(j, k);
            const bool is_damped = !is_held && job_.proximal_weight[k] * variance > penalty_.l2;
            const double centre = weights.data()[at], step = steps(k)(j, 0.0);
            const double share = only_if(is_damped, 1 - penalty_.l2 * step);
            points_[at] = share * centre - job_.dual_sum[j * n_outputs + k] * step;
            if (!is_linear_) apply_prox(j, at, points_[at], step);
            if (is_damped) damped_[n_damped_++] = {j, at, share, centre, step};
        }
    }

    // Returns how far the weight is from its centre.
    static double record(Damped& damped, double weight) {
        damped.weight = weight;
        damped.sum += weight;
        return weight - damped.centre;
    }

    static double recentre(Damped& damped) {
        const double move = damped.share * (damped.weight - damped.centre);
        damped.centre = damped.weight;
        return move;
    }

    const Penalty penalty_;
    const AscentJob& job_;
    const Index width_;
    const bool is_linear_;
    Buffer<double> freedom_;  // one over each proximal weight
    const double longest_;    // step
    Columns<const double> low_, high_;
    Buffer<double> step_size_, before_prox_;
    double* const points_;
    Buffer<Damped> damped_, damped_intercepts_;
    Index n_damped_ = 0;
};

}  // namespace
}  // namespace shuffleprox
