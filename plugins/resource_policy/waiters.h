#pragma once

#include <map>
#include <span>
#include <vector>

#include "framework/plugin/handle.h"
#include "plugins/resource_policy/policy_index.h"

namespace berth {

// A pod of a policy that has no node yet, and the unit in which it needs one.
struct Waiter {
  PodPtr pod;
  UnitId unit = 0;  // outside() if every unit is at its cap, counting the waiters before it.
};

using PodsByPolicy = std::map<const PolicyUsage*, std::vector<PodPtr>>;

// Those of `pending` that are not reserved on a node, under each policy that governs them, in the same order.
PodsByPolicy unplaced_by_policy(const PolicyIndex& index, std::span<const PodPtr> pending);

// Gives each pod the highest unit that it may go to, counting the pods before it. Units that request capacity come
// first, and a unit is passed over once the pod has outwaited its fallbackAfter, unless no other is left. Pods that are
// gated or nominated need no new node, and are left out.
std::vector<Waiter> assign_waiters(const PolicyIndex& index, const PolicyUsage& usage, std::span<const PodPtr> pods,
                                   Time now);

}  // namespace berth
