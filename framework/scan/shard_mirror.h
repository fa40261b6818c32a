#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <span>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/scan/column_mirror.h"
#include "framework/scan/node_homes.h"

namespace berth {

// The coordinator's end of the shard protocol. It tells the node actors of changes to the Cluster in batches, asks
// them to accept reservations, and puts questions to the shards. When a shard comes or goes, it sends the nodes that
// move to their new shards, so a shard has nothing that could be lost. A late shard delays only the reservations
// on its own nodes.
class ShardMirror {
 public:
  struct Confirmation {
    std::uint64_t ticket = 0;
    bool accepted = true;
  };
  // One for each shard, with NodeIds in place of rows.
  using Replies = std::vector<ShardReply>;

  ShardMirror(Cluster& cluster, ShardLink& link);

  void node_changed(const NodeInfo& info);
  void pod_added(const Pod& pod, const NodeInfo& node);
  void pod_removed(const Pod& pod, const NodeInfo& node);
  void pod_replaced(const Pod& before, const Pod& after, const NodeInfo& node);
  void nominees_changed(const NodeInfo& node);
  // The next pod added is a reservation, which its node actor accepts or refuses.
  void expect_reservation(std::uint64_t ticket, const ReservationChecks& checks);

  // Sends the edits so far, and collects the node actors' verdicts. Those of a late shard come with a later call.
  void flush();
  // These two give nothing while a shard is late, or while the view has a reservation that was refused. The caller
  // then has to judge the nodes itself.
  std::optional<Replies> scan(std::span<const SearchPtr> searches);
  std::optional<Replies> census(const SearchPtr& search, std::int32_t priority, std::uint32_t offers_per_class);

  // The caller must take the pod of a refused reservation out of the view, unless it has been bound there since.
  [[nodiscard]] std::vector<Confirmation> take_confirmations();
  [[nodiscard]] bool awaits_confirmation() const { return unconfirmed_ != 0; }
  [[nodiscard]] bool is_batch_full() const;

 private:
  struct Reservation {
    std::uint64_t ticket = 0;
    ReservationChecks checks;
    NodeId node = kNoNode;
    PodId pod = 0;
  };
  struct Progress {
    bool is_busy = false;  // The shard has a request whose reply has not been taken.
    std::vector<Reservation> queued;
    std::vector<Reservation> sent;
  };
  struct Question {
    std::span<const SearchPtr> searches;
    std::shared_ptr<const CensusQuery> census;  // If set, the searches only name the columns that it needs.
  };

  [[nodiscard]] PodRecord record_of(const Pod& pod, const NodeInfo& node, bool with_limits);
  void queue(NodeId node, NodeEdit edit);
  void queue_reservation(const Pod& pod, const NodeInfo& node, const Reservation& reservation);
  void queue_update(const Pod& pod, const NodeInfo& node);
  void send_node(const NodeInfo& info);
  void remove_node(NodeId node);
  void confirm(const Reservation& reservation, bool accepted);
  void follow_shards();
  void move_some_nodes();
  void update_budgets();
  void resend_disputed_nodes();
  std::optional<Replies> exchange(const Question* question);
  void ask(const Question& question);
  void send_and_wait();
  Replies collect();
  void name_nodes(Replies& replies) const;
  [[nodiscard]] bool is_any_busy() const;

  const Cluster& cluster_;
  ShardLink& link_;
  BudgetIndex& budgets_;
  const AttachmentSource& attachments_;
  NodeHomes homes_;  // Has no shards until the first exchange.
  ColumnMirror columns_;
  std::vector<ShardRequest> requests_;  // By shard: what has not been sent yet.
  std::vector<Progress> progress_;      // By shard.
  std::size_t queued_edits_ = 0;

  std::optional<NodeId> next_to_move_;  // While nodes are moving: those from here on may be in the wrong shard.
  std::size_t moved_ = 0;
  bool has_had_shards_ = false;
  std::uint64_t budget_coverage_ = 0;  // The BudgetIndex's coverage revision that the node actors know.

  std::optional<Reservation> expected_;
  absl::flat_hash_map<NodeId, std::vector<Reservation>> homeless_;  // To be sent with their nodes; oldest first.
  std::size_t unconfirmed_ = 0;
  std::vector<Confirmation> confirmations_;
  std::vector<NodeId> refusing_nodes_;  // The nodes whose refusals the caller has yet to take.
  std::vector<NodeId> disputed_nodes_;  // The nodes whose refusals the caller has taken.
};

}  // namespace berth
