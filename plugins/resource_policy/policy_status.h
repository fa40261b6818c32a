#pragma once

#include <span>
#include <string>

#include "plugins/resource_policy/policy_index.h"
#include "plugins/resource_policy/scale_down.h"

namespace berth {

// `ranks` come from rank_for_scale_down, and `pending` are the policy's pods that have no node yet.
PolicyStatus status_of(const PolicyIndex& index, const PolicyUsage& usage, std::span<const PodRank> ranks,
                       std::span<const PodPtr> pending, Time now);

// Whether the condition holds, and tells of a likely mistake in the policy.
bool is_problem(const PolicyStatus::Condition& condition);

// Names the workloads that have come to rest with pods in a lower tier, while a higher unit is under its caps. Empty if
// there are none.
std::string describe_lost_splits(const PolicyIndex& index, const PolicyUsage& usage, Time now);

// The merge patch that writes the status, stamped with `now`.
std::string status_patch_for(const PolicyStatus& status, Time now);

}  // namespace berth
