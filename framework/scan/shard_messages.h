#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "framework/cluster/budget_index.h"
#include "framework/plugin/attachments.h"
#include "framework/plugin/kernel.h"
#include "framework/profile/node_class.h"

// What passes between the coordinator and one shard. A shard's whole state comes from these requests. Whatever a
// message shares by pointer is immutable.
namespace berth {

// A node's place in its shard. Small and dense.
using RowId = std::uint32_t;
using ColumnId = std::uint32_t;
// A hash of a pod's UID, which tells the pods of one node apart.
using PodId = std::uint64_t;
using NamedAmounts = std::vector<std::pair<std::string, std::int64_t>>;

// What a pod occupies on its node besides amounts.
struct PodClaims {
  std::vector<HostPort> ports;
  std::vector<Attachment> attachments;  // Without repeats.
  NamedAmounts attach_limits;           // For a reservation: the node's limits that it must keep, by driver.
};

// What a node actor knows about a pod on its node.
struct PodRecord {
  PodId id = 0;
  std::int32_t priority = 0;
  BudgetId budget = kNoBudget;  // One of those that cover the pod.
  Time started = kNever;
  std::shared_ptr<const Demand> demand;     // Null only in kRemovePod.
  std::shared_ptr<const PodClaims> claims;  // Null if the pod has none.
};

// What the pod's profile has a node actor check before it accepts a reservation.
struct ReservationChecks {
  // Bit i is set if the pod's i-th request, in the order of Resources::for_each, need not fit.
  std::uint64_t unchecked_requests = 0;
  bool host_ports = false;
  bool attach_limits = false;
};

// For a row's node actor, which applies its edits in order.
struct NodeEdit {
  enum class Type : std::uint8_t {
    kSetNode,     // Takes `node`, and `number` as its tie-break.
    kRemoveNode,  // Forgets the node and its pods.
    kAddPod,      // States that a pod is on the node, whether or not it fits.
    kUpdatePod,   // The same, for a pod that the actor may know already.
    kRemovePod,   // Does nothing if the pod is not there.
    kReserve,     // Adds the pod if it passes `checks`. `number` names the reservation in a refusal.
    kNominees,    // `number` pods are now nominated for the node.
  };

  Type type = Type::kSetNode;
  RowId row = 0;
  std::uint64_t number = 0;
  NodePtr node;
  PodRecord pod;
  ReservationChecks checks;
};

// A node kernel with its argument, from which a shard computes a column itself.
struct NodeKernelCall {
  std::string kernel;
  NodeRules rules;
};

struct ColumnEdit {
  // A reset makes every row 0 first. Scores are added up; codes are only compared with each other and with 0.
  enum class Type : std::uint8_t { kResetScores, kResetCodes, kUpdate, kDrop };

  Type type = Type::kUpdate;
  ColumnId column = 0;
  std::vector<std::pair<RowId, std::int32_t>> values;
  std::shared_ptr<const NodeKernelCall> call;  // With kResetCodes: the shard keeps the column up to date from this.
};

// Asks for the best few rows of each group, among those that have the room and that no column rejects.
struct Query {
  NamedAmounts room;
  std::vector<ColumnId> reject_by;
  std::vector<ColumnId> group_by;
  std::vector<std::pair<ColumnId, std::int32_t>> score_by;  // With weights.
  std::vector<KernelCall> kernels;

  bool operator==(const Query&) const = default;
};

// Asks why a pod fits nowhere and where evictions would help. The shard sorts its rows into classes that have equal
// values in `columns` and lack the same resources, both as they are and without the pods of lower priority.
struct CensusQuery {
  static constexpr std::size_t kMaxResources = 30;

  NamedAmounts room;
  std::vector<ColumnId> columns;
  std::int32_t priority = 0;
  std::vector<std::uint8_t> exhausted_budgets;  // See BudgetIndex::exhausted.
  std::uint32_t offers_per_class = 1;

  // A class's key has its value in each column, and then two for the resources that it lacks.
  [[nodiscard]] std::size_t key_size() const { return columns.size() + 2; }
};

struct ShardRequest {
  struct Scan {
    std::shared_ptr<const Query> query;  // Never null.
    std::uint32_t rows_per_group = 1;
  };

  std::vector<NodeEdit> node_edits;
  std::vector<ColumnEdit> column_edits;
  // These two are answered after the edits.
  std::vector<Scan> scans;
  std::shared_ptr<const CensusQuery> census;

  [[nodiscard]] bool empty() const { return node_edits.empty() && column_edits.empty() && scans.empty() && !census; }
};

struct RankedRow {
  std::uint64_t rank = 0;  // See rank.h.
  RowId row = 0;
};

// The feasible rows of one scan, by group.
struct ScanAnswer {
  struct Group {
    std::uint32_t count = 0;   // Of all the group's feasible rows.
    std::uint32_t listed = 0;  // How many of them are in `best`; never 0.
  };

  std::vector<Group> groups;
  // These two go through the groups in turn.
  std::vector<std::int32_t> keys;  // The group's value in each of the query's group_by columns.
  std::vector<RankedRow> best;     // Its best rows, best first.
};

// The rows by class. Classes of different shards that have equal keys are parts of one NodeClass.
struct CensusAnswer {
  struct Class {
    RowId sample = 0;
    std::uint32_t count = 0;
    std::uint32_t listed = 0;  // How many of its rows are in `offers`. It is 0 unless the outlook is kRoom.
    NodeClass::Outlook outlook = NodeClass::Outlook::kNoLowerPods;
  };
  struct Offer {
    RowId row = 0;
    std::uint64_t rank = 0;  // Without a score. It decides between equal harms.
    Harm least;
  };

  std::vector<Class> classes;
  // These two go through the classes in turn.
  std::vector<std::int32_t> keys;
  std::vector<Offer> offers;            // Each class's best first.
  std::vector<std::int64_t> most_free;  // For each resource of the query: the most that a row has left, or 0.
};

struct ShardReply {
  std::vector<std::uint64_t> refused;  // Every other reservation of the request is accepted.
  std::vector<ScanAnswer> answers;     // For each scan.
  CensusAnswer census;                 // Empty if the request has none.
};

struct ShardId {
  std::uint64_t name = 0;         // Decides which nodes the shard gets. A shard that returns has the same name.
  std::uint64_t incarnation = 0;  // New whenever a shard starts out empty.

  bool operator==(const ShardId&) const = default;
};

// The coordinator's way to its shards, for the coordinator's thread only. A shard is addressed by its place in the
// latest result of refresh(), and has at most one request outstanding.
class ShardLink {
 public:
  virtual ~ShardLink() = default;

  // The shards to use from now on; never none. One that has failed or timed out is left out, or starts empty again.
  virtual std::span<const ShardId> refresh() = 0;
  virtual void send(std::size_t shard, ShardRequest request) = 0;
  // Returns when each of these shards has answered or failed. The link may give up sooner. It then has the scheduler
  // run again when a late shard answers or fails.
  virtual void wait_for(std::span<const std::size_t> shards) = 0;
  // Nothing if the shard has not answered yet, or has failed.
  virtual std::optional<ShardReply> take_reply(std::size_t shard) = 0;
  // For the log, after a change of shards.
  virtual void report_moves(std::size_t /*moved*/, std::size_t /*nodes*/) {}
};

}  // namespace berth
