#include "framework/scheduler/core.h"

#include <absl/status/status.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "framework/profile/enabled_plugins.h"

namespace berth {
namespace {

constexpr int kMaxPromptRetries = 5;

Scanner* connect_scanner(Cluster& cluster, ShardLink* link) {
  if (link == nullptr) return nullptr;
  auto& scanner = cluster.index<Scanner>();
  scanner.connect(*link);
  return &scanner;
}

Queue::Timing timing_of(const SchedulerOptions& options) {
  return {options.config.initial_backoff, options.config.max_backoff, options.sweep_after};
}

Decision decision_of(const PodPtr& pod, const CycleResult& result) {
  if (result.node != nullptr) return {pod, Decision::Result::kScheduled, result.node->name()};
  Decision decision{pod, result.failed ? Decision::Result::kError : Decision::Result::kUnschedulable};
  decision.message = result.message;
  decision.tried_preemption = result.post_filter.has_value();
  if (result.post_filter && result.post_filter->status.ok()) {
    decision.node = result.post_filter->nominated_node.value_or("");
    decision.victims = result.post_filter->victims;
  }
  return decision;
}

}  // namespace

Scheduler::Core::Core(const Registry& registry, SchedulerOptions options, SchedulerPorts ports)
    : ports_(std::move(ports)),
      options_(std::move(options)),
      schema_(schema_for(registry, options_.config)),
      observers_(options_.stopwatch),
      cluster_(options_.seed),
      scanner_(connect_scanner(cluster_, ports_.shards)),
      profiles_(make_profiles(registry)),
      tallies_(Tallies::make(registry, profiles_, *this, [this](const Pod& pod) { return is_granted(pod); })),
      queue_(*profiles_.front()->points().queue_sort.front().plugin, timing_of(options_),
             [this](std::string_view queue, std::string_view event) {
               observers_.tell(&SchedulerObserver::on_queued, queue, event);
             }),
      cycle_(*this, queue_, scanner_, registry.kernels(), observers_),
      bindings_(*this, *this, queue_, tallies_, observers_),
      reporter_(*this, queue_),
      applier_({*this, *this, queue_, cycle_, bindings_, tallies_, reporter_, scanner_, observers_}),
      lending_(*this, queue_, cycle_, applier_, lending_hooks()) {
  const PluginNames enabled = enabled_plugins(registry, options_.config);
  for (const auto& [plugin, make] : registry.controllers()) {
    if (enabled.contains(plugin)) controllers_.push_back(make(*this));
  }
  observers_.add(&records_);
  if (options_.describe_choices) cycle_.describe_choices();
}

std::vector<std::unique_ptr<Profile>> Scheduler::Core::make_profiles(const Registry& registry) {
  std::vector<std::unique_ptr<Profile>> profiles;
  const auto sorter = [](const Profile& profile) { return profile.name_of(profile.points().queue_sort.front().bit); };
  bool samples = options_.config.source["percentageOfNodesToScore"].present();
  for (const ProfileConfig& config : options_.config.profiles) {
    profiles.push_back(std::make_unique<Profile>(registry, config, *this, warnings_));
    if (sorter(*profiles.back()) != sorter(*profiles.front())) {
      config.source.reject("all profiles must have the same queueSort plugin");
    }
    samples |= config.source["percentageOfNodesToScore"].present();
  }
  BERTH_CHECK(!profiles.empty());
  if (samples) warnings_.emplace_back("percentageOfNodesToScore has no effect: Berth scores every node");
  std::ranges::copy(options_.config.warnings, std::back_inserter(warnings_));
  std::ranges::sort(warnings_);
  warnings_.erase(std::unique(warnings_.begin(), warnings_.end()), warnings_.end());
  return profiles;
}

const Profile* Scheduler::Core::profile_for(const Pod& pod) const {
  for (const auto& profile : profiles_) {
    if (profile->name() == pod.shape->scheduler_name) return profile.get();
  }
  return options_.take_all_pods && profiles_.size() == 1 ? profiles_.front().get() : nullptr;
}

const Profile& Scheduler::Core::profile_to_judge(const Pod& pod) const {
  const Profile* own = profile_for(pod);
  return own != nullptr ? *own : *profiles_.front();
}

Lending::Hooks Scheduler::Core::lending_hooks() {
  return {[this] { return may_schedule() && bindings_.unanswered() < options_.max_binding; },
          [this](const PodPtr& pod) {
            return !synced_ || extenders_of(*pod) != 0 || group_plugin_for(profile_to_judge(*pod), *pod) != nullptr;
          },
          [this](std::string_view uid) { room_freed(cluster_.unplace(uid)); }};
}

bool Scheduler::Core::may_schedule() const {
  return synced_ && !draining_ && (authority_ == nullptr || authority_->may_schedule());
}

bool Scheduler::Core::allow(std::string_view pod_uid, std::string_view plugin) {
  const Queue::Entry* entry = queue_.find(pod_uid);
  return entry != nullptr && bindings_.end_wait(*entry, plugin, Status::success());
}

bool Scheduler::Core::reject(std::string_view pod_uid, std::string_view plugin, std::string reason) {
  const Queue::Entry* entry = queue_.find(pod_uid);
  return entry != nullptr && bindings_.end_wait(*entry, plugin, Status::unschedulable(std::move(reason)));
}

bool Scheduler::Core::grant_together(std::span<const std::string> pod_uids) {
  std::vector<const Queue::Entry*> entries;
  for (const std::string& uid : pod_uids) {
    if (entries.emplace_back(queue_.find(uid)) == nullptr) return false;
  }
  return bindings_.grant_together(entries);
}

bool Scheduler::Core::is_granted(const Pod& pod) const {
  const Queue::Entry* entry = queue_.find(pod.uid);
  return entry != nullptr && bindings_.is_granted(*entry);
}

void Scheduler::Core::activate(std::string_view pod_uid) {
  Queue::Entry* entry = queue_.find(pod_uid);
  if (entry != nullptr && Queue::is_waiting(*entry)) queue_.activate(*entry, "ForceActivate");
}

Time Scheduler::Core::run(std::size_t max_cycles, const std::function<bool()>& should_pause) {
  while (!timers_.empty() && timers_.begin()->first <= now_) timers_.extract(timers_.begin()).mapped()();
  queue_.advance(now_);
  confirm_reservations();  // Those of other replicas' proposals, and those that a late shard has answered since.
  // Cycles wait until a quarter of the limit is free, so that grants are committed in large batches.
  const auto may_go_on = [&] { return may_schedule() && bindings_.unanswered() <= options_.max_binding / 4 * 3; };
  const std::uint64_t last_ticket =
      bindings_.next_ticket() + (may_go_on() ? options_.max_binding - bindings_.unanswered() : 0);
  for (std::size_t cycles = 0; cycles < max_cycles && may_schedule() && bindings_.next_ticket() < last_ticket;
       ++cycles) {
    Queue::Entry* entry = queue_.pop();
    if (entry == nullptr || !schedule(*entry) || (should_pause && should_pause())) break;
  }
  confirm_reservations();
  for (const auto& controller : controllers_) {
    if (may_schedule()) controller->reconcile();
  }
  observers_.tell(&SchedulerObserver::on_pause);
  if (may_go_on() && queue_.has_work()) return now_;
  return std::min({queue_.next_due(), bindings_.next_due(now_), timers_.empty() ? kNever : timers_.begin()->first});
}

void Scheduler::Core::confirm_reservations() {
  if (scanner_ != nullptr) {
    ShardMirror& mirror = scanner_->mirror();
    if (mirror.awaits_confirmation()) mirror.flush();
    for (const auto& [ticket, accepted] : mirror.take_confirmations()) bindings_.confirm(ticket, accepted);
  }
  bindings_.advance(now_);
}

Queue::WaitKey Scheduler::Core::extenders_of(const Pod& pod) const {
  Queue::WaitKey key = 0;
  for (std::size_t i = 0; i < options_.extenders.size(); ++i) {
    const ExtenderConfig& config = options_.extenders[i]->config();
    const bool decides = !config.filter_verb.empty() || !config.prioritize_verb.empty() || !config.preempt_verb.empty();
    if (decides && options_.extenders[i]->is_interested(pod)) key |= Queue::WaitKey{1} << (i % 63);
  }
  return key;
}

bool Scheduler::Core::suspends_for_extenders(const Pod& pod) const {
  return extenders_of(pod) != 0 && !options_.wait_for_extenders && ports_.post;
}

ExtenderCalls* Scheduler::Core::attach_extender_calls(std::shared_ptr<ExtenderCalls>& calls, const PodPtr& pod,
                                                      CycleState& state) {
  const Queue::WaitKey key = extenders_of(*pod);
  if (!calls || !calls->still_apply(*pod, now_))
    calls = std::make_shared<ExtenderCalls>(cluster_, pod, ports_.post, [this, key] { queue_.resume(key); });
  calls->begin_run(state, !queue_.is_waited_for(key));
  return calls.get();
}

void Scheduler::Core::retry(Queue::Entry& entry) {
  retry(entry, "the pod or its node kept changing before the pod could be bound");
}

void Scheduler::Core::retry(Queue::Entry& entry, const std::string& cause) {
  if (++entry.prompt_retries <= kMaxPromptRetries) return queue_.activate(entry, "ScheduleAttemptFailure");
  requeue(entry, {Status::error(cause)});
}

bool Scheduler::Core::schedule(Queue::Entry& entry) {
  const Duration began = observers_.reading();
  // As a standby under --parallel, this replica may have held room for the pod.
  room_freed(cluster_.unplace(entry.pod->uid));
  if (const auto* plugin = group_plugin_for(*entry.profile, *entry.pod)) return schedule_group(entry, *plugin);
  CycleState state(now_);
  ExtenderCalls* calls =
      suspends_for_extenders(*entry.pod) ? attach_extender_calls(entry.extender_calls, entry.pod, state) : nullptr;
  const CycleResult result = cycle_.judge(*entry.profile, entry.pod, state, true);
  if (result.suspended) {
    queue_.suspend(entry, extenders_of(*entry.pod));
    return true;
  }
  entry.count_attempt(now_);
  if (result.node != nullptr) {
    if (calls != nullptr) calls->keep_only(*result.node, now_);
    applier_.reserve(entry, std::move(state), *result.node, began);
    return true;
  }
  if (ExtenderCalls::is_outdated(state) && !(result.post_filter && result.post_filter->status.ok())) {
    entry.extender_calls = nullptr;
    retry(entry, "the nodes kept changing while extenders were being asked about them");
    return true;
  }
  // An extender may have refused the pod because of something that changed during the call.
  const bool missed_events = calls != nullptr && calls->may_have_missed_changes(*entry.pod);
  Decision decision = decision_of(entry.pod, result);
  decision.reason = state.pending_reason;
  const std::optional<std::string> nomination = result.post_filter ? result.post_filter->nominated_node : "";
  report_failure(decision, nomination, observers_.reading() - began);
  if (result.failed || (missed_events && decision.node.empty())) {
    queue_.back_off(entry, now_);
  } else {
    // A preemptor's nomination slows other pods down, so it goes first once its victims have left.
    Queue::Rejection rejection = result.rejection;
    rejection.keeps_turn = !decision.victims.empty();
    queue_.park(entry, rejection, now_);
  }
  if (result.post_filter && result.post_filter->follow_up) result.post_filter->follow_up();
  // Victims are evicted only after the pod has been parked, so that each victim's removal wakes it.
  if (!decision.node.empty()) preempt(entry.pod, *result.post_filter);
  return decision.victims.empty();
}

void Scheduler::Core::report_failure(const Decision& decision, std::optional<std::string> nominated_node, Duration took,
                                     bool with_event) {
  const PodPtr& pod = decision.pod;
  if (nominated_node) applier_.set_nomination(pod, *nominated_node);
  observers_.tell(&SchedulerObserver::on_decision, decision, took);
  if (!may_schedule()) return;
  const char* reason = decision.result == Decision::Result::kError ? "SchedulerError" : decision.reason;
  reporter_.report(pod, PendingCondition{reason, decision.message, pod->generation}, std::move(nominated_node));
  if (with_event) outbox().send(RecordFailure{pod, decision.message}, nullptr);
}

void Scheduler::Core::requeue(Queue::Entry& entry, const Verdict& verdict) {
  const bool failed = verdict.status.failed();
  report_failure(
      {entry.pod, failed ? Decision::Result::kError : Decision::Result::kUnschedulable, "", verdict.status.message()},
      "", {});
  // Events went by during the binding cycle, and any of them may have helped.
  queue_.back_off(entry, now_);
}

void Scheduler::Core::preempt(const PodPtr& pod, const PostFilterResult& plan) {
  Proposal proposal{.nominations = {{pod, *plan.nominated_node}}};
  for (const PodPtr& victim : plan.victims) proposal.evictions.push_back({victim, pod, *plan.nominated_node});
  applier_.make_room(proposal);
}

Explanation Scheduler::Core::explain(const PodPtr& pod) {
  const Profile& profile = profile_to_judge(*pod);
  Explanation explanation;
  if (const Verdict gate = profile.pre_enqueue(*pod); !gate.status.ok()) {
    explanation.decision = {pod, Decision::Result::kUnschedulable, "", gate.status.message()};
    return explanation;
  }
  explanation.decision = decision_of(pod, cycle_.explain(profile, pod, explanation));
  if (std::optional<Decision> in_group = explain_group(profile, pod)) explanation.decision = std::move(*in_group);
  return explanation;
}

}  // namespace berth
