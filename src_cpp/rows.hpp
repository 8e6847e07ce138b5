// Readers for each storage layout. A row offers each(visit) and sum(term), whose callables get a
// column number and its value: a vector of values on dense rows, a single one on sparse rows.
#pragma once

#include "simd.hpp"

namespace shuffleprox {
namespace {

// Rows visited in random order are requested this many visits early, or about this many bytes.
constexpr Index max_lookahead = 8, lookahead_bytes = 4096;

ALWAYS_INLINE void prefetch_span(const void* start, Index bytes) {
    for (Index k = 0; k < bytes + 56; k += 64) prefetch(static_cast<const char*>(start) + k);
}

template <class T, bool shifted>
struct DenseRow {
    const T* values;
    const double* shift;
    Index whole, size;
    Batch tail;  // the values past the last whole vector, padded with zeros

    ALWAYS_INLINE Batch at(Index j) const {
        if constexpr (shifted) return widen(values + j) - widen(shift + j);
        return widen(values + j);
    }

    template <class Visit>
    ALWAYS_INLINE void each(Visit visit) const {
        for (Index j = 0; j < whole; j += lanes) visit(j, at(j));
        if (whole < size) visit(whole, tail);
    }

    template <class Term>
    ALWAYS_INLINE double sum(Term term) const {
        return xsimd::reduce_add(partial_sums(term));
    }

    template <class Term>
    ALWAYS_INLINE Batch partial_sums(Term term) const {
        Batch total = whole < size ? term(whole, tail) : Batch(0.0);
        Index j = 0;
        if (whole >= 4 * lanes) {
            Batch second(0.0), third(0.0), fourth(0.0);
            for (; j + 4 * lanes <= whole; j += 4 * lanes) {
                total += term(j, at(j));
                second += term(j + lanes, at(j + lanes));
                third += term(j + 2 * lanes, at(j + 2 * lanes));
                fourth += term(j + 3 * lanes, at(j + 3 * lanes));
            }
            total = (total + second) + (third + fourth);
        }
        for (; j < whole; j += lanes) total += term(j, at(j));
        return total;
    }
};

// Its sums request a later row as they go. A burst of requests would stall until most were served.
template <class T, bool shifted>
struct LeadingDenseRow : DenseRow<T, shifted> {
    const T* later;

    template <class Term>
    ALWAYS_INLINE double sum(Term term) const {
        return DenseRow<T, shifted>::sum([&](Index j, Batch x) {
            prefetch(later + j);
            return term(j, x);
        });
    }
};

template <class T, bool shifted>
class DenseRows {
  public:
    static constexpr bool is_dense = true;
    const Index n_rows, n_columns;
    const Index lookahead = lesser(max_lookahead, 1 + lookahead_bytes / (8 * n_columns + 1));

    explicit DenseRows(const Matrix& matrix)
        : n_rows(matrix.n_rows),
          n_columns(matrix.n_columns),
          values_(static_cast<const T*>(matrix.values)),
          whole_(n_columns / lanes * lanes),
          shift_(*this, matrix.shift) {
        double position[lanes];
        for (Index k = 0; k < lanes; ++k) position[k] = static_cast<double>(whole_ + k);
        in_row_ = widen(position) < Batch(static_cast<double>(n_columns));
    }

    ALWAYS_INLINE DenseRow<T, shifted> operator[](Index i) const {
        DenseRow<T, shifted> row{values_ + i * n_columns, shift_, whole_, n_columns, Batch(0.0)};
        if (whole_ < n_columns) {
            // A whole vector reads on into the next row, so the last rows need a copy.
            const bool fits = i * n_columns + whole_ + lanes <= n_rows * n_columns;
            Batch tail = fits ? widen(row.values + whole_) : copied_tail(row.values);
            if constexpr (shifted) tail -= widen(row.shift + whole_);
            row.tail = xsimd::select(in_row_, tail, Batch(0.0));
        }
        return row;
    }

    Index typical_size() const { return n_columns; }
    ALWAYS_INLINE void locate(Index) const {}
    ALWAYS_INLINE void request(Index i) const {
        prefetch_span(values_ + i * n_columns, n_columns * sizeof(T));
    }
    ALWAYS_INLINE LeadingDenseRow<T, shifted> visit(Index i, Index later) const {
        prefetch(values_ + (later + 1) * n_columns - 1);
        return {(*this)[i], values_ + later * n_columns};
    }

