#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "framework/cluster/journal.h"
#include "framework/plugin/kernel.h"
#include "framework/plugin/plugin.h"

namespace berth {

// A number for each node, which the engine mirrors in the shards. A node's value may change only with its Node
// object, with an entry in `journal`, or with `revision`.
struct Column {
  using Cells = std::vector<std::pair<NodeId, std::int32_t>>;

  std::function<std::int32_t(const NodeInfo&)> value;
  // For a value that follows the node's own pods, or data that changes within Cluster::change_nodes. It must live as
  // long as `value`. The cluster's change_journal() serves for both.
  const Journal* journal = nullptr;
  // Optional: when this number rises, every value is computed again.
  std::function<std::uint64_t()> revision;
  // Optional: lists the nodes whose value may be other than 0, to save asking about all.
  std::function<std::vector<NodeId>()> support;
  // Optional, in place of `support`: lists those nodes with their values, to save asking about any.
  std::function<Cells()> cells;
};

// What a node actor can check again when a pod is reserved on its node. The pod's requests are checked as far as
// require_room names them.
enum class NodeCheck : std::uint8_t {
  kRequests,      // Says that the plugin's Filter checks nothing else.
  kHostPorts,     // Also says that the plugin's Filter checks nothing else.
  kAttachLimits,  // See AttachmentSource.
};

// Through this a plugin says how its Filter or Score for a shape can run over columns. Shards then return only the
// best node of each group of alike nodes, and the plugins that asked for groups judge those. The result must
// equal that of calling the plugin on every node; a plugin that plans nothing says that it passes every node, or scores
// all alike.
//
// A plan is kept for the pod's shape. If the plugin reads() more than a node and its pods, the plan is made again
// whenever the cluster's epoch moves, unless the plugin narrows that with depends_on or plan_each_pod. Pods whose plans
// name the same columns share one scan and its shortlist, whatever their shapes.
//
// A key names a column within its plugin and profile: equal keys must mean equal values. `make` runs for new keys.
class Planner {
 public:
  using MakeColumn = std::function<Column()>;

  virtual ~Planner() = default;

  // Nodes with equal values in all of the plugin's groupings get one verdict, tier and raw score.
  virtual void group_by(std::string key, const MakeColumn& make) = 0;
  // Filter: the node must have this much left. Node actors check it again.
  virtual void require_room(std::string_view resource, std::int64_t amount) = 0;
  // Filter: 0 passes a node, anything else rejects it.
  virtual void reject_by(std::string key, const MakeColumn& make) = 0;
  // Score: the final score, which needs no normalising.
  virtual void score_by(std::string key, const MakeColumn& make) = 0;
  virtual void score_by(KernelCall call) = 0;
  // Adapts a plugin that works a node at a time: calls its Filter, or groups by its raw Score, for each node once,
  // and again as reads() demands. Shapes with one key share the results; without a key, each has its own.
  virtual void node_by_node(std::optional<std::string> key) = 0;
  // The same for a NodeFunction that the plugin has registered as a kernel, which the shards then run. For a Filter, 0
  // passes a node and each other value stands for one refusal. For a Score, nodes of equal value have equal raw scores.
  virtual void run_in_shards(std::string key, std::string_view kernel, const std::function<NodeRules()>& make) = 0;
  // As group_by, with such a kernel. For a Filter too, no value passes or rejects a node by itself.
  virtual void group_in_shards(std::string key, std::string_view kernel, const std::function<NodeRules()>& make) = 0;
  // Filter: promises that two nodes get the same refusal if they have equal values in the plugin's columns, lack room
  // for the same resources, and are too small for the same ones. Shards can then count the reasons of a failure and
  // look for victims. Needed only beside require_room or reject_by.
  virtual void tells_reasons() = 0;
  virtual void check_on_node(NodeCheck check) = 0;
  // Every node is judged singly for this shape, unless the plugin's PreFilter skips the pod.
  virtual void give_up() = 0;

  // What the plugin plans in this call is valid until one of these counters rises, or for good with none. The
  // counters must outlive the plugin.
  virtual void depends_on(std::initializer_list<const std::uint64_t*> revisions) = 0;
  // What the plugin plans in this call depends on the pod's own objects, such as its claims. It is asked again for each
  // attempt, so it should be quick, and its keys should say what the pod needs and leave out the objects' names.
  virtual void plan_each_pod() = 0;
};

}  // namespace berth
