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

struct Recorded {
  PlannedEviction plan;
  Time began{};
  bool group_has_begun = false;
};

std::string encode(const PlannedEviction& plan, Time began, bool group_has_begun) {
  nlohmann::json record = {{"node", plan.node},
                           {"honoursBudgets", plan.honours_budgets},
                           {"reason", plan.reason},
                           {"group", plan.group},
                           {"began", format_time(began)},
                           {"isDependant", plan.is_dependant},
                           {"breaksGroup", plan.breaks_group},
                           {"groupHasBegun", group_has_begun}};
  if (const Pod* pod = plan.preemptor.get()) {
    record["preemptor"] = {{"namespace", pod->ns()},
                           {"name", pod->name},
                           {"uid", pod->uid},
                           {"schedulerName", pod->shape->scheduler_name}};
  }
  return json_text(record);
}

// The preemptor has only the fields that the victim's condition and event need.
std::optional<Recorded> decode(PodPtr victim, const std::string& text) try {
  simdjson::dom::parser parser;
  const Field record(parse_json(parser, text));
  PlannedEviction plan{
      {std::move(victim), nullptr, record["node"].text(), record["honoursBudgets"].boolean(), record["reason"].text()},
      record["group"].text(),
      record["isDependant"].boolean(),
      record["breaksGroup"].boolean()};
  if (const Field pod = record["preemptor"]; pod.present() || !plan.honours_budgets) {
    const PodShape shape{.ns = pod["namespace"].text(), .scheduler_name = pod["schedulerName"].text()};
    plan.preemptor = std::make_shared<const Pod>(
        Pod{std::make_shared<const PodShape>(shape), pod["name"].text(), pod["uid"].required_text()});
  }
  return Recorded{std::move(plan), record["began"].time({}), record["groupHasBegun"].boolean()};
} catch (const InputError&) {
  return std::nullopt;
}

}  // namespace

Evictions::Evictions(Parts parts, RecordTable& records, BindingCycles& bindings, Hooks hooks)
    : handle_(parts.handle), queue_(parts.queue), records_(records), bindings_(bindings), hooks_(std::move(hooks)) {
  records.on_take_over([this](bool is_complete) { take_over(is_complete); });
}

Evictions::Entry* Evictions::find(const std::string& uid) {
  const auto found = table_.find(uid);
  return found != table_.end() ? &found->second : nullptr;
}

bool Evictions::is_sure(std::string_view uid) const {
  const auto found = table_.find(uid);
  if (found == table_.end()) return false;
  const Entry& entry = found->second;
  return entry.stage == Stage::kAccepted || (entry.stage != Stage::kGivenUp && !entry.plan.honours_budgets);
}

std::vector<std::pair<std::string, std::string>> Evictions::records_for(const EvictionPlan& plan) const {
  std::vector<std::pair<std::string, std::string>> records;
  for (const PlannedEviction& each : plan) {
    const bool needs_record = each.breaks_group || (!each.done && (plan.size() > 1 || !each.group.empty()));
    if (!records_.has_ledger() || !needs_record) continue;
    const auto known = table_.find(each.victim->uid);
    if (known == table_.end() || known->second.stage != Stage::kAccepted)
      records.emplace_back(record_key(*each.victim), encode(each, handle_.now(), false));
  }
  return records;
}