  private:
    Batch copied_tail(const T* row) const {
        T copy[lanes] = {};
        std::memcpy(copy, row + whole_, (n_columns - whole_) * sizeof(T));
        return widen(copy);
    }

    const T* values_;
    Index whole_;
    Columns<const double> shift_;
    Batch::batch_bool_type in_row_;
};

template <class T, class I>
struct SparseRow {
    const T* values;
    const I* columns;
    Index size;

    template <class Visit>
    ALWAYS_INLINE void each(Visit visit) const {
        for (Index k = 0; k < size; ++k) visit(Index{columns[k]}, double{values[k]});
    }

    template <class Term>
    ALWAYS_INLINE double sum(Term term) const {
        return sum_with(term, *this);
    }

    ALWAYS_INLINE void at_fourth_entry(Index) const {}

    template <class Term, class Hooks>
    ALWAYS_INLINE double sum_with(Term term, const Hooks& hooks) const {
        const auto at = [&](Index k) { return term(Index{columns[k]}, double{values[k]}); };
        double first = 0, second = 0, third = 0, fourth = 0;
        Index k = 0;
        for (; k + 4 <= size; k += 4) {
            hooks.at_fourth_entry(k);
            first += at(k);
            second += at(k + 1);
            third += at(k + 2);
            fourth += at(k + 3);
        }
        if (k == size) return (first + second) + (third + fourth);
        // The last one to three terms take no further branch.
        first += at(k);
        second += only_if(k + 1 < size, at(lesser(k + 1, size - 1)));
        third += only_if(k + 2 < size, at(size - 1));
        return (first + second) + (third + fourth);
    }
};

// As LeadingDenseRow.
template <class T, class I>
struct LeadingSparseRow : SparseRow<T, I> {
    const T* later_values;
    const I* later_columns;

    template <class Term>
    ALWAYS_INLINE double sum(Term term) const {
        return this->sum_with(term, *this);
    }

    // Not a lambda, which GCC would drop as having no effect before it inlines it.
    ALWAYS_INLINE void at_fourth_entry(Index k) const {
        prefetch(later_values + k);
        prefetch(later_columns + k);
    }
};

template <class T, class I>
class SparseRows {
  public:
    static constexpr bool is_dense = false;
    static constexpr Index lookahead = max_lookahead / 2;
    const Index n_rows, n_columns;

    explicit SparseRows(const Matrix& matrix)
        : n_rows(matrix.n_rows),
          n_columns(matrix.n_columns),
          values_(static_cast<const T*>(matrix.values)),
          columns_(static_cast<const I*>(matrix.indices)),
          starts_(static_cast<const I*>(matrix.indptr)) {}

    ALWAYS_INLINE SparseRow<T, I> operator[](Index i) const {
        return {values_ + starts_[i], columns_ + starts_[i], starts_[i + 1] - starts_[i]};
    }

    Index typical_size() const { return 1 + (starts_[n_rows] - starts_[0]) / (n_rows + 1); }
    ALWAYS_INLINE void locate(Index i) const { prefetch(starts_ + i); }
    ALWAYS_INLINE void request(Index i) const {
        // The same span for every row spares two mispredicted loops.
        prefetch_span(values_ + starts_[i], span_ * sizeof(T));
        prefetch_span(columns_ + starts_[i], span_ * sizeof(I));
    }
    ALWAYS_INLINE LeadingSparseRow<T, I> visit(Index i, Index later) const {
        const Index start = starts_[later];
        prefetch(values_ + start);
        prefetch(columns_ + start);
        return {(*this)[i], values_ + start + 8, columns_ + start + 8};
    }

  private:
    const T* values_;
    const I* columns_;
    const I* starts_;
    const Index span_ = lesser(typical_size(), Index{128});
};

// Builds each row of X - shift in a scratch row, which lasts until the next is asked for.
// The shifted columns come first, whether or not the row stores them.
template <class T, class I>
class ShiftedSparseRows : public SparseRows<T, I> {
  public:
    explicit ShiftedSparseRows(const Matrix& matrix)
        : SparseRows<T, I>(matrix),
          blank_(matrix.n_columns),
          values_(matrix.n_columns + 1),
          columns_(matrix.n_columns + 1),
          slot_(matrix.n_columns) {
        for (Index j = 0; j < matrix.n_columns; ++j) {
            slot_[j] = matrix.shift[j] == 0 ? -1 : n_shifted_;
            if (slot_[j] < 0) continue;
            blank_[n_shifted_] = -matrix.shift[j];
            columns_[n_shifted_++] = j;
        }
    }

