#include "simulation/scheduler_driver.h"

#include <algorithm>
#include <utility>

#include "framework/profile/enabled_plugins.h"
#include "framework/profile/profile.h"

namespace berth::simulation {
namespace {

// Turns have no time limit, so that no result depends on timing.
constexpr std::size_t kCyclesPerTurn = 256;
// A batch is read several times, so it should fit in the cache.
constexpr std::size_t kFirstChangesPerBatch = 512;
constexpr int kMaxStrikes = 2;

// A pod is tried again as soon as something may have helped it, and never for time's passing alone.
SchedulerOptions& without_waits(SchedulerOptions& options) {
  options.config.initial_backoff = options.config.max_backoff = options.sweep_after = {};
  options.wait_for_extenders = true;
  return options;
}

}  // namespace

SchedulerDriver::SchedulerDriver(const Registry& registry, SchedulerOptions options, ShardLink* shards, ApiServer& api)
    : api_(api),
      scheduler_(registry, without_waits(options), {this, shards, [posted = posted_](std::function<void()> task) {
                                                      const std::lock_guard lock(posted->mutex);
                                                      posted->tasks.push_back(std::move(task));
                                                    }}) {
  scheduler_.set_time(api.now);
  scheduler_.add_observer(this);
  const PluginNames enabled = enabled_plugins(registry, options.config);
  for (const auto& [plugin, make] : registry.stand_ins()) {
    if (plugin.empty() || enabled.contains(plugin)) stand_ins_.push_back(make(*this));
  }
  api.admit_for_plugins = [this](Pod& pod) {
    // A stand-in reads the objects that came before the pod. Pods and nodes can wait for a batch.
    if (has_undelivered_object_) deliver();
    for (const auto& stand_in : stand_ins_) stand_in->admit(pod);
  };
}

void SchedulerDriver::on_change(ObjectId /*id*/, const Record& before, const Record& after) {
  const Record& either = after.exists() ? after : before;
  const bool is_bulk = either.pod() != nullptr || either.node() != nullptr;
  if (!either.is_for_scheduler() || (is_bulk && !has_started_) || before.object == after.object) return;
  if (either.pod() != nullptr) return pod_changed(before, after);
  undelivered_.push_back({either.object, !after.exists()});
  has_undelivered_object_ |= !is_bulk;
}

void SchedulerDriver::pod_changed(const Record& before, const Record& after) {
  const Pod* was = before.pod();
  const Pod* is = after.pod();
  // A rollback unbinds pods, which no cluster does. To the scheduler, one pod goes and another comes.
  const bool is_gone =
      was != nullptr && (is == nullptr || was->uid != is->uid || (!was->node_name.empty() && is->node_name.empty()));
  if (is_gone) undelivered_.push_back({before.object, true});
  if (is != nullptr) undelivered_.push_back({after.object});
  if (was != nullptr && (is_gone || !is->node_name.empty())) failures_.erase(was->uid);
}

void SchedulerDriver::start(const std::vector<ObjectId>& pods) {
  deliver();
  undelivered_.shrink_to_fit();
  has_started_ = true;
  const auto add = [&](ObjectId id) {
    undelivered_.push_back({api_.store[id].object});
    if (undelivered_.size() == kFirstChangesPerBatch) deliver();
  };
  for (const ObjectId node : api_.index.nodes()) add(node);
  for (const ObjectId pod : pods) add(pod);
  deliver();
  scheduler_.mark_synced(api_.now);
}

void SchedulerDriver::deliver() {
  scheduler_.apply_all(undelivered_, api_.now);
  tell_stand_ins();
}

std::size_t SchedulerDriver::checkpoint() {
  deliver();
  if (!refused_) refused_.emplace();
  return refused_->size();
}

void SchedulerDriver::roll_back(std::size_t checkpoint) {
  scheduler_.restore(undelivered_, api_.now);
  tell_stand_ins();
  for (const PodPtr& pod : std::span(*refused_).subspan(checkpoint)) handle().activate(pod->uid);
  refused_->resize(checkpoint);
}

void SchedulerDriver::tell_stand_ins() {
  has_undelivered_object_ = false;
  for (const auto& stand_in : stand_ins_) {
    for (const Change& change : undelivered_) stand_in->on_change(change);
  }
  undelivered_.clear();
}

void SchedulerDriver::run_stand_ins() {
  deliver();
  for (const auto& stand_in : stand_ins_) stand_in->reconcile();
}

SchedulerDriver::Turn SchedulerDriver::take_turn() {
  deliver();
  std::vector<std::function<void()>> tasks;
  {
    const std::lock_guard lock(posted_->mutex);
    tasks.swap(posted_->tasks);
  }
  for (const auto& task : tasks) task();
  // Victims leave before the next pod is looked at.
  has_evicted_ = false;
  const Time next_due = scheduler_.run(api_.now, kCyclesPerTurn, [this] { return has_evicted_; });
  withhold_failing_pods();

  const std::vector<std::pair<Write, WriteDone>> writes = std::exchange(writes_, {});
  std::vector<absl::Status> outcomes;
  outcomes.reserve(writes.size());
  for (const auto& [write, done] : writes) outcomes.push_back(carry_out(write));
  // As from a quick watch, the changes arrive before the answers.
  deliver();
  for (std::size_t i = 0; i < writes.size(); ++i) {
    if (writes[i].second) writes[i].second(outcomes[i]);
  }
  const std::lock_guard lock(posted_->mutex);
  return {next_due, !writes.empty() || !posted_->tasks.empty()};
}

void SchedulerDriver::send(Write write, WriteDone done) {
  has_evicted_ |= std::holds_alternative<EvictPod>(write);
  writes_.emplace_back(std::move(write), std::move(done));
}

void SchedulerDriver::note_other_scheduler(const std::string& name) {
  const auto profiles = scheduler_.profiles();
  if (std::ranges::count(profiles, name, &Profile::name) != 0) return;
  report_unmodelled("schedulerName/" + name, "no profile has this name; its pods are judged by profile " +
                                                 profiles.front()->name() +
                                                 ", though only another scheduler would take them");
}

void SchedulerDriver::on_decision(const Decision& decision, Duration /*took*/) {
  note_other_scheduler(decision.pod->shape->scheduler_name);
  if (decision.result == Decision::Result::kScheduled) {
    // If the pod fails again, then not for want of a node.
    if (const auto known = failures_.find(decision.pod->uid); known != failures_.end()) ++known->second.strikes;
    return;
  }
  for (const PodPtr& victim : decision.victims) claimants_[victim->uid] = decision.pod;
  Failures& failures = failures_[decision.pod->uid];
  failures.message = decision.message;
  if (refused_) refused_->push_back(decision.pod);
  failures.strikes += decision.result == Decision::Result::kError ? 1 : 0;
  if (failures.strikes >= kMaxStrikes) failing_.push_back(decision.pod);
}

absl::Status SchedulerDriver::carry_out(const Write& write) {
  if (const auto* preemption = std::get_if<EvictPod>(&write)) claimants_.erase(preemption->victim->uid);
  const auto* eviction = std::get_if<RequestEviction>(&write);
  if (eviction == nullptr) return api_.write(write);
  const auto claimant = claimants_.extract(eviction->pod->uid);
  return api_.evict(*eviction->pod, claimant ? claimant.mapped() : nullptr);
}

void SchedulerDriver::withhold_failing_pods() {
  for (PodPtr& pod : std::exchange(failing_, {})) {
    if (!scheduler_.find_pending(pod->uid) || handle().cluster().find_placed(pod->uid) != nullptr) continue;
    scheduler_.apply({pod, true}, api_.now);
    withheld_.push_back(std::move(pod));
  }
}

bool SchedulerDriver::retry_withheld_pods() {
  bool is_any_back = false;
  for (const PodPtr& pod : std::exchange(withheld_, {})) {
    const Record& record = api_.store[api_.find_pod(*pod)];
    if (!record.exists() || !record.pod()->node_name.empty()) continue;
    failures_[pod->uid].strikes = kMaxStrikes - 1;
    undelivered_.push_back({record.object});
    is_any_back = true;
  }
  return is_any_back;
}

std::string SchedulerDriver::message_for(const PodPtr& pod) {
  if (!pod->node_name.empty()) return "it is bound to node " + pod->node_name + ", which is down, and does not run";
  deliver();
  if (const auto known = failures_.find(pod->uid); known != failures_.end()) return known->second.message;
  if (!scheduler_.find_pending(pod->uid))
    return "no profile has the schedulerName \"" + pod->shape->scheduler_name + "\"";
  return scheduler_.explain(pod, api_.now).decision.message;
}

std::vector<PodPtr> SchedulerDriver::pending_pods() const {
  std::vector<PodPtr> pods;
  for (const ObjectId id : api_.index.pending_pods()) {
    if (!api_.store[id].is_stranded) pods.push_back(std::get<PodPtr>(api_.store[id].object));
  }
  return pods;
}

std::string_view SchedulerDriver::json_of(const Object& object) const {
  const Record& record = api_.store[api_.find(object)];
  return record.exists() ? std::string_view(record.details->json) : "";
}

absl::Status SchedulerDriver::write(const ApiWrite& write) {
  absl::Status outcome = api_.write(write);
  deliver();
  return outcome;
}

void SchedulerDriver::put(Object object) {
  api_.put(std::move(object));
  deliver();
}

void SchedulerDriver::report_unmodelled(std::string object, std::string reason) {
  api_.history.unmodelled.add(std::move(object), std::move(reason));
}

void SchedulerDriver::report_notice(std::string object, std::string text) {
  api_.history.notices.add(std::move(object), std::move(text));
}

}  // namespace berth::simulation
