#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "framework/plugin/decision.h"
#include "framework/scheduler/eviction_plan.h"
#include "framework/scheduler/queue.h"

namespace berth {

// What has been decided in a pod's turn, for that pod alone or for its group. None of it has taken effect.
struct Outcome {
  Proposal proposal;
  // Set if one pod's own cycle has just made the proposal, which then needs no second judgement.
  std::optional<CycleState> state;

  std::vector<PodPtr> refused;  // The pods that go on waiting.
  Decision refusal;             // What all of them are told. It names no pod, node or victim.
  Queue::Rejection rejection;   // What they wait for, unless they only back off.
  bool backs_off = false;
  std::function<void()> follow_up;  // May be null.

  // With either of these, nothing has been decided.
  Queue::WaitKey awaited = 0;  // The extenders that have yet to answer.
  bool is_outdated = false;    // The nodes have changed since the extenders were asked.
};

// One for each refused pod, in order, with its nomination and its victims.
std::vector<Decision> refusals_of(const Outcome& outcome, const EvictionPlan& evictions);

}  // namespace berth
