#pragma once

#include <chrono>
#include <map>
#include <span>
#include <vector>

#include "framework/plugin/handle.h"
#include "plugins/resource_policy/policy_index.h"

namespace berth {

// A pod asks for a node in its best unit alone for this long, which is two scans of Cluster Autoscaler.
inline constexpr Duration kAskBestUnitFor = std::chrono::seconds(20);

// A pod of a policy that has no node yet, and the unit in which it needs one.
struct Waiter {
  PodPtr pod;
  UnitId unit = 0;  // outside() if every unit is at its cap, counting the waiters before it.
  // Where an autoscaler is to add a node, best first. The last may be outside().
  std::vector<UnitId> wanted;
};

using PodsByPolicy = std::map<const PolicyUsage*, std::vector<PodPtr>>;

// Those of `pending` that are not reserved on a node, under each policy that governs them, in the same order.
PodsByPolicy unplaced_by_policy(const PolicyIndex& index, std::span<const PodPtr> pending);

// Gives each pod the highest unit that it may go to, counting the pods before it. Units that request capacity come
// first, and a unit is passed over once the pod has outwaited its fallbackAfter, unless no other is left. Pods that are
// gated or nominated need no new node, and are left out.
//
// That unit may be one that no autoscaler can grow, so after kAskBestUnitFor those after it are wanted too. A node that
// is on its way by then still meets the demand.
std::vector<Waiter> assign_waiters(const PolicyIndex& index, const PolicyUsage& usage, std::span<const PodPtr> pods,
                                   Time now);

}  // namespace berth
