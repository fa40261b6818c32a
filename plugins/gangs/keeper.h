#pragma once

#include <optional>
#include <set>
#include <string>

#include "framework/plugin/metrics.h"
#include "plugins/gangs/gang_index.h"

// The rules for keeping room: which gangs get it, whom it keeps out, and when it is given up.
namespace berth::gangs {

// What an attempt has found that its gang could wait for. The fields are those of Keeping.
struct RoomPlan {
  KeptRoom room;
  std::set<std::string> awaited;
  Time due{};
  bool is_stalled = false;
};

// Whether a deadline is near enough to be worth waiting for, even if nothing ends meanwhile.
[[nodiscard]] bool is_due_soon(Time deadline, Time now);
// How many gangs that lack room are ahead of this one in line.
[[nodiscard]] std::size_t gangs_ahead(const GangIndex& index, const Gang& gang);

// Whether an attempt that has failed should work out the room to wait for.
[[nodiscard]] bool should_plan_room(const Cluster& cluster, const GangIndex& index, const Gang& gang, Time now);
// Without a plan, no room is kept for the gang.
void adopt_room_plan(const Cluster& cluster, GangIndex& index, Gang& gang, std::optional<RoomPlan> plan, Time now);

// `gang` is the pod's if it is placed with its gang, and null otherwise. Nothing if no kept room concerns the pod.
[[nodiscard]] std::optional<RoomToLeave> room_to_leave(Handle& handle, const GangIndex& index, const Pod& pod,
                                                       const Gang* gang);

// On the leader, follows the kept room between attempts. It has the first gang that has waited long enough hold its
// room, gives up room that brings a gang no nearer, keeps the record true, and wakes those for whom room has come free.
class Keeper {
 public:
  Keeper(Handle& handle, GangIndex& index);

  void reconcile();
  // Call it before the next cycle, which could give the pod's room to another.
  void pod_ended(const Pod& pod);
  void read_metrics(MetricSet& metrics) const;

 private:
  void review(Gang& gang);
  void choose_holding_gang();
  void update_record(Gang& gang);
  void wake_others();

  Handle& handle_;
  const Cluster& cluster_;
  const Room& room_;
  GangIndex& index_;
  Time next_review_{};
  Time next_record_{};
  Time next_wake_{};
  Time leads_since_ = kNever;
};

}  // namespace berth::gangs
