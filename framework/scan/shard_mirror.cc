#include "framework/scan/shard_mirror.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

namespace berth {
namespace {

constexpr std::size_t kBatchEdits = 2048;
constexpr std::size_t kColumnCells = std::size_t{8} << 20U;  // Kept over all columns, unless that is too few of them.
constexpr std::size_t kFewestColumns = 64;

}  // namespace

bool ShardMirror::is_batch_full() const { return queued_edits_ >= kBatchEdits; }

void ShardMirror::queue(NodeId node, NodeEdit edit) {
  if (requests_.empty()) return;
  edit.row = node / requests_.size();
  requests_[node % requests_.size()].node_edits.push_back(std::move(edit));
  ++queued_edits_;
}

void ShardMirror::queue_pod(NodeId node, const Pod& pod, NodeEdit::Type type, const Reservation* reservation) {
  if (requests_.empty()) return;
  queue(node, {.type = type,
               .number = reservation != nullptr ? reservation->ticket : 0,
               .amounts = pod.requests(),
               .padded = pod.shape->demand.padded_when_placed,
               .unchecked = reservation != nullptr ? reservation->unchecked : 0});
}

void ShardMirror::node_changed(const NodeInfo& info) {
  if (!info.node) return queue(info.id, {.type = NodeEdit::Type::kRemoveNode});
  queue(info.id, {.type = NodeEdit::Type::kSetNode, .number = info.tie_break, .amounts = info.node->allocatable});
}

void ShardMirror::expect_reservation(std::uint64_t ticket, std::uint64_t unchecked) { expected_ = {ticket, unchecked}; }

void ShardMirror::pod_added(const Pod& pod, const NodeInfo& node) {
  if (!expected_) return queue_pod(node.id, pod, NodeEdit::Type::kAddPod);
  expected_->pod = cluster_.find_placed(pod.uid)->pod;
  queue_pod(node.id, pod, NodeEdit::Type::kReserve, &reservations_.emplace_back(std::move(*expected_)));
  expected_.reset();
}

void ShardMirror::pod_removed(const Pod& pod, const NodeInfo& node) {
  queue_pod(node.id, pod, NodeEdit::Type::kRemovePod);
}

void ShardMirror::nominees_changed(const NodeInfo& node) {
  queue(node.id, {.type = NodeEdit::Type::kNominees, .number = node.nominees.size()});
}

ShardMirror::Answers ShardMirror::exchange(std::span<const SearchPtr> searches) {
  while (true) {
    const std::size_t shards = link_.refresh();
    if (layout_ != link_.layout()) {
      layout_ = link_.layout();
      requests_.assign(shards, {});
      if (!resend_everything()) continue;
    }
    ++exchanges_;
    for (const SearchPtr& search : searches) {
      search->for_each_column([&](const ColumnPtr& column) { bring_up_to_date(column); });
      for (ShardRequest& request : requests_) request.scans.push_back({search->query, search->rows_per_group});
    }
    drop_idle_columns();
    if (std::optional<Answers> answers = send()) {
      confirm(*answers);
      return std::move(*answers);
    }
  }
}

std::optional<ShardMirror::Answers> ShardMirror::send() {
  queued_edits_ = 0;
  return link_.exchange(std::exchange(requests_, std::vector<ShardRequest>(requests_.size())));
}

bool ShardMirror::resend_everything() {
  for (const ColumnPtr& column : std::exchange(columns_, {})) column->mirrored = false;
  absl::flat_hash_set<const Pod*> unconfirmed;
  for (const Reservation& reservation : reservations_) {
    if (const auto* placed = cluster_.find_placed(reservation.pod->uid)) unconfirmed.insert(placed->pod.get());
  }
  for (const NodeInfo& info : cluster_.slots()) {
    if (!info.node) continue;
    node_changed(info);
    if (!info.nominees.empty()) nominees_changed(info);
    for (const Pod* pod : info.pods) {
      if (!unconfirmed.contains(pod)) queue_pod(info.id, *pod, NodeEdit::Type::kAddPod);
    }
    if (is_batch_full() && !send()) return false;
  }
  // Newest first, since a pod that was rolled back and reserved again has two tickets.
  for (auto reservation = reservations_.rbegin(); reservation != reservations_.rend(); ++reservation) {
    const Cluster::Placement* placed = cluster_.find_placed(reservation->pod->uid);
    if (placed == nullptr || unconfirmed.erase(placed->pod.get()) == 0 || !cluster_.node(placed->node).node) continue;
    queue_pod(placed->node, *placed->pod, NodeEdit::Type::kReserve, &*reservation);
  }
  return true;
}

void ShardMirror::confirm(const Answers& answers) {
  for (const Reservation& reservation : reservations_) {
    const auto refuses = [&](const ShardReply& reply) { return std::ranges::count(reply.refused, reservation.ticket); };
    confirmations_.push_back({reservation.ticket, std::ranges::none_of(answers, refuses)});
  }
  reservations_.clear();
}

void ShardMirror::bring_up_to_date(const ColumnPtr& column) {
  if (std::exchange(column->last_used, exchanges_) == exchanges_) return;
  const Journal* journal = column->source.journal;
  const auto changed_nodes = cluster_.node_journal().since(column->node_position);
  const auto changed_pods = journal != nullptr ? journal->since(column->pod_position) : std::span<const NodeId>();
  std::vector<ColumnEdit> edits(requests_.size(), {.column = column->id});
  if (column->mirrored && changed_nodes && changed_pods && column->revision == column->current_revision() &&
      changed_nodes->size() + changed_pods->size() <= cluster_.node_count()) {
    for (const NodeId id : *changed_nodes) set_cell(*column, id, false, edits);
    for (const NodeId id : *changed_pods) set_cell(*column, id, false, edits);
  } else {
    refill(*column, edits);
    if (!std::exchange(column->mirrored, true)) columns_.push_back(column);
  }
  column->node_position = cluster_.node_journal().end();
  column->pod_position = journal != nullptr ? journal->end() : 0;
  for (std::size_t shard = 0; shard < edits.size(); ++shard) {
    if (edits[shard].type == ColumnEdit::Type::kUpdate && edits[shard].values.empty()) continue;
    requests_[shard].column_edits.push_back(std::move(edits[shard]));
  }
}

void ShardMirror::refill(MirroredColumn& column, std::vector<ColumnEdit>& edits) {
  for (ColumnEdit& edit : edits) {
    edit.type = column.is_grouping ? ColumnEdit::Type::kResetGroups : ColumnEdit::Type::kResetValues;
  }
  column.values.clear();
  column.revision = column.current_revision();
  if (column.source.support) {
    for (const NodeId id : column.source.support()) set_cell(column, id, true, edits);
  } else {
    for (NodeId id = 0; id < cluster_.slots().size(); ++id) set_cell(column, id, true, edits);
  }
}

void ShardMirror::set_cell(MirroredColumn& column, NodeId id, bool was_zero, std::vector<ColumnEdit>& edits) {
  const NodeInfo& node = cluster_.node(id);
  if (!node.node) return;
  const std::int32_t value = column.source.value(node);
  if (value == 0 && was_zero) return;
  if (column.source.journal == nullptr) {
    if (value == column.value(node)) return;
    column.values.resize(cluster_.slots().size());
    column.values[id] = value;
  }
  edits[id % edits.size()].values.emplace_back(id / edits.size(), value);
}

void ShardMirror::drop_idle_columns() {
  const std::size_t most = std::max(kFewestColumns, kColumnCells / (cluster_.slots().size() + 1));
  if (columns_.size() < std::min(sweep_columns_at_, most + most / 4)) return;
  std::ranges::sort(columns_, std::greater<>(), &MirroredColumn::last_used);
  std::size_t kept = 0;
  std::erase_if(columns_, [&](const ColumnPtr& column) {
    if (column.use_count() > 1 && (++kept <= most || column->last_used == exchanges_)) return false;
    column->mirrored = false;
    for (ShardRequest& request : requests_) request.column_edits.push_back({ColumnEdit::Type::kDrop, column->id});
    return true;
  });
  sweep_columns_at_ = 2 * columns_.size() + 16;
}

}  // namespace berth