Evictions::Entry* Evictions::add(const PlannedEviction& plan, Time began) {
  const auto [found, is_new] = table_.try_emplace(plan.victim->uid);
  Entry& entry = found->second;
  if (plan.preemptor && handle_.cluster().find_nominee(plan.preemptor->uid) != nullptr &&
      std::ranges::count(entry.nominees, plan.preemptor->uid) == 0) {
    entry.nominees.push_back(plan.preemptor->uid);
  }
  // A preemption does not wait for a budget that is keeping the pod.
  const bool overrules = entry.plan.honours_budgets && !plan.honours_budgets && entry.stage != Stage::kAccepted;
  // Otherwise it would go on waiting for the victim that it depended on.
  const bool is_now_chosen =
      entry.plan.is_dependant && !plan.is_dependant && entry.stage != Stage::kAccepted && !must_finish(entry);
  const bool starts = is_new || overrules || is_now_chosen || entry.stage == Stage::kGivenUp;
  WriteDone unanswered = starts ? std::exchange(entry.plan.done, nullptr) : plan.done;
  if (unanswered)
    handle_.at(handle_.now(), [unanswered] { unanswered(absl::CancelledError("the pod is being evicted anyway")); });
  // Its new dependants wait for it, though its own request goes on as it was.
  if (!starts && entry.stage != Stage::kAccepted && entry.group.empty() && plan.breaks_group && !plan.is_dependant)
    groups_[entry.group = plan.group].chosen.insert(plan.victim->uid);
  if (!starts) return nullptr;
  entry.plan = plan;
  entry.serial = ++last_serial_;
  entry.gives_up_at = began + patience_with(plan);
  entry.stage = Stage::kBusy;
  if (entry.group.empty() && plan.breaks_group) entry.group = plan.group;
  if (!entry.group.empty()) {
    Group& group = groups_[entry.group];
    (plan.is_dependant ? group.chosen : group.dependants).erase(plan.victim->uid);
    (plan.is_dependant ? group.dependants : group.chosen).insert(plan.victim->uid);
  }
  hooks_.on_change(*plan.victim, true);
  return &entry;
}

void Evictions::begin(const EvictionPlan& plan, bool awaits_commit) {
  std::vector<std::function<void()>> starts;
  for (const PlannedEviction& each : plan) {
    if (const Entry* entry = add(each, handle_.now())) starts.push_back(later(*entry, &Evictions::resume));
  }
  // A chosen victim whose eviction was under way already may be in no group here.
  for (auto& [name, group] : groups_) group.has_begun |= group.chosen.empty();
  for (const PlannedEviction& each : plan)
    bindings_.cancel(each.victim->uid, each.preemptor ? "preempted by " + each.preemptor->key() : "evicted");
  const bool waits = awaits_commit && records_.has_ledger();
  for (std::function<void()>& start : starts) waits ? records_.after_commit(std::move(start)) : start();
}

// A record from an incomplete ledger may be stale, so it ends when its eviction would have been given up.
void Evictions::take_over(bool is_complete) {
  std::vector<Recorded> unfinished;
  std::vector<std::string> over;
  std::set<std::string> begun;
  records_.for_each(kEvictionPrefix, [&](const std::string& key, const std::string& value) {
    const Cluster::Placement* placed = handle_.cluster().find_placed(key.substr(kEvictionPrefix.size()));
    std::optional<Recorded> record = decode(placed != nullptr ? placed->pod : nullptr, value);
    if (!record) return over.push_back(key);
    const bool is_leaving = placed == nullptr || placed->pod->terminating;
    if (record->plan.breaks_group && (record->group_has_begun || (is_leaving && !record->plan.is_dependant)))
      begun.insert(record->plan.group);
    placed != nullptr ? unfinished.push_back(std::move(*record)) : over.push_back(key);
  });
  for (const std::string& key : over) records_.erase(key);
  for (const Recorded& record : unfinished) {
    const PlannedEviction& plan = record.plan;
    if (const PodPtr preemptor = plan.preemptor ? handle_.find_pending(plan.preemptor->uid) : nullptr;
        preemptor && !plan.is_dependant) {
      hooks_.nominate(preemptor, plan.node);
    }
    const bool has_begun = plan.breaks_group && begun.contains(plan.group);
    const Time began = has_begun && is_complete ? handle_.now() : record.began;
    Entry* entry = add(plan, began);
    if (entry == nullptr) continue;
    if (has_begun) {
      groups_[entry->group].has_begun = true;
      records_.put(record_key(*plan.victim), encode(plan, began, true));
    }
    // If the preemptor has gone, the room is no longer wanted.
    if (plan.preemptor) entry->nominees = {plan.preemptor->uid};
    entry->may_land_until = handle_.now() + kRequestMayLandFor;
    records_.after_commit(later(*entry, &Evictions::resume));
  }
  for (auto& [name, group] : groups_) group.has_begun |= group.chosen.empty();
}

