#include "framework/scan/column_mirror.h"

#include <algorithm>
#include <utility>

namespace berth {
namespace {

constexpr std::size_t kColumnCells = std::size_t{8} << 20U;  // Kept over all columns, unless that is too few of them.
constexpr std::size_t kFewestColumns = 64;

void drop_column(MirroredColumn& column, std::span<ShardRequest> requests) {
  column.mirrored = false;
  for (ShardRequest& request : requests) request.column_edits.push_back({ColumnEdit::Type::kDrop, column.id});
}

}  // namespace

void ColumnMirror::prepare(std::span<const SearchPtr> searches, std::span<ShardRequest> requests) {
  ++round_;
  for (const SearchPtr& search : searches)
    search->for_each_column([&](const ColumnPtr& column) { bring_up_to_date(column, requests); });
  drop_idle(requests);
}

void ColumnMirror::node_removed(NodeId node) {
  for (const ColumnPtr& column : columns_) {
    if (!column->call && node < column->values.size()) column->values[node] = 0;
  }
}

void ColumnMirror::drop_all(std::span<ShardRequest> requests) {
  for (const ColumnPtr& column : std::exchange(columns_, {})) drop_column(*column, requests);
}

void ColumnMirror::bring_up_to_date(const ColumnPtr& column, std::span<ShardRequest> requests) {
  if (std::exchange(column->last_used, round_) == round_) return;
  const Journal* journal = column->source.journal;
  const auto changed_nodes = cluster_.node_journal().since(column->node_position);
  const auto changed_pods = journal != nullptr ? journal->since(column->pod_position) : std::span<const NodeId>();
  const bool can_update = column->mirrored && changed_nodes && changed_pods &&
                          column->revision == column->current_revision() &&
                          changed_nodes->size() + changed_pods->size() <= cluster_.node_count();
  if (can_update && changed_nodes->empty() && changed_pods->empty()) return;
  std::vector<ColumnEdit> edits(requests.size(), {.column = column->id});
  if (can_update) {
    for (const NodeId id : *changed_nodes) update_cell(*column, id, false, edits);
    for (const NodeId id : *changed_pods) update_cell(*column, id, false, edits);
  } else {
    refill(*column, edits);
    if (!std::exchange(column->mirrored, true)) columns_.push_back(column);
  }
  column->node_position = cluster_.node_journal().end();
  column->pod_position = journal != nullptr ? journal->end() : 0;
  for (std::size_t shard = 0; shard < edits.size(); ++shard) {
    if (edits[shard].type == ColumnEdit::Type::kUpdate && edits[shard].values.empty()) continue;
    requests[shard].column_edits.push_back(std::move(edits[shard]));
  }
}

void ColumnMirror::refill(MirroredColumn& column, std::vector<ColumnEdit>& edits) {
  for (ColumnEdit& edit : edits) {
    edit.type = column.holds_scores ? ColumnEdit::Type::kResetScores : ColumnEdit::Type::kResetCodes;
    edit.call = column.call;
  }
  column.values.clear();
  column.revision = column.current_revision();
  if (column.call) return;
  if (column.source.cells) {
    const Column::Cells cells = column.source.cells();
    for (ColumnEdit& edit : edits) edit.values.reserve(cells.size() / edits.size());
    for (const auto& [id, value] : cells) {
      if (homes_.of(id).exists()) set_cell(column, id, value, edits);
    }
  } else if (column.source.support) {
    const std::vector<NodeId> nodes = column.source.support();
    for (ColumnEdit& edit : edits) edit.values.reserve(nodes.size() / edits.size());
    for (const NodeId id : nodes) update_cell(column, id, true, edits);
  } else {
    for (NodeId id = 0; id < cluster_.slots().size(); ++id) update_cell(column, id, true, edits);
  }
}

void ColumnMirror::update_cell(MirroredColumn& column, NodeId id, bool was_zero, std::vector<ColumnEdit>& edits) {
  if (column.call) {
    if (id < column.values.size()) column.values[id] = MirroredColumn::kNotComputed;
    return;
  }
  const NodeInfo& node = cluster_.node(id);
  if (!node.node) return;
  const std::int32_t value = column.source.value(node);
  if (value != 0 || !was_zero) set_cell(column, id, value, edits);
}

void ColumnMirror::set_cell(MirroredColumn& column, NodeId id, std::int32_t value, std::vector<ColumnEdit>& edits) {
  if (column.source.journal == nullptr) {
    if (value == (id < column.values.size() ? column.values[id] : 0)) return;
    column.values.resize(cluster_.slots().size());
    column.values[id] = value;
  }
  const NodeHomes::Home home = homes_.of(id);
  edits[home.shard].values.emplace_back(home.row, value);
}

void ColumnMirror::drop_idle(std::span<ShardRequest> requests) {
  const std::size_t most = std::max(kFewestColumns, kColumnCells / (cluster_.slots().size() + 1));
  if (columns_.size() < std::min(sweep_at_, most + most / 4)) return;
  std::ranges::sort(columns_, std::greater<>(), &MirroredColumn::last_used);
  std::size_t kept = 0;
  std::erase_if(columns_, [&](const ColumnPtr& column) {
    if (column.use_count() > 1 && (++kept <= most || column->last_used == round_)) return false;
    drop_column(*column, requests);
    return true;
  });
  sweep_at_ = 2 * columns_.size() + 16;
}

}  // namespace berth
