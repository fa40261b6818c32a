#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/model/meta.h"

namespace berth {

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

// docs/resource-policy.md gives each field's meaning.
struct ResourcePolicy : Meta {
  PolicySpec spec;
  std::string status_json;  // As stored; empty when there is none.
};

}  // namespace berth
