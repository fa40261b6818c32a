#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/model/meta.h"

namespace berth {

inline constexpr std::string_view kPolicyApiVersion = "scheduling.sigs.x-k8s.io/v1alpha1";
inline constexpr std::size_t kMaxPolicyUnits = 64;
// On a pod: the UID of the policy under which Berth placed it.
inline constexpr std::string_view kPlacedUnderAnnotation = "berth.scheduling/policy-uid";

struct PolicyUnit {
  std::string name;
  LabelSelector node_selector;
  std::int32_t priority = 0;
  std::optional<std::int32_t> max_count;
  std::vector<std::pair<std::string, std::int64_t>> max_resources;  // Sorted; in the units of Resources. 0 is a cap.
  std::optional<Duration> fallback_after;

  bool operator==(const PolicyUnit&) const = default;
};

struct PolicySpec {
  LabelSelector pod_selector;
  bool required = true;  // False for strategy `prefer`.
  std::vector<std::string> match_label_keys;
  bool ignore_terminating_pods = false;
  bool ignore_previous_pods = false;
  bool force_max_num = false;
  std::vector<PolicyUnit> units;

  bool operator==(const PolicySpec&) const = default;
};

struct PolicyStatus {
  struct Unit {
    std::string name;
    std::int64_t pods = 0;
    std::optional<std::int32_t> max_count;
    std::int64_t nodes = 0;
    std::vector<std::pair<std::string, std::int64_t>> groups;  // With matchLabelKeys only.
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

// docs/resource-policy.md gives each field's meaning.
struct ResourcePolicy : Meta {
  PolicySpec spec;
  PolicyStatus status;
};

}  // namespace berth
