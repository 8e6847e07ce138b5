// Weights with one line for each output.
#pragma once

#include "rows.hpp"

namespace shuffleprox {
namespace {

// The source holds a column's outputs side by side, which suits sparse rows. Dense rows get a copy
// with one padded line after another, which is written back at the end unless T is const.
template <class Rows, bool is_joint, class T = double>
class Table {
  public:
    const Index n_outputs, pitch;

    Table(const Rows& rows, T* source, Index count)
        : n_outputs(count),
          pitch(padded(rows.n_columns)),
          source_(source),
          n_copied_(Rows::is_dense && source ? rows.n_columns : 0),
          copy_(n_copied_ ? count * pitch : 0),
          data_(n_copied_ ? copy_ : source) {
        each_copied([](T& given, double& copy) { copy = given; });
    }
    ~Table() {
        if constexpr (!std::is_const_v<T>)
            each_copied([](T& given, double& copy) { given = copy; });
    }

    T* data() const { return data_; }
    // Of one line's values from each other.
    ALWAYS_INLINE Index stride() const { return is_joint && !Rows::is_dense ? n_outputs : 1; }
    ALWAYS_INLINE Index offset(Index j, Index k) const {
        return j * stride() + (Rows::is_dense ? k * pitch : k);
    }

    template <class Row>
    ALWAYS_INLINE double dot(const Row& row, Index k) const {
        const double* line = data_ + offset(0, k);
        return row.sum(
            [line, by = stride()](Index j, auto x) { return x * load(line + j * by, x); });
    }

    template <class Row>
    ALWAYS_INLINE void add(const Row& row, Index k, double factor) const {
        double* line = data_ + offset(0, k);
        row.each([=, by = stride()](Index j, auto x) { add_to(line + j * by, factor * x); });
    }

  private:
    template <class Visit>
    void each_copied(Visit visit) {
        constexpr Index tile = 16;
        for (Index first = 0; first < n_copied_; first += tile)
            for (Index k = 0; k < n_outputs; ++k)
                for (Index j = first; j < lesser(first + tile, n_copied_); ++j)
                    visit(source_[j * n_outputs + k], copy_[k * pitch + j]);
    }

    T* source_;
    Index n_copied_;
    Buffer<double> copy_;
    T* data_;
};

}  // namespace
}  // namespace shuffleprox
