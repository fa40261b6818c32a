#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/model/selector_index.h"
#include "framework/support/recent_cache.h"

namespace berth {

// Numbers a PodDisruptionBudget while it exists. Small, dense and reused.
using BudgetId = std::uint32_t;
inline constexpr BudgetId kNoBudget = 0;

// Finds the PodDisruptionBudgets that cover a pod. A change to a budget's status voids nothing.
class BudgetIndex final : public ClusterIndex {
 public:
  using Ids = absl::InlinedVector<BudgetId, 2>;

  explicit BudgetIndex(const Cluster& /*cluster*/) {}

  // As in kube-scheduler's preemption, an empty selector covers no pod, and a pod without labels has no budget.
  [[nodiscard]] Ids covering(const ShapePtr& shape);
  [[nodiscard]] const DisruptionBudget& budget(BudgetId id) const { return *budgets_[id]; }
  // By BudgetId: 1 if evicting any pod that the budget covers would break it.
  [[nodiscard]] const std::vector<std::uint8_t>& exhausted() const { return exhausted_; }
  // Rises with every change to a budget.
  [[nodiscard]] std::uint64_t revision() const { return revision_; }
  // Rises when covering() may give another answer for a pod of this namespace.
  [[nodiscard]] std::uint64_t coverage_revision(const std::string& ns) const;
  // The highest of those.
  [[nodiscard]] std::uint64_t coverage_revision() const { return coverage_revision_; }

  void object_changed(const Object* before, const Object* after) override;

 private:
  struct InNamespace {
    std::map<std::string, BudgetId> by_name;
    std::uint64_t coverage_revision = 0;
  };
  struct Covered {
    ShapePtr shape;  // Keeps the key's address from being reused.
    std::uint64_t coverage_revision = 0;
    Ids ids;
  };

  BudgetId new_id();
  void forget_namespace(const std::string& ns);

  std::vector<Ptr<DisruptionBudget>> budgets_{nullptr};
  std::vector<std::uint8_t> exhausted_{0};
  std::vector<BudgetId> free_ids_;
  absl::flat_hash_map<std::string, InNamespace> by_namespace_;  // Those that have had a budget.
  SelectorIndex<BudgetId> by_selector_;
  RecentCache<const PodShape*, Covered> covered_{4096};
  std::uint64_t revision_ = 0;
  std::uint64_t coverage_revision_ = 0;
  std::uint64_t forgotten_revision_ = 0;  // The highest coverage revision of the namespaces that were deleted.
};

}  // namespace berth
