// Block dual ascent on the multi-class hinge (after Keerthi et al. 2008), on the weights of
// proximal.hpp. A row's dual values a sum to 0, and are at least 0, or -weight for its own class:
//     a <- the projection of a + u / q on that simplex,   u_k = z_k + [k != own].
// Most sweeps visit only each row's members, the classes in play. Now and then a pricing sweep
// scores every class on every row, and chooses the members anew.
// Classes that are each fitted against the rest can share the same sweeps, with ascent.hpp's step.
#pragma once

#include "ascent.hpp"
#include "joint_products.hpp"

namespace shuffleprox {
namespace {

template <class Rows>
class JointAscent {
  public:
    JointAscent(const Rows& rows, const JointPieces& given, const Penalty& penalty,
                const Lapack& lapack, AscentJob& job)
        : rows_(rows),
          given_(given),
          job_(job),
          n_classes_(given.labels.n_classes),
          model_(rows, penalty, job, n_classes_),
          scores_(rows, n_classes_, lapack),
          blocks_(given.count),
          members_(given.count + given.flows.start[given.count]) {
        Member* next = members_;
        for (Index i = 0; i < given.count; ++i) {
            Member* const own = next++;
            *own = {given.labels.code[i]};
            for (Index at = given.flows.start[i]; at < given.flows.start[i + 1]; ++at) {
                const bool is_own = given.flows.rival[at] == own->output;
                if (!is_own) *next++ = {given.flows.rival[at], given.flows.mass[at]};
                if (is_own || !is_apart_) own->dual -= given.flows.mass[at];
            }
            const auto size = static_cast<std::int32_t>(next - own);
            blocks_[i] = {given.row[i], i,    own, weight_of(given.labels.weight, i), 0,
                          own->output,  size, size};
        }
    }

    Status run(const Host& host) {
        Random random(job_.seed);
        double priced_gap = 0, priced_margin = 0, gap = 0, work = infinity, n_unpriced = 0;
        double patience = first_unpriced;
        bool is_solved = false;
        for (;;) {
            const bool prices = work >= sweeps_per_pricing * pricing_work() || n_active_ == 0 ||
                                n_unpriced >= patience ||
                                gap <= greater(pricing_gap * priced_gap, job_.target_gap / 2);
            if (prices) n_active_ = given_.count;
            job_.visits += static_cast<double>(n_active_);
            gap_ = violation_ = n_violations_ = work_ = 0;
            permute<Block>(blocks_, n_active_, random.next());
            if (!(prices ? price(host) : sweep(host))) return interrupted;
            gap = gap_ + model_.end_sweep();
            ++n_sweeps_;
            margin_ = margin_factor * std::sqrt(violation_ / greater(n_violations_, 1.0));
            if (prices) {
                // A larger gap than before shows that the members went astray by themselves.
                if (n_sweeps_ > 1)
                    patience = clip(patience * (gap < priced_gap ? 2 : 0.25), 1.0, max_unpriced);
                priced_gap = gap;
                priced_margin = margin_;
                work = n_unpriced = 0;
            } else {
                margin_ = greater(margin_, margin_memory * priced_margin);
                work += work_;
                ++n_unpriced;
            }
            is_solved = prices && gap <= job_.target_gap;
            if (is_solved || job_.visits >= job_.max_visits || !std::isfinite(gap)) break;
            if (n_sweeps_ > 1)
                revisit_hottest<Block>(rows_, blocks_, n_active_, job_,
                                       [&](Block& block) { visit(block, false); });
            model_.move_centre();
        }
        if (job_.average) model_.take_averages(n_sweeps_);
        if (!store_flows()) return interrupted;
        return is_solved ? solved : iteration_limit;
    }

  private:
    struct Member {
        std::int32_t output;
        double dual;
        double rate;  // 1 / q, found when it is first needed
        double lag;   // the sum of each change times the number of sweeps before it
    };
    struct Block {
        Index row, id;
        Member* members;
        double weight;
        double gain;  // twice what its last visit added to the dual objective, roughly
        std::int32_t own;
        std::int32_t size, n_live;  // the members past the live ones rest at their least

        double least(const Member& member) const { return only_if(member.output == own, -weight); }
    };
    static constexpr double largest_term = 1e300;
    static constexpr Index poll_interval = 1024;  // rows

    // In scores of single members, which do not share their loads as a whole row's do.
    double pricing_work() const {
        return static_cast<double>(given_.count) * (2 + static_cast<double>(n_classes_) / 4);
    }

    bool is_active(const Block& block) const { return block.n_live + is_apart_ > 1; }

    Index capacity(const Block& block) const {
        Index count = 1;
        for (Index k = 0; k < block.size; ++k) count += is_kept(block, block.members[k]);
        return lesser(2 * count + spare_members, n_classes_);
    }

    static bool is_kept(const Block& block, const Member& member) {
        return member.output == block.own || member.dual != 0 || member.lag != 0;
    }

