// Adds the moves of all goals, and what their plans have gained, to a simulation's result.
#include <absl/container/flat_hash_set.h>
#include <nlohmann/json.hpp>

#include <memory>
#include <vector>

#include "framework/json/json_text.h"
#include "framework/plugin/stand_in.h"
#include "plugins/entries.h"
#include "plugins/moves/mover.h"

namespace berth {
namespace {

class MoveReport final : public StandIn {
 public:
  explicit MoveReport(SimulatedCluster& cluster) {
    auto& mover = cluster.handle().cluster().index<Mover>();
    mover.on_evicted = [this](const MovePlan& /*plan*/, const Move& move) { evicted_.insert(move.pod_uid); };
    mover.on_ended = [this](const MovePlan& plan, const PlanResult& result) { plans_.push_back({plan, result}); };
    mover_ = &mover;
  }

  // A moved pod comes back only when its scenario is undone.
  void on_change(const Change& change) override {
    const Pod* pod = evicted_.empty() || change.deleted ? nullptr : object_as<Pod>(&change.object);
    if (pod != nullptr && !pod->terminating && evicted_.erase(pod->uid) != 0)
      std::erase_if(plans_, [&](const Ended& each) { return each.plan.moves_pod(pod->uid); });
  }

  [[nodiscard]] std::vector<ResultSection> result_sections() override {
    std::vector<Ended> all = plans_;
    for (const MovePlan* plan : mover_->plans())
      all.push_back({*plan, {PlanResult::Kind::kFailed, "it does not finish"}});
    ResultSection moves{"moves", "", {{"MOVED", "FROM NODE", "TO NODE", "SO THAT"}}};
    ResultSection plans{"plans", "", {{"PLAN OF", "GAIN", "MOVES", "RESULT"}}};
    nlohmann::json moves_json = nlohmann::json::array();
    nlohmann::json plans_json = nlohmann::json::array();
    for (const auto& [plan, result] : all) {
      nlohmann::json planned = nlohmann::json::array();
      for (const Move& move : plan.moves) {
        planned.push_back({{"pod", move.pod_key()}, {"fromNode", move.from_node}, {"toNode", move.to_node}});
        if (result.kind == PlanResult::Kind::kDryRun || !evicted_.contains(move.pod_uid)) continue;
        nlohmann::json& entry = moves_json.emplace_back(planned.back());
        entry["goal"] = plan.goal;
        for (const auto& [name, value] : plan.details) entry[name] = value;
        moves.table.push_back({move.pod_key(), move.from_node, move.to_node, plan.gain});
      }
      plans_json.push_back({{"goal", plan.goal},
                            {"subject", plan.subject},
                            {"gain", plan.gain},
                            {"moves", planned},
                            {"result", result.name()}});
      if (!result.cause.empty()) plans_json.back()["cause"] = result.cause;
      // A plan of one move that has gained says no more than the move's own row.
      if (plan.moves.size() == 1 && result.kind == PlanResult::Kind::kGained) continue;
      plans.table.push_back({plan.goal, plan.gain, std::to_string(plan.moves.size()),
                             result.name() + (result.cause.empty() ? "" : ": " + result.cause)});
    }
    if (all.empty()) return {};
    moves.json = json_text(moves_json);
    plans.json = json_text(plans_json);
    for (ResultSection* section : {&moves, &plans}) {
      if (section->table.size() == 1) section->table.clear();
    }
    return {std::move(moves), std::move(plans)};
  }

 private:
  struct Ended {
    MovePlan plan;
    PlanResult result;
  };

  const Mover* mover_ = nullptr;
  std::vector<Ended> plans_;
  absl::flat_hash_set<std::string> evicted_;  // UIDs.
};

}  // namespace

void add_move_report(Registry& registry) {
  registry.add_stand_in("", [](SimulatedCluster& cluster) { return std::make_unique<MoveReport>(cluster); });
}

}  // namespace berth
