#include "plugins/gangs/gang_index.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "framework/model/unserved_kind.h"
#include "framework/profile/profile.h"

namespace berth::gangs {
namespace {

constexpr std::size_t kMostUnread = 10'000;

std::string key_of(Api api, const std::string& ns, std::string_view name) {
  const std::string_view api_name = api == Api::kCoscheduling ? "coscheduling/"
                                    : api == Api::kVolcano    ? "volcano/"
                                                              : "kubernetes/";
  return fmt::format("{}{}{}/{}", GangIndex::kKeyPrefix, api_name, ns, name);
}

std::optional<Precedence> precedence_of(const Ptr<PodGroup>& group) {
  return group ? group->spec.precedence : std::nullopt;
}

void revise_members(Gang& gang, Handle& handle) {
  std::vector<PodPtr> members;
  for (const Gang::Members* some : {&gang.bound, &gang.pending}) {
    for (const auto& [uid, pod] : *some) members.push_back(pod);
  }
  std::ranges::sort(members, {}, &Pod::name);
  gang.priority = std::numeric_limits<std::int32_t>::max();
  for (PodPtr& pod : members) handle.revise_again(std::move(pod));
}

}  // namespace

Duration Gang::timeout() const {
  const Duration fallback = settings != nullptr ? settings->timeout : GangSettings().timeout;
  return group ? group->spec.timeout.value_or(fallback) : fallback;
}

bool Gang::is_placed_together() const {
  if (!group || !group->unreadable.empty() || is_lone_pod) return true;
  if (!group->spec.topology.empty() || !group->spec.sub_groups.empty()) return true;
  if (staying() == 0) return minimum() > 1 || group->spec.min_resources != Resources();
  return staying() < minimum();
}

Gang* GangIndex::find(const Pod& pod) {
  if (gangs_.empty()) return nullptr;
  if (const auto member = gang_by_member_.find(pod.uid); member != gang_by_member_.end()) return member->second;
  const std::optional<GroupName> named = group_named_by(pod);
  return named ? find(key_of(named->api, pod.ns(), named->name)) : nullptr;
}

Gang* GangIndex::find(const PodGroup& group) { return find(key_of(group.api, group.ns, group.name)); }

Gang* GangIndex::find(const std::string& key) {
  const auto found = gangs_.find(key);
  return found != gangs_.end() ? &found->second : nullptr;
}

std::vector<const Gang*> GangIndex::all() const {
  std::vector<const Gang*> gangs;
  gangs.reserve(gangs_.size());
  for (const auto& [key, gang] : gangs_) gangs.push_back(&gang);
  std::ranges::sort(gangs, {}, &Gang::key);
  return gangs;
}

Gang& GangIndex::gang_for(Api api, const std::string& ns, std::string_view name) {
  const auto [entry, is_new] = gangs_.try_emplace(key_of(api, ns, name));
  if (is_new) entry->second = {entry->first, api, "PodGroup " + ns + '/' + std::string(name)};
  return entry->second;
}

const GangSettings* GangIndex::settings_for(const Pod& pod, const Handle& handle) const {
  const Profile* profile = handle.profile_for(pod);
  const auto found = profile != nullptr ? settings_.find(profile->name()) : settings_.end();
  return found != settings_.end() ? &found->second : nullptr;
}

Gang* GangIndex::gang_for_large_pod(const Pod& pod, const Handle& handle) {
  const auto has_limits = [](const auto& each) { return each.second.large_pod != Resources(); };
  if (!pod.node_name.empty() || std::ranges::none_of(settings_, has_limits)) return nullptr;
  const GangSettings* settings = settings_for(pod, handle);
  if (settings == nullptr) return nullptr;
  const Resources needs = cluster_.index<Room>().taken_by(pod);
  bool is_large = false;
  settings->large_pod.for_each(
      [&](std::string_view name, std::int64_t amount) { is_large |= needs.get(name) >= amount; });
  if (!is_large) return nullptr;
  const auto [entry, is_new] = gangs_.try_emplace(std::string(kKeyPrefix) + "pod/" + pod.uid);
  if (is_new) {
    auto group = std::make_shared<PodGroup>();
    static_cast<Meta&>(*group) = {.ns = pod.ns(), .name = pod.name, .uid = pod.uid, .created = pod.created};
    group->spec.min_member = 1;
    entry->second = {.key = entry->first, .title = "Pod " + pod.key(), .group = std::move(group), .is_lone_pod = true};
  }
  return &entry->second;
}

// A keeping needs a pending member. On a standby it needs the one whose annotation it was read from.
void GangIndex::remove_pending(Gang& gang, const Pod& pod, const Handle& handle) {
  if (gang.pending.erase(pod.uid) == 0) return;
  if (gang.pending.empty() || (gang.annotated_member == pod.uid && !handle.leads())) stop_keeping(gang);
}

void GangIndex::remove_member(Gang& gang, const Pod& pod, const Handle& handle) {
  if (const auto member = gang.bound.extract(pod.uid)) {
    gang.started -= member.mapped()->started != kNever ? 1 : 0;
    if (gang.evicted.erase(pod.uid) == 0 && !pod.terminating && gang.settings != nullptr &&
        gang.api != Api::kKubernetes) {
      gang.ends.unread.size() < kMostUnread ? gang.ends.unread.push_back(member.mapped()) : void(++gang.ends.unknown);
      gang.ends.are_seen = true;
    }
    if (gang.staying() == 0) gang.ever_bound = 0;
    // Members that are being evicted may yet stay.
    if (gang.bound.empty()) gang.forget_run();
  }
  remove_pending(gang, pod, handle);
  gang_by_member_.erase(pod.uid);
  gang.had_setback |= gang.is_recorded;
  out_of_date.insert(&gang);
  if (!gang.pending.empty()) to_retry.insert(&gang);
  update_line(gang);
  erase_if_unused(gang);
}

void GangIndex::pending_member_changed(Gang& gang, const PodPtr& pod, const Handle& handle) {
  gang.priority = gang.pending.empty() ? pod->priority() : std::min(gang.priority, pod->priority());
  gang.pending[pod->uid] = pod;
  if (gang.is_recorded && pod->pending && pod->pending->reason == "SchedulerError" && gang.problem.empty())
    gang.problem = "pod " + pod->name + " cannot be bound: " + pod->pending->message;
  update_line(gang);

  // The leader writes this annotation. Standbys and `explain` know from it what room is held.
  const std::string* record = pod->annotations.find(kHeldRoomAnnotation);
  if (gang.settings == nullptr || (record == nullptr && gang.annotated_member != pod->uid)) return;
  if (record != nullptr) {
    gang.annotated_member = pod->uid;
    annotated.insert(&gang);
  }
  if (handle.leads()) return;
  stop_keeping(gang);
  if (std::optional<KeptRoom> room = record != nullptr ? KeptRoom::decode(*record) : std::nullopt)
    keep_room(gang, std::move(*room), true);
}

void GangIndex::update_line(Gang& gang) {
  const bool has_enough = gang.has_been_whole() || gang.pending.size() + gang.staying() >= gang.minimum();
  const bool waits = gang.group && gang.settings != nullptr && !gang.pending.empty() && has_enough &&
                     gang.staying() < std::max<std::size_t>(gang.minimum(), 1) && gang.is_placed_together();
  const bool is_running = gang.staying() != 0;
  if (gang.place && waits && gang.place->priority == gang.priority && gang.place->is_running == is_running) return;
  const std::uint64_t arrival = gang.place ? gang.place->arrival : ++arrivals_;
  if (gang.place) {
    if (!waits) stop_keeping(gang);
    line.erase(*gang.place);
  }
  gang.place.reset();
  if (waits) line.insert(gang.place.emplace(Place{gang.priority, is_running, gang.group->created, arrival}), gang);
}

void GangIndex::pod_changed(const PodPtr& pod, bool deleted, const Handle& handle) {
  if (deleted) own_precedence_.erase(pod->uid);
  const bool is_ending = deleted || pod->finished || pod->terminating;
  const std::optional<GroupName> named = is_ending ? std::nullopt : group_named_by(*pod);
  Gang* gang = named       ? &gang_for(named->api, pod->ns(), named->name)
               : is_ending ? nullptr
                           : gang_for_large_pod(*pod, handle);
  const auto former = gang_by_member_.find(pod->uid);
  if (former != gang_by_member_.end() && former->second != gang) remove_member(*former->second, *pod, handle);
  if (gang == nullptr) return;
  gang_by_member_[pod->uid] = gang;
  out_of_date.insert(gang);
  if (gang->settings == nullptr) gang->settings = settings_for(*pod, handle);

  if (pod->node_name.empty()) {
    // Otherwise this is an older version.
    if (!gang->bound.contains(pod->uid)) pending_member_changed(*gang, pod, handle);
    return;
  }
  remove_pending(*gang, *pod, handle);
  const PodPtr before = std::exchange(gang->bound[pod->uid], pod);
  gang->started = gang->started + (pod->started != kNever ? 1 : 0) - (before && before->started != kNever ? 1 : 0);
  if (before) return;
  const bool starts_again = gang->bound.size() == 1 && gang->pending.size() + 1 >= gang->minimum();
  if (starts_again && gang->ends.are_seen) gang->ends = {.are_seen = true};
  if (handle.is_being_evicted(pod->uid)) {
    gang->evicted.insert(pod->uid);
    return update_line(*gang);
  }
  // The gang begins again while its former members leave.
  if (gang->staying() == 1 && !gang->evicted.empty()) gang->forget_run();
  gang->most_bound = std::max(gang->most_bound, gang->staying());
  // A quick member may finish before the last one is bound.
  if (++gang->ever_bound >= gang->minimum() && gang->pending.empty())
    gang->most_bound = std::max(gang->most_bound, gang->minimum());
  gang->last_progress = handle.now();
  update_line(*gang);
  // The first bound member makes the others urgent, and the last one needed frees those beyond the minimum.
  if (!gang->pending.empty() && (gang->staying() == 1 || gang->staying() == gang->minimum())) to_retry.insert(gang);
}

void GangIndex::eviction_changed(const Pod& pod, bool is_under_way) {
  const auto member = gang_by_member_.find(pod.uid);
  if (member == gang_by_member_.end()) return;
  Gang& gang = *member->second;
  survivors_.erase(gang.key);
  // The view loses a pod before this index does.
  if (!gang.bound.contains(pod.uid) || cluster_.find_placed(pod.uid) == nullptr) return;
  is_under_way ? void(gang.evicted.insert(pod.uid)) : void(gang.evicted.erase(pod.uid));
  gang.most_bound = std::max(gang.most_bound, gang.staying());
  gang.ever_bound = std::max(gang.ever_bound, gang.staying());
  update_line(gang);
  out_of_date.insert(&gang);
  if (!gang.pending.empty()) to_retry.insert(&gang);
}

const GangIndex::Survivors& GangIndex::survivors_of(const Gang& gang, const Handle& handle) {
  const Journal::Position now = cluster_.change_journal().end();
  if (std::exchange(survivors_as_of_, now) != now) survivors_.clear();
  const auto [known, is_new] = survivors_.try_emplace(gang.key);
  Survivors& survivors = known->second;
  if (!is_new) return survivors;
  for (const Gang::Members* members : {&gang.bound, &gang.pending}) {
    for (const auto& [uid, pod] : *members) {
      const Cluster::Placement* placed = cluster_.find_placed(uid);
      if (placed == nullptr || handle.is_sure_to_leave(uid)) continue;
      survivors.pods.push_back(placed->pod.get());
      if (handle.is_being_evicted(uid)) survivors.in_doubt.push_back(placed->pod.get());
      ++survivors.by_task[task_of(*placed->pod)];
    }
  }
  // Hash tables have no stable order, and a simulation must repeat itself.
  std::ranges::sort(survivors.pods, {}, &Pod::name);
  return survivors;
}

Ptr<PodGroup> GangIndex::resolve(Ptr<PodGroup> group) const {
  const auto giver =
      std::ranges::find_if(settings_, [](const auto& each) { return !each.second.network_tiers.empty(); });
  return resolved(std::move(group), cluster_,
                  giver != settings_.end() ? giver->second.network_tiers : std::vector<std::string>());
}

PodPtr GangIndex::revise(PodPtr pod, const Handle& handle) {
  const std::optional<GroupName> named = gangs_.empty() ? std::nullopt : group_named_by(*pod);
  const Gang* gang =
      named && named->api != Api::kCoscheduling ? find(key_of(named->api, pod->ns(), named->name)) : nullptr;
  const bool has_groups =
      gang != nullptr && gang->group && gang->group->spec.precedence && settings_for(*pod, handle) != nullptr;
  if (!has_groups && !own_precedence_.contains(pod->uid)) return pod;
  const Precedence present{pod->priority(), pod->shape->never_preempts};
  const Precedence own = own_precedence_.try_emplace(pod->uid, present).first->second;
  const Precedence wanted = has_groups ? *gang->group->spec.precedence : own;
  if (wanted == present) return pod;
  PodShape shape = *pod->shape;
  shape.priority = wanted.priority;
  shape.never_preempts = wanted.never_preempts;
  auto copy = std::make_shared<Pod>(*pod);
  copy->shape = revised_shapes_.intern(std::move(shape));
  return copy;
}

bool GangIndex::is_served(Api api) const {
  return !cluster_.get<UnservedKind>("", UnservedKind::name_for(api_version_of(api), "podgroups"));
}

void GangIndex::served_kinds_changed() {
  for (auto& [key, gang] : gangs_) {
    if (!gang.group && !gang.pending.empty()) to_retry.insert(&gang);
  }
}

void GangIndex::group_changed(const Ptr<PodGroup>& stored, bool deleted, Handle& handle) {
  const Ptr<PodGroup> group = resolve(stored);
  Gang& gang = gang_for(group->api, group->ns, group->name);
  const Ptr<PodGroup> before = std::exchange(gang.group, deleted ? nullptr : group);
  out_of_date.insert(&gang);
  if (precedence_of(before) != precedence_of(gang.group)) revise_members(gang, handle);
  const bool is_another = deleted || !before || before->uid != group->uid;
  // A standby takes the leader's counts, so that it need not read those pods again.
  if (is_another || (!handle.leads() && group->succeeded + group->failed >= gang.ends.total()))
    gang.ends = {.succeeded = group->succeeded, .failed = group->failed};
  if (is_another) {
    gang.written_status.clear();
    // Finished pods are not watched, so after a restart only the status shows that the gang has been whole.
    if (!deleted && group->has_run) gang.most_bound = std::max(gang.most_bound, group->spec.min_member);
  } else if (before->spec == group->spec && before->unreadable == group->unreadable) {
    return;
  }
  gang.was_whole_before_edit |= before && gang.staying() != 0 && gang.most_bound >= before->spec.min_member;
  gang.reported_unhonoured = false;
  gang.wait.cause_stands_until = gang.wait.may_keep_room_at = {};
  if (gang.keeping) gang.keeping->planned_at = {};
  update_line(gang);
  if (!gang.pending.empty()) to_retry.insert(&gang);
  const auto admits = [](const auto& each) { return each.second.admits_empty_volcano_groups; };
  if (gang.api == Api::kVolcano && gang.settings == nullptr && gang.pending.empty() && gang.bound.empty())
    gang.is_admitted_empty = std::ranges::any_of(settings_, admits);
  erase_if_unused(gang);
}

void GangIndex::erase_if_unused(Gang& gang) {
  if (!gang.pending.empty()) return;
  set_lacks_room(gang, false);
  if ((gang.group && !gang.is_lone_pod) || !gang.bound.empty() || gang.is_recorded || gang.short_since != kNever)
    return;
  for (auto* set : {&out_of_date, &to_retry, &promising, &annotated}) set->erase(&gang);
  gangs_.erase(gangs_.find(gang.key));
}

void GangIndex::set_lacks_room(Gang& gang, bool lacks) {
  if (lacks) return void(lacking_room_.insert(&gang));
  ask_for_placeholders(gang, {});
  search_turns.leave(gang);
  if (lacking_room_.erase(&gang) != 0) gang.wait = {};
  stop_keeping(gang);
}

void GangIndex::ask_for_placeholders(Gang& gang, CapacityRequests::Request request) {
  if (std::exchange(gang.wait.has_placeholders, request.count > 0) || request.count > 0)
    cluster_.index<CapacityRequests>().set(gang.title, std::move(request));
}

void GangIndex::keep_room(Gang& gang, KeptRoom room, bool is_held) {
  if (gang.keeping) {
    const KeptRoom& before = *gang.keeping->room;
    const bool is_same_room =
        room.by_node == before.by_node && room.devices == before.devices && room.lent_until == before.lent_until;
    if (is_same_room && is_held == gang.keeping->is_held) return;
    if (!is_same_room) note_freed(gang);
    has_freed_held_room |= gang.keeping->is_held;
  } else {
    gang.keeping.emplace();
    keepers_.insert(std::ranges::lower_bound(keepers_, gang.key, {}, &Gang::key), &gang);
  }
  room.serial = ++keeping_revision_;
  room.refusal = Status::unschedulable("node(s) had their room held for " + gang.title);
  gang.keeping->room = std::make_shared<const KeptRoom>(std::move(room));
  gang.keeping->is_held = is_held;
}

void GangIndex::set_stalled(Gang& keeper, bool is_stalled) {
  if (keeper.keeping->is_stalled == is_stalled) return;
  note_freed(keeper);
  keeper.keeping->is_stalled = is_stalled;
  keeper.keeping->is_held = false;
  ++keeping_revision_;
}

void GangIndex::stop_keeping(Gang& gang) {
  if (!gang.keeping) return;
  note_freed(gang);
  gang.keeping.reset();
  std::erase(keepers_, &gang);
  ++keeping_revision_;
}

void GangIndex::note_freed(const Gang& keeper) {
  if (keeper.keeping->is_stalled) return;
  has_freed_held_room |= keeper.keeping->is_held;
  if (keeper.place) kept_room_freed_at = std::min(kept_room_freed_at.value_or(*keeper.place), *keeper.place);
  line.note_freed_room();
}

// This is how a member's failed Binding shows.
void GangIndex::nominee_added(const Pod& pod, const NodeInfo& /*node*/) {
  if (Gang* gang = find(pod); gang != nullptr && gang->is_recorded) out_of_date.insert(gang);
}

}  // namespace berth::gangs