    bool price(const Host& host) {
        Index total = 0, kept = 0;
        for (Index k = 0; k < given_.count; ++k) total += capacity(blocks_[k]);
        Buffer<Member> fresh(total, false);
        Member* next = fresh;
        for (Index first = 0; first < given_.count; first += scores_.capacity) {
            if (first % poll_interval == 0 && host.should_stop(host.context)) return false;
            const Index count = lesser(scores_.capacity, given_.count - first);
            const auto row_at = [&](Index k) {
                look_ahead(rows_, first + k, given_.count, [&](Index at) { return upcoming(at); });
                return blocks_[first + k].row;
            };
            scores_.find(count, row_at, model_.weights.data(), model_.intercepts);
            for (Index k = 0; k < count; ++k) {
                Block& block = blocks_[first + k];
                choose_members(block, scores_[k], next);
                next += block.size;
                // A tile's scores are stale after its first row.
                if (is_active(block)) visit(block, count == 1);
                if (is_active(block)) exchange(block, blocks_[kept++]);
            }
        }
        members_.swap(fresh);
        n_active_ = kept;
        return true;
    }

    ALWAYS_INLINE Index upcoming(Index at) const {
        prefetch(blocks_[at].members);
        return blocks_[at].row;
    }

    // Those with mass, and the best of the others that come within the margin of one of those.
    void choose_members(Block& block, double* scores, Member* to) {
        const Index most = capacity(block);
        Index size = 0;
        double lowest = infinity;
        scores[block.own] -= 1;
        for (Index k = 0; k < block.size; ++k) {
            const Member member = block.members[k];
            if (!is_kept(block, member)) continue;
            double& score = scores[member.output];
            if (member.dual > block.least(member)) lowest = lesser(lowest, score);
            terms_[size] = score;
            to[size++] = member;
            score = -infinity;
        }
        const Index n_kept = size;
        if (is_apart_) lowest = -1;
        double bar = lowest - margin_;
        for (std::int32_t k = 0; k < n_classes_; ++k) {
            if (!(scores[k] > bar)) continue;
            Index at = size < most ? size++ : most - 1;
            for (; at > n_kept && terms_[at - 1] < scores[k]; --at) {
                terms_[at] = terms_[at - 1];
                to[at] = to[at - 1];
            }
            terms_[at] = scores[k];
            to[at] = {k};
            if (size == most) bar = terms_[most - 1];
        }
        block.members = to;
        block.size = block.n_live = static_cast<std::int32_t>(size);
        rest_settled(block, lowest);
    }

    bool sweep(const Host& host) {
        Index kept = 0;
        for (Index k = 0; k < n_active_; ++k) {
            if (k % poll_interval == 0 && host.should_stop(host.context)) return false;
            look_ahead(rows_, k, n_active_, [&](Index at) { return upcoming(at); });
            visit(blocks_[k], false);
            if (is_active(blocks_[k])) exchange(blocks_[k], blocks_[kept++]);
        }
        n_active_ = kept;
        return true;
    }

    void visit(Block& block, bool has_terms) {
        const auto row = rows_[block.row];
        Member* const members = block.members;
        const Index size = block.n_live;
        double* const terms = terms_;
        double highest = -infinity, lowest = infinity;
        // On sparse rows, a vector of classes costs about as much as a single one.
        const bool scores_all = !Rows::is_dense && !has_terms && n_classes_ <= lanes * size;
        if (scores_all)
            scores_.find(
                1, [&](Index) { return block.row; }, model_.weights.data(), model_.intercepts);
        block.gain = 0;
        for (Index k = 0; k < size; ++k) {
            const Index output = members[k].output;
            if (!has_terms)
                terms[k] = (scores_all ? scores_[0][output] : model_.predict(row, output)) -
                           (output == block.own);
            highest = greater(highest, terms[k]);
            if (members[k].dual > block.least(members[k])) lowest = lesser(lowest, terms[k]);
        }
        work_ += static_cast<double>(size);
        if (is_apart_) {
            for (Index k = 0; k < size; ++k) step_alone(block, row, k);
        } else if (highest > lowest) {
            violation_ += lesser((highest - lowest) * (highest - lowest), most_violation);
            ++n_violations_;
            for (Index k = 0; k < size; ++k) {
                rooms_[k] = members[k].dual - block.least(members[k]);
                rises_[k] = terms[k] - highest;
                // One that is at its least and trails all the others cannot move.
                if (members[k].rate == 0 && (rooms_[k] > 0 || terms[k] > lowest))
                    members[k].rate = 1 / model_.curvature(row, members[k].output);
                gap_ += rooms_[k] * (highest - terms[k]);
            }
            const double level = find_level(members, size);
            for (Index k = 0; k < size; ++k) {
                const double change = greater((rises_[k] - level) * members[k].rate, -rooms_[k]);
                if (change == 0) continue;
                Member& member = members[k];
                block.gain += change * (terms[k] - highest);
                member.dual = change == -rooms_[k] ? block.least(member) : member.dual + change;
                if (job_.average) member.lag += change * n_sweeps_;
                model_.move(row, member.output, -change);
            }
        }
        rest_settled(block, lowest);
    }

