// The duality gap of a model w and dual values a, as a sum of terms that are never negative:
//     rows:     loss_i(r_i) - (a_i r_i - epsilon |a_i| - softness_i a_i^2 / 2)
//     columns:  penalty_j(w_j) + conjugate_j(-v_j) + v_j w_j,   v = sum of a_i x_i.
// In this form an outlier in y costs no precision. docs/certificate.md has the proof.
#pragma once

#include <bit>

#include "compensated.hpp"
#include "products.hpp"

namespace shuffleprox {
namespace {

constexpr Index max_tile = 256, tile_entries = 4096;
constexpr double roundoff = 0x1p-53;

// Adds up RowTotals, a tile of rows at a time.
class RowScan {
  public:
    RowScan(const Targets& targets, ScanJob& job) : targets_(targets), job_(job) {}

    ~RowScan() {
        job_.totals.loss = loss_.high + loss_.low;
        job_.totals.gap = gap_.high + gap_.low;
    }

    double* residuals(Index first) { return job_.residual ? job_.residual + first : residuals_; }
    double* duals(Index first) { return job_.dual ? job_.dual + first : duals_; }

    // The tile's residuals are at hand, less y unless `has_y`.
    void add_tile(Index first, Index count, bool has_y) {
        const Targets targets = targets_;
        const bool resets = job_.takes_subgradients || !job_.dual;
        const double resolution = job_.resolution;
        std::uint8_t* const violated = job_.violated;
        double *const residuals = this->residuals(first), *const duals = this->duals(first);
        Total losses, gaps, mass, too_low{-infinity, -infinity}, too_high = too_low;
        Index n_violators = 0;
        vectorised(count, [&]<class V>(Index k, V like) {
            const RowLoss loss(targets, first + k, like);
            const V y = has_y ? like : load(targets.y + first + k, like);
            const V r = only_if(loss.weight > 0.0, load(residuals + k, like) - y);
            const V slope = loss.subgradient(r);
            const V given = resets ? slope : load(duals + k, like);
            const V dual = clip(only_if(given == given, given) + only_if(given != given, slope),
                                loss.low, loss.high);
            store(residuals + k, r);
            store(duals + k, dual);
            V gap = (slope - dual) * r - loss.epsilon * (magnitude(slope) - magnitude(dual));
            losses.add(slope * r - loss.epsilon * magnitude(slope));
            if (targets.softness > 0) {
                const V half = 0.5 * loss.softness();
                gap -= half * (slope - dual) * (slope + dual);
                losses.add(-half * slope * slope);
            }
            gaps.add(gap);
            mass.add(magnitude(dual));
            too_low.raise(loss.least_residual(dual) - r);
            too_high.raise(r - loss.most_residual(dual));
            for (auto left = bits(gap > resolution * loss.weight); left; left &= left - 1) {
                ++n_violators;
                if (violated) violated[first + k + std::countr_zero(left)] = 1;
            }
        });
        loss_.add(losses.sum());
        gap_.add(gaps.sum());
        RowTotals& totals = job_.totals;
        totals.mass += mass.sum();
        totals.n_violators += n_violators;
        totals.least_shift = greater(totals.least_shift, too_low.largest());
        totals.most_shift = lesser(totals.most_shift, -too_high.largest());
    }

