#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>

#include "framework/plugin/holds.h"
#include "framework/policy/policy_index.h"

namespace berth {

// A pod holds its requests, and one of "pods", in its group's part of its node's unit. The unit's caps are the limits.
// A key reads "NAMESPACE/POLICY GROUP RESOURCE UNIT". Ledgers store these keys, so their spelling must not change.
class PolicyHolds final : public HoldSource, private PolicyIndex::Listener {
 public:
  explicit PolicyHolds(Cluster& cluster) : index_(cluster.index<PolicyIndex>()) { index_.add_listener(this); }

  std::span<const Hold> holds_of(const Pod& pod, const NodeInfo& node) override;
  [[nodiscard]] bool is_idle() const override { return index_.empty(); }
  [[nodiscard]] std::string contends_for(const Pod& pod) const override;

 private:
  void member_changed(const PolicyBook& /*book*/, const Pod& /*pod*/) override {}
  void books_changed(bool rebuilt) override;
  const Holds& holds_in(const PolicyBook& book, UnitId unit, const ShapePtr& shape);

  PolicyIndex& index_;
  // Replicas come in runs, so the holds of the last shape are kept, by the policy's serial and the unit.
  ShapePtr last_shape_;
  std::map<std::pair<std::uint64_t, UnitId>, Holds> last_holds_;
  Holds joined_;  // For a pod that several policies select.
};

}  // namespace berth
