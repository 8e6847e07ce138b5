// The rows' part of the certificate for the multi-class hinge. With terms u_k = z_k - z_own +
// [k != own], the largest of which is u, a row's gap is a sum that is never negative:
//     (weight - its mass) u + the sum over its flows of mass_k (u - u_k).
#pragma once

#include "certificate.hpp"
#include "joint_products.hpp"

namespace shuffleprox {
namespace {

class JointScan {
  public:
    JointScan(const Labels& labels, JointScanJob& job)
        : labels_(labels), job_(job), depths_(labels.n_classes), trust_(labels.n_classes) {
        for (Index k = 0; k < labels.n_classes; ++k) trust_[k] = 1 / job.doubt[k];
    }

    ~JointScan() {
        job_.totals.loss = loss_.high + loss_.low;
        job_.totals.gap = gap_.high + gap_.low;
        for (Index k = 0; k < labels_.n_classes && !job_.is_compensated; ++k)
            job_.totals.depth = greater(job_.totals.depth, depths_[k] + 2);
    }

    // Calls send(rival, mass) for each of the row's flows, and returns their sum.
    template <class Send>
    ALWAYS_INLINE double add_row(Index i, const double* terms, Send send) {
        const double weight = weight_of(labels_.weight, i);
        const Index own = labels_.code[i];
        Index top = own;
        double first = 0, sum = 0, lead = infinity;
        for (Index k = 0; k < labels_.n_classes; ++k) {
            top = terms[k] > first ? k : top;
            first = greater(first, terms[k]);
            sum += terms[k];
        }
        for (Index k = 0; k < labels_.n_classes; ++k) {
            const double trail = (first - terms[k]) * lesser(trust_[k], trust_[top]);
            lead = lesser(lead, trail + only_if(k == top, infinity));
        }
        if (sum != sum) first = infinity;  // a comparison would pass over NaN
        job_.top[i] = static_cast<std::int32_t>(top);
        job_.lead[i] = lead;
        loss_.add(weight * first);
        double mass = 0, gap = 0;
        const auto count = [&](Index rival, double flow) {
            mass += flow;
            gap += flow * (first - terms[rival]);
            ++depths_[rival];
            ++depths_[own];
            send(rival, flow);
        };
        if (const Flows flows = job_.flows; flows.start) {
            admit(flows.start[i], flows.start[i + 1], own, weight);
            for (Index at = flows.start[i]; at < flows.start[i + 1]; ++at)
                if (flows.mass[at] > 0) count(flows.rival[at], flows.mass[at]);
        } else if (top != own) {
            count(top, weight);
        }
        gap += greater(weight - mass, 0.0) * first;
        gap_.add(gap);
        job_.outflow[own] += mass;
        job_.totals.mass += mass;
        if (gap > job_.resolution * weight) {
            ++job_.totals.n_violators;
            job_.violated[i] = 1;
        }
        return mass;
    }

  private:
    // Afterwards the flows exceed the weight by no more than their sum's rounding error.
    ALWAYS_INLINE void admit(Index start, Index stop, Index own, double weight) const {
        double* const mass = job_.flows.mass;
        double total = 0;
        for (Index at = start; at < stop; ++at)
            total += mass[at] =
                only_if(job_.flows.rival[at] != own && mass[at] > 0, lesser(mass[at], weight));
        if (total > weight)
            for (Index at = start; at < stop; ++at) mass[at] *= weight / total;
    }

    const Labels labels_;
    JointScanJob& job_;
    Twofold<double> loss_, gap_;
    Buffer<Index> depths_;
    Buffer<double> trust_;
};

template <class Rows>
void scan_jointly_plainly(const Rows& rows, const Labels& labels, const Lapack& lapack,
                          JointScanJob& job) {
    const Index n_classes = labels.n_classes, end = rows.n_columns * n_classes;
    const Table<Rows, true, const double> weights(rows, job.model, n_classes);
    const Table<Rows, true> sums(rows, job.dual_sum, n_classes);
    Scores scores(rows, n_classes, lapack);
    JointScan scan(labels, job);
    for (Index first = 0; first < rows.n_rows; first += scores.capacity) {
        const Index count = lesser(scores.capacity, rows.n_rows - first);
        scores.find(count, [first](Index k) { return first + k; }, weights.data(), job.model + end);
        for (Index i = first; i < first + count; ++i) {
            if (weight_of(labels.weight, i) == 0) continue;
            double* const terms = scores[i - first];
            const Index own = labels.code[i];
            const double score = terms[own];
            for (Index k = 0; k < n_classes; ++k) terms[k] = (terms[k] - score) + (k != own);
            const auto send = [&](Index k, double mass) {
                sums.add(rows[i], k, mass);
                job.dual_sum[end + k] += mass;
            };
            if (const double mass = scan.add_row(i, terms, send); mass > 0) send(own, -mass);
        }
    }
}

// Here the model too holds one whole class after another.
template <class Rows>
void scan_jointly_precisely(const Rows& rows, const Labels& labels, JointScanJob& job) {
    const Index n_classes = labels.n_classes, size = rows.n_columns + 1;
    const Several<Columns<const double>> weights(
        n_classes, [&](Index k) { return Columns<const double>(rows, job.model + k * size); });
    const Several<PreciseSum<Rows>> sums(n_classes, [&](Index k) {
        return PreciseSum(rows, job.dual_sum + k * n_sum_lines * size);
    });
    const double error_rate = std::pow(static_cast<double>(rows.n_columns + 16) * roundoff, 2);
    const Buffer<double> terms(n_classes), sizes(n_classes);
    JointScan scan(labels, job);
    for (Index i = 0; i < rows.n_rows; ++i) {
        const double weight = weight_of(labels.weight, i);
        if (weight == 0) continue;
        const auto score = [&](Index k) {
            return dot_precisely(rows, i, weights[k], job.model[k * size + size - 1]);
        };
        const Index own = labels.code[i];
        const PreciseDot base = score(own);
        for (Index k = 0; k < n_classes; ++k) {
            terms[k] = sizes[k] = 0;
            if (k == own) continue;
            PreciseDot other = score(k);
            other.value.add(-base.value.high, -base.value.low);
            other.value.add(1.0);
            terms[k] = other.value.high + other.value.low;
            sizes[k] = other.size + base.size;
        }
        double exposure = 0, contender = 0;
        scan.add_row(i, terms, [&](Index k, double mass) {
            sums[k].add(i, mass);
            sums[own].add(i, -mass);
            exposure += mass * sizes[k];
        });
        // Only a term that may be the largest passes its error on to the loss.
        const Index top = job.top[i];
        for (Index k = 0; k < n_classes; ++k)
            if (terms[k] + error_rate * (sizes[k] + sizes[top]) >= (1 - 4 * roundoff) * terms[top])
                contender = greater(contender, sizes[k]);
        job.totals.exposure += greater(weight * contender, exposure);
    }
}

void scan_jointly(const Matrix& matrix, const Labels& labels, const Lapack& lapack,
                  JointScanJob& job) {
    job.totals = {};
    with_unshifted_rows(matrix, [&](const auto& rows) {
        if (job.is_compensated) return scan_jointly_precisely(rows, labels, job);
        scan_jointly_plainly(rows, labels, lapack, job);
    });
}

}  // namespace
}  // namespace shuffleprox
