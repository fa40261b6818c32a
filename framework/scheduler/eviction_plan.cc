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
  struct Loss {
    std::size_t first = 0;  // In the plan.
    std::vector<const Pod*> chosen;
    bool has_dependants = false;
  };
  std::map<std::string, Loss> losses;  // By group.
  for (std::size_t i = 0; i < plan.size(); ++i) {
    plan[i].group = pricer.group_of(*chosen[i]);
    losses.try_emplace(plan[i].group, Loss{i}).first->second.chosen.push_back(chosen[i]);
  }
  for (const Pod* pod : victims->dependants()) {
    std::string group = pricer.group_of(*pod);
    losses[group].has_dependants = true;
    const PlannedEviction& cause = plan[losses[group].first];
    std::string reason = fmt::format("This pod went too, because {} cannot run without pod {}.",
                                     group.empty() ? "it" : group, cause.victim->key());
    if (!cause.reason.empty()) reason = fmt::format("{} {}", cause.reason, reason);
    plan.push_back({{cluster.find_placed(pod->uid)->pod, cause.preemptor, cause.node, cause.honours_budgets, reason},
                    std::move(group),
                    true});
  }
  // A group that is chosen whole has no dependants, but would have if one member stayed.
  for (auto& [group, loss] : losses) {
    if (loss.has_dependants || group.empty() || loss.chosen.size() < 2) continue;
    loss.chosen.pop_back();
    const std::optional<PricedVictims> all_but_one = pricer.price(loss.chosen);
    loss.has_dependants = !all_but_one || !all_but_one->dependants().empty();
  }
  for (PlannedEviction& each : plan) {
    each.breaks_group = losses[each.group].has_dependants;
    if (each.breaks_group && each.group.empty()) each.group = chosen.front()->uid;
  }
  return plan;
}

}  // namespace berth
