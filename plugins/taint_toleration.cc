#include <algorithm>
#include <cstdint>
#include <span>

#include "framework/model/cache_key.h"
#include "framework/model/matching.h"
#include "framework/plugin/planner.h"
#include "plugins/entries.h"
#include "plugins/normalize.h"

namespace berth {
namespace {

class TaintToleration final : public FilterPlugin, public ScorePlugin {
 public:
  [[nodiscard]] Reads reads() const override { return Reads::kNode; }
  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override { return kNodeAdded | kNodeTaintsChanged; }
  [[nodiscard]] bool may_help(const Pod& pod, const ClusterEvent& event) const override {
    return event.node != nullptr && tolerates_hard_taints(pod.shape->tolerations, *event.node->node);
  }

  Status filter(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    return tolerates_hard_taints(pod.shape->tolerations, *node.node) ? Status::success() : tainted_;
  }

  std::int64_t score(const CycleState& /*state*/, const Pod& pod, const NodeInfo& node) override {
    return std::ranges::count_if(node.node->taints, [&](const Taint& taint) {
      return taint.effect == TaintEffect::kPreferNoSchedule && !tolerates(pod.shape->tolerations, taint);
    });
  }

  Status normalize(const CycleState& /*state*/, const Pod& /*pod*/, std::span<const Candidate> /*candidates*/,
                   std::span<std::int64_t> scores) override {
    scale_to_highest(scores, true);
    return Status::success();
  }

  void plan_filter(const Pod& pod, Planner& planner) override {
    planner.node_by_node(CacheKey::of(pod.shape->tolerations));
  }
  void plan_score(const Pod& pod, Planner& planner) override { plan_filter(pod, planner); }

 private:
  const Status tainted_ = Status::unresolvable("node(s) had untolerated taint(s)");
};

}  // namespace

void add_taint_toleration(Registry& registry) { registry.add(default_entry<TaintToleration>("TaintToleration", 3)); }

}  // namespace berth
