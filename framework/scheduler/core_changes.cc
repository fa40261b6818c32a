#include "framework/scheduler/core.h"
#include "framework/scheduler/events.h"

namespace berth {

void Scheduler::Core::apply(const Change& change) {
  observers_.tell(&SchedulerObserver::before_change, change);
  if (const auto* held = std::get_if<PodPtr>(&change.object)) {
    const PodPtr& pod = *held;
    if (change.deleted || pod->finished || (pod->terminating && pod->node_name.empty())) {
      pod_gone(*pod);
    } else if (pod->node_name.empty()) {
      pod_pending(pod);
    } else {
      pod_bound(pod);
    }
  } else if (const auto* node = std::get_if<NodePtr>(&change.object)) {
    node_changed(*node, change.deleted);
  } else {
    object_changed(change);
  }
  if (scanner_ != nullptr && scanner_->mirror().is_batch_full()) scanner_->mirror().flush();
  for (const auto& controller : controllers_) controller->on_change(change);
  observers_.tell(&SchedulerObserver::after_change, change);
}

void Scheduler::Core::wake(const ClusterEvent& event) { queue_.wake(event, now_); }

void Scheduler::Core::node_changed(const NodePtr& node, bool deleted) {
  if (const NodeInfo* info = deleted ? cluster_.find_node(node->name) : nullptr) {
    while (!info->nominees.empty()) {
      const PodPtr nominee = cluster_.drop_nomination(info->nominees.back()->uid).pod;
      if (may_schedule()) reporter_.report(nominee, std::nullopt, "");
      activate(nominee->uid);
    }
  }
  const NodePtr old = deleted ? cluster_.remove_node(node->name) : cluster_.set_node(node);
  const EventMask types = events_between(old.get(), deleted ? nullptr : node.get());
  if (!queue_.is_awaited(types)) return;
  const Object before = old;
  const Object after = node;
  wake({types, old ? &before : nullptr, deleted ? nullptr : &after, cluster_.find_node(node->name)});
}

void Scheduler::Core::object_changed(const Change& change) {
  const std::optional<Object> old =
      change.deleted ? cluster_.remove_object(change.object) : cluster_.set_object(change.object);
  const Object* before = old ? &*old : nullptr;
  const Object* after = change.deleted ? nullptr : &change.object;
  if (before != nullptr || after != nullptr) wake(event_between(schema_, before, after));
}

// Tells the queue that a pod came to a node, left one or changed on one.
void Scheduler::Core::announce(const Cluster::Placement& before, const PodPtr& after, NodeId node) {
  if (before.pod && after && before.node != node) {
    announce(before, nullptr, before.node);
    return announce({}, after, node);
  }
  const EventMask types = !after ? kPodRemoved : !before.pod ? kPodPlaced : events_between(*before.pod, *after);
  if (!queue_.is_awaited(types)) return;
  const Object old_pod = before.pod;
  const Object new_pod = after;
  const NodeInfo& info = cluster_.node(node);
  wake({types, before.pod ? &old_pod : nullptr, after ? &new_pod : nullptr, info.node ? &info : nullptr});
}

void Scheduler::Core::room_freed(const Cluster::Placement& placement) {
  if (placement.pod) announce(placement, nullptr, placement.node);
}

void Scheduler::Core::pod_gone(const Pod& pod) {
  if (Queue::Entry* entry = queue_.find(pod.uid)) {
    if (entry->ticket != 0) bindings_.pod_gone(*entry);
    queue_.erase(*entry);
    reporter_.forget(pod.uid);
  }
  applier_.pod_gone(pod.uid);
  room_freed(cluster_.drop_nomination(pod.uid));
  room_freed(cluster_.unplace(pod.uid));
}

void Scheduler::Core::pod_bound(const PodPtr& pod) {
  if (Queue::Entry* entry = queue_.find(pod->uid)) {
    if (entry->ticket != 0) bindings_.pod_bound(*entry, pod->node_name);
    queue_.erase(*entry);
    reporter_.forget(pod->uid);
  }
  const Cluster::Placement nomination = cluster_.drop_nomination(pod->uid);
  const Cluster::Placement before = cluster_.place(pod, pod->node_name);
  if (!queue_.is_awaited(kAnyEvent)) return;
  const NodeId node = cluster_.find_placed(pod->uid)->node;
  if (nomination.node != node) room_freed(nomination);
  announce(before, pod, node);
}

void Scheduler::Core::pod_pending(const PodPtr& pod) {
  if (!set_aside_.empty() && set_aside_.contains(pod->uid)) return;
  Queue::Entry* entry = queue_.find(pod->uid);
  if (entry == nullptr) {
    const Profile* profile = profile_for(*pod);
    // A bound pod is never unbound again, so this can only be an older version.
    if (profile == nullptr || cluster_.find_placed(pod->uid) != nullptr) return;
    entry = &queue_.add(pod, *profile);
  } else {
    queue_.update(*entry, pod);
  }
  if (entry->ticket != 0) return bindings_.pod_updated(*entry);
  // Once this scheduler has tried the pod, its own nomination is newer than the one that the cluster shows.
  if (entry->attempts == 0) return applier_.set_nomination(pod, pod->nominated_node);
  const Cluster::Placement* nomination = cluster_.find_nominee(pod->uid);
  if (nomination != nullptr && cluster_.node(nomination->node).node) {
    cluster_.nominate(pod, cluster_.node(nomination->node).name());
  }
}

}  // namespace berth
