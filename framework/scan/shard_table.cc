#include "framework/scan/shard_table.h"

#include <algorithm>
#include <utility>

#include "framework/plugin/rank.h"

namespace berth {

ShardTable::ShardTable(std::vector<Kernel> kernels, InstructionSet instruction_set)
    : kernels_(std::move(kernels)), instruction_set_(instruction_set) {
  fixed_ = {&resource(kCpu), &resource(kMemory), &resource(kEphemeralStorage), &resource(kPods)};
}

ShardTable::ResourceColumns& ShardTable::resource(std::string_view name) {
  auto found = resources_.find(name);
  if (found == resources_.end()) {
    found = resources_.emplace(name, ResourceColumns{std::vector<double>(rows_), std::vector<double>(rows_)}).first;
  }
  return found->second;
}

const ShardTable::ResourceColumns* ShardTable::find_resource(std::string_view name) const {
  const auto found = resources_.find(name);
  return found != resources_.end() ? &found->second : nullptr;
}

void ShardTable::grow(std::size_t rows) {
  rows_ = (rows + 63) / 64 * 64;
  // Columns grow eightfold. Unused capacity costs no memory, while each reallocation copies into new pages.
  const auto extend = [&](auto& column) {
    if (rows_ > column.capacity()) column.reserve(std::max(rows_, 8 * column.size()));
    column.resize(rows_);
  };
  extend(base_ranks_);
  extend(tie_breaks_);
  extend(nodes_);
  extend(lowest_priorities_);
  for (auto& [name, columns] : resources_) {
    extend(columns.allocatable);
    extend(columns.requested);
  }
  extend(fixed_[0]->padded);
  extend(fixed_[1]->padded);
  for (auto& [id, column] : columns_) column.cells.grow(rows_);
}

void ShardTable::set_row(RowId row, NodeReport&& report) {
  if (row >= rows_) grow(row + 1);
  if (report.new_node || report.was_removed) set_node(row, std::move(report.new_node), report.was_removed);
  victims_.set_row(row, std::move(report.evictions));
  if (!report.exists || report.nominees != 0 || !fits_columns(report.allocatable, report.requested, report.padded)) {
    base_ranks_[row] = 0;
    set_scalars(row, {}, {});
    return;
  }
  base_ranks_[row] = rank_without_score(report.requested.pods, report.tie_break);
  tie_breaks_[row] = report.tie_break;
  lowest_priorities_[row] = report.lowest_priority;
  constexpr std::array kFields = {&Resources::cpu_millis, &Resources::memory_bytes, &Resources::storage_bytes,
                                  &Resources::pods};
  for (std::size_t i = 0; i < kFields.size(); ++i) {
    fixed_[i]->allocatable[row] = static_cast<double>(report.allocatable.*kFields[i]);
    fixed_[i]->requested[row] = static_cast<double>(report.requested.*kFields[i]);
  }
  fixed_[0]->padded[row] = static_cast<double>(report.padded.cpu_millis);
  fixed_[1]->padded[row] = static_cast<double>(report.padded.memory_bytes);
  set_scalars(row, report.allocatable, report.requested);
}

void ShardTable::set_node(RowId row, NodePtr node, bool was_removed) {
  nodes_[row] = std::move(node);
  for (auto& [id, column] : columns_) {
    if (column.function != nullptr && nodes_[row]) {
      set_cell(column, row, column.function(column.call->rules, *nodes_[row]));
    } else if (was_removed) {
      set_cell(column, row, 0);
    }
  }
}

// A resource that a node lacks can neither fit nor score there, so only allocatable ones need columns.
void ShardTable::set_scalars(RowId row, const Resources& allocatable, const Resources& requested) {
  for (const auto& [name, amount] : allocatable.scalars) resource(name);
  if (resources_.size() == fixed_.size()) return;
  for (auto entry = resources_.begin(); entry != resources_.end();) {
    auto& [name, columns] = *entry;
    const bool fixed = std::ranges::count(fixed_, &columns) != 0;
    if (!fixed) {
      columns.rows_in_use -= columns.allocatable[row] != 0 ? 1 : 0;
      columns.allocatable[row] = static_cast<double>(allocatable.get(name));
      columns.requested[row] = static_cast<double>(requested.get(name));
      columns.rows_in_use += columns.allocatable[row] != 0 ? 1 : 0;
    }
    entry = !fixed && columns.rows_in_use == 0 ? resources_.erase(entry) : std::next(entry);
  }
}

void ShardTable::set_cell(ValueColumn& column, RowId row, std::int32_t value) const {
  if (column.holds_codes && value != 0) {
    const auto [entry, is_new] = column.codes.try_emplace(value, column.codes.size());
    if (is_new) column.values_by_code.push_back(value);
    value = entry->second;
  }
  column.cells.set(row, value, rows_);
}

std::vector<RowId> ShardTable::rows_without_victims(std::int32_t priority) const {
  std::vector<RowId> rows;
  for (RowId row = 0; row < rows_; ++row) {
    if (lowest_priorities_[row] < priority && victims_.order(row) == nullptr && base_ranks_[row] != 0)
      rows.push_back(row);
  }
  return rows;
}

absl::Status ShardTable::reset(const ColumnEdit& edit) {
  ValueColumn& column = columns_[edit.column];
  column = {.holds_codes = edit.type == ColumnEdit::Type::kResetCodes, .codes = {{0, 0}}, .values_by_code = {0}};
  if (!edit.call) return absl::OkStatus();
  const auto kernel = std::ranges::find(kernels_, edit.call->kernel, &Kernel::name);
  if (kernel == kernels_.end() || kernel->of_node == nullptr || !column.holds_codes)
    return absl::InvalidArgumentError("unknown node kernel " + edit.call->kernel);
  column.function = kernel->of_node;
  column.call = edit.call;
  for (RowId row = 0; row < rows_; ++row) {
    if (nodes_[row]) set_cell(column, row, column.function(column.call->rules, *nodes_[row]));
  }
  return absl::OkStatus();
}

absl::Status ShardTable::apply(const ColumnEdit& edit) {
  if (edit.type == ColumnEdit::Type::kDrop) {
    columns_.erase(edit.column);
    return absl::OkStatus();
  }
  if (edit.type != ColumnEdit::Type::kUpdate) {
    if (absl::Status status = reset(edit); !status.ok()) return status;
  }
  const auto found = columns_.find(edit.column);
  if (found == columns_.end()) return absl::InvalidArgumentError("an update of an unknown column");
  for (const auto& [row, value] : edit.values) {
    if (row >= rows_) return absl::InvalidArgumentError("a value for an unknown row");
    set_cell(found->second, row, value);
  }
  return absl::OkStatus();
}

absl::StatusOr<ShardReply> ShardTable::answer(const ShardRequest& request) {
  for (const ColumnEdit& edit : request.column_edits) {
    if (absl::Status status = apply(edit); !status.ok()) return status;
  }
  auto answers = scan(request.scans);
  if (!answers.ok()) return answers.status();
  ShardReply reply{.answers = std::move(*answers)};
  if (!request.census) return reply;
  auto census = classify(*request.census);
  if (!census.ok()) return census.status();
  reply.census = std::move(*census);
  return reply;
}

}  // namespace berth
