#pragma once

#include <cstddef>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/support/prefetch.h"

namespace berth {

// As Cluster::for_each_node, for a `visit` that reads each node's labels. The text of a label's key is found through
// the list of labels, and that through the Node, so each is fetched a few nodes before the next.
template <class Visit>
void for_each_node_by_labels(const Cluster& cluster, Visit&& visit) {
  constexpr std::size_t kStep = 3;
  const std::vector<NodeInfo>& slots = cluster.slots();
  const auto labels_at = [&](std::size_t slot) {
    return slot < slots.size() && slots[slot].node ? &slots[slot].labels() : nullptr;
  };
  for (const NodeInfo& info : slots) {
    prefetch(labels_at(info.id + 3 * kStep), sizeof(Labels));
    if (const Labels* labels = labels_at(info.id + 2 * kStep); labels != nullptr && !labels->empty())
      prefetch(&*labels->begin(), labels->size() * sizeof(Labels::Entry));
    if (const Labels* labels = labels_at(info.id + kStep)) {
      for (const auto& [key, value] : *labels) prefetch(key.data(), 1);
    }
    if (info.node) visit(info);
  }
}

}  // namespace berth
