// Products over fixed runs of rows, which the caller's threads may share; see _team.py.
#pragma once

#include "products.hpp"
#include "tuning.hpp"

namespace shuffleprox {
namespace {

// Some rows of a matrix: the first `count`, if `chosen` is null.
struct Selection {
    Matrix matrix;
    const Index* chosen;
    Index count;

    Selection between(Index first, Index last) const {
        Selection part{matrix, chosen ? chosen + first : nullptr, last - first};
        if (chosen) return part;
        const auto advance = [](const void*& start, Index n_items, bool is_short) {
            start = static_cast<const char*>(start) + n_items * (is_short ? 4 : 8);
        };
        if (matrix.indptr)
            advance(part.matrix.indptr, first, !matrix.has_int64_indices);
        else
            advance(part.matrix.values, first * matrix.n_columns, matrix.is_float32);
        part.matrix.n_rows -= first;
        return part;
    }
};

class PartedProducts {
  public:
    PartedProducts(const Matrix& matrix, const Lapack& lapack, const Host& host)
        : matrix_(matrix), lapack_(lapack), host_(host), size_(matrix.n_columns + 1) {
        with_rows(matrix, [&](const auto& rows) { row_size_ = 1 + rows.typical_size(); });
    }

    void multiply(const Index* chosen, Index count, const double* model, double* out) const {
        each_part(chosen, count, count_parts(count * row_size_, 1),
                  [&](Index, Index first, const Selection& part) {
                      shuffleprox::multiply(part.matrix, part.chosen, part.count, model,
                                            out + first);
                  });
    }

    void accumulate(const Index* chosen, Index count, const double* factors, double* sum) const {
        add_parts(chosen, count, count * row_size_, size_, sum,
                  [&](Index first, const Selection& part, double* to) {
                      shuffleprox::accumulate(part.matrix, part.chosen, factors + first, part.count,
                                              to);
                  });
    }

    void gram(const Index* chosen, Index count, const double* weights, double sign,
              double* out) const {
        const Index row_work = row_size_ * (1 + row_size_ / products_per_read);
        add_parts(chosen, count, count * row_work, size_ * size_, out,
                  [&](Index first, const Selection& part, double* to) {
                      shuffleprox::gram(part.matrix, part.chosen, part.count, weights + first, sign,
                                        lapack_, to);
                  });
    }

  private:
    // A power of 2, which the usual numbers of threads divide.
    static Index count_parts(Index work, Index n_sums) {
        const Index worthwhile = work / greater(least_part_work, work_per_sum * n_sums);
        const Index count = lesser(lesser(worthwhile, most_part_sums / n_sums), max_parts);
        Index power = 1;
        while (2 * power <= count) power *= 2;
        return power;
    }

    template <class Visit>
    void each_part(const Index* chosen, Index count, Index n_parts, Visit visit) const {
        auto run = [&](Index k) {
            const Index first = count * k / n_parts, last = count * (k + 1) / n_parts;
            visit(k, first, Selection{matrix_, chosen, count}.between(first, last));
        };
        if (n_parts == 1 || !host_.share) {
            for (Index k = 0; k < n_parts; ++k) run(k);
            return;
        }
        const auto call = [](void* work, Index k) { (*static_cast<decltype(run)*>(work))(k); };
        host_.share(host_.context, n_parts, call, &run);
    }

    template <class Add>
    void add_parts(const Index* chosen, Index count, Index work, Index n_sums, double* sums,
                   Add add) const {
        const Index n_parts = count_parts(work, n_sums);
        if (n_parts == 1) return add(0, Selection{matrix_, chosen, count}, sums);
        const Index pitch = n_sums + false_sharing_gap;
        const Buffer<double> own(n_parts * pitch);
        each_part(chosen, count, n_parts, [&](Index k, Index first, const Selection& part) {
            add(first, part, own + k * pitch);
        });
        for (Index k = 0; k < n_parts; ++k)
            for (Index j = 0; j < n_sums; ++j) sums[j] += own[k * pitch + j];
    }

    const Matrix& matrix_;
    const Lapack& lapack_;
    const Host& host_;
    const Index size_;
    Index row_size_ = 1;
};

}  // namespace
}  // namespace shuffleprox
