#pragma once

#include <optional>
#include <span>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/scan/plan.h"

namespace berth {

// Keeps the shards and their node actors in step with the Cluster, in batches. After a change of layout it sends
// everything again, so a shard holds nothing that could be lost.
class ShardMirror {
 public:
  struct Confirmation {
    std::uint64_t ticket = 0;
    bool accepted = true;
  };
  // For each shard, for each search.
  using Answers = std::vector<ShardReply>;

  ShardMirror(const Cluster& cluster, ShardLink& link) : cluster_(cluster), link_(link) {}

  void node_changed(const NodeInfo& info);
  void pod_added(const Pod& pod, const NodeInfo& node);
  void pod_removed(const Pod& pod, const NodeInfo& node);
  void nominees_changed(const NodeInfo& node);
  // The next pod added is a reservation, for its node actor to confirm.
  void expect_reservation(std::uint64_t ticket, std::uint64_t unchecked);

  // Sends all edits and runs the searches. A shard that fails is replaced and the batch repeated.
  Answers exchange(std::span<const SearchPtr> searches);
  [[nodiscard]] std::vector<Confirmation> take_confirmations() { return std::exchange(confirmations_, {}); }
  [[nodiscard]] bool awaits_confirmation() const { return !reservations_.empty(); }
  [[nodiscard]] bool is_batch_full() const;
  [[nodiscard]] NodeId node_at(std::size_t shard, RowId row) const {
    return static_cast<NodeId>(row * requests_.size() + shard);
  }

 private:
  struct Reservation {
    std::uint64_t ticket = 0;
    std::uint64_t unchecked = 0;
    PodPtr pod;
  };

  void queue(NodeId node, NodeEdit edit);
  void queue_pod(NodeId node, const Pod& pod, NodeEdit::Type type, const Reservation* reservation = nullptr);
  bool resend_everything();
  std::optional<Answers> send();
  void confirm(const Answers& answers);
  void bring_up_to_date(const ColumnPtr& column);
  void refill(MirroredColumn& column, std::vector<ColumnEdit>& edits);
  void set_cell(MirroredColumn& column, NodeId id, bool was_zero, std::vector<ColumnEdit>& edits);
  void drop_idle_columns();

  const Cluster& cluster_;
  ShardLink& link_;
  std::optional<std::uint64_t> layout_;
  std::vector<ShardRequest> requests_;  // Empty until the first exchange.
  std::size_t queued_edits_ = 0;
  std::optional<Reservation> expected_;
  std::vector<Reservation> reservations_;
  std::vector<Confirmation> confirmations_;
  std::vector<ColumnPtr> columns_;  // Those that the shards hold.
  std::size_t sweep_columns_at_ = 0;
  std::uint64_t exchanges_ = 0;
};

}  // namespace berth
