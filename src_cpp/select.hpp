// Draws the working set: every row near its kink, and the others with a chance that falls with
// the square of their distance from it.
#pragma once

#include <bit>

#include "products.hpp"
#include "random.hpp"

namespace shuffleprox {
namespace {

constexpr Index pull_tile = 256;

template <class V>
ALWAYS_INLINE V pull_of(const RowLoss<V>& loss, const PullJob& job, Index i, V like) {
    const V residual = load(job.residual + i, like);
    V distance = loss.distance_to_kink(residual);
    if (job.keep_dual)
        distance = only_if(load(job.dual + i, like) == loss.subgradient(residual), distance);
    distance = (distance + job.blur) * (1 / job.unit);
    const V pull = loss.weight * load(job.norm + i, like) / (distance * distance);
    return only_if(loss.weight > 0.0, lesser(pull, V(1e38)));
}

// The histogram holds the count and the sum of the pulls for each binary exponent of a float32,
// and then the sums of norm * weight and of norm * |subgradient|.
void count_pulls(const Targets& given, Index n_rows, const PullJob& pulls, double* histogram) {
    const Targets targets = given;
    const PullJob job = pulls;
    Total by_weight, by_dual;
    double tile[pull_tile];
    for (Index first = 0; first < n_rows; first += pull_tile) {
        const Index count = lesser(pull_tile, n_rows - first);
        vectorised(count, [&]<class V>(Index k, V like) {
            const RowLoss loss(targets, first + k, like);
            const V norm = load(job.norm + first + k, like);
            store(tile + k, pull_of(loss, job, first + k, like));
            by_weight.add(norm * loss.weight);
            by_dual.add(norm * magnitude(loss.subgradient(load(job.residual + first + k, like))));
        });
        for (Index k = 0; k < count; ++k) {
            const auto word = std::bit_cast<std::uint32_t>(static_cast<float>(tile[k]));
            double* bin = histogram + 2 * (word >> 23 & 0xff);
            bin[0] += 1;
            bin[1] += tile[k];
        }
    }
    histogram[2 * n_pull_bins] += by_weight.sum();
    histogram[2 * n_pull_bins + 1] += by_dual.sum();
}

// Unless the dual values are kept, each becomes the slope of its row's loss with the kinks smoothed
// over `width`, as in a first stage of multipliers.hpp. Tied rows thus get fractional values.
// The changes are gathered in job.chance until that is needed.
void smooth_duals(const Matrix& matrix, const Targets targets, const PullJob pulls,
                  const SelectJob& job) {
    double* changes = job.chance;
    const double middle = targets.one_sided || targets.epsilon > 0 ? 0.5 : 0;
    std::uint64_t any = 0;
    vectorised(matrix.n_rows, [&]<class V>(Index i, V like) {
        const RowLoss loss(targets, i, like);
        const V dual = load(pulls.dual + i, like), rate = loss.weight * (1 / pulls.width);
        const V residual = load(pulls.residual + i, like);
        const V next =
            clip(middle * loss.high + rate * (residual - loss.epsilon), like, loss.high) +
            clip(middle * loss.low + rate * (residual + loss.epsilon), loss.low, like);
        store(pulls.dual + i, next);
        store(changes + i, next - dual);
        any |= bits(next != dual);
    });
    if (any) accumulate(matrix, nullptr, changes, matrix.n_rows, job.dual_sum);
}

Index select_rows(const Matrix& matrix, const Targets& given, const PullJob& ranking,
                  const SelectJob& selection) {
    const Targets targets = given;
    const PullJob pulls = ranking;
    const SelectJob job = selection;
    if (!pulls.keep_dual) smooth_duals(matrix, targets, pulls, job);
    Random random(job.seed);
    Index n_chosen = 0;
    // Systematic sampling: a row is drawn when the running sum of chances passes a whole number.
    // Each tile starts afresh, so that no period in the data lines up with the draws.
    double tile[pull_tile];
    for (Index first = 0; first < matrix.n_rows; first += pull_tile) {
        const Index count = lesser(pull_tile, matrix.n_rows - first);
        vectorised(count, [&]<class V>(Index k, V like) {
            const RowLoss loss(targets, first + k, like);
            const V least = job.by_weight * loss.weight +
                            job.by_dual * magnitude(load(pulls.dual + first + k, like));
            store(tile + k, lesser(greater(job.threshold * pull_of(loss, pulls, first + k, like),
                                           least * load(pulls.norm + first + k, like)),
                                   V(1.0)));
        });
        auto running = static_cast<Index>(random.uniform() * 0x1p40);
        for (Index k = 0; k < count; ++k) {
            const bool is_sure = !(tile[k] < 1) || (job.pinned && job.pinned[first + k]);
            const double chance = is_sure ? 1 : greater(tile[k], 0.0);
            job.chosen[n_chosen] = first + k;
            job.chance[n_chosen] = chance;
            running += static_cast<Index>(chance * 0x1p40);
            n_chosen += running >> 40;
            running &= (Index{1} << 40) - 1;
        }
    }
    return n_chosen;
}

}  // namespace
}  // namespace shuffleprox
