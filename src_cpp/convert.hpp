// Checks a CSR matrix, and copies rows from one layout to another.
#pragma once

#include <bit>

#include "rows.hpp"

namespace shuffleprox {
namespace {

template <class I>
CsrStatus check_csr_indices(const Matrix& matrix, Index n_stored) {
    const I* starts = static_cast<const I*>(matrix.indptr);
    const I* columns = static_cast<const I*>(matrix.indices);
    const Index n_rows = matrix.n_rows;
    if (starts[0] < 0 || starts[n_rows] > n_stored) return csr_bad_indptr;
    for (Index i = 0; i < n_rows; ++i)
        if (starts[i] > starts[i + 1]) return csr_bad_indptr;

    const Index first = starts[0], last = starts[n_rows];
    if (first == last) return csr_valid;
    I least = columns[first], most = least;
    Index descents = 0;
    for (Index k = first + 1; k < last; ++k) {
        least = columns[k] < least ? columns[k] : least;
        most = columns[k] > most ? columns[k] : most;
        descents += columns[k] <= columns[k - 1];
    }
    if (least < 0 || most >= matrix.n_columns) return csr_bad_index;
    for (Index i = 1; i < n_rows; ++i)
        if (first < starts[i] && starts[i] < starts[i + 1])
            descents -= columns[starts[i]] <= columns[starts[i] - 1];
    if (descents == 0) return csr_valid;

    // Unsorted rows are fine as they are; only a repeated column needs a copy. But a copy is
    // cheaper than this search if the entries are fewer than the columns.
    if (last - first < matrix.n_columns) return csr_may_repeat;
    Buffer<I> last_seen_in(matrix.n_columns);
    for (Index i = 0; i < n_rows; ++i)
        for (Index k = starts[i]; k < starts[i + 1]; ++k) {
            if (last_seen_in[columns[k]] == i + 1) return csr_may_repeat;
            last_seen_in[columns[k]] = static_cast<I>(i + 1);
        }
    return csr_valid;
}

void mark_columns(const Matrix& matrix, std::uint8_t* is_used) {
    with_sparse_rows<false>(matrix, [&](const auto& rows) {
        for (Index i = 0; i < rows.n_rows; ++i)
            rows[i].each([=](Index j, double) { is_used[j] = 1; });
    });
}

CsrStatus check_csr(const Matrix& matrix, Index n_stored) {
    if (matrix.has_int64_indices) return check_csr_indices<std::int64_t>(matrix, n_stored);
    return check_csr_indices<std::int32_t>(matrix, n_stored);
}

template <class T>
Index compress_as(const Matrix& matrix, Index capacity, T* values, std::int32_t* indices,
                  std::int32_t* indptr) {
    const DenseRows<T, false> rows(matrix);
    Index size = indptr[0];
    for (Index i = 0; i < rows.n_rows; ++i) {
        if (size + rows.n_columns > capacity) return i;
        const auto row = rows[i];
        std::uint64_t non_zero = 0;
        row.each([&](Index j, Batch x) {
            non_zero |= (x != Batch(0.0)).mask() << (j % 64);
            if ((j + lanes) % 64 && j + lanes < rows.n_columns) return;
            for (; non_zero; non_zero &= non_zero - 1) {
                const Index column = j / 64 * 64 + std::countr_zero(non_zero);
                indices[size] = static_cast<std::int32_t>(column);
                values[size++] = row.values[column];
            }
        });
        indptr[i + 1] = static_cast<std::int32_t>(size);
    }
    return rows.n_rows;
}

// Appends dense rows to a CSR matrix that holds indptr[0] entries. Returns how many rows fitted.
Index compress(const Matrix& matrix, Index capacity, void* values, std::int32_t* indices,
               std::int32_t* indptr) {
    if (matrix.is_float32)
        return compress_as(matrix, capacity, static_cast<float*>(values), indices, indptr);
    return compress_as(matrix, capacity, static_cast<double*>(values), indices, indptr);
}

// Copies the `n_kept` given columns, or all if `columns` is null.
void take_dense(const Matrix& matrix, const Index* chosen, Index count, const Index* columns,
                Index n_kept, double* out) {
    with_dense_rows(matrix, [&](const auto& rows) {
        const Index width = rows.n_columns;
        const Buffer<double> scratch(width);
        for (Index k = 0; k < count; ++k) {
            look_ahead(rows, k, count, [&](Index at) { return chosen[at]; });
            // A row's padding spills into the next, which then overwrites it.
            const bool fits = !columns && k * width + padded(width) <= count * width;
            double* to = fits ? out + k * width : scratch;
            rows[chosen[k]].each([to](Index j, Batch x) { store(to + j, x); });
            if (fits) continue;
            for (Index j = 0; j < n_kept; ++j) out[k * n_kept + j] = to[columns ? columns[j] : j];
        }
    });
}

// `renumber`, if given, holds each column's new number, or -1 to leave it out.
// `values` and `indices` need one spare place. Without them, only `indptr` is filled.
void take_sparse(const Matrix& matrix, const Index* chosen, Index count,
                 const std::int32_t* renumber, double* values, std::int32_t* indices,
                 std::int32_t* indptr) {
    with_sparse_rows(matrix, [&](const auto& rows) {
        std::int32_t size = indptr[0] = 0;
        for (Index k = 0; k < count; ++k) {
            look_ahead(rows, k, count, [&](Index at) { return chosen[at]; });
            rows[chosen[k]].each([&](Index j, double x) {
                const std::int32_t column = renumber ? renumber[j] : static_cast<std::int32_t>(j);
                if (values) indices[size] = column, values[size] = x;
                size += column >= 0;
            });
            indptr[k + 1] = size;
        }
    });
}

}  // namespace
}  // namespace shuffleprox
