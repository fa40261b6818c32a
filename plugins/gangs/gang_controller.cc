#include "plugins/gangs/gang_controller.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <utility>
#include <vector>

#include "framework/model/unserved_kind.h"
#include "framework/plugin/metrics.h"
#include "framework/plugin/proposal.h"
#include "framework/plugin/records.h"
#include "plugins/gangs/group_status.h"

namespace berth::gangs {
namespace {

constexpr Duration kRewriteStatusAfter = std::chrono::seconds(5);
constexpr Duration kCheckBindingsAgainAfter = std::chrono::milliseconds(700);
constexpr Duration kCheckShortagesEvery = std::chrono::seconds(1);
// A new leader tries to complete a gang before it releases it.
constexpr Duration kCheckShortagesAfterTakeOver = std::chrono::seconds(10);
// Before the key of a gang. The value is the time since which it has been short, a space, and its group's UID.
constexpr std::string_view kShortPrefix = "GangsShort/";

}  // namespace

GangController::GangController(Handle& handle)
    : handle_(handle), index_(handle.cluster().index<GangIndex>()), keeper_(handle, index_) {
  handle.records().on_take_over([this](bool complete) { take_over(complete); });
  handle.metrics().on_scrape([this](MetricSet& metrics) {
    std::map<std::string, double> counts = {{"waiting", 0}, {"holding_room", 0}, {"partial", 0}, {"whole", 0}};
    for (const Gang* gang : index_.all()) {
      if (gang->settings == nullptr || gang->is_lone_pod || (gang->bound.empty() && gang->pending.empty())) continue;
      ++counts[gang->keeping && gang->keeping->is_held ? "holding_room"
               : gang->has_been_whole()                ? "whole"
               : gang->bound.empty()                   ? "waiting"
                                                       : "partial"];
    }
    for (const auto& [state, count] : counts)
      metrics.gauge("berth_gangs", "Gangs by state.", {{"state", state}}, count);
    keeper_.read_metrics(metrics);
  });
}

void GangController::on_change(const Change& change) {
  if (const auto* pod = find_ptr<Pod>(&change.object)) {
    index_.pod_changed(*pod, change.deleted, handle_);
    if ((change.deleted || (*pod)->finished) && !(*pod)->node_name.empty()) {
      index_.line.note_freed_room();
      keeper_.pod_ended(**pod);
    }
  } else if (const Ptr<PodGroup> group = as_pod_group(&change.object)) {
    index_.group_changed(group, change.deleted, handle_);
  } else if (const auto* changed = object_as<PriorityClass>(&change.object)) {
    const auto look_again = [&](const Ptr<PodGroup>& stored) {
      if (stored->spec.priority_class == changed->name) index_.group_changed(stored, false, handle_);
    };
    handle_.cluster().for_each<VolcanoGroup>(look_again);
    handle_.cluster().for_each<KubernetesGroup>(look_again);
  } else if (object_as<UnservedKind>(&change.object) != nullptr) {
    index_.served_kinds_changed();
  } else {
    index_.line.note_freed_room();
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
    for (const Gang* gang : std::exchange(index_.to_retry, {})) {
      for (const auto& [uid, pod] : gang->pending) handle_.activate(uid);
    }
  });
}

// A record from an incomplete ledger may be stale. A gang without one is still finished first, and released if it stays
// short, because its bound members show that it is partial.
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
  handle_.records().for_each(kShortPrefix, [&](const std::string& key, const std::string& value) {
    Gang* gang = index_.find(key.substr(kShortPrefix.size()));
    const std::optional<Time> since = parse_time(value.substr(0, value.find(' ')));
    if (!records_are_complete || !since || gang == nullptr || !gang->group || !value.ends_with(' ' + gang->group->uid))
      return stale.push_back(key);
    gang->short_since = *since;
    gang->most_bound = std::max(gang->most_bound, gang->minimum());
    short_gangs_.insert(gang->key);
    index_.out_of_date.insert(gang);
  });
  next_shortage_check_ = handle_.now() + kCheckShortagesAfterTakeOver;
  for (const std::string& key : stale) handle_.records().erase(key);
  retry_before_next_cycle();
}

void GangController::reconcile() {
  keeper_.reconcile();
  if (Gang* next = index_.search_turns.call_next(handle_.now())) index_.to_retry.insert(next);
  retry_before_next_cycle();
  if (!index_.out_of_date.empty()) {
    for (Gang* gang : std::exchange(index_.out_of_date, {})) {
      if (gang->is_recorded) follow_binding(*gang);
      for (const PodPtr& pod : std::exchange(gang->ends.unread, {})) read_end(*gang, pod);
      follow_shortage(*gang);
      if (gang->group && !gang->is_lone_pod) report(*gang);
      index_.erase_if_unused(*gang);
    }
    std::erase_if(index_.promising, [&](const Gang* gang) { return gang->promised_until <= handle_.now(); });
  }
  if (!short_gangs_.empty() && handle_.now() >= next_shortage_check_) check_shortages();
}

