#include <algorithm>
#include <string_view>

#include "framework/model/cache_key.h"
#include "framework/plugin/planner.h"
#include "plugins/entries.h"

namespace berth {
namespace {

bool ports_clash(const PodShape& a, const PodShape& b) {
  constexpr std::string_view kAnyAddress = "0.0.0.0";
  for (const HostPort& used : b.host_ports) {
    for (const HostPort& wanted : a.host_ports) {
      if (wanted.port != used.port || wanted.protocol != used.protocol) continue;
      if (wanted.ip == used.ip || wanted.ip == kAnyAddress || used.ip == kAnyAddress) return true;
    }
  }
  return false;
}

class NodePorts final : public PreFilterPlugin, public FilterPlugin {
 public:
  [[nodiscard]] Reads reads() const override { return Reads::kNodeAndPods; }
  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override { return kNodeAdded | kPodRemoved; }
  [[nodiscard]] bool may_help(const Pod& pod, const ClusterEvent& event) const override {
    return event.is(kNodeAdded) || ports_clash(*pod.shape, *event.old_value<Pod>()->shape);
  }

  PreFilterResult pre_filter(CycleState& /*state*/, const Pod& pod) override {
    return pod.shape->host_ports.empty() ? Status::skip() : Status::success();
  }

  Status filter(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    const auto clashes = [&](const Pod* other) { return ports_clash(*pod.shape, *other->shape); };
    return std::ranges::any_of(node.pods, clashes) ? taken_ : Status::success();
  }

  void plan_filter(const Pod& pod, Planner& planner) override {
    if (!pod.shape->host_ports.empty()) planner.node_by_node(CacheKey::of(pod.shape->host_ports));
  }

 private:
  const Status taken_ = Status::unschedulable("node(s) didn't have free ports for the requested pod ports");
};

}  // namespace

void add_node_ports(Registry& registry) { registry.add(default_entry<NodePorts>("NodePorts")); }

}  // namespace berth
