// Dual coordinate ascent inside a proximal-point loop. With v the sum of a_k x_k and centre c,
//     w_j = clip(soft(damping_j c_j - v_j, l1) / (l2_j + damping_j))
//     a_k <- clip(a_k + (x_k . w - y_k) / q_k),   q_k = sum of x_kj^2 / (l2_j + damping_j).
// Here damping_j = max(proximal_weight variance_j - l2, 0). The centre follows w after each sweep.
// Settled pieces are set aside, as in Hsieh et al. (2008).
#pragma once

#include "loss.hpp"
#include "random.hpp"
#include "rows.hpp"
#include "tuning.hpp"

namespace shuffleprox {
namespace {

template <class Rows>
class DualAscent {
  public:
    DualAscent(const Rows& rows, const Penalty& penalty, AscentJob& job)
        : rows_(rows),
          penalty_(penalty),
          job_(job),
          width_(rows.n_columns),
          is_linear_(penalty.l1 == 0 && !penalty.low),
          pieces_(job.n_pieces),
          n_active_(job.n_pieces),
          weights_(rows, job.model),
          low_(rows, penalty.low),
          high_(rows, penalty.high),
          step_size_(width_),
          before_prox_(is_linear_ ? 0 : width_),
          damped_(count_damped()),
          dual_lag_(job.average ? job.n_pieces : 0) {
        set_up_columns();
        for (Index k = 0; k < n_active_; ++k)
            pieces_[k] = {job.row[k], k, job.y[k], job.low[k], job.high[k], job.dual[k], 0, 0};
    }

    Status run(const Host& host) {
        Random random(job_.seed);
        double margin = infinity;
        bool is_solved = false;
        while (n_sweeps_ < max_sweeps) {
            if (host.should_stop(host.context)) return interrupted;
            permute<Piece>(pieces_, n_active_, random.next());
            job_.visits += static_cast<double>(n_active_);
            const double row_gap = sweep_once(margin);
            const double gap = row_gap + centre_gap();
            ++n_sweeps_;
            is_solved = gap <= job_.target_gap || n_active_ == 0;
            if (is_solved || job_.visits >= job_.max_visits) break;
            if (n_sweeps_ > 1) revisit_hottest();
            move_centre();
        }
        for (Index k = 0; k < n_active_; ++k) job_.dual[pieces_[k].id] = pieces_[k].dual;
        job_.model[width_] = intercept_.weight;
        if (job_.average) take_averages();
        return is_solved ? solved : iteration_limit;
    }

  private:
    struct Piece {
        Index row, id;
        double y, low, high, dual;
        double rate;  // 1 / q, found when the piece first moves
        double gain;  // twice what its last visit added to the dual objective, roughly
    };
    struct Damped {
        Index column;
        double share;  // damping / (l2 + damping)
        double centre, weight, sum;
    };

    bool is_damped(Index j) const { return job_.proximal_weight * job_.variance[j] > penalty_.l2; }
    double damping(Index j) const { return job_.proximal_weight * job_.variance[j] - penalty_.l2; }
    double* points() const { return is_linear_ ? static_cast<double*>(weights_) : before_prox_; }

    template <class V>
    ALWAYS_INLINE void apply_prox(Index j, V point) {
        V w = soft_threshold(point, penalty_.l1 * load(&step_size_[j], point));
        if (low_) w = clip(w, load(&low_[j], point), load(&high_[j], point));
        store(weights_ + j, w);
    }

    Index count_damped() const {
        Index count = 0;
        for (Index j = 0; j < width_; ++j) count += is_damped(j);
        return count;
    }

    void set_up_columns() {
        double* point = points();
        for (Index j = 0; j < width_; ++j) {
            const double centre = weights_[j];
            const double curvature = greater(job_.proximal_weight * job_.variance[j], penalty_.l2);
            step_size_[j] = curvature > least_curvature ? 1 / curvature : 0;
            const double share = only_if(is_damped(j), 1 - penalty_.l2 * step_size_[j]);
            point[j] = share * centre - job_.dual_sum[j] * step_size_[j];
            if (!is_linear_) apply_prox(j, point[j]);
            if (is_damped(j)) damped_[n_damped_++] = {j, share, centre, 0, 0};
        }
        const double centre = job_.model[width_];
        intercept_step_size_ = job_.has_intercept ? 1 / job_.proximal_weight : 0;
        intercept_ = {width_, 1, centre, centre - job_.dual_sum[width_] * intercept_step_size_, 0};
    }

    // Returns the pieces' gaps as they were at their visits. `margin` is the largest violation of
    // the sweep before: a piece that is settled by more than that is set aside.
    double sweep_once(double& margin) {
        double gap = 0, violation = 0;
        Index kept = 0;
        for (Index k = 0; k < n_active_; ++k) {
            look_ahead(rows_, k, n_active_, [&](Index at) { return pieces_[at].row; });
            Piece piece = pieces_[k];
            const auto row = rows_[piece.row];
            const double residual = dot(row, weights_) + (intercept_.weight - piece.y);
            const double room =
                only_if(residual > 0, piece.high) + only_if(residual <= 0, piece.low) - piece.dual;
            piece.gain = 0;
            if (room != 0) {
                gap += room * residual;
                violation = greater(violation, std::fabs(residual));
                ascend(piece, row, residual);
            } else if (std::fabs(residual) > margin) {
                job_.dual[piece.id] = piece.dual;
                continue;
            }
            pieces_[kept++] = piece;
        }
        n_active_ = kept;
        margin = violation;
        return gap;
    }

