#pragma once

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "framework/plugin/handle.h"
#include "framework/plugin/proposal.h"
#include "framework/plugin/status.h"
#include "plugins/moves/move_plan.h"

namespace berth {

struct PlanResult {
  enum class Kind : std::uint8_t { kGained, kFailed, kNeedless, kDryRun };

  Kind kind = Kind::kGained;
  std::string cause;        // Of the second and third.
  std::string refused_uid;  // Of a pod whose eviction has failed. May be empty.

  [[nodiscard]] const char* name() const;
};

// A reason to move pods. It makes plans, and the Mover carries them out.
class MoveGoal {
 public:
  virtual ~MoveGoal() = default;

  // Why the plan would no longer gain, or nothing. It is asked before each eviction but the first, and at the end.
  [[nodiscard]] virtual std::string objection_to(const MovePlan& plan) const = 0;
  // Whether it is just as good that a replacement has gone to this node, which is not the planned one.
  [[nodiscard]] virtual bool accepts(const MovePlan& /*plan*/, const NodeInfo& /*node*/) const { return false; }
  // Whether no pod should be moved to the node. The answer may change only with the node or its pods.
  [[nodiscard]] virtual bool keeps_free(const NodeInfo& /*node*/) const { return false; }
  // Whether another goal may move the pod between these nodes.
  [[nodiscard]] virtual bool lets_move(const Pod& /*pod*/, NodeId /*from*/, NodeId /*to*/) const { return true; }
  // For the event of each evicted pod.
  [[nodiscard]] virtual const char* event_reason() const = 0;
  virtual void ended(const MovePlan& plan, const PlanResult& result) = 0;
};

// A pause after a failure, which doubles with each failure in a row.
struct MovePause {
  Time until{};
  int failures = 0;

  void fail(Time now) { until = now + std::chrono::seconds(30) * (1 << std::min(failures++, 7)); }
};

// Carries out the plans of all goals. Get it with Cluster::index.
//
// A plan begins with one proposal: room for a made-up copy of each pod that is to move or that waits, a record in the
// ledger, and the first eviction. A replacement takes over the room of its copy. The next pod is evicted once that
// replacement is bound, the pod's own workload is whole, and all has been checked again. The first failure ends the
// evictions. A successor reads from the cluster how far a recorded plan has come, and goes on with the same pods.
class Mover final : public ClusterIndex {
 public:
  static constexpr std::size_t kMaxPlans = 256;

  explicit Mover(Cluster& cluster) : cluster_(cluster) {}

  // From a constructor. The goal must live as long as the scheduler runs.
  void add_goal(Handle& handle, const std::string& name, MoveGoal& goal);

  // The goal has checked the plan against the cluster as it is now.
  Status start(MovePlan plan);
  // Ends a plan at once.
  void abandon(const std::string& key, const std::string& cause);
  // Each goal's controller passes these on, so they may come several times.
  void on_change(const Change& change);
  void reconcile();

  [[nodiscard]] bool may_start() const { return runs_.size() < kMaxPlans && handle_->now() >= paused_until_; }
  [[nodiscard]] Time paused_until() const { return paused_until_; }
  // When the first plan will be given up, unless it gets on. May be kNever.
  [[nodiscard]] Time next_deadline() const;
  [[nodiscard]] std::vector<const MovePlan*> plans() const;
  [[nodiscard]] bool is_closed(const NodeInfo& node) const { return closed_.contains(node.name()); }
  [[nodiscard]] bool is_kept_free(const NodeInfo& node) const;
  [[nodiscard]] bool all_let_move(const Pod& pod, NodeId from, NodeId to) const;
  // Whether a plan moves a pod of this one's workload or disruption budget, or one that it may not be beside.
  [[nodiscard]] bool is_moving_peer_of(const Pod& pod) const;
  [[nodiscard]] bool is_replacement(const std::string& pod_uid) const;
  // Whether a plan has yet to hand its room to this waiting pod.
  [[nodiscard]] bool is_making_room_for(const std::string& pod_uid) const;

  // For a simulation's result. Both may be null.
  std::function<void(const MovePlan&, const Move&)> on_evicted;
  std::function<void(const MovePlan&, const PlanResult&)> on_ended;

 private:
  struct Step {
    enum class Stage : std::uint8_t { kWaiting, kEvicting, kReplacing, kBound, kDone };

    Stage stage = Stage::kWaiting;
    PodPtr room;  // The made-up nominee, until the replacement has taken over.
    std::string replacement_uid;
  };
  struct Run {
    MovePlan plan;
    std::vector<Step> steps;    // One for each move.
    std::vector<PodPtr> rooms;  // One for each waiting pod, until they have taken over.
    bool keeps_room = false;    // False while a successor has yet to nominate the copies again.
    bool has_handed_over = false;
    PlanResult result;  // Anything but a gain ends the evictions.
    Time ends{};
    Time may_land_until{};       // An eviction with an unknown outcome, perhaps a former leader's.
    std::uint64_t tried_at = 0;  // The cluster's version when a trial last said to wait.
  };

  void take_over(const std::string& goal, bool has_all_records);
  Run& add(MovePlan plan);
  Proposal keep_room(Run& run);
  void resume(Run& run);
  bool adopt(Run& run, const Pod& pod);
  void hand_over(Step& step, const Move& move);
  // True once the plan is over.
  bool advance(Run& run);
  [[nodiscard]] bool has_lost_room(const Run& run) const;
  void follow(Run& run, std::size_t index);
  void evict_next(Run& run, std::size_t index);
  void add_eviction(Run& run, std::size_t index, Proposal& proposal);
  void evicted(const std::string& key, std::size_t index, const absl::Status& outcome);
  void serve_waiting_pods(Run& run);
  void stop(Run& run, PlanResult result);
  void release(PodPtr& room);
  void end(const std::string& key);
  void set_closed(const std::string& node_name, bool is_closed);
  [[nodiscard]] const Pod* find_running(const std::string& uid) const;
  [[nodiscard]] bool waits(const std::string& uid) const;

  Cluster& cluster_;
  Handle* handle_ = nullptr;
  std::map<std::string, MoveGoal*> goals_;
  std::map<std::string, Run> runs_;  // By the plan's key.
  absl::flat_hash_set<std::string> closed_;
  Time paused_until_{};
};

}  // namespace berth
