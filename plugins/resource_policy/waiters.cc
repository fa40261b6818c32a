#include "plugins/resource_policy/waiters.h"

#include <optional>
#include <string>
#include <tuple>

#include "plugins/resource_policy/unit_choices.h"

namespace berth {
namespace {

UnitId unit_to_wait_for(const UnitChoices& choices, const Pod& pod, Time now) {
  const PolicyUsage& usage = choices.usage();
  UnitId best = usage.outside();
  std::optional<std::tuple<bool, bool, bool, int>> best_merit;
  for (const UnitId id : usage.order()) {
    if (!choices.allows(id)) continue;
    const PolicyUnit& unit = usage.spec().units[id];
    const bool is_outwaited = unit.fallback_after && pod.created + *unit.fallback_after <= now;
    // Of units that have all been outwaited, the demand stays with the last.
    const std::tuple merit(unit.requests_capacity, !is_outwaited, choices.has_room(id),
                           is_outwaited ? -usage.tier_of(id) : usage.tier_of(id));
    if (best_merit && merit <= *best_merit) continue;
    best_merit = merit;
    best = id;
  }
  return best;
}

}  // namespace

PodsByPolicy unplaced_by_policy(const PolicyIndex& index, std::span<const PodPtr> pending) {
  PodsByPolicy pods;
  for (const PodPtr& pod : pending) {
    for (const PolicyUsage* usage : index.governing(*pod)) {
      if (index.cluster().find_placed(pod->uid) == nullptr) pods[usage].push_back(pod);
    }
  }
  return pods;
}

std::vector<Waiter> assign_waiters(const PolicyIndex& index, const PolicyUsage& usage, std::span<const PodPtr> pods,
                                   Time now) {
  std::map<std::string, UnitChoices::Supposed> groups;
  std::map<std::string, UnitChoices::Supposed> workloads;
  std::vector<Waiter> waiters;
  for (const PodPtr& pod : pods) {
    if (!pod->scheduling_gates.empty() || index.cluster().find_nominee(pod->uid) != nullptr) continue;
    UnitChoices::Supposed& group = groups[usage.group_of(*pod->shape)];
    UnitChoices::Supposed& workload = workloads[workload_of(*pod->shape)];
    UnitChoices choices(index, usage, *pod, now);
    choices.suppose(group, workload);
    const bool is_held = index.sole_policy(*pod) == nullptr;
    const UnitId unit = is_held ? usage.outside() : unit_to_wait_for(choices, *pod, now);
    group.add(*pod, unit, 1);
    workload.add(*pod, unit, 1);
    waiters.push_back({pod, unit});
  }
  return waiters;
}

}  // namespace berth
