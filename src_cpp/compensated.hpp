// Products with [X, 1] in about twice the precision of a double: each addition and multiplication
// also yields its own rounding error (Ogita, Rump and Oishi 2005). Any shift is ignored.
#pragma once

#include "rows.hpp"

namespace shuffleprox {
namespace {

// The unevaluated sum high + low.
template <class V>
struct Twofold {
    V high{0.0}, low{0.0};

    ALWAYS_INLINE void add(V term, V term_error = V(0.0)) {
        const V sum = high + term, taken = sum - high;
        low += ((high - (sum - taken)) + (term - taken)) + term_error;
        high = sum;
    }
};

template <class V>
ALWAYS_INLINE Twofold<V> exact_product(V a, V b) {
#if XSIMD_WITH_SSE2 && !XSIMD_WITH_AVX2 && !defined(__FMA__)
    // With no fused multiply-add, each factor is split in halves whose products are exact.
    const auto upper_half = [](V x) {
        const V spread = (0x1p27 + 1) * x;
        return spread - (spread - x);
    };
    const V a1 = upper_half(a), a2 = a - a1, b1 = upper_half(b), b2 = b - b1, product = a * b;
    return {product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2};
#else
    // The compiler would be free to fuse a plain product with the addition that follows it.
    const V product = xsimd::fma(a, b, V(0.0));
    return {product, xsimd::fma(a, b, -product)};
#endif
}

struct PreciseDot {
    Twofold<double> value;
    double size;  // the sum of the terms' sizes
};

template <class Rows>
ALWAYS_INLINE PreciseDot dot_precisely(const Rows& rows, Index i, const double* weights,
                                       double intercept) {
    using V = std::conditional_t<Rows::is_dense, Batch, double>;
    Twofold<V> sum;
    Total size;
    rows[i].each([&](Index j, V x) {
        const auto product = exact_product(x, load(weights + j, x));
        sum.add(product.high, product.low);
        size.add(magnitude(product.high));
    });
    double high[lanes], low[lanes];
    store(high, sum.high);
    store(low, sum.low);
    PreciseDot dot{{intercept, 0}, size.sum() + std::fabs(intercept)};
    for (Index lane = 0; lane < (Rows::is_dense ? lanes : 1); ++lane)
        dot.value.add(high[lane], low[lane]);
    return dot;
}

// Adds multiples of rows to a compensated sum; see SumLine.
template <class Rows>
class PreciseSum {
  public:
    PreciseSum(const Rows& rows, double* sum)
        : rows_(rows),
          sum_(sum),
          high_(rows, line(sum_high)),
          low_(rows, line(sum_low)),
          magnitude_(rows, line(sum_magnitude)),
          drift_(rows, line(sum_drift)) {}

    ALWAYS_INLINE void add(Index i, double factor) {
        if (factor == 0) return;
        const Lines columns{high_, low_, magnitude_, drift_};
        rows_[i].each([&]<class V>(Index j, V x) { columns.add(j, exact_product(x, V(factor))); });
        const Lines whole{line(sum_high), line(sum_low), line(sum_magnitude), line(sum_drift)};
        whole.add(rows_.n_columns, Twofold<double>{factor, 0});
    }

  private:
    struct Lines {
        double *high, *low, *size, *drift;

        template <class V>
        ALWAYS_INLINE void add(Index j, Twofold<V> term) const {
            Twofold<V> sum{load(high + j, term.high), load(low + j, term.high)};
            sum.add(term.high, term.low);
            add_to(size + j, magnitude(term.high));
            add_to(drift + j, magnitude(sum.low));
            // The high part takes what it can, so that the low one and its errors stay small.
            Twofold<V> tidy{sum.high, V(0.0)};
            tidy.add(sum.low);
            store(high + j, tidy.high);
            store(low + j, tidy.low);
        }
    };

    double* line(SumLine which) const { return sum_ + which * (rows_.n_columns + 1); }

    const Rows& rows_;
    double* sum_;
    Columns<double> high_, low_, magnitude_, drift_;
};

// As multiply(). `sizes` gets each row's |x| . |w| + |b|.
void multiply_precisely(const Matrix& matrix, const Index* chosen, Index count, const double* model,
                        double* out, double* sizes) {
    with_unshifted_rows(matrix, [&](const auto& rows) {
        const Columns<const double> weights(rows, model);
        for (Index k = 0; k < count; ++k) {
            const auto dot =
                dot_precisely(rows, chosen ? chosen[k] : k, weights, model[rows.n_columns]);
            out[k] = dot.value.high + dot.value.low;
            sizes[k] = dot.size;
        }
    });
}

// As accumulate(), into a compensated sum.
void accumulate_precisely(const Matrix& matrix, const Index* chosen, const double* factors,
                          Index count, double* sum) {
    with_unshifted_rows(matrix, [&](const auto& rows) {
        PreciseSum precise(rows, sum);
        for (Index k = 0; k < count; ++k) precise.add(chosen ? chosen[k] : k, factors[k]);
    });
}

}  // namespace
}  // namespace shuffleprox
