#include "framework/scheduler/evictions.h"

#include <absl/status/status.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <optional>
#include <set>

#include "framework/json/field.h"
#include "framework/json/json_text.h"
#include "framework/support/input_error.h"

namespace berth {
namespace {

constexpr std::string_view kEvictionPrefix = "Evictions/";
constexpr Duration kRepeatPreemptionFor = std::chrono::minutes(15);
// A budget that refuses for longer is for the proposer to think over.
constexpr Duration kRepeatEvictionFor = std::chrono::minutes(2);
constexpr Duration kFirstRepeatAfter = std::chrono::seconds(1);
constexpr int kMostRepeatDoublings = 5;
// It covers the API server's own time-out.
constexpr Duration kRequestMayLandFor = std::chrono::seconds(90);

Duration patience_with(const PlannedEviction& plan) {
  return plan.honours_budgets ? kRepeatEvictionFor : kRepeatPreemptionFor;
}

std::string record_key(const Pod& victim) { return std::string(kEvictionPrefix) + victim.uid; }

std::string encode(const PlannedEviction& plan, Time began) {
  nlohmann::json record = {{"node", plan.node},           {"honoursBudgets", plan.honours_budgets},
                           {"reason", plan.reason},       {"group", plan.group},
                           {"began", format_time(began)}, {"isDependant", plan.is_dependant}};
  if (const Pod* pod = plan.preemptor.get()) {
    record["preemptor"] = {{"namespace", pod->ns()},
                           {"name", pod->name},
                           {"uid", pod->uid},
                           {"schedulerName", pod->shape->scheduler_name}};
  }
  return json_text(record);
}

// The preemptor has only the fields that the victim's condition and event need.
std::optional<std::pair<PlannedEviction, Time>> decode(PodPtr victim, const std::string& text) try {
  simdjson::dom::parser parser;
  const Field record(parse_json(parser, text));
  PlannedEviction plan{
      {std::move(victim), nullptr, record["node"].text(), record["honoursBudgets"].boolean(), record["reason"].text()},
      record["group"].text(),
      record["isDependant"].boolean()};
  if (const Field pod = record["preemptor"]; pod.present() || !plan.honours_budgets) {
    const PodShape shape{.ns = pod["namespace"].text(), .scheduler_name = pod["schedulerName"].text()};
    plan.preemptor = std::make_shared<const Pod>(
        Pod{std::make_shared<const PodShape>(shape), pod["name"].text(), pod["uid"].required_text()});
  }
  return std::pair(std::move(plan), record["began"].time({}));
} catch (const InputError&) {
  return std::nullopt;
}

}  // namespace

Evictions::Evictions(Parts parts, RecordTable& records, BindingCycles& bindings, Hooks hooks)
    : handle_(parts.handle), queue_(parts.queue), records_(records), bindings_(bindings), hooks_(std::move(hooks)) {
  records.on_take_over([this](bool /*complete*/) { take_over(); });
}

Evictions::Entry* Evictions::find(const std::string& uid) {
  const auto found = table_.find(uid);
  return found != table_.end() ? &found->second : nullptr;
}

std::vector<std::pair<std::string, std::string>> Evictions::records_for(const EvictionPlan& plan) const {
  std::vector<std::pair<std::string, std::string>> records;
  for (const PlannedEviction& each : plan) {
    if (!records_.has_ledger() || each.done || (plan.size() == 1 && each.group.empty())) continue;
    const auto known = table_.find(each.victim->uid);
    if (known == table_.end() || known->second.stage != Stage::kAccepted)
      records.emplace_back(record_key(*each.victim), encode(each, handle_.now()));
  }
  return records;
}

Evictions::Entry* Evictions::add(const PlannedEviction& plan, Time began, Groups& groups) {
  const auto [found, is_new] = table_.try_emplace(plan.victim->uid);
  Entry& entry = found->second;
  if (plan.preemptor && handle_.cluster().find_nominee(plan.preemptor->uid) != nullptr &&
      std::ranges::count(entry.nominees, plan.preemptor->uid) == 0) {
    entry.nominees.push_back(plan.preemptor->uid);
  }
  // A preemption does not wait for a budget that is keeping the pod.
  const bool overrules = entry.plan.honours_budgets && !plan.honours_budgets && entry.stage != Stage::kAccepted;
  const bool starts = is_new || overrules || entry.stage == Stage::kGivenUp;
  WriteDone unanswered = starts ? std::move(entry.plan.done) : plan.done;
  if (unanswered)
    handle_.at(handle_.now(), [unanswered] { unanswered(absl::CancelledError("the pod is being evicted anyway")); });
  if (!starts) return nullptr;
  entry.plan = plan;
  entry.serial = ++last_serial_;
  entry.gives_up_at = began + patience_with(plan);
  entry.stage = Stage::kBusy;
  if (const auto group = groups.find(plan.group); group != groups.end()) {
    entry.group = group->second;
    plan.is_dependant ? entry.group->dependants.push_back(plan.victim->uid) : void(++entry.group->chosen);
  }
  if (is_new) hooks_.on_change(*plan.victim, true);
  return &entry;
}

void Evictions::begin(const EvictionPlan& plan, bool awaits_commit) {
  Groups groups;
  for (const PlannedEviction& each : plan) {
    if (each.is_dependant && !groups.contains(each.group)) groups[each.group] = std::make_shared<Group>();
  }
  std::vector<std::function<void()>> starts;
  for (const PlannedEviction& each : plan) {
    if (const Entry* entry = add(each, handle_.now(), groups)) starts.push_back(later(*entry, &Evictions::resume));
  }
  for (const auto& [name, group] : groups) group->has_begun = group->chosen == 0;
  for (const PlannedEviction& each : plan) {
    if (const Queue::Entry* reserved = queue_.find(each.victim->uid))
      bindings_.cancel(*reserved, each.preemptor ? "preempted by " + each.preemptor->key() : "evicted");
  }
  for (std::function<void()>& start : starts)
    awaits_commit&& records_.has_ledger() ? records_.after_commit(std::move(start)) : start();
}

// A record from an incomplete ledger may be stale, but it ends when its eviction would have been given up.
void Evictions::take_over() {
  std::vector<std::pair<PlannedEviction, Time>> unfinished;
  std::vector<std::string> over;
  Groups groups;
  records_.for_each(kEvictionPrefix, [&](const std::string& key, const std::string& value) {
    const Cluster::Placement* placed = handle_.cluster().find_placed(key.substr(kEvictionPrefix.size()));
    const auto record = placed != nullptr ? decode(placed->pod, value) : std::nullopt;
    if (!record) return over.push_back(key);
    if (unfinished.emplace_back(*record).first.is_dependant) groups[record->first.group] = std::make_shared<Group>();
  });
  for (const std::string& key : over) records_.erase(key);
  for (const auto& [plan, began] : unfinished) {
    if (const PodPtr preemptor = plan.preemptor ? handle_.find_pending(plan.preemptor->uid) : nullptr;
        preemptor && !plan.is_dependant) {
      hooks_.nominate(preemptor, plan.node);
    }
    Entry* entry = add(plan, began, groups);
    if (entry == nullptr) continue;
    // If the preemptor has gone, the room is no longer wanted.
    if (plan.preemptor) entry->nominees = {plan.preemptor->uid};
    entry->may_land_until = handle_.now() + kRequestMayLandFor;
    records_.after_commit(later(*entry, &Evictions::resume));
  }
  for (const auto& [name, group] : groups) group->has_begun = group->chosen == 0;
}

std::function<void()> Evictions::later(const Entry& entry, Step step) {
  return [this, uid = entry.plan.victim->uid, serial = entry.serial, step] {
    if (Entry* same = find(uid); same != nullptr && same->serial == serial) (this->*step)(*same);
  };
}

void Evictions::pod_changed(const std::string& uid) {
  if (Entry* entry = table_.empty() ? nullptr : find(uid)) proceed(*entry);
}

void Evictions::resume(Entry& entry) {
  if (entry.stage == Stage::kBusy) entry.stage = Stage::kReady;
  proceed(entry);
}

void Evictions::proceed(Entry& entry) {
  const Cluster::Placement* placed = handle_.cluster().find_placed(entry.plan.victim->uid);
  if (placed == nullptr) {
    accept(entry, absl::NotFoundError("the pod is gone"));
    return erase(entry);
  }
  if (entry.stage != Stage::kReady) return;
  const PodPtr& pod = placed->pod;
  // A preemptor knows its victims by their condition, so one that is ending anyway is still given that.
  if (pod->terminating && (pod->preempted || entry.plan.honours_budgets))
    return accept(entry, absl::NotFoundError("the pod is ending"));
  if (entry.plan.is_dependant && !entry.group->has_begun) return;
  if (handle_.now() >= entry.gives_up_at) return give_up(entry, absl::CancelledError("it has taken too long"));
  if (!is_wanted(entry)) return give_up(entry, absl::CancelledError("its room was lost"));
  if (pod->node_name.empty()) return handle_.at(entry.gives_up_at, later(entry, &Evictions::proceed));
  handle_.leads() ? send(entry, pod) : back_off(entry);
}

bool Evictions::must_finish(const Entry& entry) const {
  return entry.group && (entry.group->has_begun || entry.may_land_until > handle_.now());
}

bool Evictions::is_wanted(const Entry& entry) const {
  return must_finish(entry) || entry.nominees.empty() ||
         std::ranges::any_of(entry.nominees,
                             [&](const std::string& uid) { return handle_.cluster().find_nominee(uid) != nullptr; });
}

void Evictions::send(Entry& entry, PodPtr victim) {
  entry.stage = Stage::kBusy;
  const PlannedEviction& plan = entry.plan;
  Write write = plan.honours_budgets ? Write(RequestEviction{std::move(victim)})
                                     : EvictPod{std::move(victim), plan.preemptor, plan.node, plan.reason};
  // The answer may come after the pod has been seen to go, and the proposer and the event still need it.
  handle_.outbox().send(std::move(write), [this, plan = plan, serial = entry.serial](const absl::Status& outcome) {
    const Pod& pod = *plan.victim;
    if (outcome.ok() && plan.honours_budgets && !plan.reason.empty())
      handle_.record_event({"v1", "Pod", pod.ns(), pod.name, pod.uid, false, "Evicted", "Evicting", plan.reason});
    if (Entry* same = find(pod.uid); same != nullptr && same->serial == serial) answered(*same, outcome);
    if (plan.done) plan.done(outcome);
  });
  if (std::exchange(entry.plan.done, nullptr)) entry.gives_up_at = {};
}

void Evictions::answered(Entry& entry, const absl::Status& outcome) {
  if (outcome.ok() || absl::IsNotFound(outcome)) return accept(entry, outcome);
  const bool is_refused = !is_worth_repeating(outcome);
  if (!is_refused && !absl::IsAborted(outcome) && !absl::IsResourceExhausted(outcome))
    entry.may_land_until = handle_.now() + kRequestMayLandFor;
  if (handle_.now() >= entry.gives_up_at || (is_refused && !must_finish(entry))) return give_up(entry, outcome);
  back_off(entry);
}

void Evictions::back_off(Entry& entry) {
  entry.stage = Stage::kBusy;
  const Duration wait = kFirstRepeatAfter * (1 << std::min(entry.failures++, kMostRepeatDoublings));
  handle_.at(handle_.now() + wait, later(entry, &Evictions::resume));
}

void Evictions::accept(Entry& entry, const absl::Status& outcome) {
  settle(entry, Stage::kAccepted, outcome);
  records_.erase(record_key(*entry.plan.victim));
  const std::shared_ptr<Group> group = std::move(entry.group);
  if (!group || entry.plan.is_dependant || std::exchange(group->has_begun, true)) return;
  for (const std::string& uid : group->dependants) {
    Entry* dependant = find(uid);
    if (dependant == nullptr || dependant->group != group) continue;
    dependant->gives_up_at = handle_.now() + patience_with(dependant->plan);
    proceed(*dependant);
  }
}

void Evictions::give_up(Entry& entry, const absl::Status& why) {
  settle(entry, Stage::kGivenUp, why);
  const std::shared_ptr<Group> group = std::move(entry.group);
  const bool was_last = group && !entry.plan.is_dependant && --group->chosen == 0 && !group->has_begun;
  entry.may_land_until > handle_.now() ? handle_.at(entry.may_land_until, later(entry, &Evictions::erase))
                                       : erase(entry);
  if (!was_last) return;
  for (const std::string& uid : group->dependants) {
    Entry* dependant = find(uid);
    if (dependant == nullptr || dependant->group != group) continue;
    dependant->may_land_until = {};
    give_up(*dependant, why);
  }
}

void Evictions::settle(Entry& entry, Stage stage, const absl::Status& outcome) {
  entry.stage = stage;
  if (WriteDone done = std::exchange(entry.plan.done, nullptr))
    handle_.at(handle_.now(), [done = std::move(done), outcome] { done(outcome); });
}

void Evictions::erase(Entry& entry) {
  const PodPtr victim = entry.plan.victim;
  // If the pod stays, no event will wake those that counted on its room.
  if (const Cluster::Placement* stays = handle_.cluster().find_placed(victim->uid)) {
    std::set<std::string> waiting(entry.nominees.begin(), entry.nominees.end());
    for (const Pod* nominee : handle_.cluster().node(stays->node).nominees) waiting.insert(nominee->uid);
    for (const std::string& uid : waiting) {
      Queue::Entry* pod = queue_.find(uid);
      if (pod != nullptr && Queue::is_waiting(*pod) && Queue::may_be_taken(*pod)) queue_.back_off(*pod, handle_.now());
    }
  }
  records_.erase(record_key(*victim));
  table_.erase(victim->uid);
  hooks_.on_change(*victim, false);
}

}  // namespace berth
