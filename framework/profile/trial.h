#pragma once

#include <map>

#include "framework/cluster/cluster.h"
#include "framework/plugin/trial_changes.h"
#include "framework/profile/profile.h"

namespace berth {

// Asks "what if" without touching the Cluster: put pods on nodes, take pods off, and ask where a pod would fit.
//
// A trial copies only the nodes that it changes, and a copy of a trial is independent of the original. It is for the
// scheduler's thread, and is good until the Cluster changes. It keeps pointers to the pods that it is given. No Reserve
// plugin runs, so the pods that it places claim no volumes or devices.
class Trial {
 public:
  explicit Trial(const Cluster& cluster) : cluster_(&cluster) {}
  // For PostFilter: the subject is `pod`, whose PreFilter has left `state`. If that attempt is itself part of a trial,
  // this one starts from that one's changes.
  Trial(const Cluster& cluster, const Profile& profile, const Pod& pod, CycleState state);

  // The pod must not be on any node in the trial. A nomination that it has for this node ends.
  void place(const Pod& pod, NodeId node);
  // The pod must be on the node, and be the very object that the node lists.
  void remove(const Pod& pod, NodeId node);
  // The same, for a pod that is where the Cluster has it.
  void remove(const Pod& pod);
  [[nodiscard]] const NodeInfo& node(NodeId id) const;

  // Makes `pod` the subject, the pod that fits() is about, and runs its PreFilter. Later changes keep its state true.
  void ask_about(const Profile& profile, const Pod& pod, Time now);
  // Runs the subject's filters on the node, nominees included.
  [[nodiscard]] Verdict fits(NodeId id) const;
  // The subject's, for Profile::tier and the like.
  [[nodiscard]] const CycleState& state() const { return state_; }

  // A fresh state with which a whole scheduling cycle, scores and PostFilter included, sees the trial's changes. Such a
  // cycle judges every node singly. The state is good until the trial changes.
  [[nodiscard]] CycleState new_state(Time now) const;

 private:
  NodeInfo& edit(NodeId id);

  const Cluster* cluster_;
  std::map<NodeId, NodeInfo> changed_;
  const Profile* profile_ = nullptr;  // Null without a subject.
  const Pod* subject_ = nullptr;
  CycleState state_;
  Profile::PreFiltered prepared_;
};

}  // namespace berth
