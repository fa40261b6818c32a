#include "framework/cluster/node_info.h"

#include <algorithm>
#include <cstddef>

#include "framework/support/check.h"
#include "framework/support/prefetch.h"

namespace berth {

void NodeInfo::add(const Pod& pod) {
  pods.push_back(&pod);
  requested += pod.requests();
  padded += pod.shape->demand.padded_when_placed;
}

void NodeInfo::remove(const Pod& pod) {
  const auto place = std::find(pods.rbegin(), pods.rend(), &pod);
  BERTH_CHECK(place != pods.rend());
  *place = pods.back();
  pods.pop_back();
  requested -= pod.requests();
  padded -= pod.shape->demand.padded_when_placed;
}

void prefetch_room_and_taints(const NodeInfo& node) {
  prefetch(&node.node->allocatable, offsetof(Node, json) - offsetof(Node, allocatable));
}

void prefetch_namespace_and_labels(const PodShape& shape) {
  prefetch(&shape, offsetof(PodShape, labels) + sizeof(Labels));
}

void prefetch_pods(const NodeInfo& node) {
  for (const Pod* pod : node.pods) prefetch(pod, sizeof(Pod));
  for (const Pod* pod : node.pods) {
    prefetch(pod->uid.data(), pod->uid.size());
    prefetch_namespace_and_labels(*pod->shape);
  }
}

}  // namespace berth
