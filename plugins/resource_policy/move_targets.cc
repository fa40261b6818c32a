#include "plugins/resource_policy/move_targets.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <vector>

#include "framework/plugin/group.h"
#include "framework/profile/victims.h"
#include "plugins/resource_policy/node_marks.h"
#include "plugins/resource_policy/unit_choices.h"

namespace berth {
namespace {

bool has_data_on_its_node(const Cluster& cluster, const Pod& pod) {
  const std::string* listed = pod.annotations.find("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes");
  const std::vector<std::string> expendable = absl::StrSplit(listed != nullptr ? *listed : "", ',');
  const auto is_kept = [&](const std::string& name) { return std::ranges::count(expendable, name) == 0; };
  return std::ranges::any_of(pod.shape->local_volumes, is_kept) ||
         std::ranges::any_of(bound_volumes_of(cluster, pod), [](const auto& volume) { return volume->is_local; });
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

bool is_movable(const PolicyIndex& index, const Pod& pod) {
  const Labels own = without_guard_marks(pod);
  // Karpenter also takes a duration here. Any value but "false" is taken to forbid the move.
  if (carries(own, kSafeToEvictAnnotation, "false") || carries(own, "karpenter.sh/do-not-evict", "true") ||
      (own.contains(kDoNotDisruptAnnotation) && !carries(own, kDoNotDisruptAnnotation, "false")))
    return false;
  if (!carries(own, kSafeToEvictAnnotation, "true") && has_data_on_its_node(index.cluster(), pod)) return false;
  return desired_replicas(index.cluster(), *pod.shape) && !index.revisions().is_rolling_out(*pod.shape);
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
