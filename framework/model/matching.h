#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "framework/model/pod.h"

namespace berth {

inline bool tolerates(const std::vector<Toleration>& tolerations, const Taint& taint) {
  return std::ranges::any_of(tolerations, [&](const Toleration& each) { return each.tolerates(taint); });
}

// NoSchedule and NoExecute taints.
inline bool tolerates_hard_taints(const std::vector<Toleration>& tolerations, const Node& node) {
  return std::ranges::all_of(node.taints, [&](const Taint& taint) {
    return taint.effect == TaintEffect::kPreferNoSchedule || tolerates(tolerations, taint);
  });
}

inline bool selects_node(const Labels& node_selector, const std::optional<NodeSelector>& required, const Node& node) {
  for (const auto& [key, wanted] : node_selector) {
    const std::string* value = node.labels.find(key);
    if (value == nullptr || *value != wanted) return false;
  }
  return !required || required->matches(node.name, node.labels);
}

}  // namespace berth
