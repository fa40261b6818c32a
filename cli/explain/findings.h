#pragma once

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <string>
#include <vector>

#include "cli/explain/past.h"
#include "framework/plugin/explain.h"
#include "framework/scheduler/scheduler.h"

namespace berth {

// An Explanation, with what helps a person to act on it.
struct Findings {
  struct Miss {
    std::string node;
    std::vector<Obstacle> obstacles;
  };

  Explanation explanation;
  std::string bound_to;
  std::string profile;        // The one that judged the pod.
  Labels facts;               // About the chosen or nominated node: see ExplainPlugin::describe_choice.
  std::vector<Miss> nearest;  // If no node fits: those with the fewest obstacles.
  std::optional<Miss> asked;  // The node of --node; without obstacles if it passes every filter.
  Remarks remarks;
  std::optional<PastDecision> past;
  // Whether all this applies to any other pending pod that has the same shape, annotations and gates.
  bool holds_for_replicas = false;
};

// A bound pod is judged as if it were pending. `asked_node` is empty or names a node of the cluster.
Findings examine(Scheduler& scheduler, const PodPtr& pod, const std::string& asked_node, Time now);

// What follows the pod's name in text output. Without `all_nodes`, each has only the leading nodes.
std::string findings_to_text(const Findings& findings, bool all_nodes);
nlohmann::ordered_json findings_to_json(const Findings& findings, const Pod& pod, bool all_nodes);

}  // namespace berth
