// The methods' tuning constants. None of them can make a certificate false.
#pragma once

#include "kernels.hpp"

namespace shuffleprox {
namespace {

// Both second-order methods
constexpr double least_curvature = 1e-280;  // its reciprocal cannot overflow
constexpr double sum_error = 1e-14;         // relative, of a method's own running objective
constexpr double unbounded_margin = 1e-3;   // an objective further below 0 is not rounding error
constexpr double least_ridge = 1e-15;       // the rounding error of a Gram matrix
constexpr double ridge_growth = 100;        // so that few factorisations fail
constexpr double stall_depth = 1e-6;        // of the target: any gap left by then is rounding error
constexpr double stiff_contrast = 1e3;      // a constraint may cost the matrix three digits

// Their products' parts. Work is in entries read.
constexpr Index least_part_work = 1 << 20;  // takes several times as long as waking a thread
constexpr Index max_parts = 16;             // memory is too slow to feed more threads
constexpr Index products_per_read = 16;     // BLAS makes in the time that one entry takes
constexpr Index work_per_sum = 32;          // so that clearing and merging the sums costs little
constexpr Index most_part_sums = 1 << 22;   // take 32 MB
constexpr Index false_sharing_gap = 16;     // values, keep two threads off one line of the cache

// Interior points
constexpr double most_first_decrement = 4;   // Newton's method is quick only within a few
constexpr double max_starts = 5;             // each costs a factorisation
constexpr double most_barrier_growth = 1e4;  // the decrement overstates what a poor start needs
constexpr double most_infeasibility = 1e-6;  // of the first dual residual, before the gap counts
constexpr double indicator_depth = 300;      // the gap's fall over which the scalings are compared
constexpr double active_growth = 3;          // an active piece's grows about as much as that
constexpr double max_idle_steps = 10;        // the gap may rise for a few steps and recover
constexpr double early_gap = 1e-6;  // of the objective: rounding cannot stall so large a one
constexpr double near_end = 1e-3;   // of an interval, where subtraction loses digits
constexpr double trusted_predictor = 0.25;  // a shorter step gives a poor second-order term
constexpr double least_margin = 5e-4;       // from the boundary, the customary 0.9995
constexpr double most_margin = 0.1;         // after a poor predictor, to regain centrality
// A constraint's scaling beside the rows', by about which its violation falls in a step
constexpr double first_contrast = 1e7;  // at the start, when no row is near its kink
constexpr double least_contrast = 100;  // later, when more would drown the weakest directions
constexpr double most_contrast = 1e9;   // leaves its multiplier's changes a few digits

// Multipliers
constexpr double most_grams = 6;          // over all the rows: interior points would cost no more
constexpr double narrowing = 2;           // of the width; faster costs more steps than it saves
constexpr double settled_share = 0.1;     // of the gap: a stage has little more to give
constexpr double least_active_rows = 3;   // a column, for Newton steps to see the curvature
constexpr double rich_grace = 20;         // extra steps to finish, while there are that many
constexpr double jammed_length = 0.1;     // limits the proximal weight's growth in one step
constexpr double short_length = 0.3;      // a shorter step raises that weight
constexpr double full_length = 0.9;       // a longer one lowers it
constexpr double full_step_relief = 0.1;  // by this factor, as in Levenberg and Marquardt
constexpr double first_proximal_weight = 0.1;    // of the first stage's Hessian
constexpr double least_proximal_weight = 1e-14;  // keeps the matrix definite
constexpr double damping_share = 0.01;           // for directions that even the first stage missed
constexpr double max_line_trials = 40;           // a bracket is then narrower than rounding error
constexpr double line_tolerance = 0.02;     // of the first slope; a finer search saves no steps
constexpr double most_line_growth = 10;     // a flat stretch says nothing of where it ends
constexpr double secant_margin = 0.2;       // makes a bracket shrink from both ends
constexpr double stationary_share = 1e-18;  // of the damping, in place of a curvature of 0

// Dual ascent
constexpr double max_sweeps = 200;    // a call, as sweeps over few rows still pay for every column
constexpr double hot_gain = 3;        // times the mean gain earns a row extra visits
constexpr int constraint_passes = 4;  // after each sweep, as neighbours in a chain undo each other

// Block ascent on the multi-class hinge
constexpr int spare_members = 2;          // a row may take on these, besides doubling its members
constexpr double sweeps_per_pricing = 4;  // in work, so that pricing takes a fifth of the time
constexpr double max_unpriced = 20;       // sweeps; more would fit the members at the others' cost
constexpr double first_unpriced = 5;      // doubles while the gap keeps falling
constexpr double pricing_gap = 0.05;      // of the last priced gap: the members have little to give
constexpr double first_margin = 0.1;      // about the violations that the first sweep leaves
constexpr double most_violation =
    0.06;                              // squared, that one row counts for, as an outlier's is huge
constexpr double margin_factor = 2;    // times the usual violation, which covers most moves
constexpr double margin_memory = 0.5;  // of the last pricing's margin, as the next moves as far

}  // namespace
}  // namespace shuffleprox
