// Calls SciPy's BLAS and LAPACK with whichever integer type their signatures have.
#pragma once

#include <algorithm>
#include <vector>

#include "kernels.hpp"

namespace shuffleprox {

template <class Int>
void call_syrk(void (*syrk)(char*, char*, Int*, Int*, double*, double*, Int*, double*, double*,
                            Int*),
               Index size, Index count, double sign, double* rows, Index stride, double* out) {
    char upper = 'U', plain = 'N';
    double one = 1;
    Int n = static_cast<Int>(size), k = static_cast<Int>(count), lda = static_cast<Int>(stride);
    syrk(&upper, &plain, &n, &k, &sign, rows, &lda, &one, out, &n);
}

template <class Int>
void call_gemm(void (*gemm)(char*, char*, Int*, Int*, Int*, double*, double*, Int*, double*, Int*,
                            double*, double*, Int*),
               Index n_rows, Index n_lines, Index size, double* rows, double* lines, Index stride,
               double* out) {
    char transposed = 'T', plain = 'N';
    double one = 1, zero = 0;
    Int m = static_cast<Int>(n_lines), n = static_cast<Int>(n_rows), k = static_cast<Int>(size);
    Int lda = static_cast<Int>(stride);
    gemm(&transposed, &plain, &m, &n, &k, &one, lines, &lda, rows, &lda, &zero, out, &m);
}

template <class Int>
bool call_potrf(void (*potrf)(char*, Int*, double*, Int*, Int*), Index size, double* matrix,
                Index stride) {
    char lower = 'L';
    Int n = static_cast<Int>(size), lda = static_cast<Int>(stride), failed = 0;
    potrf(&lower, &n, matrix, &lda, &failed);
    return !failed;
}

template <class Int>
void call_potrs(void (*potrs)(char*, Int*, Int*, double*, Int*, double*, Int*, Int*), Index size,
                double* factor, Index stride, double* vector) {
    char lower = 'L';
    Int n = static_cast<Int>(size), lda = static_cast<Int>(stride), one = 1, failed = 0;
    potrs(&lower, &n, &one, factor, &lda, vector, &lda, &failed);
}

// Returns the rank, and the pivots counted from 0.
template <class Int>
Index call_pstrf(void (*pstrf)(char*, Int*, double*, Int*, Int*, Int*, double*, double*, Int*),
                 Index size, double* matrix, double least, Index* order) {
    char upper = 'U';
    Int n = static_cast<Int>(size), rank = 0, failed = 0;
    std::vector<Int> pivots(size);
    std::vector<double> work(2 * size);
    pstrf(&upper, &n, matrix, &n, pivots.data(), &rank, &least, work.data(), &failed);
    std::transform(pivots.begin(), pivots.end(), order, [](Int pivot) { return pivot - 1; });
    return rank;
}

}  // namespace shuffleprox
