#include <utility>

#include "framework/plugin/planner.h"
#include "framework/profile/diagnosis.h"
#include "plugins/entries.h"

namespace berth {
namespace {

// Stands in for upstream's plugin: it allocates nothing, and holds back the pods that need it to.
class DynamicResources final : public PreFilterPlugin, public FilterPlugin, public PostFilterPlugin {
 public:
  explicit DynamicResources(const PluginContext& context) { context.args.allow_only({"filterTimeout"}); }

  [[nodiscard]] Reads reads() const override { return Reads::kNode; }
  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override { return 0; }

  PreFilterResult pre_filter(CycleState& state, const Pod& pod) override {
    state.put(Reached{});
    if (!pod.shape->has_resource_claims) return Status::skip();
    return Status::unresolvable("the pod has resourceClaims, and Berth does not allocate devices");
  }

  Status filter(const CycleState& /*state*/, const Pod& /*pod*/, const NodeInfo& /*node*/) override {
    return Status::success();
  }
  void plan_filter(const Pod& /*pod*/, Planner& /*planner*/) override {}

  // When an earlier PreFilter refused the pod, kube-scheduler's message ends in these words and it does not preempt.
  PostFilterResult post_filter(const CycleState& state, const Pod& /*pod*/, const Diagnosis& /*diagnosis*/) override {
    return {state.find<Reached>() != nullptr ? Status(Status::Code::kUnschedulable, {}) : Status::error("not found")};
  }

 private:
  struct Reached {};
};

}  // namespace

void add_dynamic_resources(Registry& registry) {
  Registry::Entry entry = default_entry<DynamicResources>("DynamicResources");
  entry.warning = "DynamicResources does not allocate devices in Berth: pods with resourceClaims stay pending";
  registry.add(std::move(entry));
}

}  // namespace berth
