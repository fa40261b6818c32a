#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "plugins/gangs/pod_group.h"

namespace berth::gangs {

// The plugin's arguments in one profile.
struct GangSettings {
  Duration timeout = std::chrono::minutes(5);  // For a PodGroup that has none of its own.
  Duration hold_room_after = std::chrono::minutes(5);
  Duration hold_room_for = std::chrono::minutes(30);  // Zero: room is never held.
  bool admits_empty_volcano_groups = false;
};

// A PodGroup with its pods, and what this process remembers about it.
struct Gang {
  using Members = absl::flat_hash_map<std::string, PodPtr>;  // By UID. Pods that are ending are left out.

  [[nodiscard]] std::size_t minimum() const { return group ? group->spec.min_member : 0; }
  // The bound members that are not being evicted.
  [[nodiscard]] std::size_t staying() const { return bound.size() - evicted.size(); }
  // Whether the gang runs and has had its minimum bound. Members that finish or fail afterwards do not change that.
  [[nodiscard]] bool has_been_whole() const { return staying() != 0 && most_bound >= minimum(); }
  // Whether it has begun to be bound, or has lost members.
  [[nodiscard]] bool is_partial() const { return staying() < minimum() && (staying() != 0 || is_recorded); }
  // Whether it is partial because its binding has not finished, and so is made whole before anything else.
  [[nodiscard]] bool is_half_bound() const { return is_partial() && (is_recorded || !has_been_whole()); }
  [[nodiscard]] Duration timeout() const;

  std::string key;  // Also the key of its ledger record.
  Api api = Api::kCoscheduling;
  std::string title;    // "PodGroup NAMESPACE/NAME", for messages.
  Ptr<PodGroup> group;  // Null while pods name a group that does not exist.
  // Null unless the gang is this scheduler's: one of its pods has had a profile that enables the plugin.
  const GangSettings* settings = nullptr;
  bool is_admitted_empty = false;  // A Volcano group whose operator makes no pods until a scheduler admits it.
  Members pending;                 // Reserved ones too.
  Members bound;
  absl::flat_hash_set<std::string> evicted;  // The UIDs of the bound members that are being evicted.
  std::size_t started = 0;                   // Of the bound members, those that a kubelet has taken up.
  std::size_t most_bound = 0;                // At one time, since none was bound.
  std::size_t ever_bound = 0;                // Since none was bound. It includes members that have finished.

  // While it is being bound.
  bool is_recorded = false;  // The ledger says that its Bindings have been granted and are not all seen yet.
  bool had_setback = false;  // A member came back or went during that time, or a leader died.
  bool timer_is_set = false;
  Time last_progress{};
  std::string problem;    // Why a member cannot be bound, if that is known.
  Time promised_until{};  // Until then, the unused part of its minResources counts as taken.

  // While it waits.
  std::string message;
  Time message_stands_until{};
  std::int32_t priority = 0;
  Time may_hold_room_at = kNever;
  int holds = 0;  // How often room has been held for it since it began to wait.

  // What has been written to the cluster.
  std::string written_status;
  std::string reported_problem;
  bool reported_unhonoured = false;
};

// All gangs of a cluster, shared by the plugin's instances and its controller. The controller feeds it every change.
class GangIndex final : public ClusterIndex {
 public:
  struct Survivors {
    std::vector<const Pod*> pods;
    std::map<std::string_view, std::size_t> by_task;
  };

  explicit GangIndex(Cluster& cluster) : cluster_(cluster) {}

  static constexpr std::string_view kKeyPrefix = "Gangs/";

  // Each is null if there is no such gang. A gang's address is stable until it has no group, pod or record left.
  [[nodiscard]] Gang* find(const Pod& pod);
  [[nodiscard]] Gang* find(const std::string& key);
  // In order of key.
  [[nodiscard]] std::vector<const Gang*> all() const;

  // The members that have a node and are not being evicted. The result is good until the next call or change.
  [[nodiscard]] const Survivors& survivors_of(const Gang& gang, const Handle& handle);

  void set_settings(const std::string& profile, GangSettings settings) { settings_[profile] = settings; }
  void pod_changed(const PodPtr& pod, bool deleted, const Handle& handle);
  void eviction_changed(const Pod& pod, bool is_under_way);
  void group_changed(const Ptr<PodGroup>& group, bool deleted);
  void erase_if_unused(Gang& gang);

  // Marks whether the gang has enough pods and only lacks room.
  void set_lacks_room(Gang& gang, bool lacks);
  [[nodiscard]] bool lacks_room(const Gang& gang) const { return lacking_room_.contains(&gang); }
  // The gang that room should be held for from now on, if a pod has been bound since the last call and has thereby
  // overtaken a gang that has waited long enough. One gang at a time holds room; one of higher priority takes over.
  [[nodiscard]] Gang* take_starving_gang(Time now);
  void end_hold(Gang& gang, Time now);

  void nominee_added(const Pod& pod, const NodeInfo& node) override;
  void pod_replaced(const Pod& before, const Pod& after, const NodeInfo& node) override;

  Gang* holder = nullptr;  // The gang that room is held for.
  Time hold_ends = kNever;
  absl::flat_hash_set<Gang*> out_of_date;  // The controller has to look at these.
  absl::flat_hash_set<Gang*> to_retry;     // Their waiting members must be tried again before the next cycle.
  absl::flat_hash_set<Gang*> promising;    // Those whose promised_until may lie ahead.

 private:
  Gang& gang_for(Api api, const std::string& ns, std::string_view name);
  void remove_member(Gang& gang, const std::string& uid);

  const Cluster& cluster_;
  std::map<std::string, GangSettings> settings_;  // By profile.
  absl::node_hash_map<std::string, Gang> gangs_;
  absl::flat_hash_map<std::string, Gang*> gang_by_member_;
  absl::flat_hash_set<Gang*> lacking_room_;
  std::optional<std::int32_t> lowest_priority_bound_;
  // A search for victims asks about one gang again for each of its nodes.
  absl::flat_hash_map<std::string, Survivors> survivors_;  // By the gang's key.
  Journal::Position survivors_as_of_ = 0;
};

}  // namespace berth::gangs
