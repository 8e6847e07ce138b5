// Dual coordinate ascent on the weights of proximal.hpp:
//     a_k <- clip(a_k + (x_k . w - y_k - softness_k a_k) / (q_k + softness_k)),
// where q_k is the sum of x_kj^2 / (l2 + damping_j).
// Settled pieces are set aside, as in Hsieh et al. (2008).
#pragma once

#include "loss.hpp"
#include "proximal.hpp"
#include "random.hpp"

namespace shuffleprox {
namespace {

// Nearly parallel rows undo each other's steps, and so keep gaining long after the rest have
// settled. They get extra visits for as long as those gain more than an average one.
template <class Item, class Rows, class Visit>
void revisit_hottest(const Rows& rows, Item* items, Index count, AscentJob& job, Visit visit) {
    double mean = 0;
    for (Index k = 0; k < count; ++k) mean += items[k].gain;
    mean /= static_cast<double>(count);
    for (int round = 0; round < max_sweeps && job.visits < job.max_visits; ++round) {
        Index n_hot = 0;
        for (Index k = 0; k < count; ++k)
            if (items[k].gain > (round ? 1 : hot_gain) * mean) exchange(items[k], items[n_hot++]);
        if (n_hot < 2) return;
        count = n_hot;
        for (Index k = 0; k < count; ++k) {
            look_ahead(rows, k, count, [&](Index at) { return items[at].row; });
            visit(items[k]);
        }
        job.visits += static_cast<double>(count);
    }
}

template <class Rows>
class DualAscent {
  public:
    DualAscent(const Rows& rows, const Pieces& given, const Penalty& penalty, AscentJob& job)
        : rows_(rows),
          given_(given),
          job_(job),
          model_(rows, penalty, job, 1),
          pieces_(given.count),
          n_active_(given.count),
          dual_lag_(job.average ? given.count : 0) {
        for (Index k = 0; k < n_active_; ++k)
            pieces_[k] = {given.row[k],
                          k,
                          given.y[k],
                          given.low[k],
                          given.high[k],
                          given.dual[k],
                          given.softness ? given.softness[k] : 0};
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
            const double gap = row_gap + model_.end_sweep();
            ++n_sweeps_;
            is_solved = gap <= job_.target_gap || n_active_ == 0;
            if (is_solved || job_.visits >= job_.max_visits) break;
            if (n_sweeps_ > 1)
                revisit_hottest<Piece>(rows_, pieces_, n_active_, job_, [&](Piece& piece) {
                    const auto row = rows_[piece.row];
                    ascend(piece, row, slope(piece, row));
                });
            model_.move_centre();
        }
        for (Index k = 0; k < n_active_; ++k) given_.dual[pieces_[k].id] = pieces_[k].dual;
        if (job_.average) take_averages();
        return is_solved ? solved : iteration_limit;
    }

  private:
    struct Piece {
        Index row, id;
        double y, low, high, dual, softness;
        double rate;  // 1 / q, found when the piece first moves
        double gain;  // twice what its last visit added to the dual objective, roughly
    };

    // Returns the pieces' gaps as they were at their visits. `margin` is the largest violation of
    // the sweep before: a piece that is settled by more than that is set aside.
    double sweep_once(double& margin) {
        double gap = 0, violation = 0;
        Index kept = 0;
        for (Index k = 0; k < n_active_; ++k) {
            const auto row =
                row_of_visit(rows_, k, n_active_, [&](Index at) { return pieces_[at].row; });
            Piece piece = pieces_[k];
            const double residual = slope(piece, row);
            const double room =
                only_if(residual > 0, piece.high) + only_if(residual <= 0, piece.low) - piece.dual;
            piece.gain = 0;
            if (room != 0) {
                gap += given_.softness
                           ? piece_gap(piece.dual, residual, piece.low, piece.high, piece.softness)
                           : room * residual;
                violation = greater(violation, std::fabs(residual));
                ascend(piece, row, residual);
            } else if (std::fabs(residual) > margin) {
                given_.dual[piece.id] = piece.dual;
                continue;
            }
            pieces_[kept++] = piece;
        }
        n_active_ = kept;
        margin = violation;
        return gap;
    }

    template <class Row>
    ALWAYS_INLINE double slope(const Piece& piece, const Row& row) const {
        return model_.predict(row, 0) - (piece.y + piece.softness * piece.dual);
    }

    template <class Row>
    ALWAYS_INLINE void ascend(Piece& piece, const Row& row, double residual) {
        if (piece.rate == 0) piece.rate = 1 / (model_.curvature(row, 0) + piece.softness);
        const double next = clip(piece.dual + residual * piece.rate, piece.low, piece.high);
        const double fall = piece.dual - next;
        piece.dual = next;
        if (job_.average) dual_lag_[piece.id] -= fall * static_cast<double>(n_sweeps_);
        piece.gain = -fall * residual;
        model_.move(row, 0, fall);
    }

    void take_averages() {
        const double count = static_cast<double>(n_sweeps_);
        for (Index k = 0; k < given_.count; ++k)
            given_.dual[k] =
                clip(given_.dual[k] - dual_lag_[k] / count, given_.low[k], given_.high[k]);
        model_.take_averages(count);
    }

    const Rows& rows_;
    const Pieces given_;
    AscentJob& job_;
    ProximalModel<Rows, false> model_;
    Buffer<Piece> pieces_;
    Index n_active_, n_sweeps_ = 0;
    Buffer<double> dual_lag_;  // the sum of each change times the number of sweeps before it
};

Status ascend(const Matrix& matrix, const Pieces& pieces, const Penalty& penalty, const Host& host,
              AscentJob& job) {
    Status status = solved;
    with_rows(matrix, [&]<class Rows>(const Rows& rows) {
        status = DualAscent<Rows>(rows, pieces, penalty, job).run(host);
    });
    return status;
}

}  // namespace
}  // namespace shuffleprox
