#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>
#include <absl/container/node_hash_map.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "framework/cluster/cluster.h"
#include "plugins/volumes/reach.h"

namespace berth {

struct VolumePool;

// Joins nodes and storage by topology, so that neither has to be tried against all of the other.
//
// A selector is filed under the label values that it demands, such as one hostname, or one zone and rack. The nodes
// with those values form an area. An area may hold nodes that fail the selector's other requirements, so callers still
// check what they are given.
class NodeAreas {
 public:
  explicit NodeAreas(const Cluster& cluster) : cluster_(cluster) {}

  // For a node that has come or gone, or whose labels have changed.
  void update(const NodeInfo& node);
  // The pool must stay alive until it is removed with the same reach.
  void add(const VolumePool* pool, const Reach& reach);
  void remove(const VolumePool* pool, const Reach& reach);

  // Visits at least the pools that reach the node, some of them perhaps twice.
  template <class Visit>
  void for_each_pool_near(NodeId node, Visit&& visit) const {
    if (node >= by_node_.size()) return;
    for (const Area* area : by_node_[node]) {
      for (const VolumePool* pool : area->pools) visit(*pool);
    }
  }
  // At least the nodes within `reach`, each once. Nothing if they are many, as those of a zone usually are.
  std::optional<std::vector<NodeId>> few_nodes_in(const Reach& reach);

 private:
  struct Partition;
  struct Area {
    Partition* partition = nullptr;
    std::string values;
    absl::flat_hash_set<NodeId> nodes;
    absl::InlinedVector<const VolumePool*, 1> pools;
  };
  // The areas for one list of label keys. With no keys, one area holds every node.
  struct Partition {
    absl::node_hash_map<std::string, Area> by_values;
    std::size_t pools = 0;
  };
  using Keys = std::vector<std::string>;

  // Calls `visit` with each area that a selector is filed under. Areas that it leaves unused are dropped.
  template <class Visit>
  void for_each_area(const Reach& reach, Visit&& visit);
  Partition& partition_for(const Keys& keys);
  void drop_unused_partitions();
  void join(const NodeInfo& node, const Keys& keys, Partition& partition);
  static Area& area_in(Partition& partition, const std::string& values);
  static void drop_if_unused(Area& area);

  const Cluster& cluster_;
  std::map<Keys, Partition> partitions_;
  std::size_t drop_partitions_at_ = 16;
  std::vector<absl::InlinedVector<Area*, 2>> by_node_;
};

}  // namespace berth
