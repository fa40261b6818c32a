#include "framework/scan/shard_table.h"

#include <algorithm>

#include "framework/scan/rank.h"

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

void ShardTable::grow(std::size_t rows) {
  rows_ = (rows + 63) / 64 * 64;
  // Spare capacity is never touched, whereas each move takes fresh pages.
  const auto extend = [&](auto& column) {
    if (rows_ > column.capacity()) column.reserve(std::max(rows_, 8 * column.size()));
    column.resize(rows_);
  };
  extend(base_ranks_);
  extend(tie_breaks_);
  for (auto& [name, columns] : resources_) {
    extend(columns.allocatable);
    extend(columns.requested);
  }
  extend(fixed_[0]->padded);
  extend(fixed_[1]->padded);
  for (auto& [id, column] : columns_) {
    if (!column.cells.empty()) column.cells.resize(rows_);
  }
}

void ShardTable::set_row(RowId row, const NodeAccount& account) {
  if (row >= rows_) grow(row + 1);
  if (!account.exists || account.nominees != 0 ||
      !fits_columns(account.allocatable, account.requested, account.padded)) {
    base_ranks_[row] = 0;
    set_scalars(row, {});
    return;
  }
  base_ranks_[row] = rank_without_score(account.requested.pods, account.tie_break);
  tie_breaks_[row] = account.tie_break;
  constexpr std::array kFields = {&Resources::cpu_millis, &Resources::memory_bytes, &Resources::storage_bytes,
                                  &Resources::pods};
  for (std::size_t i = 0; i < kFields.size(); ++i) {
    fixed_[i]->allocatable[row] = static_cast<double>(account.allocatable.*kFields[i]);
    fixed_[i]->requested[row] = static_cast<double>(account.requested.*kFields[i]);
  }
  fixed_[0]->padded[row] = static_cast<double>(account.padded.cpu_millis);
  fixed_[1]->padded[row] = static_cast<double>(account.padded.memory_bytes);
  set_scalars(row, account);
}

// A resource that a node lacks can neither fit nor score there, so only allocatable ones need columns.
void ShardTable::set_scalars(RowId row, const NodeAccount& account) {
  for (const auto& [name, amount] : account.allocatable.scalars) resource(name);
  if (resources_.size() == fixed_.size()) return;
  for (auto entry = resources_.begin(); entry != resources_.end();) {
    auto& [name, columns] = *entry;
    const bool fixed = std::ranges::count(fixed_, &columns) != 0;
    if (!fixed) {
      columns.rows_in_use -= columns.allocatable[row] != 0 ? 1 : 0;
      columns.allocatable[row] = static_cast<double>(account.allocatable.get(name));
      columns.requested[row] = static_cast<double>(account.requested.get(name));
      columns.rows_in_use += columns.allocatable[row] != 0 ? 1 : 0;
    }
    entry = !fixed && columns.rows_in_use == 0 ? resources_.erase(entry) : std::next(entry);
  }
}

absl::Status ShardTable::apply(const ColumnEdit& edit) {
  if (edit.type == ColumnEdit::Type::kDrop) {
    columns_.erase(edit.column);
    return absl::OkStatus();
  }
  if (edit.type != ColumnEdit::Type::kUpdate) {
    columns_[edit.column] = {.is_grouping = edit.type == ColumnEdit::Type::kResetGroups, .codes = {{0, 0}}};
  }
  const auto found = columns_.find(edit.column);
  if (found == columns_.end()) return absl::InvalidArgumentError("an update of an unknown column");
  ValueColumn& column = found->second;
  for (auto [row, value] : edit.values) {
    if (row >= rows_) return absl::InvalidArgumentError("a value for an unknown row");
    if (value == 0 && column.cells.empty()) continue;
    column.cells.resize(rows_);
    if (column.is_grouping) value = column.codes.try_emplace(value, column.codes.size()).first->second;
    column.cells[row] = value;
  }
  return absl::OkStatus();
}

}  // namespace berth
