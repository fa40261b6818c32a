#include "framework/plugin/planner.h"
#include "plugins/entries.h"

namespace berth {
namespace {

class NodeName final : public FilterPlugin {
 public:
  [[nodiscard]] Reads reads() const override { return Reads::kNode; }

  Status filter(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    return pod.node_name.empty() || pod.node_name == node.name() ? Status::success() : other_node_;
  }

  // A pod that names its node is bound, and never in the queue.
  void plan_filter(const Pod& /*pod*/, Planner& /*planner*/) override {}

 private:
  const Status other_node_ = Status::unresolvable("node(s) didn't match the requested node name");
};

}  // namespace

void add_node_name(Registry& registry) { registry.add(default_entry<NodeName>("NodeName")); }

}  // namespace berth
