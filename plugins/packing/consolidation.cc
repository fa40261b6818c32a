// The Consolidation plugin, which empties nodes so that an autoscaler can remove them.
#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <set>
#include <span>
#include <utility>

#include "plugins/entries.h"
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

  bool plan(std::int64_t& steps) override { return !rules_.is_being_tried && clear_nodes(steps); }

  [[nodiscard]] std::vector<const NodeInfo*> nodes_to_clear() override {
    std::vector<const NodeInfo*> nodes = rules_.in_order();
    std::erase_if(nodes, [&](const NodeInfo* node) { return !is_in_use(*node) || !wants_cleared(*node); });
    if (std::exchange(next_to_go_, likely_to_go(nodes)) != next_to_go_) destinations_.ask_terms_again();
    return nodes;
  }
  // The first of the candidates, as many as the free room of the nodes in use adds up to. A node with a pod that is
  // large beside the mean gap is left out: it may not get empty anyway, and sparing it would use up the large gaps.
  [[nodiscard]] std::set<NodeId> likely_to_go(std::span<const NodeInfo* const> candidates) const {
    double free = 0;
    double in_use = 0;
    cluster_.for_each_node([&](const NodeInfo& node) {
      if (!is_in_use(node)) return;
      free += std::max(0.0, 1 - fullness_of(*node.node, node.requested));
      ++in_use;
    });
    std::set<NodeId> likely;
    double left = free;
    for (const NodeInfo* node : candidates) {
      if (kept_nodes().contains(node->name())) continue;
      if (--left < 0) break;
      const auto is_large = [&](const Pod* pod) {
        return fullness_of(*node->node, pod->requests()) > free / in_use / 2;
      };
      if (std::ranges::none_of(pods_in_the_way(*node), is_large)) likely.insert(node->id);
    }
    return likely;
  }
  [[nodiscard]] bool is_next_to_go(const NodeInfo& node) const override { return next_to_go_.contains(node.id); }
  [[nodiscard]] bool wants_cleared(const NodeInfo& node) const override {
    return max_utilization_ == 100 ||
           100 * fullness_of(*node.node, node.requested) <= static_cast<double>(max_utilization_);
  }
  [[nodiscard]] std::string reason_to_keep(const NodeInfo& node) const override {
    if (std::string data = rules_.data_on(*node.node); !data.empty()) return data;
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
  std::set<NodeId> next_to_go_;  // In the present pass.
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
}

}  // namespace berth
