#pragma once

namespace shuffleprox {
namespace {

constexpr double least_curvature = 1e-280;
constexpr double sum_error = 1e-14;
constexpr double unbounded_margin = 1e-3;
constexpr double least_ridge = 1e-15;
constexpr double ridge_growth = 100;
constexpr double stall_depth = 1e-6;

constexpr double most_first_decrement = 4;
constexpr double max_starts = 5;
constexpr double most_barrier_growth = 1e4;
constexpr double most_infeasibility = 1e-6;
constexpr double active_growth = 3;
constexpr double indicator_depth = 300;
constexpr double max_idle_steps = 10;
constexpr double near_end = 1e-3;
constexpr double trusted_predictor = 0.25;
constexpr double least_margin = 5e-4;
constexpr double most_margin = 0.1;

constexpr double most_grams = 6;
constexpr double narrowing = 2;
constexpr double settled_share = 0.1;
constexpr double jammed_length = 0.1;
constexpr double short_length = 0.3;
constexpr double full_length = 0.9;
constexpr double least_active_rows = 3;
constexpr double rich_grace = 20;
constexpr double first_proximal_weight = 0.1;
constexpr double least_proximal_weight = 1e-14;
constexpr double full_step_relief = 0.1;
constexpr double damping_share = 0.01;
constexpr double max_line_trials = 40;
constexpr double line_tolerance = 0.02;
constexpr double most_line_growth = 10;
constexpr double secant_margin = 0.2;
constexpr double stationary_share = 1e-18;

constexpr double max_sweeps = 200;
constexpr double hot_gain = 3;

}  // namespace
}  // namespace shuffleprox
