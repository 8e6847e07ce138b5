// Products of rows with all the classes of a joint model at once.
#pragma once

#include "products.hpp"
#include "table.hpp"

namespace shuffleprox {
namespace {

// Every class's score on a tile of rows.
template <class Rows>
class Scores {
  public:
    const Index capacity;

    Scores(const Rows& rows, Index n_classes, const Lapack& lapack)
        : capacity(Rows::is_dense ? dense_tile : 1),
          rows_(rows),
          n_classes_(n_classes),
          lapack_(lapack),
          copy_(Rows::is_dense ? lesser(capacity, rows.n_rows) * padded(rows.n_columns) : 0),
          scores_(capacity * n_classes) {}

    // `weights` is the data of a Table.
    template <class RowAt>
    void find(Index count, RowAt row_at, const double* weights, const double* intercepts) {
        if constexpr (Rows::is_dense) {
            const Index pitch = padded(rows_.n_columns);
            for (Index k = 0; k < count; ++k) {
                double* to = copy_ + k * pitch;
                rows_[row_at(k)].each([to](Index j, Batch x) { store(to + j, x); });
            }
            lapack_.gemm(count, n_classes_, rows_.n_columns, copy_, const_cast<double*>(weights),
                         pitch, scores_);
        } else {
            find_sparse(rows_[row_at(0)], weights);
        }
        for (Index k = 0; k < count; ++k)
            vectorised(n_classes_, [&, line = (*this)[k]](Index at, auto like) {
                add_to(line + at, load(intercepts + at, like));
            });
    }

    double* operator[](Index k) const { return scores_ + k * n_classes_; }

  private:
    static constexpr Index dense_tile = 128;  // enough for BLAS to reach its speed

    template <class Row>
    ALWAYS_INLINE void find_sparse(const Row& row, const double* weights) {
        const Index n_vectors = padded(n_classes_) / lanes;
        if (n_classes_ < lanes) {
            for (Index k = 0; k < n_classes_; k += 4) find_some<4>(row, weights, k, 0.0);
        } else {
            for (Index k = 0; k < n_vectors; k += 4) {
                if (n_vectors - k > 2)
                    find_some<4>(row, weights, k * lanes, Batch(0.0));
                else
                    find_some<2>(row, weights, k * lanes, Batch(0.0));
            }
        }
    }

    // That many vectors of classes from `first` on. Those past the end overlap the last.
    template <int count, class Row, class V>
    ALWAYS_INLINE void find_some(const Row& row, const double* weights, Index first, V zero) {
        constexpr Index width = sizeof(V) / sizeof(double);
        V sums[count];
        Index at[count];
        for (int k = 0; k < count; ++k) {
            sums[k] = zero;
            at[k] = lesser(first + k * width, n_classes_ - width);
        }
        row.each([&, by = n_classes_](Index j, double x) {
            for (int k = 0; k < count; ++k) sums[k] += x * load(weights + j * by + at[k], zero);
        });
        for (int k = 0; k < count; ++k) store(scores_ + at[k], sums[k]);
    }

    const Rows& rows_;
    const Index n_classes_;
    const Lapack& lapack_;
    Buffer<double> copy_, scores_;
};

// Adds each weight times v v' to the lower triangle of `out`, which has one block a class.
// The vector v is the row and a 1 in the first class's block, and minus those in the second's.
void pair_gram(const Matrix& matrix, const ClassPairs& pairs, const Lapack& lapack, double* out) {
    const Index size = matrix.n_columns + 1, stride = size * pairs.n_classes;
    const Buffer<double> block(size * size);
    const auto corner = [=](Index k, Index l) { return out + (k * stride + l) * size; };
    for (Index group = 0; group < pairs.count; ++group) {
        const Index start = pairs.start[group], count = pairs.start[group + 1] - start;
        std::memset(block, 0, size * size * sizeof(double));
        gram(matrix, pairs.row + start, count, pairs.weight + start, 1, lapack, block);
        const Index k = greater(pairs.first[group], pairs.second[group]);
        const Index l = lesser(pairs.first[group], pairs.second[group]);
        double *first = corner(k, k), *second = corner(l, l), *both = corner(k, l);
        for (Index i = 0; i < size; ++i)
            for (Index j = 0; j <= i; ++j) {
                const double value = block[i * size + j];
                first[i * stride + j] += value;
                second[i * stride + j] += value;
                both[i * stride + j] = both[j * stride + i] = -value;
            }
    }
}

}  // namespace
}  // namespace shuffleprox
