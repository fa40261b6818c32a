#include <algorithm>
#include <string>
#include <vector>

#include "framework/model/cache_key.h"
#include "framework/model/matching.h"
#include "framework/plugin/explain.h"
#include "framework/plugin/planner.h"
#include "plugins/entries.h"

namespace berth {
namespace {

class NodePorts final : public PreFilterPlugin, public FilterPlugin, public ExplainPlugin {
 public:
  [[nodiscard]] Reads reads() const override { return Reads::kNodeAndPods; }
  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override { return kNodeAdded | kPodRemoved; }
  [[nodiscard]] bool may_help(const Pod& pod, const ClusterEvent& event) const override {
    return event.is(kNodeAdded) || ports_clash(pod.shape->host_ports, event.old_value<Pod>()->shape->host_ports);
  }

  PreFilterResult pre_filter(CycleState& /*state*/, const Pod& pod) override {
    return pod.shape->host_ports.empty() ? Status::skip() : Status::success();
  }

  [[nodiscard]] EvictionEffect effect_of_evictions(const CycleState& /*state*/, const Pod& /*pod*/) const override {
    return EvictionEffect::kMayHelp;
  }

  Status filter(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    const auto clashes = [&](const Pod* other) { return ports_clash(pod.shape->host_ports, other->shape->host_ports); };
    return std::ranges::any_of(node.pods, clashes) ? taken_ : Status::success();
  }

  void plan_filter(const Pod& pod, Planner& planner) override {
    if (pod.shape->host_ports.empty()) return;
    planner.node_by_node(CacheKey::of(pod.shape->host_ports));
    planner.check_on_node(NodeCheck::kHostPorts);
  }

  std::vector<Obstacle> obstacles(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    std::vector<Obstacle> found;
    for (const HostPort& wanted : pod.shape->host_ports) {
      const std::vector<HostPort> one_port = {wanted};
      const auto user = std::ranges::find_if(
          node.pods, [&](const Pod* other) { return ports_clash(one_port, other->shape->host_ports); });
      if (user == node.pods.end()) continue;
      const std::string port = "host port " + std::to_string(wanted.port) + "/" + wanted.protocol;
      found.push_back({port + " is taken by " + (*user)->key(), "do without " + port});
    }
    return found;
  }

 private:
  const Status taken_ = Status::unschedulable("node(s) didn't have free ports for the requested pod ports");
};

}  // namespace

void add_node_ports(Registry& registry) { registry.add(default_entry<NodePorts>("NodePorts")); }

}  // namespace berth
