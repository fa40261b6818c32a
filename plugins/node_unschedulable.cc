#include <cstdint>
#include <string>
#include <string_view>

#include "framework/model/matching.h"
#include "framework/plugin/explain.h"
#include "framework/plugin/planner.h"
#include "plugins/entries.h"

namespace berth {
namespace {

constexpr std::string_view kCordonKernel = "NodeUnschedulable";

std::int32_t is_cordoned(const NodeRules& /*rules*/, const Node& node) { return node.unschedulable ? 1 : 0; }

class NodeUnschedulable final : public FilterPlugin, public ExplainPlugin {
 public:
  [[nodiscard]] Reads reads() const override { return Reads::kNode; }
  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override { return kNodeAdded | kNodeTaintsChanged; }
  [[nodiscard]] bool may_help(const Pod& /*pod*/, const ClusterEvent& event) const override {
    return event.node != nullptr && !event.node->node->unschedulable;
  }

  Status filter(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    return !node.node->unschedulable || tolerates(pod.shape->tolerations, cordon_) ? Status::success() : cordoned_;
  }

  void plan_filter(const Pod& pod, Planner& planner) override {
    if (!tolerates(pod.shape->tolerations, cordon_))
      planner.run_in_shards("", kCordonKernel, [] { return NodeRules(); });
  }

  std::vector<Obstacle> obstacles(const CycleState& /*state*/, const Pod& /*pod*/, const NodeInfo& /*node*/) override {
    return {{"is cordoned", "uncordon the node"}};
  }

 private:
  const Taint cordon_{"node.kubernetes.io/unschedulable", "", TaintEffect::kNoSchedule};
  const Status cordoned_ = Status::unresolvable("node(s) were unschedulable");
};

}  // namespace

void add_node_unschedulable(Registry& registry) {
  registry.add(default_entry<NodeUnschedulable>("NodeUnschedulable"));
  registry.add_kernel(Kernel::for_nodes(std::string(kCordonKernel), is_cordoned));
}

}  // namespace berth
