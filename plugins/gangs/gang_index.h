#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/node_hash_map.h>

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "framework/model/shape_table.h"
#include "plugins/capacity_requests.h"
#include "plugins/gangs/domain_room.h"
#include "plugins/gangs/kept_room.h"
#include "plugins/gangs/line.h"
#include "plugins/gangs/pod_group.h"

namespace berth::gangs {

// The plugin's arguments in one profile.
struct GangSettings {
  Duration timeout = std::chrono::minutes(5);  // For a PodGroup that has none of its own.
  Duration hold_room_after = std::chrono::minutes(5);
  Duration hold_room_for = std::chrono::minutes(10);  // Without progress. Zero: room is never kept.
  Resources large_pod;  // A lone pod that needs this much of any of these is a gang of one.
  std::vector<std::string> network_tiers;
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
  // The same, or under a lower minimum that it had.
  [[nodiscard]] bool has_run() const { return has_been_whole() || (staying() != 0 && was_whole_before_edit); }
  // Whether it has begun to be bound, or has lost members.
  [[nodiscard]] bool is_partial() const { return staying() < minimum() && (staying() != 0 || is_recorded); }
  // Whether it is partial because its binding has not finished, and so is made whole before anything else.
  [[nodiscard]] bool is_half_bound() const { return is_partial() && (is_recorded || !has_run()); }
  void forget_run() {
    most_bound = 0;
    was_whole_before_edit = false;
  }
  // Whether its pending members are placed together, and not each by its own cycle.
  [[nodiscard]] bool is_placed_together() const;
  [[nodiscard]] Duration timeout() const;

  std::string key;  // Also the key of its ledger record.
  Api api = Api::kCoscheduling;
  std::string title;    // "PodGroup NAMESPACE/NAME", for messages.
  Ptr<PodGroup> group;  // Null while pods name a group that does not exist.
  // Null unless the gang is this scheduler's: one of its pods has had a profile that enables the plugin.
  const GangSettings* settings = nullptr;
  bool is_admitted_empty = false;  // A Volcano group whose operator makes no pods until a scheduler admits it.
  bool is_lone_pod = false;        // Its group is made up, so that room can be held for a large pod.
  Members pending;                 // Reserved ones too.
  Members bound;
  absl::flat_hash_set<std::string> evicted;  // The UIDs of the bound members that are being evicted.
  std::size_t started = 0;                   // Of the bound members, those that a kubelet has taken up.
  std::size_t most_bound = 0;                // At one time, since none was bound.
  std::size_t ever_bound = 0;                // Since none was bound. It includes members that have finished.
  bool was_whole_before_edit = false;
  // The members that have left a node without being deleted, since the gang began. Finished pods are not watched, so
  // the leader reads each to learn how it has ended.
  struct Ends {
    [[nodiscard]] std::size_t unless_failed() const { return succeeded + unknown + unread.size() + being_read.size(); }
    [[nodiscard]] std::size_t total() const { return unless_failed() + failed; }

    std::size_t succeeded = 0;
    std::size_t failed = 0;
    std::size_t unknown = 0;
    std::vector<PodPtr> unread;
    absl::flat_hash_set<std::string> being_read;  // UIDs.
    bool are_seen = false;                        // If not, the counts are those of the group's status.
  } ends;
  Time short_since = kNever;  // It has been whole, and its replacements have not all been bound since then.

  // While it is being bound.
  bool is_recorded = false;  // The ledger says that its Bindings have been granted and are not all seen yet.
  bool had_setback = false;  // A member came back or went during that time, or a leader died.
  bool timer_is_set = false;
  Time last_progress{};
  Time placed_at{};
  std::string first_placed;  // The UID of a member that was placed then.
  std::string problem;       // Why a member cannot be bound, if that is known.
  Time promised_until{};     // Until then, the unused part of its minResources counts as taken.

  // While it waits. This is forgotten once it is placed.
  struct Wait {
    std::string message;
    // The part of the message with counts in it. It is written to every member, so it is renewed ever more rarely.
    std::string cause;
    std::size_t cause_is_for = 0;  // The number of members that had to fit.
    Time cause_stands_until{};
    int causes = 0;
    bool search_was_cut_short = false;  // The latest that was not put off.
    bool has_placeholders = false;
    bool has_preempted = false;  // Its members are nominated for the nodes that it has cleared.
    Time may_hold_room_at = kNever;
    Time may_keep_room_at{};
    std::set<std::string> given_up_on;  // The UIDs of pods that it has waited for in vain.
    // Of those that have outlasted its patience while they filled their nodes. It waits for them only if it must.
    std::set<std::string> slow;
    int holds_given_up = 0;
  } wait;
  std::int32_t priority = 0;   // The lowest of its pending members'.
  std::optional<Place> place;  // While it is in line.
  std::optional<Keeping> keeping;
  std::string annotated_member;  // The UID of the pending member that has, or is to get, kHeldRoomAnnotation.

  // What has been written to the cluster.
  std::string objection_of_queue;
  std::string written_status;
  std::string reported_problem;
  bool reported_unhonoured = false;
};

struct ByGangKey {
  bool operator()(const Gang* a, const Gang* b) const { return a->key < b->key; }
};
// In order of key, since a simulation must repeat itself.
using GangSet = std::set<Gang*, ByGangKey>;

// All gangs of a cluster, shared by the plugin's instances and its controller. The controller feeds it every change.
class GangIndex final : public ClusterIndex {
 public:
  struct Survivors {
    std::vector<const Pod*> pods;
    std::map<std::string_view, std::size_t> by_task;
    std::vector<const Pod*> in_doubt;  // Those of them that are being evicted, and may go or stay.
  };

