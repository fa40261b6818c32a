#pragma once

#include "framework/plugin/handle.h"
#include "plugins/resource_policy/policy_index.h"

// Where a policy would rather have a running pod.
namespace berth {

// Whether `to` would be better for a pod that is in `from`. For a pod over its unit's cap, any other unit is.
bool is_improvement(const PolicyUsage& usage, UnitId from, bool is_over_cap, UnitId to);
// The units that would be better for a member and whose caps leave room for it, highest first.
std::vector<UnitId> better_units(const PolicyIndex& index, const PolicyUsage& usage, const PolicyUsage::Member& member,
                                 bool is_over_cap, Time now);
// The node with the best score for the pod's replacement, in the highest tier of `units` that has one. Null if no node
// passes the filters of the pod's profile. The pod must be this scheduler's.
const NodeInfo* find_target(Handle& handle, const PolicyUsage& usage, const Pod& pod, std::span<const UnitId> units);

}  // namespace berth
