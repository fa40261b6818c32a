#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "framework/profile/trial.h"

namespace berth {

// Decides whether a Binding that looks infeasible is a real difference or a race.
//
// Another scheduler decides pods one after another, but sends their Bindings concurrently, and its watches run apart
// from ours. So the view in which a Binding arrives is not always the one in which it was decided. It is a race if the
// changes around it can be put in an order in which it is feasible, and the Bindings that it overtakes still are. Two
// pods that overbook a node have no such order. For the scheduler's thread; time is an argument.
class RaceJudge {
 public:
  struct Suspect {
    PodPtr pod;  // As it was while pending.
    const Profile* profile = nullptr;
    std::string node;
    std::string reason;  // Why the node refused it.
    Time seen{};
    std::vector<PodPtr> left_since;  // From its node. The other scheduler cannot have known of their going.
  };
  using Conclude = std::function<void(const Suspect& suspect, bool is_race)>;

  // How far apart two changes may be and still have been seen in the other order.
  static constexpr Duration kWindow = std::chrono::seconds(5);
  // A Binding that waits for a volume may be this late.
  static constexpr Duration kLongestWait = std::chrono::minutes(2);
  // With more, the oldest counts as a difference at once.
  static constexpr std::size_t kMostSuspects = 256;
  static constexpr std::size_t kMostRemembered = 64;

  RaceJudge(const Cluster& cluster, Conclude conclude) : cluster_(cluster), conclude_(std::move(conclude)) {}

  // Each of these is called before the cluster has the change.
  void add_suspect(Suspect suspect);
  // `profile` is null unless the pod was found feasible there.
  void pod_arrives(const PodPtr& pod, const Profile* profile, const std::string& node, Time now);
  void pod_leaves(const Pod& pod, Time now);
  void node_changes(const std::string& name, Time now);

  // Clears the suspects that have become feasible.
  void reconsider(Time now);
  // A suspect counts as a difference after kWindow, or after kLongestWait while an older pod's Binding may yet come.
  // `oldest_undecided` is the creation time of the oldest pod that is neither bound nor marked unschedulable, or
  // kNever.
  void expire(Time now, Time oldest_undecided);
  [[nodiscard]] std::size_t open_cases() const { return suspects_.size(); }

 private:
  struct PodMove {
    PodPtr pod;
    const Profile* profile = nullptr;
    std::string node;
    bool arrived = false;
    Time seen{};
  };
  struct NodeVersion {
    NodePtr node;
    Time replaced{};
  };

  void remember(PodMove move);
  [[nodiscard]] bool fitted_earlier_node(const Suspect& suspect, const NodeInfo& node) const;
  [[nodiscard]] bool fitted_before_recent_moves(const Suspect& suspect, NodeId node) const;
  [[nodiscard]] bool replays(Trial trial, std::size_t moves, Time now) const;
  bool apply(Trial& trial, const PodMove& move, bool forwards) const;

  const Cluster& cluster_;
  Conclude conclude_;
  std::deque<Suspect> suspects_;  // Oldest first.
  std::deque<PodMove> moves_;     // Newest first, as is the next.
  std::deque<NodeVersion> old_nodes_;
};

}  // namespace berth
