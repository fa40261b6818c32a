#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <tuple>

#include "framework/plugin/handle.h"
#include "framework/plugin/holds.h"
#include "plugins/resource_policy/policy_index.h"

namespace berth {

// A pod holds its requests, and one of "pods", in its group's part of its node's unit, under keys that read
// "NAMESPACE/POLICY GROUP RESOURCE UNIT". In a unit with maxPercent it also holds one of
// "NAMESPACE/POLICY KIND/WORKLOAD/UNIT". Ledgers store these keys, so their spelling must not change.
//
// The limits are the unit's caps or, for a pod that was reserved in overflow, its overflow's.
class PolicyHolds final : public HoldSource, private PolicyIndex::Listener {
 public:
  explicit PolicyHolds(Handle& handle) : index_(handle.cluster().index<PolicyIndex>()) { index_.add_listener(this); }

  std::span<const Hold> holds_of(const Pod& pod, const NodeInfo& node) override;
  [[nodiscard]] bool is_idle() const override { return index_.empty(); }
  [[nodiscard]] std::string contends_for(const Pod& pod) const override;

 private:
  void policies_changed() override;
  const Holds& holds_in(const PolicyUsage& usage, UnitId unit, const Pod& pod);

  PolicyIndex& index_;
  // Replicas come in runs, so the last shape's holds are kept: by the policy's serial, the unit and whether the pod may
  // overflow.
  ShapePtr last_shape_;
  std::map<std::tuple<std::uint64_t, UnitId, bool>, Holds> last_holds_;
  Holds joined_;  // For a pod that several policies select.
};

}  // namespace berth
