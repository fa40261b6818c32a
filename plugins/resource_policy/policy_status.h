#pragma once

#include <span>
#include <string>

#include "plugins/resource_policy/policy_index.h"
#include "plugins/resource_policy/scale_down.h"

namespace berth {

// `ranks` come from rank_for_scale_down, and `pending` are the policy's pods that have no node yet.
PolicyStatus status_of(const PolicyIndex& index, const PolicyUsage& usage, std::span<const PodRank> ranks,
                       std::span<const PodPtr> pending, Time now);

// The merge patch that writes the status, stamped with `now`.
std::string status_patch_for(const PolicyStatus& status, Time now);

}  // namespace berth
