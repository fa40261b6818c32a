#pragma once

#include <functional>
#include <string>

#include "plugins/packing/packing_goal.h"

namespace berth::packing {

// Registers all that a goal's plugin needs besides its entry.
void add_goal(Registry& registry, const std::string& name, const std::function<PackingGoal&(Cluster&)>& goal_in);

// The part of a goal that takes part in scheduling cycles: it ranks closed and spared nodes below all others, and marks
// the replacements of moved pods.
class GoalPlugin : public FilterPlugin, public TierPlugin, public ReservePlugin {
 public:
  GoalPlugin(const PluginContext& context, PackingGoal& goal) : cluster_(context.handle.cluster()), goal_(goal) {
    goal.configure(context);
  }

  [[nodiscard]] Reads reads() const override { return Reads::kNodeAndPods; }
  [[nodiscard]] EventMask wake_events(const Pod& /*pod*/) const override { return 0; }
  Status filter(const CycleState& /*state*/, const Pod& /*pod*/, const NodeInfo& /*node*/) override { return {}; }
  void plan_filter(const Pod& pod, Planner& planner) override;
  [[nodiscard]] EvictionEffect effect_of_evictions(const CycleState& /*state*/, const Pod& /*pod*/) const override {
    return EvictionEffect::kNone;
  }
  [[nodiscard]] std::int64_t tier(const CycleState& /*state*/, const Pod& /*pod*/,
                                  const NodeInfo& node) const override {
    return tier_of(node);
  }
  Status reserve(CycleState& state, const Pod& pod, const NodeInfo& node) override;
  void unreserve(CycleState& /*state*/, const Pod& /*pod*/, const std::string& /*node_name*/) override {}

 private:
  [[nodiscard]] std::int32_t tier_of(const NodeInfo& node) const;

  const Cluster& cluster_;
  const PackingGoal& goal_;
};

}  // namespace berth::packing
