#include "plugins/gangs/gang_controller.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "framework/plugin/metrics.h"
#include "framework/plugin/proposal.h"
#include "framework/plugin/records.h"
#include "plugins/gangs/group_status.h"

namespace berth::gangs {
namespace {

constexpr Duration kRewriteStatusAfter = std::chrono::seconds(5);
constexpr Duration kCheckBindingsAgainAfter = std::chrono::milliseconds(700);
constexpr int kMostHoldDoublings = 8;

// Hash sets of pointers have no stable order, and a simulation must repeat itself.
std::vector<Gang*> take_in_order(absl::flat_hash_set<Gang*>& gangs) {
  std::vector<Gang*> taken(gangs.begin(), gangs.end());
  gangs.clear();
  std::ranges::sort(taken, {}, &Gang::key);
  return taken;
}

}  // namespace

GangController::GangController(Handle& handle) : handle_(handle), index_(handle.cluster().index<GangIndex>()) {
  handle.records().on_take_over([this](bool complete) { take_over(complete); });
  handle.metrics().on_scrape([this](MetricSet& metrics) {
    std::map<std::string, double> counts = {{"waiting", 0}, {"holding_room", 0}, {"partial", 0}, {"whole", 0}};
    for (const Gang* gang : index_.all()) {
      if (gang->settings == nullptr || (gang->bound.empty() && gang->pending.empty())) continue;
      ++counts[gang == index_.holder    ? "holding_room"
               : gang->has_been_whole() ? "whole"
               : gang->bound.empty()    ? "waiting"
                                        : "partial"];
    }
    for (const auto& [state, count] : counts)
      metrics.gauge("berth_gangs", "Gangs by state.", {{"state", state}}, count);
  });
}

void GangController::on_change(const Change& change) {
  if (const auto* pod = find_ptr<Pod>(&change.object)) {
    index_.pod_changed(*pod, change.deleted, handle_);
  } else if (const Ptr<PodGroup> group = as_pod_group(&change.object)) {
    index_.group_changed(group, change.deleted);
  }
  retry_before_next_cycle();
}

void GangController::on_eviction(const Pod& victim, bool is_under_way) {
  index_.eviction_changed(victim, is_under_way);
  retry_before_next_cycle();
}

// Tasks run before cycles, and one task serves a whole batch of changes.
void GangController::retry_before_next_cycle() {
  if (index_.to_retry.empty() || std::exchange(retry_is_due_, true)) return;
  handle_.at(handle_.now(), [this] {
    retry_is_due_ = false;
    for (const Gang* gang : take_in_order(index_.to_retry)) {
      for (const auto& [uid, pod] : gang->pending) handle_.activate(uid);
    }
  });
}

// A record from an incomplete ledger may be stale, and acting on it could release a gang that has long been running.
// Such a gang is still finished first, because its bound members show that it is partial.
void GangController::take_over(bool records_are_complete) {
  std::vector<std::string> stale;
  handle_.records().for_each(GangIndex::kKeyPrefix, [&](const std::string& key, const std::string& uid) {
    Gang* gang = index_.find(key);
    if (!records_are_complete || gang == nullptr || !gang->group || gang->group->uid != uid)
      return stale.push_back(key);
    gang->is_recorded = gang->had_setback = true;
    gang->most_bound = gang->bound.size();
    gang->last_progress = handle_.now();
    index_.out_of_date.insert(gang);
    index_.to_retry.insert(gang);
  });
  for (const std::string& key : stale) handle_.records().erase(key);
  retry_before_next_cycle();
}

void GangController::reconcile() {
  if (Gang* starving = index_.take_starving_gang(handle_.now())) hold_room_for(*starving);
  if (index_.out_of_date.empty()) return;
  for (Gang* gang : take_in_order(index_.out_of_date)) {
    if (gang->is_recorded) follow_binding(*gang);
    if (gang->group) report(*gang);
    index_.erase_if_unused(*gang);
  }
  absl::erase_if(index_.promising, [&](const Gang* gang) { return gang->promised_until <= handle_.now(); });
}

// The attempt that follows makes the nominations, or releases them.
void GangController::hold_room_for(Gang& gang) {
  if (index_.holder != nullptr) index_.to_retry.insert(index_.holder);
  index_.holder = &gang;
  // Each hold starts from nothing, so one that is shorter than the running pods would never succeed.
  index_.hold_ends = handle_.now() + gang.settings->hold_room_for * (1 << std::min(gang.holds++, kMostHoldDoublings));
  index_.to_retry.insert(&gang);
  retry_before_next_cycle();
  handle_.at(index_.hold_ends, [this] {
    if (index_.holder == nullptr || handle_.now() < index_.hold_ends) return;
    index_.to_retry.insert(index_.holder);
    index_.end_hold(*index_.holder, handle_.now());
    retry_before_next_cycle();
  });
}

// Counts the unbound members that have a node, up to `enough`.
std::size_t GangController::being_bound(const Gang& gang, std::size_t enough) const {
  std::size_t count = 0;
  for (auto each = gang.pending.begin(); each != gang.pending.end() && count < enough; ++each)
    count += handle_.cluster().find_placed(each->first) != nullptr ? 1 : 0;
  return count;
}

void GangController::release_nominations(const Gang& gang) {
  Proposal proposal;
  for (const auto& [uid, pod] : gang.pending) {
    if (handle_.cluster().find_nominee(uid) != nullptr) proposal.nominations.push_back({pod, ""});
  }
  (void)handle_.apply(proposal);  // Releasing fails only on a replica that no longer leads.
}

void GangController::follow_binding(Gang& gang) {
  if (!gang.group || gang.has_been_whole() || (gang.bound.empty() && being_bound(gang, 1) == 0)) {
    handle_.records().erase(gang.key);
    gang.is_recorded = gang.had_setback = false;
    gang.problem.clear();
    if (gang.bound.empty() && !index_.lacks_room(gang)) release_nominations(gang);
  } else if ((gang.had_setback || !gang.bound.empty()) && !std::exchange(gang.timer_is_set, true)) {
    handle_.at(gang.last_progress + gang.timeout(), [this, key = gang.key] { check_timeout(key); });
  }
}

// A gang is released when no member has been bound for its time-out, and too few are bound or on their way. Bindings
// that stay in doubt get a second time-out.
void GangController::check_timeout(const std::string& key) {
  Gang* gang = index_.find(key);
  if (gang == nullptr) return;
  gang->timer_is_set = false;
  index_.out_of_date.insert(gang);
  if (!handle_.leads() || !gang->is_recorded || !gang->group || gang->bound.empty() || gang->has_been_whole()) return;
  if (!gang->evicted.empty()) gang->last_progress = handle_.now();
  if (handle_.now() < gang->last_progress + gang->timeout()) return;
  // The missing members may have finished unseen, and then the others must go on.
  if (gang->pending.empty()) return void(gang->most_bound = gang->minimum());
  const std::size_t missing = gang->minimum() - gang->bound.size();
  const bool are_on_their_way = being_bound(*gang, missing) == missing;
  if (are_on_their_way && handle_.now() < gang->last_progress + 2 * gang->timeout()) {
    gang->timer_is_set = true;
    return handle_.at(handle_.now() + kCheckBindingsAgainAfter, [this, key] { check_timeout(key); });
  }
  if (are_on_their_way && gang->problem.empty()) gang->problem = "the remaining Bindings have had no clear answer";
  warn(*gang, "GangReleased",
       fmt::format("Evicting {} bound pods, because the gang still lacks {} after {}. {}", gang->bound.size(), missing,
                   format_duration(gang->timeout()), gang->problem.empty() ? gang->message : gang->problem));
  Proposal release;
  for (const auto& [uid, pod] : gang->bound) {
    release.evictions.push_back(
        {.victim = pod, .honours_budgets = true, .reason = gang->title + " was released, since it stayed incomplete."});
  }
  std::ranges::sort(release.evictions, {}, [](const Proposal::Eviction& each) { return each.victim->name; });
  (void)handle_.apply(release);
  gang->last_progress = handle_.now();  // Evictions that are refused are repeated after another time-out.
}

void GangController::warn(const Gang& gang, std::string reason, std::string note) {
  const PodGroup& group = *gang.group;
  handle_.record_event({api_version_of(gang.api), "PodGroup", group.ns, group.name, group.uid, true, std::move(reason),
                        "Scheduling", std::move(note)});
}

void GangController::report(Gang& gang) {
  const bool is_empty = gang.pending.empty() && gang.bound.empty();
  if (gang.settings == nullptr && !(gang.is_admitted_empty && is_empty)) return;
  if (!std::exchange(gang.reported_unhonoured, true)) {
    for (const std::string& note : gang.group->spec.unhonoured) warn(gang, "FieldNotHonoured", note);
  }
  if (std::exchange(gang.reported_problem, gang.problem) != gang.problem && !gang.problem.empty())
    warn(gang, "GangIncomplete", gang.problem);
  // Writes follow changes of the gang and not of the stored status, so Berth never fights another controller over it.
  std::string state = status_patch(gang, {});
  if (state.empty() || state == gang.written_status) return;
  // A new leader does not write again what its predecessor has written for every running gang.
  if (!gang.written_status.empty() || !gang.group->has_run || !(gang.has_been_whole() || is_empty))
    write_status(gang, status_patch(gang, handle_.now()), true);
  gang.written_status = std::move(state);
}

void GangController::write_status(const Gang& gang, const std::string& patch, bool as_subresource) {
  const PodGroup& group = *gang.group;
  ApiWrite write{gang.api == Api::kKubernetes ? ApiWrite::Verb::kStrategicPatch : ApiWrite::Verb::kPatch,
                 {api_version_of(gang.api), "podgroups", group.ns, group.name, as_subresource ? "status" : ""},
                 patch,
                 group.uid};
  write.supersedes = true;
  handle_.write(std::move(write), [this, key = gang.key, as_subresource](const absl::Status& outcome) {
    Gang* gang = outcome.ok() ? nullptr : index_.find(key);
    if (gang == nullptr || !gang->group || !handle_.leads()) return;
    if (absl::IsNotFound(outcome) && as_subresource && gang->api == Api::kVolcano) {
      // Volcano's CRD has not always had a status subresource.
      write_status(*gang, status_patch(*gang, handle_.now()), false);
    } else if (absl::IsPermissionDenied(outcome) || absl::IsInvalidArgument(outcome)) {
      warn(*gang, "StatusNotWritten", std::string(outcome.message()));
    } else if (is_worth_repeating(outcome)) {
      handle_.at(handle_.now() + kRewriteStatusAfter, [this, key] {
        Gang* again = index_.find(key);
        if (again == nullptr) return;
        again->written_status = "unknown";
        index_.out_of_date.insert(again);
      });
    }
  });
}

}  // namespace berth::gangs
