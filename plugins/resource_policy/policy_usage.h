#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <deque>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/cluster/room.h"
#include "plugins/moves/workloads.h"
#include "plugins/resource_policy/node_units.h"
#include "plugins/resource_policy/policy.h"

namespace berth {

// An index into a policy's units. One past the last stands for the nodes outside every unit.
using UnitId = std::uint8_t;

// What some pods take of a unit.
struct UnitUse {
  std::int64_t pods = 0;
  Resources requests;

  void add(const Resources& of_pod, int sign);
  void add(const UnitUse& other, int sign);
  // Whether this is within the unit's maxCount and maxResources.
  [[nodiscard]] bool is_within(const PolicyUnit& unit) const;
};

// How a pod counts in its unit.
enum class Standing : std::uint8_t {
  kStays,
  kNominated,
  kTerminates,  // It holds its place until it has gone.
  kVacates,     // It is terminating and holds no place, but still has room on a node that another pod could use.
  kIgnored,
};

inline bool is_counted(Standing standing) { return standing < Standing::kVacates; }

// The pods that one set of caps applies to: a group's for maxCount and maxResources, a workload's for maxPercent.
struct PodCount {
  template <class T>
  using ByUnit = absl::InlinedVector<T, 3>;

  explicit PodCount(std::size_t places) : units(places), terminating(places), vacating(places) {}

  void add(const Resources& of_pod, UnitId unit, Standing standing, int sign);
  [[nodiscard]] UnitUse staying_in(UnitId unit) const;

  ByUnit<UnitUse> units;        // The bound, reserved and nominated pods that count.
  ByUnit<UnitUse> terminating;  // Those of them that are being deleted.
  ByUnit<std::int64_t> vacating;
  std::int64_t active = 0;     // Bound and reserved pods that count and are not being deleted.
  Time last_placed{};          // As far as this process knows.
  std::size_t group_hash = 0;  // For a workload, that of its first pod's group.
  std::uint64_t version = 0;   // For a group, the policy's version when it last changed.
  std::size_t users = 0;       // The members and guests that refer to this count.
};

// A pod that takes of a node's unit without being a member. It is nominated to the node, or else the Node has been
// deleted, and may be registered again while the pod still runs.
struct Guest {
  NodePtr node;
  bool is_nominee = false;
};

// One policy's pods, and what they take of each unit. PolicyIndex keeps it up to date.
class PolicyUsage {
 public:
  using Counts = std::map<std::string, PodCount>;

  // A pod of the policy that is bound or reserved.
  struct Member {
    const Pod* pod = nullptr;
    Counts::iterator group;
    NodeId node = kNoNode;
    UnitId unit = 0;
    Standing standing = Standing::kStays;
    Resources taken;
    bool overflows = false;            // It was reserved past its unit's caps, so its grant has the overflow's limit.
    std::optional<std::int32_t> cost;  // Berth's deletion cost on the pod, or the one that goes with its Binding.
    std::size_t uid_hash = 0;          // The same in every process.
    std::size_t zone_hash = 0;
    std::size_t lineage = 0;  // A hash of its group, controller and zone.

    [[nodiscard]] bool counted() const { return is_counted(standing); }
  };

  // The units' selectors from the highest tier down, as `nodes` must have them.
  static std::vector<LabelSelector> selectors_in_order(const PolicySpec& spec);

  PolicyUsage(Ptr<ResourcePolicy> policy, std::shared_ptr<const NodeUnits> nodes, const Room& room,
              std::uint64_t serial);

  [[nodiscard]] const Ptr<ResourcePolicy>& policy() const { return policy_; }
  [[nodiscard]] const PolicySpec& spec() const { return policy_->spec; }
  // Differs for each policy, and for each spec of one policy.
  [[nodiscard]] std::uint64_t serial() const { return serial_; }
  // Rises whenever one of its pods, or their controller, changes.
  [[nodiscard]] std::uint64_t version() const { return version_; }
  [[nodiscard]] bool has_caps() const { return has_caps_; }
  // Whether maxResources names something that devices may serve.
  [[nodiscard]] bool may_cap_devices() const { return may_cap_devices_; }
  [[nodiscard]] bool caps_claims_of(const Pod& pod) const { return may_cap_devices_ && pod.shape->has_resource_claims; }
  [[nodiscard]] bool has_percentages() const { return has_percentages_; }
  // Whether some wait of the policy runs from a pod's first attempt.
  [[nodiscard]] bool times_waits() const { return times_waits_; }
  // Whether the caps apply to many groups, which are not listed.
  [[nodiscard]] bool is_for_fleet() const { return policy_->is_cluster_wide() || spec().caps_each_workload; }

