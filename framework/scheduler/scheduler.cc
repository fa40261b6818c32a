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

void Scheduler::expect(std::size_t nodes, std::size_t placed_pods, std::size_t pending_pods) {
  core_->cluster_.expect(nodes, placed_pods + pending_pods);
  core_->queue_.expect(pending_pods);
}

void Scheduler::apply(const Change& change, Time now) {
  core_->now_ = now;
  core_->apply(change);
}

void Scheduler::apply_all(std::span<const Change> changes, Time now) {
  core_->now_ = now;
  core_->apply_all(changes);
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

void Scheduler::set_lending(bool on) { core_->queue_.set_lending(on); }

std::vector<PodPtr> Scheduler::lend(std::size_t most, Time now) {
  core_->now_ = now;
  std::vector<PodPtr> pods;
  while (pods.size() < most && core_->may_schedule() && core_->bindings_.unanswered() < core_->options_.max_binding) {
    Queue::Entry* entry = core_->queue_.pop_lendable();
    if (entry == nullptr) break;
    entry->on_loan = true;
    if (core_->extenders_of(*entry->pod) == 0) {
      pods.push_back(entry->pod);
    } else {
      take_back(entry->pod->uid, now);  // Only the leader can suspend an attempt.
    }
  }
  return pods;
}

bool Scheduler::adopt(std::string_view uid, std::string_view node_name, Time now) {
  core_->now_ = now;
  Queue::Entry* entry = core_->queue_.find(uid);
  if (entry == nullptr || !entry->on_loan) return false;
  withdraw(uid);
  const Duration began = core_->observers_.reading();
  const NodeInfo* node = core_->cluster_.find_node(node_name);
  CycleState state(now);
  if (node == nullptr || !core_->may_schedule() || !core_->cycle_.allows(*entry->profile, entry->pod, state, *node)) {
    take_back(uid, now);
    return false;
  }
  entry->on_loan = false;
  core_->count_attempt(*entry);
  core_->reserve(*entry, std::move(state), *node, began);
  return true;
}

void Scheduler::take_back(std::string_view uid, Time now) {
  core_->now_ = now;
  Queue::Entry* entry = core_->queue_.find(uid);
  if (entry == nullptr || !std::exchange(entry->on_loan, false)) return;
  entry->leader_only = true;
  core_->queue_.activate(*entry, "");
}

std::optional<std::string> Scheduler::propose(std::string_view uid, Time now) {
  core_->now_ = now;
  const Queue::Entry* entry = core_->queue_.find(uid);
  if (entry == nullptr || entry->ticket != 0 || !core_->synced_ || core_->extenders_of(*entry->pod) != 0)
    return std::nullopt;
  withdraw(uid);
  CycleState state(now);
  const NodeInfo* node = core_->cycle_.judge(*entry->profile, entry->pod, state, false).node;
  if (node == nullptr) return std::nullopt;
  core_->cluster_.place(entry->pod, node->id);
  return node->name();
}

void Scheduler::withdraw(std::string_view uid) {
  const Queue::Entry* entry = core_->queue_.find(uid);
  if (entry != nullptr && entry->ticket == 0) core_->room_freed(core_->cluster_.unplace(uid));
}

}  // namespace berth
