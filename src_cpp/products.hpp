// Products with [X, 1], the matrix with a column of ones for the intercept.
// A row of weight 0 is never read, so it may hold anything.
#pragma once

#include "loss.hpp"
#include "rows.hpp"

namespace shuffleprox {
namespace {

// out[k] = row (first + k) . weights + intercept. Dense rows share the work of summing lanes.
template <class Rows>
void multiply_rows(const Rows& rows, Index first, Index count, const double* weights,
                   double intercept, double* out) {
    Index k = 0;
    if constexpr (Rows::is_dense)
        for (; k + lanes <= count; k += lanes) {
            Batch partial[lanes];
            for (Index lane = 0; lane < lanes; ++lane)
                partial[lane] = rows[first + k + lane].partial_sums(
                    [weights](Index j, Batch x) { return x * widen(weights + j); });
            store(out + k, xsimd::haddp(partial) + intercept);
        }
    for (; k < count; ++k) out[k] = dot(rows[first + k], weights) + intercept;
}

// Adds factors[k] times row row_at(k) to `sum`, and returns the sum of the factors.
// Dense rows go in fours, so that short ones do not wait on each other's stores.
template <class Rows, class RowAt>
double add_rows(const Rows& rows, RowAt row_at, const double* factors, Index count, double* sum) {
    constexpr Index group = 256;
    Index used[group];
    Total total;
    for (Index start = 0; start < count; start += group) {
        const Index size = lesser(group, count - start);
        vectorised(size, [&](Index k, auto like) { total.add(load(factors + start + k, like)); });
        Index n_used = 0, k = 0;
        for (Index at = start; at < start + size; ++at) {
            used[n_used] = at;
            n_used += factors[at] != 0;
        }
        if constexpr (Rows::is_dense)
            for (; k + 4 <= n_used; k += 4) {
                const auto a = rows[row_at(used[k])], b = rows[row_at(used[k + 1])];
                const auto c = rows[row_at(used[k + 2])], d = rows[row_at(used[k + 3])];
                const Batch fa(factors[used[k]]), fb(factors[used[k + 1]]);
                const Batch fc(factors[used[k + 2]]), fd(factors[used[k + 3]]);
                for (Index j = 0; j < a.whole; j += lanes)
                    add_to(sum + j, fa * a.at(j) + fb * b.at(j) + fc * c.at(j) + fd * d.at(j));
                if (a.whole < a.size)
                    add_to(sum + a.whole, fa * a.tail + fb * b.tail + fc * c.tail + fd * d.tail);
            }
        for (; k < n_used; ++k) add_row(rows[row_at(used[k])], factors[used[k]], sum);
    }
    return total.sum();
}

// Predicts the chosen rows (the first `count`, if `chosen` is null).
void multiply(const Matrix& matrix, const Index* chosen, Index count, const double* model,
              double* out) {
    with_rows(matrix, [&](const auto& rows) {
        const Columns<const double> weights(rows, model);
        const double intercept = model[rows.n_columns];
        if (!chosen) return multiply_rows(rows, 0, count, weights, intercept, out);
        const auto row_at = [chosen](Index at) { return chosen[at]; };
        for (Index k = 0; k < count; ++k)
            out[k] = dot(row_of_visit(rows, k, count, row_at), weights) + intercept;
    });
}

// Adds factors[k] times row chosen[k] (row k, if `chosen` is null) to `sum`.
void accumulate(const Matrix& matrix, const Index* chosen, const double* factors, Index count,
                double* sum) {
    with_rows(matrix, [&](const auto& rows) {
        const Columns<double> columns(rows, sum);
        const auto row_at = [chosen](Index k) { return chosen ? chosen[k] : k; };
        sum[rows.n_columns] += add_rows(rows, row_at, factors, count, columns);
    });
}

void column_sums(const Matrix& matrix, const double* weights, double* sums, double* squares) {
    with_rows(matrix, [&](const auto& rows) {
        const Columns<double> padded_sums(rows, sums), padded_squares(rows, squares);
        double *first = padded_sums, *second = padded_squares;
        for (Index i = 0; i < rows.n_rows; ++i) {
            const double weight = weight_of(weights, i);
            if (weight == 0) continue;
            rows[i].each([=](Index j, auto x) {
                add_to(first + j, weight * x);
                add_to(second + j, weight * x * x);
            });
        }
    });
}

void row_norms(const Matrix& matrix, const double* metric, double* out) {
    with_rows(matrix, [&](const auto& rows) {
        const Columns<const double> columns(rows, metric);
        for (Index i = 0; i < rows.n_rows; ++i) out[i] = squared_norm(rows[i], columns);
    });
}

template <class Rows>
void dense_gram(const Rows& rows, const Index* chosen, Index count, const double* weights,
                double sign, const Lapack& lapack, double* out) {
    const Index size = rows.n_columns + 1, stride = padded(size);
    const Index capacity = lesser(count, greater(Index{256}, Index{4096} / stride));
    const Buffer<double> chunk(capacity * stride);
    Index filled = 0;
    for (Index at = 0; at < count; ++at) {
        const Index i = chosen ? chosen[at] : at;
        const double root = weights ? std::sqrt(weights[at]) : 1;
        if (root != 0) {
            double* to = chunk + filled++ * stride;
            rows[i].each([=](Index j, Batch x) { store(to + j, root * x); });
            to[rows.n_columns] = root;
        }
        if (filled == capacity || at + 1 == count) {
            lapack.syrk(size, filled, sign, chunk, stride, out);
            filled = 0;
        }
    }
}

template <class Rows>
void sparse_gram(const Rows& rows, const Index* chosen, Index count, const double* weights,
                 double sign, double* out) {
    const Index size = rows.n_columns + 1;
    double* ones = out + rows.n_columns * size;
    for (Index at = 0; at < count; ++at) {
        const Index i = chosen ? chosen[at] : at;
        const double weight = sign * weight_of(weights, at);
        if (weight == 0) continue;
        const auto row = rows[i];
        Index highest = -1;
        for (Index k = 0; k < row.size; ++k) {
            const Index j = row.columns[k];
            const double factor = weight * row.values[k];
            ones[j] += factor;
            if (j > highest) {
                highest = j;
                double* line = out + j * size;
                for (Index other = 0; other <= k; ++other)
                    line[row.columns[other]] += factor * row.values[other];
                continue;
            }
            for (Index other = 0; other <= k; ++other) {  // the row is not sorted
                const Index with = row.columns[other];
                out[greater(j, with) * size + lesser(j, with)] += factor * row.values[other];
            }
        }
        ones[rows.n_columns] += weight;
    }
}

// Adds `sign` times the weighted Gram matrix of the chosen rows (the first `count`, if `chosen` is
// null) to the lower triangle of `out`. There is one weight for each chosen row.
void gram(const Matrix& matrix, const Index* chosen, Index count, const double* weights,
          double sign, const Lapack& lapack, double* out) {
    with_rows(matrix, [&]<class Rows>(const Rows& rows) {
        if constexpr (Rows::is_dense)
            dense_gram(rows, chosen, count, weights, sign, lapack, out);
        else
            sparse_gram(rows, chosen, count, weights, sign, out);
    });
}

}  // namespace
}  // namespace shuffleprox
