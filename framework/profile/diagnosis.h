#pragma once

#include <any>
#include <map>
#include <string>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/profile/profile.h"

namespace berth {

// Counts nodes by reason, for "0/5 nodes are available: 2 Insufficient cpu, 3 node(s) were unschedulable."
class ReasonCounts {
 public:
  void add(const Status& status, std::size_t nodes = 1);
  [[nodiscard]] std::string message(std::size_t node_count) const;

 private:
  struct Tally {
    Status status;
    std::size_t nodes = 0;
  };

  absl::flat_hash_map<const std::string*, Tally> tallies_;  // By the address of the shared reasons.
};

// The filters' verdict on each node, for one pod.
class Diagnosis {
 public:
  struct Entry {
    NodeId node = kNoNode;  // kNoNode: an unused place.
    Verdict verdict;
  };

  // The nodes that were judged singly.
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  // On every other node.
  [[nodiscard]] const Verdict& rest() const { return rest_; }
  [[nodiscard]] const Verdict& verdict_on(NodeId node) const;
  // True if each verdict depends only on the pod's shape and that NodeInfo. The diagnosis is then brought up to date
  // for later pods of the shape, and a PostFilter plugin may keep results for them in `memo`.
  [[nodiscard]] bool is_node_local() const { return reads_ <= Reads::kNodeAndPods; }
  mutable CycleState memo;

  // Judges every node, or only those that have changed since a call for the same shape.
  void judge_all(const Cluster& cluster, const Profile& profile, const CycleState& state, const Pod& pod);
  void judge_named(const Cluster& cluster, const Profile& profile, const CycleState& state, const Pod& pod,
                   const Profile::PreFiltered& narrowed);
  // PreFilter's refusal stands for every node.
  void reject_all(const Cluster& cluster, const Verdict& verdict);
  // A later step, such as an extender, refuses a node that passed.
  void overrule(NodeId node, Verdict verdict);

  struct Summary {
    std::vector<Candidate> feasible;
    Status error;              // The first, if a filter failed.
    PluginMask rejecters = 0;  // 0 if something other than a plugin refused a node.
    Time retry_at = kNever;
    bool skips_backoff = false;
  };
  [[nodiscard]] const Summary& summary(const Cluster& cluster) const;
  [[nodiscard]] const std::string& message(const Cluster& cluster) const;

 private:
  [[nodiscard]] std::size_t place_of(NodeId node) const;
  void forget_summaries();

  std::vector<Entry> entries_;  // In order of node.
  Verdict rest_;
  bool refused_outright_ = false;
  Reads reads_ = Reads::kAnything;
  PluginMask skipped_ = 0;
  Journal::Position position_ = 0;
  std::uint64_t epoch_ = 0;
  mutable std::optional<Summary> summary_;
  mutable std::string message_;
};

}  // namespace berth
