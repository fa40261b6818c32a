#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/cluster/node_info.h"
#include "framework/model/objects.h"
#include "framework/model/policy.h"
#include "framework/support/hashed_view.h"

namespace berth {

// An index into a policy's units. One past the last stands for the nodes outside every unit.
using UnitId = std::uint8_t;

struct UnitUse {
  std::int64_t pods = 0;
  Resources requests;

  void add(const Pod& pod, int sign);
  // Whether all this is within the unit's caps.
  [[nodiscard]] bool is_within(const PolicyUnit& unit) const;
};

// One policy's pods, and what they take of each unit.
class PolicyBook {
 public:
  struct Group {
    std::vector<UnitUse> units;  // Bound, reserved and nominated pods.
    std::size_t users = 0;
  };
  using Groups = std::map<std::string, Group>;  // By "key=value,key".

  // A pod of the policy that is bound or reserved.
  struct Member {
    const Pod* pod = nullptr;
    Groups::iterator group;
    UnitId unit = 0;
    bool counted = false;
    std::size_t lane = 0;                       // Stands for its group, controller, band and zone.
    std::optional<std::int32_t> promised_cost;  // Goes with its Binding.
  };
  using Members = MapByView<Member>;  // By UID.

  PolicyBook(Ptr<ResourcePolicy> policy, std::uint64_t serial);

  [[nodiscard]] const Ptr<ResourcePolicy>& policy() const { return policy_; }
  [[nodiscard]] const PolicySpec& spec() const { return policy_->spec; }
  // New for each spec.
  [[nodiscard]] std::uint64_t serial() const { return serial_; }
  [[nodiscard]] UnitId outside() const { return static_cast<UnitId>(spec().units.size()); }
  [[nodiscard]] std::string_view name_of(UnitId unit) const {
    return unit == outside() ? std::string_view() : spec().units[unit].name;
  }
  [[nodiscard]] std::int32_t band_of(UnitId unit) const { return bands_[unit]; }
  [[nodiscard]] UnitId unit_of(NodeId node) const { return unit_by_node_[node]; }
  [[nodiscard]] std::size_t nodes_in(UnitId unit) const { return node_counts_[unit]; }
  [[nodiscard]] const Groups& groups() const { return groups_; }
  [[nodiscard]] const Members& members() const { return members_; }

  [[nodiscard]] UnitId select_unit(const Labels& node_labels) const;
  [[nodiscard]] bool selects(const PodShape& shape) const;
  [[nodiscard]] std::string group_of(const PodShape& shape) const;
  // For a pod that the policy selects.
  [[nodiscard]] bool counts(const Pod& pod) const;
  // The cost for a pod that has just been reserved.
  std::int32_t promise_cost(const Pod& pod);

  // A new version with the same spec.
  void set_policy(Ptr<ResourcePolicy> policy) { policy_ = std::move(policy); }
  void node_changed(const NodeInfo& node, bool existed);
  void add(const Pod& pod, const NodeInfo& node);
  void remove(const Pod& pod);
  void replace(const Pod& before, const Pod& after, const NodeInfo& node);
  void count_nominee(const Pod& pod, NodeId node, int sign);

 private:
  Groups::iterator join(const PodShape& shape);
  void leave(Groups::iterator group);

  Ptr<ResourcePolicy> policy_;
  std::uint64_t serial_;
  std::vector<std::int32_t> bands_;
  std::vector<UnitId> unit_by_node_;
  std::vector<std::size_t> node_counts_;
  Groups groups_;
  Members members_;
  absl::flat_hash_map<std::size_t, std::size_t> lane_sizes_;  // Without terminating pods.
};

}  // namespace berth
