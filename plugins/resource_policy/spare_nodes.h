#pragma once

#include <cstdint>
#include <deque>
#include <set>
#include <vector>

#include "framework/plugin/handle.h"
#include "framework/profile/trial.h"
#include "plugins/resource_policy/policy_index.h"

namespace berth {

// Finds nodes that could all be drained together: their pods fit the other nodes, within their policies' caps and
// without losing a place in a capped unit. It is good until the cluster changes.
class SpareNodes {
 public:
  // The pods of other schedulers are judged by `stand_in`.
  SpareNodes(Handle& handle, const PolicyIndex& index, const Profile& stand_in);

  // Whether the node can go as well as those for which this has been true.
  bool try_to_spare(const NodeInfo& node);
  // Whether the node takes pods from those, and so must stay.
  [[nodiscard]] bool is_needed(NodeId node) const { return needed_.contains(node); }
  // True once the search has taken as much of the scheduler's time as it may.
  [[nodiscard]] bool is_exhausted() const;

 private:
  // Returns the node to which the pod has gone, or kNoNode. The search starts at `from`, and leaves it at that node.
  NodeId move_pod(Trial& trial, const Pod& pod, NodeId source, std::size_t& from);

  Handle& handle_;
  const PolicyIndex& index_;
  const Profile& stand_in_;
  std::vector<NodeId> receivers_;  // The fullest first.
  Trial trial_;
  std::deque<Pod> replacements_;  // The trial points at them.
  std::set<NodeId> spare_;
  std::set<NodeId> needed_;
  std::int64_t moved_pods_ = 0;
  std::int64_t steps_ = 0;
};

// The greater of the shares of the node's CPU and memory that are requested.
double load_of(const NodeInfo& node);

}  // namespace berth
