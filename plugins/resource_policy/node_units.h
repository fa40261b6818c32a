#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "framework/cluster/node_info.h"

namespace berth {

// Sorts nodes by the first of some selectors that matches them. Policies whose units select alike share one.
class NodeUnits {
 public:
  explicit NodeUnits(std::vector<LabelSelector> selectors)
      : selectors_(std::move(selectors)), counts_(selectors_.size() + 1) {}

  // An index into the selectors, or one past the last if none matches.
  [[nodiscard]] std::size_t place_of(NodeId node) const { return places_[node]; }
  [[nodiscard]] std::uint8_t place_of(const Node& node) const {
    std::uint8_t place = 0;
    while (place < selectors_.size() && !selectors_[place].matches(node.labels)) ++place;
    return place;
  }
  [[nodiscard]] std::size_t nodes_at(std::size_t place) const { return counts_[place]; }

  void node_changed(const NodeInfo& node, bool existed) {
    if (node.id >= places_.size()) places_.resize(node.id + 1);
    if (existed) --counts_[places_[node.id]];
    if (node.node) ++counts_[places_[node.id] = place_of(*node.node)];
  }

 private:
  std::vector<LabelSelector> selectors_;
  std::vector<std::uint8_t> places_;
  std::vector<std::size_t> counts_;
};

// The node's kubelet does not answer, so the pods on it never finish terminating.
bool is_dead(const Node& node);
// An autoscaler has begun to remove the node.
bool is_being_removed(const Node& node);
// The node is being drained, so the room that a pod frees on it is of no use.
bool is_closed(const Node& node);
// Whether the node is not cordoned and has enough left for the pod's requests. This is quicker than the filters.
bool has_free_resources(const NodeInfo& node, const Pod& pod);

}  // namespace berth
