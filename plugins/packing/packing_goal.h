#pragma once

#include <absl/container/flat_hash_set.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "framework/plugin/registry.h"
#include "plugins/moves/mover.h"
#include "plugins/packing/move_planner.h"

namespace berth::packing {

// On a pod that has replaced a moved one, so that a successor does not move it again either.
inline constexpr std::string_view kMovedAnnotation = "berth.scheduling/moved";
inline constexpr std::string_view kNodeCreationField = "metadata.creationTimestamp";

// What Defragmentation and Consolidation share: their limits, whom they may move, and a pass that tries to clear one
// node after another. Planning runs in slices between the scheduler's cycles. All profiles share one of each.
class PackingGoal : public ClusterIndex, public MoveGoal {
 public:
  // From the constructor of each profile's plugin. Only one profile may give arguments.
  void configure(const PluginContext& context);
  void reconcile();

  [[nodiscard]] Mover& mover() const { return mover_; }
  [[nodiscard]] bool is_dry_run() const { return settings_.is_dry_run; }
  // Whether new pods should go to the node only if no other takes them.
  [[nodiscard]] virtual bool spares(const NodeInfo& node) const = 0;
  // Why each node that the last pass would have liked to clear is as it was.
  [[nodiscard]] const std::map<std::string, std::string>& kept_nodes() const { return kept_nodes_; }
  // What in its arguments looks like a mistake in this cluster, or nothing.
  [[nodiscard]] virtual std::string likely_mistake() const { return ""; }

  bool is_simulated = false;  // Nothing waits for an interval or the rate limit.

 protected:
  struct MoveSettings {
    bool is_dry_run = false;
    Duration min_age = std::chrono::minutes(5);
    Duration interval = std::chrono::minutes(1);
    std::int64_t max_moves = 0;  // Of one plan.
    std::int64_t max_plans = 4;
    std::int64_t moves_per_minute = 30;
  };
  static constexpr std::int64_t kStepsPerSlice = 20'000;

  PackingGoal(Cluster& cluster, std::string name, std::int64_t max_moves);

  // `args` are without those of MoveSettings.
  virtual void read_settings(const Settings& args) = 0;
  // Plans until it has used up `steps`. True if there is more to do at once.
  virtual bool plan(std::int64_t& steps) { return clear_nodes(steps); }
  // The nodes for a pass, the most promising first.
  [[nodiscard]] virtual std::vector<const NodeInfo*> nodes_to_clear() = 0;
  // Whether the pass should still try the node when its turn comes.
  [[nodiscard]] virtual bool wants_cleared(const NodeInfo& node) const = 0;
  // Whether a pod that is not the node's own is in the way of clearing it.
  [[nodiscard]] virtual bool is_in_the_way(const Pod& /*pod*/, const NodeInfo& /*node*/) const { return true; }
  // Why clearing the node is a bad idea although its pods could go, or nothing.
  [[nodiscard]] virtual std::string reason_to_keep(const NodeInfo& /*node*/) const { return ""; }
  [[nodiscard]] virtual std::string gain_of_clearing(const NodeInfo& node) const = 0;
  [[nodiscard]] virtual MovePlanner::Rules rules_for_clearing(const NodeInfo& /*node*/) const {
    return {.keeps_preferences = true};
  }
  [[nodiscard]] virtual std::optional<double> price_of(const Node& /*node*/) const { return std::nullopt; }
  [[nodiscard]] virtual bool is_next_to_go(const NodeInfo& /*node*/) const { return false; }

  bool clear_nodes(std::int64_t& steps);
  [[nodiscard]] std::vector<const Pod*> pods_in_the_way(const NodeInfo& node) const;
  // As berth::reason_to_stay, with all that these goals ask besides.
  std::string reason_to_stay(const Pod& pod);
  [[nodiscard]] bool may_start() const;
  [[nodiscard]] bool is_paused() const { return handle_->now() < std::max(pause_.until, mover_.paused_until()); }
  // Starts the plan or, in a dry run, reports it. `event` names the object that is told.
  bool launch(MovePlan plan, RecordEvent event);
  // In a simulation, which has no interval: rises with each change, and when all that was too young has aged.
  [[nodiscard]] std::uint64_t simulated_version() const;
  void note_too_young_until(Time when);
  void wake_simulation_at(Time when);

  [[nodiscard]] std::string objection_to(const MovePlan& plan) const override;
  void ended(const MovePlan& plan, const PlanResult& result) override;

  Cluster& cluster_;
  Handle* handle_ = nullptr;
  const std::string name_;
  MoveSettings settings_;
  Destinations destinations_;

 private:
  enum class Attempt : std::uint8_t { kOver, kUnfinished, kMustWait };

  [[nodiscard]] Time old_enough_at(const Node& node) const;
  bool begin_pass();
  PodPtr pending_pod_that_would_take(const NodeInfo& node, MovePlanner& planner);
  Attempt try_to_clear(const NodeInfo& node, std::int64_t& steps);
  Attempt keep(const NodeInfo& node, std::string reason);
  // False if the same has been reported lately.
  bool is_news(std::string report);

  Mover& mover_;
  bool has_arguments_ = false;
  MovePause pause_;
  Time next_start_{};
  Time aged_at_{};
  Time alarm_{};
  std::uint64_t agings_ = 0;
  std::vector<std::string> nodes_left_;                   // Of the present pass, the next one last.
  MovePlan begun_;                                        // For that next node, by earlier slices.
  std::optional<std::vector<std::string>> pending_uids_;  // A sample, taken once in a pass.
  Time next_pass_{};
  std::optional<std::uint64_t> passed_at_version_;
  std::map<std::string, std::string> kept_nodes_;
  std::map<std::string, Time> refused_at_;  // The pods whose evictions have failed, by UID.
  absl::flat_hash_set<std::string> reported_;
  Time forgets_reports_at_{};
};

// Whether an extender has a say in where the pod fits.
bool needs_an_extender(const Handle& handle, const Pod& pod);
// "shop/web-1 to n2, shop/web-2 to n3 and 4 more"
std::string list_moves(std::span<const Move> moves);
// Largest first, since those are the hardest to place.
void sort_by_size(std::vector<const Pod*>& pods, const Node& node);

}  // namespace berth::packing
