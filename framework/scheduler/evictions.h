#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/scheduler/binding_cycles.h"
#include "framework/scheduler/eviction_plan.h"
#include "framework/scheduler/record_table.h"

namespace berth {

// Every eviction under way, by deletion or by the Eviction API, from the decision until the pod has gone.
//
// A victim that is only reserved is rolled back, and one whose Binding is on its way is evicted once it is bound. A
// failed request is repeated for a bounded time, while some preemptor is still nominated. A dependant is evicted only
// once one of its group has really gone, and then whatever becomes of the preemptor: so a victim that cannot be evicted
// costs its group nothing, and no group is left in half. Sets of several are in the ledger, for a successor to finish.
class Evictions {
 public:
  struct Hooks {
    std::function<void(const Pod& victim, bool is_under_way)> on_change;
    // Keeps room again for a pending pod whose victims a former leader chose.
    std::function<void(const PodPtr& preemptor, const std::string& node_name)> nominate;
  };

  Evictions(Parts parts, RecordTable& records, BindingCycles& bindings, Hooks hooks);

  // What the ledger must have before begin() is called with the plan. A single victim that is in no group needs
  // nothing, and neither does one whose proposer follows it, unless it breaks a group.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> records_for(const EvictionPlan& plan) const;
  // The preemptors have their nominations by now. With `awaits_commit`, no request is sent before the next commit.
  void begin(const EvictionPlan& plan, bool awaits_commit);
  [[nodiscard]] bool contains(std::string_view uid) const { return table_.contains(uid); }
  // See Handle::is_sure_to_leave.
  [[nodiscard]] bool is_sure(std::string_view uid) const;
  // Call this once the view has a pod's new version, or has lost the pod.
  void pod_changed(const std::string& uid);

 private:
  enum class Stage : std::uint8_t {
    kReady,     // It waits for its Binding, or for its group to begin.
    kBusy,      // It waits for a commit, an answer or the end of a back-off.
    kAccepted,  // The pod is leaving.
    kGivenUp,   // But a request may still land.
  };
  // The UIDs of a group's victims that are to go all or none, until each is leaving or has left the table.
  struct Group {
    std::set<std::string> chosen;
    std::set<std::string> dependants;
    bool has_begun = false;  // One of the chosen has really gone.
  };
  struct Entry {
    PlannedEviction plan;
    std::uint64_t serial = 0;  // Tells it from earlier evictions of the same pod.
    Time gives_up_at{};
    Stage stage = Stage::kBusy;
    std::string group;                  // Its key in groups_, or empty.
    std::vector<std::string> nominees;  // The UIDs of the nominated pods that count on the room.
    int failures = 0;
    Time may_land_until{};
  };
  using Step = void (Evictions::*)(Entry&);

  [[nodiscard]] Entry* find(const std::string& uid);
  // Null if the pod's eviction is under way already. The entry is busy.
  Entry* add(const PlannedEviction& plan, Time began);
  void take_over(bool is_complete);
  void begin_group(const std::string& name);
  void leave_group(Entry& entry);
  // A task that takes the step, unless this eviction has ended by then.
  [[nodiscard]] std::function<void()> later(const Entry& entry, Step step);
  void resume(Entry& entry);
  void proceed(Entry& entry);
  // Whether stopping now could leave a group in half.
  [[nodiscard]] bool must_finish(const Entry& entry) const;
  [[nodiscard]] bool is_wanted(const Entry& entry) const;
  void send(Entry& entry, PodPtr victim);
  void answered(Entry& entry, const absl::Status& outcome);
  void back_off(Entry& entry);
  void accept(Entry& entry, const absl::Status& outcome);
  void give_up(Entry& entry, const absl::Status& why);
  void settle(Entry& entry, Stage stage, const absl::Status& outcome);
  void expire(Entry& entry);
  void erase(Entry& entry);

  Handle& handle_;
  Queue& queue_;
  RecordTable& records_;
  BindingCycles& bindings_;
  Hooks hooks_;
  std::uint64_t last_serial_ = 0;
  std::map<std::string, Entry, std::less<>> table_;  // By the victim's UID.
  std::map<std::string, Group> groups_;
};

}  // namespace berth
