#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>

#include "framework/plugin/handle.h"
#include "plugins/moves/mover.h"
#include "plugins/resource_policy/policy_index.h"
#include "plugins/resource_policy/scale_down.h"

namespace berth {

// The Mover's goal of having pods where their policy wants them. Each plan is one move. A move that fails makes its
// policy pause, for longer each time.
class Rebalancer final : private MoveGoal {
 public:
  // `look_again` asks for start_moves to be called for a policy.
  Rebalancer(Handle& handle, const PolicyIndex& index, std::function<void(const PolicyUsage&)> look_again);

  // Starts as many moves as the policy allows.
  void start_moves(const PolicyUsage& usage, std::span<const PodRank> ranks);
  void pod_changed(const PodPtr& pod) { mover_.on_change({pod}); }
  // Acts on the time. It is cheap while nothing is due.
  void advance();

 private:
  struct PolicyState {
    MovePause pause;
    Time alarm = kNever;                         // When the next pod is old enough.
    std::size_t searched = 0;                    // The searches of earlier passes that the next one goes on from.
    std::map<std::string, int> failures_by_pod;  // By UID.
  };

  [[nodiscard]] std::string objection_to(const MovePlan& plan) const override;
  [[nodiscard]] bool accepts(const MovePlan& plan, const NodeInfo& node) const override;
  [[nodiscard]] bool lets_move(const Pod& pod, NodeId from, NodeId to) const override;
  [[nodiscard]] const char* event_reason() const override { return "Rebalanced"; }
  void ended(const MovePlan& plan, const PlanResult& result) override;

  PolicyState& state_of(const PolicyUsage& usage) { return policies_[{usage.policy()->ns, usage.policy()->name}]; }
  [[nodiscard]] const PolicyUsage* policy_of(const MovePlan& plan) const;
  [[nodiscard]] bool may_lose_a_pod(const PolicyUsage& usage, const Pod& pod) const;
  [[nodiscard]] bool is_movable(const Pod& pod) const;
  void look_again_at(const PolicyUsage& usage, Time when);
  void begin(const PolicyUsage& usage, const PodRank& rank, const NodeInfo& target);

  Handle& handle_;
  const PolicyIndex& index_;
  Mover& mover_;
  std::function<void(const PolicyUsage&)> look_again_;
  std::map<std::pair<std::string, std::string>, PolicyState> policies_;  // By namespace and name.
};

}  // namespace berth
