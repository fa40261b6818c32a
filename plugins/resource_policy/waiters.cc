#include "plugins/resource_policy/waiters.h"

#include <algorithm>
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

std::vector<UnitId> units_to_grow(const UnitChoices& choices, UnitId best, bool is_best_enough) {
  const PolicyUsage& usage = choices.usage();
  std::vector<UnitId> units;
  for (auto id = std::ranges::find(usage.order(), best); id != usage.order().end(); ++id) {
    if (usage.spec().units[*id].requests_capacity && choices.allows(*id)) units.push_back(*id);
  }
  if (!usage.spec().names_growing_units && choices.allows(usage.outside())) units.push_back(usage.outside());
  if (is_best_enough && !units.empty()) units.resize(1);
  return units;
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
  // The counts as they would be if the waiters so far had their nodes.
  std::map<std::string, PodCount> groups;
  std::map<std::string, PodCount> workloads;
  std::vector<Waiter> waiters;
  for (const PodPtr& pod : pods) {
    if (!pod->scheduling_gates.empty() || index.cluster().find_nominee(pod->uid) != nullptr) continue;
    const UnitChoices::Counts present = UnitChoices::counts_for(index, usage, *pod);
    PodCount& group = groups.try_emplace(usage.group_of(*pod->shape), present.group).first->second;
    PodCount& workload = workloads.try_emplace(usage.workload_key(*pod->shape), present.workload).first->second;
    const UnitChoices choices(index, usage, *pod, now, {group, workload});
    Waiter& waiter = waiters.emplace_back(Waiter{pod, usage.outside()});
    if (index.sole_policy(*pod) == nullptr || !usage.policy()->unreadable.empty()) continue;
    // Such a pod takes a place that is counted already.
    if (choices.awaits_a_place()) {
      waiter.unit = choices.awaited();
      continue;
    }
    waiter.unit = unit_to_wait_for(choices, *pod, now);
    waiter.wanted = units_to_grow(choices, waiter.unit, now < index.wait_start(*pod, now) + kAskBestUnitFor);
    for (PodCount* count : {&group, &workload}) count->add(usage.taken_by(*pod), waiter.unit, Standing::kStays, 1);
  }
  return waiters;
}

}  // namespace berth
