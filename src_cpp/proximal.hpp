// The model that dual ascent moves, inside a proximal-point loop. With dual sum v and centre c,
//     w_j = clip(soft(damping_j c_j - v_j, l1_j) / (l2_j + damping_j)),
// where damping_j = max(proximal_weight variance_j - l2_j, 0). After each sweep the constraints'
// multipliers take steps of their own (Hildreth 1957), and the centre follows w.
#pragma once

#include "loss.hpp"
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
          factor_(rows, penalty.factor),
          each_longest_(is_joint && penalty.factor ? width_ : 0),
          multiplier_sums_(job.constraints.lines.count * n_outputs),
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
        return greater(step_norm(row, k) + intercept_step(k), least_curvature);
    }

    // Follows a fall in that dual value.
    template <class Row>
    ALWAYS_INLINE void move(const Row& row, Index k, double fall) {
        intercepts[k] += fall * intercept_step(k);
        move_weights(row, k, fall);
    }

    // Records the weights, and estimates what the constraints and the centre's pull add to the gap.
    double end_sweep() {
        double gap = job_.constraints.lines.count ? hold_constraints() : 0, worst = 0, norm = 0;
        for (Index k = 0; k < weights.n_outputs && job_.has_intercept; ++k) {
            const double move = record(damped_intercepts_[k], intercepts[k]);
            gap += move * move * job_.proximal_weight[k];
        }
        for (Index k = 0; k < n_damped_; ++k) {
            Damped& damped = damped_[k];
            const double move = record(damped, weights.data()[damped.at]);
            const double residual = damped.share / damped.step * move;
            const double factor = weight_of(penalty_.factor, damped.column);
            if (factor == 0) {
                gap += residual * move;
            } else if (penalty_.l2 > 0) {
                gap += 0.5 * residual * residual / (factor * penalty_.l2);
            } else {
                worst = greater(worst, std::fabs(residual) / factor);
                norm += factor * std::fabs(damped.weight);
            }
        }
        return gap + worst * norm;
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
        for (Index at = 0; at < job_.constraints.lines.count * weights.n_outputs; ++at)
            job_.constraints.multipliers[at] = multiplier_sums_[at] / n_sweeps;
    }

  private:
    struct Damped {
        Index column, at;
        double share;  // damping / (l2 + damping)
        double centre, step, weight, sum;
    };

    ALWAYS_INLINE double intercept_step(Index k) const { return job_.has_intercept * freedom_[k]; }

    double l2(Index j) const { return penalty_.l2 * weight_of(penalty_.factor, j); }

    // Gives 1 / (l2_j + damping_j) for output k. A single output has them all at hand.
    ALWAYS_INLINE auto steps(Index k) const {
        const double* each = penalty_.factor ? static_cast<double*>(each_longest_) : nullptr;
        return [sizes = static_cast<const double*>(step_size_), freedom = freedom_[k],
                longest = longest_, each]<class V>(Index j, V like) {
            if constexpr (!is_joint) return load(sizes + j, like);
            return lesser(freedom * load(sizes + j, like),
                          each ? load(each + j, like) : V(longest));
        };
    }

    template <class Row>
    ALWAYS_INLINE double step_norm(const Row& row, Index k) const {
        return row.sum([step = steps(k)](Index j, auto x) { return x * step(j, x) * x; });
    }

    template <class Row>
    ALWAYS_INLINE void move_weights(const Row& row, Index k, double fall) {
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

    // Returns the constraints' gaps as they were at their last visits.
    double hold_constraints() {
        const auto [lines, low, high, multipliers] = job_.constraints;
        const Index n_outputs = weights.n_outputs, count = lines.count * n_outputs;
        double gap = 0;
        for (int pass = 0; pass < constraint_passes; ++pass) {
            gap = 0;
            for (Index at = 0; at < count; ++at) {
                const Index i = at / n_outputs, k = at % n_outputs, start = lines.start[i];
                const SparseRow<double, Index> line{lines.value + start, lines.index + start,
                                                    lines.start[i + 1] - start};
                const double norm = greater(step_norm(line, k), least_curvature);
                const double free = weights.dot(line, k) + norm * multipliers[at];
                const double next = (free - clip(free, low[i], high[i])) / norm;
                const double fall = multipliers[at] - next;
                gap += std::fabs(fall * norm * next);
                multipliers[at] = next;
                if (fall != 0) move_weights(line, k, fall);
            }
        }
        for (Index at = 0; at < count; ++at) multiplier_sums_[at] += multipliers[at];
        return gap;
    }

    template <class V>
    ALWAYS_INLINE void apply_prox(Index j, Index at, V point, V step) {
        if (factor_) step *= load(&factor_[j], point);
        V w = soft_threshold(point, penalty_.l1 * step);
        if (low_) w = clip(w, load(&low_[j], point), load(&high_[j], point));
        store(weights.data() + at, w);
    }

    Index count_damped() const {
        double most = 0;
        for (Index k = 0; k < weights.n_outputs; ++k) most = greater(most, job_.proximal_weight[k]);
        Index count = 0;
        for (Index j = 0; j < width_; ++j) count += most * job_.variance[j] > l2(j);
        return count;
    }

    ALWAYS_INLINE void set_up_column(Index j) {
        const Index n_outputs = is_joint ? weights.n_outputs : 1;
        const double variance = job_.variance[j], l2 = this->l2(j);
        if (is_joint && penalty_.factor) each_longest_[j] = 1 / greater(l2, least_curvature);
        const double curvature =
            is_joint ? variance : greater(job_.proximal_weight[0] * variance, l2);
        const bool is_held = greater(variance, l2) <= least_curvature;
        step_size_[j] = is_held ? 0 : 1 / greater(curvature, least_curvature);
        for (Index k = 0; k < n_outputs; ++k) {
            const Index at = weights.offset(j, k);
            const bool is_damped = !is_held && job_.proximal_weight[k] * variance > l2;
            const double centre = weights.data()[at], step = steps(k)(j, 0.0);
            const double share = only_if(is_damped, 1 - l2 * step);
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
    Columns<const double> low_, high_, factor_;
    Buffer<double> each_longest_, multiplier_sums_;
    Buffer<double> step_size_, before_prox_;
    double* const points_;
    Buffer<Damped> damped_, damped_intercepts_;
    Index n_damped_ = 0;
};

}  // namespace
}  // namespace shuffleprox
