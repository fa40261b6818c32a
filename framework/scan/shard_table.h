#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <map>
#include <vector>

#include "framework/scan/node_account.h"
#include "framework/scan/relay.h"
#include "framework/scan/shard_messages.h"

namespace berth {

// One shard's nodes as columns, and the vectorised scan over them.
class ShardTable {
 public:
  static constexpr std::size_t kMaxRows = std::size_t{1} << 24U;

  ShardTable(std::vector<Kernel> kernels, InstructionSet instruction_set);

  // `row` is below kMaxRows.
  void set_row(RowId row, const NodeAccount& account);
  // Requests may come from another process, so one that makes no sense is an error, not a bug.
  absl::Status apply(const ColumnEdit& edit);
  absl::StatusOr<std::vector<std::vector<GroupAnswer>>> scan(const std::vector<ShardRequest::Scan>& scans,
                                                             const Recruit& recruit = {});

 private:
  struct ResourceColumns {
    std::vector<double> allocatable;
    std::vector<double> requested;
    std::vector<double> padded;  // cpu and memory only.
    std::size_t rows_in_use = 0;
  };
  struct ValueColumn {
    bool is_grouping = false;
    std::vector<std::int32_t> cells;  // Empty while all are 0. A grouping holds dense codes for its values.
    absl::flat_hash_map<std::int32_t, std::int32_t> codes;
  };
  class Pass;

  void grow(std::size_t rows);
  void set_scalars(RowId row, const NodeAccount& account);
  ResourceColumns& resource(std::string_view name);

  std::vector<Kernel> kernels_;
  InstructionSet instruction_set_;
  std::size_t rows_ = 0;                   // Every column has this many cells or none.
  std::vector<std::uint64_t> base_ranks_;  // 0 for a row that is empty or set aside.
  std::vector<std::uint64_t> tie_breaks_;
  std::map<std::string, ResourceColumns, std::less<>> resources_;
  std::array<ResourceColumns*, 4> fixed_{};  // cpu, memory, storage and pods; the others come and go.
  absl::flat_hash_map<ColumnId, ValueColumn> columns_;
};

}  // namespace berth
