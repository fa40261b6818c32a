// The Consolidation plugin, which empties nodes so that an autoscaler can remove them, and the same planning for
// `capacity --removable`.
#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "framework/plugin/stand_in.h"
#include "plugins/entries.h"
#include "plugins/moves/movable.h"
#include "plugins/packing/goal_plugin.h"
#include "plugins/packing/removal_rules.h"

namespace berth::packing {
namespace {

constexpr const char* kConsolidation = "Consolidation";

// Every plan lowers the price of the nodes in use or, without prices, their number. So plans cannot go in a circle.
class Consolidator final : public PackingGoal {
 public:
  explicit Consolidator(Cluster& cluster)
      : PackingGoal(cluster, kConsolidation, 128), rules_(cluster.index<RemovalRules>()) {}

  [[nodiscard]] bool spares(const NodeInfo& node) const override { return !is_in_use(node); }
  [[nodiscard]] const char* event_reason() const override { return "Consolidated"; }

 private:
  void read_settings(const Settings& args) override {
    max_utilization_ = args["maxUtilization"].integer(max_utilization_, 1, 100);
    rules_.read(args.without({"maxUtilization"}));
  }

  [[nodiscard]] std::vector<const NodeInfo*> nodes_to_clear() override {
    std::vector<const NodeInfo*> nodes = rules_.in_order();
    std::erase_if(nodes, [&](const NodeInfo* node) { return !is_in_use(*node) || !wants_cleared(*node); });
    return nodes;
  }
  [[nodiscard]] bool wants_cleared(const NodeInfo& node) const override {
    return max_utilization_ == 100 ||
           100 * fullness_of(*node.node, node.requested) <= static_cast<double>(max_utilization_);
  }
  [[nodiscard]] std::string reason_to_keep(const NodeInfo& node) const override {
    return rules_.lack_of_reserve(node, [&](const NodeInfo& other) {
      return mover().is_closed(other) || destinations_.is_promised_empty(other);
    });
  }
  [[nodiscard]] std::string gain_of_clearing(const NodeInfo& node) const override {
    const std::optional<double> price = price_of(*node.node);
    return fmt::format("node {}{} is empty", node.name(), price ? fmt::format(", at a price of {},", *price) : "");
  }
  [[nodiscard]] MovePlanner::Rules rules_for_clearing(const NodeInfo& node) const override {
    return {.keeps_preferences = true, .opening_budget = price_of(*node.node).value_or(0)};
  }
  [[nodiscard]] std::optional<double> price_of(const Node& node) const override { return rules_.price_of(node); }

  RemovalRules& rules_;
  std::int64_t max_utilization_ = 70;
};

// Whether a pod may go, and what becomes of it, is for the simulated drain to find. This only sends the replacements
// where Consolidation would.
class SteeredRemovals final : public StandIn, private RemovalPlanner {
 public:
  explicit SteeredRemovals(Handle& handle)
      : handle_(handle),
        rules_(handle.cluster().index<RemovalRules>()),
        destinations_(handle.cluster(), [this](const NodeInfo& node) {
          return Destinations::Terms{{}, rules_.price_of(*node.node)};
        }) {}

  [[nodiscard]] RemovalPlanner* removal_planner() override { return this; }

  void admit(Pod& pod) override {
    const auto move = std::ranges::find_if(moves_, [&](const Move& each) { return each.is_replaced_by(pod); });
    if (move == moves_.end()) return;
    pod.nominated_node = move->to_node;
    moves_.erase(move);
  }

 private:
  [[nodiscard]] std::vector<Candidate> candidates() override {
    std::vector<Candidate> nodes;
    for (const NodeInfo* node : rules_.in_order()) nodes.push_back({node->name(), rules_.price_of(*node->node)});
    return nodes;
  }

  std::string plan_removal(const std::string& node_name) override {
    moves_.clear();
    const NodeInfo* node = handle_.cluster().find_node(node_name);
    if (node == nullptr) return "";
    std::vector<const Pod*> pods = node->pods;
    std::erase_if(pods, [](const Pod* pod) { return pod->terminating || belongs_to_its_node(*pod); });
    sort_by_size(pods, *node->node);
    MovePlanner planner(handle_, destinations_, {});
    if (std::ranges::all_of(pods, [&](const Pod* pod) { return planner.move_away(*pod); }))
      moves_ = planner.plan().moves;
    return rules_.lack_of_reserve(*node, [](const NodeInfo& /*other*/) { return false; });
  }

  Handle& handle_;
  const RemovalRules& rules_;
  Destinations destinations_;
  std::vector<Move> moves_;  // Those whose replacements have yet to be made.
};

}  // namespace
}  // namespace berth::packing

namespace berth {

void add_consolidation(Registry& registry) {
  using namespace packing;
  const auto goal_in = [](Cluster& cluster) -> PackingGoal& { return cluster.index<Consolidator>(); };
  registry.add({kConsolidation, [goal_in](const PluginContext& context) {
                  return std::make_unique<GoalPlugin>(context, goal_in(context.handle.cluster()));
                }});
  add_goal(registry, kConsolidation, goal_in);
  registry.add_stand_in("",
                        [](SimulatedCluster& cluster) { return std::make_unique<SteeredRemovals>(cluster.handle()); });
}

}  // namespace berth
