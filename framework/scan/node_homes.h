#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "framework/scan/shard_messages.h"

namespace berth {

// Which shard and row each node is in. A node belongs to the shard whose name gives the highest hash together with its
// own (rendezvous hashing), so a shard that comes or goes moves only its own share.
class NodeHomes {
 public:
  static constexpr std::uint32_t kNoShard = std::numeric_limits<std::uint32_t>::max();
  struct Home {
    std::uint32_t shard = kNoShard;
    RowId row = 0;

    [[nodiscard]] bool exists() const { return shard != kNoShard; }
  };

  [[nodiscard]] std::span<const ShardId> shards() const { return ids_; }
  // Returns the new place of each former shard, or kNoShard. The nodes of a shard that has gone lose their homes.
  std::vector<std::uint32_t> set_shards(std::span<const ShardId> shards);

  [[nodiscard]] Home of(NodeId node) const { return node < homes_.size() ? homes_[node] : Home(); }
  [[nodiscard]] NodeId node_at(std::size_t shard, RowId row) const { return rows_[shard].nodes[row]; }
  // There must be a shard.
  [[nodiscard]] std::uint32_t rightful_shard(const NodeInfo& node) const;
  // The node must have no home.
  void assign(NodeId node, std::uint32_t shard);
  void release(NodeId node);

 private:
  struct Rows {
    std::vector<NodeId> nodes;
    std::vector<RowId> free;
  };

  std::vector<ShardId> ids_;
  std::vector<Rows> rows_;   // Goes with ids_.
  std::vector<Home> homes_;  // By NodeId.
};

}  // namespace berth
