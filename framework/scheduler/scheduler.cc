#include "framework/scheduler/scheduler.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "framework/plugin/group.h"
#include "framework/profile/enabled_plugins.h"
#include "framework/scheduler/applier.h"
#include "framework/scheduler/decider.h"
#include "framework/scheduler/lending.h"

namespace berth {
namespace {

Scanner* connect_scanner(Cluster& cluster, ShardLink* link) {
  if (link == nullptr) return nullptr;
  auto& scanner = cluster.index<Scanner>();
  scanner.connect(*link);
  return &scanner;
}

// The pod that has been popped, or else the one that it yields to. Only the result is out of the queue.
Queue::Entry& whose_turn(Queue& queue, Queue::Entry& popped) {
  for (const Enabled<GroupPlugin>& plugin : popped.profile->points().group) {
    while (const PodPtr pod = plugin->yields_to(*popped.pod)) {
      Queue::Entry* other = queue.find(pod->uid);
      if (other == nullptr || !Queue::is_waiting(*other) || !Queue::may_be_taken(*other)) continue;
      // A group that could not be bound frees its room, which wakes the others. Yielding to it would never end.
      if (Queue::has_just_failed(*other)) continue;
      if (queue.lane_of(*other) != queue.lane_of(popped)) continue;  // The lanes' ranks decide between those.
      queue.activate(popped, "");
      return *queue.take(other);
    }
  }
  return popped;
}

}  // namespace

Scheduler::Scheduler(const Registry& registry, SchedulerOptions options, SchedulerPorts ports)
    : ports_(std::move(ports)),
      options_(std::move(options)),
      schema_(schema_for(registry, options_.config)),
      observers_(options_.stopwatch),
      cluster_(options_.seed),
      scanner_(connect_scanner(cluster_, ports_.shards)),
      profiles_(make_profiles(registry)),
      tallies_(Tallies::make(registry, profiles_, *this,
                             [this](const Pod& pod) { return applier_->bindings().is_granted(pod.uid); })),
      queue_(
          *profiles_.front()->points().queue_sort.front().plugin,
          {options_.config.initial_backoff, options_.config.max_backoff, options_.sweep_after},
          [this](std::string_view queue, std::string_view event) {
            observers_.tell(&SchedulerObserver::on_queued, queue, event);
          },
          cluster_.index<Lanes>().source),
      cycle_(std::make_unique<Cycle>(handle(), queue_, scanner_, registry.kernels(), observers_)) {
  const Parts parts{*this, queue_, *cycle_, *profiles_.front(), observers_};
  applier_ = std::make_unique<Applier>(parts, records_, tallies_, scanner_, [this](const Pod& pod, bool is_under_way) {
    for (const auto& controller : controllers_) controller->on_eviction(pod, is_under_way);
  });
  decider_ = std::make_unique<Decider>(parts, applier_->bindings(), options_.wait_for_extenders ? nullptr : ports_.post,
                                       options_.config.max_backoff);
  lending_ = std::make_unique<Lending>(
      parts, *applier_,
      Lending::Hooks{[this] { return leads() && applier_->bindings().unanswered() < options_.max_binding; },
                     [this](const PodPtr& pod) {
                       // Other replicas know nothing of a nomination that is not written to the pod.
                       return !synced_ || decider_->needs_more_than_a_cycle(*pod) ||
                              cluster_.find_nominee(pod->uid) != nullptr;
                     }});
  const PluginNames enabled = enabled_plugins(registry, options_.config);
  for (const auto& [plugin, make] : registry.controllers()) {
    if (enabled.contains(plugin)) controllers_.push_back(make(handle()));
  }
  if (options_.describe_choices) cycle_->describe_choices();
}

Scheduler::~Scheduler() = default;

std::vector<std::unique_ptr<Profile>> Scheduler::make_profiles(const Registry& registry) {
  std::vector<std::unique_ptr<Profile>> profiles;
  const auto sorter = [](const Profile& profile) { return profile.name_of(profile.points().queue_sort.front().bit); };
  bool samples = options_.config.source["percentageOfNodesToScore"].present();
  for (const ProfileConfig& config : options_.config.profiles) {
    profiles.push_back(std::make_unique<Profile>(registry, config, handle(), warnings_));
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

void Scheduler::set_authority(Authority* authority) {
  authority_ = authority;
  applier_->bindings().set_authority(authority);
  records_.use_ledger();
}

void Scheduler::mark_synced(Time now) {
  now_ = now;
  synced_ = true;
  if (scanner_ != nullptr) scanner_->mirror().flush();
  records_.on_synced();
  observers_.tell(&SchedulerObserver::on_synced);
}

Time Scheduler::run(Time now, std::size_t max_cycles, const std::function<bool()>& should_pause) {
  now_ = now;
  while (!timers_.empty() && timers_.begin()->first <= now_) timers_.extract(timers_.begin()).mapped()();
  queue_.advance(now_);
  confirm_reservations();  // Those that other replicas chose, and those that a late shard has answered since.
  // Cycles wait until a quarter of the limit is free, so that grants are committed in large batches.
  const BindingCycles& bindings = applier_->bindings();
  const auto may_go_on = [&] { return leads() && bindings.unanswered() <= options_.max_binding / 4 * 3; };
  const std::uint64_t last_ticket =
      bindings.last_ticket() + (may_go_on() ? options_.max_binding - bindings.unanswered() : 0);
  for (std::size_t cycles = 0; cycles < max_cycles && leads() && bindings.last_ticket() < last_ticket; ++cycles) {
    Queue::Entry* entry = queue_.pop();
    if (entry == nullptr) break;
    entry = &whose_turn(queue_, *entry);
    const Duration began = observers_.reading();
    Outcome outcome = decider_->decide(*entry);
    // Evictions are sent at once, so that victims can leave before the next pod looks for some.
    const bool evicts = !outcome.proposal.evictions.empty();
    applier_->conclude(*entry, std::move(outcome), began);
    if (evicts || (should_pause && should_pause())) break;
  }
  confirm_reservations();
  for (const auto& controller : controllers_) {
    if (leads()) controller->reconcile();
  }
  observers_.tell(&SchedulerObserver::on_pause);
  if (may_go_on() && queue_.has_work()) return now_;
  return std::min({queue_.next_due(), bindings.next_due(now_), timers_.empty() ? kNever : timers_.begin()->first});
}

void Scheduler::confirm_reservations() {
  if (scanner_ != nullptr) {
    ShardMirror& mirror = scanner_->mirror();
    if (mirror.awaits_confirmation()) mirror.flush();
    for (const auto& [ticket, accepted] : mirror.take_confirmations()) applier_->bindings().confirm(ticket, accepted);
  }
  applier_->bindings().advance(now_);
}

Explanation Scheduler::explain(const PodPtr& pod, Time now) {
  now_ = now;
  return decider_->explain(revised(pod));
}

QueueSizes Scheduler::queue_sizes() const {
  QueueSizes sizes = queue_.sizes();
  sizes.binding = applier_->bindings().unanswered();
  return sizes;
}

PodPtr Scheduler::find_pending(std::string_view uid) const {
  const Queue::Entry* entry = queue_.find(uid);
  return entry != nullptr ? entry->pod : nullptr;
}

bool Scheduler::leads() const { return synced_ && !draining_ && (authority_ == nullptr || authority_->may_schedule()); }

const Profile* Scheduler::profile_for(const Pod& pod) const {
  for (const auto& profile : profiles_) {
    if (profile->name() == pod.shape->scheduler_name) return profile.get();
  }
  return options_.take_all_pods && profiles_.size() == 1 ? profiles_.front().get() : nullptr;
}

std::string Scheduler::flag(std::string_view name) const {
  const std::string* value = options_.plugin_flags.find(name);
  return value != nullptr ? *value : "";
}

Status Scheduler::apply(const Proposal& proposal) { return applier_->apply(proposal); }

void Scheduler::evict(PodPtr pod, WriteDone done) {
  if (!done) done = [](const absl::Status& /*outcome*/) {};
  // The caller may be in the middle of a binding cycle, which the table of evictions would cancel.
  at(now_, [this, pod = std::move(pod), done = std::move(done)] {
    const Cluster::Placement* placed = cluster_.find_placed(pod->uid);
    if (placed == nullptr || placed->pod->node_name.empty()) return outbox().send(RequestEviction{pod}, done);
    applier_->evictions().begin({{{.victim = pod, .honours_budgets = true, .done = done}}}, false);
  });
}

bool Scheduler::is_being_evicted(std::string_view pod_uid) const {
  // Plugins may ask while they are being made.
  return applier_ && applier_->evictions().contains(pod_uid);
}

bool Scheduler::is_sure_to_leave(std::string_view pod_uid) const {
  return applier_ && applier_->evictions().is_sure(pod_uid);
}

void Scheduler::activate(std::string_view pod_uid) {
  Queue::Entry* entry = queue_.find(pod_uid);
  if (entry != nullptr && Queue::is_waiting(*entry)) queue_.activate(*entry, "ForceActivate");
}

bool Scheduler::allow(std::string_view pod_uid, std::string_view plugin) {
  return applier_->bindings().end_wait(pod_uid, plugin, Status::success());
}

bool Scheduler::reject(std::string_view pod_uid, std::string_view plugin, std::string reason) {
  return applier_->bindings().end_wait(pod_uid, plugin, Status::unschedulable(std::move(reason)));
}

std::vector<PodPtr> Scheduler::waiting_pods() const { return applier_->bindings().waiting_pods(); }

bool Scheduler::grant_together(std::span<const std::string> pod_uids) {
  std::vector<std::uint64_t> tickets;
  for (const std::string& uid : pod_uids) {
    const Queue::Entry* entry = queue_.find(uid);
    tickets.push_back(entry != nullptr ? entry->ticket : 0);
  }
  return applier_->bindings().grant_together(tickets);
}

}  // namespace berth
