// Draws the working set: every row near its kink, and the others with a probability that falls with
// the square of their distance from it.
#pragma once

#include <bit>

#include "loss.hpp"
#include "random.hpp"

namespace shuffleprox {
namespace {

constexpr Index draw_tile = 256;
constexpr double largest_float = 1e38;

template <class V>
struct Rank {
    V size;        // weight * norm
    V tied_size;   // the same if the row is tied, and otherwise 0
    V importance;  // 0 if it is tied

    ALWAYS_INLINE Rank(const RowLoss<V>& loss, const Ranking& ranking, Index i, V like)
        : size(loss.weight * load(ranking.norm + i, like)) {
        const V distance = loss.distance_to_kink(load(ranking.residual + i, like));
        const V nearness = ranking.unit / distance;
        tied_size = only_if(distance <= ranking.resolution, size);
        importance = only_if(distance > ranking.resolution && size > 0.0,
                             lesser(size * nearness * nearness, V(largest_float)));
    }
};

// The bins are the binary exponents of a float32.
void count_importance(const Targets& given, Index n_rows, const Ranking& given_ranking,
                      double* histogram) {
    const Targets targets = given;
    const Ranking ranking = given_ranking;
    Total tied, tied_size, size, pull;
    double* tallies = histogram + 2 * n_importance_bins;
    double tile[draw_tile];
    for (Index first = 0; first < n_rows; first += draw_tile) {
        const Index count = lesser(draw_tile, n_rows - first);
        vectorised(count, [&]<class V>(Index k, V like) {
            const Index i = first + k;
            const RowLoss loss(targets, i, like);
            const Rank rank(loss, ranking, i, like);
            store(tile + k, rank.importance);
            tied.add(only_if(rank.tied_size > 0.0, V(1.0)));
            tied_size.add(rank.tied_size);
            size.add(rank.size);
            const V slope = loss.subgradient(load(ranking.residual + i, like));
            pull.add(load(ranking.norm + i, like) * magnitude(slope));
        });
        for (Index k = 0; k < count; ++k) {
            const auto word = std::bit_cast<std::uint32_t>(static_cast<float>(tile[k]));
            double* bin = histogram + 2 * (word >> 23 & 0xff);
            bin[0] += 1;
            bin[1] += tile[k];
        }
    }
    tallies[tally_tied] += tied.sum();
    tallies[tally_tied_size] += tied_size.sum();
    tallies[tally_size] += size.sum();
    tallies[tally_pull] += pull.sum();
}

// Sets each dual value to the slope of its row's loss with the kinks smoothed over `width`, as a
// single stage of multipliers.hpp does. Tied rows thus get fractional values. A curved loss has no
// kinks.
void smooth_duals(const Targets& given, Index n_rows, const double* residuals, double width,
                  double* duals, double* changes) {
    const Targets targets = given;
    const double middle = targets.one_sided || targets.epsilon > 0 ? 0.5 : 0;
    vectorised(n_rows, [&]<class V>(Index i, V like) {
        const RowLoss loss(targets, i, like);
        const V dual = load(duals + i, like), rate = loss.weight * (1 / width);
        const V residual = load(residuals + i, like);
        const V next =
            targets.softness > 0
                ? loss.subgradient(residual)
                : clip(middle * loss.high + rate * (residual - loss.epsilon), like, loss.high) +
                      clip(middle * loss.low + rate * (residual + loss.epsilon), loss.low, like);
        store(duals + i, next);
        store(changes + i, next - dual);
    });
}

// Systematic sampling: a row is drawn when the running sum of probabilities passes a whole number.
// Each tile starts afresh, so that no period in the data lines up with the draws.
Index draw(const Targets& given, Index n_rows, const Ranking& given_ranking, const DrawJob& odds) {
    const Targets targets = given;
    const Ranking ranking = given_ranking;
    const DrawJob job = odds;
    constexpr int fraction_bits = 40;
    constexpr Index one = Index{1} << fraction_bits;
    Random random(job.seed);
    Index n_chosen = 0;
    double tile[draw_tile];
    for (Index first = 0; first < n_rows; first += draw_tile) {
        const Index count = lesser(draw_tile, n_rows - first);
        vectorised(count, [&]<class V>(Index k, V like) {
            const Index i = first + k;
            const Rank rank(RowLoss(targets, i, like), ranking, i, like);
            const V pull = load(ranking.norm + i, like) * magnitude(load(job.dual + i, like));
            const V importance = only_if(rank.importance >= job.least_importance, rank.importance);
            store(tile + k, greater(job.per_importance * importance + job.per_tied * rank.tied_size,
                                    job.per_weight * rank.size + job.per_dual * pull));
        });
        Index running = random.below(one);
        const auto visit = [&](Index k) {
            const bool is_sure = !(tile[k] < 1) || (ranking.pinned && ranking.pinned[first + k]);
            const double probability = is_sure ? 1 : greater(tile[k], 0.0);
            job.chosen[n_chosen] = first + k;
            job.probability[n_chosen] = probability;
            running += static_cast<Index>(probability * static_cast<double>(one));
            n_chosen += running >> fraction_bits;
            running &= one - 1;
        };
        if (ranking.pinned || job.least_importance == 0)
            for (Index k = 0; k < count; ++k) visit(k);
        else  // few rows have any chance
            vectorised(count, [&](Index k, auto like) {
                for (auto left = bits(load(tile + k, like) != 0.0); left; left &= left - 1)
                    visit(k + std::countr_zero(left));
            });
    }
    return n_chosen;
}

}  // namespace
}  // namespace shuffleprox
