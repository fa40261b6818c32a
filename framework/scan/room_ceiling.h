#pragma once

#include <algorithm>
#include <utility>

#include "framework/scan/shard_messages.h"

namespace berth {

// For the resources of the latest census, an amount that no scanned node's free room exceeds. In a full cluster it
// shows that a large pod fits nowhere, which spares planning its scores and scanning for it.
class RoomCeiling {
 public:
  // From a census of the cluster as it is now.
  void set(NamedAmounts most_free) { ceilings_ = std::move(most_free); }
  // For a scanned node that has changed.
  void raise_to(const NodeInfo& node) {
    for (auto& [resource, ceiling] : ceilings_)
      ceiling = std::max(ceiling, node.node->allocatable.get(resource) - node.requested.get(resource));
  }

  [[nodiscard]] bool rules_out(const NamedAmounts& room) const {
    return std::ranges::any_of(ceilings_, [&](const auto& ceiling) {
      return std::ranges::any_of(
          room, [&](const auto& need) { return need.second > ceiling.second && need.first == ceiling.first; });
    });
  }

 private:
  NamedAmounts ceilings_;
};

}  // namespace berth
