#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "framework/plugin/proposal.h"
#include "framework/scheduler/parts.h"

namespace berth {

struct PlannedEviction : Proposal::Eviction {
  std::string group;          // See VictimPlugin::group_of.
  bool is_dependant = false;  // It goes only because another of its group does.
  bool breaks_group = false;  // The plan ends the group, so these victims must go all or none.
};
using EvictionPlan = std::vector<PlannedEviction>;

// A proposal's evictions, each once, followed by those of their dependants. Fails if a victim is not on a node, or a
// dependant is out of the preemptors' reach.
absl::StatusOr<EvictionPlan> plan_evictions(const Parts& parts, const Proposal& proposal);

}  // namespace berth
