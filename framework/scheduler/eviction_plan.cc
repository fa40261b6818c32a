#include "framework/scheduler/eviction_plan.h"

#include <absl/container/flat_hash_set.h>
#include <absl/status/status.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "framework/profile/victims.h"

namespace berth {

absl::StatusOr<EvictionPlan> plan_evictions(const Parts& parts, const Proposal& proposal) {
  if (proposal.evictions.empty()) return EvictionPlan();
  Cluster& cluster = parts.handle.cluster();
  EvictionPlan plan;
  std::vector<const Pod*> chosen;
  absl::flat_hash_set<const Pod*> seen;
  const Pod* strongest = nullptr;  // Of the preemptors whose victims are taken by priority.
  for (const Proposal::Eviction& eviction : proposal.evictions) {
    const Cluster::Placement* placed = cluster.find_placed(eviction.victim->uid);
    if (placed == nullptr) return absl::NotFoundError("pod " + eviction.victim->key() + " is not on a node");
    if (!eviction.honours_budgets && !eviction.preemptor)
      return absl::InvalidArgumentError("pod " + eviction.victim->key() + " is to be preempted by no pod");
    if (!eviction.honours_budgets && (strongest == nullptr || eviction.preemptor->priority() > strongest->priority()))
      strongest = eviction.preemptor.get();
    if (!seen.insert(placed->pod.get()).second) continue;
    chosen.push_back(placed->pod.get());
    plan.push_back({eviction});
  }

  const VictimPricer pricer(
      cluster, parts.profile_to_judge(strongest != nullptr ? *strongest : *chosen.front()), strongest,
      [&](const Pod& pod) { return strongest == nullptr || pod.priority() < strongest->priority(); });
  const std::optional<PricedVictims> victims = pricer.price(chosen);
  if (!victims)
    return absl::FailedPreconditionError("a victim's group has a pod that " + strongest->key() + " may not evict");
  std::map<std::string, std::size_t> first_of_group;
  for (std::size_t i = 0; i < plan.size(); ++i)
    first_of_group.try_emplace(plan[i].group = pricer.group_of(*chosen[i]), i);
  for (const Pod* pod : victims->dependants()) {
    std::string group = pricer.group_of(*pod);
    const PlannedEviction& cause = plan[first_of_group[group]];
    std::string reason = fmt::format("This pod went too, because {} cannot run without pod {}.",
                                     group.empty() ? "it" : group, cause.victim->key());
    if (!cause.reason.empty()) reason = fmt::format("{} {}", cause.reason, reason);
    plan.push_back({{cluster.find_placed(pod->uid)->pod, cause.preemptor, cause.node, cause.honours_budgets, reason},
                    std::move(group),
                    true});
  }
  return plan;
}

}  // namespace berth
