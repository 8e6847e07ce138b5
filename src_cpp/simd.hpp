// Arithmetic that reads the same on one double and on a vector of them, and aligned storage.
#pragma once

#include <cmath>
#include <cstring>
#include <new>
#include <type_traits>
#include <xsimd/xsimd.hpp>

#include "kernels.hpp"

#ifdef _MSC_VER
#define ALWAYS_INLINE __forceinline
#else
#define ALWAYS_INLINE inline __attribute__((always_inline))
#endif

namespace shuffleprox {
namespace {

using Batch = xsimd::batch<double>;
constexpr Index lanes = Batch::size;
constexpr double infinity = HUGE_VAL;

constexpr Index padded(Index count) { return (count + lanes - 1) / lanes * lanes; }

ALWAYS_INLINE Batch widen(const double* from) { return Batch::load_unaligned(from); }
ALWAYS_INLINE Batch widen(const float* from) {
    // xsimd's converting load takes a detour through memory.
#if XSIMD_WITH_AVX512F
    return _mm512_maskz_cvtps_pd(0xff, _mm256_loadu_ps(from));
#elif XSIMD_WITH_AVX
    return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
    return Batch::load_unaligned(from);
#endif
}

// Loads as many values as `like` holds.
template <class T>
ALWAYS_INLINE double load(const T* from, double /*like*/) {
    return *from;
}
template <class T>
ALWAYS_INLINE Batch load(const T* from, Batch /*like*/) {
    return widen(from);
}
ALWAYS_INLINE void store(double* to, double value) { *to = value; }
ALWAYS_INLINE void store(double* to, Batch value) { value.store_unaligned(to); }

template <class V>
ALWAYS_INLINE void add_to(double* to, V value) {
    store(to, load(to, value) + value);
}

ALWAYS_INLINE Index lesser(Index a, Index b) { return a < b ? a : b; }
ALWAYS_INLINE Index greater(Index a, Index b) { return a > b ? a : b; }
ALWAYS_INLINE double lesser(double a, double b) { return a < b ? a : b; }
ALWAYS_INLINE double greater(double a, double b) { return a > b ? a : b; }
ALWAYS_INLINE Batch lesser(Batch a, Batch b) { return xsimd::min(a, b); }
ALWAYS_INLINE Batch greater(Batch a, Batch b) { return xsimd::max(a, b); }

ALWAYS_INLINE double magnitude(double value) { return std::fabs(value); }
ALWAYS_INLINE Batch magnitude(Batch value) { return xsimd::abs(value); }

// One bit for each value's condition.
ALWAYS_INLINE std::uint64_t bits(bool flag) { return flag; }
ALWAYS_INLINE std::uint64_t bits(Batch::batch_bool_type flags) { return flags.mask(); }

template <class V>
ALWAYS_INLINE V clip(V value, V low, V high) {
    return lesser(greater(value, low), high);
}

// Compilers turn the scalar form into branches, which data like ours mispredicts.
ALWAYS_INLINE double soft_threshold(double value, double threshold) {
    const double excess = std::fabs(value) - threshold;
    return std::copysign(0.5 * (excess + std::fabs(excess)), value);
}
ALWAYS_INLINE Batch soft_threshold(Batch value, Batch threshold) {
    return value - clip(value, -threshold, threshold);
}

// `condition ? value : 0` without a branch, for conditions as random as the data.
ALWAYS_INLINE double only_if(bool condition, double value) {
    std::uint64_t word;
    std::memcpy(&word, &value, sizeof word);
    word &= std::uint64_t{0} - condition;
    std::memcpy(&value, &word, sizeof word);
    return value;
}
ALWAYS_INLINE Batch only_if(Batch::batch_bool_type condition, Batch value) {
    return xsimd::select(condition, value, Batch(0.0));
}

ALWAYS_INLINE void prefetch(const void* address) {
#if defined(__GNUC__)
    __builtin_prefetch(address);
#elif XSIMD_WITH_SSE2
    _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T0);
#endif
}

template <class T>
ALWAYS_INLINE void exchange(T& a, T& b) {
    const T first = a;
    a = b;
    b = first;
}

// Zeroed storage on a cache-line boundary, with room for a last partial vector.
template <class T>
class Buffer {
  public:
    explicit Buffer(Index count) : Buffer(count, true) {}
    // Memory that is neither zeroed nor used costs nothing.
    Buffer(Index count, bool is_zeroed) : raw_(new char[padded(count) * sizeof(T) + line]) {
        if (is_zeroed) std::memset(raw_, 0, padded(count) * sizeof(T) + line);
        data_ = reinterpret_cast<T*>(raw_ + -reinterpret_cast<std::uintptr_t>(raw_) % line);
    }
    Buffer(const Buffer&) = delete;
    ~Buffer() { delete[] raw_; }
    operator T*() const { return data_; }

    void swap(Buffer& other) {
        exchange(raw_, other.raw_);
        exchange(data_, other.data_);
    }

  private:
    static constexpr std::uintptr_t line = 64;
    char* raw_;
    T* data_;
};

// The objects make(0), make(1) and so on, which need not be movable.
template <class T>
class Several {
  public:
    template <class Make>
    Several(Index count, Make make) : items_(count) {
        for (; count_ < count; ++count_) new (items_ + count_) T(make(count_));
    }
    ~Several() {
        while (count_) items_[--count_].~T();
    }
    T& operator[](Index k) const { return items_[k]; }

  private:
    Buffer<T> items_;
    Index count_ = 0;
};

// One value a column. Dense rows work in whole vectors, so they get a padded copy, which is
// written back at the end unless T is const. A null source stays null.
template <class T>
class Columns {
  public:
    template <class Rows>
    Columns(const Rows& rows, T* source)
        : source_(source),
          count_(Rows::is_dense && source ? rows.n_columns : 0),
          copy_(count_),
          data_(count_ ? copy_ : source) {
        if (count_) std::memcpy(copy_, source, count_ * sizeof(double));
    }
    ~Columns() {
        if constexpr (!std::is_const_v<T>)
            if (count_) std::memcpy(source_, copy_, count_ * sizeof(double));
    }
    operator T*() const { return data_; }

  private:
    T* source_;
    Index count_;
    Buffer<double> copy_;
    T* data_;
};

// Accumulates over vectors and single values alike.
struct Total {
    Batch vector{0.0};
    double scalar = 0;
    ALWAYS_INLINE void add(Batch value) { vector += value; }
    ALWAYS_INLINE void add(double value) { scalar += value; }
    ALWAYS_INLINE void raise(Batch value) { vector = greater(vector, value); }
    ALWAYS_INLINE void raise(double value) { scalar = greater(scalar, value); }
    double sum() const { return xsimd::reduce_add(vector) + scalar; }
    double largest() const { return greater(xsimd::reduce_max(vector), scalar); }
};

// Calls visit(k, like) over [0, count) in whole vectors, then in single values.
template <class Visit>
ALWAYS_INLINE void vectorised(Index count, Visit visit) {
    Index k = 0;
    for (; k + lanes <= count; k += lanes) visit(k, Batch(0.0));
    for (; k < count; ++k) visit(k, 0.0);
}

}  // namespace
}  // namespace shuffleprox
