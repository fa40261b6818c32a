#include "plugins/queues/protections.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace berth::queues {
namespace {

// Other victims get their turn meanwhile.
constexpr Duration kSpareAfterFailedEvictionFor = std::chrono::minutes(3);

}  // namespace

Time Protections::safe_until(const Books& books, const Books::Placed& placed, Time now) const {
  const Pod& pod = *placed.pod;
  const Tree& tree = books.tree();
  const Tree::Queue& queue = tree[placed.leaf];
  const Ptr<QueueObject>& object = queue.object ? queue.object : tree[queue.parent].object;
  // Another scheduler would give the room to the pod's replacement.
  if (pod.priority() >= kClusterCriticalPriority || belongs_to_its_node(pod) || !books.governs(pod)) return kNever;
  if (object && object->api == Api::kVolcano && opts_out_of_eviction(pod)) return kNever;
  const auto spared = spared_until_.find(pod.uid);
  const Time until = spared != spared_until_.end() ? spared->second : Time();
  if (queue.min_runtime == Duration()) return until;
  return std::max(until, std::min(pod.started != kNever ? pod.started : pod.created, now) + queue.min_runtime);
}

Protections::Spending Protections::spent() const {
  Spending spending;
  for (const auto& [uid, shape] : guarded_) {
    const Cluster::Placement* placed = cluster_.find_placed(uid);
    if (placed == nullptr || placed->pod->terminating) continue;
    for (const BudgetId id : budgets_.covering(shape))
      spending[id] += std::ranges::count(budgets_.budget(id).disrupted_pods, placed->pod->name) == 0 ? 1 : 0;
  }
  return spending;
}

bool Protections::spend(Spending& spending, std::span<const Pod* const> pods) const {
  absl::InlinedVector<BudgetId, 8> added;
  for (const Pod* pod : pods) {
    const BudgetIndex::Ids ids = budgets_.covering(pod->shape);
    if (ids.empty()) continue;
    // The Eviction API refuses a pod that has several budgets.
    if (ids.size() == 1 && spending[ids.front()] < budgets_.budget(ids.front()).disruptions_allowed) {
      ++spending[added.emplace_back(ids.front())];
      continue;
    }
    for (const BudgetId id : added) --spending[id];
    return false;
  }
  return true;
}

void Protections::follow_eviction(const Pod& victim, bool is_under_way, Time now) {
  if (is_under_way) {
    if (!budgets_.covering(victim.shape).empty()) guarded_.emplace(victim.uid, victim.shape);
    return;
  }
  guarded_.erase(victim.uid);
  if (cluster_.find_placed(victim.uid) == nullptr) return;
  std::erase_if(spared_until_, [&](const auto& each) { return each.second <= now; });
  spared_until_[victim.uid] = now + kSpareAfterFailedEvictionFor;
  ++revision_;
}

}  // namespace berth::queues
