#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "framework/cluster/node_info.h"
#include "framework/plugin/cycle_state.h"

// How a plugin learns that a pod is being judged in a Trial, where some pods are not where the Cluster has them.
// Filters are told through add_pod and remove_pod after PreFilter. A plugin that counts pods across nodes reads the
// changes here to decide whether its PreFilter may skip, and to correct its counts in PreScore.
namespace berth {

struct TrialChange {
  const Pod* pod = nullptr;
  const NodeInfo* node = nullptr;  // As the trial has it. The trial owns it.
  std::int32_t count = 0;          // 1 if the trial has put the pod there, -1 if it has taken the pod off.
};

struct TrialChanges {
  std::shared_ptr<const std::vector<TrialChange>> by_node;
};

// In order of node. Empty outside a trial.
inline std::span<const TrialChange> trial_changes(const CycleState& state) {
  const auto* changes = state.find<TrialChanges>();
  return changes != nullptr ? std::span(*changes->by_node) : std::span<const TrialChange>();
}

// The trial's version of a node of the Cluster, which is the node itself unless the trial has changed its pods.
inline const NodeInfo& in_trial(std::span<const TrialChange> changes, const NodeInfo& node) {
  if (changes.empty()) return node;
  const auto found =
      std::ranges::lower_bound(changes, node.id, {}, [](const TrialChange& change) { return change.node->id; });
  return found != changes.end() && found->node->id == node.id ? *found->node : node;
}

}  // namespace berth
