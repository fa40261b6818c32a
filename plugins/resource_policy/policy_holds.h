#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>

#include "framework/plugin/handle.h"
#include "framework/plugin/holds.h"
#include "framework/support/recent_cache.h"
#include "plugins/resource_policy/policy_index.h"

namespace berth {

// A pod holds its requests, and one of "pods", in its group's part of its node's unit, under keys that read
// "NAMESPACE/POLICY GROUP RESOURCE UNIT". In a unit with maxPercent it also holds one of
// "NAMESPACE/POLICY KIND/WORKLOAD/UNIT". A cluster-wide policy has its name alone, and the pod's namespace
// begins the group and the workload. Ledgers store these keys, so their spelling must not change.
//
// The limits are the unit's caps or, for a pod that was reserved in overflow, its overflow's.
class PolicyHolds final : public HoldSource, private PolicyIndex::Listener {
 public:
  explicit PolicyHolds(Handle& handle) : index_(handle.cluster().index<PolicyIndex>()) { index_.add_listener(this); }

  std::span<const Hold> holds_of(const Pod& pod, const NodeInfo& node) override;
  [[nodiscard]] bool is_idle() const override { return index_.empty(); }
  [[nodiscard]] std::optional<PodsOnNodes> possible_holders() const override;
  [[nodiscard]] std::string contends_for(const Pod& pod) const override;

 private:
  static constexpr std::size_t kKeptShapes = 64;
  struct HoldsOfShape {
    ShapePtr shape;
    // By the policy's serial, the unit and whether the pod may overflow.
    std::map<std::tuple<std::uint64_t, UnitId, bool>, Holds> holds;
  };

  void policies_changed() override;
  void devices_recounted() override { recount(); }
  const Holds& holds_in(const PolicyUsage& usage, const Pod& pod, const NodeInfo& node);

  PolicyIndex& index_;
  RecentCache<const PodShape*, HoldsOfShape> kept_{kKeptShapes};
  Holds joined_;  // For a pod that several policies select.
};

}  // namespace berth
