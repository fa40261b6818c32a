#include "simulation/controllers/workload_controllers.h"

#include <memory>

namespace berth::simulation {

Ptr<Workload> WorkloadControllers::workload_at(ObjectId id) const {
  const Record& record = api_.store[id];
  return record.as<Workload>() != nullptr ? std::static_pointer_cast<const Workload>(record.details) : nullptr;
}

void WorkloadControllers::on_change(ObjectId id, const Record& before, const Record& after) {
  const Record& either = after.exists() ? after : before;
  if (either.pod() != nullptr) return pod_changed(id, before, after);
  if (const Node* node = either.node()) {
    for (const ObjectId set : daemon_sets_) {
      if (!edited_.contains(set)) due_nodes_[set].push_back(node->name);
      due_.insert(set);
    }
  } else if (const auto* workload = either.as<Workload>()) {
    due_.insert(id);
    edited_.insert(id);
    daemons_.erase(id);
    if (workload->type == Workload::Type::kDaemonSet)
      after.exists() ? void(daemon_sets_.insert(id)) : void(daemon_sets_.erase(id));
  } else if (either.as<ResourceQuota>() != nullptr || either.as<LimitRange>() != nullptr ||
             either.as<RuntimeClass>() != nullptr) {
    for (const auto& [refused, refusal] : api_.history.refusals) due_.insert(refused);
  }
}

void WorkloadControllers::pod_changed(ObjectId id, const Record& before, const Record& after) {
  const bool was_active = is_active(before.pod());
  const bool stays_active = is_active(after.pod());
  const auto& rollouts = api_.history.rollouts;
  if (was_active && stays_active && before.owner == after.owner) {
    if (before.pod()->ready == after.pod()->ready || rollouts.empty() || after.owner == kNoObject) return;
    if (const ObjectId top = top_workload(api_.store, after.owner); rollouts.contains(top)) due_.insert(top);
    return;
  }
  if (was_active) {
    daemon_changed(id, before, false);
    // The pod may have held quota that others wait for.
    for (const auto& [refused, refusal] : api_.history.refusals) {
      const Details* details = api_.store[refused].details.get();
      if (details != nullptr && details->ns == before.pod()->ns()) due_.insert(refused);
    }
  }
  if (stays_active) daemon_changed(id, after, true);
  for (const ObjectId owner : {before.owner, after.owner}) {
    if (owner == kNoObject) continue;
    due_.insert(owner);
    due_.insert(top_workload(api_.store, owner));
  }
}

void WorkloadControllers::reconcile() {
  while (!due_.empty()) {
    const ObjectId id = *due_.begin();
    due_.erase(due_.begin());
    sync(id);
  }
}

void WorkloadControllers::forget_work() {
  due_.clear();
  due_nodes_.clear();
  edited_.clear();
}

void WorkloadControllers::sync(ObjectId id) {
  const Ptr<Workload> workload = workload_at(id);
  if (!workload || workload->is_terminating) return;
  if (!workload->manager.empty()) {
    if (workload->replicas != 0 && workload->shape().controller.uid.empty())
      api_.history.unmodelled.add(workload->title(),
                                  "it is managed by " + workload->manager + ", so it gets no pods here");
    return;
  }
  switch (workload->type) {
    case Workload::Type::kDeployment:
      return sync_deployment(id);
    case Workload::Type::kStatefulSet:
      return sync_stateful_set(id);
    case Workload::Type::kDaemonSet:
      return sync_daemon_set(id);
    default:
      // A Deployment goes first, or its set would create pods that it is about to delete.
      if (const ObjectId top = top_workload(api_.store, id); top != id && due_.erase(top) != 0) sync(top);
      return sync_replicas(id);
  }
}

// The scheduler's part of the record follows.
void WorkloadControllers::update(ObjectId id, Workload workload) {
  Record record = api_.store[id];
  const auto follow = [&]<class Set>(const Set* set) {
    if (set == nullptr) return;
    auto copy = std::make_shared<Set>(*set);
    copy->replicas = static_cast<std::int32_t>(workload.replicas);
    if (workload.desired_replicas)
      copy->annotations.set(kDesiredReplicasAnnotation, std::to_string(*workload.desired_replicas));
    if (workload.revision != 0) copy->annotations.set(kRevisionAnnotation, std::to_string(workload.revision));
    if (copy->replicas != set->replicas || copy->annotations != set->annotations) record.object = std::move(copy);
  };
  follow(object_as<ReplicaSet>(&record.object));
  follow(object_as<StatefulSet>(&record.object));
  follow(object_as<ReplicationController>(&record.object));
  record.details = std::make_shared<const Workload>(std::move(workload));
  api_.store.set(id, std::move(record));
}

void WorkloadControllers::scale(ObjectId id, std::int64_t replicas) {
  Workload workload = *workload_at(id);
  workload.replicas = replicas;
  update(id, std::move(workload));
}

}  // namespace berth::simulation