std::function<void()> Evictions::later(const Entry& entry, Step step) {
  return [this, uid = entry.plan.victim->uid, serial = entry.serial, step] {
    if (Entry* same = find(uid); same != nullptr && same->serial == serial) (this->*step)(*same);
  };
}

void Evictions::pod_changed(const std::string& uid) {
  if (Entry* entry = find(uid)) proceed(*entry);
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
  const PodPtr& pod = placed->pod;
  if (entry.stage == Stage::kGivenUp && pod->terminating) return accept(entry, absl::OkStatus());
  if (entry.stage != Stage::kReady) return;
  // A preemptor knows its victims by their condition, so one that is ending anyway is still given that.
  if (pod->terminating && (pod->preempted || entry.plan.honours_budgets))
    return accept(entry, absl::NotFoundError("the pod is ending"));
  if (entry.plan.is_dependant && !must_finish(entry)) return;
  if (handle_.now() >= entry.gives_up_at) return give_up(entry, absl::CancelledError("it has taken too long"));
  if (!is_wanted(entry)) return give_up(entry, absl::CancelledError("its room was lost"));
  if (pod->node_name.empty()) return handle_.at(entry.gives_up_at, later(entry, &Evictions::proceed));
  handle_.leads() ? send(entry, pod) : back_off(entry);
}

bool Evictions::must_finish(const Entry& entry) const {
  return !entry.group.empty() && groups_.at(entry.group).has_begun;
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
  const std::string group = entry.group;
  const bool begins = !group.empty() && !entry.plan.is_dependant && !std::exchange(groups_.at(group).has_begun, true);
  leave_group(entry);
  if (begins && groups_.contains(group)) begin_group(group);
}

void Evictions::begin_group(const std::string& name) {
  const Group group = groups_.at(name);
  for (const std::set<std::string>* uids : {&group.chosen, &group.dependants}) {
    for (const std::string& uid : *uids) {
      Entry* member = find(uid);
      if (member == nullptr || member->group != name) continue;
      if (records_.has_ledger())
        records_.put(record_key(*member->plan.victim), encode(member->plan, handle_.now(), true));
      member->gives_up_at = handle_.now() + patience_with(member->plan);
      if (member->stage == Stage::kGivenUp) member->stage = Stage::kReady;
      proceed(*member);
    }
  }
}

// If the last of the chosen leaves a group that has not begun, its dependants stay.
void Evictions::leave_group(Entry& entry) {
  const auto found = groups_.find(std::exchange(entry.group, {}));
  if (found == groups_.end()) return;
  Group& group = found->second;
  group.chosen.erase(entry.plan.victim->uid);
  group.dependants.erase(entry.plan.victim->uid);
  if (!group.chosen.empty() || (group.has_begun && !group.dependants.empty())) return;
  const std::set<std::string> spared = std::move(group.dependants);
  groups_.erase(found);
  for (const std::string& uid : spared) erase(table_.at(uid));
}

// While a request may still land, the victim stays in its group, which is then finished after all.
void Evictions::give_up(Entry& entry, const absl::Status& why) {
  settle(entry, Stage::kGivenUp, why);
  entry.may_land_until > handle_.now() ? handle_.at(entry.may_land_until, later(entry, &Evictions::expire))
                                       : erase(entry);
}

void Evictions::expire(Entry& entry) {
  if (entry.stage == Stage::kGivenUp && entry.may_land_until <= handle_.now()) erase(entry);
}

void Evictions::settle(Entry& entry, Stage stage, const absl::Status& outcome) {
  entry.stage = stage;
  hooks_.on_change(*entry.plan.victim, true);
  if (WriteDone done = std::exchange(entry.plan.done, nullptr))
    handle_.at(handle_.now(), [done = std::move(done), outcome] { done(outcome); });
}

void Evictions::erase(Entry& entry) {
  leave_group(entry);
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
