#pragma once

#include <span>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/scan/node_homes.h"
#include "framework/scan/plan.h"

namespace berth {

// Keeps the shards' copies of the columns that searches use. A column is brought up to date only when a search is
// about to read it, and those that have not been used for long are dropped.
class ColumnMirror {
 public:
  ColumnMirror(const Cluster& cluster, const NodeHomes& homes) : cluster_(cluster), homes_(homes) {}

  // Adds the edits that these searches need to each shard's request. Every node must have its home.
  void prepare(std::span<const SearchPtr> searches, std::span<ShardRequest> requests);
  // The node's row has been cleared.
  void node_removed(NodeId node);
  // Has the shards drop every column, since nodes are about to move between them.
  void drop_all(std::span<ShardRequest> requests);

 private:
  void bring_up_to_date(const ColumnPtr& column, std::span<ShardRequest> requests);
  void refill(MirroredColumn& column, std::vector<ColumnEdit>& edits);
  void update_cell(MirroredColumn& column, NodeId id, bool was_zero, std::vector<ColumnEdit>& edits);
  void set_cell(MirroredColumn& column, NodeId id, std::int32_t value, std::vector<ColumnEdit>& edits);
  void drop_idle(std::span<ShardRequest> requests);

  const Cluster& cluster_;
  const NodeHomes& homes_;
  std::vector<ColumnPtr> columns_;  // Those that the shards have.
  std::size_t sweep_at_ = 0;
  std::uint64_t round_ = 0;
};

}  // namespace berth
