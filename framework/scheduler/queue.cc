#include "framework/scheduler/queue.h"

#include <algorithm>

#include "framework/plugin/group.h"
#include "framework/support/check.h"

namespace berth {
namespace {

std::string_view name_of(const ClusterEvent& event) {
  if (event.is(kNodeAdded)) return "NodeAdd";
  if (event.is(kNodeRemoved)) return "NodeDelete";
  if (event.is(kNodeLabelsChanged | kNodeTaintsChanged | kNodeAllocatableChanged | kNodeAnnotationsChanged)) {
    return "NodeUpdate";
  }
  if (event.is(kPodRemoved)) return "AssignedPodDelete";
  if (event.is(kPodPlaced)) return "AssignedPodAdd";
  if (event.is(kPodLabelsChanged | kPodRequestsChanged | kPodTerminating)) return "AssignedPodUpdate";
  return event.name;
}

Queue::Entry* first_of(const Queue::Ordered& line) { return line.empty() ? nullptr : *line.begin(); }

// Fails if the entry's time has changed while it was in the table.
void remove_from(auto& timetable, Queue::Entry& entry) {
  const bool was_there = timetable.erase(&entry) == 1;
  BERTH_CHECK(was_there);
}

}  // namespace

bool Queue::ByOrder::operator()(const Entry* a, const Entry* b) const {
  if (a->goes_first != b->goes_first) return a->goes_first;
  return sort->goes_before(*a, *b) || (a->arrival < b->arrival && !sort->goes_before(*b, *a));
}

Queue::Queue(const QueueSortPlugin& sort, Timing timing, OnQueued on_queued, LaneSource* lane_source)
    : timing_(timing),
      on_queued_(std::move(on_queued)),
      active_(ByOrder{&sort}),
      lane_source_(lane_source),
      heads_(ByRank{{&sort}}),
      lendable_(ByOrder{&sort}) {}

Queue::Entry* Queue::find(std::string_view uid) const {
  const auto found = entries_.find(uid);
  return found != entries_.end() ? found->second.get() : nullptr;
}

Queue::Entry& Queue::add(PodPtr pod, const Profile& profile) {
  auto owned = std::make_unique<Entry>();
  Entry& entry = *owned;
  entry.pod = std::move(pod);
  entry.profile = &profile;
  entry.arrival = ++arrivals_;
  const bool is_new = entries_.try_emplace(entry.pod->uid, std::move(owned)).second;
  BERTH_CHECK(is_new);
  activate(entry, "UnschedulablePodAdd");
  return entry;
}

void Queue::update(Entry& entry, PodPtr pod) {
  const Pod& old = *entry.pod;
  BERTH_CHECK(old.uid == pod->uid);
  const bool differs = !has_same_shape(old, *pod) || old.scheduling_gates != pod->scheduling_gates ||
                       old.fields != pod->fields || entry.profile->annotations_may_help(entry.rejecters, old, *pod);
  const Place place = entry.place;
  const Time due = entry.due;
  if (place != Place::kSuspended) leave(entry);
  entry.pod = std::move(pod);
  if (place == Place::kOut || place == Place::kSuspended) return;
  if (place == Place::kParked && !differs) return wait_for_events(entry, place, due);
  if (place == Place::kBackoff || place == Place::kErrorBackoff) {
    entry.place = place;
    (place == Place::kBackoff ? backoff_ : error_backoff_).insert(&entry);
    return;
  }
  activate(entry, differs ? "UnschedulablePodUpdate" : "");
}

void Queue::erase(Entry& entry) {
  leave(entry);
  entries_.erase(entries_.find(entry.pod->uid));
}

Queue::WaitersKey Queue::key_of(const Entry& entry) {
  const PodShape& shape = *entry.pod->shape;
  const bool shared = shape.volumes.empty() && entry.pod->fields.empty() && entry.place != Place::kGated;
  return {shared ? static_cast<const void*>(&shape) : &entry, wakers_of(entry), entry.despite_evictions};
}

PluginMask Queue::wakers_of(const Entry& entry) {
  return entry.rejecters != 0 ? entry.rejecters | entry.hidden_rejecters | entry.despite_evictions.value_or(0) : 0;
}

bool Queue::may_help(const Waiters& waiters, const ClusterEvent& event) {
  const Entry& entry = **waiters.entries.begin();
  const Pod& pod = *entry.pod;
  PluginMask concerned = 0;
  for (const auto& [plugin, events] : waiters.events_by_plugin) concerned |= event.is(events) ? plugin : 0;
  if (entry.despite_evictions && event.types == kPodRemoved && event.old_value<Pod>()->priority() < pod.priority()) {
    concerned = waiters.events_by_plugin.empty() ? *entry.despite_evictions : concerned & *entry.despite_evictions;
    if (concerned == 0) return false;
  }
  // A group's plugin knows which nodes the group can use, so it answers for the filters that read one node.
  for (const Enabled<GroupPlugin>& group : entry.profile->points().group) {
    if ((concerned & group.bit) == 0) continue;
    if (entry.profile->may_help(group.bit, pod, event)) return true;
    concerned &= ~group.bit;
    if (event.is(kObjectChanged)) continue;
    for (const auto& filter : entry.profile->points().filter)
      concerned &= filter->reads() <= Reads::kNodeAndPods ? ~filter.bit : ~PluginMask{0};
  }
  return (concerned != 0 || waiters.events_by_plugin.empty()) && entry.profile->may_help(concerned, pod, event);
}

Lane Queue::lane_of(const Entry& entry) const {
  return lane_source_ != nullptr ? lane_source_->lane_of(*entry.pod) : kNoLane;
}

template <class Edit>
void Queue::edit_lane(Lane number, Edit&& edit) {
  while (lanes_.size() <= number) lanes_.push_back({Ordered(active_.key_comp())});
  LaneState& lane = lanes_[number];
  if (!lane.pods.empty()) heads_.erase({lane.rank, *lane.pods.begin()});
  edit(lane);
  if (!lane.pods.empty()) heads_.emplace(lane.rank, *lane.pods.begin());
}

void Queue::follow_lanes() {
  if (lane_source_ == nullptr) return;
  const auto [ranks, moves_pods] = lane_source_->take_changes();
  for (const auto& each : ranks) edit_lane(each.first, [&](LaneState& lane) { lane.rank = each.second; });
  if (!moves_pods) return;
  // Pods are listed by name, so those in lanes swap their turns to go by age.
  std::vector<Entry*> in_lanes;
  std::vector<std::uint64_t> turns;
  for (const auto& [uid, entry] : entries_) {
    if (entry->place != Place::kActive && entry->place != Place::kLendable) continue;
    if (lane_of(*take(entry.get())) == kNoLane) {
      make_active(*entry, "");
    } else {
      turns.push_back(in_lanes.emplace_back(entry.get())->arrival);
    }
  }
  std::ranges::sort(turns);
  std::ranges::sort(in_lanes, {}, [](const Entry* each) { return std::pair(each->pod->created, each->arrival); });
  for (std::size_t i = 0; i < turns.size(); ++i) {
    in_lanes[i]->arrival = turns[i];
    make_active(*in_lanes[i], "");
  }
}

// Otherwise room would go to whichever lane's back-off happened to be over.
void Queue::activate_first_of_each_lane(std::vector<Entry*>& woken, std::string_view event) {
  std::map<Lane, Entry**> firsts;
  for (Entry*& entry : woken) {
    const Lane lane = lane_of(*entry);
    if (lane == kNoLane) continue;
    Entry**& first = firsts[lane];
    if (first == nullptr || active_.key_comp()(entry, *first)) first = &entry;
  }
  for (const auto& [lane, first] : firsts) activate(*std::exchange(*first, nullptr), event);
  std::erase(woken, nullptr);
}

std::vector<const Queue::Entry*> Queue::upcoming(std::size_t most) const {
  std::vector<const Entry*> entries;
  for (auto each = active_.begin(); each != active_.end() && entries.size() < most; ++each) entries.push_back(*each);
  for (auto each = heads_.begin(); each != heads_.end() && entries.size() < most; ++each)
    entries.push_back(each->second);
  return entries;
}

void Queue::leave(Entry& entry) {
  switch (entry.place) {
    case Place::kOut:
      break;
    case Place::kActive:
      if (entry.lane == kNoLane) {
        active_.erase(entry.position);
      } else {
        edit_lane(entry.lane, [&](LaneState& lane) { lane.pods.erase(entry.position); });
      }
      break;
    case Place::kLendable:
      lendable_.erase(entry.position);
      break;
    case Place::kSuspended:
      BERTH_CHECK(lines_.at(entry.awaited).suspended == &entry);
      lines_.at(entry.awaited).suspended = nullptr;
      break;
    case Place::kInLine:
      lines_.at(entry.awaited).waiting.erase(entry.position);
      break;
    case Place::kBackoff:
      remove_from(backoff_, entry);
      break;
    case Place::kErrorBackoff:
      remove_from(error_backoff_, entry);
      break;
    case Place::kGated:
      BERTH_CHECK(gated_ > 0);
      --gated_;
      [[fallthrough]];
    case Place::kParked: {
      remove_from(parked_, entry);
      const auto waiters = waiters_.find(key_of(entry));
      BERTH_CHECK(waiters != waiters_.end());
      waiters->second.entries.erase(&entry);
      if (!waiters->second.entries.empty()) break;
      unfile(waiters->second);
      waiters_.erase(waiters);
    }
  }
  entry.place = Place::kOut;
}

Queue::Entry* Queue::take(Entry* entry) {
  leave(*entry);
  return entry;
}

Queue::Entry* Queue::next() const {
  Entry* first = first_of(active_);
  if (!heads_.empty() && (first == nullptr || active_.key_comp()(heads_.begin()->second, first)))
    first = heads_.begin()->second;
  for (const auto& [key, line] : lines_) {
    if (line.unanswered) continue;
    if (line.suspended != nullptr) return line.suspended;
    Entry* waiting = first_of(line.waiting);
    if (waiting != nullptr && (first == nullptr || active_.key_comp()(waiting, first))) first = waiting;
  }
  return first != nullptr || backoff_.empty() ? first : *backoff_.begin();
}

Queue::Entry* Queue::pop() {
  follow_lanes();
  Entry* entry = next();
  if (entry != nullptr && entry->place == Place::kBackoff && lane_of(*entry) != kNoLane) {
    // An idle scheduler cuts back-offs short, and the lanes' order holds among those pods too.
    for (Entry* each : std::vector(backoff_.begin(), backoff_.end())) {
      if (lane_of(*each) != kNoLane) make_active(*take(each), "");
    }
    entry = next();
  }
  return entry != nullptr ? take(entry) : nullptr;
}

void Queue::suspend(Entry& entry, WaitKey key) {
  BERTH_CHECK(entry.place == Place::kOut);
  Line& line = lines_.try_emplace(key, active_.key_comp()).first->second;
  entry.awaited = key;
  if (is_waited_for(key)) {
    entry.place = Place::kInLine;
    entry.position = line.waiting.insert(&entry);
  } else {
    entry.place = Place::kSuspended;
    line.suspended = &entry;
    line.unanswered = true;
  }
}

void Queue::resume(WaitKey key) {
  if (const auto line = lines_.find(key); line != lines_.end()) line->second.unanswered = false;
}

bool Queue::is_waited_for(WaitKey key) const {
  const auto line = lines_.find(key);
  return line != lines_.end() && (line->second.unanswered || line->second.suspended != nullptr);
}

Queue::Entry* Queue::pop_lendable() {
  follow_lanes();
  Entry* entry = first_of(lendable_);
  return entry != nullptr ? take(entry) : nullptr;
}

void Queue::make_active(Entry& entry, std::string_view event) {
  BERTH_CHECK(entry.place == Place::kOut);
  entry.goes_first = std::ranges::any_of(
      entry.profile->points().group, [&](const Enabled<GroupPlugin>& each) { return each->goes_first(*entry.pod); });
  entry.lane = entry.goes_first ? kNoLane : lane_of(entry);
  const bool lendable =
      lending_ && !entry.goes_first && entry.lane == kNoLane && entry.attempts == 0 && !entry.leader_only;
  entry.place = lendable ? Place::kLendable : Place::kActive;
  const auto join = [&](Ordered& pods) { entry.position = pods.insert(pods.end(), &entry); };
  if (entry.lane == kNoLane) {
    join(lendable ? lendable_ : active_);
  } else {
    edit_lane(entry.lane, [&](LaneState& lane) { join(lane.pods); });
  }
  if (!event.empty()) on_queued_("active", event);
}

void Queue::activate(Entry& entry, std::string_view event) {
  leave(entry);
  const Verdict verdict = entry.profile->pre_enqueue(*entry.pod);
  if (verdict.status.ok()) return make_active(entry, event);
  entry.rejecters = verdict.plugins;
  entry.despite_evictions.reset();
  entry.hidden_rejecters = 0;
  wait_for_events(entry, Place::kGated, verdict.status.retry_at());
  if (!event.empty()) on_queued_("gated", event);
}

void Queue::wait_for_events(Entry& entry, Place place, Time due) {
  BERTH_CHECK(entry.place == Place::kOut);
  entry.place = place;
  entry.due = due;
  parked_.insert(&entry);
  gated_ += place == Place::kGated ? 1 : 0;
  Waiters& waiters = waiters_[key_of(entry)];
  if (waiters.entries.empty()) file(waiters, entry);
  waiters.entries.insert(&entry);
}

void Queue::file(Waiters& waiters, const Entry& first) {
  waiters.events = waiters.unselective_events = wakers_of(first) == 0 ? kAnyEvent : 0;
  for (PluginMask rest = wakers_of(first); rest != 0; rest &= rest - 1) {
    const PluginMask plugin = rest & -rest;
    const EventMask events = first.profile->plugin_of(plugin).awaited_events(*first.pod);
    AwaitedPods pods = first.profile->plugin_of(plugin).awaited_pods_despite_hints(*first.pod);
    waiters.events_by_plugin.emplace_back(plugin, events);
    waiters.events |= events;
    waiters.unselective_events |= events & ~pods.events;
    std::ranges::move(pods.selectors, std::back_inserter(waiters.selectors));
  }
  waiters_by_events_[waiters.unselective_events].insert(&waiters);
  for (const auto& [namespaces, labels] : waiters.selectors) waiters_by_selector_.insert(namespaces, labels, &waiters);
}

void Queue::unfile(const Waiters& waiters) {
  const auto alike = waiters_by_events_.find(waiters.unselective_events);
  alike->second.erase(&waiters);
  if (alike->second.empty()) waiters_by_events_.erase(alike);
  for (const auto& [namespaces, labels] : waiters.selectors) waiters_by_selector_.erase(namespaces, labels, &waiters);
}

Duration Queue::backoff_after(int failures) const {
  Duration wait = timing_.initial_backoff;
  for (int i = 1; i < failures && wait > Duration() && wait < timing_.max_backoff; ++i) wait *= 2;
  return std::min(wait, timing_.max_backoff);
}

void Queue::park(Entry& entry, const Rejection& rejection, Time now) {
  if (!rejection.keeps_turn && lane_of(entry) == kNoLane) entry.arrival = ++arrivals_;
  entry.errors = entry.prompt_retries = 0;
  entry.extender_calls = nullptr;
  entry.rejecters = rejection.plugins;
  entry.despite_evictions = rejection.despite_evictions;
  entry.hidden_rejecters = rejection.hidden_plugins;
  entry.backoff_until = rejection.skips_backoff ? now : now + backoff_after(++entry.rejections);
  const Time sweep = timing_.sweep_after > Duration() ? now + timing_.sweep_after : kNever;
  wait_for_events(entry, Place::kParked, rejection.retry_at > now ? std::min(sweep, rejection.retry_at) : sweep);
  on_queued_("unschedulable", "ScheduleAttemptFailure");
}

void Queue::back_off(Entry& entry, Time now) {
  leave(entry);
  entry.arrival = ++arrivals_;
  entry.prompt_retries = 0;
  entry.extender_calls = nullptr;
  entry.place = Place::kErrorBackoff;
  entry.due = now + backoff_after(++entry.errors);
  error_backoff_.insert(&entry);
  on_queued_("backoff", "ScheduleAttemptFailure");
}

void Queue::release(Entry& entry, std::string_view event, Time now) {
  if (entry.place == Place::kGated || entry.backoff_until <= now) return activate(entry, event);
  leave(entry);
  entry.place = Place::kBackoff;
  entry.due = entry.backoff_until;
  backoff_.insert(&entry);
  on_queued_("backoff", event);
}

void Queue::wake(const ClusterEvent& event, Time now) {
  absl::flat_hash_set<const Waiters*> helped;
  const auto ask = [&](const Waiters* waiters) {
    if (keeps_parked_ && (*waiters->entries.begin())->place == Place::kParked) return;
    if (event.is(waiters->events) && may_help(*waiters, event)) helped.insert(waiters);
  };
  for (const auto& [events, alike] : waiters_by_events_) {
    if (event.is(events)) std::ranges::for_each(alike, ask);
  }
  for (const Pod* pod : {event.old_value<Pod>(), event.new_value<Pod>()}) {
    if (pod != nullptr) waiters_by_selector_.for_each_candidate(pod->ns(), pod->labels(), ask);
  }
  std::vector<Entry*> woken;
  for (const Waiters* waiters : helped) woken.insert(woken.end(), waiters->entries.begin(), waiters->entries.end());
  activate_first_of_each_lane(woken, name_of(event));
  for (Entry* entry : woken) release(*entry, name_of(event), now);
}

void Queue::advance(Time now) {
  std::vector<std::pair<Entry*, std::string_view>> due;
  for (const Timetable* table : {&backoff_, &error_backoff_, &parked_}) {
    for (auto entry = table->begin(); entry != table->end() && (*entry)->due <= now; ++entry) {
      due.emplace_back(*entry, table == &parked_ ? "UnschedulableTimeout" : "BackoffComplete");
    }
  }
  for (const auto& [entry, event] : due) activate(*entry, event);
}

Time Queue::next_due() const {
  Time next = kNever;
  for (const Timetable* table : {&backoff_, &error_backoff_, &parked_}) {
    if (!table->empty()) next = std::min(next, (*table->begin())->due);
  }
  return next;
}

void Queue::set_lending(bool on) {
  if (std::exchange(lending_, on) == on) return;
  std::vector<Entry*> ready;
  for (Entry* entry : on ? active_ : lendable_) ready.push_back(entry);
  for (Entry* entry : ready) make_active(*take(entry), "");
}

QueueSizes Queue::sizes() const {
  std::size_t in_lines = 0;
  for (const auto& [key, line] : lines_) in_lines += line.waiting.size() + (line.suspended != nullptr ? 1 : 0);
  for (const LaneState& lane : lanes_) in_lines += lane.pods.size();
  return {.active = active_.size() + lendable_.size() + in_lines,
          .backoff = backoff_.size() + error_backoff_.size(),
          .unschedulable = parked_.size() - gated_,
          .gated = gated_};
}

PodsByPlugin Queue::parked_by_plugin() const {
  absl::flat_hash_map<std::pair<const Profile*, PluginMask>, std::size_t> alike;
  for (const Entry* entry : parked_) ++alike[{entry->profile, entry->rejecters}];
  PodsByPlugin counts;
  for (const auto& [key, pods] : alike) {
    for (const std::string& plugin : key.first->names_of(key.second)) counts[{key.first->name(), plugin}] += pods;
  }
  return counts;
}

std::vector<PodPtr> Queue::pods() const {
  std::vector<const Entry*> entries;
  entries.reserve(entries_.size());
  for (const auto& [uid, entry] : entries_) entries.push_back(entry.get());
  std::ranges::sort(entries, {}, &Entry::arrival);
  std::vector<PodPtr> pods;
  pods.reserve(entries.size());
  for (const Entry* entry : entries) pods.push_back(entry->pod);
  return pods;
}

}  // namespace berth
