// The duality gap of a model w and dual values a, as a sum of terms that are never negative:
//     rows:     loss_i(r_i) - (a_i r_i - epsilon |a_i|)
//     columns:  penalty_j(w_j) + conjugate_j(-v_j) + v_j w_j,   v = sum of a_i x_i.
// In this form neither an offset nor an outlier in y costs any precision.
#pragma once

#include "products.hpp"

namespace shuffleprox {
namespace {

constexpr Index max_tile = 256;

// Turns a tile's predictions into residuals and dual values, and adds up its part of the gap.
void scan_tile(const Targets targets, Index first, Index count, double* residuals, double* duals,
               ScanJob& job) {
    Total losses, gaps, mass, violators;
    const bool reset = job.reset_dual;
    vectorised(count, [&]<class V>(Index k, V like) {
        const RowLoss loss(targets, first + k, like);
        const V y = load(targets.y + first + k, like);
        const V residual = only_if(loss.weight > 0.0, load(residuals + k, like) - y);
        const V slope = loss.subgradient(residual), dual = reset ? slope : load(duals + k, like);
        store(residuals + k, residual);
        store(duals + k, dual);
        losses.add(slope * residual - loss.epsilon * magnitude(slope));
        gaps.add((slope - dual) * residual - loss.epsilon * (magnitude(slope) - magnitude(dual)));
        mass.add(magnitude(dual) + magnitude(slope));
        violators.add(only_if(magnitude(dual - slope) > 0.25 * (loss.high - loss.low), V(1.0)));
    });
    job.loss += losses.sum();
    job.row_gap += gaps.sum();
    job.mass += mass.sum();
    job.n_violators += static_cast<Index>(violators.sum());
}

template <class Rows>
void scan_rows(const Rows& rows, const Targets& targets, ScanJob& job) {
    const Index width = rows.n_columns, row_size = greater(rows.typical_size(), Index{1});
    const Columns<const double> weights(rows, job.model);
    // A tile is read twice, the second time from the cache.
    const Index tile = lesser(max_tile, padded(1 + 4096 / row_size));
    // Summing in stretches keeps rounding errors small when rows are sorted by label.
    const Index stretch = greater(max_tile, 16 * width / row_size) / tile * tile;
    const bool at_once = !Rows::is_dense && stretch >= rows.n_rows;
    const Buffer<double> partial(at_once ? 0 : width);
    double* sums = at_once ? job.dual_sum : partial;
    double spare_residuals[max_tile], spare_duals[max_tile];

    for (Index first = 0; first < rows.n_rows; first += tile) {
        const Index count = lesser(tile, rows.n_rows - first), done = first + count;
        double* residuals = job.residual ? job.residual + first : spare_residuals;
        double* duals = job.dual ? job.dual + first : spare_duals;
        multiply_rows(rows, first, count, weights, job.model[width], residuals);
        scan_tile(targets, first, count, residuals, duals, job);
        const auto row_at = [first](Index k) { return first + k; };
        job.dual_sum[width] += add_rows(rows, row_at, duals, count, sums);
        if (at_once || (done % stretch && done < rows.n_rows)) continue;
        for (Index j = 0; j < width; ++j) job.dual_sum[j] += partial[j];
        std::memset(partial, 0, width * sizeof(double));
    }
}

void scan(const Matrix& matrix, const Targets& targets, ScanJob& job) {
    with_rows(matrix, [&](const auto& rows) { scan_rows(rows, targets, job); });
}

// Without an L2 term the conjugate is finite only for small enough v, so the dual values are
// first scaled down by `dual_scale`. What is left of v_j within its rounding error is ignored.
void column_gap(const Penalty& penalty, ColumnGapJob& job) {
    const double l1 = penalty.l1, l2 = penalty.l2;
    const auto low = [&](Index j) { return penalty.low ? penalty.low[j] : -infinity; };
    const auto high = [&](Index j) { return penalty.high ? penalty.high[j] : infinity; };
    double scale = 1;
    if (l2 == 0)
        for (Index j = 0; j < job.n_columns; ++j) {
            const double excess = std::fabs(job.dual_sum[j]) - job.noise * job.size[j];
            if (excess > l1 && std::isinf(job.dual_sum[j] < 0 ? high(j) : low(j)))
                scale = lesser(scale, l1 / excess);
        }

    Total value, gap, size_of_terms;
    const double inverse_l2 = l2 == 0 ? 0 : 1 / l2;
    vectorised(job.n_columns, [&]<class V>(Index j, V like) {
        const V w = load(job.model + j, like), size = load(job.size + j, like);
        const V lowest = penalty.low ? load(penalty.low + j, like) : V(-infinity);
        const V highest = penalty.high ? load(penalty.high + j, like) : V(infinity);
        const V wanted = l2 * w + only_if(w > 0.0, V(l1)) - only_if(w < 0.0, V(l1));
        const V excess = -scale * load(job.dual_sum + j, like) - wanted;
        V force = wanted + soft_threshold(excess, job.noise * size);
        // The weight that this force would choose.
        V best = soft_threshold(force, V(l1)) * inverse_l2;
        if (l2 == 0) {
            // After the scaling, no force exceeds l1 in an open direction by more than rounding.
            force -= only_if(highest == infinity, greater(force - l1, like)) +
                     only_if(lowest == -infinity, lesser(force + l1, like));
            best = only_if(force > l1, only_if(highest < infinity, highest)) +
                   only_if(force < -l1, only_if(lowest > -infinity, lowest));
        }
        best = clip(best, lowest, highest);
        gap.add((force - 0.5 * l2 * (w + best)) * (best - w) -
                l1 * (magnitude(best) - magnitude(w)));
        value.add(l1 * magnitude(w) + 0.5 * l2 * w * w);
        size_of_terms.add(magnitude(w) * size);
    });
    job.dual_scale = scale;
    job.penalty = value.sum();
    job.gap = gap.sum();
    job.magnitude = size_of_terms.sum();
}

}  // namespace
}  // namespace shuffleprox
