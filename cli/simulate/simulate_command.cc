#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <ctime>
#include <fstream>
#include <iostream>
#include <map>
#include <stdexcept>

#include "cli/simulate/result.h"
#include "cli/simulate/simulation.h"
#include "framework/support/input_error.h"

namespace berth {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kConditionMet = 3;

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// Whether a condition of --fail-on holds in the result or in any of its scenarios. A pod that admission refuses, and a
// rollout that is stuck, are as bad as a pending pod. So is an edit whose pods were not judged.
bool holds(const std::string& condition, const SimulationResult& result, std::int64_t new_not_created) {
  using Scenario = simulation::Questions::Scenario;
  const auto in_any = [&](std::int64_t Scenario::*count) {
    return std::ranges::any_of(result.scenarios, [&](const Scenario& each) { return each.*count != 0; });
  };
  if (condition.ends_with("pending") && (result.has_unjudged_edits || !result.delayed.empty())) return true;
  if (condition == "pending") {
    return !result.pending.empty() || !result.not_created.empty() || !result.stuck.empty() ||
           in_any(&Scenario::pending) || in_any(&Scenario::not_created);
  }
  if (condition == "new-pending") {
    return std::ranges::any_of(result.pending, &simulation::Outcome::Pending::is_new) || new_not_created != 0 ||
           in_any(&Scenario::new_pending) || in_any(&Scenario::new_not_created);
  }
  if (condition == "preemption") return !result.preempted.empty() || in_any(&Scenario::preempted);
  if (condition == "outage") return !result.outages.empty() || in_any(&Scenario::outages);
  if (condition == "lost") return !result.lost.empty() || in_any(&Scenario::lost);
  if (condition == "blocked") return !result.blocked.empty();
  return !result.unmodelled.empty();
}

}  // namespace

int execute(const SimulateFlags& flags, const Registry& registry) {
  if (!flags.html.empty() && !std::ofstream(flags.html, std::ios::app))
    throw InputError(flags.html + ": " + std::strerror(errno));
  const Clock::time_point began = Clock::now();
  Simulation& loaded = Simulation::load(flags.world, registry);
  if (!flags.fail_on.empty() && loaded.has_empty_input())
    throw InputError("--fail-on: the input holds no objects that Berth reads, so there is nothing to judge");
  simulation::World& world = loaded.world();
  // With edits, "before" is the settled cluster that they are made to. Without, it is the input.
  const bool has_edits = loaded.has_edits();
  simulation::PendingSet baseline = pending_in_input(world);
  std::vector<simulation::NodeLoad> before;
  if (!flags.html.empty() && !has_edits) before = node_loads(world);
  std::map<simulation::ObjectId, simulation::History::Refusal> refused_before;

  const Clock::time_point started = Clock::now();
  const double cpu_at_start = cpu_seconds();
  world.settle();
  if (has_edits) {
    baseline = pending_now(world);
    refused_before = world.history().refusals;
    if (!flags.html.empty()) before = node_loads(world);
    loaded.edit();
  }
  const Duration took = Clock::now() - started;
  const double cpu_taken = cpu_seconds() - cpu_at_start;
  SimulationResult result{outcome_of(world, baseline, flags.pool_label),
                          flags.fail_each,
                          {},
                          seconds_of(started - began),
                          seconds_of(took),
                          cpu_taken,
                          loaded.has_unjudged_edits()};
  if (!flags.fail_each.empty()) {
    const Clock::time_point asked = Clock::now();
    const double cpu_when_asked = cpu_seconds();
    simulation::Questions questions(world, loaded.progress_of("Failing each", "scenarios"));
    result.scenarios = questions.fail_each(flags.fail_each);
    merge_remarks(result.unmodelled, questions.unmodelled);
    merge_remarks(result.notices, questions.notices);
    result.schedule_seconds += seconds_of(Clock::now() - asked);
    result.schedule_cpu_seconds += cpu_seconds() - cpu_when_asked;
  }
  loaded.end_progress();

  if (!flags.html.empty() &&
      !(std::ofstream(flags.html) << result_page(result, before, node_loads(world), flags.command_line)).flush())
    throw std::runtime_error(flags.html + ": " + std::strerror(errno));
  flags.world.output == "json" ? print_result_json(result, std::cout)
                               : print_result(result, flags.world.output == "wide", std::cout);
  const std::int64_t new_not_created = simulation::newly_refused(refused_before, world.history().refusals);
  int status = 0;
  for (const std::string& condition : flags.fail_on) {
    if (!holds(condition, result, new_not_created)) continue;
    spdlog::error("--fail-on {}: the condition is met", condition);
    status = kConditionMet;
  }
  return status;
}

}  // namespace berth
