#include "framework/scheduler/scheduler.h"

#include <utility>

#include "framework/scheduler/core.h"

namespace berth {

Scheduler::Scheduler(const Registry& registry, SchedulerOptions options, SchedulerPorts ports)
    : core_(std::make_unique<Core>(registry, std::move(options), std::move(ports))) {}

Scheduler::~Scheduler() = default;

void Scheduler::set_authority(Authority* authority) {
  core_->authority_ = authority;
  core_->bindings_.set_authority(authority);
  core_->records_.use_ledger();
}

void Scheduler::add_observer(SchedulerObserver* observer) { core_->observers_.add(observer); }

Handle& Scheduler::handle() { return *core_; }

const std::vector<std::string>& Scheduler::warnings() const { return core_->warnings_; }
std::span<const std::unique_ptr<Profile>> Scheduler::profiles() const { return core_->profiles_; }

void Scheduler::apply(const Change& change, Time now) {
  core_->now_ = now;
  core_->apply(change);
}

void Scheduler::apply_all(std::span<const Change> changes, Time now) {
  core_->now_ = now;
  for (const Change& change : changes) core_->apply(change);
}

void Scheduler::mark_synced(Time now) {
  core_->now_ = now;
  core_->synced_ = true;
  if (core_->scanner_ != nullptr) core_->scanner_->mirror().flush();
  core_->observers_.tell(&SchedulerObserver::on_synced);
}

Time Scheduler::run(Time now, std::size_t max_cycles, const std::function<bool()>& should_pause) {
  core_->now_ = now;
  return core_->run(max_cycles, should_pause);
}

void Scheduler::set_time(Time now) { core_->now_ = now; }

void Scheduler::drain() { core_->draining_ = true; }

Explanation Scheduler::explain(const PodPtr& pod, Time now) {
  core_->now_ = now;
  return core_->explain(pod);
}

PodsByPlugin Scheduler::unschedulable_pods() const { return core_->queue_.parked_by_plugin(); }

QueueSizes Scheduler::queue_sizes() const {
  QueueSizes sizes = core_->queue_.sizes();
  sizes.binding = core_->bindings_.unanswered();
  return sizes;
}

std::vector<PodPtr> Scheduler::pending_pods() const { return core_->queue_.pods(); }

PodPtr Scheduler::find_pending(std::string_view uid) const { return core_->find_pending(uid); }

Tallies& Scheduler::tallies() { return core_->tallies_; }

RecordTable& Scheduler::records() { return core_->records_; }

void Scheduler::set_aside(const PodPtr& pod, const std::string& node_name) {
  core_->pod_gone(*pod);
  core_->set_aside_.insert(pod->uid);
  if (!node_name.empty()) core_->cluster_.place(pod, node_name);
}

void Scheduler::end_set_aside(const std::string& uid) {
  if (core_->set_aside_.erase(uid) != 0) core_->room_freed(core_->cluster_.unplace(uid));
}

Lending& Scheduler::lending() { return core_->lending_; }

}  // namespace berth