void GangController::read_end(Gang& gang, const PodPtr& pod) {
  gang.ends.being_read.insert(pod->uid);
  const auto phase = std::make_shared<std::string>();
  handle_.outbox().send(ReadPhase{pod, phase}, [this, key = gang.key, pod, phase](const absl::Status& outcome) {
    const bool repeats = is_worth_repeating(outcome);
    handle_.at(handle_.now() + (repeats ? kRewriteStatusAfter : Duration()), [this, key, pod, phase, repeats] {
      Gang* same = index_.find(key);
      if (same == nullptr || same->ends.being_read.erase(pod->uid) == 0) return;
      index_.out_of_date.insert(same);
      Gang::Ends& ends = same->ends;
      if (repeats) return ends.unread.push_back(pod);
      ++(*phase == "Succeeded" ? ends.succeeded : *phase == "Failed" ? ends.failed : ends.unknown);
    });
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
  release(*gang, missing);
  gang->last_progress = handle_.now();  // Evictions that are refused are repeated after another time-out.
}

// A gang is short while it has the pods for its minimum again, and some of them run without the others. For Volcano,
// members that have succeeded count.
void GangController::follow_shortage(Gang& gang) {
  const std::size_t done = gang.api == Api::kVolcano ? gang.ends.unless_failed() : 0;
  const bool has_pods =
      gang.short_since != kNever ? !gang.pending.empty() : gang.staying() + gang.pending.size() >= gang.minimum();
  const bool is_short = gang.group && gang.settings != nullptr && !gang.is_recorded && gang.staying() != 0 &&
                        (gang.group->spec.disruption != PodGroup::Disruption::kNothing || !gang.has_run()) &&
                        gang.staying() + done < gang.minimum() && has_pods;
  if (is_short == (gang.short_since != kNever)) return;
  gang.short_since = is_short ? handle_.now() : kNever;
  const std::string key = std::string(kShortPrefix) + gang.key;
  if (is_short) {
    short_gangs_.insert(gang.key);
    handle_.records().put(key, format_time(gang.short_since) + ' ' + gang.group->uid);
  } else {
    short_gangs_.erase(gang.key);
    handle_.records().erase(key);
  }
}

// Replacements that are being bound, or wait for their victims, get a second time-out.
void GangController::check_shortages() {
  next_shortage_check_ = handle_.now() + kCheckShortagesEvery;
  for (const std::string& key : short_gangs_) {
    Gang& gang = *index_.find(key);
    if (handle_.now() < gang.short_since + gang.timeout()) continue;
    const std::size_t missing = gang.minimum() - gang.staying();
    const bool are_on_their_way = gang.wait.has_preempted || being_bound(gang, missing) == missing;
    if (are_on_their_way && handle_.now() < gang.short_since + 2 * gang.timeout()) continue;
    gang.short_since = handle_.now();
    release(gang, missing);
  }
}

void GangController::release(const Gang& gang, std::size_t missing) {
  record_event(
      handle_, gang, true, "GangReleased",
      fmt::format("Evicting {} bound pods, because the gang still lacks {} after {}. {}", gang.bound.size(), missing,
                  format_duration(gang.timeout()), gang.problem.empty() ? gang.wait.message : gang.problem));
  Proposal proposal;
  for (const auto& [uid, pod] : gang.bound) {
    proposal.evictions.push_back(
        {.victim = pod, .honours_budgets = true, .reason = gang.title + " was released, since it stayed incomplete."});
  }
  std::ranges::sort(proposal.evictions, {}, [](const Proposal::Eviction& each) { return each.victim->name; });
  (void)handle_.apply(proposal);
}

void GangController::report(Gang& gang) {
  const bool is_empty = gang.pending.empty() && gang.bound.empty();
  if (gang.settings == nullptr && !(gang.is_admitted_empty && is_empty)) return;
  if (!std::exchange(gang.reported_unhonoured, true)) {
    for (const std::string& note : gang.group->spec.unhonoured)
      record_event(handle_, gang, true, "FieldNotHonoured", note);
  }
  if (std::exchange(gang.reported_problem, gang.problem) != gang.problem && !gang.problem.empty())
    record_event(handle_, gang, true, "GangIncomplete", gang.problem);
  if (gang.api == Api::kVolcano && index_.objection_of_queue) gang.objection_of_queue = index_.objection_of_queue(gang);
  // Writes follow changes of the gang and not of the stored status, so Berth never fights another controller over it.
  std::string state = gang.ends.being_read.empty() ? status_patch(gang, {}) : "";
  if (state.empty() || state == gang.written_status) return;
  // A new leader does not write again what its predecessor has written for every running gang.
  const bool is_known = gang.group->has_run && (gang.has_been_whole() || is_empty) &&
                        gang.ends.total() == gang.group->succeeded + gang.group->failed;
  if (!gang.written_status.empty() || !is_known) write_status(gang, status_patch(gang, handle_.now()), true);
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
      record_event(handle_, *gang, true, "StatusNotWritten", std::string(outcome.message()));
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
