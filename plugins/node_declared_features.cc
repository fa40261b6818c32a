#include <algorithm>
#include <string>
#include <vector>

#include "framework/model/cache_key.h"
#include "framework/plugin/explain.h"
#include "framework/plugin/planner.h"
#include "plugins/entries.h"

namespace berth {
namespace {

constexpr const char* kDeclaredFeaturesPlugin = "NodeDeclaredFeatures";
constexpr const char* kDeclaredFeaturesField = "status.declaredFeatures";

// The field is a JSON list of names, and a feature's name has no letter that JSON escapes.
bool declares(const Node& node, const std::string& feature) {
  const std::string* declared = node.fields.find(kDeclaredFeaturesField);
  return declared != nullptr && declared->find('"' + feature + '"') != std::string::npos;
}

// Keeps a pod off nodes whose kubelet cannot run it. Before 1.36 kubelets declare nothing, and every node passes.
class NodeDeclaredFeatures final : public PreFilterPlugin, public FilterPlugin, public ExplainPlugin {
 public:
  explicit NodeDeclaredFeatures(const PluginContext& context)
      : enabled_(context.handle.release().has_feature(kDeclaredFeaturesPlugin, 36)) {
    context.args.allow_only({});
  }

  [[nodiscard]] Reads reads() const override { return Reads::kNode; }
  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override {
    return kNodeAdded | kNodeAnnotationsChanged;
  }
  [[nodiscard]] bool may_help(const Pod& pod, const ClusterEvent& event) const override {
    return event.node != nullptr && supports(*event.node->node, pod);
  }

  PreFilterResult pre_filter(CycleState& /*state*/, const Pod& pod) override {
    return concerns(pod) ? Status::success() : Status::skip();
  }

  Status filter(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    return supports(*node.node, pod) ? Status::success() : lacking_;
  }

  void plan_filter(const Pod& pod, Planner& planner) override {
    if (concerns(pod)) planner.node_by_node(CacheKey::of(pod.shape->required_features));
  }

  std::vector<Obstacle> obstacles(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    std::vector<Obstacle> found;
    for (const std::string& feature : pod.shape->required_features) {
      if (!declares(*node.node, feature))
        found.push_back({"the kubelet does not declare " + feature, "enable " + feature + " in the kubelet"});
    }
    return found;
  }

 private:
  [[nodiscard]] bool concerns(const Pod& pod) const { return enabled_ && !pod.shape->required_features.empty(); }
  [[nodiscard]] bool supports(const Node& node, const Pod& pod) const {
    return !enabled_ || std::ranges::all_of(pod.shape->required_features,
                                            [&](const std::string& feature) { return declares(node, feature); });
  }

  bool enabled_;
  const Status lacking_ = Status::unresolvable("node(s) didn't match Pod's required features");
};

}  // namespace

void add_node_declared_features(Registry& registry) {
  registry.add(default_entry<NodeDeclaredFeatures>(kDeclaredFeaturesPlugin));
  registry.read_node_field(kDeclaredFeaturesPlugin, kDeclaredFeaturesField);
}

}  // namespace berth
