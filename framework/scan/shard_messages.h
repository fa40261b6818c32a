#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "framework/cluster/node_info.h"
#include "framework/plugin/kernel.h"

// What passes between the coordinator and one shard. A shard's whole state comes from these requests.
namespace berth {

// A node's place in its shard. Small and dense.
using RowId = std::uint32_t;
using ColumnId = std::uint32_t;

// For a row's node actor, which applies its edits in order.
struct NodeEdit {
  enum class Type : std::uint8_t { kSetNode, kRemoveNode, kAddPod, kRemovePod, kReserve, kNominees };

  Type type = Type::kSetNode;
  RowId row = 0;
  std::uint64_t number = 0;  // kSetNode: the tie-break. kReserve: a ticket. kNominees: how many there are now.
  Resources amounts;         // kSetNode: allocatable. Otherwise the pod's requests.
  PaddedRequests padded;
  // kReserve: bit i is set if the i-th amount, in the order of Resources::for_each, need not fit.
  std::uint64_t unchecked = 0;
};

struct ColumnEdit {
  enum class Type : std::uint8_t { kResetValues, kResetGroups, kUpdate, kDrop };  // A reset makes every row 0 first.

  Type type = Type::kUpdate;
  ColumnId column = 0;
  std::vector<std::pair<RowId, std::int32_t>> values;
};

// Of the rows that have the room and that no column rejects, the best few of each group.
struct Query {
  std::vector<std::pair<std::string, std::int64_t>> room;
  std::vector<ColumnId> reject_by;
  std::vector<ColumnId> group_by;
  std::vector<std::pair<ColumnId, std::int32_t>> score_by;  // With weights.
  std::vector<KernelCall> kernels;

  bool operator==(const Query&) const = default;
};

struct ShardRequest {
  struct Scan {
    std::shared_ptr<const Query> query;  // Never null.
    std::uint32_t rows_per_group = 1;
  };

  std::vector<NodeEdit> node_edits;
  std::vector<ColumnEdit> column_edits;
  std::vector<Scan> scans;  // Answered after the edits.
};

struct RankedRow {
  std::uint64_t rank = 0;  // See rank.h.
  RowId row = 0;
};

struct GroupAnswer {
  std::uint32_t count = 0;      // Of all the group's feasible rows.
  std::vector<RankedRow> best;  // Best first; never empty.
};

struct ShardReply {
  std::vector<std::uint64_t> refused;             // Tickets. Every other reservation of the request is confirmed.
  std::vector<std::vector<GroupAnswer>> answers;  // For each scan.
};

// The coordinator's way to its shards.
class ShardLink {
 public:
  virtual ~ShardLink() = default;

  // Takes in lost and returned shards, and gives their number. If `layout()` is then another, all shards are empty.
  virtual std::size_t refresh() = 0;
  [[nodiscard]] virtual std::uint64_t layout() const = 0;
  // Sends a request to each shard and waits for all replies. Nothing if one failed or timed out; the next refresh()
  // then gives a new layout.
  virtual std::optional<std::vector<ShardReply>> exchange(std::vector<ShardRequest> requests) = 0;
};

}  // namespace berth
