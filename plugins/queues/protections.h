#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "framework/cluster/budget_index.h"
#include "plugins/queues/books.h"

namespace berth::queues {

// What keeps a pod from being evicted for a queue, whatever the shares.
class Protections {
 public:
  // Evictions that each budget has to allow.
  using Spending = absl::flat_hash_map<BudgetId, std::int32_t>;

  explicit Protections(Cluster& cluster) : cluster_(cluster), budgets_(cluster.index<BudgetIndex>()) {}

  // Budgets apart. kNever for a pod that is safe for good.
  [[nodiscard]] Time safe_until(const Books& books, const Books::Placed& placed, Time now) const;
  // For the evictions that are under way, and that their budgets do not show yet.
  [[nodiscard]] Spending spent() const;
  // Adds the pods' evictions, unless a budget would refuse one.
  [[nodiscard]] bool spend(Spending& spending, std::span<const Pod* const> pods) const;
  // Rises when an answer may change for another cause than time or the pod's own change.
  [[nodiscard]] std::uint64_t revision() const { return budgets_.revision() + revision_; }

  void follow_eviction(const Pod& victim, bool is_under_way, Time now);

 private:
  const Cluster& cluster_;
  BudgetIndex& budgets_;
  // By UID.
  std::map<std::string, ShapePtr> guarded_;  // Being evicted, and covered by a budget.
  std::map<std::string, Time> spared_until_;
  std::uint64_t revision_ = 0;
};

}  // namespace berth::queues