    ALWAYS_INLINE SparseRow<double, Index> operator[](Index i) const {
        Index size = n_shifted_;
        double* values = values_;
        Index* columns = columns_;
        const Index* slots = slot_;
        for (Index k = 0; k < size; k += lanes) store(values + k, widen(&blank_[k]));
        SparseRows<T, I>::operator[](i).each([&](Index j, double x) {
            if (slots[j] >= 0) {
                values[slots[j]] += x;
            } else {
                columns[size] = j;
                values[size++] = x;
            }
        });
        return {values, columns, size};
    }
    ALWAYS_INLINE auto visit(Index i, Index later) const {
        this->request(later);
        return (*this)[i];
    }

  private:
    Buffer<double> blank_, values_;
    Buffer<Index> columns_, slot_;
    Index n_shifted_ = 0;
};

// These call visit(rows) with the reader for the matrix. Unless `may_shift`, the shift is ignored.
template <class T, class I, bool may_shift, class Visit>
void with_sparse_rows_of(const Matrix& matrix, Visit& visit) {
    if constexpr (may_shift)
        if (matrix.shift) return visit(ShiftedSparseRows<T, I>(matrix));
    visit(SparseRows<T, I>(matrix));
}

template <bool may_shift = true, class Visit>
void with_sparse_rows(const Matrix& matrix, Visit visit) {
    if (matrix.is_float32) {
        if (matrix.has_int64_indices)
            return with_sparse_rows_of<float, std::int64_t, may_shift>(matrix, visit);
        return with_sparse_rows_of<float, std::int32_t, may_shift>(matrix, visit);
    }
    if (matrix.has_int64_indices)
        return with_sparse_rows_of<double, std::int64_t, may_shift>(matrix, visit);
    with_sparse_rows_of<double, std::int32_t, may_shift>(matrix, visit);
}

template <bool may_shift = true, class Visit>
void with_dense_rows(const Matrix& matrix, Visit visit) {
    if (matrix.is_float32) {
        if (matrix.shift) return visit(DenseRows<float, may_shift>(matrix));
        return visit(DenseRows<float, false>(matrix));
    }
    if (matrix.shift) return visit(DenseRows<double, may_shift>(matrix));
    return visit(DenseRows<double, false>(matrix));
}

template <bool may_shift = true, class Visit>
void with_rows(const Matrix& matrix, Visit visit) {
    if (matrix.indptr) return with_sparse_rows<may_shift>(matrix, visit);
    with_dense_rows<may_shift>(matrix, visit);
}

template <class Visit>
void with_unshifted_rows(const Matrix& matrix, Visit visit) {
    with_rows<false>(matrix, visit);
}

// Prefetches for visit k of `count`, where row_at(k) names the row of visit k.
template <class Rows, class RowAt>
ALWAYS_INLINE void look_ahead(const Rows& rows, Index k, Index count, RowAt row_at) {
    if (k + 2 * rows.lookahead >= count) return;
    rows.locate(row_at(k + 2 * rows.lookahead));
    rows.request(row_at(k + rows.lookahead));
}

// The row of visit k, for a caller that begins with a sum over it. That spares it `look_ahead`.
template <class Rows, class RowAt>
ALWAYS_INLINE auto row_of_visit(const Rows& rows, Index k, Index count, RowAt row_at) {
    rows.locate(row_at(lesser(k + 2 * rows.lookahead, count - 1)));
    return rows.visit(row_at(k), row_at(lesser(k + rows.lookahead, count - 1)));
}

template <class Row>
ALWAYS_INLINE double dot(const Row& row, const double* with) {
    return row.sum([with](Index j, auto x) { return x * load(with + j, x); });
}

template <class Row>
ALWAYS_INLINE void add_row(const Row& row, double factor, double* to) {
    row.each([factor, to](Index j, auto x) { add_to(to + j, factor * x); });
}

template <class Row>
ALWAYS_INLINE double squared_norm(const Row& row, const double* metric) {
    return row.sum([metric](Index j, auto x) { return x * load(metric + j, x) * x; });
}

}  // namespace
}  // namespace shuffleprox
