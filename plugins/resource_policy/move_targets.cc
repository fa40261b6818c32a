#include "plugins/resource_policy/move_targets.h"

#include <algorithm>
#include <vector>

#include "framework/plugin/group.h"
#include "framework/profile/victims.h"
#include "plugins/resource_policy/unit_choices.h"

namespace berth {
namespace {

bool has_annotation(const Pod& pod, std::string_view key, std::string_view value) {
  const std::string* found = pod.annotations.find(key);
  return found != nullptr && *found == value;
}

// A rollout may not replace an evicted pod in kind. A Deployment's sets are named after it, followed by a hash.
bool is_rolling_out(const Cluster& cluster, const ReplicaSet& set) {
  const std::string* wanted = set.annotations.find(kDesiredReplicasAnnotation);
  if (wanted == nullptr) return false;
  const auto deployment_of = [](const ReplicaSet& each) {
    return std::string_view(each.name).substr(0, each.name.rfind('-'));
  };
  bool has_sibling = false;
  cluster.for_each_in<ReplicaSet>(set.ns, [&](const Ptr<ReplicaSet>& other) {
    has_sibling |= other->replicas > 0 && other->name != set.name && deployment_of(*other) == deployment_of(set) &&
                   other->annotations.contains(kDesiredReplicasAnnotation);
  });
  return has_sibling || *wanted != std::to_string(set.replicas);
}

// Whether the pod's replacement would be placed with others, or its eviction would make others useless.
bool is_tied_to_others(Cluster& cluster, const Profile& profile, const Pod& pod) {
  if (std::ranges::any_of(profile.points().group, [&](const auto& each) { return each->takes(pod); })) return true;
  const auto nothing_else = [](const Pod& /*dependant*/) { return false; };
  return !VictimPricer(cluster, profile, nullptr, nothing_else).price({cluster.find_placed(pod.uid)->pod.get()});
}

const NodeInfo* best_scoring(const Profile& profile, CycleState state, const Pod& pod,
                             const std::vector<Candidate>& candidates) {
  PluginMask plugins = kAllPlugins;
  std::vector<std::int64_t> totals(candidates.size());
  if (!profile.pre_score(state, pod, candidates, plugins).ok() ||
      !profile.score(state, pod, candidates, plugins, totals, nullptr).ok())
    return nullptr;
  return candidates[std::ranges::max_element(totals) - totals.begin()].node;
}

}  // namespace

bool is_movable(const Cluster& cluster, const Pod& pod) {
  // Karpenter also takes a duration here. Any value but "false" is taken to forbid the move.
  constexpr std::string_view kDoNotDisrupt = "karpenter.sh/do-not-disrupt";
  if (has_annotation(pod, "cluster-autoscaler.kubernetes.io/safe-to-evict", "false") ||
      has_annotation(pod, "karpenter.sh/do-not-evict", "true") ||
      (pod.annotations.contains(kDoNotDisrupt) && !has_annotation(pod, kDoNotDisrupt, "false")))
    return false;
  const std::optional<std::int64_t> replicas = desired_replicas(cluster, *pod.shape);
  if (!replicas || pod.shape->controller.kind != "ReplicaSet") return replicas.has_value();
  return !is_rolling_out(cluster, *cluster.get<ReplicaSet>(pod.ns(), pod.shape->controller.name));
}

bool budgets_allow_eviction(const Cluster& cluster, const Pod& pod) {
  int budgets = 0;
  bool is_allowed = true;
  cluster.for_each_in<DisruptionBudget>(pod.ns(), [&](const Ptr<DisruptionBudget>& budget) {
    if (!budget->selector.matches(pod.labels())) return;
    ++budgets;
    is_allowed &= budget->disruptions_allowed > 0;
  });
  // The Eviction API refuses a pod that has several budgets.
  return is_allowed && budgets <= 1;
}

bool is_improvement(const PolicyUsage& usage, UnitId from, bool is_over_cap, UnitId to) {
  return to != usage.outside() && (is_over_cap ? to != from : usage.tier_of(to) > usage.tier_of(from));
}

std::vector<UnitId> better_units(const PolicyIndex& index, const PolicyUsage& usage, const PolicyUsage::Member& member,
                                 bool is_over_cap, Time now) {
  std::vector<UnitId> units;
  std::ranges::copy_if(usage.order(), std::back_inserter(units), [&](UnitId unit) {
    return usage.nodes_in(unit) != 0 && is_improvement(usage, member.unit, is_over_cap, unit);
  });
  if (units.empty()) return units;
  UnitChoices choices(index, usage, *member.pod, now);
  choices.adjust(*member.pod, index.cluster().find_placed(member.pod->uid)->node, -1);
  std::erase_if(units, [&](UnitId unit) { return !choices.has_room(unit); });
  return units;
}

const NodeInfo* find_target(Handle& handle, const PolicyUsage& usage, const Pod& pod, std::span<const UnitId> units) {
  const Profile* profile = handle.profile_for(pod);
  if (profile == nullptr || is_tied_to_others(handle.cluster(), *profile, pod)) return nullptr;
  Pod replacement = pod;
  replacement.node_name.clear();
  replacement.created = handle.now();
  Trial trial(handle.cluster());
  trial.remove(pod);
  trial.ask_about(*profile, replacement, handle.now());
  std::vector<Candidate> candidates;
  for (std::size_t i = 0; i < units.size(); ++i) {
    handle.cluster().for_each_node([&](const NodeInfo& node) {
      if (usage.unit_of(node.id) == units[i] && trial.fits(node.id).status.ok()) candidates.push_back({&node});
    });
    const bool ends_tier = i + 1 == units.size() || usage.tier_of(units[i + 1]) != usage.tier_of(units[i]);
    if (ends_tier && !candidates.empty()) return best_scoring(*profile, trial.state(), replacement, candidates);
  }
  return nullptr;
}

}  // namespace berth
