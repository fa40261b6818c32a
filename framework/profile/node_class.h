#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "framework/cluster/node_info.h"

namespace berth {

// What evicting a set of victims costs. Less is better, field by field, as in kube-scheduler.
struct Harm {
  std::int64_t budget_violations = 0;
  std::int32_t top_priority = 0;
  std::int64_t priority_sum = 0;  // Of weight_of(priority).
  std::size_t victims = 0;
  std::int64_t top_age = 0;  // Minus the start time of the oldest victim of the top priority.

  // Never negative, so that one more victim is never better.
  static std::int64_t weight_of(std::int32_t priority) { return priority + (std::int64_t{1} << 31U); }
  static Harm of_one(std::int32_t priority, Time started) {
    return {0, priority, weight_of(priority), 1, -started.time_since_epoch().count()};
  }
  auto operator<=>(const Harm&) const = default;
};

// A node on which evictions would make room for a pod. No set of victims that makes the room does less harm than
// `least`; the filters that are not about room may ask for more.
struct PreemptionOffer {
  NodeId node = kNoNode;
  Harm least;
};

// Nodes that a pod's filters cannot tell apart, so that the verdict on one of them applies to all.
struct NodeClass {
  // What evicting every pod of lower priority would do.
  enum class Outlook : std::uint8_t { kNoLowerPods, kStillNoRoom, kRoom };

  NodeId sample = kNoNode;
  std::uint32_t count = 0;
  Outlook outlook = Outlook::kNoLowerPods;
  // With kRoom, the class's best nodes: by least harm, then fewer pods, then the higher tie-break.
  std::vector<PreemptionOffer> offers;
};

using NodeClasses = std::shared_ptr<const std::vector<NodeClass>>;

}  // namespace berth
