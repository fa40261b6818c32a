#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/cluster/cluster.h"
#include "plugins/resource_policy/policy.h"

namespace berth {

// An index into a policy's units. One past the last stands for the nodes outside every unit.
using UnitId = std::uint8_t;

// What some pods take of a unit.
struct UnitUse {
  std::int64_t pods = 0;
  Resources requests;

  void add(const Pod& pod, int sign);
  void add(const UnitUse& other, int sign);
  // Whether this is within the unit's maxCount and maxResources.
  [[nodiscard]] bool is_within(const PolicyUnit& unit) const;
};

// The pods that one set of caps applies to: a group's for maxCount and maxResources, a workload's for maxPercent.
struct PodCount {
  std::vector<UnitUse> units;        // Bound, reserved and nominated pods, by UnitId.
  std::vector<UnitUse> terminating;  // Those of them that are being deleted.
  std::int64_t active = 0;           // Bound and reserved pods that are not being deleted.
  std::size_t users = 0;             // The members and nominees that refer to this count.
};

// Names a pod's controller, as "ReplicaSet/web-5d9f".
std::string workload_of(const PodShape& shape);
// The replicas that the pod's controller wants. Nothing if it is not a ReplicaSet, StatefulSet or
// ReplicationController, or is not in the view.
std::optional<std::int64_t> desired_replicas(const Cluster& cluster, const PodShape& shape);

// One policy's pods, and what they take of each unit. PolicyIndex keeps it up to date.
class PolicyUsage {
 public:
  using Counts = std::map<std::string, PodCount>;

  // A pod of the policy that is bound or reserved.
  struct Member {
    const Pod* pod = nullptr;
    Counts::iterator group;
    UnitId unit = 0;
    bool counted = false;
    bool overflows = false;  // It was reserved past its unit's caps, so its grant has the overflow's limit.
    // The rest is copied from the pod and its node, so that a pass over many members reads few pods.
    bool terminating = false;
    NodeId node = kNoNode;
    std::optional<std::int32_t> cost;  // Berth's deletion cost on the pod, or the one that goes with its Binding.
    const PodShape* shape = nullptr;
    Time created{};
    std::size_t uid_hash = 0;  // The same in every process.
    std::size_t zone_hash = 0;
    std::size_t lineage = 0;  // A hash of its group, controller and zone.
  };

  // The policy does not govern pods that any of `overriding` selects.
  PolicyUsage(Ptr<ResourcePolicy> policy, std::vector<LabelSelector> overriding, std::uint64_t serial);

  [[nodiscard]] const Ptr<ResourcePolicy>& policy() const { return policy_; }
  [[nodiscard]] const PolicySpec& spec() const { return policy_->spec; }
  [[nodiscard]] const std::vector<LabelSelector>& overriding() const { return overriding_; }
  // Differs for each policy, and for each spec of one policy.
  [[nodiscard]] std::uint64_t serial() const { return serial_; }
  [[nodiscard]] bool has_percentages() const { return has_percentages_; }
  // Whether some wait of the policy runs from a pod's first attempt.
  [[nodiscard]] bool times_waits() const { return times_waits_; }

  [[nodiscard]] UnitId outside() const { return static_cast<UnitId>(spec().units.size()); }
  [[nodiscard]] std::string_view name_of(UnitId unit) const {
    return unit == outside() ? std::string_view() : spec().units[unit].name;
  }
  // Units of equal priority share a tier. Tiers are numbered from 1, lowest first.
  [[nodiscard]] std::int32_t tier_of(UnitId unit) const { return tiers_[unit]; }
  // The units from the highest tier down, and within a tier as they are listed.
  [[nodiscard]] const std::vector<UnitId>& order() const { return order_; }
  [[nodiscard]] UnitId unit_of(NodeId node) const { return unit_by_node_[node]; }
  [[nodiscard]] std::size_t nodes_in(UnitId unit) const { return node_counts_[unit]; }
  [[nodiscard]] const Counts& groups() const { return groups_; }                // By group_of().
  [[nodiscard]] const std::deque<Member>& members() const { return members_; }  // In no order.
  // Null for a pod that is no member.
  [[nodiscard]] const Member* find_member(std::string_view uid) const;
  // No member has ever had a lower priority.
  [[nodiscard]] std::int32_t lowest_priority() const { return lowest_priority_; }
  // Each is null if it has no pods yet. Workloads are counted only for a policy with percentages.
  [[nodiscard]] const PodCount* find_group(const PodShape& shape) const;
  [[nodiscard]] const PodCount* find_workload(const PodShape& shape) const;

  [[nodiscard]] UnitId select_unit(const Labels& node_labels) const;
  [[nodiscard]] bool selects(const PodShape& shape) const;
  // "key=value,key", from matchLabelKeys.
  [[nodiscard]] std::string group_of(const PodShape& shape) const;
  // Whether a pod that the policy selects counts towards its caps.
  [[nodiscard]] bool counts(const Pod& pod) const;
  // Returns the deletion cost for a pod that has just been reserved. The controller corrects it later if need be.
  std::int32_t note_reserved(const Pod& pod, bool overflows);

  // Takes a new version that has the same spec.
  void set_policy(Ptr<ResourcePolicy> policy) { policy_ = std::move(policy); }
  void node_changed(const NodeInfo& node, bool existed);
  void add(const Pod& pod, NodeId node, std::size_t zone_hash);
  void remove(const Pod& pod);
  void replace(const Pod& before, const Pod& after, NodeId node);
  void count_nominee(const Pod& pod, NodeId node, int sign);

 private:
  Counts::iterator join(Counts& counts, std::string key) const;
  void count_member(const Member& member, int sign);
  [[nodiscard]] std::pair<std::size_t, std::int32_t> cohort_of(const Member& member) const {
    return {member.lineage, tier_of(member.unit)};
  }
  [[nodiscard]] std::size_t shared_place(const Member& member) const;

  Ptr<ResourcePolicy> policy_;
  std::vector<LabelSelector> overriding_;
  std::uint64_t serial_;
  bool has_percentages_ = false;
  bool times_waits_ = false;
  std::vector<std::int32_t> tiers_;
  std::vector<UnitId> order_;
  std::vector<UnitId> unit_by_node_;
  std::vector<std::size_t> node_counts_;
  Counts groups_;
  Counts workloads_;
  // The members are kept outside the hash table, so that the newest lie together and the table stays small.
  std::deque<Member> members_;
  absl::flat_hash_map<std::string_view, std::size_t, TextHash> place_by_uid_;  // The keys point into the pods.
  std::int32_t lowest_priority_ = std::numeric_limits<std::int32_t>::max();
  absl::flat_hash_map<std::pair<std::size_t, std::int32_t>, std::size_t> cohort_sizes_;  // Without terminating pods.
};

}  // namespace berth
