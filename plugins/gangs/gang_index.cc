#include "plugins/gangs/gang_index.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "framework/profile/profile.h"

namespace berth::gangs {
namespace {

std::string key_of(Api api, const std::string& ns, std::string_view name) {
  const std::string_view api_name = api == Api::kCoscheduling ? "coscheduling/"
                                    : api == Api::kVolcano    ? "volcano/"
                                                              : "kubernetes/";
  std::string key;
  key.reserve(GangIndex::kKeyPrefix.size() + api_name.size() + ns.size() + 1 + name.size());
  key.append(GangIndex::kKeyPrefix).append(api_name).append(ns).append("/").append(name);
  return key;
}

}  // namespace

Duration Gang::timeout() const {
  const Duration fallback = settings != nullptr ? settings->timeout : GangSettings().timeout;
  return group ? group->spec.timeout.value_or(fallback) : fallback;
}

Gang* GangIndex::find(const Pod& pod) {
  const std::optional<GroupName> named = gangs_.empty() ? std::nullopt : group_named_by(pod);
  return named ? find(key_of(named->api, pod.ns(), named->name)) : nullptr;
}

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

void GangIndex::remove_member(Gang& gang, const std::string& uid) {
  if (const auto member = gang.bound.extract(uid)) {
    gang.started -= member.mapped()->started != kNever ? 1 : 0;
    gang.evicted.erase(uid);
    if (gang.staying() == 0) gang.most_bound = gang.ever_bound = 0;
  }
  gang.pending.erase(uid);
  gang_by_member_.erase(uid);
  gang.had_setback |= gang.is_recorded;
  out_of_date.insert(&gang);
  if (!gang.pending.empty()) to_retry.insert(&gang);
  erase_if_unused(gang);
}

void GangIndex::pod_changed(const PodPtr& pod, bool deleted, const Handle& handle) {
  const bool is_ending = deleted || pod->finished || pod->terminating;
  const std::optional<GroupName> named = is_ending ? std::nullopt : group_named_by(*pod);
  if (!named && gang_by_member_.empty()) return;
  Gang* gang = named ? &gang_for(named->api, pod->ns(), named->name) : nullptr;
  const auto former = gang_by_member_.find(pod->uid);
  const bool stays = former != gang_by_member_.end() && former->second == gang;
  if (former != gang_by_member_.end() && !stays) remove_member(*former->second, pod->uid);
  if (gang == nullptr) return;
  if (!stays) gang_by_member_[pod->uid] = gang;
  out_of_date.insert(gang);
  if (const Profile* profile = gang->settings == nullptr ? handle.profile_for(*pod) : nullptr) {
    if (const auto found = settings_.find(profile->name()); found != settings_.end()) gang->settings = &found->second;
  }

  if (pod->node_name.empty()) {
    if (gang->bound.contains(pod->uid)) return;  // An older version.
    gang->pending[pod->uid] = pod;
    if (gang->is_recorded && pod->pending && pod->pending->reason == "SchedulerError" && gang->problem.empty())
      gang->problem = "pod " + pod->name + " cannot be bound: " + pod->pending->message;
    return;
  }
  gang->pending.erase(pod->uid);
  const PodPtr before = std::exchange(gang->bound[pod->uid], pod);
  gang->started = gang->started + (pod->started != kNever ? 1 : 0) - (before && before->started != kNever ? 1 : 0);
  if (before) return;
  if (handle.is_being_evicted(pod->uid)) return void(gang->evicted.insert(pod->uid));
  gang->most_bound = std::max(gang->most_bound, gang->staying());
  // A quick member may finish before the last one is bound.
  if (++gang->ever_bound >= gang->minimum() && gang->pending.empty())
    gang->most_bound = std::max(gang->most_bound, gang->minimum());
  gang->last_progress = handle.now();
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
      if (placed == nullptr || handle.is_being_evicted(uid)) continue;
      survivors.pods.push_back(placed->pod.get());
      ++survivors.by_task[task_of(*placed->pod)];
    }
  }
  // Hash tables have no stable order, and a simulation must repeat itself.
  std::ranges::sort(survivors.pods, {}, &Pod::name);
  return survivors;
}

void GangIndex::group_changed(const Ptr<PodGroup>& group, bool deleted) {
  Gang& gang = gang_for(group->api, group->ns, group->name);
  const Ptr<PodGroup> before = std::exchange(gang.group, deleted ? nullptr : group);
  out_of_date.insert(&gang);
  if (deleted || !before || before->uid != group->uid) {
    gang.written_status.clear();
    // Finished pods are not watched, so after a restart only the status shows that the gang has been whole.
    if (!deleted && group->has_run) gang.most_bound = std::max(gang.most_bound, group->spec.min_member);
  } else if (before->spec == group->spec && before->unreadable == group->unreadable) {
    return;
  }
  gang.reported_unhonoured = false;
  gang.message_stands_until = {};
  if (!gang.pending.empty()) to_retry.insert(&gang);
  const auto admits = [](const auto& each) { return each.second.admits_empty_volcano_groups; };
  if (gang.api == Api::kVolcano && gang.settings == nullptr && gang.pending.empty() && gang.bound.empty())
    gang.is_admitted_empty = std::ranges::any_of(settings_, admits);
  erase_if_unused(gang);
}

void GangIndex::erase_if_unused(Gang& gang) {
  if (!gang.pending.empty()) return;
  set_lacks_room(gang, false);
  if (gang.group || !gang.bound.empty() || gang.is_recorded) return;
  for (auto* set : {&out_of_date, &to_retry, &promising}) set->erase(&gang);
  gangs_.erase(gangs_.find(gang.key));
}

void GangIndex::set_lacks_room(Gang& gang, bool lacks) {
  if (lacks) return void(lacking_room_.insert(&gang));
  lacking_room_.erase(&gang);
  gang.may_hold_room_at = kNever;
  gang.holds = 0;
  if (holder == &gang) holder = nullptr;
}

// This is how a member's failed Binding shows.
void GangIndex::nominee_added(const Pod& pod, const NodeInfo& /*node*/) {
  if (Gang* gang = find(pod); gang != nullptr && gang->is_recorded) out_of_date.insert(gang);
}

void GangIndex::pod_replaced(const Pod& before, const Pod& after, const NodeInfo& /*node*/) {
  if (!lacking_room_.empty() && before.node_name.empty() && !after.node_name.empty())
    lowest_priority_bound_ = std::min(lowest_priority_bound_.value_or(after.priority()), after.priority());
}

Gang* GangIndex::take_starving_gang(Time now) {
  const std::optional<std::int32_t> overtaker = std::exchange(lowest_priority_bound_, std::nullopt);
  if (!overtaker) return nullptr;
  Gang* first = nullptr;
  for (Gang* gang : lacking_room_) {
    if (gang->may_hold_room_at > now || gang->priority < *overtaker) continue;
    if (first == nullptr || std::tie(first->priority, gang->may_hold_room_at, gang->key) <
                                std::tie(gang->priority, first->may_hold_room_at, first->key)) {
      first = gang;
    }
  }
  return first != nullptr && (holder == nullptr || holder->priority < first->priority) ? first : nullptr;
}

void GangIndex::end_hold(Gang& gang, Time now) {
  if (holder != &gang) return;
  holder = nullptr;
  gang.may_hold_room_at = now + gang.settings->hold_room_after;
}

}  // namespace berth::gangs
