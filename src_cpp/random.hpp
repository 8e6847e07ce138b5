// Random numbers that are the same on every platform: SplitMix64 (Steele, Lea and Flood 2014).
#pragma once

#include "simd.hpp"

namespace shuffleprox {
namespace {

constexpr std::uint64_t golden_gamma = 0x9e3779b97f4a7c15;  // 2^64 over the golden ratio

class Random {
  public:
    explicit Random(std::uint64_t seed) : state_(mix(seed)) {}

    double uniform() { return static_cast<double>(static_cast<Index>(next() >> 11)) * 0x1p-53; }
    Index below(Index limit) { return static_cast<Index>(uniform() * static_cast<double>(limit)); }

    std::uint64_t next() { return mix(state_ += golden_gamma); }

  private:
    static std::uint64_t mix(std::uint64_t bits) {
        bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
        bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
        return bits ^ (bits >> 31);
    }

    std::uint64_t state_;
};

template <class T>
void permute(T* items, Index count, std::uint64_t seed) {
    Random random(seed);
    for (Index i = 1; i < count; ++i) {
        const Index other = random.below(i + 1);
        const T item = items[i];
        items[i] = items[other];
        items[other] = item;
    }
}

}  // namespace
}  // namespace shuffleprox