    struct Alone {
        double low, high, softness, slope;
    };

    ALWAYS_INLINE Alone alone(const Block& block, Index k) const {
        const Member& member = block.members[k];
        const bool is_own = member.output == block.own;
        const double end = given_.steepest * block.weight,
                     softness = given_.softness / block.weight;
        return {only_if(is_own, -end), only_if(!is_own, end), softness,
                terms_[k] + !is_own - softness * member.dual};
    }

    template <class Row>
    ALWAYS_INLINE void step_alone(Block& block, const Row& row, Index k) {
        Member& member = block.members[k];
        const auto [low, high, softness, slope] = alone(block, k);
        if (member.dual == (slope > 0 ? high : low)) return;
        if (member.rate == 0) member.rate = 1 / (model_.curvature(row, member.output) + softness);
        const double next = clip(member.dual + slope * member.rate, low, high);
        gap_ += piece_gap(member.dual, slope, low, high, softness);
        violation_ += lesser(slope * slope, most_violation);
        ++n_violations_;
        block.gain += (next - member.dual) * slope;
        model_.move(row, member.output, member.dual - next);
        member.dual = next;
    }

    // The level at which the changes max((rise - level) rate, -room) sum to 0 (Michelot 1986).
    ALWAYS_INLINE double find_level(const Member* members, Index size) const {
        double level = -largest_term;
        for (Index before = size + 1;;) {
            Index count = 0;
            double sum = 0, rates = 0;
            for (Index k = 0; k < size; ++k) {
                const double rate = members[k].rate;
                const bool is_free = (rises_[k] - level) * rate >= -rooms_[k];
                count += is_free;
                rates += only_if(is_free, rate);
                sum += only_if(is_free, rises_[k] * rate) - only_if(!is_free, rooms_[k]);
            }
            if (count >= before || rates == 0) return level;
            level = sum / rates;
            before = count;
        }
    }

    ALWAYS_INLINE void rest_settled(Block& block, double lowest) {
        for (Index k = block.n_live; k-- > 0;) {
            Member& member = block.members[k];
            if (is_apart_) {
                const Alone own = alone(block, k);
                const double end = own.slope > 0 ? own.high : own.low;
                if (std::fabs(own.slope) <= margin_ || member.dual != end) continue;
            } else if (terms_[k] >= lowest - margin_ || member.dual > block.least(member)) {
                continue;
            }
            terms_[k] = terms_[--block.n_live];
            exchange(member, block.members[block.n_live]);
        }
    }

    bool store_flows() {
        const auto each_flow = [&](auto visit) {
            for (Index i = 0; i < given_.count; ++i)
                for (Index k = 0; k < blocks_[i].size; ++k) {
                    const Member member = blocks_[i].members[k];
                    const double mass = member.dual - member.lag / n_sweeps_;
                    if (is_apart_ ? mass != 0 : member.output != blocks_[i].own && mass > 0)
                        visit(blocks_[i].id, member.output, std::fabs(mass));
                }
        };
        Index* const start = given_.new_start;
        each_flow([&](Index id, std::int32_t, double) { ++start[id]; });
        for (Index i = 0; i < given_.count; ++i) start[i + 1] += start[i];
        std::int32_t* rivals;
        double* masses;
        if (given_.allocate(given_.context, start[given_.count], &rivals, &masses)) return false;
        each_flow([&](Index id, std::int32_t rival, double mass) {
            rivals[--start[id]] = rival;
            masses[start[id]] = mass;
        });
        return true;
    }

    const Rows& rows_;
    const JointPieces given_;
    AscentJob& job_;
    const Index n_classes_;
    const bool is_apart_ = given_.steepest > 0;
    ProximalModel<Rows, true> model_;
    Scores<Rows> scores_;
    Buffer<Block> blocks_;  // the active ones first
    Buffer<Member> members_;
    Buffer<double> terms_{n_classes_}, rooms_{n_classes_}, rises_{n_classes_};
    Index n_active_ = 0;
    double n_sweeps_ = 0;
    double margin_ = first_margin;  // a member that trails by more is set aside
    double gap_ = 0, violation_ = 0, n_violations_ = 0, work_ = 0;  // of this sweep
};

Status ascend_jointly(const Matrix& matrix, const JointPieces& pieces, const Penalty& penalty,
                      const Lapack& lapack, const Host& host, AscentJob& job) {
    Status status = solved;
    with_rows(matrix, [&]<class Rows>(const Rows& rows) {
        status = JointAscent<Rows>(rows, pieces, penalty, lapack, job).run(host);
    });
    return status;
}

}  // namespace
}  // namespace shuffleprox
