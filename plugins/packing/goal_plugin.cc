#include "plugins/packing/goal_plugin.h"

#include <nlohmann/json.hpp>

#include <memory>

#include "framework/json/json_text.h"
#include "framework/plugin/planner.h"
#include "framework/plugin/stand_in.h"

namespace berth::packing {
namespace {

class GoalController final : public Controller {
 public:
  explicit GoalController(PackingGoal& goal) : goal_(goal) {}

  void on_change(const Change& change) override { goal_.mover().on_change(change); }
  void reconcile() override { goal_.reconcile(); }

 private:
  PackingGoal& goal_;
};

// Says in a simulation's result why nodes were not cleared.
class GoalReport final : public StandIn {
 public:
  GoalReport(std::string name, PackingGoal& goal, SimulatedCluster& cluster)
      : name_(std::move(name)), goal_(goal), cluster_(cluster) {
    goal.is_simulated = true;
  }

  [[nodiscard]] std::vector<ResultSection> result_sections() override {
    if (std::string mistake = goal_.likely_mistake(); !mistake.empty())
      cluster_.report_notice(name_, std::move(mistake));
    if (goal_.kept_nodes().empty()) return {};
    ResultSection section{"keptFrom" + name_, "", {{"NODE NOT CLEARED", "REASON"}}};
    nlohmann::json nodes;
    for (const auto& [node, reason] : goal_.kept_nodes()) {
      section.table.push_back({node, reason});
      nodes.push_back({{"node", node}, {"reason", reason}});
    }
    section.json = json_text(nodes);
    return {std::move(section)};
  }

 private:
  std::string name_;
  const PackingGoal& goal_;
  SimulatedCluster& cluster_;
};

}  // namespace

void add_goal(Registry& registry, const std::string& name, const std::function<PackingGoal&(Cluster&)>& goal_in) {
  registry.add_controller(
      name, [goal_in](Handle& handle) { return std::make_unique<GoalController>(goal_in(handle.cluster())); });
  registry.add_stand_in(name, [name, goal_in](SimulatedCluster& cluster) {
    return std::make_unique<GoalReport>(name, goal_in(cluster.handle().cluster()), cluster);
  });
  registry.add_rights(name, {"", "pods/eviction", {"create"}});
  registry.read_node_field(name, std::string(kNodeCreationField));
}

std::int32_t GoalPlugin::tier_of(const NodeInfo& node) const {
  if (goal_.is_dry_run()) return 0;
  return goal_.mover().is_closed(node) ? -2 : goal_.spares(node) ? -1 : 0;
}

void GoalPlugin::plan_filter(const Pod& /*pod*/, Planner& planner) {
  if (goal_.is_dry_run()) return;
  planner.group_by("", [&] {
    return Column{[this](const NodeInfo& node) { return -tier_of(node); }, &cluster_.change_journal()};
  });
}

Status GoalPlugin::reserve(CycleState& state, const Pod& pod, const NodeInfo& /*node*/) {
  if (goal_.mover().is_replacement(pod.uid)) state.binding_annotations.set(kMovedAnnotation, "true");
  return {};
}

}  // namespace berth::packing
