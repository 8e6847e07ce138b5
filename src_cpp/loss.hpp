// One row's loss: the maximum over a in [low, high] of a r - epsilon |a|, where r = z - y.
#pragma once

#include "simd.hpp"

namespace shuffleprox {
namespace {

ALWAYS_INLINE double weight_of(const double* weights, Index i) { return weights ? weights[i] : 1; }

// V is double for row i, or Batch for the rows from i on.
template <class V>
struct RowLoss {
    V weight, low, high, epsilon;

    ALWAYS_INLINE RowLoss(const Targets& targets, Index i, V like)
        : weight(targets.weight ? load(targets.weight + i, like) : V(1.0)),
          low(weight * targets.low),
          high(weight * targets.high),
          epsilon(targets.epsilon) {
        if (targets.one_sided) {
            const V y = load(targets.y + i, like);
            low = only_if(y > 0.0, low);
            high = only_if(y < 0.0, high);
        }
    }

    ALWAYS_INLINE V subgradient(V residual) const {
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
        return magnitude(magnitude(residual) - epsilon);
    }
};

}  // namespace
}  // namespace shuffleprox
