#pragma once

#include <cstdint>
#include <vector>

#include "framework/cluster/budget_index.h"
#include "framework/plugin/extender.h"
#include "framework/profile/node_class.h"
#include "framework/profile/profile.h"

namespace berth {

// Higher priority first, then earlier start.
bool is_more_important(const Pod* a, const Pod* b);

// Whether a preemptor of this priority may evict `pod`. A pod that only a trial has placed cannot be evicted.
inline bool is_evictable(const Cluster& cluster, const Pod& pod, std::int32_t priority) {
  return pod.priority() < priority && (!pod.node_name.empty() || cluster.find_placed(pod.uid) != nullptr);
}

// Orders pods as they are to be spared: those whose eviction breaks a PodDisruptionBudget first, and each part by
// importance. Returns the size of the first part.
std::size_t order_for_reprieve(BudgetIndex& budgets, std::vector<const Pod*>& pods);

Harm harm_of(const Victims& victims);

// Keeps the best of the choices that it is given: the highest tier, then the least harm, then the usual tie-break.
class BestChoice {
 public:
  [[nodiscard]] bool is_beaten_by(const Tier& tier, const Harm& harm, const NodeInfo& node) const;
  void consider(const Tier& tier, const Victims& victims);
  [[nodiscard]] bool empty() const { return victims_.node == nullptr; }
  [[nodiscard]] PostFilterResult result(const Cluster& cluster) const;

 private:
  Tier tier_;
  Harm harm_;
  Victims victims_;
};

}  // namespace berth