    // Nearly parallel rows undo each other's steps, and so keep gaining long after the rest have
    // settled. They get extra visits for as long as those gain more than an average one.
    void revisit_hottest() {
        double mean = 0;
        for (Index k = 0; k < n_active_; ++k) mean += pieces_[k].gain;
        mean /= static_cast<double>(n_active_);
        Index count = n_active_;
        for (int round = 0; round < max_sweeps && job_.visits < job_.max_visits; ++round) {
            Index n_hot = 0;
            for (Index k = 0; k < count; ++k) {
                if (!(pieces_[k].gain > (round ? 1 : hot_gain) * mean)) continue;
                const Piece piece = pieces_[k];
                pieces_[k] = pieces_[n_hot];
                pieces_[n_hot++] = piece;
            }
            if (n_hot < 2) return;
            count = n_hot;
            for (Index k = 0; k < count; ++k) {
                look_ahead(rows_, k, count, [&](Index at) { return pieces_[at].row; });
                Piece& piece = pieces_[k];
                const auto row = rows_[piece.row];
                ascend(piece, row, dot(row, weights_) + (intercept_.weight - piece.y));
            }
            job_.visits += static_cast<double>(count);
        }
    }

    template <class Row>
    ALWAYS_INLINE void ascend(Piece& piece, const Row& row, double residual) {
        const double* step_size = step_size_;
        if (piece.rate == 0)
            piece.rate =
                1 / greater(squared_norm(row, step_size) + intercept_step_size_, least_curvature);
        const double next = clip(piece.dual + residual * piece.rate, piece.low, piece.high);
        const double fall = piece.dual - next;
        piece.dual = next;
        if (job_.average) dual_lag_[piece.id] -= fall * static_cast<double>(n_sweeps_);
        piece.gain = -fall * residual;
        intercept_.weight += fall * intercept_step_size_;
        double* point = points();
        if (is_linear_)
            return row.each(
                [=](Index j, auto x) { add_to(point + j, fall * x * load(step_size + j, x)); });
        row.each([&](Index j, auto x) {
            const auto moved = load(point + j, x) + fall * x * load(step_size + j, x);
            store(point + j, moved);
            apply_prox(j, moved);
        });
    }

    // Records the weights after a sweep, and estimates what the centre's pull adds to the gap.
    double centre_gap() {
        intercept_.sum += intercept_.weight;
        double gap = std::fabs(intercept_.weight - intercept_.centre);
        gap = intercept_step_size_ > 0 ? gap * gap / intercept_step_size_ : 0;
        double worst = 0, norm = 0;
        for (Index k = 0; k < n_damped_; ++k) {
            Damped& damped = damped_[k];
            const Index j = damped.column;
            damped.weight = weights_[j];
            damped.sum += damped.weight;
            const double residual = damping(j) * (damped.weight - damped.centre);
            if (penalty_.l2 > 0) gap += 0.5 * residual * residual / penalty_.l2;
            worst = greater(worst, std::fabs(residual));
            norm += std::fabs(damped.weight);
        }
        return penalty_.l2 > 0 ? gap : gap + worst * norm;
    }

    // Without curvature the iterates circle the optimum, and their mean lies much nearer to it
    // (as in the restarts of Applegate et al. 2021).
    void take_averages() {
        const double count = static_cast<double>(n_sweeps_);
        for (Index k = 0; k < job_.n_pieces; ++k)
            job_.dual[k] = clip(job_.dual[k] - dual_lag_[k] / count, job_.low[k], job_.high[k]);
        for (Index k = 0; k < n_damped_; ++k) {
            const Index j = damped_[k].column;
            const double mean = damped_[k].sum / count;
            weights_[j] = low_ ? clip(mean, low_[j], high_[j]) : mean;
        }
        job_.model[width_] = intercept_.sum / count;
    }

    void move_centre() {
        double* point = points();
        for (Index k = 0; k < n_damped_; ++k) {
            const Index j = damped_[k].column;
            point[j] += recentre(damped_[k]);
            if (!is_linear_) apply_prox(j, point[j]);
        }
        intercept_.weight += recentre(intercept_);
    }

    static double recentre(Damped& damped) {
        const double move = damped.share * (damped.weight - damped.centre);
        damped.centre = damped.weight;
        return move;
    }

    const Rows& rows_;
    const Penalty penalty_;
    AscentJob& job_;
    const Index width_;
    const bool is_linear_;
    Buffer<Piece> pieces_;
    Index n_active_, n_damped_ = 0, n_sweeps_ = 0;
    Columns<double> weights_;
    Columns<const double> low_, high_;
    Buffer<double> step_size_, before_prox_;
    Buffer<Damped> damped_;
    Buffer<double> dual_lag_;  // the sum of each change times the number of sweeps before it
    Damped intercept_;
    double intercept_step_size_;
};

Status ascend(const Matrix& matrix, const Penalty& penalty, const Host& host, AscentJob& job) {
    Status status = solved;
    with_rows(matrix, [&]<class Rows>(const Rows& rows) {
        status = DualAscent<Rows>(rows, penalty, job).run(host);
    });
    return status;
}

}  // namespace
}  // namespace shuffleprox
