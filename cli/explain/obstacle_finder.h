#pragma once

#include <string>
#include <utility>
#include <vector>

#include "framework/plugin/explain.h"
#include "framework/profile/trial.h"

namespace berth {

// Runs every filter for one pod, where a scheduling cycle stops at the first refusal. A pod that has a node is judged
// as if it were not there. It is valid until the cluster changes, and its arguments must outlive it.
class ObstacleFinder {
 public:
  ObstacleFinder(const Cluster& cluster, const Profile& profile, const Pod& pod, Time now);
  ObstacleFinder(const ObstacleFinder&) = delete;
  ObstacleFinder& operator=(const ObstacleFinder&) = delete;

  // Empty if every plugin passes the node. Extenders are not asked.
  [[nodiscard]] std::vector<Obstacle> obstacles_on(NodeId id) const;
  // As every PreFilter has left it.
  [[nodiscard]] const CycleState& state() const { return state_; }
  [[nodiscard]] const NodeInfo& node(NodeId id) const { return trial_.node(id); }

 private:
  void run_pre_filters();
  // Returns the plugins among `plugins` that refuse the node.
  PluginMask add_obstacles(const CycleState& state, const NodeInfo& node, PluginMask plugins,
                           std::vector<Obstacle>& found) const;

  const Profile& profile_;
  const Pod& pod_;
  Trial trial_;
  CycleState state_;
  std::vector<Obstacle> everywhere_;                                          // PreFilters' refusals.
  std::vector<std::pair<PluginMask, std::vector<std::string>>> named_nodes_;  // PreFilters' lists of nodes, sorted.
};

}  // namespace berth
