// A hash of each row's stored entries, which is the same on every instruction set.
#pragma once

#include <cstring>

#include "simd.hpp"

namespace shuffleprox {
namespace {

ALWAYS_INLINE std::uint64_t hash_entry(Index column, double value) {
    std::uint64_t bits;
    std::memcpy(&bits, &value, sizeof bits);
    bits += static_cast<std::uint64_t>(column + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 32)) * 0xbf58476d1ce4e5b9;
    return bits ^ (bits >> 29);
}

template <class T>
void hash_rows_as(const Matrix& matrix, std::uint64_t* out) {
    const T* values = static_cast<const T*>(matrix.values);
    const auto at = [&](const void* array, Index k) -> Index {
        if (matrix.has_int64_indices) return static_cast<const std::int64_t*>(array)[k];
        return static_cast<const std::int32_t*>(array)[k];
    };
    for (Index i = 0; i < matrix.n_rows; ++i) {
        std::uint64_t sum = 0;
        if (matrix.indptr)
            for (Index k = at(matrix.indptr, i); k < at(matrix.indptr, i + 1); ++k)
                sum += hash_entry(at(matrix.indices, k), values[k]);
        else
            for (Index j = 0; j < matrix.n_columns; ++j)
                sum += hash_entry(j, values[i * matrix.n_columns + j]);
        out[i] = sum;
    }
}

void hash_rows(const Matrix& matrix, std::uint64_t* out) {
    if (matrix.is_float32) return hash_rows_as<float>(matrix, out);
    hash_rows_as<double>(matrix, out);
}

}  // namespace
}  // namespace shuffleprox