  [[nodiscard]] UnitId outside() const { return static_cast<UnitId>(spec().units.size()); }
  [[nodiscard]] std::string_view name_of(UnitId unit) const {
    return unit == outside() ? std::string_view() : spec().units[unit].name;
  }
  // Units of equal priority share a tier. Tiers are numbered from 1, lowest first.
  [[nodiscard]] std::int32_t tier_of(UnitId unit) const { return tiers_[unit]; }
  // The units from the highest tier down, and within a tier as they are listed.
  [[nodiscard]] const std::vector<UnitId>& order() const { return order_; }
  // Whether the unit has caps and pods may go to a lower tier, so that it makes a split.
  [[nodiscard]] bool splits_at(UnitId unit) const;
  // Whether, in a rollout, the old revision's places in the unit are kept for the new one.
  [[nodiscard]] bool hands_over_places(UnitId unit) const {
    return spec().keeps_split && splits_at(unit) && spec().units[unit].caps_groups();
  }
  [[nodiscard]] UnitId unit_of(NodeId node) const { return unit_at(nodes_->place_of(node)); }
  [[nodiscard]] std::size_t nodes_in(UnitId unit) const;

  [[nodiscard]] const Counts& groups() const { return groups_; }                // By group_of().
  [[nodiscard]] const std::deque<Member>& members() const { return members_; }  // In no order.
  // Null for a pod that is no member.
  [[nodiscard]] const Member* find_member(const std::string& uid) const;
  // No member has ever had a lower priority.
  [[nodiscard]] std::int32_t lowest_priority() const { return lowest_priority_; }
  // Each is null if it has no pods yet. Workloads are counted only for a policy with caps.
  [[nodiscard]] const PodCount* find_group(const PodShape& shape) const;
  [[nodiscard]] const PodCount* find_workload(const PodShape& shape) const;
  // Another ReplicaSet of the pod's namespace. Null also if its pods are in another group.
  [[nodiscard]] const PodCount* find_sibling(const PodShape& shape, const std::string& set_name) const;

  // "namespace,Deployment/web,key=value,key", with those parts that the policy tells groups by.
  [[nodiscard]] std::string group_of(const PodShape& shape) const;
  // workload_of(), which for a cluster-wide policy comes after the namespace.
  [[nodiscard]] std::string workload_key(const PodShape& shape) const {
    return in_namespace(shape, workload_of(shape));
  }
  [[nodiscard]] Standing standing_of(const Pod& pod, const Node& node) const;
  // What the pod counts against maxResources. `node` may be null.
  [[nodiscard]] Resources taken_by(const Pod& pod, const NodeInfo* node = nullptr) const {
    return may_cap_devices_ ? room_.taken_by(pod, node) : pod.requests();
  }
  // Takes a guest out of a copy of one of its counts.
  void leave_out_guest(const Pod& pod, PodCount& count) const;
  // Returns the deletion cost for a pod that has just been reserved. The controller corrects it later if need be.
  std::int32_t note_reserved(const Pod& pod, bool overflows, Time now);

  // Takes a new version that has the same spec.
  void set_policy(Ptr<ResourcePolicy> policy) { policy_ = std::move(policy); }
  void add(const Pod& pod, const NodeInfo& node);
  void remove(const Pod& pod);
  void replace(const Pod& before, const Pod& after, const NodeInfo& node);
  void controller_changed(const PodShape& shape);
  void recount(const Pod& pod, const NodeInfo& node);
  void add_guest(const Pod& pod, const Guest& guest);
  void remove_guest(const Pod& pod);

 private:
  struct CountedGuest {
    Resources taken;
    Counts::iterator group;
    UnitId unit = 0;
    Standing standing = Standing::kNominated;
  };

  [[nodiscard]] UnitId unit_at(std::size_t place) const { return place < order_.size() ? order_[place] : outside(); }
  [[nodiscard]] std::string in_namespace(const PodShape& shape, std::string name) const;
  Counts::iterator join(Counts& counts, std::string key) const;
  // Counts the pod in `group` and in its workload.
  void count(const Pod& pod, const Resources& taken, Counts::iterator group, UnitId unit, Standing standing, int sign);
  [[nodiscard]] std::pair<std::size_t, std::int32_t> cohort_of(const Member& member) const {
    return {member.lineage, tier_of(member.unit)};
  }
  [[nodiscard]] std::size_t shared_place(const Member& member) const;

  Ptr<ResourcePolicy> policy_;
  std::shared_ptr<const NodeUnits> nodes_;
  const Room& room_;
  std::uint64_t serial_;
  std::uint64_t version_ = 0;
  bool may_cap_devices_ = false;
  bool has_caps_ = false;
  bool has_percentages_ = false;
  bool times_waits_ = false;
  std::vector<std::int32_t> tiers_;
  std::vector<UnitId> order_;
  Counts groups_;
  Counts workloads_;
  // The members are kept outside the hash table, so that the newest lie together and the table stays small.
  std::deque<Member> members_;
  absl::flat_hash_map<std::string, std::size_t> place_by_uid_;
  absl::flat_hash_map<const Pod*, CountedGuest> guests_;
  std::int32_t lowest_priority_ = std::numeric_limits<std::int32_t>::max();
  absl::flat_hash_map<std::pair<std::size_t, std::int32_t>, std::size_t> cohort_sizes_;  // Without terminating pods.
};

}  // namespace berth
