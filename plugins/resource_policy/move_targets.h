#pragma once

#include "framework/plugin/handle.h"
#include "plugins/resource_policy/policy_index.h"

// Whether a running pod may be moved, and where to.
namespace berth {

// False if an annotation forbids the pod's eviction, if it would lose data on its node and none allows that, or if no
// workload of a known size would replace it in kind.
bool is_movable(const PolicyIndex& index, const Pod& pod);
// Whether the pod's disruption budgets allow its eviction, as far as the view knows. The Eviction API has the last
// word.
bool budgets_allow_eviction(const Cluster& cluster, const Pod& pod);

// Whether `to` would be better for a pod that is in `from`. For a pod over its unit's cap, any other unit is.
bool is_improvement(const PolicyUsage& usage, UnitId from, bool is_over_cap, UnitId to);
// The units that would be better for a member and whose caps leave room for it, highest first.
std::vector<UnitId> better_units(const PolicyIndex& index, const PolicyUsage& usage, const PolicyUsage::Member& member,
                                 bool is_over_cap, Time now);
// The node with the best score for the pod's replacement, in the highest tier of `units` that has one. Null if no node
// passes the filters of the pod's profile, or if the pod is another scheduler's or cannot go without others, as in a
// gang.
const NodeInfo* find_target(Handle& handle, const PolicyUsage& usage, const Pod& pod, std::span<const UnitId> units);

}  // namespace berth
