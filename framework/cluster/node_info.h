#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "framework/model/node.h"
#include "framework/model/pod.h"

namespace berth {

// Numbers a node. The numbers are dense, so that they can index arrays, and one is reused once its node and that
// node's pods are gone.
using NodeId = std::uint32_t;
inline constexpr NodeId kNoNode = std::numeric_limits<NodeId>::max();

// A node with what is on it. The Cluster owns it, and a Trial works on a copy.
struct NodeInfo {
  NodeId id = kNoNode;
  NodePtr node;
  Resources requested;
  PaddedRequests padded;
  std::vector<const Pod*> pods;      // Bound and reserved, in no order. Owned by the Cluster.
  std::vector<const Pod*> nominees;  // Pending pods for which room is being made here.
  std::uint64_t tie_break = 0;       // A hash of the seed and the node's name.
  std::uint64_t version = 0;         // Rises with every change to the above.
  std::uint64_t load_version = 0;    // Rises when a pod or nominee comes or goes.

  [[nodiscard]] const std::string& name() const { return node->name; }
  [[nodiscard]] const Labels& labels() const { return node->labels; }
  void add(const Pod& pod);
  void remove(const Pod& pod);
};

}  // namespace berth
