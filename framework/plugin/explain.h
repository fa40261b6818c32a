#pragma once

#include <string>
#include <utility>
#include <vector>

#include "framework/plugin/decision.h"
#include "framework/plugin/plugin.h"

namespace berth {

// One thing that keeps a pod off a node.
struct Obstacle {
  std::string fact;  // Names the object: "taint dedicated=db:NoSchedule is not tolerated".
  // What to change, as an order: "tolerate dedicated=db:NoSchedule". Equal texts are counted over the nodes, and shown
  // with the number of nodes that they would gain. May be empty.
  std::string remedy;
  double distance = 1;  // From 0 to 1: how far the node is from passing. Orders nodes with equally many obstacles.
};

// What a plugin adds to the explanation of one pod.
struct Remarks {
  struct Table {
    std::string title;
    std::vector<std::string> heading;
    std::vector<std::vector<std::string>> rows;
  };

  std::vector<std::string> advice;  // Sentences, for text and JSON: "no node has pool=wbe; values: db, web".
  std::vector<Table> tables;        // For text output only.
  // For JSON output only: the name of a member of the pod's object, and its value as JSON text.
  std::vector<std::pair<std::string, std::string>> details;
};

// Lets a plugin say more than its Status does. It serves wherever the plugin is enabled, and needs no configuration.
// No call may change anything but caches. A pod that is already bound is explained as if it were pending: the Cluster
// still has it, while `state` and the NodeInfo have seen remove_pod.
class ExplainPlugin : public virtual Plugin {
 public:
  // For `berth explain`, on a node that this plugin's Filter refused. With none, the refusal's reasons are shown.
  virtual std::vector<Obstacle> obstacles(const CycleState& /*state*/, const Pod& /*pod*/, const NodeInfo& /*node*/) {
    return {};
  }
  // For `berth explain`, once for each pod, whatever the outcome. This plugin's PreFilter has run on `state`, but may
  // have skipped or refused the pod, so use state.find.
  virtual void add_remarks(const CycleState& /*state*/, const Pod& /*pod*/, const Explanation& /*explanation*/,
                           Remarks& /*remarks*/) {}
  // What going to `node` means, such as {"unit", "on-demand"}. Shown as "in unit on-demand" by `berth explain` and as
  // members in /decisions. A live scheduler asks for every pod, before Reserve, so this must be cheap.
  virtual void describe_choice(const CycleState& /*state*/, const Pod& /*pod*/, const NodeInfo& /*node*/,
                               Labels& /*facts*/) {}
};

}  // namespace berth
