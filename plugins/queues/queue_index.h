#pragma once

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>

#include "framework/plugin/lanes.h"
#include "plugins/queues/backlog.h"
#include "plugins/queues/books.h"
#include "plugins/queues/held_quota.h"
#include "plugins/queues/loop_breaker.h"
#include "plugins/queues/protections.h"

namespace berth::queues {

// A cluster's queues, shared by the plugin's instances, its holds and its controller. All is made when it is first
// asked for, so a cluster without queues and a standby pay nothing.
class QueueIndex final : public ClusterIndex, public LaneSource {
 public:
  explicit QueueIndex(Cluster& cluster)
      : protections(cluster), held_quota(cluster), cluster_(cluster), room_(cluster.index<Room>()) {}

  // Returns the cluster's index, ready for use.
  static QueueIndex& of(Handle& handle);

  [[nodiscard]] bool is_idle() const { return objects_ == 0; }
  // What these three return is good until the cluster changes. books() is not for use in a ClusterIndex's hook.
  [[nodiscard]] const Tree& tree() { return membership().tree(); }
  [[nodiscard]] const Membership& membership();
  [[nodiscard]] Books& books();
  // For those books, or null while there are none.
  [[nodiscard]] LoopBreaker* loop_breaker() { return loop_breaker_ ? &*loop_breaker_ : nullptr; }
  // Rises whenever the books are to be made anew. Numbers of queues and dimensions then mean something else.
  [[nodiscard]] const std::uint64_t& generation() const { return generation_; }

  // For the controller, which has what the view's hooks do not tell.
  void follow(const Change& change);
  void follow_eviction(const Pod& victim);
  // Has the pod counted again, and returns whether a node's pod has gone to another queue.
  bool refile(const PodPtr& pod);
  void note_claimant(const std::string& uid, Time retry_at) {
    claimants.insert(uid);
    claimants_due = std::min(claimants_due, retry_at);
  }
  // By the queue's name, as a part of the cluster.
  [[nodiscard]] const std::map<std::string, double>& past_usage() const { return past_usage_; }
  void set_past_usage(std::map<std::string, double> usage);

  [[nodiscard]] Lane lane_of(const Pod& pod) const override;
  Changes take_changes() override;

  void node_changed(const NodeInfo& info, const Node* before) override;
  void pod_added(const Pod& pod, const NodeInfo& node) override;
  void pod_removed(const Pod& pod, const NodeInfo& node) override;
  void pod_replaced(const Pod& before, const Pod& after, const NodeInfo& node) override;
  void nominee_added(const Pod& pod, const NodeInfo& node) override;
  void nominee_removed(const Pod& pod, const NodeInfo& node) override;
  void before_node_removed(const NodeInfo& /*node*/) override { is_node_going_ = true; }
  void pod_left_unknown_node(const Pod& pod) override;
  void object_changed(const Object* before, const Object* after) override;

  Protections protections;
  HeldQuota held_quota;
  Backlog backlog;
  absl::flat_hash_set<std::string> claimants;  // The UIDs of pods that have found no victims.
  Time claimants_due = kNever;                 // When a protection lapses that one of them has met.
  HoldSource* holds = nullptr;
  Duration usage_half_life{};  // Zero: past usage does not count.
  bool is_simulated = false;

 private:
  void start_over();
  void give_past_usage();
  void wake_nominees_below(const Pod& bound);
  void taken_changed(const Pod& pod, const NodeInfo& node);

  Cluster& cluster_;
  Room& room_;
  Handle* handle_ = nullptr;
  std::size_t objects_ = 0;
  std::optional<Tree> tree_;
  std::optional<Membership> membership_;
  std::optional<Books> books_;
  std::optional<LoopBreaker> loop_breaker_;
  std::uint64_t generation_ = 0;
  std::uint64_t generation_of_lanes_ = 0;
  std::map<std::string, double> past_usage_;
  bool is_node_going_ = false;
};

}  // namespace berth::queues