  private:
    const Targets& targets_;
    ScanJob& job_;
    Twofold<double> loss_, gap_;
    double residuals_[max_tile], duals_[max_tile];
};

template <class Rows>
void scan_plainly(const Rows& rows, const Targets& targets, ScanJob& job) {
    const Index width = rows.n_columns, row_size = greater(rows.typical_size(), Index{1});
    const Columns<const double> weights(rows, job.model);
    // A tile is read twice, the second time from the cache.
    const Index tile = lesser(max_tile, padded(1 + tile_entries / row_size));
    // Sums are plain within a stretch of rows, which is long enough to outweigh its merging.
    const Index stretch = greater(max_tile, 16 * width / row_size) / tile * tile;
    const bool at_once = !Rows::is_dense && stretch >= rows.n_rows;
    const Buffer<double> partial(at_once ? 0 : width), errors(at_once ? 0 : width);
    double* sums = at_once ? job.dual_sum : partial;
    Twofold<double> total;
    RowScan scan(targets, job);
    for (Index first = 0; first < rows.n_rows; first += tile) {
        const Index count = lesser(tile, rows.n_rows - first), done = first + count;
        multiply_rows(rows, first, count, weights, job.model[width], scan.residuals(first));
        scan.add_tile(first, count, false);
        const auto row_at = [first](Index k) { return first + k; };
        total.add(add_rows(rows, row_at, scan.duals(first), count, sums));
        if (at_once || (done % stretch && done < rows.n_rows)) continue;
        vectorised(width, [&]<class V>(Index j, V like) {
            Twofold<V> sum{load(job.dual_sum + j, like), load(&errors[j], like)};
            sum.add(load(&partial[j], like));
            store(job.dual_sum + j, done < rows.n_rows ? sum.high : sum.high + sum.low);
            store(errors + j, sum.low);
            store(partial + j, like);
        });
    }
    job.dual_sum[width] = total.high + total.low;
    job.totals.depth = lesser(stretch, rows.n_rows) + 2;
}

template <class Rows>
void scan_precisely(const Rows& rows, const Targets& targets, ScanJob& job) {
    const Columns<const double> weights(rows, job.model);
    const double error_rate = std::pow(static_cast<double>(rows.n_columns + 16) * roundoff, 2);
    PreciseSum sum(rows, job.dual_sum);
    RowScan scan(targets, job);
    double sizes[max_tile];
    for (Index first = 0; first < rows.n_rows; first += max_tile) {
        const Index count = lesser(max_tile, rows.n_rows - first);
        double *residuals = scan.residuals(first), *duals = scan.duals(first);
        for (Index k = 0; k < count; ++k) {
            auto dot = dot_precisely(rows, first + k, weights, job.model[rows.n_columns]);
            dot.value.add(-targets.y[first + k]);
            residuals[k] = dot.value.high + dot.value.low;
            sizes[k] = dot.size;
        }
        scan.add_tile(first, count, true);
        for (Index k = 0; k < count; ++k) {
            const RowLoss loss(targets, first + k, 0.0);
            if (loss.weight == 0) continue;
            sum.add(first + k, duals[k]);
            const double doubt = error_rate * sizes[k] + 2 * roundoff * std::fabs(residuals[k]);
            const double slope = greater(loss.subgradient(residuals[k] + doubt),
                                         -loss.subgradient(residuals[k] - doubt));
            job.totals.exposure += greater(slope, std::fabs(duals[k])) * sizes[k];
        }
    }
}

void scan(const Matrix& matrix, const Targets& targets, ScanJob& job) {
    job.totals = {0, 0, 0, 0, 0, 0, -infinity, infinity};
    with_unshifted_rows(matrix, [&](const auto& rows) {
        if (job.is_compensated) return scan_precisely(rows, targets, job);
        scan_plainly(rows, targets, job);
    });
}

// Bounds the columns' terms for every v within its error. Without an L2 term, the conjugate is
// finite only for small enough v, so the dual values are first scaled down. A bound makes that
// needless, and is used if it is near enough to be the cheaper of the two.
void column_gap(const Penalty& penalty, ColumnGapJob& job) {
    constexpr double tiny = 0x1p-1000;
    const auto each_column = [&](auto visit) {
        vectorised(job.n_columns, [&]<class V>(Index j, V like) {
            const V v = load(job.dual_sum + j, like);
            visit(load(job.model + j, like), -v,
                  job.noise * load(job.size + j, like) + 8 * roundoff * magnitude(v),
                  penalty.low ? load(penalty.low + j, like) : V(-infinity),
                  penalty.high ? load(penalty.high + j, like) : V(infinity),
                  penalty.factor ? load(penalty.factor + j, like) : V(1.0));
        });
    };
    if (penalty.l2 == 0 || penalty.factor) {
        Total steepest;
        each_column([&]<class V>(V w, V slope, V error, V low, V high, V factor) {
            const auto is_open = [&](V room) { return !(penalty.l1 * factor * room <= job.loss); };
            V pull = greater(only_if(is_open(high - w), error + slope),
                             only_if(is_open(w - low), error - slope));
            if (penalty.factor)
                pull = only_if(penalty.l2 * factor == 0.0, pull / greater(factor, V(tiny)));
            steepest.raise(pull);
        });
        if (steepest.largest() > (1 - 4 * roundoff) * penalty.l1)
            job.dual_scale =
                lesser(job.dual_scale, (1 - 8 * roundoff) * penalty.l1 / steepest.largest());
    }

    const double usual_inverse = 1 / greater(penalty.l2, tiny);
    Total value, gap;
    each_column([&]<class V>(V w, V slope, V error, V low, V high, V factor) {
        const V l1 = penalty.l1 * factor, l2 = penalty.l2 * factor;
        const V inverse_l2 = penalty.factor ? 1.0 / greater(l2, V(tiny)) : V(usual_inverse);
        const auto best_at = [&](V at) {
            return clip(soft_threshold(job.dual_scale * at, l1) * inverse_l2, low, high);
        };
        // The term is convex in the slope, and its own slope is best - w.
        const V best = best_at(slope);
        const V term = (job.dual_scale * slope - 0.5 * l2 * (w + best)) * (best - w) -
                       l1 * (magnitude(best) - magnitude(w));
        const V reach = greater(best_at(slope + error) - w, w - best_at(slope - error));
        gap.add(term + error * reach);
        value.add((l1 + 0.5 * l2 * magnitude(w)) * magnitude(w) +
                  only_if(w < low || w > high, V(infinity)));
    });
    job.penalty = value.sum();
    job.gap = gap.sum();
}

}  // namespace
}  // namespace shuffleprox
