// One row's loss: the maximum over a in [low, high] of a r - epsilon |a| - softness a^2 / 2,
// where r = z - y.
#pragma once

#include "simd.hpp"
#include "tuning.hpp"

namespace shuffleprox {
namespace {

ALWAYS_INLINE double weight_of(const double* weights, Index i) { return weights ? weights[i] : 1; }

// How far a dual value's term falls short of the maximum over its interval. `residual` is the
// term's slope there.
template <class V>
ALWAYS_INLINE V piece_gap(V dual, V residual, V low, V high) {
    return greater((high - dual) * residual, (low - dual) * residual);
}
template <class V>
ALWAYS_INLINE V piece_gap(V dual, V residual, V low, V high, V softness) {
    const V rise = clip(residual / greater(softness, V(least_curvature)), low - dual, high - dual);
    return rise * (residual - 0.5 * softness * rise);
}

// V is double for row i, or Batch for the rows from i on.
template <class V>
struct RowLoss {
    V weight, low, high, epsilon;
    double unit_softness;  // for a weight of 1

    ALWAYS_INLINE RowLoss(const Targets& targets, Index i, V like)
        : weight(targets.weight ? load(targets.weight + i, like) : V(1.0)),
          low(weight * targets.low),
          high(weight * targets.high),
          epsilon(targets.epsilon),
          unit_softness(targets.softness) {
        if (targets.one_sided) {
            const V y = load(targets.y + i, like);
            low = only_if(y > 0.0, low);
            high = only_if(y < 0.0, high);
        }
    }

    ALWAYS_INLINE V softness() const { return only_if(weight > 0.0, unit_softness / weight); }

    ALWAYS_INLINE V subgradient(V residual) const {
        if (unit_softness > 0)
            return clip(soft_threshold(residual, epsilon) * (weight / unit_softness), low, high);
        return only_if(residual > epsilon, high) + only_if(residual < -epsilon, low);
    }

    // The residuals at which the nearest of low, 0 and high to `dual` is a subgradient.
    ALWAYS_INLINE V least_residual(V dual) const {
        return only_if(2.0 * dual > high, 2.0 * epsilon) - epsilon -
               only_if(2.0 * dual <= low + only_if(low == 0.0, high), V(infinity));
    }
    ALWAYS_INLINE V most_residual(V dual) const {
        return epsilon - only_if(2.0 * dual < low, 2.0 * epsilon) +
               only_if(2.0 * dual >= high + only_if(high == 0.0, low), V(infinity));
    }

    ALWAYS_INLINE V distance_to_kink(V residual) const {
        // All of the range in which a loss is curved counts as its kink.
        if (unit_softness > 0) residual -= softness() * subgradient(residual);
        return magnitude(magnitude(residual) - epsilon);
    }
};

}  // namespace
}  // namespace shuffleprox
