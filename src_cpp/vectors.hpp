// The arithmetic of one step of `minimize`. Each function says whether all the values were finite.
#pragma once

#include <cstdint>
#include <cstring>

namespace shuffleprox {

// Integers let the compiler check several values at once. Only a full exponent carries into the
// sign.
class FiniteCheck {
  public:
    double operator()(double value) {
        std::uint64_t word;
        std::memcpy(&word, &value, sizeof word);
        carries_ |= (word & 0x7FF0000000000000) + 0x0010000000000000;
        return value;
    }
    bool holds() const { return !(carries_ >> 63); }

  private:
    std::uint64_t carries_ = 0;
};

inline bool descend(const double* x, const double* slope, double step, double* out,
                    std::int64_t size) {
    FiniteCheck check;
    for (std::int64_t j = 0; j < size; ++j) out[j] = check(x[j] - step * slope[j]);
    return check.holds();
}

inline bool add_finite(const double* values, double* total, std::int64_t size) {
    FiniteCheck check;
    for (std::int64_t j = 0; j < size; ++j) total[j] += check(values[j]);
    return check.holds();
}

}  // namespace shuffleprox
