#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/model/pod.h"

namespace berth {

inline bool tolerates(const std::vector<Toleration>& tolerations, const Taint& taint) {
  return std::ranges::any_of(tolerations, [&](const Toleration& each) { return each.tolerates(taint); });
}

// Whether every NoSchedule and NoExecute taint of the node is tolerated.
inline bool tolerates_hard_taints(const std::vector<Toleration>& tolerations, const Node& node) {
  return std::ranges::all_of(node.taints, [&](const Taint& taint) {
    return taint.effect == TaintEffect::kPreferNoSchedule || tolerates(tolerations, taint);
  });
}

// Whether two pods with these host ports could not share a node.
inline bool ports_clash(const std::vector<HostPort>& some, const std::vector<HostPort>& others) {
  constexpr std::string_view kAnyAddress = "0.0.0.0";
  for (const HostPort& other : others) {
    for (const HostPort& port : some) {
      if (port.port != other.port || port.protocol != other.protocol) continue;
      if (port.ip == other.ip || port.ip == kAnyAddress || other.ip == kAnyAddress) return true;
    }
  }
  return false;
}

inline bool selects_node(const Labels& node_selector, const std::optional<NodeSelector>& required, const Node& node) {
  for (const auto& [key, wanted] : node_selector) {
    const std::string* value = node.labels.find(key);
    if (value == nullptr || *value != wanted) return false;
  }
  return !required || required->matches(node.name, node.labels);
}

}  // namespace berth
