#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>

#include "framework/plugin/handle.h"
#include "plugins/resource_policy/move.h"
#include "plugins/resource_policy/policy_index.h"
#include "plugins/resource_policy/scale_down.h"

namespace berth {

// Moves pods to where their policy wants them.
//
// A move is one proposal: room on the target node for a made-up copy of the pod, a record in the ledger, and the pod's
// eviction. The replacement that its controller makes takes over the room. The move ends when the workload has as many
// ready pods as before, or when it has taken too long. A move that fails makes its policy pause, for longer each time.
class Rebalancer {
 public:
  // `look_again` asks for start_moves to be called for a policy.
  Rebalancer(Handle& handle, const PolicyIndex& index, std::function<void(const PolicyUsage&)> look_again);

  // Ends the policy's moves that are complete, and starts as many as it allows.
  void start_moves(const PolicyUsage& usage, std::span<const PodRank> ranks);
  // Hands a move's room to a new pod that replaces the moved one. Call it before the pod's first cycle.
  void pod_changed(const PodPtr& pod);
  // Acts on the time. It is cheap while nothing is due.
  void advance();

 private:
  struct Move {
    MoveRecord record;
    PodPtr room;                          // The made-up nominee, until the replacement comes.
    bool may_be_evicted_already = false;  // By a former leader.
    std::string replacement_uid;
    // Why the move is given up. It still counts until `ends`, since an eviction that timed out may yet land.
    std::string failure;
    Time ends{};
  };
  struct PolicyState {
    Time paused_until{};
    int failures = 0;
    Time alarm = kNever;                         // When the next pod is old enough.
    std::size_t searched = 0;                    // The searches of earlier passes that the next one goes on from.
    std::map<std::string, int> failures_by_pod;  // By UID.
  };
  using ReadyCounts = std::map<std::pair<std::string, std::string>, std::int64_t>;  // By namespace and workload.

  PolicyState& state_of(const PolicyUsage& usage) { return policies_[{usage.policy()->ns, usage.policy()->name}]; }
  void take_over(bool has_all_records);
  void resume(MoveRecord record);
  void end_complete_moves(const PolicyUsage& usage, const ReadyCounts& ready);
  [[nodiscard]] bool has_moved_well(const PolicyUsage& usage, const Move& move) const;
  [[nodiscard]] bool may_lose_a_pod(const PolicyUsage& usage, const Pod& pod, const ReadyCounts& ready) const;
  void look_again_at(const PolicyUsage& usage, Time when);
  void begin(const PolicyUsage& usage, const PodRank& rank, const NodeInfo& target, std::int64_t ready);
  void keep_room(Move& move, const Pod& pod);
  void release_room(Move& move);
  // Keeps the room, records the move and evicts the pod, or does none of these.
  Status evict(Move& move, const PodPtr& pod);
  void evicted(const std::string& pod_uid, const absl::Status& outcome);
  void give_up(Move& move, std::string why, bool may_yet_land);
  void end(const std::string& pod_uid);

  Handle& handle_;
  const PolicyIndex& index_;
  const MoveLog& log_;
  std::function<void(const PolicyUsage&)> look_again_;
  std::map<std::string, Move> moves_;                                    // By the moved pod's UID.
  std::map<std::pair<std::string, std::string>, PolicyState> policies_;  // By namespace and name.
  Time all_paused_until_{};
};

}  // namespace berth
