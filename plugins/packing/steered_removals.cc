// The planner of `capacity --removable`.
#include <algorithm>
#include <memory>

#include "framework/plugin/stand_in.h"
#include "plugins/entries.h"
#include "plugins/moves/movable.h"
#include "plugins/packing/packing_goal.h"
#include "plugins/packing/removal_rules.h"

namespace berth::packing {
namespace {

// Keeps the nodes that are marked to stay, and sends replacements where Consolidation would. What becomes of them is
// for the simulated drain to find.
class SteeredRemovals final : public StandIn, private RemovalPlanner {
 public:
  explicit SteeredRemovals(SimulatedCluster& simulated)
      : simulated_(simulated),
        handle_(simulated.handle()),
        rules_(handle_.cluster().index<RemovalRules>()),
        destinations_(handle_.cluster(), [this](const NodeInfo& node) {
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
    const bool has_prices = std::ranges::any_of(nodes, [](const Candidate& each) { return each.price.has_value(); });
    for (const auto& [name, price] : nodes) {
      if (!price && (has_prices || rules_.has_price_label(*handle_.cluster().find_node(name)->node)))
        simulated_.report_notice("Node/" + name, "it has no valid price, and counts as costing nothing");
    }
    return nodes;
  }

  std::string plan_removal(const std::string& node_name) override {
    moves_.clear();
    const NodeInfo* node = handle_.cluster().find_node(node_name);
    rules_.is_being_tried = node != nullptr;
    if (node == nullptr) return "";
    if (std::string mark = mark_to_keep(*node->node); !mark.empty()) return mark;
    if (std::string data = rules_.data_on(*node->node); !data.empty()) return data;
    std::vector<const Pod*> pods = node->pods;
    std::erase_if(pods, [](const Pod* pod) { return pod->terminating || belongs_to_its_node(*pod); });
    sort_by_size(pods, *node->node);
    for (const Pod* pod : pods) {
      if (const std::string pin = what_pins(handle_.cluster(), *pod); !pin.empty())
        return "pod " + pod->key() + ' ' + pin;
    }
    MovePlanner planner(handle_, destinations_, {});
    if (std::ranges::all_of(pods, [&](const Pod* pod) { return planner.move_away(*pod); }))
      moves_ = planner.plan().moves;
    return rules_.lack_of_reserve(*node, [](const NodeInfo& /*other*/) { return false; });
  }

  SimulatedCluster& simulated_;
  Handle& handle_;
  RemovalRules& rules_;
  Destinations destinations_;
  std::vector<Move> moves_;  // Those whose replacements have yet to be made.
};

}  // namespace
}  // namespace berth::packing

namespace berth {

void add_removal_planner(Registry& registry) {
  registry.add_stand_in("",
                        [](SimulatedCluster& cluster) { return std::make_unique<packing::SteeredRemovals>(cluster); });
}

}  // namespace berth
