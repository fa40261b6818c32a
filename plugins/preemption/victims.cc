#include "plugins/preemption/victims.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <limits>
#include <tuple>

#include "framework/plugin/rank.h"

namespace berth {

bool is_more_important(const Pod* a, const Pod* b) {
  if (a->priority() != b->priority()) return a->priority() > b->priority();
  return std::tie(a->started, a->name, a->ns()) < std::tie(b->started, b->name, b->ns());
}

std::size_t order_for_reprieve(BudgetIndex& budgets, std::vector<const Pod*>& pods) {
  std::ranges::sort(pods, is_more_important);
  absl::flat_hash_map<BudgetId, std::int32_t> spent;
  absl::flat_hash_set<const Pod*> breaking;
  for (const Pod* pod : pods) {
    for (const BudgetId id : budgets.covering(pod->shape)) {
      const DisruptionBudget& budget = budgets.budget(id);
      if (std::ranges::count(budget.disrupted_pods, pod->name) != 0) continue;
      if (++spent[id] > budget.disruptions_allowed) breaking.insert(pod);
    }
  }
  if (!breaking.empty()) std::ranges::stable_partition(pods, [&](const Pod* pod) { return breaking.contains(pod); });
  return breaking.size();
}

Harm harm_of(const Victims& victims) {
  if (victims.pods.empty()) return {victims.budget_violations, std::numeric_limits<std::int32_t>::min()};
  const Pod& top = *std::ranges::min(victims.pods, is_more_important);
  Harm harm = Harm::of_one(top.priority(), top.started);
  harm.budget_violations = victims.budget_violations;
  harm.victims = victims.pods.size();
  harm.priority_sum = 0;
  for (const Pod* pod : victims.pods) harm.priority_sum += Harm::weight_of(pod->priority());
  return harm;
}

bool BestChoice::is_beaten_by(const Tier& tier, const Harm& harm, const NodeInfo& node) const {
  if (empty()) return true;
  if (tier != tier_) return tier > tier_;
  return harm != harm_ ? harm < harm_ : wins_tie(node, *victims_.node);
}

void BestChoice::consider(const Tier& tier, const Victims& victims) {
  const Harm harm = harm_of(victims);
  if (is_beaten_by(tier, harm, *victims.node)) std::tie(tier_, harm_, victims_) = std::tie(tier, harm, victims);
}

PostFilterResult BestChoice::result(const Cluster& cluster) const {
  PostFilterResult result{Status::success(), victims_.node->name()};
  for (const Pod* pod : victims_.pods) result.victims.push_back(cluster.find_placed(pod->uid)->pod);
  return result;
}

}  // namespace berth
