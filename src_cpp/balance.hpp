// Gradient balancing (Lu, Guo and De Sa 2022). Each step's subgradient g, less the mean m of the
// epoch before, joins a running sum s with the sign that keeps that sum the shorter.
// To keep sparse rows cheap, s = signed_sum - net m.
#pragma once

#include "loss.hpp"
#include "rows.hpp"

namespace shuffleprox {
namespace {

// One output's part of the vectors. The first two are multiplied by the metric.
class BalancedLine {
  public:
    template <class Rows>
    BalancedLine(const Rows& rows, const BalanceJob& job, Index start)
        : signed_sum_(rows, job.signed_sum + start),
          mean_(rows, job.mean + start),
          total_(rows, job.total + start),
          job_(job),
          last_(start + rows.n_columns) {}

    // Adds the products of slope * [x, 1] with the signed sum and with the mean.
    template <class Row>
    ALWAYS_INLINE void multiply(const Row& row, double slope, double& with_sum,
                                double& with_mean) const {
        with_sum += slope * (dot(row, signed_sum_) + job_.signed_sum[last_]);
        with_mean += slope * (dot(row, mean_) + job_.mean[last_]);
    }

    template <class Row>
    ALWAYS_INLINE void add(const Row& row, double slope, double sign, const double* metric) {
        double *const signed_sum = signed_sum_, *const total = total_;
        row.each([=](Index j, auto x) {
            add_to(total + j, slope * x);
            add_to(signed_sum + j, sign * slope * x * load(metric + j, x));
        });
        job_.total[last_] += slope;
        job_.signed_sum[last_] += sign * slope * job_.intercept_metric;
    }

  private:
    Columns<double> signed_sum_;
    Columns<const double> mean_;
    Columns<double> total_;
    const BalanceJob& job_;
    const Index last_;
};

void balance(const Matrix& matrix, BalanceJob& job) {
    with_rows(matrix, [&](const auto& rows) {
        const Columns<const double> metric(rows, job.metric);
        const Several<BalancedLine> lines(job.n_outputs, [&](Index k) {
            return BalancedLine(rows, job, k * (rows.n_columns + 1));
        });
        for (Index t = 0; t < job.n_steps; ++t) {
            const Index later = lesser(t + rows.lookahead, job.n_steps - 1);
            if (job.slopes[later] != 0) rows.request(job.order[later]);
            const double slope = job.slopes[t];
            double with_sum = 0, with_mean = 0;
            const auto choose_sign = [&] {
                const double product =
                    with_sum - job.sum_with_mean - job.net * (with_mean - job.mean_with_mean);
                const double sign = (job.is_early[t] = product < 0) ? 1 : -1;
                job.net += sign;
                job.sum_with_mean += sign * with_mean;
                return sign;
            };
            if (slope == 0) {
                choose_sign();
                continue;
            }
            const auto row = rows[job.order[t]];
            BalancedLine& rising = lines[job.rivals ? job.rivals[t] : 0];
            BalancedLine* falling = job.rivals ? &lines[job.labels[job.order[t]]] : nullptr;
            rising.multiply(row, slope, with_sum, with_mean);
            if (falling) falling->multiply(row, -slope, with_sum, with_mean);
            const double sign = choose_sign();
            rising.add(row, slope, sign, metric);
            if (falling) falling->add(row, -slope, sign, metric);
        }
    });
}

}  // namespace
}  // namespace shuffleprox
