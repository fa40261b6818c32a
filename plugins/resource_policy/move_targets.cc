#include "plugins/resource_policy/move_targets.h"

#include <algorithm>
#include <vector>

#include "framework/profile/trial.h"
#include "plugins/moves/mover.h"
#include "plugins/resource_policy/unit_choices.h"

namespace berth {
namespace {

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
  const Mover& mover = handle.cluster().index<Mover>();
  Pod replacement = pod;
  replacement.node_name.clear();
  replacement.created = handle.now();
  Trial trial(handle.cluster());
  trial.remove(pod);
  trial.ask_about(*profile, replacement, handle.now());
  std::vector<Candidate> candidates;
  for (std::size_t i = 0; i < units.size(); ++i) {
    handle.cluster().for_each_node([&](const NodeInfo& node) {
      if (usage.unit_of(node.id) == units[i] && !mover.is_closed(node) && trial.fits(node.id).status.ok())
        candidates.push_back({&node});
    });
    const bool ends_tier = i + 1 == units.size() || usage.tier_of(units[i + 1]) != usage.tier_of(units[i]);
    if (ends_tier && !candidates.empty()) return best_scoring(*profile, trial.state(), replacement, candidates);
  }
  return nullptr;
}

}  // namespace berth
