#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/model/objects.h"

// docs/resource-policy.md gives each field's meaning.
namespace berth {

inline constexpr const char* kPolicyPlugin = "ResourcePolicy";
inline constexpr std::string_view kPolicyApiVersion = "scheduling.sigs.x-k8s.io/v1alpha1";
inline constexpr std::size_t kMaxPolicyUnits = 64;
// On a pod: the UID of the policy under which Berth placed it.
inline constexpr std::string_view kPlacedUnderAnnotation = "berth.scheduling/policy-uid";
// The schedulerName of placeholders. No scheduler has it.
inline constexpr std::string_view kPlaceholderScheduler = "berth-placeholder";

struct PolicyUnit {
  struct Overflow {
    Duration after{};
    std::optional<std::int32_t> max_count;  // Of all the group's pods in the unit, not only those past the cap.

    bool operator==(const Overflow&) const = default;
  };

  std::string name;
  LabelSelector node_selector;
  std::int32_t priority = 0;
  std::optional<std::int32_t> max_count;
  std::vector<std::pair<std::string, std::int64_t>> max_resources;  // Sorted; in the units of Resources. 0 is a cap.
  std::optional<Duration> fallback_after;
  std::optional<std::int32_t> max_percent;
  std::optional<Overflow> overflow;
  bool requests_capacity = false;
  bool states_priority = true;

  // Whether it has a cap that a group's pods share.
  [[nodiscard]] bool caps_groups() const { return max_count || !max_resources.empty(); }
  [[nodiscard]] bool has_caps() const { return caps_groups() || max_percent; }
  // How many of a workload's replicas maxPercent allows, which must be set.
  [[nodiscard]] std::int64_t share_of(std::int64_t replicas) const { return (replicas * *max_percent + 99) / 100; }
  bool operator==(const PolicyUnit&) const = default;
};

struct PolicySpec {
  struct Rebalance {
    std::int32_t max_unavailable = 1;
    Duration min_age = std::chrono::minutes(10);

    bool operator==(const Rebalance&) const = default;
  };

  LabelSelector pod_selector;
  bool required = true;  // False for strategy `prefer`.
  std::vector<std::string> match_label_keys;
  bool ignore_terminating_pods = true;
  bool ignore_previous_pods = false;
  bool force_max_num = false;
  std::vector<PolicyUnit> units;  // Empty only in a policy that cannot be read.
  bool waits_for_terminating = false;
  bool preempts_before_next_unit = false;
  std::int32_t precedence = 0;
  std::optional<Rebalance> rebalance;
  LabelSelector namespace_selector;  // Of a cluster-wide policy.
  bool caps_each_workload = false;
  bool keeps_split = true;           // False for `waitForTerminating: false`, with which no pod waits for a place.
  bool names_growing_units = false;  // Some unit says `requestCapacity: true`, so no other nodes are asked for.
  bool guards_nodes = true;

  bool operator==(const PolicySpec&) const = default;
};

struct PolicyStatus {
  struct Unit {
    std::string name;
    std::int64_t pods = 0;
    std::optional<std::int32_t> max_count;
    std::int64_t nodes = 0;
    std::vector<std::pair<std::string, std::int64_t>> groups;  // With matchLabelKeys only.
    std::optional<std::int32_t> max_percent;
    std::int64_t overflow_pods = 0;
    std::int64_t waiting_pods = 0;
    bool operator==(const Unit&) const = default;
  };
  struct Condition {
    std::string type;
    bool holds = false;
    std::string message;
    Time since{};
    bool operator==(const Condition&) const = default;
  };

  std::int64_t observed_generation = 0;
  std::int64_t pending_pods = 0;
  std::string split;  // "on-demand 3/3, spot 7"
  std::vector<Unit> units;
  std::vector<Condition> conditions;
  bool operator==(const PolicyStatus&) const = default;
};

struct ResourcePolicy : Meta {
  PolicySpec spec;
  PolicyStatus status;
  std::vector<std::string> unknown_fields;  // Paths in the spec that this release does not know.

  [[nodiscard]] bool is_cluster_wide() const { return ns.empty(); }
  [[nodiscard]] std::string kind() const { return is_cluster_wide() ? "ClusterResourcePolicy" : "ResourcePolicy"; }
  [[nodiscard]] std::string resource() const {
    return is_cluster_wide() ? "clusterresourcepolicies" : "resourcepolicies";
  }
  [[nodiscard]] std::string title() const { return kind() + ' ' + name; }
};

// It has a type of its own only because a type identifies a kind.
struct ClusterResourcePolicy : ResourcePolicy {};

// Null unless the object is a policy, of either kind.
inline Ptr<ResourcePolicy> policy_in(const Object& object) {
  const Ptr<ResourcePolicy> own = object_ptr<ResourcePolicy>(object);
  return own ? own : object_ptr<ClusterResourcePolicy>(object);
}

}  // namespace berth
