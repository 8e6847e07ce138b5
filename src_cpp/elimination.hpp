// The first columns of a sparse Cholesky factor of diagonal + A' diag(weight) A, left-looking.
// The product is never formed: a column gathers from the rows of A that hold it, and then from the
// factor's earlier lines, which count as rows of weight -1.
#pragma once

#include "piecewise.hpp"

namespace shuffleprox {
namespace {

// Adds weight_of(line) * value * line, from its entry in column j on, for each line that has one.
// Returns what that adds to sum[j].
template <class WeightOf>
double gather(const Lines& lines, const Holders& holders, Index j, WeightOf weight_of,
              double* sum) {
    double own = 0;
    for (Index at = holders.start[j]; at < holders.start[j + 1]; ++at) {
        const Index line = holders.line[at], first = holders.position[at];
        const double factor = weight_of(line) * lines.value[first];
        own += factor * lines.value[first];
        for (Index k = first + 1; k < lines.start[line + 1]; ++k)
            sum[lines.index[k]] += factor * lines.value[k];
    }
    return own;
}

void eliminate(const EliminationJob& job) {
    const Buffer<double> sum(job.size);
    const Lines& factor = job.factor;
    for (Index j = 0; j < factor.count; ++j) {
        const auto weight = [&](Index row) { return job.weight[row]; };
        const double entry = job.diagonal[j] + gather(job.rows, job.row_holders, j, weight, sum);
        const double taken = gather(factor, job.line_holders, j, [](Index) { return -1.0; }, sum);
        const double root = std::sqrt(greater(entry + taken, 0.0) + job.ridge * entry);
        job.values[factor.start[j]] = root;
        for (Index k = factor.start[j] + 1; k < factor.start[j + 1]; ++k) {
            job.values[k] = sum[factor.index[k]] / root;
            sum[factor.index[k]] = 0;
        }
    }
}

void substitute(const Lines& factor, bool is_backward, double* x) {
    if (is_backward)
        for (Index j = factor.count; j--;) {
            const double right = x[j];
            x[j] = 0;
            x[j] = (right - dot(factor, j, x)) / factor.value[factor.start[j]];
        }
    else
        for (Index j = 0; j < factor.count; ++j) {
            const double solved = x[j] / factor.value[factor.start[j]];
            add_line(factor, j, -solved, x);
            x[j] = solved;
        }
}

}  // namespace
}  // namespace shuffleprox
