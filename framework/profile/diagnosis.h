#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "framework/cluster/cluster.h"
#include "framework/profile/node_class.h"
#include "framework/profile/profile.h"

namespace berth {

// Counts nodes by reason, for "0/5 nodes are available: 2 Insufficient cpu, 3 node(s) were unschedulable."
class ReasonCounts {
 public:
  void add(const Status& status, std::size_t nodes = 1);
  [[nodiscard]] std::string message(std::size_t node_count) const;

 private:
  absl::flat_hash_map<std::string, std::size_t> nodes_by_reason_;
};

// The filters' verdict on each node, for one pod. Where it can, the scheduler has the shards sort the nodes into
// classes and judges one node of each. Good until the cluster changes, and for the scheduler's thread only.
class Diagnosis {
 public:
  struct Entry {
    NodeId node = kNoNode;  // An entry with kNoNode is to be skipped.
    Verdict verdict;
  };
  // A refusal that stands whichever pods are evicted from a node.
  struct LastingRefusal {
    Verdict verdict;
    bool comes_first = false;  // No earlier filter can refuse the emptied node, so this is the reason to report.
  };
  // How judge_classes gets the classes, and what the pod's plan says about them.
  struct ClassSource {
    // Null if the shards cannot answer now.
    std::function<NodeClasses(std::uint32_t offers_per_class)> take_census;
    PluginMask untold_filters = 0;  // See Plan.
    PluginMask room_filters = 0;
  };

  // A verdict for each node that PreFilter left in. If there are classes, the first call judges every node.
  [[nodiscard]] const std::vector<Entry>& entries() const;
  // The verdict on every node that entries() lacks.
  [[nodiscard]] const Verdict& rest() const { return rest_; }
  [[nodiscard]] const Verdict& verdict_on(NodeId node) const;

  // Together these two cover the same nodes as entries(), at no further cost. There may be no classes.
  [[nodiscard]] const std::vector<Entry>& single_entries() const { return entries_; }
  [[nodiscard]] std::span<const NodeClass> classes() const;
  // The verdict on the nodes of classes()[place].
  [[nodiscard]] const Verdict& class_verdict(std::size_t place) const { return by_class_->verdicts[place]; }
  // For a class whose outlook is kRoom. Nothing if evictions may let the pod onto its nodes.
  [[nodiscard]] std::optional<LastingRefusal> lasting_refusal(std::size_t place) const;
  // Replaces classes() by ones with more offers. False if the shards cannot answer now.
  [[nodiscard]] bool ask_for_more_offers() const;
  // True if, in a class whose outlook is kStillNoRoom, one node's refusal after the evictions applies to all.
  [[nodiscard]] bool do_emptied_nodes_agree() const { return by_class_->do_emptied_nodes_agree; }

  // True if each verdict depends only on the pod's shape and that NodeInfo. The diagnosis is then brought up to date
  // for later pods of the shape, and a PostFilter plugin may keep results for them in `memo`.
  [[nodiscard]] bool is_node_local() const { return reads_ <= Reads::kNodeAndPods; }
  mutable CycleState memo;
  // What still refuses the pod once each node's pods of lower priority are gone. A PostFilter plugin that has found no
  // victims fills this in, and the queue wakes the pod by it.
  struct AfterEvictions {
    PluginMask rejecters = 0;
    Time retry_at = kNever;  // When the first of these refusals lapses.
    // True if the loss of only some of those pods cannot help either. The pod is then not tried again merely because
    // one of them has freed room.
    bool is_futile = false;
  };
  mutable AfterEvictions after_evictions;

  // Judges every node, or only those that have changed since a call for the same shape.
  void judge_all(const Cluster& cluster, const Profile& profile, const CycleState& state, const Pod& pod);
  // For a pod that no node fits. `outside` has the nodes that a census leaves out, in order. False if classes cannot
  // serve; the caller must then use judge_all.
  bool judge_classes(const Cluster& cluster, const Profile& profile, const CycleState& state, const PodPtr& pod,
                     ClassSource source, std::vector<Entry> outside);
  // Once the pod's attempt is over. The classes serve no later pod, and cost less to free while they are in the cache.
  // If there were classes, the diagnosis must not be read again until the nodes have been judged anew.
  void forget_classes();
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
  struct ByClass {
    const Cluster* cluster = nullptr;
    const Profile* profile = nullptr;
    CycleState state;
    PodPtr pod;
    ClassSource source;
    bool do_emptied_nodes_agree = false;
    std::uint32_t offers_per_class = 0;
    NodeClasses classes;
    std::vector<Verdict> verdicts;    // One for each class.
    std::map<NodeId, Verdict> asked;  // For verdict_on.
    std::vector<Entry> all_entries;   // For entries.

    [[nodiscard]] Verdict judge(NodeId node) const { return profile->filter(state, *pod, cluster->node(node)); }
    bool take_census(std::uint32_t offers);
  };

  [[nodiscard]] std::size_t place_of(NodeId node) const;
  void forget_summaries();

  std::vector<Entry> entries_;  // In order of node.
  mutable std::optional<ByClass> by_class_;
  Verdict rest_;
  bool refused_outright_ = false;
  bool has_every_entry_ = false;  // From judge_all.
  Reads reads_ = Reads::kAnything;
  PluginMask skipped_ = 0;
  Journal::Position position_ = 0;
  std::uint64_t epoch_ = 0;
  mutable std::optional<Summary> summary_;
  mutable std::string message_;
};

}  // namespace berth
