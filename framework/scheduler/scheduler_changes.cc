#include "framework/scheduler/applier.h"
#include "framework/scheduler/events.h"
#include "framework/scheduler/scheduler.h"

// How the Scheduler follows the cluster.
namespace berth {

void Scheduler::apply_all(std::span<const Change> changes, Time now) {
  for (const Change& change : changes) apply(change, now);
}

void Scheduler::restore(std::span<const Change> changes, Time now) {
  queue_.keep_parked(true);
  apply_all(changes, now);
  queue_.keep_parked(false);
}

void Scheduler::apply(const Change& change, Time now) {
  now_ = now;
  observers_.tell(&SchedulerObserver::before_change, change);
  const auto* pod = change.deleted ? nullptr : std::get_if<PodPtr>(&change.object);
  pod != nullptr ? take_in({revised(*pod)}) : take_in(change);
  observers_.tell(&SchedulerObserver::after_change, change);
}

PodPtr Scheduler::revised(PodPtr pod) {
  for (const auto& controller : controllers_) pod = controller->revise(std::move(pod));
  return pod;
}

void Scheduler::take_in(const Change& change) {
  if (const auto* pod = std::get_if<PodPtr>(&change.object)) {
    pod_changed(*pod, change.deleted);
  } else if (const auto* node = std::get_if<NodePtr>(&change.object)) {
    node_changed(*node, change.deleted);
  } else {
    object_changed(change);
  }
  if (scanner_ != nullptr && scanner_->mirror().is_batch_full()) scanner_->mirror().flush();
  for (const auto& controller : controllers_) controller->on_change(change);
}

void Scheduler::node_changed(const NodePtr& node, bool deleted) {
  if (const NodeInfo* info = deleted ? cluster_.find_node(node->name) : nullptr) {
    while (!info->nominees.empty()) applier_->displace(*info->nominees.back());
  }
  const NodePtr old = deleted ? cluster_.remove_node(node->name) : cluster_.set_node(node);
  const EventMask types = events_between(old.get(), deleted ? nullptr : node.get());
  const Object before = old;
  const Object after = node;
  queue_.wake({types, old ? &before : nullptr, deleted ? nullptr : &after, cluster_.find_node(node->name)}, now_);
}

void Scheduler::object_changed(const Change& change) {
  const std::optional<Object> old =
      change.deleted ? cluster_.remove_object(change.object) : cluster_.set_object(change.object);
  const Object* before = old ? &*old : nullptr;
  const Object* after = change.deleted ? nullptr : &change.object;
  if (before != nullptr || after != nullptr) queue_.wake(event_between(schema_, before, after), now_);
}

void Scheduler::pod_changed(const PodPtr& pod, bool deleted) {
  if (deleted || pod->finished || (pod->terminating && pod->node_name.empty())) {
    pod_gone(*pod);
  } else if (pod->node_name.empty()) {
    pod_pending(pod);
  } else {
    pod_bound(pod);
  }
  applier_->evictions().pod_changed(pod->uid);
}

void Scheduler::pod_gone(const Pod& pod) {
  if (Queue::Entry* entry = queue_.find(pod.uid)) {
    if (entry->ticket != 0) applier_->bindings().pod_gone(*entry);
    applier_->forget(*entry);
  }
  applier_->announce(cluster_.drop_nomination(pod.uid), {});
  applier_->announce(cluster_.unplace(pod.uid), {});
}

void Scheduler::pod_bound(const PodPtr& pod) {
  if (Queue::Entry* entry = queue_.find(pod->uid)) {
    if (entry->ticket != 0) applier_->bindings().pod_bound(*entry, pod->node_name);
    applier_->forget(*entry);
  }
  const Cluster::Placement nomination = cluster_.drop_nomination(pod->uid);
  const Cluster::Placement before = cluster_.place(pod, pod->node_name);
  const Cluster::Placement& after = *cluster_.find_placed(pod->uid);
  if (nomination.node != after.node) applier_->announce(nomination, {});
  applier_->announce(before, after);
}

void Scheduler::pod_pending(const PodPtr& pod) {
  if (set_aside_.contains(pod->uid)) return;
  Queue::Entry* entry = queue_.find(pod->uid);
  if (entry == nullptr) {
    const Profile* profile = profile_for(*pod);
    // A bound pod is never unbound again, so this can only be an older version.
    if (profile == nullptr || cluster_.find_placed(pod->uid) != nullptr) return;
    entry = &queue_.add(pod, *profile);
  } else {
    queue_.update(*entry, pod);
  }
  if (entry->ticket != 0) return applier_->bindings().pod_updated(*entry);
  // Once this scheduler has decided about the pod, its own nomination is newer than the one that the cluster shows.
  if (entry->attempts == 0 && !entry->has_own_nomination) return applier_->set_nomination(pod, pod->nominated_node);
  const Cluster::Placement* nomination = cluster_.find_nominee(pod->uid);
  if (nomination != nullptr && cluster_.node(nomination->node).node) {
    cluster_.nominate(pod, cluster_.node(nomination->node).name());
  }
}

void Scheduler::set_aside(const PodPtr& pod, const std::string& node_name) {
  pod_gone(*pod);
  set_aside_.insert(pod->uid);
  if (!node_name.empty()) cluster_.place(revised(pod), node_name);
}

void Scheduler::end_set_aside(const std::string& uid) {
  if (set_aside_.erase(uid) != 0) applier_->announce(cluster_.unplace(uid), {});
}

}  // namespace berth
