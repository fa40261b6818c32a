#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "framework/scan/cells.h"
#include "framework/scan/node_account.h"
#include "framework/scan/shard_messages.h"
#include "framework/scan/victim_table.h"

namespace berth {

// One shard's nodes as columns, derived from what its node actors report, and the passes over them: the vectorised
// scan in shard_scan.cc and the census in shard_census.cc. Not thread-safe.
class ShardTable {
 public:
  static constexpr std::size_t kMaxRows = std::size_t{1} << 24U;

  ShardTable(std::vector<Kernel> kernels, InstructionSet instruction_set);

  // `row` is below kMaxRows.
  void set_row(RowId row, NodeReport&& report);
  // The rows whose node actors must report with this preemptor's priority before a census for it can be answered.
  [[nodiscard]] std::vector<RowId> rows_without_victims(std::int32_t priority) const;
  // Applies the request's column edits, and answers its scans and census. Its node edits must have reached set_row.
  // Requests may come from another process, so one that makes no sense is an error, not a bug.
  absl::StatusOr<ShardReply> answer(const ShardRequest& request);

 private:
  struct ResourceColumns {
    std::vector<double> allocatable;
    std::vector<double> requested;
    std::vector<double> padded;  // cpu and memory only.
    std::size_t rows_in_use = 0;
  };
  struct ValueColumn {
    bool holds_codes = false;
    Cells cells;
    // Gives each distinct value a small code. The value 0 has the code 0.
    absl::flat_hash_map<std::int32_t, std::int32_t> codes;
    std::vector<std::int32_t> values_by_code;
    NodeFunction function = nullptr;  // These two are set if the shard computes the cells itself.
    std::shared_ptr<const NodeKernelCall> call;
  };
  class Pass;
  class Classifier;

  void grow(std::size_t rows);
  void set_node(RowId row, NodePtr node, bool was_removed);
  void set_scalars(RowId row, const Resources& allocatable, const Resources& requested);
  void set_cell(ValueColumn& column, RowId row, std::int32_t value) const;
  ResourceColumns& resource(std::string_view name);
  [[nodiscard]] const ResourceColumns* find_resource(std::string_view name) const;
  absl::Status reset(const ColumnEdit& edit);
  absl::Status apply(const ColumnEdit& edit);
  absl::StatusOr<std::vector<ScanAnswer>> scan(const std::vector<ShardRequest::Scan>& scans);
  [[nodiscard]] absl::StatusOr<CensusAnswer> classify(const CensusQuery& census);
  [[nodiscard]] std::int64_t most_free(std::string_view resource) const;

  std::vector<Kernel> kernels_;
  InstructionSet instruction_set_;
  std::size_t rows_ = 0;                   // Every column has this many cells or none.
  std::vector<std::uint64_t> base_ranks_;  // 0 for a row that is empty or judged singly.
  std::vector<std::uint64_t> tie_breaks_;
  std::vector<NodePtr> nodes_;
  std::vector<std::int32_t> lowest_priorities_;
  VictimTable victims_;
  std::map<std::string, ResourceColumns, std::less<>> resources_;
  std::array<ResourceColumns*, 4> fixed_{};  // cpu, memory, storage and pods; the others come and go.
  absl::flat_hash_map<ColumnId, ValueColumn> columns_;
};

}  // namespace berth
