#pragma once

#include <cstdint>
#include <string_view>

#include "framework/cluster/node_info.h"
#include "framework/model/objects.h"

namespace berth {

// A set of EventType bits.
using EventMask = std::uint32_t;

enum EventType : EventMask {
  kNodeAdded = 1U << 0U,
  kNodeRemoved = 1U << 1U,
  kNodeLabelsChanged = 1U << 2U,
  kNodeTaintsChanged = 1U << 3U,  // Or its cordon.
  kNodeAllocatableChanged = 1U << 4U,
  kNodeAnnotationsChanged = 1U << 5U,  // Or a field that a plugin reads.
  kPodPlaced = 1U << 6U,               // Bound or reserved.
  kPodRemoved = 1U << 7U,              // Deleted or finished, or its reservation or nomination was released.
  kPodLabelsChanged = 1U << 8U,
  kPodRequestsChanged = 1U << 9U,
  kPodTerminating = 1U << 10U,
  kStorageChanged = 1U << 11U,  // Volumes, claims, classes, CSI objects and attachments.
  kObjectChanged = 1U << 12U,   // An object of any other kind that a plugin has registered.
  kNamespaceChanged = 1U << 13U,
  kSelectorsChanged = 1U << 14U,  // Services and controllers.
  kBudgetChanged = 1U << 15U,
};

inline constexpr EventMask kAnyEvent = (1U << 16U) - 1;
inline constexpr EventMask kAnyNodeEvent = kNodeAdded | kNodeRemoved | kNodeLabelsChanged | kNodeTaintsChanged |
                                           kNodeAllocatableChanged | kNodeAnnotationsChanged;
inline constexpr EventMask kAnyPodEvent =
    kPodPlaced | kPodRemoved | kPodLabelsChanged | kPodRequestsChanged | kPodTerminating;

// A change that has been applied to the Cluster. Pod events are about pods on nodes; a waiting pod whose own shape
// changes is always tried again.
struct ClusterEvent {
  EventMask types = 0;
  const Object* before = nullptr;
  const Object* after = nullptr;
  const NodeInfo* node = nullptr;  // The node, or the pod's; null if it is gone or unknown.
  std::string_view name;           // For the queue's metrics; empty for nodes and pods.

  [[nodiscard]] bool is(EventMask mask) const { return (types & mask) != 0; }
  template <class T>
  [[nodiscard]] const T* old_value() const {
    return object_as<T>(before);
  }
  template <class T>
  [[nodiscard]] const T* new_value() const {
    return object_as<T>(after);
  }
};

}  // namespace berth