  explicit GangIndex(Cluster& cluster) : domains(cluster), cluster_(cluster) {}

  static constexpr std::string_view kKeyPrefix = "Gangs/";

  // Each is null if there is no such gang. A gang's address is stable until it has no group, pod or record left.
  [[nodiscard]] Gang* find(const Pod& pod);
  [[nodiscard]] Gang* find(const PodGroup& group);
  [[nodiscard]] Gang* find(const std::string& key);
  // In order of key.
  [[nodiscard]] std::vector<const Gang*> all() const;

  // The members that have a node and are not sure to leave. The result is good until the next call or change.
  [[nodiscard]] const Survivors& survivors_of(const Gang& gang, const Handle& handle);

  void set_settings(const std::string& profile, GangSettings settings) { settings_[profile] = std::move(settings); }
  // See resolved(). The tiers are the cluster's, so any profile may give them.
  [[nodiscard]] Ptr<PodGroup> resolve(Ptr<PodGroup> group) const;
  // The pod with its group's priority if that has one, and otherwise with its own.
  [[nodiscard]] PodPtr revise(PodPtr pod, const Handle& handle);
  [[nodiscard]] bool is_served(Api api) const;
  void served_kinds_changed();
  void pod_changed(const PodPtr& pod, bool deleted, const Handle& handle);
  void eviction_changed(const Pod& pod, bool is_under_way);
  void group_changed(const Ptr<PodGroup>& stored, bool deleted, Handle& handle);
  void erase_if_unused(Gang& gang);

  // Marks whether the gang has enough pods and only lacks room.
  void set_lacks_room(Gang& gang, bool lacks);
  [[nodiscard]] bool lacks_room(const Gang& gang) const { return lacking_room_.contains(&gang); }

  // They last until the next call, or until the gang no longer lacks room.
  void ask_for_placeholders(Gang& gang, CapacityRequests::Request request);

  // Starts or changes a gang's keeping. Others are woken by the controller if that frees room.
  void keep_room(Gang& gang, KeptRoom room, bool is_held);
  void set_stalled(Gang& keeper, bool is_stalled);
  void stop_keeping(Gang& gang);
  // The gangs that have a keeping, in order of key.
  [[nodiscard]] const std::vector<Gang*>& keepers() const { return keepers_; }
  // Rises with every change to their room or to whether it is held.
  [[nodiscard]] const std::uint64_t& keeping_revision() const { return keeping_revision_; }

  void nominee_added(const Pod& pod, const NodeInfo& node) override;

  // May be null. Says why one of Volcano's groups stays in the phase Pending, or nothing.
  std::function<std::string(const Gang&)> objection_of_queue;
  // May be null. Says why no nodes are to be added for a pending member, or nothing.
  std::function<std::string(const Pod&)> objection_to_new_nodes;
  DomainCache domains;
  Line line;
  // The plugin's PreFilter offers only these nodes while it is set.
  std::optional<std::vector<std::string>> confinement;
  // The gang whose members choose their devices sparingly, by its key, and what they need. An attempt sets this, and
  // it lasts until the next one, so that it still holds when the proposal is carried out.
  std::string sparing_gang;
  devices::DeviceChoice::Needs spared_needs;
  SearchTurns search_turns;
  std::optional<Place> kept_room_freed_at;  // The gangs behind this place should be tried again.
  bool has_freed_held_room = false;         // So should all pods.
  GangSet annotated;                        // Those with an annotated_member.
  GangSet out_of_date;                      // The controller has to look at these.
  GangSet to_retry;                         // Their waiting members must be tried again before the next cycle.
  GangSet promising;                        // Those whose promised_until may lie ahead.

 private:
  Gang& gang_for(Api api, const std::string& ns, std::string_view name);
  [[nodiscard]] const GangSettings* settings_for(const Pod& pod, const Handle& handle) const;
  Gang* gang_for_large_pod(const Pod& pod, const Handle& handle);
  void remove_member(Gang& gang, const Pod& pod, const Handle& handle);
  void remove_pending(Gang& gang, const Pod& pod, const Handle& handle);
  void pending_member_changed(Gang& gang, const PodPtr& pod, const Handle& handle);
  void update_line(Gang& gang);
  void note_freed(const Gang& keeper);

  Cluster& cluster_;
  std::map<std::string, GangSettings> settings_;  // By profile.
  absl::node_hash_map<std::string, Gang> gangs_;
  absl::flat_hash_map<std::string, Gang*> gang_by_member_;
  absl::flat_hash_map<std::string, Precedence> own_precedence_;  // By UID, for the pods that have been revised.
  ShapeTable revised_shapes_;
  absl::flat_hash_set<Gang*> lacking_room_;
  std::vector<Gang*> keepers_;
  std::uint64_t keeping_revision_ = 0;
  std::uint64_t arrivals_ = 0;
  // A search for victims asks about one gang again for each of its nodes.
  absl::flat_hash_map<std::string, Survivors> survivors_;  // By the gang's key.
  Journal::Position survivors_as_of_ = 0;
};

}  // namespace berth::gangs
